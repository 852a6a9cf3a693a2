"""The sums behind a plan's statistics, in a form that an engine's plain SUM gets right.

Two things lose digits, and a *guide* prevents both. A long sum drifts, so each term x is split at
a σ above 2·Σ|x|: the parts (x + σ) − σ add up exactly, and what is left of x is tiny. Σx² − W·x̄²
cancels, so deviations are taken from a *pivot* near the mean.

The first guide is a guess from a few rows. If the result shows that it fell short, the engine
works out a better one for each cell.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from runscore.core.summaries import Floats, Integers
from runscore.engines.functions import deviance, evaluate, named
from runscore.engines.rows import Lane, Rows
from runscore.expressions import plan
from runscore.expressions.language import Expression, expression

ROUNDING = 2.0**-53
LONGEST_SUM = 2**26  # an engine adds up more rows than this in several parts
ROOM_FOR_ROWS = 2.0**31  # the guessed σ, in typical terms
LARGEST_SIZE = 1e298  # beyond it σ would overflow, and a sum is not split


class Total(NamedTuple):
    """A sum that the engine computes."""

    term: Expression
    """With its weight."""
    size: Expression
    """The term's absolute value."""
    sigma: str


class Centre(NamedTuple):
    term: Expression
    counts: str
    pivot: str
    weight: Total
    deviations: Total
    """For their size, √(weight·squares) serves, which saves an aggregate."""
    squares: Total


class Sums:
    """The aggregates of all the lanes. Those that several have in common are computed once."""

    most_surveys = 2

    def __init__(self, rows: Rows, fading: str | None) -> None:
        self._rows, self._writer = rows, rows.writer
        self._factors = [factor for factor in (rows.weight, fading) if factor]
        self.is_weighted = bool(self._factors)
        self._weights: set[str] = set()
        self._totals: dict[bytes, Total] = {}
        self._centres: dict[tuple[bytes, str], Centre] = {}
        self._extremes: list[str] = []
        for lane in rows.lanes:
            self.weight(lane)
            for statistic in rows.blueprint.plan.statistics:
                if isinstance(statistic, plan.Largest):
                    self._extremes.append(self.largest(statistic, lane))
                elif isinstance(statistic, plan.Sum | plan.Comoment | plan.NullDeviance):
                    self.total_of(statistic, lane)

    def weight(self, lane: Lane) -> Total:
        return self._total(expression(1), lane)

    def centre(self, term: Expression, lane: Lane) -> Centre:
        x = lane.spell_out(term)
        if (key := (x.identity, lane.counts)) not in self._centres:
            pivot = self._writer.let(f"pivot {len(self._centres)}")
            gap = x - named(pivot)
            totals = self.weight(lane), self._total(gap, lane), self._total(gap * gap, lane)
            self._centres[key] = Centre(x, lane.counts, pivot, *totals)
        return self._centres[key]

    def total_of(self, statistic: plan.Statistic, lane: Lane) -> Total:
        """A co-moment or a null deviance is taken from the pivots."""
        x = lane.spell_out(statistic.term)
        if isinstance(statistic, plan.Comoment):
            a, b = (self.centre(term, lane) for term in (statistic.term, statistic.other))
            x = (a.term - named(a.pivot)) * (b.term - named(b.pivot))
        elif isinstance(statistic, plan.NullDeviance):
            pivot = named(self.centre(statistic.term, lane).pivot)
            x = deviance(x, pivot, x - pivot, statistic.power.value)
        return self._total(x, lane)

    def largest(self, statistic: plan.Statistic, lane: Lane) -> str:
        term = self._writer.term(lane.spell_out(statistic.term))
        return f"MAX(CASE WHEN {lane.counts} THEN {term} END)"

    def _total(self, term: Expression, lane: Lane) -> Total:
        is_square = term.op == "multiply" and len({part.identity for part in term.arguments}) == 1
        size = term if is_square or term.op in ("absolute", "constant") else abs(term)
        # Where an invalid row is an error anyway, no sum needs to leave it out.
        if self.is_weighted or self._rows.blueprint.schema.skips:
            factors = " * ".join(self._factors) or self._writer.number(1)
            self._weights.add(w := self._writer.let(f"CASE WHEN {lane.counts} THEN {factors} END"))
            term, size = named(w) * term, named(w) * size
        sigma = self._writer.let(f"sigma {term.identity.hex()}")
        return self._totals.setdefault(term.identity, Total(term, size, sigma))

    def parts(self, total: Total) -> list[str]:
        x = self._writer.term(total.term)
        high = self._writer.let(f"({x} + {total.sigma}) - {total.sigma}")
        return [f"SUM({high})", f"SUM({x} - {high})"]

    def error(self, size: Floats, sigma: Floats, counts: Integers) -> Floats:
        """The most that the sum of the parts can be off, as a share of the size Σ|x|."""
        drift = np.minimum(counts, LONGEST_SUM) * ROUNDING
        # Each low part is below σ·ROUNDING, and their sum drifts as any other.
        error = drift * np.where(2 * size <= sigma, np.fmin(1, drift * sigma / size / 2), 1)
        return np.where((size > 0) & (size <= LARGEST_SIZE), error, 0)

    def size(self, total: Total) -> list[str]:
        """The aggregates that add up to Σ|x|."""
        if kept := self._totals.get(total.size.identity):
            return self.parts(kept)
        return [f"SUM({self._writer.term(total.size)})"]

    def aggregates(self) -> list[str]:
        counted = {self.weight(lane).sigma for lane in self._rows.lanes if not self.is_weighted}
        totals = [total for total in self._totals.values() if total.sigma not in counted]
        bounded = {centre.deviations.sigma for centre in self._centres.values()}
        sizes = [sql for total in totals if total.sigma not in bounded for sql in self.size(total)]
        return self._extremes + [sql for total in totals for sql in self.parts(total)] + sizes

    def guess(self, sample: Mapping[str, Floats]) -> dict[str, float]:
        """A guide for all the cells, from the numbers of a few rows."""
        weights = sample[self._rows.weight] if self._rows.weight else 1.0
        columns: dict[str, Any] = {**sample, **dict.fromkeys(self._weights, weights)}
        known: dict[bytes, Any] = {}
        guide = {}
        for centre in self._centres.values():
            values = _usable(evaluate(centre.term, known, columns))
            guide[centre.pivot] = float(values[0] + (values - values[0]).mean())
        for total in self._totals.values():
            typical = _usable(evaluate(total.size, known, columns | guide)).mean() or 1.0
            guide[total.sigma] = float(abs(typical)) * ROOM_FOR_ROWS
        return guide

    def survey(self) -> dict[str, str]:
        """The aggregates that give each cell a better guide than the one that they run under."""
        writer, better = self._writer, {}
        sizes = {total.sigma: f"SUM({writer.term(total.size)})" for total in self._totals.values()}
        for centre in self._centres.values():
            moved, weight = writer.term(centre.deviations.term), writer.term(centre.weight.term)
            mean = f"MAX({centre.pivot}) + SUM({moved}) / NULLIF(SUM({weight}), 0)"
            own = f"CASE WHEN {centre.counts} THEN {writer.term(centre.term)} END"
            better[centre.pivot] = f"GREATEST(MIN({own}), LEAST(MAX({own}), {mean}))"
            roots = (f"SQRT({sizes[total.sigma]})" for total in (centre.weight, centre.squares))
            sizes[centre.deviations.sigma] = " * ".join(roots)
        for sigma, size in sizes.items():
            better[sigma] = (
                f"CASE WHEN {size} <= {writer.number(LARGEST_SIZE)} THEN 16 * {size} END"
            )
        return better


def _usable(values: Any) -> Floats:
    values = np.atleast_1d(values)
    usable: Floats = values[np.abs(values) < LARGEST_SIZE]
    return usable if len(usable) else np.zeros(1)
