"""Targets with several outputs."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Literal

from runscore.metrics.blueprint import Blueprint, Level
from runscore.metrics.view import Readings, View
from runscore.statistics.expressions import Expression, expression, in_lane, variance, where, y
from runscore.wrappers.wrapper import Wrapper


class PerOutput(Wrapper):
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

    def formulas(self, outputs: int) -> dict[str, list[Expression]]:
        return {
            name: self._across(member.formula, outputs) for name, member in self.members.items()
        }

    def _across(self, formula: Expression, outputs: int) -> list[Expression]:
        def each(part: Expression) -> list[Expression]:
            return [in_lane(part, lane) for lane in range(outputs)]

        if self.average is None:
            return each(formula)
        uniform = _total(each(formula)) / outputs
        if self.average == "uniform":
            return [uniform]
        # A constant output has no weight, even if its metric is undefined.
        spread = variance(y)
        weights = _total(each(spread))
        weighted = _total(each(where(spread == 0, 0, spread * formula)))
        return [where(weights == 0, uniform, weighted / weights)]

    def shape(self, values: Readings) -> Any:
        return values if self.average is None else values[:, 0]


def _total(parts: list[Expression]) -> Expression:
    """Summed pairwise, which keeps both the error and the expression shallow."""
    if len(parts) < 2:
        return parts[0] if parts else expression(math.nan)
    return _total(parts[::2]) + _total(parts[1::2])
