"""The delete-one-block jackknife: from an estimate's value without each block to its bounds."""

from functools import cache
from typing import TYPE_CHECKING, Any

import cython
from cython import Py_ssize_t, bint, double, p_double, pointer, void
from cython.cimports.cpython.mem import PyMem_Free, PyMem_Malloc
from cython.cimports.libc.math import NAN, cbrt, expm1, fabs, fmin, isfinite, log, sqrt
from cython.cimports.runscore.inference.jackknife import Bounds, Range, Spread, Way
from cython.cimports.runscore.kernels.definitions import MOST_WAYS
from cython.cimports.runscore.stores.records import NO_BLOCK, RUN

ROUNDING = 1e-13
"""The relative error that a result may have."""
FEWEST_RUNS = cython.declare(Py_ssize_t, 5)
FEWEST_NAMES = cython.declare(Py_ssize_t, 3)
FEWEST_IN_SERIES = cython.declare(Py_ssize_t, 32)  # to tell correlation, or for any looks
LEAST_FREEDOM = cython.declare(double, 1.25)
MOST_CORRELATION = cython.declare(double, 0.9)
CHANCE = cython.declare(double, 3)  # the squared standard errors by which a burst may differ
SHORTEST_STEP = cython.declare(double, 0.05)  # a share of the rows; less may be one shock
MOST_UNEXPLAINED = cython.declare(double, 0.1)  # by a step; a few days' shocks rarely fit so well
TUNED_ROWS = cython.declare(double, 100)  # bounds for any looks are best at ten times as many
_ROUNDING = cython.declare(double, ROUNDING)


@cython.freelist(2)
@cython.cclass
class Jackknife:
    """Scratch space for one call. `risk` is how often bounds may miss, on both sides together.

    After `partition`, `used` lists the records of the blocks that have rows, `shares` has their
    shares of the weight, and `rows` is how many rows of equal weight would tell as much.
    """

    if TYPE_CHECKING:  # declared in the .pxd
        shares: Any
        parts: Any
        used: Any
        marks: Any
        ways: Any
        records: int
        risk: float
        any_looks: bool
        compares: bool
        last_freedom: float
        last_critical: float

    def __dealloc__(self) -> None:
        PyMem_Free(self.shares)

    def partition(self, reading: p_double, width: Py_ssize_t, weight: Py_ssize_t) -> void:
        """Take in a reading's blocks. A record has its `weight` there, and then its count."""
        self.blocks = self.way_count = 0
        self.rows, self.last_freedom, self.has_burst = 0.0, NAN, False
        record: Py_ssize_t = 1
        while record < self.records and reading[record * width] != NO_BLOCK:
            mark, start, variance = _way(reading[record * width]), self.blocks, 0.0
            while record < self.records and _way(reading[record * width]) == mark:
                own = reading + record * width + weight
                if (size := reading[weight + 1] - own[1]) > 0:
                    share = self.shares[self.blocks] = 1 - own[0] / reading[weight]
                    # What the block adds to the variance, if rows are independent.
                    self.parts[self.blocks] = share * share / max(size, 1.0)
                    variance += self.parts[self.blocks]
                    self.marks[self.blocks] = reading[record * width]
                    self.has_burst |= self.marks[self.blocks] < RUN
                    self.used[self.blocks], self.blocks = record, self.blocks + 1
                record += 1
            count = self.blocks - start
            if count < 2:  # what all the rows share cannot make them differ
                continue
            freedom = _freedom(self.parts + start, count, variance)
            is_run: bint = mark == RUN
            is_enough: bint = (
                count >= FEWEST_RUNS and freedom >= 2
                if is_run
                else count >= FEWEST_NAMES and freedom >= LEAST_FREEDOM
            )
            if not is_enough or (self.any_looks and reading[weight + 1] < FEWEST_IN_SERIES):
                self.way_count = 0
                return
            way = min(self.way_count, MOST_WAYS)
            self.ways[way] = Way(start, self.blocks, freedom, is_run)
            self.way_count, self.rows = way + 1, 1 / variance

    def gather(self, column: p_double, width: Py_ssize_t, out: p_double) -> void:
        """Copy an estimate out of a reading: its value, and then that without each block."""
        out[0] = column[0]
        for i in range(self.blocks):
            out[1 + i] = column[self.used[i] * width]

    def spread(self, values: p_double) -> Spread:
        """Leaving out a block with a share h moves a mean by d, where (1 − h)·d is its part in
        the mean's error. Σ(1 − h)·d² is unbiased for the variance however unequal the blocks.
        """
        parts, shares, unit, self.gap_drifts = self.parts, self.shares, 0.0, False
        for way in range(self.way_count):
            start, stop, total = self.ways[way].start, self.ways[way].stop, 0.0
            for i in range(start, stop):
                parts[i] = (values[0] - values[1 + i]) * (1 - shares[i])
                total += parts[i]
            if not isfinite(total):
                return Spread(NAN, NAN, NAN)
            for i in range(start, stop):
                parts[i] -= shares[i] * total
                unit = max(unit, fabs(parts[i]))  # in which no power below overflows or vanishes
        if unit < 1e-300:
            return Spread(0.0, 0.0, self.ways[0].freedom)
        spread = self.add_up(unit)
        is_correlated: bint = self.way_count == 1 and spread.freedom < self.ways[0].freedom
        self.gap_drifts = is_correlated and self.compares and not self.has_burst
        if self.gap_drifts and self.remove_step(values[0], unit):
            return self.add_up(unit)
        return spread

    def add_up(self, unit: double) -> Spread:
        """Several ways add their variances, with Satterthwaite's degrees of freedom."""
        parts, shares = self.parts, self.shares
        variance, doubt, all_squares, cubes = 0.0, 0.0, 0.0, 0.0
        for way in range(self.way_count):
            own, squares, products, before = 0.0, 0.0, 0.0, 0.0
            for i in range(self.ways[way].start, self.ways[way].stop):
                part = parts[i] * (1 / unit)
                square = part * part
                own, squares = own + square / (1 - shares[i]), squares + square
                products, cubes, before = products + part * before, cubes + square * part, part
            freedom = self.ways[way].freedom
            is_series: bint = self.blocks >= FEWEST_IN_SERIES and 3 * freedom >= FEWEST_IN_SERIES
            if self.ways[way].is_ordered and is_series:
                factor = _inflation(products / squares, freedom + 1)
                own, freedom = own * factor, max(2.0, freedom / factor)
            own += self.shocks(unit, squares) if self.has_burst else 0.0
            variance, all_squares = variance + own, all_squares + squares
            doubt += own * own / freedom
        if self.way_count > 1:
            freedom = variance * variance / doubt
        return Spread(unit * sqrt(variance), cubes / (all_squares * sqrt(all_squares)), freedom)

    def remove_step(self, gap: double, unit: double) -> bint:
        """Take a step out of `parts`, if a gap has just two levels and neither opposes its sign.

        A step looks like correlation, so a model that broke halfway would otherwise never lose.
        """
        parts, shares, total, lowest, highest = self.parts, self.shares, 0.0, 0.0, 0.0
        start: Py_ssize_t = 0
        stop: Py_ssize_t = 0
        for i in range(self.blocks):  # the levels change where the running sum turns
            total += parts[i]
            start, lowest = i + 1 if total < lowest else start, min(lowest, total)
            stop, highest = i + 1 if total > highest else stop, max(highest, total)
        start, stop = min(start, stop), max(start, stop)
        inside, outside, share, rest = 0.0, 0.0, 0.0, 0.0
        for i in range(self.blocks):  # a block next to a change may hold some of both levels
            if start < i < stop - 1:
                inside, share = inside + parts[i], share + shares[i]
            elif not start - 1 <= i <= stop:
                outside, rest = outside + parts[i], rest + shares[i]
        if min(share, rest) < SHORTEST_STEP:
            return False
        inside, outside = inside / share, outside / rest
        squares, left, products, before = 0.0, 0.0, 0.0, 0.0
        for i in range(self.blocks):
            level = inside if start <= i < stop else outside
            if 0 <= start - i <= 1 or 0 <= stop - i <= 1:
                level = min(max(parts[i] / shares[i], min(inside, outside)), max(inside, outside))
            squares += (parts[i] / unit) ** 2
            parts[i] -= shares[i] * level
            part = parts[i] / unit
            left, products, before = left + part * part, products + part * before, part
        sign = 1.0 if gap > 0 else -1.0
        weakest = min(sign * (gap + inside) * sqrt(share), sign * (gap + outside) * sqrt(rest))
        is_sharp: bint = left < MOST_UNEXPLAINED * squares
        return is_sharp and 4 * products < left and weakest > -2 * unit * sqrt(left)

    def extent(self, values: p_double) -> Bounds:
        """The least and the greatest of a value and its blocks' own values, to first order.

        A drift widens the bounds in proportion to the gap. Unless they end here, a model that is
        worse in every block may never lose.
        """
        low = high = values[0]
        for i in range(self.blocks):
            if self.shares[i] > 0:
                own = values[1 + i] + (values[0] - values[1 + i]) / self.shares[i]
                low, high = min(low, own), max(high, own)
        return Bounds(low, high)

    def shocks(self, unit: double, squares: double) -> double:
        """The variance that bursts add by differing from the other rows more than by chance.

        All of a burst's rows may share a shock, which its own blocks cannot show.
        """
        added, total, inside, share = 0.0, 0.0, 0.0, 0.0
        for i in range(self.blocks):
            part = self.parts[i] / unit
            total, inside, share = total + part, inside + part * part, share + self.shares[i]
            if i + 1 == self.blocks or self.marks[i + 1] == RUN:
                rest = 1 - share
                noise = rest * rest * inside + share * share * (squares - inside)
                if self.marks[i] < RUN and rest > 1e-9:
                    added += max(total * total - CHANCE * noise, 0.0) / (rest * rest)
                total = inside = share = 0.0
        return added

    def critical(self, freedom: double) -> double:
        """How many standard errors the bounds lie apart from the value.

        For any looks, that is Robbins' normal mixture boundary z, taken to Student's distribution
        by z² = (ν − ½)·log(1 + t²/ν).
        """
        if freedom != self.last_freedom:
            if self.any_looks:
                ratio = TUNED_ROWS / (TUNED_ROWS + self.rows)
                squared = -log(self.risk * self.risk * ratio) / (1 - ratio)
                self.last_critical = sqrt(freedom * expm1(min(squared / (freedom - 0.5), 100.0)))
            else:
                self.last_critical = -_students_quantile()(freedom, self.risk / 2)
            self.last_freedom = freedom
        return self.last_critical

    def bounds(self, values: p_double, span: Range) -> Bounds:
        """For an estimate as `gather` gives it. NaN where the blocks cannot support any."""
        spread = self.spread(values) if self.way_count else Spread(NAN, NAN, NAN)
        value, error = values[0], spread.error
        if not isfinite(error):
            return Bounds(NAN, NAN)
        critical, below, above = (
            self.critical(spread.freedom),
            value - span.least,
            span.most - value,
        )
        margin = critical * error
        if span.is_rate and margin <= _ROUNDING * (span.most - span.least):
            # A hundred hits in a row have no spread, yet do not prove that misses never happen.
            # This is Clopper and Pearson's bound after no event.
            risk = self.risk / 2
            risk *= sqrt(TUNED_ROWS / (TUNED_ROWS + self.rows)) if self.any_looks else 1.0
            unseen = -expm1(log(risk) / self.rows)
            down, up = unseen * below, unseen * above
        else:
            # A mean of positive terms is never within one standard error of 0. An estimate that is
            # so close to its limit is of another kind, and the scale must not stretch without end.
            stretch = critical * fmin(error / below + error / above, 1.0)
            margin *= expm1(stretch) / stretch if stretch > 0 and margin else 1.0
            extra = _skew_allowance(fabs(spread.skewness), critical) * error
            down = _towards(margin, below) + (extra if spread.skewness < 0 else 0.0)
            up = _towards(margin, above) + (extra if spread.skewness > 0 else 0.0)
            if not self.ways[0].is_ordered and isfinite(below) != isfinite(above):
                # A few names seldom show the long tail of their shocks, which points away from the
                # limit. This factor covers squared normal shocks, and is 1 from 21 names on.
                unseen = 1 + 3 * max(1 / spread.freedom - 1 / 20.0, 0.0)
                down, up = (down, up * unseen) if isfinite(below) else (down * unseen, up)
        if self.gap_drifts:
            extent = self.extent(values)
            down, up = min(down, value - extent.low), min(up, extent.high - value)
        return Bounds(max(value - down, span.least), min(value + up, span.most))


def new_jackknife(records: Py_ssize_t, risk: double, any_looks: bint, compares: bint) -> Jackknife:
    jackknife: Jackknife = Jackknife.__new__(Jackknife)
    jackknife.records, jackknife.risk, jackknife.any_looks = records, risk, any_looks
    jackknife.compares = compares
    jackknife.shares = cython.cast(p_double, PyMem_Malloc(32 * records))
    if not jackknife.shares:
        raise MemoryError
    jackknife.parts, jackknife.marks = jackknife.shares + records, jackknife.shares + 2 * records
    jackknife.used = cython.cast(pointer[Py_ssize_t], jackknife.marks + records)
    return jackknife


@cache
def _students_quantile() -> Any:
    from scipy.special.cython_special import stdtrit  # slow to import

    return stdtrit


@cython.cfunc
@cython.exceptval(check=False)
def _way(mark: double) -> cython.int:
    return cython.cast(cython.int, mark)


@cython.cfunc
@cython.exceptval(check=False)
def _freedom(variances: p_double, count: Py_ssize_t, total: double) -> double:
    """Bell and McCaffrey's degrees of freedom: g − 1 for g equal blocks, and fewer otherwise."""
    squares, pulls, between = 0.0, 0.0, 0.0
    for i in range(count):
        part = variances[i] * (1 / total)
        pull = part * part / (1 - part)
        squares, between, pulls = squares + part * part, between + pull * pulls, pulls + pull
    return 1 / (squares + 2 * between)


@cython.cfunc
@cython.exceptval(check=False)
def _inflation(correlation: double, blocks: double) -> double:
    """The factor on the variance of blocks whose neighbours have this sample correlation.

    Its bias is taken off. It is then shrunk by its own noise, to nothing within one standard
    error of 0, so that independent rows pay little for the allowance.
    """
    correlation += (1 + 3 * correlation) / blocks
    if correlation * sqrt(blocks) <= 1:
        return 1.0
    correlation = min(correlation - 1 / (blocks * correlation), MOST_CORRELATION)
    return (1 + correlation) / (1 - correlation)


@cython.cfunc
@cython.exceptval(check=False)
def _towards(margin: double, room: double) -> double:
    """A stretched margin, on the side of a limit that is `room` away.

    That is a margin on the log of the distance to a single limit, on the logit between two, and
    on the plain scale without any. This one formula gives all three.
    """
    return 1 / (1 / margin + 1 / fabs(room))


@cython.cfunc
@cython.exceptval(check=False)
def _skew_allowance(skewness: double, critical: double) -> double:
    """The further standard errors on the side of the long tail, by Hall's cubic transformation.

    A sample that lacks its share of rare large errors is too low and also looks too certain.
    The other side is not drawn in, as so few blocks tell the skewness only roughly.
    """
    root = cbrt(1 - skewness * (critical + skewness / 6))
    reach = 3 * (critical + skewness / 6) / (1 + root + root * root)
    return max(reach - critical, 0.0)
