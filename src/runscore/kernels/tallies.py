"""Sums up rows whose groups are mixed, at a few plain additions a row.

Each lane of each group has a tally: plain sums of its latest rows, in one cache line for the
default suite. After at most 128 rows it is flushed into the exact lane, so no error builds up.

Deviations are taken from a pivot: the tally's first row, and later its mean or the lane's. A tally
takes at most 8 times the weight behind its pivot. Its squares then add up to at most 9 times the
pooled co-moment, so subtracting their mean loses only three bits of that.

A tally is: rows, the limit of its weight, its weight if rows have any, each sum, each centre's
pivot and sum of deviations, each co-moment, each extreme, and each deviance's terms and weights.
"""

import cython
from cython import Py_ssize_t, bint, double, p_double, p_int, pointer, void
from cython.cimports.libc.math import INFINITY, fabs
from cython.cimports.libc.string import memset
from cython.cimports.runscore.kernels import chunks, sketch
from cython.cimports.runscore.kernels import lanes as exact
from cython.cimports.runscore.kernels.definitions import (
    ANY_STATISTICS,
    COUNT,
    DEFAULT_SUITE,
    MOST_CACHED,
    MOST_CENTRES,
    MOST_STAGED,
    MOST_TALLIED,
    ONE_VARIANCE,
    TALLY_LIMIT,
    TALLY_ROWS,
    TALLY_WEIGHT,
    WEIGHT,
    Layout,
    Scatter,
    Workspace,
)
from cython.cimports.runscore.support.structs import AHEAD, CHUNK, prefetch


def _extremes_at(layout: pointer[Layout], weighted: bint) -> Py_ssize_t:
    words = TALLY_WEIGHT + weighted + layout.sums.count + 2 * layout.centres.count
    return words + layout.comoments.count


def width(layout: pointer[Layout], weighted: bint) -> Py_ssize_t:
    """The doubles of one tally."""
    words = _extremes_at(layout, weighted) + layout.extremes.count
    return (words + 2 * MOST_STAGED * layout.deviances.count + 3) & ~3


def flush(space: pointer[Workspace], tally: p_double, lane: p_double, weighted: bint) -> void:
    layout, summary, rows = space.layout, space.summaries, tally[TALLY_ROWS]
    if not rows:
        return
    weight = tally[TALLY_WEIGHT] if weighted else rows
    summary[COUNT], summary[WEIGHT] = rows, weight
    sums = tally + TALLY_WEIGHT + weighted
    centres = sums + layout.sums.count
    products = centres + 2 * layout.centres.count
    extremes = products + layout.comoments.count
    for i in range(layout.sums.count):
        summary[layout.sums.each[i].at] = sums[i]
    for i in range(layout.centres.count):
        offset = centres[2 * i + 1] / weight
        chunks.set_centre(summary + layout.centres.each[i].at, centres[2 * i], offset)
    for i in range(layout.comoments.count):
        kept = layout.comoments.each + i
        moment = products[i] - centres[2 * kept.first + 1] * (centres[2 * kept.second + 1] / weight)
        if kept.first == kept.second and not moment >= 0.0:  # by rounding, or as inf − inf
            moment = 0.0 if moment < 0.0 else products[i]
        summary[kept.at] = moment
    for i in range(layout.extremes.count):
        summary[layout.extremes.each[i].at] = extremes[i]
    for i in range(layout.deviances.count):
        kept, staged = (
            layout.deviances.each + i,
            extremes + layout.extremes.count + 2 * MOST_STAGED * i,
        )
        power, spare = layout.terms.constants[kept.setting], cython.declare(double[MOST_STAGED])
        n, w = cython.cast(Py_ssize_t, rows), staged + MOST_STAGED if weighted else cython.NULL
        chunks.null_deviance(summary + kept.at, staged, w, weight, n, power, spare)
    exact.merge(layout, lane, summary)
    memset(tally, 0, 8 * (extremes - tally))


def _recentre(layout: pointer[Layout], tally: p_double) -> bint:
    """Move an unweighted tally's pivots to its means. False if a product might overflow."""
    rows, moves = tally[TALLY_ROWS], cython.declare(double[MOST_CENTRES])
    centres = tally + TALLY_WEIGHT + layout.sums.count
    products = centres + 2 * layout.centres.count
    for i in range(layout.comoments.count):
        if not fabs(products[i]) < 1e300:
            return False
    for i in range(layout.centres.count):
        pivot = centres[2 * i] + centres[2 * i + 1] / rows
        centres[2 * i], moves[i] = pivot, pivot - centres[2 * i]
    for i in range(layout.comoments.count):
        a, b = layout.comoments.each[i].first, layout.comoments.each[i].second
        rest = centres[2 * a + 1] - rows * moves[a]
        products[i] -= moves[a] * centres[2 * b + 1] + moves[b] * rest
    for i in range(layout.centres.count):
        centres[2 * i + 1] -= rows * moves[i]
    return True


def _turn(space: pointer[Workspace], tally: p_double, lane: p_double, row: Py_ssize_t) -> void:
    """Make a tally ready for a row. While it can be, that is without its lane, which lies far."""
    layout = space.layout
    weighted: bint = space.weights != cython.NULL
    w, known = space.weights[row] if weighted else 1.0, cython.cast(double, 0.0)
    most: double = MOST_STAGED if layout.deviances.count else MOST_TALLIED
    if not weighted and 0 < tally[TALLY_ROWS] < most and _recentre(layout, tally):
        tally[TALLY_LIMIT] = min(8.0 * tally[TALLY_ROWS], most)
        return
    if tally[TALLY_ROWS]:
        flush(space, tally, lane, weighted)
        known = lane[WEIGHT]
    else:
        for i in range(layout.extremes.count):
            tally[_extremes_at(layout, weighted) + i] = -INFINITY
    limit = 8.0 * max(known, w) if layout.centres.count else INFINITY
    tally[TALLY_LIMIT] = limit if weighted else min(limit, most)
    centres = tally + TALLY_WEIGHT + weighted + layout.sums.count
    for i in range(layout.centres.count):
        kept = layout.centres.each + i
        centres[2 * i] = lane[kept.at] if known >= w else space.registers[kept.term][row]


def _scatter(
    work: Scatter, sums: cython.int, centres: cython.int, weighted: bint, kind: cython.int
) -> void:
    space, tallies, numbers, layout = work.space, work.tallies, work.numbers, work.space.layout
    apart, gaps = width(layout, weighted) * layout.lanes, cython.declare(double[MOST_CENTRES])
    most: double = MOST_STAGED if layout.deviances.count else MOST_TALLIED
    weights, terms, row = space.weights, space.terms, cython.cast(Py_ssize_t, 0)
    y, p, built_in = space.registers[0], space.registers[1], cython.declare(double[4])
    while row < work.n:
        # Some processors let no load overtake a store until they know its address: find it early.
        second, third = tallies + numbers[row] * apart, tallies + numbers[row + 1] * apart
        while row < work.n:  # without a call in it, this loop keeps what it needs in registers
            tally, second, third = second, third, tallies + numbers[row + 2] * apart
            if kind == DEFAULT_SUITE:  # no program has run, to ask for the next chunk
                prefetch(y + row + CHUNK)
                prefetch(p + row + CHUNK)
            if work.is_large:
                prefetch(tallies + numbers[row + AHEAD] * apart)
            w = weights[row] if weighted else 1.0
            weight = tally[TALLY_WEIGHT if weighted else TALLY_ROWS] + w
            if weight > tally[TALLY_LIMIT] or (weighted and tally[TALLY_ROWS] == most):
                break
            error, own = y[row] - p[row], tally + TALLY_WEIGHT + weighted
            built_in[:] = [fabs(error), error, error * error, y[row]]
            for i in range(centres):
                gaps[i] = built_in[3] if kind == DEFAULT_SUITE else terms[sums + i][row]
                gaps[i] -= own[sums + 2 * i]
            for i in range(sums):
                own[i] += w * (built_in[i] if kind == DEFAULT_SUITE else terms[i][row])
            own += sums
            for i in range(centres):
                own[2 * i + 1] += w * gaps[i]
            if kind == ANY_STATISTICS:
                _add_more(space, tally, own + 2 * centres, gaps, row, w)
            elif centres:
                own[2] += w * gaps[0] * gaps[0]
            if weighted:
                tally[TALLY_ROWS] += 1.0
            tally[TALLY_WEIGHT if weighted else TALLY_ROWS] = weight
            row += 1
        if row < work.n:
            _turn(space, tally, work.lanes + numbers[row] * layout.width, row)


def _scatter_any(work: Scatter) -> void:
    """Constant arguments let the compiler unroll the commonest cases."""
    layout = work.space.layout
    sums, centres = layout.sums.count, layout.centres.count
    has_more: bint = layout.comoments.count > 1 or centres > 1 or layout.deviances.count
    kind: cython.int = ANY_STATISTICS if has_more else ONE_VARIANCE
    if layout.is_default and work.space.weights:
        _scatter(work, 3, 1, True, DEFAULT_SUITE)
    elif layout.is_default:
        _scatter(work, 3, 1, False, DEFAULT_SUITE)
    elif work.space.weights:
        _scatter(work, sums, centres, True, kind)
    elif not has_more and sums == 1 and centres == 0:
        _scatter(work, 1, 0, False, ONE_VARIANCE)
    elif not has_more:
        _scatter(work, sums, centres, False, ONE_VARIANCE)
    else:
        _scatter(work, sums, centres, False, ANY_STATISTICS)


def _add_more(
    space: pointer[Workspace],
    tally: p_double,
    more: p_double,
    gaps: p_double,
    row: Py_ssize_t,
    w: double,
) -> void:
    layout, rows = space.layout, cython.cast(Py_ssize_t, tally[TALLY_ROWS])
    for i in range(layout.comoments.count):
        more[i] += w * gaps[layout.comoments.each[i].first] * gaps[layout.comoments.each[i].second]
    more += layout.comoments.count + layout.extremes.count
    for i in range(layout.deviances.count):
        staged = more + 2 * MOST_STAGED * i + rows
        staged[0], staged[MOST_STAGED] = space.registers[layout.deviances.each[i].term][row], w


def _raise_extremes(
    first: p_double, apart: Py_ssize_t, numbers: p_int, values: p_double, n: Py_ssize_t
) -> void:
    for i in range(n):
        held, value = first + numbers[i] * apart, values[i]
        held[0] = value if (value > held[0]) | (value != value) else held[0]


def scatter(
    space: pointer[Workspace],
    tallies: p_double,
    lanes: p_double,
    numbers: p_int,
    n: Py_ssize_t,
    groups: Py_ssize_t,
) -> bint:
    """Add each row at hand to its group, given the first group's tally and lane for this output.

    `numbers` can be read `AHEAD` rows past its end. False if memory ran out.
    """
    layout = space.layout
    weighted: bint = space.weights != cython.NULL
    sums, centres = layout.sums.count, layout.centres.count
    apart = width(layout, weighted) * layout.lanes
    for model in range(layout.models):
        chunks.evaluate(space, model, 0 if layout.is_default else layout.terms.length, n)
        for i in range(sums + centres):
            kept = layout.sums.each + i if i < sums else layout.centres.each + (i - sums)
            space.terms[i] = space.registers[kept.term]
        if groups * layout.lanes > MOST_CACHED:
            _scatter_any(Scatter(space, tallies, lanes, numbers, n, True))
        else:
            _scatter_any(Scatter(space, tallies, lanes, numbers, n, False))
        for i in range(layout.extremes.count):  # a flush leaves them in the tally, so they can wait
            values = space.registers[layout.extremes.each[i].term]
            _raise_extremes(tallies + _extremes_at(layout, weighted) + i, apart, numbers, values, n)
        for i in range(layout.sketches.count):
            kept, codes = layout.sketches.each + i, cython.cast(p_int, space.spare)
            sketch.encode(space.registers[kept.term], kept.setting, n, codes)
            if not sketch.scatter(lanes + kept.at, layout.width, numbers, codes, space.weights, n):
                return False
        tallies += layout.outputs * width(layout, weighted)
        lanes += layout.outputs * layout.lane_width
    return True
