"""Whether a series of sums steps, or stands off zero, by more than its own noise.

A series has a *slice* for each bucket of time or block of rows: the sum of the rows' scores, and
their weight. Rows that share a slice may move together, and so may neighbouring slices.
"""

from __future__ import annotations

from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from runscore.explaining.segments import Floats, Mask, Numbers, sums_by

FEWEST_SLICES, MOST_RUNS = 5, 32
_FEWEST_FOR_SLOPE, _MOST_CORRELATION, _SMALL = 10, 0.9, 0.3
_FEW_ROWS = 12  # a side with fewer is given less freedom than it has rows


class Evidence(NamedTuple):
    """An estimate in units of its standard error, and the degrees of freedom of that."""

    ratio: Floats
    freedom: Floats
    is_enough: Mask
    """Whether there were enough slices to tell the noise."""

    def strength(self) -> Floats:
        """The squared normal deviate that is as rare."""
        with np.errstate(all="ignore"):
            return np.nan_to_num((self.freedom - 0.5) * np.log1p(self.ratio**2 / self.freedom))


def verdict(ways: list[Evidence], least: float) -> bool | None:
    """On one series. If its rows were sliced in several ways, their variances add up."""
    if not (ways and all(way.is_enough.item() for way in ways)):
        return None
    with np.errstate(all="ignore"):
        ratio = np.sum([way.ratio**-2 for way in ways], axis=0) ** -0.5
    joint = Evidence(ratio, np.min([way.freedom for way in ways], axis=0), ways[0].is_enough)
    return bool(joint.strength().item() > least)


def least_strength(risk: float, tests: float) -> float:
    """What chance gives any of so many tests with no more than this risk, by Bonferroni's bound.

    Half of the risk is held back, since errors are skewed and Student's tails are not.
    """
    return NormalDist().inv_cdf(risk / 2 / (2 * tests)) ** 2


class Series(NamedTuple):
    """Each array is by series and slice."""

    sums: Floats
    weights: Floats
    squared_weights: Floats | None = None
    """If the rows' own weights are known. Else a sum's variance is taken to go as its weight."""
    own_sums: Floats | None = None
    """Without what the other groups share, such as a weekly rhythm, which hides a small step.

    With these, the weights are shares of the whole.
    """
    rows: Floats | None = None
    """How many each slice has, if that is known. The sum of only a few is far from normal."""

    @classmethod
    def of(cls, slices: Numbers, **columns: Floats) -> Series:
        """One series, from the number of each cell's slice, and its part in each array."""
        return cls(**{name: sums_by(slices, column, 1)[None] for name, column in columns.items()})

    def best_steps(self) -> Numbers:
        """For each series, the first slice after the step that fits it best, by least squares."""
        weights = self.weights
        early, late = weights.cumsum(axis=1), weights[:, ::-1].cumsum(axis=1)[:, ::-1]
        early, late, whole, fits = early[:, :-1], late[:, 1:], late[:, :1], np.zeros(1)
        with np.errstate(all="ignore"):
            for sums in [self.sums] if self.own_sums is None else [self.sums, self._own_sums()]:
                centred = sums - weights * (sums.sum(axis=1, keepdims=True) / whole)
                spread = _dot(centred, centred / np.where(weights > 0, weights, np.inf))
                fits = np.fmax(fits, centred.cumsum(axis=1)[:, :-1] ** 2 / spread[:, None])
            is_step = (early > 0) & (weights[:, 1:] > 0)
            return np.asarray(np.where(is_step, fits / (early * late), -1.0).argmax(axis=1) + 1)

    def step(
        self, starts: Any, rounding: float, is_chain: bool = True, shortest: int = 1
    ) -> Evidence:
        """The mean of each series' slices from a start on, against that of those before.

        There is no evidence where a side has fewer than `shortest` slices.
        """
        is_late = np.arange(self.sums.shape[1]) >= np.reshape(starts, (-1, 1))
        sides = [is_late, ~is_late]
        plain = self._contrast(sides, rounding, is_chain)
        for side in sides if shortest > 1 else ():
            plain.ratio[np.count_nonzero(self.weights * side, axis=1) < shortest] = 0
        if self.own_sums is None:
            return plain
        own = self._replace(sums=self._own_sums(), own_sums=None).step(starts, rounding, is_chain)
        # A group that stood still while the others moved has not changed.
        is_better = (own.strength() > plain.strength()) & (plain.ratio * np.sign(own.ratio) > 2)
        ratio, freedom = (
            np.where(is_better, *pair) for pair in zip(own[:2], plain[:2], strict=True)
        )
        return Evidence(ratio, freedom, plain.is_enough)

    def _own_sums(self) -> Floats:
        """Zeros for a large segment, since what the groups share is mostly its own movement."""
        return np.asarray(self.own_sums * (self.weights.sum(axis=1, keepdims=True) <= _SMALL))

    def level(self, rounding: float, is_chain: bool = True) -> Evidence:
        """The mean of each series, against zero."""
        return self._contrast([np.ones(self.sums.shape, bool)], rounding, is_chain)

    def _contrast(self, sides: list[Mask], rounding: float, is_chain: bool) -> Evidence:
        """The difference of the sides' means. In a chain, a slice may move with the one before.

        The larger of two variances is used. One is estimated within each side, so that an outlier
        does not pass for a change. The other is pooled over all slices, so that a side which
        happens to have no outliers does not pass for one either.
        """
        sums, weights = self.sums, self.weights
        spreads = weights if self.squared_weights is None else self.squared_weights
        is_used, slices = spreads > 0, np.count_nonzero(spreads, axis=1)

        def by_side(values: Floats) -> Floats:
            return np.array([_dot(values, side) for side in sides], float)

        def own(values: Floats) -> Floats:
            return np.asarray(np.where(sides[0], values[0][:, None], values[-1][:, None]))

        with np.errstate(all="ignore"):
            totals = by_side(weights)
            means, own_totals = by_side(sums) / totals, own(totals)
            residuals, shares = sums - weights * own(means), weights / own_totals
            fitted = np.full(len(sums), len(sides))
            if is_chain and sides[1:]:  # a change that came gradually is no noise
                places = is_used.cumsum(axis=1, dtype=float)
                places -= own(by_side(shares * places))
                is_long = by_side(is_used.astype(float)) >= _FEWEST_FOR_SLOPE
                slopes = by_side(residuals * places) / by_side(weights * places * places)
                is_along = is_long & (slopes * (means[0] - means[1]) > 0)
                residuals -= weights * places * own(np.where(is_along, slopes, 0))
                fitted += is_long.sum(axis=0)
            parts = residuals / own_totals
            apart = _dot(parts, parts / np.where(shares < 1 - 1e-9, 1 - shares, np.inf))
            scaled = residuals / np.sqrt(np.where(is_used, spreads, np.inf))
            squares, freedom = _dot(scaled, scaled), slices - fitted
            together = squares / freedom * (by_side(spreads) / totals**2).sum(axis=0)
            correlation = _dot(scaled[:, 1:], scaled[:, :-1]) / squares
            factor = _inflation(correlation, slices, fitted) if is_chain else 1.0
            error = np.sqrt(np.maximum(apart, together) * factor) + rounding
            ratio = (means[0] - means[1:].sum(axis=0)) / error
            # A side of a few slices may be a few outliers, so the tails are taken to be long.
            fewest = 1 / by_side(shares * shares).max(axis=0)
            freedom = np.minimum(freedom / factor, 3 * fewest + 1)
            if self.rows is not None:  # and longer still if it has only a few rows
                freedom = np.minimum(freedom, by_side(self.rows).min(axis=0) ** 2 / _FEW_ROWS)
            freedom = np.maximum(freedom, 2)
        return Evidence(ratio, freedom, (slices >= FEWEST_SLICES) & ~np.isnan(ratio))


def _dot(first: Floats, second: Floats | Mask) -> Floats:
    return np.einsum("ij,ij->i", first, second)  # type: ignore[no-any-return]


def runs(numbers: Numbers) -> Numbers:
    """Numbers that count from 0, joined with their neighbours so that few enough are left."""
    count = numbers.max(initial=0) + 1
    return numbers if count <= MOST_RUNS else numbers * MOST_RUNS // count


def _inflation(correlation: Floats, slices: Numbers, fitted: Numbers) -> Floats:
    """The factor on the variance of slices whose neighbours have this sample correlation.

    Each parameter that was fitted to them has lowered it.
    """
    unbiased = np.nan_to_num(correlation + (fitted + 1) * (1 + 1.5 * correlation) / slices)
    kept = unbiased.clip(0, _MOST_CORRELATION)
    factor: Floats = (1 + kept) / (1 - kept)
    return factor
