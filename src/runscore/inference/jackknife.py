"""The delete-one-block jackknife, for many estimates at once.

The last axis of an input holds *records*: that of all the rows, then one without each block.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from runscore.core.view import Readings

FEWEST_BLOCKS = 5
LEAST_FREEDOM = 2
ROUNDING = 1e-13
"""The relative error that a result may have."""


class Partition(NamedTuple):
    """How rows are shared out among blocks, and what follows from that for any metric."""

    shares: Readings
    """Each block's share of the weight."""
    critical: Readings
    """Student's quantile. NaN where the blocks are too few or too unequal."""
    unseen: Readings
    """The largest share of rows that could be of a kind that has not turned up at all."""

    @classmethod
    def of(cls, weights: Readings, counts: Readings, level: float) -> "Partition":
        from scipy.special import stdtrit  # slow to import

        sizes = counts[..., :1] - counts[..., 1:]
        shares = np.where(sizes > 0, 1 - weights[..., 1:] / weights[..., :1], 0)
        # The variance that each block brings, if rows are independent, as a part of the whole.
        variances = shares**2 / np.maximum(sizes, 1)
        variance = variances.sum(axis=-1)
        freedom = _freedom(variances / variance[..., None])
        enough = (np.count_nonzero(sizes, axis=-1) >= FEWEST_BLOCKS) & (freedom >= LEAST_FREEDOM)
        tail = (1 - level) / 2
        critical = -stdtrit(np.where(enough, freedom, np.nan), tail)
        # Clopper and Pearson's bound after no event in 1 / variance trials.
        return cls(shares, critical, -np.expm1(np.log(tail) * variance))


def _freedom(parts: Readings) -> Readings:
    """Bell and McCaffrey's degrees of freedom: g − 1 for g equal blocks, and fewer otherwise."""
    pulls = parts**2 / (1 - parts)
    between = np.vecdot(pulls, pulls.sum(axis=-1, keepdims=True) - pulls)
    return 1 / (np.vecdot(parts, parts) + between)  # type: ignore[no-any-return]


class Range(NamedTuple):
    """The values that each estimate can take."""

    least: Readings
    most: Readings
    is_rate: NDArray[np.bool_]
    """Whether it is a mean over rows that each lie in the range, as a share of hits is."""


def interval(records: Readings, partition: Partition, span: Range) -> tuple[Readings, Readings]:
    """The low and high bounds. Call it with NumPy's warnings off: NaN in gives NaN out."""
    value = records[..., 0]
    error, skewness = _spread(records, partition.shares)
    below, above = value - span.least, span.most - value
    margin = partition.critical * error
    # A mean of positive terms is never within one standard error of 0. An estimate that is so
    # close to its limit is of another kind, and the scale must not stretch without bound for it.
    stretch = partition.critical * np.fmin(error / below + error / above, 1)
    extra = _skew_allowance(np.abs(skewness), partition.critical) * error
    down = _scaled(margin, stretch, below) + (skewness < 0) * extra
    up = _scaled(margin, stretch, above) + (skewness > 0) * extra

    # A hundred hits in a row have no spread, yet do not prove that misses never happen.
    width = span.most - span.least
    unvaried = span.is_rate & (margin <= ROUNDING * width)
    down = np.where(unvaried, partition.unseen * below, down)
    up = np.where(unvaried, partition.unseen * above, up)
    return np.maximum(value - down, span.least), np.minimum(value + up, span.most)


def _spread(records: Readings, shares: Readings) -> tuple[Readings, Readings]:
    """The estimate's standard error and skewness.

    Leaving out a block with a share h moves a mean by d, where (1 − h)·d is the block's
    contribution to the mean's error. Σ(1 − h)·d² is unbiased for the variance however unequal
    the blocks, and with equal ones it is the usual jackknife.
    """
    rest = 1 - shares
    parts = (records[..., :1] - records[..., 1:]) * rest
    parts -= shares * parts.sum(axis=-1, keepdims=True)
    unit = np.abs(parts).max(axis=-1)  # in which no power below overflows or vanishes
    parts /= np.where(unit == 0, 1, unit)[..., None]
    squares = parts * parts
    skewness = np.vecdot(squares, parts) / np.maximum(squares.sum(axis=-1), 1) ** 1.5
    return unit * np.sqrt(np.vecdot(squares, 1 / rest)), skewness


def _scaled(margin: Readings, stretch: Readings, room: Readings) -> Readings:
    """A margin taken on the scale that suits the range, towards a limit that is `room` away.

    That is the log of the distance to a single limit, the logit between two, and the plain
    scale without any. This one formula gives all three.
    """
    grown = margin * np.where(stretch > 0, np.expm1(stretch) / stretch, 1)
    return 1 / (1 / grown + 1 / np.abs(room))


def _skew_allowance(skewness: Readings, critical: Readings) -> Readings:
    """The further standard errors on the side of the long tail, by Hall's cubic transformation.

    A sample that lacks its share of rare large errors is too low and also looks too certain.
    The other side is not drawn in, as so few blocks tell the skewness only roughly.
    """
    root = np.cbrt(1 - skewness * (critical + skewness / 6))
    reach = 3 * (critical + skewness / 6) / (1 + root + root**2)
    allowance: Readings = np.maximum(reach - critical, 0)
    return allowance
