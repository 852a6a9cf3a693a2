"""Cuts a long batch, so that only a slice at a time is copied, and Ctrl-C is heard in between."""

from collections.abc import Iterator, Sized
from typing import Any

import numpy as np

from runscore.inputs.numbers import library_of

SLICE_ROWS = 1 << 17  # a few slices of a few columns stay well under 16 MB
UNCOPIED_ROWS = 1 << 24
_READ_IN_PLACE = [np.dtype(name) for name in ("f8", "f4", "i8", "i4", "?")]


def slices(arguments: dict[str, Any], is_copied: bool) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each slice's first row and its arguments; nothing if the batch is better taken whole."""
    columns = {name: value for name, value in arguments.items() if _is_column(value)}
    rows, *other_lengths = set(map(len, columns.values()))
    size = SLICE_ROWS if is_copied or any(map(_is_copied, columns.values())) else UNCOPIED_ROWS
    for start in range(0, rows if rows > size and not other_lengths else 0, size):
        cut = {
            name: getattr(each, "iloc", each)[start : start + size]
            for name, each in columns.items()
        }
        yield start, arguments | cut


def _is_column(value: Any) -> bool:
    return isinstance(value, Sized) and getattr(value, "ndim", 1) > 0


def _is_copied(column: Any) -> bool:
    match library_of(column):
        case "polars" if hasattr(column, "has_nulls"):
            is_narrow = not str(column.dtype).endswith(("Float32", "Float64", "Int64"))
            return bool(column.n_chunks() > 1 or column.has_nulls() or is_narrow)
        case "pyarrow" if hasattr(column, "null_count"):
            is_narrow = str(column.type) not in ("double", "float", "int64")
            return bool(getattr(column, "num_chunks", 1) > 1 or column.null_count or is_narrow)
    is_plain = (
        isinstance(dtype := getattr(column, "dtype", None), np.dtype) and dtype in _READ_IN_PLACE
    )
    return isinstance(column, np.ma.MaskedArray) or not is_plain
