"""Targets with several outputs."""

from __future__ import annotations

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
    variance of its target. Invalid values are skipped, and counted, cell by cell.

    >>> from runscore import RMSE
    >>> PerOutput(RMSE())([1, 7], [0, 0])
    array([1., 7.])
    """

    average: Literal["uniform", "variance"] | None = None
    _level = Level.OUTPUTS

    def _changes(self, inner: Blueprint) -> dict[str, Any]:
        return {"view": OutputsView(inner.view.members, self.average), "per_output": True}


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
