"""The arguments of `log_prediction` and `log_label` as plain values, checked row by row."""

from __future__ import annotations

import math
from collections.abc import Mapping
from datetime import UTC, date, tzinfo
from typing import Any
from uuid import UUID

import numpy as np

from runscore.inputs.alignment import require_aligned
from runscore.inputs.clock import INVALID, from_scalar
from runscore.inputs.keys import as_key, is_column
from runscore.inputs.numbers import as_array, as_numbers, library_of
from runscore.inputs.times import EXPECTED, as_times, parse_iso

NOW = 2**63 - 1  # stands for a time that was left out
BAD_TIME = f"t is invalid: {EXPECTED}"
LONGEST_TEXT = 1000
WIDEST_INTEGER = 256  # bits
MOST_PARTS = 32
INTEGERS = [np.dtype(letter).type for letter in "bBhHiIlLqQ"]


def bounded_key(key: Any, name: str = "key") -> Any:
    """A key or an id in its plain type. Its size is limited, since rows are limited by number."""
    if isinstance(key, tuple | list):  # JSON has lists for tuples
        parts = key = as_key(tuple(map(_spell, key)), name)
    else:
        key = as_key(_spell(key), name)
        parts = (key,)
    if (
        len(parts) > MOST_PARTS
        or sum(len(part) for part in parts if isinstance(part, str)) > LONGEST_TEXT
        or any(isinstance(part, int) and part.bit_length() > WIDEST_INTEGER for part in parts)
    ):
        raise ValueError(
            f"{name} is too long: the limits are {LONGEST_TEXT} characters, "
            f"{WIDEST_INTEGER} bits and {MOST_PARTS} parts"
        )
    return key


def _spell(part: Any) -> Any:
    return str(part) if isinstance(part, UUID) else part


def as_id(id: Any) -> Any:
    if (id := bounded_key(id, "id")) is None:
        raise ValueError("id is missing")
    return id


def as_number(value: Any, name: str) -> float:
    if type(value) is float and math.isfinite(value):
        return value
    array = as_numbers(value, name)
    if array.size != 1:
        raise ValueError(f"{name} must be one number for each id, not {array.size}")
    if not math.isfinite(number := float(array.flat[0])):
        raise ValueError(f"{name} is {value!r:.80}: values must be finite")
    return number


def as_weight(w: Any) -> float:
    if (weight := as_number(w, "w")) < 0:
        raise ValueError(f"w is {weight}: a weight must not be negative")
    return weight


def as_outputs(value: Any, name: str, most: int, skips: bool) -> tuple[float, ...]:
    """One row of several outputs, of which some may be missing if the metric skips them."""
    array = as_numbers(value, name).astype(float)
    if not 0 < array.size <= most or array.shape[:-1] not in ((), (1,)):
        raise ValueError(f"{name} has the shape {array.shape}, but must be one row of outputs")
    if not (np.any if skips else np.all)(np.isfinite(array)):
        raise ValueError(f"{name} is {value!r:.80}: values must be finite")
    return tuple(array.ravel().tolist())


def as_nanoseconds(t: Any, zone: tzinfo = UTC) -> int:
    """One time; `NOW` for None, and `INVALID` for whatever is no time."""
    try:
        return NOW if t is None else from_scalar(t) or int(as_times(t, zone).item())
    except Exception:
        return int(INVALID)


def read_time(text: str) -> date | float:
    """ISO 8601, or seconds since 1970; NaN, which is no valid time, for other text."""
    try:
        return parse_iso(text) or float(text)
    except ValueError:
        return math.nan


def count_rows(id: Any) -> int:
    if isinstance(id, tuple):
        return max(map(count_rows, id), default=1)
    return len(id) if is_column(id) else 1


def split(id: Any, t: Any, key: Any, w: Any, zone: tzinfo = UTC, **values: Any) -> list[list[Any]]:
    """A list, with an item for each row, of ids, nanoseconds, keys, weights and each value."""
    if not is_column(id):
        return [
            [id],
            [as_nanoseconds(t, zone)],
            [key],
            [w],
            *([value] for value in values.values()),
        ]
    require_aligned(id=id, t=t, key=key, w=w, **values)
    n = count_rows(id)
    columns = [_keys(id, n, "id"), _times(t, n, zone), _keys(key, n, "key"), _items(w, n, "w")]
    for name, value in values.items():
        if n != 1 and value is not None and not _is_sequence(value):
            raise ValueError(f"{name} is one value, but id has {n} rows")
        columns.append(_items(value, n, name))
    return columns


def _is_sequence(value: Any) -> bool:
    return isinstance(value, tuple) or is_column(value)


def _items(column: Any, n: int, name: str) -> list[Any]:
    if not _is_sequence(column):
        return [column] * n
    items = _as_list(column, name) if len(column) == n else column
    if len(items) != n:
        raise ValueError(f"{name} has {len(items)} rows, but id has {n}")
    return items


def _as_list(column: Any, name: str) -> list[Any]:
    if isinstance(column, list | tuple | range):
        return list(column)
    if isinstance(column, Mapping | set | frozenset):
        raise TypeError(f"{name} is a {type(column).__name__}, but rows pair by position")
    # NumPy would round large integers that stand beside a null.
    for method in ("to_pylist", "to_list"):
        if hasattr(column, method):
            return list(getattr(column, method)())
    array = column if isinstance(column, np.ndarray) else as_array(column)
    array = array[:, 0] if array.shape[1:] == (1,) else array
    return list(array if array.dtype.kind in "mM" else array.tolist())


def _keys(key: Any, n: int, name: str) -> list[Any]:
    if library_of(key) and hasattr(key, "columns"):
        key = tuple(key[column] for column in getattr(key, "column_names", key.columns))
    if isinstance(key, tuple):
        return list(zip(*(_items(part, n, name) for part in key), strict=True)) or [key] * n
    return _items(key, n, name)


def _times(t: Any, n: int, zone: tzinfo) -> list[int]:
    if not _is_sequence(t):
        return [as_nanoseconds(t, zone)] * n
    try:
        times = as_times(t, zone)
    except TypeError:  # one item of the wrong type must not take the others with it
        items = _items(t, n, "t")
        return [INVALID if item is None else as_nanoseconds(item, zone) for item in items]
    if times.size != len(t):
        raise ValueError(f"t has the shape {times.shape}, but must be one time for each id")
    return _items(times.ravel(), n, "t")
