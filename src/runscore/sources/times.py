"""A source's column of times, read so that nothing is guessed.

What could be a time in more than one way is refused, even where invalid rows are skipped.
"""

from datetime import UTC, tzinfo
from decimal import Decimal
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runscore.inputs import midnights
from runscore.inputs.clock import END_SECOND, FIRST_SECOND, INVALID
from runscore.inputs.numbers import as_numbers, is_missing
from runscore.inputs.times import DAY, NANOSECONDS, as_time_array, as_times
from runscore.sources.notation import BadCell
from runscore.sources.time_formats import TimeFormat
from runscore.support.extras import require_extra

UNITS = {"s": "s", "%s": "s", "ms": "ms", "us": "us", "ns": "ns", "days": "D"}
SMALLEST_SECONDS = 10**8  # in 1973, and beyond every count of days and every date in 8 digits
_SPREADSHEET_DAYS = 30_000, 60_000  # from 1982 to 2064
_NO_DATE = -1, 0, 9999_12_31, 9999_99_99  # what warehouses write where there is none
_DIGIT_DATES = {
    "%Y": (1900, 2100),
    "%Y%m": (1900_01, 2261_12),
    "%Y%m%d": (1900_01_01, 2261_12_31),
    "%Y%m%d%H": (1900_01_01_00, 2261_12_31_23),
    "%y%m%d%H%M": (20_01_01_00_00, 68_12_31_23_59),
}
SURE_SECONDS = SMALLEST_SECONDS, _DIGIT_DATES["%Y%m%d%H"][0]
"""From the first to below the second, a number can only count seconds."""

_OPTION = "--time-format (time_format=)"
_NUMBER_ADVICE = (
    f"which may not be seconds since 1970: say what it counts with {_OPTION} s, ms, us, ns or "
    "days, or how it spells a date, such as %Y%m%d"
)
_SPREADSHEET_ADVICE = (
    "which may be a spreadsheet's number for a day: save the column as dates, "
    f"or give {_OPTION} s or days if it counts those since 1970"
)
_MIDNIGHT_ADVICE = (
    f"{midnights.AMBIGUOUS}: say which with {_OPTION} days for dates, or s for instants"
)

_compile = lru_cache(maxsize=16)(TimeFormat)


def times(column: Any, time_format: str | None, zone: tzinfo) -> Any:
    """A column that `update` reads as the source means it. Dates begin in `zone`."""
    unit = UNITS.get(time_format or "")
    form = _compile(time_format) if time_format and not unit else None
    if is_written(column, form):
        text = require_extra("runscore.sources.time_text", "files")
        parsed = text.parse(column, form, zone is not UTC)
        return _settled(parsed if form else _interpret(parsed, unit, zone), zone)
    if form:  # the times need no parsing, but the format still says whether they are dates
        unit = "D" if form.gives_dates else "s"
    return _settled(_interpret(column, unit, zone), zone)


def _settled(column: Any, zone: tzinfo) -> Any:
    """Marked as instants, so that `update` does not doubt their midnights again."""
    return as_times(column, zone).view(midnights.IN_UTC) if midnights.is_west(zone) else column


def is_written(column: Any, form: TimeFormat | None) -> bool:
    """Whether the column holds text, or numbers whose digits a format is to read."""
    if isinstance(column, list):  # values from JSON
        return True
    name = str(midnights.value_type(column)).lower()
    if name == "object":
        present = (item for item in np.asarray(column) if not is_missing(item) and item == item)
        first = next(present, None)
        return isinstance(first, str) or bool(form and _is_number(first))
    if name == "str" or name.startswith(("string", "large_string", "categorical", "enum")):
        return True
    return bool(form) and name.startswith(("int", "uint", "float", "double", "decimal"))


def _is_number(item: object) -> bool:
    return isinstance(item, Real | Decimal) and not isinstance(item, bool | np.timedelta64)


def _interpret(column: Any, unit: str | None, zone: tzinfo) -> NDArray[Any]:
    array = as_time_array(column)
    if array.dtype.kind in "fiu":
        return _from_counts(array, unit, zone)
    if array.dtype.kind == "O":
        return _from_objects(array, unit, zone)
    if zone is UTC or not midnights.find_naive(column, array):
        return array
    return _settle_naive(as_times(array), np.True_, unit, zone)


def _from_objects(items: NDArray[Any], unit: str | None, zone: tzinfo) -> NDArray[Any]:
    """A column that may mix dates, datetimes and numbers."""
    kinds = [type(item) for item in items]
    samples = dict(zip(kinds, items, strict=True))
    number_kinds = {kind for kind, item in samples.items() if _is_number(item)}
    is_count = np.array([kind in number_kinds for kind in kinds])
    result = np.full(len(items), INVALID)
    result[~is_count] = as_times(items[~is_count], zone)
    if zone is not UTC:
        is_naive = midnights.find_naive(items, items)
        result = _settle_naive(result, is_naive, unit, zone).view(np.int64)
    if number_kinds:
        counts = as_numbers(np.where(is_count, items, np.nan), "t")
        result[is_count] = as_times(_from_counts(counts, unit, zone))[is_count]
    return result.view("M8[ns]")


def _settle_naive(
    moments: NDArray[np.int64],
    is_naive: NDArray[np.bool_] | np.bool_,
    unit: str | None,
    zone: tzinfo,
) -> NDArray[np.datetime64]:
    rows = is_naive & (moments != INVALID)
    if unit == "D":
        _refuse(rows & (moments % DAY != 0), f"which has a time of day, but {_OPTION} means dates")
        moments[rows] = _day_starts(moments[rows] // DAY, zone)
    elif unit is None and midnights.is_west(zone) and midnights.are_all_midnights(moments[rows]):
        _refuse(rows, _MIDNIGHT_ADVICE)
    return moments.view("M8[ns]")


def _day_starts(days: NDArray[np.int64], zone: tzinfo) -> NDArray[np.int64]:
    return as_times(days.view("M8[D]"), zone)


def _from_counts(counts: NDArray[Any], unit: str | None, zone: tzinfo) -> NDArray[Any]:
    """From numbers of a unit since 1970."""
    if unit is None:
        _require_plausible_seconds(counts)
    if unit in (None, "s"):
        return counts
    fits = np.abs(counts.astype(float)) < 2.0**63
    whole, fraction = np.divmod(np.where(fits, counts, 0), 1)
    moments = as_times(np.where(fits, whole.astype(np.int64), INVALID).view(f"M8[{unit}]"), zone)
    rest = np.rint(fraction * float(NANOSECONDS[str(unit)])).astype(np.int64)
    return np.where(moments == INVALID, INVALID, moments + rest).view("M8[ns]")


def _require_plausible_seconds(counts: NDArray[Any]) -> None:
    low, high = float(np.fmin.reduce(counts)), float(np.fmax.reduce(counts))
    if SURE_SECONDS[0] <= low and high < SURE_SECONDS[1]:
        return
    seconds = counts.astype(float)
    present = np.isfinite(seconds)
    _refuse_digit_dates(seconds, present & ~np.isin(seconds, _NO_DATE))
    in_range = (seconds >= FIRST_SECOND) & (seconds < END_SECOND)
    plausible = in_range & (np.abs(seconds) >= SMALLEST_SECONDS)
    is_serial = _SPREADSHEET_DAYS[0] <= low <= high <= _SPREADSHEET_DAYS[1]
    _refuse(present & ~plausible, _SPREADSHEET_ADVICE if is_serial else _NUMBER_ADVICE)


def _refuse_digit_dates(numbers: NDArray[np.float64], rows: NDArray[np.bool_]) -> None:
    """Refuse these rows if all of them spell dates in one format."""
    if not rows.any():
        return
    numbers = numbers[rows]
    low, high = numbers.min(), numbers.max()
    for written, (first, last) in _DIGIT_DATES.items():
        parse = _compile(written).parse
        if first <= low <= high <= last and all(parse(str(n)) for n in np.unique(numbers)):
            advice = f"say which with {_OPTION} {written} or %s"
            _refuse(rows, f"which may be a date or seconds since 1970: {advice}")


def _refuse(rows: NDArray[np.bool_], reason: str) -> None:
    if rows.any():
        raise BadCell(int(rows.argmax()), reason)
