"""Times from any container, as nanoseconds since the epoch. A bad time becomes `INVALID`."""

from datetime import date, datetime, timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runscore.inputs.clock import END_SECOND, FIRST_SECOND, INVALID, from_scalar, from_seconds
from runscore.inputs.numbers import as_array, as_numbers, is_missing, library_of

EXPECTED = (
    "a time must be given and lie in the years 1678 to 2261 "
    "(a number counts seconds since 1970, not milliseconds)"
)
_NANOSECONDS = {"W": 604_800, "D": 86_400, "h": 3600, "m": 60, "s": 1}
_NANOSECONDS = {unit: seconds * 10**9 for unit, seconds in _NANOSECONDS.items()}
_NANOSECONDS |= {"ms": 10**6, "us": 10**3, "ns": 1}


def microseconds(duration: timedelta) -> int:
    return duration // timedelta(microseconds=1)


def as_times(value: Any) -> NDArray[np.int64]:
    """A new array, of the value's shape."""
    if library_of(value) == "pandas" and getattr(getattr(value, "dtype", None), "tz", None):
        value = getattr(value, "dt", value).tz_convert(None)  # or NumPy makes an object of each
    # Given a list, NumPy would cast mixed units to the finest, and overflow.
    array = np.array(value, object) if isinstance(value, list | tuple) else as_array(value)
    if array.dtype.kind == "M":
        times = _from_datetime64(array)
    elif array.dtype.kind in "fiu":
        times = from_seconds(array)
    elif array.dtype.kind == "O" or not array.size:
        times = np.array([_from_object(item) for item in array.flat], np.int64).reshape(array.shape)
    else:
        raise _wrong_type(array.flat[0])
    if isinstance(value, np.ma.MaskedArray):
        times[np.ma.getmaskarray(value)] = INVALID
    return times


def as_time(value: Any) -> int:
    """One valid time."""
    times = as_times(value)
    if times.ndim or times == INVALID:
        raise ValueError(f"t is {value!r:.80}: {EXPECTED}")
    return int(times)


def _wrong_type(item: object) -> TypeError:
    return TypeError(
        f"t must hold datetimes, dates or seconds since 1970, not {item!r:.80} "
        f"({type(item).__name__})"
    )


def _from_object(item: Any) -> int:
    if (quick := from_scalar(item)) is not None:
        return quick
    if library_of(item) == "pyarrow":
        return _from_object(item.as_py())
    if is_missing(item):
        return int(INVALID)
    if isinstance(item, np.datetime64) or hasattr(item, "to_datetime64"):
        return int(_from_datetime64(np.asarray(getattr(item, "asm8", item))))
    if isinstance(item, datetime):
        return _from_object(datetime.combine(item.date(), item.timetz()))
    if isinstance(item, date):
        return _from_object(datetime(item.year, item.month, item.day))
    if isinstance(item, bool | np.bool_):
        raise _wrong_type(item)
    try:
        return _from_object(float(as_numbers(item, "t")))
    except TypeError:
        raise _wrong_type(item) from None


def _from_datetime64(array: NDArray[Any]) -> NDArray[np.int64]:
    unit, multiple = np.datetime_data(array.dtype)
    ticks = array.astype(array.dtype.newbyteorder("="), copy=False).view(np.int64)
    if unit not in _NANOSECONDS:
        if unit in "YM":  # far-off years would overflow into range
            array = np.where(np.abs(ticks) < 10_000, array, np.array("NaT", array.dtype))
        return _from_datetime64(array.astype("M8[D]" if unit in "YM" else "M8[ns]"))
    tick = _NANOSECONDS[unit] * multiple
    first, end = -(-FIRST_SECOND * 10**9 // tick), -(-END_SECOND * 10**9 // tick)
    times = np.multiply(ticks, tick, out=np.empty(ticks.shape, np.int64))
    if ticks.size and not (first <= ticks.min() and ticks.max() < end):
        times[(ticks < first) | (ticks >= end)] = INVALID
    return times
