"""Numbers from any container, as a NumPy array in which a missing value is NaN."""

import math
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
    library = library_of(value)
    if library == "torch":
        value = value.detach().resolve_neg()
        if value.is_floating_point() and value.element_size() < 4:
            value = value.float()  # NumPy has no bfloat16
    elif isinstance(value, list | tuple) and value and library_of(value[0]) == "torch":
        value = list(map(as_array, value))
    elif library == "pyarrow" and hasattr(value, "columns"):
        return np.column_stack([as_array(column) for column in value.columns])
    elif library == "pyarrow" and hasattr(value, "chunks") and hasattr(value.type, "index_type"):
        value = value.cast(value.type.value_type)  # or Arrow would fill a null with another value
    elif library == "polars" and hasattr(type(value), "dtype"):
        is_wide = type(value.dtype).__name__.endswith("Int128")  # NumPy has no such integer
        value = (value.cast(float) if is_wide else value).to_numpy()
    elif library == "pandas" and isinstance(getattr(value, "dtype", None), np.dtype):
        value = getattr(value, "values", value)  # several times sooner than np.asarray
    return np.asarray(value)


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


def require_same_index(**columns: Any) -> None:
    """Cells pair by position, which is rarely what is meant when their labels differ."""
    _require_same_column_order(columns)
    indexed = [
        (name, column.index)
        for name, column in columns.items()
        if hasattr(column, "iloc") and library_of(column) == "pandas"
    ]
    for name, index in indexed[1:]:
        first, expected = indexed[0]
        if len(index) == len(expected) and not index.equals(expected):
            raise ValueError(
                f"{first} and {name} have different pandas indexes: align them, "
                "or pass .to_numpy() to pair their rows by position"
            )


def _require_same_column_order(tables: dict[str, Any]) -> None:
    orders = [
        (name, list(getattr(table, "column_names", table.columns)))
        for name, table in tables.items()
        if hasattr(type(table), "columns") and name.startswith("y_")
    ]
    for name, order in orders[1:]:
        first, expected = orders[0]
        if order != expected and set(order) == set(expected):
            raise ValueError(f"{first} and {name} have the same columns in different orders")
