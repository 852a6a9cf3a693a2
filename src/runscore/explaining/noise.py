"""Whether a series of sums steps, or stands off zero, by more than its own noise.

A series has a *slice* for each bucket of time or block of rows: the sum of the rows' scores, and
their weight. Rows that share a slice may move together, and so may neighbouring slices.
"""

from __future__ import annotations

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from runscore.explaining.segments import Floats

FEWEST_SLICES = 5
_MOST_CORRELATION = 0.9


class Evidence(NamedTuple):
    """An estimate in units of its standard error, and the degrees of freedom of that."""

    ratio: Floats
    freedom: Floats

    def strength(self) -> Floats:
        """The squared normal deviate that is as rare; NaN if there are too few slices."""
        with np.errstate(all="ignore"):
            return (self.freedom - 0.5) * np.log1p(self.ratio**2 / self.freedom)


def least_strength(risk: float, tests: int) -> float:
    """What chance gives any of so many tests with no more than this risk, by Bonferroni's bound."""
    return NormalDist().inv_cdf(risk / (2 * max(tests, 1))) ** 2


def best_steps(sums: Floats, weights: Floats) -> NDArray[np.intp]:
    """For each series, the first slice after the step that fits it best, by least squares."""
    early, weight = sums.cumsum(axis=1), weights.cumsum(axis=1)
    early, late, whole = early[:, :-1], weights[:, ::-1].cumsum(axis=1)[:, -2::-1], early[:, -1:]
    with np.errstate(all="ignore"):
        gaps = early - whole * (weight[:, :-1] / weight[:, -1:])
        fits = gaps * gaps / (weight[:, :-1] * late)
    is_step = (weight[:, :-1] > 0) & (weights[:, 1:] > 0)
    return np.asarray(np.where(is_step, fits, -1.0).argmax(axis=1) + 1)


def step(sums: Floats, weights: Floats, starts: NDArray[np.intp], rounding: float) -> Evidence:
    """For each series, the mean of its slices from a start on, against that of those before."""
    is_late = np.arange(sums.shape[1]) >= starts[:, None]
    return _contrast(sums, weights, [is_late, ~is_late], rounding)


def level(sums: Floats, weights: Floats, rounding: float) -> Evidence:
    """For each series, its mean against zero."""
    return _contrast(sums, weights, [np.ones(sums.shape, bool)], rounding)


def _contrast(
    sums: Floats, weights: Floats, sides: list[NDArray[np.bool_]], rounding: float
) -> Evidence:
    """The variance is the larger of two: as each side shows it, and as all the slices do."""
    is_used = weights > 0
    with np.errstate(all="ignore"):
        totals = [weights.sum(axis=1, where=side) for side in sides]
        means = [sums.sum(axis=1, where=side) / w for side, w in zip(sides, totals, strict=True)]
        own_total = np.where(sides[0], totals[0][:, None], totals[-1][:, None])
        residuals = sums - weights * np.where(sides[0], means[0][:, None], means[-1][:, None])
        shares = weights / own_total
        has_peers = is_used & (shares < 1 - 1e-9)
        apart = ((residuals / own_total) ** 2 / (1 - shares)).sum(axis=1, where=has_peers)
        scaled = np.where(is_used, residuals / np.sqrt(weights), 0.0)
        squares, slices = np.einsum("ij,ij->i", scaled, scaled), is_used.sum(axis=1)
        together = squares / (slices - len(sides)) * sum(1 / total for total in totals)
        factor = _inflation(np.einsum("ij,ij->i", scaled[:, 1:], scaled[:, :-1]) / squares, slices)
        error = np.sqrt(np.maximum(apart, together) * factor) + rounding
        ratio = (means[0] - sum(means[1:])) / error
        # A side of a few slices may be a few outliers, so the tails are taken to be long.
        fewest = np.min([1 / (shares**2).sum(axis=1, where=side) for side in sides], axis=0)
        freedom = np.minimum((slices - len(sides)) / factor, 3 * fewest + 1)
    return Evidence(np.where(slices >= FEWEST_SLICES, ratio, math.nan), np.maximum(freedom, 2))


def _inflation(correlation: Floats, slices: NDArray[np.intp]) -> Floats:
    """The factor on the variance of slices whose neighbours have this sample correlation."""
    unbiased = np.nan_to_num(correlation + (2 + 4 * correlation) / slices)
    kept = unbiased.clip(0, _MOST_CORRELATION)
    factor: Floats = (1 + kept) / (1 - kept)
    return factor
