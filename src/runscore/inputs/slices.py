"""Cuts long columns that NumPy cannot view, so that only a slice at a time is copied."""

from collections.abc import Iterator, Sized
from typing import Any

import numpy as np

from runscore.inputs.numbers import library_of

SLICE_ROWS = 1 << 17  # a few slices of a few columns stay well under 16 MB


def needs_slicing(*columns: Any) -> bool:
    """Whether columns (or None, or one number) are equally long, and one would be copied whole."""
    lengths = {len(column) for column in columns if _is_column(column)}
    return (
        len(lengths) == 1
        and lengths.pop() > SLICE_ROWS
        and any(_is_copied(column) for column in columns if _is_column(column))
    )


def slices(*columns: Any) -> Iterator[list[Any]]:
    for start in range(0, len(columns[0]), SLICE_ROWS):
        rows = slice(start, start + SLICE_ROWS)
        yield [getattr(each, "iloc", each)[rows] if _is_column(each) else each for each in columns]


def _is_column(value: Any) -> bool:
    return isinstance(value, Sized) and getattr(value, "ndim", 1) > 0


def _is_copied(column: Any) -> bool:
    match library_of(column):
        case "pandas":
            return not isinstance(getattr(column, "dtype", None), np.dtype)
        case "polars" if hasattr(column, "has_nulls"):
            return bool(column.n_chunks() > 1 or column.has_nulls())
        case "pyarrow" if hasattr(column, "null_count"):
            return bool(getattr(column, "num_chunks", 1) > 1 or column.null_count)
        case "torch":
            return bool(column.element_size() < 4)
    return isinstance(column, list | np.ma.MaskedArray) or getattr(column, "dtype", None) == "O"
