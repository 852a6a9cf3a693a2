"""The exact figures of an explanation. Each is the metric of some cells, reweighted and merged."""

from __future__ import annotations

import math
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from runscore.explaining.cells import Cells
from runscore.explaining.measure import Measure
from runscore.explaining.results import Explanation, Move, Segment
from runscore.explaining.search import Pick
from runscore.explaining.segments import Floats, Mask

MOST_SEGMENTS = 10
MOST_DOUBTED = 3  # of the segments that are known to be within noise
BEFORE, AFTER, EXPECTED = range(3)


class Finding(NamedTuple):
    pick: Pick
    significant: bool | None
    since: datetime | None = None


@dataclass(frozen=True)
class Books:
    """The cells of both sides, each with its item.

    What is *expected* is the new traffic with the old errors: the cells from before at other
    weights, and those of new segments as they are. So `mix` leads from before to what is expected,
    and `within` from there to after.
    """

    measure: Measure
    cells: Cells
    items: NDArray[np.intp]
    is_after: Mask
    expected_weights: Floats
    expected_counts: Floats

    def explanation(
        self, findings: list[Finding], moves: list[Pick], keys: list[Any] | None = None
    ) -> Explanation:
        doubted = [finding for finding in findings if finding.significant is False]
        findings = [finding for finding in findings if finding.significant is not False]
        findings = _apart(findings + doubted[:MOST_DOUBTED])
        totals = self._pooled(np.zeros(len(self.items), np.intp), 1)
        before, after, expected = self.measure.values(totals).tolist()
        mix, within = expected - before, after - expected
        verdicts = {finding.significant for finding in findings}
        return Explanation(
            self.measure.name,
            before,
            after,
            after - before if math.isnan(mix + within) else mix + within,
            mix,
            within,
            self._segments(findings, after, keys),
            self._moves(moves, before),
            True in verdicts or (False if False in verdicts else None),
        )

    def _pooled(self, classes: NDArray[np.intp], size: int) -> Cells:
        """A cell for each class before, for each after, and for each as expected."""
        actual = self.cells.pooled(classes + size * self.is_after, 3 * size)
        weights, counts = self.expected_weights, self.expected_counts
        return self.cells.pooled(classes + size * EXPECTED, 3 * size, weights, counts, actual)

    def _segments(
        self, findings: list[Finding], total: float, keys: list[Any] | None
    ) -> tuple[Segment, ...]:
        size = len(findings) + 1
        classes = np.full(len(self.items), size - 1)
        for number, finding in enumerate(findings):
            classes[finding.pick.own[self.items]] = number
        pooled = self._pooled(classes, size)
        values, weights, counts = (
            each.reshape(3, size).tolist()
            for each in (self.measure.values(pooled), pooled.weights(), pooled.counts())
        )
        segments = []
        for number, (pick, significant, since) in enumerate(findings):
            sides = np.where(np.arange(size) == number, EXPECTED, AFTER)
            others = (each.pick for each in findings[:number])
            segment = Segment(
                pick.where,
                values[BEFORE][number],
                values[AFTER][number],
                total - self._value(pooled, np.arange(3)[:, None] == sides),
                significant,
                weights[AFTER][number] / sum(weights[AFTER]),
                round(counts[AFTER][number]),
                since,
                tuple(other.where for other in others if (other.own & pick.held).any()),
                () if keys is None else tuple(keys[i] for i in np.flatnonzero(pick.own).tolist()),
            )
            segments.append(segment)
        return tuple(sorted(segments, key=_importance))

    def _moves(self, picks: list[Pick], total: float) -> tuple[Move, ...]:
        size, classes = 1 << len(picks), np.zeros(len(self.items), np.intp)
        for bit, pick in enumerate(picks):
            classes += pick.held[self.items] << bit
        pooled = self._pooled(classes, size)
        weights, counts = pooled.weights().reshape(3, size), pooled.counts().reshape(3, size)
        moves = []
        for bit, pick in enumerate(picks):
            inside = (np.arange(size) >> bit & 1).astype(bool)
            before, after, _ = (weights[:, inside].sum(axis=1) / weights.sum(axis=1)).tolist()
            factors = np.zeros((3, size))
            factors[EXPECTED, inside] = weights[BEFORE].sum() / weights[EXPECTED].sum()
            factors[BEFORE, ~inside] = (1 - after) / (1 - before) if before < 1 else 0
            moved = self._value(pooled, factors > 0, weights * factors, counts * factors)
            moves.append(Move(pick.where, before, after, moved - total))
        return tuple(sorted(moves, key=lambda move: -abs(move.after - move.before)))

    def _value(self, pooled: Cells, chosen: Mask, *scales: Floats) -> float:
        targets = np.where(chosen.ravel(), 0, -1)
        merged = pooled.pooled(targets, 1, *(each.ravel() for each in scales))
        return float(self.measure.values(merged)[0])


def _apart(findings: list[Finding]) -> list[Finding]:
    """Each item goes to the first that holds it."""
    kept, taken = [], np.zeros(1, bool)
    for finding in findings:
        own, taken = finding.pick.held & ~taken, taken | finding.pick.held
        if own.any():
            kept.append(finding._replace(pick=finding.pick._replace(own=own)))
    return kept


def _importance(segment: Segment) -> tuple[bool, bool, float]:
    """What is left over comes after the segments that have a name."""
    size = abs(segment.effect)
    return not segment.significant, not segment.where, 0 if math.isnan(size) else -size
