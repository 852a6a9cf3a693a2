"""pandas has no type for dates, so a naive midnight may stand for one.

Taken as an instant in UTC, it would fall on the day before in a zone west of Greenwich.
"""

from datetime import datetime, timedelta, tzinfo
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runscore.inputs.clock import INVALID
from runscore.inputs.times import DAY, as_time_array, as_times, parse_iso

IN_UTC = np.dtype("M8[ns]", metadata={"tz": "UTC"})
"""Marks NumPy's times as instants, since NumPy itself knows no zones."""
AMBIGUOUS = (
    "which may be a date, or an instant in UTC that the timeline's zone has on the day before"
)


def is_west(zone: tzinfo) -> bool:
    """Several years are tried, since a few zones have changed sides."""
    offsets = (datetime(year, 1, 1, tzinfo=zone).utcoffset() for year in (1950, 1990, 2025))
    return any(offset and offset < timedelta() for offset in offsets)


def value_type(column: Any) -> Any:
    """The type of a column's values, as its library has it, however they are encoded."""
    kind: Any = column.dtype if hasattr(column, "dtype") else getattr(column, "type", None)
    if hasattr(kind, "ordered") and hasattr(kind, "categories"):  # pandas
        kind = kind.categories.dtype
    kind = getattr(kind, "pyarrow_dtype", kind)
    return getattr(kind, "value_type", kind)


def find_naive(column: Any, array: NDArray[Any]) -> NDArray[np.bool_]:
    """Which are datetimes that name no zone, given the column as `as_time_array` has it."""
    if array.dtype.kind in "OUT":
        return np.array(list(map(_is_naive, array.flat)), bool).reshape(array.shape)
    kind = value_type(column)
    is_zoned = getattr(kind, "tz", None) or getattr(kind, "time_zone", None) or array.dtype.metadata
    has_hours = array.dtype.kind == "M" and np.datetime_data(array.dtype)[0] not in "YMWD"
    return np.array(has_hours and not is_zoned)


def _is_naive(item: Any) -> bool:
    if isinstance(item, np.datetime64):
        return bool(find_naive(item, np.asarray(item)))
    item = parse_iso(item) if isinstance(item, str) else item
    return isinstance(item, datetime) and item.tzinfo is None


def are_all_midnights(moments: NDArray[np.int64]) -> bool:
    return bool(moments.size) and moments[0] % DAY == 0 and not (moments % DAY).any()


def shows_instants(t: Any) -> bool:
    """Whether `t` has a naive time of day. Naive times that are all midnights are refused."""
    array = as_time_array(t)
    is_naive = find_naive(t, array)
    if not is_naive.any():
        return False
    moments = as_times(array[is_naive] if is_naive.ndim else array)
    moments = moments[moments != INVALID]
    if are_all_midnights(moments):
        raise ValueError(
            f"t is {moments[0].astype('M8[ns]').astype('M8[m]')}, {AMBIGUOUS}: pass dates, as with "
            "t.date() or t.dt.to_period('D'), or name a zone, as with t.dt.tz_localize('UTC')"
        )
    return bool(moments.size)
