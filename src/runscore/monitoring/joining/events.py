"""The arguments of `log_prediction` and `log_label` as plain values, checked row by row."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import UTC, tzinfo
from typing import Any
from uuid import UUID

import numpy as np

from runscore.inputs.alignment import require_aligned
from runscore.inputs.clock import INVALID, from_scalar
from runscore.inputs.keys import as_key, is_column
from runscore.inputs.numbers import as_array, library_of
from runscore.inputs.times import EXPECTED, as_times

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


def as_model(model: Any) -> str:
    if not isinstance(model, str) or len(model) > LONGEST_TEXT:
        raise ValueError(f"model must be a name, not {model!r:.80}")
    return str(model)


def as_nanoseconds(t: Any, zone: tzinfo = UTC) -> int:
    """One time; `NOW` for None, and `INVALID` for whatever is no time."""
    try:
        return NOW if t is None else from_scalar(t) or int(as_times(t, zone).item())
    except Exception:
        return int(INVALID)


def count_rows(id: Any) -> int:
    if isinstance(id, tuple):
        return max(map(count_rows, id), default=1)
    return len(id) if is_column(id) else 1


def split(
    id: Any, t: Any, key: Any, w: Any, model: Any, values: dict[str, Any], zone: tzinfo
) -> list[list[Any]]:
    """A list, with an item for each row, of ids, nanoseconds, keys, weights, models and values."""
    if not is_column(id):
        return [[each] for each in (id, as_nanoseconds(t, zone), key, w, model, *values.values())]
    require_aligned({"id": id, "t": t, "key": key, "w": w, "model": model} | values)
    n = count_rows(id)
    columns = [_keys(id, n, "id"), _times(t, n, zone), _keys(key, n, "key"), _items(w, n, "w")]
    columns.append(_items(model, n, "model"))
    for name, value in values.items():
        is_shared = value is None or name not in ("y_true", "y_pred")
        if n != 1 and not (is_shared or is_sequence(value)):
            raise ValueError(f"{name} is one value, but id has {n} rows")
        if type(value) is dict and name != "y_true" and all(map(is_sequence, value.values())):
            parts = zip(*(_items(part, n, name) for part in value.values()), strict=True)
            columns.append([dict(zip(value, row, strict=True)) for row in parts])  # by model
        else:
            columns.append(_items(value, n, name))
    return columns


def is_sequence(value: Any) -> bool:
    return isinstance(value, tuple) or is_column(value)


def _items(column: Any, n: int, name: str) -> list[Any]:
    if not is_sequence(column):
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
    if not is_sequence(t):
        return [as_nanoseconds(t, zone)] * n
    try:
        times = as_times(t, zone)
    except TypeError:  # one item of the wrong type must not take the others with it
        items = _items(t, n, "t")
        return [INVALID if item is None else as_nanoseconds(item, zone) for item in items]
    if times.size != len(t):
        raise ValueError(f"t has the shape {times.shape}, but must be one time for each id")
    return _items(times.ravel(), n, "t")
