"""Keys from any container, as a number for each row and a list of the distinct keys."""

from __future__ import annotations

import math
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import lru_cache
from hashlib import blake2b
from importlib import import_module
from importlib.util import find_spec
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from runscore.inputs.distinct import ARROW_TEXT, number_array, number_arrow_text
from runscore.inputs.labels import NOT_PLAIN, number_objects, plain_key
from runscore.inputs.numbers import as_array, is_missing, library_of

BLOCKS = 64


class Coded(NamedTuple):
    """Row i has the key `labels[codes[i]]`. Labels are in the order first seen, and may repeat."""

    codes: NDArray[np.intc]
    labels: list[Any]

    def take(self, rows: NDArray[np.bool_] | slice) -> Coded:
        kept = self.codes[rows]
        codes, firsts = number_array(kept)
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
        plain = key.astype("M8[D]" if daily else "M8[us]")
        if np.isnat(key) or (plain == key and not isinstance(plain.item(), int)):
            return plain.item()
        raise ValueError(
            f"{name} is {key}, which a datetime cannot hold: round it, or use integers"
        )
    if isinstance(key, str):
        return str.__str__(key)
    if isinstance(key, np.bool_):
        return bool(key)
    if isinstance(key, datetime):
        if getattr(key, "nanosecond", 0):
            return as_key(key.to_datetime64(), name)  # type: ignore[attr-defined]
        moment = datetime.combine(key.date(), key.timetz())
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(fold=0)
    if isinstance(key, date):
        return date(key.year, key.month, key.day)
    if isinstance(key, Real | Decimal) and not isinstance(key, np.timedelta64):
        # pandas turns a column of integers into floats when one is missing.
        if isinstance(key, Integral):
            return int(key)
        if math.isfinite(key) and key == math.floor(key):
            return math.floor(key)
        if isinstance(key, Decimal) and key.is_finite() and Decimal(repr(float(key))) != key:
            raise ValueError(f"{name} is {key}, which a float cannot hold: round it, or use text")
        return None if math.isnan(key) else float(key)
    if library_of(key) == "pandas" and type(key).__name__ in ("Interval", "Period"):
        return str(key)
    if library_of(key) == "pyarrow":
        return as_key(key.as_py(), name)
    if getattr(key, "ndim", None) == 0 and not isinstance(key, np.generic):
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


def as_keys(
    value: Any, rows: int, name: str = "key", names: tuple[str, ...] | None = None
) -> Coded:
    """From one key, a column of them, a tuple of either, or a data frame."""
    if library_of(value) and hasattr(type(value), "columns"):
        parts = _columns_of(value, name, names or ())
        value = parts[0] if len(parts) == 1 else parts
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


def _columns_of(frame: Any, name: str, names: tuple[str, ...]) -> tuple[Any, ...]:
    """A data frame's columns: by name if it has the key's names, else by position."""
    columns = list(frame.column_names if library_of(frame) == "pyarrow" else frame.columns)
    if not columns or len(set(columns)) < len(columns):
        raise ValueError(f"{name} needs columns with distinct names, but has {columns}")
    if set(names) == set(columns):
        columns = list(names)
    if any(own != wanted and own in names for own, wanted in zip(columns, names, strict=False)):
        raise ValueError(f"{name} has the columns {columns}, which do not match the names {names}")
    return tuple(frame[each] for each in columns)


def _combine(parts: list[Coded], name: str) -> Coded:
    combined, distinct = parts[0].codes.astype(np.int64), len(parts[0].labels)
    for part in parts[1:]:
        if distinct >= 2**32:  # make room for another column
            codes, firsts = number_array(combined)
            combined, distinct = codes.astype(np.int64), len(firsts)
        combined *= len(part.labels)
        combined += part.codes
        distinct *= len(part.labels)
    codes, firsts = number_array(combined)
    columns = [[part.labels[code] for code in part.codes[firsts].tolist()] for part in parts]
    if any(tuple in map(type, part.labels) for part in parts):
        raise TypeError(f"{name} must be a flat tuple, but one of its parts is a tuple too")
    return Coded(codes, list(zip(*columns, strict=True)))


def _number_column(column: Any, name: str) -> tuple[NDArray[np.intc], list[Any]]:
    """Find equal values in the column's own memory, without making an object for each row."""
    library = library_of(column)
    if library == "pandas" and not isinstance(column.dtype, np.dtype):
        if getattr(column.dtype, "storage", None) == "pyarrow":
            return _number_arrow(getattr(column, "array", column).__arrow_array__(), name)
        codes, firsts = number_array(column.factorize()[0])
        return codes, list(column.take(firsts))
    if library == "polars":
        is_polars_own = type(column.dtype).__name__ in ("Int128", "UInt128", "Object")
        if column.dtype.is_integer() and not (column.has_nulls() or is_polars_own):
            return _number_array(np.asarray(column), name)
        if is_polars_own or not find_spec("pyarrow"):
            return _number_items(column.to_list(), name)
        newest = import_module("polars").CompatLevel.newest()  # leaves text where it lies
        return _number_arrow(column.to_arrow(compat_level=newest), name)
    if library == "pyarrow":
        return _number_arrow(column, name)
    if isinstance(column, list | range):
        return _number_items(list(column), name)
    if isinstance(column, np.ma.MaskedArray):
        codes, labels = _number_array(column.data, name)
        codes[np.ma.getmaskarray(column).ravel()] = len(labels)
        return Coded(codes, [*labels, None]).take(slice(None))
    return _number_array(as_array(column), name)


def _number_items(items: list[Any], name: str) -> tuple[NDArray[np.intc], list[Any]]:
    """Converts only the distinct items, unless they cannot be told apart as they are."""
    with suppress(TypeError):  # an item is unhashable, or is pandas' NA
        codes, labels = number_objects(items)
        if set(map(type, labels)) <= {int, str} or not any(map(_is_ambiguous, labels)):
            return codes, labels
    return number_objects([as_key(item, name) for item in items])


def _is_ambiguous(key: Any) -> bool:
    """In one zone, Python takes the two times that a clock change gives the same name for equal."""
    if isinstance(key, tuple):
        return any(map(_is_ambiguous, key))
    return type(key) is datetime and key.replace(fold=1 - key.fold).utcoffset() != key.utcoffset()


def _number_array(array: NDArray[Any], name: str) -> tuple[NDArray[np.intc], list[Any]]:
    if array.shape[1:] not in ((), (1,)) or not array.ndim:
        raise ValueError(f"{name} must be one column, or a tuple of columns")
    array, kind = array.reshape(len(array)), array.dtype.kind
    if kind not in "iubfMU":
        return _number_items(array.tolist() if kind in "OT" else list(array), name)
    codes, firsts = number_array(array.astype(float).view(np.int64) if kind == "f" else array)
    return codes, list(array[firsts]) if kind == "M" else array[firsts].tolist()


def _number_arrow(column: Any, name: str) -> tuple[NDArray[np.intc], list[Any]]:
    import pyarrow as pa

    if pa.types.is_integer(column.type) and not column.null_count:
        return _number_array(np.asarray(column), name)
    if isinstance(column, pa.ChunkedArray):
        if column.type == pa.string():  # whose offsets would overflow at 2 GB
            column = column.cast(pa.large_string())
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if str(column.type) in ARROW_TEXT:
        return number_arrow_text(column)
    if pa.types.is_nested(column.type) or pa.types.is_null(column.type):
        return _number_items(column.to_pylist(), name)
    encoded = column.dictionary_encode()
    indices = encoded.indices.cast("int64").fill_null(-1) if encoded.null_count else encoded.indices
    codes, firsts = number_array(indices.to_numpy())
    distinct = encoded.dictionary
    if pa.types.is_string_view(distinct.type):  # Arrow cannot take from views
        distinct = distinct.cast(pa.large_string())
    return codes, distinct.take(encoded.indices.take(firsts)).to_pylist()


@lru_cache(maxsize=4096)
def block_number(label: Any) -> int:
    """The same block for equal labels, in every process and release."""
    parts = label if isinstance(label, tuple) else (label,)
    text = "\x1f".join(map(_block_text, parts))
    return blake2b(text.encode(errors="surrogatepass"), digest_size=1).digest()[0] % BLOCKS


def _block_text(part: Any) -> str:
    """One spelling for a day, whether a shard has it as text, a date or a timestamp."""
    if isinstance(part, datetime):  # which `as_key` left naive, or in UTC
        return part.replace(tzinfo=None).isoformat().removesuffix("T00:00:00")
    return str(int(part) if type(part) is bool else part)
