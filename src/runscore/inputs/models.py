"""Takes apart an argument that holds the values of several models."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from runscore.inputs.numbers import as_numbers


def by_model(given: Any, name: str, models: Sequence[str], own_axes: int) -> list[Any]:
    """Each model's part of a mapping or table, in the order of the models.

    `own_axes` counts the axes of one model's value in one row, which follow the models' axis.
    A part stays in its container, so that its index and unit can still be checked.
    """
    if isinstance(given, Mapping):
        _require_same(name, list(given), models)
        return [given[model] for model in models]
    table = given if hasattr(given, "shape") else as_numbers(given, name)
    axis = len(table.shape) - 1 - own_axes
    labels = _labels(table, axis) if axis in (0, 1) else []
    if not set(labels).isdisjoint(models):
        _require_same(name, labels, models)
        return [_part(table, axis, labels.index(model)) for model in models]
    if axis not in (0, 1) or table.shape[axis] != len(models):
        row = f"{len(models)}{', ...' * (own_axes > 0)}"
        raise ValueError(
            f"{name} has the shape {tuple(table.shape)}, but must be a dict by model, "
            f"or a table of the shape (rows, {row}), or ({row},) for one row"
        )
    return [_part(table, axis, place) for place in range(len(models))]


def _require_same(name: str, found: list[Any], models: Sequence[str]) -> None:
    faults = [f"lacks the model {model!r}" for model in models if model not in found]
    faults += [f"has the unknown model {each!r:.80}" for each in found if each not in models]
    faults += ["has a model twice"] * (len(found) > len(models))
    if faults:
        raise ValueError(f"{name} {faults[0]}: the models are {list(models)!r:.500}")


def _labels(table: Any, axis: int) -> list[str]:
    kind = type(table)
    if hasattr(kind, "iloc"):
        labels = table.axes[axis]
    elif hasattr(kind, "coords"):
        labels = table.indexes.get(table.dims[axis], ())
    else:
        labels = getattr(table, "column_names", getattr(table, "columns", ())) if axis else ()
    return list(map(str, labels))


def _part(table: Any, axis: int, place: int) -> Any:
    if hasattr(type(table), "column_names"):  # Arrow
        return table.column(place) if axis else as_numbers(table, "the table")[place]
    return getattr(table, "iloc", table)[np.s_[:, place] if axis else place]
