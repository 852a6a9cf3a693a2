"""The exact figures of an explanation. Each is the metric of some cells, reweighted and merged."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from runscore.explaining.cells import Cells
from runscore.explaining.measure import Measure
from runscore.explaining.results import Explanation, Move, Segment
from runscore.explaining.search import Finding
from runscore.explaining.segments import Floats, Mask, Numbers

BEFORE, AFTER, EXPECTED = SIDES = range(3)


@dataclass(frozen=True)
class Books:
    """The cells of both sides, each with its item.

    What is *expected* is the new traffic with the old errors: the cells from before at other
    weights, and those of new segments as they are. So `mix` leads from before to what is expected,
    and `within` from there to after.
    """

    measure: Measure
    cells: Cells
    items: Numbers
    is_after: Mask
    expected_weights: Floats
    expected_counts: Floats

    def explanation(
        self,
        findings: list[Finding],
        moves: list[Finding],
        can_tell: bool,
        keys: list[Any] | None = None,
    ) -> Explanation:
        """An item counts for the first finding that holds it, and for each move that does."""
        owners = np.full(self.items.max() + 1, len(findings))
        marks = np.zeros_like(owners)
        for number, finding in reversed(list(enumerate(findings))):
            owners[finding.held] = number
        for bit, move in enumerate(moves):
            marks[move.held] += 1 << bit
        shape = len(SIDES), len(findings) + 1, 1 << len(moves)
        pools = _Pools(self.measure, self._pooled(owners * shape[2] + marks, shape), shape)
        before, after, expected = (pools.value(pools.side == side) for side in SIDES)
        mix, within = expected - before, after - expected
        segments = pools.segments(findings, owners, after, keys)
        return Explanation(
            self.measure.name,
            before,
            after,
            after - before if math.isnan(mix + within) else mix + within,
            mix,
            within,
            tuple(sorted(segments, key=_importance)),
            tuple(sorted(pools.moves(moves, before), key=lambda m: -abs(m.after - m.before))),
            any(finding.significant for finding in findings) if can_tell else None,
        )

    def _pooled(self, classes: Numbers, shape: tuple[int, int, int]) -> Cells:
        classes, size, each_side = classes[self.items], math.prod(shape), shape[1] * shape[2]
        actual = self.cells.pooled(classes + each_side * self.is_after, size)
        weights, counts = self.expected_weights, self.expected_counts
        return self.cells.pooled(classes + each_side * EXPECTED, size, weights, counts, actual)


class _Pools:
    """A cell for each side, each owner among the findings, and each set of moves."""

    def __init__(self, measure: Measure, cells: Cells, shape: tuple[int, int, int]) -> None:
        self._measure, self._cells = measure, cells
        self._weights, self._counts = cells.weights(), cells.counts()
        self.side, self._owner, self._marks = np.indices(shape).reshape(3, -1)

    def value(self, factors: Floats | Mask) -> float:
        """The metric of all the cells, each taken so many times."""
        merged = self._cells.pooled(0, 1, self._weights * factors, self._counts * factors)
        return float(self._measure.values(merged)[0])

    def _share(self, side: int, chosen: Mask) -> float:
        weights = self._weights[self.side == side]
        return float(weights[chosen[self.side == side]].sum() / weights.sum())

    def segments(
        self, findings: list[Finding], owners: Numbers, total: float, keys: Any
    ) -> Iterator[Segment]:
        for number, (where, held, significant, since) in enumerate(findings):
            own = self._owner == number
            effect = total - self.value(self.side == np.where(own, EXPECTED, AFTER))
            is_whole = self._share(BEFORE, own) and self._share(AFTER, own)
            if not (is_whole and (effect or self._measure.is_smooth)):
                continue
            others = np.flatnonzero(np.bincount(owners[held], minlength=number)[:number])
            yield Segment(
                where,
                self.value(own & (self.side == BEFORE)),
                self.value(own & (self.side == AFTER)),
                effect,
                significant,
                self._share(AFTER, own),
                round(self._counts[own & (self.side == AFTER)].sum()),
                since,
                tuple(findings[other].where for other in others),
                tuple(keys[i] for i in np.flatnonzero(owners == number).tolist()) if keys else (),
            )

    def moves(self, moves: list[Finding], total: float) -> Iterator[Move]:
        """Alone, a move takes its segment to its new share, and the others keep their ratios."""
        is_old, is_expected = self.side == BEFORE, self.side == EXPECTED
        scale = self._weights[is_old].sum() / self._weights[is_expected].sum()
        for bit, move in enumerate(moves):
            inside = (self._marks >> bit & 1).astype(bool)
            before, after = self._share(BEFORE, inside), self._share(AFTER, inside)
            rest = (1 - after) / (1 - before) if before < 1 else 0.0
            moved = self.value(np.where(inside, is_expected * scale, is_old * rest))
            yield Move(move.where, before, after, moved - total)


def _importance(segment: Segment) -> tuple[bool, bool, float]:
    """What is left over comes after the segments that have a name."""
    size = abs(segment.effect)
    return not segment.significant, not segment.where, 0 if math.isnan(size) else -size
