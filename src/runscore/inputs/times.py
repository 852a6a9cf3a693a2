"""Times from any container, as nanoseconds since the epoch. A bad time becomes `INVALID`.

A date has no instant of its own: it stands for the start of that day in a given zone.
"""

import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runscore.inputs.alignment import unit_of
from runscore.inputs.clock import END_SECOND, FIRST_SECOND, INVALID, from_scalar, from_seconds
from runscore.inputs.numbers import as_array, as_numbers, is_missing, library_of

EXPECTED = (
    "a time must be given and lie in the years 1678 to 2261 "
    "(a number counts seconds since 1970, not milliseconds)"
)
DAY = 86_400 * 10**9
NANOSECONDS = {"W": 7 * DAY, "D": DAY, "h": DAY // 24, "m": 60 * 10**9}
NANOSECONDS |= {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
"""In each of NumPy's units that has a fixed length."""
TICKS = {np.dtype(f"M8[{unit}]"): NANOSECONDS[unit] for unit in ("s", "ms", "us", "ns")}
TICKS |= {np.dtype(np.int64): 10**9, np.dtype(float): 1}
"""The types that the compiled loops read, with a tick's nanoseconds. Floats are converted first."""
ISO_SHAPE = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d:\d\d)?$"
"""Text of this shape that does not parse, such as 2026-02-30, is a bad time and nothing else."""
ISO_DATE_LENGTH = len("2026-03-01")

_FIRST_DAY = date(1970, 1, 1)
_SHORT_PERIOD = re.compile(r"\d*(h|min|s|ms|us|ns)")


def microseconds(duration: timedelta) -> int:
    return duration // timedelta(microseconds=1)


def zone_name(value: object) -> str | None:
    """The IANA name of a zone from zoneinfo, pytz or dateutil, or of an offset in whole hours."""
    if not isinstance(value, tzinfo):
        return None
    for attribute in ("key", "zone", "_filename"):  # dateutil 2 keeps nothing but the path
        if isinstance(name := getattr(value, attribute, None), str):
            return name.rpartition("zoneinfo/")[2]
    offset = value.utcoffset(None)
    if offset is None or offset % timedelta(hours=1):
        return None
    return f"Etc/GMT{-offset // timedelta(hours=1):+}" if offset else "UTC"  # west is positive


def parse_iso(text: str) -> date | None:
    """The date or datetime that ISO 8601 text gives. Bare digits could be anything."""
    try:
        if len(text) > ISO_DATE_LENGTH and ("-" in text or "T" in text):
            return datetime.fromisoformat(text.replace(" UTC", "Z"))
        return date.fromisoformat(text) if "-" in text else None
    except ValueError:
        return None


def as_times(value: Any, zone: tzinfo = UTC) -> NDArray[np.int64]:
    """A new array, of the value's shape. Dates begin in `zone`; naive datetimes are in UTC."""
    if isinstance(value, date):
        return np.array(_from_object(value, zone))
    array = as_time_array(value)
    if array.dtype.kind == "M":
        times = _from_datetime64(array, zone)
    elif array.dtype.kind in "fiu":
        times = from_seconds(array)
    elif array.dtype.kind in "OUT" or not array.size:
        each = [_from_object(item, zone) for item in array.flat]
        times = np.array(each, np.int64).reshape(array.shape)
    else:
        raise _wrong_type(array.flat[0])
    if isinstance(value, np.ma.MaskedArray):
        times[np.ma.getmaskarray(value)] = INVALID
    return times


def as_ticks(value: Any, zone: tzinfo) -> tuple[NDArray[Any], int]:
    """Times in one of the types of `TICKS`, without a copy if they have one, and its tick."""
    if library_of(value) and (array := as_time_array(value)).dtype in TICKS:
        return array, TICKS[array.dtype]
    return as_times(value, zone), 1


def as_time(value: Any, zone: tzinfo = UTC) -> int:
    """One valid time."""
    times = as_times(value, zone)
    if times.ndim or times == INVALID:
        raise ValueError(f"t is {value!r:.80}: {EXPECTED}")
    return int(times)


def as_time_array(value: Any) -> NDArray[Any]:
    """The value in NumPy's types, with dates still apart from instants, and those in UTC."""
    if type(value) is np.ndarray:
        return value
    if unit_of(value) is not None:
        raise _wrong_type(value)
    if isinstance(value, list | tuple):  # NumPy would cast mixed units to the finest, and overflow
        return np.array(value, object)
    match library_of(value):
        case "pandas":
            return _from_pandas(value)
        case "pyarrow":
            return _from_arrow(value)
    return as_array(value)


def _from_pandas(value: Any) -> NDArray[Any]:
    """NumPy alone would make an object of each zoned time, period or value backed by Arrow."""
    dtype = getattr(value, "dtype", None)
    if dtype is None or isinstance(dtype, np.dtype):
        return as_array(value)
    values = getattr(value, "array", value)
    if hasattr(dtype, "tz"):
        return np.asarray(values.tz_convert(None))
    if hasattr(dtype, "freq"):
        unit = _period_unit(values)
        return np.asarray(values.asfreq(unit, "start").asi8).view(f"M8[{unit}]")
    if hasattr(dtype, "pyarrow_dtype"):
        return _from_arrow(values.__arrow_array__())
    return as_array(value)


def _period_unit(periods: Any) -> str:
    """Periods of a day or longer are dates."""
    return "us" if _SHORT_PERIOD.fullmatch(periods.freqstr) else "D"


def _from_arrow(value: Any) -> NDArray[Any]:
    if getattr(value, "num_columns", None) == 1:
        value = value.column(0)
    if hasattr(value, "as_py"):
        return np.array(value, object)
    kind = getattr(value, "type", None)
    if getattr(kind, "extension_name", None) == "pandas.period":
        return _from_pandas(value.to_pandas())
    array = as_array(value)
    is_date64 = array.dtype == "M8[ms]" and "date64" in str(kind)
    return array.astype("M8[D]") if is_date64 else array


def _wrong_type(item: object) -> TypeError:
    return TypeError(
        f"t must hold datetimes, dates or seconds since 1970, not {item!r:.80} "
        f"({type(item).__name__})"
    )


def _from_object(item: Any, zone: tzinfo) -> int:
    if (quick := from_scalar(item)) is not None:
        return quick
    if is_missing(item):
        return int(INVALID)
    if isinstance(item, np.datetime64) or hasattr(item, "to_datetime64"):
        return int(_from_datetime64(np.asarray(getattr(item, "asm8", item)), zone))
    if isinstance(item, datetime):
        return _from_object(datetime.combine(item.date(), item.timetz()), zone)
    if isinstance(item, date):
        return _from_object(datetime.combine(item, time.min, zone), zone)
    if isinstance(item, str) and ((parsed := parse_iso(item)) or re.match(ISO_SHAPE, item)):
        return _from_object(parsed, zone)
    if hasattr(item, "as_py"):
        return _from_arrow_scalar(item, zone)
    if hasattr(item, "asfreq"):
        unit = _period_unit(item)
        return _from_object(np.array(item.asfreq(unit, "start").ordinal, f"M8[{unit}]")[()], zone)
    if isinstance(item, bool | np.bool_) or unit_of(item) is not None:
        raise _wrong_type(item)
    try:
        return _from_object(float(as_numbers(item, "t")), zone)
    except TypeError:
        raise _wrong_type(item) from None


def _from_arrow_scalar(item: Any, zone: tzinfo) -> int:
    try:
        return _from_object(item.as_py(), zone)
    except OverflowError:  # beyond Python's years
        return int(INVALID)


def _from_datetime64(array: NDArray[Any], zone: tzinfo) -> NDArray[np.int64]:
    unit, multiple = np.datetime_data(array.dtype)
    ticks = array.astype(array.dtype.newbyteorder("="), copy=False).view(np.int64)
    if unit not in NANOSECONDS:
        if unit in "YM":  # far-off years would overflow into range
            array = np.where(np.abs(ticks) < 10_000, array, np.array("NaT", array.dtype))
        return _from_datetime64(array.astype("M8[D]" if unit in "YM" else "M8[ns]"), zone)
    tick = NANOSECONDS[unit] * multiple
    first, end = -(-FIRST_SECOND * 10**9 // tick), -(-END_SECOND * 10**9 // tick)
    times = np.multiply(ticks, tick, out=np.empty(ticks.shape, np.int64))
    if ticks.size and not (first <= ticks.min() and ticks.max() < end):
        times[(ticks < first) | (ticks >= end)] = INVALID
    if unit in "WD" and zone is not UTC and (valid := times != INVALID).any():
        times[valid] = _day_starts(times[valid] // DAY, zone)
    return times


def _day_starts(days: NDArray[np.int64], zone: tzinfo) -> NDArray[np.int64]:
    """When each of these days since 1970 begins. The zone is asked once for each distinct day."""
    first = int(days.min())
    places = days - first
    starts = np.bincount(places).astype(np.int64, copy=False)
    for place in np.flatnonzero(starts).tolist():
        starts[place] = _from_object(_FIRST_DAY + timedelta(first + place), zone)
    return starts[places]
