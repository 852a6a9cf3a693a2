"""Inputs pair by position, which is rarely what is meant when their labels or units differ.

Labels are found by the attributes that carry them, so no library is imported.
"""

import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

# The arguments in the target's unit, perhaps of one model; and those whose columns name rows.
_LIKE_TARGET = re.compile(r"(y_\w+|lower|upper|quantiles|samples|std|naive_\w+)(_[ab]|\[.*)?")
_OF_KEYS = re.compile(r"key\d*|block|id")


@dataclass(slots=True)
class _Labels:
    """What an input says about its values. It may say any part, or nothing."""

    dims: tuple[Hashable, ...] = ()
    indexes: tuple[Any, ...] = ()
    """A pandas index, or None, for each axis."""
    columns: list[Hashable] | None = None
    unit: object = None


def require_aligned(inputs: dict[str, Any]) -> None:
    """Refuse inputs whose labels disagree. The target and its forecasts also share a unit."""
    if type(key := inputs.get("key")) is tuple:
        inputs = inputs | {"key": None} | {f"key{i}": part for i, part in enumerate(key)}
    seen: dict[str, _Labels] = {}
    for name, value in inputs.items():
        if (labels := _labels_of(value)) is None:
            continue
        for other, theirs in seen.items():
            problem = _axes_differ(theirs, labels)
            says_more = labels.columns or labels.dims or labels.unit is not None
            if says_more and not problem and not any(map(_OF_KEYS.fullmatch, (name, other))):
                problem = _columns_differ(theirs, labels)
            if says_more and not problem and all(map(_LIKE_TARGET.fullmatch, (name, other))):
                problem = _units_differ(theirs, labels)
            if problem:
                raise ValueError(f"{other} and {name} have {problem}")
        seen[name] = labels


def is_misplaced(own: Sequence[Hashable], theirs: Sequence[Hashable]) -> bool:
    """Two lists may have names of their own, but a name that they share must keep its place."""
    if own == theirs or len(own) != len(theirs):
        return False
    shared = set(own) & set(theirs)
    return any(x != y and (x in shared or y in shared) for x, y in zip(own, theirs, strict=True))


def columns_in(value: Any, is_row: bool) -> list[str]:
    """The names of a table's columns or, if it may be one row, of a labelled array's items."""
    labels = _labels_of(value) or _Labels()
    is_flat = len(labels.indexes) == 1 and labels.columns is None and labels.indexes[0] is not None
    return list(map(str, labels.indexes[0] if is_row and is_flat else _column_names(labels)))


def require_in_place(name: str, columns: Sequence[str], what: str, places: Sequence[str]) -> None:
    if is_misplaced(columns, places):
        raise ValueError(
            f"{name} has the columns {list(columns)!r:.200}, but the {what} are "
            f"{list(places)!r:.200}: put the columns in that order"
        )


def unit_of(value: Any) -> object:
    """The unit of a quantity from pint or astropy, or of a list of them; else None."""
    if isinstance(value, list | tuple):
        if not value or (unit := unit_of(value[0])) is None:
            return None
        if any(unit_of(item) != unit for item in value):
            raise ValueError(f"a list mixes {unit} with other units: convert them to one")
        return unit
    kind: type = type(value)
    attribute = _unit_attribute(kind)
    return getattr(value, attribute, None) if attribute else None


@lru_cache(maxsize=256)
def _unit_attribute(kind: type) -> str | None:
    if hasattr(kind, "magnitude"):
        return "units"
    # pandas' times have a `unit` too, which is only their resolution.
    return "unit" if hasattr(kind, "to_value") or hasattr(kind, "quantity") else None


def _labels_of(value: Any) -> _Labels | None:
    kind: type = type(value)
    read = _reader(kind)
    return read(value) if read else None


@lru_cache(maxsize=256)
def _reader(kind: type) -> Callable[[Any], _Labels | None] | None:
    """Chosen by type, since a frame or a series also has an attribute for each of its labels."""
    if hasattr(kind, "coords") and hasattr(kind, "dims"):
        return _of_labelled_array
    if hasattr(kind, "columns"):
        return _of_table
    if hasattr(kind, "iloc"):
        return lambda series: _Labels((), (series.index,))
    return _of_quantity if _unit_attribute(kind) or kind in (list, tuple) else None


def _of_labelled_array(array: Any) -> _Labels:
    indexes = tuple(map(array.indexes.get, array.dims))
    unit = unit_of(array.data) or array.attrs.get("units")
    return _Labels(tuple(array.dims), indexes, None, unit)


def _of_table(table: Any) -> _Labels:
    names = table.column_names if hasattr(type(table), "column_names") else table.columns
    return _Labels(indexes=(table.index,) if hasattr(table, "iloc") else (), columns=list(names))


def _of_quantity(value: Any) -> _Labels | None:
    return None if (unit := unit_of(value)) is None else _Labels(unit=unit)


def _axes_differ(a: _Labels, b: _Labels) -> str | None:
    advice = "align them, or pass .to_numpy() to pair their rows by position"
    if a.dims and b.dims and a.dims[: len(b.dims)] != b.dims[: len(a.dims)]:
        return f"different dimensions, {a.dims} and {b.dims}: {advice}"
    for own, theirs in zip(a.indexes, b.indexes, strict=False):
        if own is None or theirs is None or own.equals(theirs):
            continue
        if len(own) == len(theirs):  # a length has its own error
            return f"different {'coordinates' if a.dims or b.dims else 'pandas indexes'}: {advice}"
    return None


def _columns_differ(a: _Labels, b: _Labels) -> str | None:
    differ = is_misplaced(_column_names(a), _column_names(b))
    return "the same columns in different orders" if differ else None


def _column_names(labels: _Labels) -> list[Hashable]:
    if len(labels.indexes) == 2 and labels.indexes[1] is not None:
        return list(labels.indexes[1])
    return labels.columns or []


def _units_differ(a: _Labels, b: _Labels) -> str | None:
    if a.unit is None or b.unit is None or str(a.unit) == str(b.unit) or a.unit == b.unit:
        return None
    return f"different units, '{a.unit}' and '{b.unit}': convert one to the other's"
