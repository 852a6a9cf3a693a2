"""Keys from any container, as a number for each row and a list of the distinct keys."""

from __future__ import annotations

import math
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import lru_cache
from hashlib import blake2b
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from runscore.inputs.labels import NOT_PLAIN, number_integers, number_objects, plain_key
from runscore.inputs.numbers import as_array, is_missing, library_of

BLOCKS = 64


class Coded(NamedTuple):
    """Row i has the key `labels[codes[i]]`. Labels are in the order first seen, and may repeat."""

    codes: NDArray[np.intc]
    labels: list[Any]

    def take(self, rows: NDArray[np.bool_]) -> Coded:
        kept = self.codes[rows]
        codes, firsts = number_integers(kept)
        return Coded(codes, [self.labels[code] for code in kept[firsts].tolist()])


def as_key(key: Any, name: str = "key") -> Any:
    """One key in the plain Python type that stands for it, whichever library it came from."""
    if plain_key(key) is not NOT_PLAIN:
        return key
    if isinstance(key, tuple) and key and not any(isinstance(part, tuple) for part in key):
        return tuple(as_key(part, name) for part in key)
    if is_missing(key):
        return None
    if isinstance(key, np.datetime64):
        daily = np.datetime_data(key.dtype)[0] in "YMWD"
        if not isinstance(key := key.astype("M8[D]" if daily else "M8[us]").item(), int):
            return key
    elif isinstance(key, str):
        return str.__str__(key)
    elif isinstance(key, np.bool_):
        return bool(key)
    elif isinstance(key, datetime):
        plain = datetime.combine(key.date(), key.timetz())
        return plain.astimezone(UTC) if plain.tzinfo else plain.replace(fold=0)
    elif isinstance(key, date):
        return date(key.year, key.month, key.day)
    elif isinstance(key, Real | Decimal) and not isinstance(key, np.timedelta64):
        # pandas turns a column of integers into floats when one is missing.
        if isinstance(key, Integral):
            return int(key)
        if math.isfinite(key) and key == math.floor(key):
            return math.floor(key)
        return None if math.isnan(key) else float(key)
    elif library_of(key) == "pyarrow":
        return as_key(key.as_py(), name)
    elif getattr(key, "ndim", None) == 0 and not isinstance(key, np.generic):
        return as_key(as_array(key)[()], name)
    raise TypeError(
        f"{name} must be a number, string, boolean, date or None, or a flat tuple of them, "
        f"not {key!r:.80} ({type(key).__name__})"
    )


def is_column(value: Any) -> bool:
    """Whether a value holds a key for each row, and is not itself one key."""
    if isinstance(value, tuple):
        return any(map(is_column, value))
    if isinstance(value, str | bytes) or (
        library_of(value) == "pyarrow" and hasattr(value, "as_py")
    ):
        return False
    return hasattr(value, "__len__") and getattr(value, "ndim", 1) > 0


def as_keys(value: Any, rows: int, name: str = "key") -> Coded:
    """From one key, a column of them, a tuple of either, or a data frame."""
    if library_of(value) and hasattr(value, "columns"):
        value = tuple(value[column] for column in getattr(value, "column_names", value.columns))
    if not is_column(value):
        return Coded(np.zeros(rows, np.intc), [as_key(value, name)])
    if isinstance(value, tuple):
        return _combine([as_keys(part, rows, name) for part in value], name)
    if len(value) != rows:
        raise ValueError(f"{name} has {len(value)} rows, but y_true has {rows}")
    codes, labels = _number_column(value, name)
    if not set(map(type, labels)) <= {int, str}:
        labels = [as_key(label, name) for label in labels]
    return Coded(codes, labels)


def _combine(parts: list[Coded], name: str) -> Coded:
    codes, firsts = number_integers(parts[0].codes)
    for part in parts[1:]:
        codes, firsts = number_integers(codes.astype(np.int64) * len(part.labels) + part.codes)
    columns = [[part.labels[code] for code in part.codes[firsts].tolist()] for part in parts]
    return Coded(codes, [as_key(key, name) for key in zip(*columns, strict=True)])


def _number_column(column: Any, name: str) -> tuple[NDArray[np.intc], list[Any]]:
    """Let the column's own library find equal values where NumPy would need an object for each."""
    library = library_of(column)
    if library == "pandas" and not isinstance(column.dtype, np.dtype):
        codes, firsts = number_integers(column.factorize()[0])
        return codes, list(column.take(firsts))
    if library == "polars":
        return _number_polars(column)
    if library == "pyarrow":
        return _number_arrow(column)
    if isinstance(column, list | range):
        items = list(column)
    elif isinstance(column, np.ma.MaskedArray):
        items = column.tolist()
    else:
        array = as_array(column)
        if array.shape[1:] not in ((), (1,)) or not array.ndim:
            raise ValueError(f"{name} must be one column, or a tuple of columns")
        array = array.reshape(len(array))
        if array.dtype.kind in "iubMf":
            bits = array.astype(float).view(np.int64) if array.dtype.kind == "f" else array
            codes, firsts = number_integers(bits)
            return codes, list(array[firsts]) if array.dtype.kind == "M" else array[firsts].tolist()
        items = array.tolist() if array.dtype.kind in "OUT" else list(array)
    try:
        return number_objects(items)
    except TypeError:  # an item is unhashable, or is pandas' NA: convert first, and name the item
        return number_objects([as_key(item, name) for item in items])


def _number_polars(column: Any) -> tuple[NDArray[np.intc], list[Any]]:
    import polars as pl

    if column.dtype == pl.String:
        column = column.cast(pl.Categorical(pl.Categories.random()))
    physical = column.to_physical()
    if physical.dtype not in (pl.Int64, pl.UInt64, pl.Int128) and physical.dtype.is_integer():
        physical = physical.cast(pl.Int64).fill_null(2**62)
    if physical.dtype not in (pl.Int64, pl.UInt64) or physical.has_nulls():
        return number_objects(column.to_list())
    codes, firsts = number_integers(physical.to_numpy())
    return codes, column.gather(firsts).to_list()


def _number_arrow(column: Any) -> tuple[NDArray[np.intc], list[Any]]:
    import pyarrow as pa

    if not (pa.types.is_integer(column.type) and not column.null_count):
        column = column.dictionary_encode()
        column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
        identity = column.indices.cast(pa.int64()).fill_null(-1).to_numpy()
        codes, firsts = number_integers(identity)
        distinct = column.dictionary
        if pa.types.is_string_view(distinct.type):  # Arrow cannot take from views
            distinct = distinct.cast(pa.large_string())
        return codes, distinct.take(column.indices.take(firsts)).to_pylist()
    return _number_column(np.asarray(column), "key")


@lru_cache(maxsize=4096)
def block_number(label: Any) -> int:
    """The same block for equal labels, in every process and release."""
    parts = label if isinstance(label, tuple) else (label,)
    text = "\x1f".join(
        part.isoformat()
        if isinstance(part, date)
        else str(int(part) if type(part) is bool else part)
        for part in parts
    )
    return blake2b(text.encode(errors="surrogatepass"), digest_size=1).digest()[0] % BLOCKS
