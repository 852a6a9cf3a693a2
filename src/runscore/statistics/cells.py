"""The arithmetic of a cell: the flat row of doubles that sums up some rows.

Every sum is a pair of doubles, high + low, good to about 2⁻¹⁰⁵ an addition, so the error does
not grow with the length of a stream. Zeroed memory is an empty cell. Functions that return a
truth value return false when a sketch ran out of memory.
"""

import cython
from cython import Py_ssize_t, bint, double, p_double, pointer, void
from cython.cimports.libc.float import DBL_MIN
from cython.cimports.libc.math import NAN, ldexp
from cython.cimports.libc.stdint import int64_t
from cython.cimports.libc.string import memcpy, memset
from cython.cimports.runscore.statistics import deviance, loops, sketch
from cython.cimports.runscore.statistics.definitions import (
    COUNT,
    MOST_CENTRES,
    WEIGHT,
    Kind,
    Plan,
    Scan,
    Sketch,
)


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


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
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


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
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


def sketch_at(word: p_double) -> pointer[pointer[Sketch]]:
    """A sketch does not fit a flat row, so the row holds a pointer to it."""
    return cython.cast(pointer[pointer[Sketch]], word)


def add_to_sketch(
    word: p_double,
    dropped_bits: cython.int,
    values: p_double,
    weights: p_double,
    n: Py_ssize_t,
    scratch: pointer[int64_t],
) -> bint:
    """Add `n` values. `weights` may be NULL, and `scratch` has room for `n`."""
    sketch.encode(values, dropped_bits, n, scratch)
    if not sketch.locate(sketch_at(word), scratch, n):
        return False
    buckets = sketch_at(word)[0].buckets
    for i in range(n):
        accumulate(buckets[scratch[i]].weight, weights[i] if weights else 1.0, -0.0)
    return True


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _add_one_to_sketch(
    word: p_double, dropped_bits: cython.int, value: double, weight: double
) -> bint:
    scratch = cython.declare(int64_t[1])
    return add_to_sketch(
        word, dropped_bits, cython.address(value), cython.address(weight), 1, scratch
    )


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _merge_sketch(word: p_double, other: pointer[Sketch]) -> bint:
    for i in range(other.index.size if other else 0):
        bucket = other.buckets + i
        total = sketch.weight_of(sketch_at(word), bucket.code)
        if not total:
            return False
        accumulate(total, bucket.weight[0], bucket.weight[1])
    return True


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _join(
    plan: pointer[Plan], lane: p_double, other: p_double, weight: double, one_row: bint
) -> bint:
    """Add another lane, or one row's terms, to a lane.

    Co-moments follow Chan, Golub and LeVeque: C = Ca + Cb + gap·gap′·Wa·Wb/W, which for one row
    is Welford's update. No term of a variance is negative, so nothing cancels.
    """
    gaps = cython.declare(double[MOST_CENTRES])
    before, rows_before = lane[WEIGHT], lane[COUNT]
    enough_memory: bint = True
    lane[COUNT] += 1.0 if one_row else other[COUNT]
    accumulate(lane + WEIGHT, weight, -0.0 if one_row else other[WEIGHT + 1])
    share: double = 0.0
    pull: double = 0.0
    if plan.centres:
        share = min(before, weight) / (before + weight)
        pull = max(before, weight) * share
    for i in range(plan.statistic_count):
        statistic = plan.statistics + i
        own = lane + statistic.at
        theirs = other + (statistic.term if one_row else statistic.at)
        if statistic.kind == Kind.SUM:
            accumulate(
                own, weight * theirs[0] if one_row else theirs[0], -0.0 if one_row else theirs[1]
            )
        elif statistic.kind == Kind.CENTRE:
            low = -0.0 if one_row else theirs[1]
            gaps[statistic.first] = _pool(own, theirs[0], low, share, weight > before)
        elif statistic.kind == Kind.COMOMENT:
            between = gaps[statistic.first] * pull * gaps[statistic.second]
            accumulate(own, between, -0.0)
            if not one_row:
                accumulate(own, theirs[0], theirs[1])
        elif statistic.kind == Kind.NULL_DEVIANCE:
            power = plan.terms.registers[statistic.second]
            if one_row:
                _pool_deviance(own, theirs[0], 0.0, before, weight, power)
            else:
                _pool_deviance(own, theirs[2], theirs[3], before, weight, power)
                accumulate(own, theirs[0], theirs[1])
        elif statistic.kind == Kind.LARGEST:
            if not rows_before or theirs[0] > own[0] or theirs[0] != theirs[0]:
                own[0] = theirs[0]
        elif one_row:
            enough_memory &= _add_one_to_sketch(own, statistic.first, theirs[0], weight)
        else:
            enough_memory &= _merge_sketch(own, sketch_at(theirs)[0])
    return enough_memory


def add_to_lane(plan: pointer[Plan], lane: p_double, terms: p_double, weight: double) -> bint:
    return _join(plan, lane, terms, weight, True)


def add(
    plan: pointer[Plan], cell: p_double, values: p_double, weight: double, registers: p_double
) -> bint:
    """Add a row. A lane whose values are invalid is left out."""
    enough_memory: bint = True
    cell[0] += 1.0
    for i in range(plan.lanes):
        if loops.evaluate_row(plan, plan.terms.length, values + i * plan.inputs, weight, registers):
            enough_memory &= _join(plan, cell + 1 + i * plan.lane_width, registers, weight, True)
    return enough_memory


def merge_lane(plan: pointer[Plan], lane: p_double, other: p_double) -> bint:
    return other[COUNT] == 0.0 or _join(plan, lane, other, other[WEIGHT], False)


def merge(plan: pointer[Plan], cell: p_double, other: p_double) -> bint:
    enough_memory: bint = True
    cell[0] += other[0]
    for i in range(plan.lanes):
        at = 1 + i * plan.lane_width
        enough_memory &= merge_lane(plan, cell + at, other + at)
    return enough_memory


def assign(plan: pointer[Plan], cell: p_double, other: p_double) -> bint:
    """Make a cell a copy of another."""
    if plan.sketched:
        clear(plan, cell)
        return merge(plan, cell, other)
    memcpy(cell, other, 8 * plan.width)
    return True


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _scale_pair(pair: p_double, factor: double, exponent: cython.int) -> void:
    high, low = ldexp(pair[0], exponent) * factor, ldexp(pair[1], exponent) * factor
    pair[0], pair[1] = 0.0, 0.0
    accumulate(pair, high, low)


def scale(plan: pointer[Plan], cell: p_double, factor: double, exponent: cython.int) -> void:
    """Multiply every weight by factor·2^exponent, which is exact for a factor of 1."""
    for i in range(plan.lanes):
        lane = cell + 1 + i * plan.lane_width
        _scale_pair(lane + WEIGHT, factor, exponent)
        if lane[WEIGHT] < DBL_MIN:
            _clear_lane(plan, lane)
        for j in range(plan.statistic_count):
            statistic = plan.statistics + j
            if statistic.kind in (Kind.SUM, Kind.COMOMENT, Kind.NULL_DEVIANCE):
                _scale_pair(lane + statistic.at, factor, exponent)
            elif statistic.kind == Kind.SKETCH:
                held = sketch_at(lane + statistic.at)[0]
                for k in range(held.index.size if held else 0):
                    _scale_pair(held.buckets[k].weight, factor, exponent)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _clear_lane(plan: pointer[Plan], lane: p_double) -> void:
    for i in range(plan.statistic_count if plan.sketched else 0):
        if plan.statistics[i].kind == Kind.SKETCH:
            sketch.discard(sketch_at(lane + plan.statistics[i].at))
    memset(lane, 0, 8 * plan.lane_width)


def clear(plan: pointer[Plan], cell: p_double) -> void:
    cell[0] = 0.0
    for i in range(plan.lanes):
        _clear_lane(plan, cell + 1 + i * plan.lane_width)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _start_scan(scan: pointer[Scan], held: pointer[Sketch], dropped_bits: cython.int) -> void:
    sketch.put_in_order(held)
    scan.sketch, scan.position = held, 0
    for part in range(2):
        scan.total[part] = scan.below[part] = 0.0
    for i in range(held.index.size):
        accumulate(scan.total, held.buckets[i].weight[0], held.buckets[i].weight[1])
    lowest = sketch.value_of(held.buckets[0].code, dropped_bits)
    highest = sketch.value_of(held.buckets[held.index.size - 1].code, dropped_bits)
    if lowest != lowest or highest != highest:  # a NaN term sorts to either end
        scan.total[0] = NAN


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _quantile(
    scan: pointer[Scan], held: pointer[Sketch], dropped_bits: cython.int, q: double
) -> double:
    """NumPy's averaged_inverted_cdf, on the buckets' values. Rising quantiles share one scan."""
    if not (held and held.index.size):
        return NAN
    if scan.sketch != held or q < scan.q:
        _start_scan(scan, held, dropped_bits)
    scan.q = q
    rank, value = q * scan.total[0], cython.cast(double, NAN)
    reached = cython.declare(double[2], [scan.below[0], scan.below[1]])
    tied: bint = False
    for i in range(scan.position, held.index.size if rank == rank else 0):
        bucket = held.buckets + i
        if bucket.weight[0] > 0.0:  # decay can empty a bucket
            previous, value = value, sketch.value_of(bucket.code, dropped_bits)
            if tied:
                return previous / 2 + value / 2
            scan.position, scan.below[0], scan.below[1] = i, reached[0], reached[1]
            accumulate(reached, bucket.weight[0], bucket.weight[1])
            if reached[0] > rank:
                break
            tied = reached[0] == rank and q < 1.0
    return value


def load_quantiles(plan: pointer[Plan], cell: p_double, registers: p_double) -> void:
    scan = cython.declare(Scan)
    memset(cython.address(scan), 0, cython.sizeof(Scan))
    for i in range(plan.load_count):
        load = plan.loads + i
        if load.kind == Kind.SKETCH:
            held, q = (
                sketch_at(cell + 1 + load.lane * plan.lane_width + load.at)[0],
                registers[load.quantile],
            )
            registers[load.out] = _quantile(cython.address(scan), held, load.dropped_bits, q)


def read(plan: pointer[Plan], cell: p_double, registers: p_double, out: p_double) -> void:
    """Write the cell's number of rows, then the value of each formula."""
    if plan.sketched:
        load_quantiles(plan, cell, registers)
    for i in range(plan.load_count):
        load = plan.loads + i
        lane = cell + 1 + load.lane * plan.lane_width
        if load.kind in (Kind.SUM, Kind.COMOMENT, Kind.NULL_DEVIANCE):
            registers[load.out] = lane[load.at] / lane[WEIGHT]
        elif load.kind == Kind.TALLY:
            registers[load.out] = lane[load.at]
        elif load.kind == Kind.LARGEST:
            registers[load.out] = lane[load.at] if lane[COUNT] else NAN
    if plan.formulas.length:
        loops.run_once(plan.formulas.steps, plan.formulas.length, registers)
    out[0] = cell[0]
    for i in range(plan.output_count):
        out[1 + i] = registers[plan.outputs[i]]
