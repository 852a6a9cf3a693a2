"""The arithmetic of every statistic but the sketch: taking a row, merging and scaling.

A lane holds the statistics of one model and output. Every sum is a pair of doubles, high + low,
good to about 2⁻¹⁰⁵ an addition, so the error does not grow with the length of a stream.
Zeroed memory is an empty lane.
"""

import cython
from cython import bint, double, p_double, pointer, void
from cython.cimports.libc.math import ldexp
from cython.cimports.runscore.kernels import deviance
from cython.cimports.runscore.kernels.definitions import COUNT, MOST_CENTRES, WEIGHT, Layout


def accumulate(total: p_double, high: double, low: double) -> void:
    """Add one pair to another. Knuth's two-sum recovers what the rounded addition lost.

    Hot callers pass a `low` of −0.0, the one zero that a compiler may leave out of a sum.
    """
    old = total[0]
    rounded = old + high
    if rounded - rounded == 0.0:
        taken = rounded - old
        lost = ((old - (rounded - taken)) + (high - taken)) + (total[1] + low)
        total[0] = rounded + lost
        total[1] = lost - (total[0] - rounded)
    else:  # an overflow stays inf, where the lines above would make it NaN
        total[0], total[1] = rounded, 0.0


def _pool(centre: p_double, high: double, low: double, share: double, outweighed: bint) -> double:
    """Move a mean to that of two sets, and return the gap between their means.

    The step starts from the heavier set and is the gap times the lighter one's share. Its
    rounding is then small beside the pooled spread, even when the lighter set is an outlier.
    """
    gap = (high - centre[0]) + (low - centre[1])
    if outweighed:
        centre[0], centre[1], share = high, low, -share
    accumulate(centre, gap * share, -0.0)
    return gap


def _pool_deviance(
    own: p_double, high: double, low: double, before: double, weight: double, power: double
) -> void:
    """A null deviance is two pairs: the sum, and the mean that it is taken from.

    As with a variance, each set adds its weight times the deviance of its mean from the pooled one.
    """
    old, total = own[2], before + weight
    gap = _pool(own + 2, high, low, min(before, weight) / total, weight > before)
    if before:
        means = cython.declare(double[2], [old, high])
        each = cython.declare(double[2], [-gap * (weight / total), gap * (before / total)])
        deviance.from_mean(means, own[2], power, 2, each)
        accumulate(own, before * each[0] + weight * each[1], 0.0)


def _join(
    layout: pointer[Layout], lane: p_double, other: p_double, weight: double, one_row: bint
) -> void:
    """Add another lane, or one row's terms, to a lane.

    Co-moments follow Chan, Golub and LeVeque: C = Ca + Cb + gap·gap′·Wa·Wb/W, which for one row
    is Welford's update. No term of a variance is negative, so nothing cancels.
    """
    gaps = cython.declare(double[MOST_CENTRES])
    before, rows_before = lane[WEIGHT], lane[COUNT]
    lane[COUNT] += 1.0 if one_row else other[COUNT]
    accumulate(lane + WEIGHT, weight, -0.0 if one_row else other[WEIGHT + 1])
    for i in range(layout.sums.count):
        kept = layout.sums.each + i
        if one_row:
            accumulate(lane + kept.at, weight * other[kept.term], -0.0)
        else:
            accumulate(lane + kept.at, other[kept.at], other[kept.at + 1])
    if layout.centres.count:
        share = min(before, weight) / (before + weight)
        pull = max(before, weight) * share
        for i in range(layout.centres.count):
            kept = layout.centres.each + i
            high, low = (
                other[kept.term if one_row else kept.at],
                -0.0 if one_row else other[kept.at + 1],
            )
            gaps[i] = _pool(lane + kept.at, high, low, share, weight > before)
        for i in range(layout.comoments.count):
            kept = layout.comoments.each + i
            accumulate(lane + kept.at, gaps[kept.first] * pull * gaps[kept.second], -0.0)
            if not one_row:
                accumulate(lane + kept.at, other[kept.at], other[kept.at + 1])
    for i in range(layout.deviances.count):
        kept = layout.deviances.each + i
        own, theirs, power = lane + kept.at, other + kept.at, layout.terms.constants[kept.setting]
        if one_row:
            _pool_deviance(own, other[kept.term], 0.0, before, weight, power)
        else:
            _pool_deviance(own, theirs[2], theirs[3], before, weight, power)
            accumulate(own, theirs[0], theirs[1])
    for i in range(layout.extremes.count):
        kept = layout.extremes.each + i
        value = other[kept.term if one_row else kept.at]
        if not rows_before or value > lane[kept.at] or value != value:
            lane[kept.at] = value


def add(layout: pointer[Layout], lane: p_double, terms: p_double, weight: double) -> void:
    _join(layout, lane, terms, weight, True)


def merge(layout: pointer[Layout], lane: p_double, other: p_double) -> void:
    if not lane[COUNT]:  # sketches come last, and are left alone
        for i in range(layout.lane_width - layout.sketches.count):
            lane[i] = other[i]
    elif other[COUNT]:
        _join(layout, lane, other, other[WEIGHT], False)


def scale_pair(pair: p_double, factor: double, exponent: cython.int) -> void:
    high, low = ldexp(pair[0], exponent) * factor, ldexp(pair[1], exponent) * factor
    pair[0], pair[1] = 0.0, 0.0
    accumulate(pair, high, low)


def scale(layout: pointer[Layout], lane: p_double, factor: double, exponent: cython.int) -> void:
    """Multiply every weight by factor·2^exponent, which is exact for a factor of 1."""
    scale_pair(lane + WEIGHT, factor, exponent)
    for i in range(layout.sums.count):
        scale_pair(lane + layout.sums.each[i].at, factor, exponent)
    for i in range(layout.comoments.count):
        scale_pair(lane + layout.comoments.each[i].at, factor, exponent)
    for i in range(layout.deviances.count):
        scale_pair(lane + layout.deviances.each[i].at, factor, exponent)
