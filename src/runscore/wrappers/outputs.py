"""Targets with several outputs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from runscore.core.blueprint import Blueprint, Level
from runscore.core.view import Readings, View
from runscore.expressions.language import Expression, variance, where, y
from runscore.wrappers.wrapper import Wrapper


class PerOutput(Wrapper[Any]):
    """The metric for each of k outputs, or their average.

    Rows have the shape (n, k), or (k,) for one. `average="variance"` weighs each output by the
    variance of its target, and a list gives each its weight. Tables call the outputs by their
    `names`, or else by number. Invalid values are skipped, and counted, cell by cell.

    >>> from runscore import RMSE
    >>> PerOutput(RMSE())([1, 7], [0, 0])
    array([1., 7.])
    """

    average: Literal["uniform", "variance"] | tuple[float, ...] | list[float] | None = None
    names: tuple[str, ...] | list[str] | None = None
    _level = Level.OUTPUTS

    def _changes(self, inner: Blueprint) -> dict[str, Any]:
        average, names = self.average, self.names or ()
        if not _can_name(names):
            raise ValueError(f"names must be different strings, not {names!r:.200}")
        weights: tuple[float, ...] = ()
        if isinstance(average, tuple | list):
            is_valid = all(type(each) in (int, float) and 0 <= each < np.inf for each in average)
            if not (is_valid and any(average)):
                raise ValueError(
                    "average needs a finite weight for each output, none negative and not all 0, "
                    f"not {average!r:.200}"
                )
            weights, average = tuple(weight / max(average) for weight in average), "uniform"
        if names and average:
            raise ValueError("an average has no outputs to name")
        view = OutputsView(inner.view.members, average)
        return {"view": view, "per_output": True, "output_names": names, "output_weights": weights}


def _can_name(names: Sequence[Any]) -> bool:
    """Of "a" and "low.a", the first one's bound would have the column of the second."""
    if not all(isinstance(name, str) and name for name in names):
        return False
    endings = {name[at + 1 :] for name in names for at, mark in enumerate(name) if mark == "."}
    return len({*names} - endings) == len(names)


def naming_outputs(template: Any, columns: Sequence[Any]) -> Any:
    """The template, in which outputs without names have those of their columns if they can."""
    blueprint, names = template.blueprint, tuple(map(str, columns))
    schema, spec = blueprint.schema, blueprint.spec
    is_unnamed = schema.per_output and not (schema.output_names or blueprint.view.is_averaged)
    if not (is_unnamed and _can_name(names)):
        return template
    if isinstance(template, PerOutput):
        return spec.having(names=names).blank()
    return spec.having(metric=naming_outputs(template.metric, names).blueprint.spec).blank()


@dataclass(frozen=True, eq=False)
class OutputsView(View):
    average: str | None

    @property
    def kept(self) -> list[Expression]:
        return super().kept + ([variance(y)] if self.average == "variance" else [])

    @property
    def formulas(self) -> list[Expression]:
        """For an average by variance: each member, the variance, and each member times that."""
        if self.average != "variance":
            return self.kept
        # A constant output has no weight, even if its metric is undefined.
        *members, spread = self.kept
        return [*members, spread, *(where(spread == 0, 0, spread * each) for each in members)]

    @property
    def is_averaged(self) -> bool:
        return self.average is not None

    def combine(self, formulas: Readings) -> Readings:
        if self.average != "variance":
            return formulas
        uniform, spread, weighted = np.split(
            formulas, [len(self.members), len(self.members) + 1], -1
        )
        with np.errstate(all="ignore"):
            return np.where(spread == 0, uniform, weighted / spread)

    def shape(self, values: Readings) -> Any:
        return values if self.average is None else values[:, 0]
