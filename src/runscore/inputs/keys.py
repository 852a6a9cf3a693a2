"""Keys from any container: one key in its plain type, or columns for the compiled numbering."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import lru_cache
from hashlib import blake2b
from importlib import import_module
from importlib.util import find_spec
from itertools import zip_longest
from numbers import Integral, Real
from typing import Any, TypeAlias
from uuid import UUID
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from runscore.inputs.numbering import ARROW_TEXT, KeyColumn, number_rows
from runscore.inputs.numbers import as_array, is_missing, library_of
from runscore.inputs.quick import is_plain_key, number_objects

BLOCKS = 64
MOST_WAYS = 4
FINER_BITS = 25
Orders: TypeAlias = tuple[tuple[Any, ...] | None, ...]
"""For each part of a key, the categories in their order, if it came as an ordered categorical."""


def as_key(key: Any, name: str = "key") -> Any:
    """One key in the plain Python type that stands for it, whichever library it came from."""
    if is_plain_key(key):
        return key
    if isinstance(key, tuple) and key and not any(isinstance(part, tuple) for part in key):
        return tuple(as_key(part, name) for part in key)
    if is_missing(key):
        return None
    if isinstance(key, np.datetime64 | np.timedelta64):
        return _from_numpy_time(key, name)
    if isinstance(key, str | UUID):
        return str.__str__(key) if isinstance(key, str) else str(key)
    if isinstance(key, np.bool_):
        return bool(key)
    if getattr(key, "nanosecond", 0) or getattr(key, "nanoseconds", 0):  # pandas' finer times
        return _from_numpy_time(key.asm8, name)
    if isinstance(key, datetime):
        moment = datetime.combine(key.date(), key.timetz())
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(fold=0)
    if isinstance(key, date):
        return date(key.year, key.month, key.day)
    if isinstance(key, timedelta):
        return timedelta(key.days, key.seconds, key.microseconds)
    if isinstance(key, Real | Decimal):
        return _from_number(key, name)
    if library_of(key) == "pandas" and type(key).__name__ in ("Interval", "Period"):
        return str(key)
    if hasattr(key, "as_py"):
        return as_key(key.as_py(), name)
    if getattr(key, "ndim", None) == 0 and not isinstance(key, np.generic):
        return as_key(as_array(key)[()], name)
    raise TypeError(
        f"{name} must be a number, string, boolean, date, duration or None, or a flat tuple of "
        f"them, not {key!r:.80} ({type(key).__name__})"
    )


def _from_numpy_time(key: Any, name: str) -> Any:
    is_long = np.datetime_data(key.dtype)[0] in ("Y", "M", "W", "D")
    if np.isnat(key):
        return None
    with suppress(TypeError):  # months have no fixed length
        plain = key.astype(
            "M8[D]" if is_long and key.dtype.kind == "M" else f"{key.dtype.kind}8[us]"
        )
        if plain == key and not isinstance(plain.item(), int):
            return plain.item()
    raise ValueError(
        f"{name} is {key}, which Python's times cannot hold: round it, or use integers"
    )


def _from_number(key: Any, name: str) -> int | float | None:
    # pandas turns a column of integers into floats when one is missing.
    if isinstance(key, Integral) or (math.isfinite(key) and key == math.floor(key)):
        return int(key)
    if isinstance(key, Decimal) and key.is_finite() and Decimal(repr(float(key))) != key:
        raise ValueError(f"{name} is {key}, which a float cannot hold: round it, or use text")
    return None if math.isnan(key) else float(key)


def fit_keys(keys: list[Any], names: tuple[str, ...] | None) -> list[Any]:
    """Keys with a part for each name, if there are names. A lone part stands without its tuple."""
    if names is None or (len(names) == 1 and tuple not in set(map(type, keys))):
        return keys
    for key in keys:
        if (len(key) if isinstance(key, tuple) else 1) != len(names):
            raise ValueError(f"the key {key!r:.80} does not have a part for each of {names}")
    return [key[0] if isinstance(key, tuple) else key for key in keys] if len(names) == 1 else keys


def merge_orders(known: Orders, given: Orders) -> Orders:
    """For each part of a key, the categories of both. A new one follows its own predecessor."""
    merged = []
    for old, new in zip_longest(known, given):
        if old is not None and new is not None and old != new:
            places, place, ranked = {key: i for i, key in enumerate(old)}, -1, {}
            for i, key in enumerate(new):
                place = places.get(key, place)
                ranked[key] = place, i
            ranked |= {key: (i, -1) for key, i in places.items()}
            new = tuple(sorted(ranked, key=ranked.__getitem__))
        merged.append(old if new is None else new)
    return tuple(merged)


def is_column(value: Any) -> bool:
    """Whether a value holds a key for each row, and is not itself one key."""
    if isinstance(value, tuple):
        return any(map(is_column, value))
    if isinstance(value, str | bytes) or hasattr(type(value), "as_py"):
        return False
    return hasattr(value, "__len__") and getattr(value, "ndim", 1) > 0


def key_columns(
    value: Any, rows: int, name: str = "key", names: Sequence[str] = ()
) -> KeyColumn | tuple[KeyColumn, ...]:
    """From one key, a column of them, a tuple of either, or a data frame."""
    if library_of(value) and hasattr(type(value), "columns"):
        parts = _columns_of(value, name, names)
        value = parts[0] if len(parts) == 1 else parts
    if isinstance(value, tuple) and is_column(value):
        if any(isinstance(part, tuple) for part in value):
            raise TypeError(f"{name} must be a flat tuple, but one of its parts is a tuple too")
        return tuple(_key_column(part, rows, name) for part in value)
    return _key_column(value, rows, name)


def join_parts(parts: list[list[Any]], name: str = "key") -> list[tuple[Any, ...]]:
    if any(tuple in set(map(type, part)) for part in parts):
        raise TypeError(f"{name} must be a flat tuple, but one of its parts is a tuple too")
    return list(zip(*parts, strict=True))


def _columns_of(frame: Any, name: str, names: Sequence[str]) -> tuple[Any, ...]:
    """A data frame's columns: by name if it has the key's names, else by position."""
    columns = list(frame.column_names if library_of(frame) == "pyarrow" else frame.columns)
    if not columns or len(set(columns)) < len(columns):
        raise ValueError(f"{name} needs columns with distinct names, but has {columns}")
    if set(names) == set(columns):
        columns = list(names)
    if any(own != wanted and own in names for own, wanted in zip(columns, names, strict=False)):
        raise ValueError(f"{name} has the columns {columns}, which do not match the names {names}")
    return tuple(frame[each] for each in columns)


def _key_column(column: Any, rows: int, name: str) -> KeyColumn:
    if not is_column(column):
        return KeyColumn(np.broadcast_to(np.intc(0), rows), [as_key(column, name)])
    if len(column) != rows:
        raise ValueError(f"{name} has {len(column)} rows, but y_true has {rows}")
    if isinstance(column, list | range):
        return _from_items(list(column), name)
    if isinstance(column, np.ma.MaskedArray):
        numbers, (keys,) = number_rows([_from_array(column.data, name)], rows)
        return KeyColumn(np.where(np.ma.getmaskarray(column).ravel(), -1, numbers), [*keys, None])
    return _READERS.get(library_of(column), _from_array)(column, name)


def _as_keys(items: Iterable[Any], name: str) -> list[Any]:
    keys = list(items)
    return keys if set(map(type, keys)) <= {int, str} else [as_key(key, name) for key in keys]


def _from_items(items: list[Any], name: str) -> KeyColumn:
    """Converts only the distinct items, unless they cannot be told apart as they are."""
    with suppress(TypeError):  # an item is unhashable, or is pandas' NA
        numbers, distinct = number_objects(items)
        if set(map(type, distinct)) <= {int, str} or not any(map(_is_ambiguous, distinct)):
            return KeyColumn(numbers, _as_keys(distinct, name))
    return KeyColumn(*number_objects([as_key(item, name) for item in items]))


def _is_ambiguous(key: Any) -> bool:
    """In one zone, Python takes the two times that a clock change gives the same name for equal."""
    if isinstance(key, tuple):
        return any(map(_is_ambiguous, key))
    return type(key) is datetime and key.replace(fold=1 - key.fold).utcoffset() != key.utcoffset()


def _from_array(column: Any, name: str) -> KeyColumn:
    given = as_array(column)
    if given.shape[1:] not in ((), (1,)) or not given.ndim:
        raise ValueError(f"{name} must be one column, or a tuple of columns")
    array, kind = given.reshape(len(given)), given.dtype.kind
    if kind not in "iubfMmU":
        return _from_items(array.tolist() if kind in "OT" else list(array), name)
    wide = "f8" if kind == "f" else "i4" if kind != "U" and array.itemsize < 4 else None
    values = np.require(array, wide or array.dtype.newbyteorder("="), ["A"])
    if kind == "i":
        return KeyColumn(values)
    listed = list if kind in "Mm" else np.ndarray.tolist
    return KeyColumn(values, decode=lambda rows: _as_keys(listed(array[rows]), name))


def _from_pandas(column: Any, name: str) -> KeyColumn:
    if isinstance(column.dtype, np.dtype):
        return _from_array(column, name)
    values = getattr(column, "array", column)
    if getattr(column.dtype, "storage", None) == "pyarrow":
        return _from_arrow(values.__arrow_array__(), name)
    order = tuple(_as_keys(values.categories, name)) if getattr(values, "ordered", False) else None
    codes = values.codes.astype(np.intc) if hasattr(values, "categories") else values.factorize()[0]
    return KeyColumn(codes, decode=lambda rows: _as_keys(values.take(rows), name), order=order)


def _from_polars(column: Any, name: str) -> KeyColumn:
    is_polars_own = type(column.dtype).__name__ in ("Int128", "UInt128", "Object")
    if column.dtype.is_integer() and not (column.has_nulls() or is_polars_own):
        return _from_array(column, name)
    if is_polars_own or not find_spec("pyarrow"):
        order = tuple(column.dtype.categories) if type(column.dtype).__name__ == "Enum" else None
        numbers, distinct = number_objects(_as_keys(column.to_list(), name))
        return KeyColumn(numbers, distinct, order=order)
    newest = import_module("polars").CompatLevel.newest()  # leaves text where it lies
    return _from_arrow(column.to_arrow(compat_level=newest), name)


def _from_arrow(column: Any, name: str) -> KeyColumn:
    import pyarrow as pa

    if pa.types.is_integer(column.type) and not column.null_count:
        return _from_array(column, name)
    if isinstance(column, pa.ChunkedArray):
        if column.type == pa.string():  # whose offsets would overflow at 2 GB
            column = column.cast(pa.large_string())
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if str(column.type) in ARROW_TEXT:
        return KeyColumn(column)
    try:
        encoded = column.dictionary_encode()
    except pa.ArrowNotImplementedError:  # such as a UUID, or a list, which `as_key` refuses
        return _from_items(column.to_pylist(), name)
    distinct, codes = encoded.dictionary, encoded.indices
    if pa.types.is_string_view(distinct.type):  # Arrow cannot take from views
        distinct = distinct.cast(pa.large_string())
    if encoded.null_count or codes.type != pa.int32():
        codes = codes.cast("int64").fill_null(-1)

    def decode(rows: NDArray[np.intp]) -> list[Any]:
        return _as_keys(distinct.take(encoded.indices.take(rows)).to_pylist(), name)

    order = tuple(_as_keys(distinct.to_pylist(), name)) if encoded.type.ordered else None
    return KeyColumn(codes.to_numpy(), decode=decode, order=order)


_READERS = {"pandas": _from_pandas, "polars": _from_polars, "pyarrow": _from_arrow}


def block_numbers(value: Any, rows: int) -> list[tuple[NDArray[np.intc], NDArray[np.intc]]]:
    """For each column of names: the number of each row's name, and the hash of each name."""
    columns, ways = key_columns(value, rows, "block"), []
    for column in columns if isinstance(columns, tuple) else [columns]:
        numbers, parts = number_rows([column], rows)
        sizes = {len(label) if type(label) is tuple else 0 for label in parts[0]}
        if len(sizes) > 1 or (any(sizes) and isinstance(columns, tuple)):
            raise TypeError("block must be one name in each row, or a flat tuple of as many")
        for names in zip(*parts[0], strict=True) if any(sizes) else parts:
            ways.append((numbers, np.array(list(map(block_number, names)), np.intc)))
    if len(ways) > MOST_WAYS:
        raise ValueError(f"block takes at most {MOST_WAYS} columns, not {len(ways)}")
    return ways


@lru_cache(maxsize=4096)
def block_number(label: Any) -> int:
    """31 bits that are the same for equal labels, in every process and release."""
    text = _block_text(label).encode(errors="surrogatepass")
    leading = blake2b(text, digest_size=1).digest()[0] % BLOCKS  # all that format 1 kept
    return leading << FINER_BITS | crc32(text) % (1 << FINER_BITS)


def _block_text(part: Any) -> str:
    """One spelling for a day, whether a shard has it as text, a date or a timestamp."""
    if isinstance(part, datetime):  # which `as_key` left naive, or in UTC
        return part.replace(tzinfo=None).isoformat().removesuffix("T00:00:00")
    return str(int(part) if type(part) is bool else part)
