"""A lane's statistics from the sums that came back, with a bound on what those have lost."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from runscore.core.summaries import Floats, Integers, as_pairs
from runscore.engines.functions import deviance, evaluate, named
from runscore.engines.rows import Lane
from runscore.engines.sums import ROUNDING, Centre, Sums, Total
from runscore.expressions import plan

TOLERANCE = 2e-14  # for a sum; a few of them make a result


class LaneReader:
    """`found` has the cells' aggregates and their guide. All weights are multiplied by `scales`.

    `is_exact` tells for each cell whether all that was read so far is within the bounds.
    """

    def __init__(
        self, sums: Sums, lane: Lane, found: Mapping[str, Floats], counts: Integers, scales: Floats
    ) -> None:
        self._sums, self._lane, self._found = sums, lane, found
        self._counts, self._scales = counts, scales
        self.is_exact = np.ones(len(counts), bool)
        self.weight: Floats = counts.astype(float)
        self._weight_error: Floats = np.zeros(len(counts))
        if sums.is_weighted:
            self.weight, self._weight_error = self._sum(sums.weight(lane))

    def read(self, statistic: plan.Statistic) -> Floats:
        """Its doubles for each cell. A cell without rows in this lane has zeros."""
        return np.where(self._counts[:, None] > 0, self._read(statistic), 0)

    def _read(self, statistic: plan.Statistic) -> Floats:
        sums, lane = self._sums, self._lane
        if isinstance(statistic, plan.Largest):
            return self._found[sums.largest(statistic, lane)][:, None]
        if isinstance(statistic, plan.Sum):
            return as_pairs(self._sum(sums.total_of(statistic, lane))[0])
        centre = sums.centre(statistic.term, lane)
        pivot, (gap, error) = self._found[centre.pivot], self._gap(centre)
        mean = pivot + gap
        taken = mean - pivot
        mean_pair = np.stack([mean, (pivot - (mean - taken)) + (gap - taken)], -1)
        if isinstance(statistic, plan.Comoment):
            excess = self.weight * gap * self._gap(sums.centre(statistic.other, lane))[0]
            return as_pairs(self._sum(sums.total_of(statistic, lane))[0] - excess)
        if isinstance(statistic, plan.NullDeviance):  # like a variance, by Bregman's identity
            term = deviance(named("mean"), named("pivot"), named("gap"), statistic.power.value)
            excess = self.weight * evaluate(term, {}, {"mean": mean, "pivot": pivot, "gap": gap})
            rest = self._less(sums.total_of(statistic, lane), excess, error)
            return np.concatenate([as_pairs(rest), mean_pair], -1)
        self._less(centre.squares, self.weight * gap * gap, error)
        return mean_pair

    def _gap(self, centre: Centre) -> tuple[Floats, Floats]:
        """From the pivot to the mean, with the relative error of its square."""
        size = np.sqrt(self.weight / self._scales) * np.sqrt(self._size(centre.squares))
        deviations, error = self._sum(centre.deviations, size)
        return deviations / self.weight, 2 * error + self._weight_error

    def _less(self, total: Total, excess: Floats, error: Floats) -> Floats:
        """A sum less what a pivot that is not the mean has added to it. That may cancel."""
        whole, own_error = self._sum(total)
        rest = whole - excess
        lost = (own_error + error + 8 * ROUNDING) * whole
        self._require(np.isfinite(whole) & (lost <= 3 * TOLERANCE * rest))
        return rest

    def _size(self, total: Total) -> Floats:
        return sum(
            (self._found[sql] for sql in self._sums.size(total)), np.zeros(len(self._counts))
        )

    def _sum(self, total: Total, size: Floats | None = None) -> tuple[Floats, Floats]:
        """With the most that it can be off, as a share of Σ|x|."""
        high, *low = (self._found[sql] for sql in self._sums.parts(total))
        size = self._size(total) if size is None else size
        error = self._sums.error(size, self._found[total.sigma], self._counts)
        self._require(error <= TOLERANCE)
        return np.where(np.isfinite(high), high + sum(low), high) * self._scales, error

    def _require(self, holds: np.typing.NDArray[np.bool_]) -> None:
        self.is_exact &= holds | (self._counts == 0)
