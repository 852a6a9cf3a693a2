"""Numbers from any container, as a NumPy array in which a missing value is NaN."""

import math
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runscore.inputs.quick import quick_list


def library_of(value: object) -> str:
    """The package that defines a value's type, found without importing anything."""
    kind: type = type(value)
    return _library_of(kind)


@lru_cache(maxsize=256)
def _library_of(own_kind: type) -> str:
    for kind in own_kind.__mro__:
        if (name := kind.__module__.partition(".")[0]) in ("pandas", "polars", "pyarrow", "torch"):
            return name
    return ""


def is_missing(value: Any) -> bool:
    return value is None or value is np.ma.masked or type(value).__name__ in ("NAType", "NaTType")


def as_array(value: Any) -> NDArray[Any]:
    """The value as NumPy holds it, with no type, null or precision lost on the way."""
    kind: type = type(value)
    return _converter(kind)(value)


@lru_cache(maxsize=256)
def _converter(kind: type) -> Callable[[Any], NDArray[Any]]:
    """Chosen once for each type, by an attribute that marks its protocol."""
    if issubclass(kind, list | tuple):
        return _from_sequence
    return next((convert for mark, convert in _CONVERTERS if hasattr(kind, mark)), np.asarray)


def _from_sequence(items: Sequence[Any]) -> NDArray[Any]:
    kind: type = type(items[0]) if items else float
    needs_help = _converter(kind) in (_from_tensor, _from_quantity)
    return np.asarray(list(map(as_array, items)) if needs_help else items)


def _from_tensor(tensor: Any) -> NDArray[Any]:
    tensor = tensor.detach().resolve_neg()
    is_narrow = tensor.is_floating_point() and tensor.element_size() < 4
    return np.asarray(tensor.float() if is_narrow else tensor)  # NumPy has no bfloat16


def _from_quantity(quantity: Any) -> NDArray[Any]:
    return as_array(quantity.magnitude)


def _from_masked(masked: Any) -> NDArray[Any]:
    return np.where(np.asarray(masked.mask), np.nan, np.asarray(masked.unmasked))


def _from_labelled_array(array: Any) -> NDArray[Any]:
    return as_array(array.data)


def _from_pandas(column: Any) -> NDArray[Any]:
    is_plain = isinstance(getattr(column, "dtype", None), np.dtype)
    return column.to_numpy() if is_plain else np.asarray(column)  # several times sooner


def _from_chunks(column: Any) -> NDArray[Any]:
    if hasattr(column.type, "index_type"):  # Arrow would fill a null with another of its values
        values = column.type.value_type
        if values == "string_view":  # Polars' categories, which Arrow cannot decode
            return np.array(column.to_pylist(), object)
        column = column.cast(values)
    return np.asarray(column)


def _from_polars_series(series: Any) -> NDArray[Any]:
    dtype = type(series.dtype).__name__
    if dtype == "Struct":
        return _from_polars_frame(series.struct.unnest())
    is_wide = dtype.endswith("Int128")  # NumPy has no such integer
    return np.asarray((series.cast(float) if is_wide else series).to_numpy())


def _from_polars_frame(frame: Any) -> NDArray[Any]:
    # Polars would give mixed columns a common type, in which a date is a number.
    if _POLARS_NUMBERS.issuperset(type(dtype).__name__ for dtype in frame.dtypes):
        return np.asarray(frame.to_numpy())
    return _stack(frame.get_columns())


def _stack(table_columns: list[Any]) -> NDArray[Any]:
    columns = list(map(as_array, table_columns))
    kinds = {column.dtype.kind for column in columns}
    if len(kinds) > 1 and not kinds.issubset("fiub"):  # each value keeps its own type
        columns = [np.fromiter(column, object, len(column)) for column in columns]
    return np.column_stack(columns)


_POLARS_NUMBERS = {"Float32", "Float64"} | {
    f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)
}
_CONVERTERS: list[tuple[str, Callable[[Any], NDArray[Any]]]] = [
    ("resolve_neg", _from_tensor),  # PyTorch
    ("magnitude", _from_quantity),  # pint
    ("unmasked", _from_masked),  # astropy
    ("coords", _from_labelled_array),  # xarray
    ("iloc", _from_pandas),
    ("get_columns", _from_polars_frame),
    ("n_chunks", _from_polars_series),
    ("column_names", lambda table: _stack(table.columns)),  # Arrow
    ("num_chunks", _from_chunks),  # Arrow
]


def as_numbers(value: Any, name: str) -> NDArray[Any]:
    """An array of any real type. Arrays are not copied."""
    if (listed := quick_list(value)) is not None:
        return listed  # type: ignore[no-any-return]
    try:
        array = value if type(value) is np.ndarray else as_array(value)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array of numbers: {error}") from None
    if array.ndim > 1 and isinstance(value, list | tuple) and np.ma.MaskedArray in map(type, value):
        value = np.ma.stack(value)
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        array = np.where(value.mask, np.nan if array.dtype.kind in "fiub" else None, array)  # type: ignore[arg-type]
    if array.dtype.kind in "fiub":
        return array
    if array.dtype.kind == "O" and set(map(type, array.flat)) <= {float, type(None)}:
        return array.astype(float)
    # NumPy turns a list's numbers into text if one item is: name the item that was.
    items = np.array(value, object) if isinstance(value, list | tuple) else array
    if items.dtype.kind != "O" and items.size:
        raise TypeError(
            f"{name} must hold real numbers, not {items.dtype} such as {items.flat[0]!r}"
        )
    rows = max(1, len(items) if items.ndim else 1)
    numbers = [_as_float(item, name, i * rows // items.size) for i, item in enumerate(items.flat)]
    return np.array(numbers, float).reshape(items.shape)


def _as_float(item: Any, name: str, row: int) -> float:
    if library_of(item) == "pyarrow":
        item = item.as_py()
    if is_missing(item) or (isinstance(item, Decimal) and item.is_nan()):
        return math.nan
    if not isinstance(item, Real | Decimal | np.bool_) or isinstance(item, np.timedelta64):
        raise TypeError(
            f"{name} must hold real numbers, but row {row} is {item!r:.80} ({type(item).__name__})"
        )
    try:
        return float(item)
    except OverflowError:
        return math.inf if item > 0 else -math.inf  # type: ignore[operator]
