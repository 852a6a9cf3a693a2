"""Times from Arrow columns, which may hold them as text or numbers."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from runscore.sources.cells import (
    NUMBER,
    as_arrow,
    decoded,
    is_text,
    numbers,
    plain_numbers,
    refuse,
)
from runscore.sources.notation import BadCell

_OTHER_DATE = r"\d[/.-](\d+|\pL{3,})[/.-]\d|\d,? \pL{3,}\.?,? \d|\pL{3,}\.? \d+,? \d|^\d+[/-]\d+$"
_ISO = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d:\d\d)?$"
_DATE_ADVICE = (
    "which is not an ISO 8601 time: say how it is written with --time-format (time_format=), "
    "such as %d/%m/%Y or %m/%d/%Y"
)
_DIGITS_ADVICE = (
    "which may be a date or seconds since 1970: "
    "say which with --time-format (time_format=) {} or %s"
)
_NO_DATE = (-1, 0, 9999_12_31, 9999_99_99)  # what warehouses write where there is none
_DIGIT_DATES = {
    "%Y%m%d": (1900_01_01, 2261_12_31),
    "%Y%m": (1900_01, 2261_12),
    "%Y": (1900, 2100),
}
_SERIAL_ADVICE = (
    "which may be a spreadsheet's number for a day: save the column as dates, "
    "or give --time-format (time_format=) %s if it counts seconds since 1970"
)


def times(column: Any, time_format: str | None) -> Any:
    """Timestamps, or seconds since 1970."""
    column = decoded(as_arrow(column))
    if pa.types.is_temporal(column.type):
        return column
    if time_format not in (None, "%s"):
        return _each_time(_trimmed(column), time_format)
    if is_text(column):
        column = _trimmed(column)
        for kind in (pa.timestamp("ns"), pa.timestamp("ns", "UTC"), pa.float64()):
            with suppress(pa.ArrowInvalid):
                column[:1].cast(kind)  # a cast that fails is slow, as it goes on to the end
                column = column.cast(kind)
                break
        else:
            _refuse_doubtful(plain_numbers(column), time_format)
            return _each_time(column, time_format)
    if pa.types.is_timestamp(column.type):
        return column
    seconds = numbers(column, None)
    _refuse_doubtful(seconds, time_format)
    return seconds


def _trimmed(column: Any) -> Any:
    text = pc.utf8_trim_whitespace(column.cast(pa.string()))
    return pc.if_else(pc.equal(text, ""), None, text)


def _refuse_doubtful(seconds: Any, time_format: str | None) -> None:
    """Numbers that may be dates, and that as seconds would all fall in 1970."""
    low, high = pc.min_max(seconds).as_py().values()
    if time_format or not isinstance(low, int | float):
        return
    first = pc.index(seconds.is_valid(), True).as_py()
    if 30_000 <= low <= high <= 60_000:  # days from 1982 to 2064
        raise BadCell(first, _SERIAL_ADVICE)
    if low > max(_NO_DATE):
        return
    placeholders = pc.is_in(
        seconds.cast(pa.float64(), safe=False), pa.array(_NO_DATE, pa.float64())
    )
    dated = pc.if_else(placeholders, None, seconds)
    low, high = pc.min_max(dated).as_py().values()
    for form, (earliest, latest) in _DIGIT_DATES.items():
        if low is not None and earliest <= low <= high <= latest:
            dates = pc.unique(dated).drop_null().to_pylist()
            if all(date % 1 == 0 and _parse_time(f"{date:.0f}", form) for date in dates):
                first = pc.index(dated.is_valid(), True).as_py()
                raise BadCell(first, _DIGITS_ADVICE.format(form))


def _each_time(text: Any, time_format: str | None) -> Any:
    """The slow way, for a format of the user's, and for a column that mixes notations."""
    distinct = pc.unique(text).drop_null()
    parsed = [_parse_time(each, time_format) for each in distinct.to_pylist()]
    result = pa.array(parsed, pa.timestamp("us", "UTC")).take(pc.index_in(text, distinct))
    advice = f"which does not fit the time format {time_format}" if time_format else _DATE_ADVICE
    # A day such as 2026-02-30 is in no other notation, but plainly invalid.
    settled = pc.or_(result.is_valid(), not time_format and pc.match_substring_regex(text, _ISO))
    refuse(pc.if_else(settled, None, text), _OTHER_DATE, advice)
    return result


def _parse_time(text: str, time_format: str | None) -> datetime | None:
    with suppress(ValueError, OverflowError, OSError):
        if time_format not in (None, "%s"):
            return datetime.strptime(text, str(time_format))
        if re.match(NUMBER, text):
            return datetime.fromtimestamp(float(text), UTC)
        return datetime.fromisoformat(text.replace(" UTC", "Z"))
    return None
