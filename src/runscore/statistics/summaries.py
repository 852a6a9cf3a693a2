"""Sums up a block of rows with plain loops, and merges the summary into a cell."""

import cython
from cython import Py_ssize_t, bint, double, p_double, pointer, pp_double, void
from cython.cimports.libc.stdlib import malloc
from cython.cimports.libc.string import memcpy, memset
from cython.cimports.runscore.statistics import cells, loops
from cython.cimports.runscore.statistics.definitions import (
    BLOCK,
    COUNT,
    FUSED_SUMS,
    SUM_DEVIATION,
    SUM_SPREAD,
    SUM_SQUARED,
    SUM_WEIGHT,
    SUM_WEIGHTLESS,
    WEIGHT,
    Column,
    Kind,
    Plan,
    Workspace,
)
from cython.cimports.runscore.statistics.deviance import unit_deviance


def open_workspace(plan: pointer[Plan], rows: Py_ssize_t) -> pointer[Workspace]:
    """Scratch space in one allocation, for the caller to free; NULL if memory ran out."""
    # The padding keeps registers from falling on the same cache sets.
    stride: Py_ssize_t = (min(rows, BLOCK) + 15) & ~7
    columns: Py_ssize_t = plan.lanes * plan.inputs + 1
    vectors = columns + plan.terms.size + plan.centres + 2
    words = vectors * stride + 2 * columns + plan.lane_width + 2 + plan.terms.size + 8
    space = cython.cast(pointer[Workspace], malloc(cython.sizeof(Workspace) + 8 * words))
    if not space:
        return space
    space.plan, space.stride, space.invalid = plan, stride, 0
    space.converted = cython.cast(p_double, (cython.cast(cython.size_t, space + 1) + 63) & ~63)
    space.registers = space.converted + columns * stride
    space.deviations = space.registers + plan.terms.size * stride
    space.weights = space.deviations + plan.centres * stride
    space.keep = space.weights + stride
    space.summary = space.keep + stride
    space.row = space.summary + plan.lane_width + 2
    space.values = space.row + plan.terms.size
    space.columns = cython.cast(pp_double, space.values + columns)
    memset(space.summary, 0, 8 * plan.lane_width)
    for register in range(plan.terms.size - plan.terms.constants, plan.terms.size):
        constant = space.row[register] = plan.terms.registers[register]
        for i in range(stride):
            space.registers[register * stride + i] = constant
    return space


def fetch(
    space: pointer[Workspace], columns: pointer[Column], start: Py_ssize_t, n: Py_ssize_t
) -> void:
    """Point the workspace at `n` rows of a batch, converting the columns that need it."""
    for i in range(space.plan.lanes * space.plan.inputs + 1):
        column = columns + i
        if not column.data:
            space.columns[i] = cython.NULL
        elif column.format == ord("d") and column.stride == 8:
            space.columns[i] = cython.cast(p_double, column.data) + start
        else:
            space.columns[i] = space.converted + i * space.stride
            loops.convert(column, start, n, space.columns[i])


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _weights(space: pointer[Workspace]) -> p_double:
    return space.columns[space.plan.lanes * space.plan.inputs]


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _load_inputs(space: pointer[Workspace], inputs: pp_double, n: Py_ssize_t) -> void:
    for i in range(space.plan.inputs):
        memcpy(space.registers + i * space.stride, inputs[i], 8 * n)


def judge(space: pointer[Workspace], lane: cython.int, n: Py_ssize_t) -> Py_ssize_t:
    """Mark in `space.keep` the rows that count in a lane, and return how many do."""
    plan = space.plan
    inputs, domain = space.columns + lane * plan.inputs, cython.cast(p_double, cython.NULL)
    if plan.domain >= 0:
        _load_inputs(space, inputs, n)
        loops.run(plan.terms.steps, plan.domain_steps, space.registers, space.stride, n)
        domain = space.registers + plan.domain * space.stride
    return loops.judge(inputs[0], inputs[1], _weights(space), domain, n, space.keep)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _compact(source: p_double, keep: p_double, n: Py_ssize_t, out: p_double) -> void:
    for i in range(n):
        out[0] = source[i]
        out += keep[i] > 0.0


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _set_centre(pair: p_double, pivot: double, offset: double) -> void:
    pair[0], pair[1] = pivot, 0.0
    cells.accumulate(pair, offset, 0.0)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _centre(
    pair: p_double,
    term: p_double,
    pivot: double,
    w: p_double,
    weight: double,
    n: Py_ssize_t,
    deviations: p_double,
) -> void:
    """Find a term's mean, and each row's deviation from it."""
    loops.subtract(term, pivot, n, deviations)
    offset = loops.product_sum(deviations, w, cython.NULL, n) / weight
    loops.subtract(deviations, offset, n, deviations)
    _set_centre(pair, pivot, offset)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _summarise_default(
    space: pointer[Workspace], y: p_double, p: p_double, w: p_double, n: Py_ssize_t
) -> bint:
    """Summarise by the fused loop. False if a row may not count, or the variance would cancel."""
    sums = cython.declare(double[FUSED_SUMS])
    loops.default_sums(y, p, w, n, sums)
    weight, spread = sums[SUM_WEIGHT], sums[SUM_SPREAD]
    offset = sums[SUM_DEVIATION] / weight
    moment = spread - sums[SUM_DEVIATION] * offset
    total = weight + spread + sums[SUM_SQUARED]  # finite only if every input is
    if not (total - total == 0.0 and sums[SUM_WEIGHTLESS] == 0.0 and spread <= 8 * moment):
        return False
    summary, at = space.summary, space.plan.fused
    summary[COUNT], summary[WEIGHT] = n, weight
    for i in range(SUM_DEVIATION):
        summary[at[i]] = sums[i]
    _set_centre(summary + at[SUM_DEVIATION], y[0], offset)
    summary[at[SUM_SPREAD]] = moment
    return True


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _summarise(space: pointer[Workspace], lane: p_double, w: p_double, n: Py_ssize_t) -> bint:
    """Summarise the rows in the input registers. Sketches take theirs straight into the lane.

    Deviations are first taken from the heaviest row, which carries at least 1/1024 of the weight
    and so lies within 32 standard deviations of the mean, and then from the mean itself.
    """
    plan, summary, stride = space.plan, space.summary, space.stride
    loops.run(plan.terms.steps, plan.terms.length, space.registers, stride, n)
    weight = loops.product_sum(w, cython.NULL, cython.NULL, n) if w else cython.cast(double, n)
    summary[COUNT], summary[WEIGHT] = n, weight
    heaviest: Py_ssize_t = 0
    if w and plan.pivots:
        most = loops.largest(w, n)
        while heaviest < n - 1 and w[heaviest] < most:
            heaviest += 1
    for i in range(plan.statistic_count):
        statistic = plan.statistics + i
        own, term = summary + statistic.at, space.registers + statistic.term * stride
        if statistic.kind == Kind.SUM:
            own[0] = loops.product_sum(term, w, cython.NULL, n)
        elif statistic.kind == Kind.CENTRE:
            deviations = space.deviations + statistic.first * stride
            _centre(own, term, term[heaviest], w, weight, n, deviations)
        elif statistic.kind == Kind.NULL_DEVIANCE:
            each, power = space.keep, plan.terms.registers[statistic.second]
            _centre(own + 2, term, term[heaviest], w, weight, n, each)
            for j in range(n):
                each[j] = unit_deviance(term[j], own[2], each[j], power)
            own[0] = loops.product_sum(each, w, cython.NULL, n)
        elif statistic.kind == Kind.COMOMENT:
            first = space.deviations + statistic.first * stride
            own[0] = loops.product_sum(first, w, space.deviations + statistic.second * stride, n)
        elif statistic.kind == Kind.LARGEST:
            own[0] = loops.largest(term, n)
        else:
            word = lane + statistic.at
            for j in range(n):
                if not cells.add_to_sketch(word, statistic.first, term[j], w[j] if w else 1.0):
                    return False
    return True


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _absorb_lane(
    space: pointer[Workspace], cell: p_double, number: cython.int, n: Py_ssize_t
) -> Py_ssize_t:
    plan, w, kept = space.plan, _weights(space), n
    lane, inputs = cell + 1 + number * plan.lane_width, space.columns + number * plan.inputs
    if not (plan.fused and _summarise_default(space, inputs[0], inputs[1], w, n)):
        kept = judge(space, number, n)
        if kept < n:
            space.invalid += n - kept
            for i in range(plan.inputs):
                _compact(inputs[i], space.keep, n, space.registers + i * space.stride)
            if w:
                for j in range(n):
                    space.invalid -= w[j] == 0.0
                _compact(w, space.keep, n, space.weights)
                w = space.weights
        elif plan.domain < 0:  # or else `judge` loaded them
            _load_inputs(space, inputs, n)
        if kept == 0:
            return 0
        if not _summarise(space, lane, w, kept):
            return -1
    return kept if cells.merge_lane(plan, lane, space.summary) else -1


def absorb(space: pointer[Workspace], cell: p_double, n: Py_ssize_t) -> Py_ssize_t:
    """Merge the block at hand into a cell's lanes, leaving out the rows that do not count.

    Returns how many the last lane took, for the caller to count; -1 if memory ran out.
    """
    kept: Py_ssize_t = 0
    for lane in range(space.plan.lanes):
        kept = _absorb_lane(space, cell, lane, n)
        if kept < 0:
            break
    return kept
