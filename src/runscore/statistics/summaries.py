"""Sums up a block of rows with plain loops, and merges the summary into a cell."""

import cython
from cython import Py_ssize_t, bint, double, p_double, pointer, pp_double, void
from cython.cimports.libc.stdint import int64_t
from cython.cimports.libc.stdlib import malloc
from cython.cimports.libc.string import memset
from cython.cimports.runscore.statistics import cells, deviance, loops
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


def open_workspace(plan: pointer[Plan], rows: Py_ssize_t) -> pointer[Workspace]:
    """Scratch space in one allocation, for the caller to free; NULL if memory ran out."""
    # The padding keeps registers from falling on the same cache sets.
    stride: Py_ssize_t = (min(rows, BLOCK) + 15) & ~7
    columns: Py_ssize_t = plan.lanes * plan.inputs + 1
    registers: Py_ssize_t = plan.terms.size
    vectors = columns + registers + plan.centres + 4
    words = vectors * stride + 2 * (columns + registers) + plan.lane_width + 2 + 8
    space = cython.cast(pointer[Workspace], malloc(cython.sizeof(Workspace) + 8 * words))
    if not space:
        return space
    space.plan, space.stride, space.invalid = plan, stride, 0
    space.converted = cython.cast(p_double, (cython.cast(cython.size_t, space + 1) + 63) & ~63)
    space.compacted = space.converted + columns * stride
    space.deviations = space.compacted + (registers + 1) * stride
    space.kept = cython.cast(cython.p_int, space.deviations + plan.centres * stride)
    space.spare = space.deviations + (plan.centres + 1) * stride
    space.codes = cython.cast(pointer[int64_t], space.spare + stride)
    space.summary = space.spare + 2 * stride
    space.row = space.summary + plan.lane_width + 2
    space.values = space.row + registers
    space.columns = cython.cast(pp_double, space.values + columns)
    space.registers = space.columns + columns
    memset(space.summary, 0, 8 * plan.lane_width)
    for register in range(registers):
        space.registers[register] = space.compacted + (register + 1) * stride
    for register in range(registers - plan.terms.constants, registers):
        constant = space.row[register] = plan.terms.registers[register]
        for i in range(stride):
            space.registers[register][i] = constant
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


def judge(space: pointer[Workspace], lane: cython.int, n: Py_ssize_t) -> Py_ssize_t:
    """How many rows count in a lane. Unless all do, `space.kept` lists them."""
    plan, registers = space.plan, space.registers
    for i in range(plan.inputs):
        registers[i] = space.columns[lane * plan.inputs + i]
    domain = cython.cast(p_double, cython.NULL)
    if plan.domain >= 0:
        loops.run(plan.terms.steps, plan.domain_steps, registers, n)
        domain = registers[plan.domain]
    return loops.judge(registers[0], registers[1], _weights(space), domain, n, space.kept)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _compact(
    space: pointer[Workspace], source: p_double, kept: Py_ssize_t, place: Py_ssize_t
) -> p_double:
    out = space.compacted + place * space.stride
    for i in range(kept):
        out[i] = source[space.kept[i]]
    return out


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
    space: pointer[Workspace], inputs: pp_double, w: p_double, n: Py_ssize_t
) -> bint:
    """Summarise by the fused loop. False if a row may be invalid, or the variance would cancel."""
    if not space.plan.fused:
        return False
    sums = cython.declare(double[FUSED_SUMS])
    loops.default_sums(inputs[0], inputs[1], w, n, sums)
    weight, spread = sums[SUM_WEIGHT], sums[SUM_SPREAD]
    offset = sums[SUM_DEVIATION] / weight
    moment = spread - sums[SUM_DEVIATION] * offset
    total = weight + spread + sums[SUM_SQUARED] + sums[SUM_WEIGHTLESS]  # finite if all is valid
    if not (total - total == 0.0 and spread <= 8 * moment):
        return False
    summary, at = space.summary, space.plan.fused
    summary[COUNT], summary[WEIGHT] = n - sums[SUM_WEIGHTLESS], weight
    for i in range(SUM_DEVIATION):
        summary[at[i]] = sums[i]
    _set_centre(summary + at[SUM_DEVIATION], inputs[0][0], offset)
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
    loops.run(plan.terms.steps, plan.terms.length, space.registers, n)
    weight = loops.product_sum(w, cython.NULL, cython.NULL, n) if w else cython.cast(double, n)
    summary[COUNT], summary[WEIGHT] = n, weight
    heaviest: Py_ssize_t = 0
    if w and plan.pivots:
        most = loops.largest(w, n)
        while heaviest < n - 1 and w[heaviest] < most:
            heaviest += 1
    for i in range(plan.statistic_count):
        statistic = plan.statistics + i
        own, term = summary + statistic.at, space.registers[statistic.term]
        if statistic.kind == Kind.SUM:
            own[0] = loops.product_sum(term, w, cython.NULL, n)
        elif statistic.kind == Kind.CENTRE:
            deviations = space.deviations + statistic.first * stride
            _centre(own, term, term[heaviest], w, weight, n, deviations)
        elif statistic.kind == Kind.NULL_DEVIANCE:
            each, power = space.spare, plan.terms.registers[statistic.second]
            _centre(own + 2, term, term[heaviest], w, weight, n, each)
            deviance.from_mean(term, own[2], power, n, each)
            own[0] = loops.product_sum(each, w, cython.NULL, n)
        elif statistic.kind == Kind.COMOMENT:
            first = space.deviations + statistic.first * stride
            own[0] = loops.product_sum(first, w, space.deviations + statistic.second * stride, n)
        elif statistic.kind == Kind.LARGEST:
            own[0] = loops.largest(term, n)
        elif not cells.add_to_sketch(lane + statistic.at, statistic.first, term, w, n, space.codes):
            return False
    return True


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _absorb_lane(
    space: pointer[Workspace], cell: p_double, number: cython.int, n: Py_ssize_t
) -> Py_ssize_t:
    plan, w = space.plan, _weights(space)
    lane = cell + 1 + number * plan.lane_width
    if not _summarise_default(space, space.columns + number * plan.inputs, w, n):
        kept = judge(space, number, n)
        if kept < n:
            space.invalid += n - kept
            for j in range(n if w else 0):
                space.invalid -= w[j] == 0.0
            if not kept:
                return 0
            for i in range(plan.inputs):
                space.registers[i] = _compact(space, space.registers[i], kept, 1 + i)
            w = _compact(space, w, kept, 0) if w else w
        if not (
            (kept < n and _summarise_default(space, space.registers, w, kept))
            or _summarise(space, lane, w, kept)
        ):
            return -1
    if not cells.merge_lane(plan, lane, space.summary):
        return -1
    return cython.cast(Py_ssize_t, space.summary[COUNT])


def absorb(space: pointer[Workspace], cell: p_double, n: Py_ssize_t) -> Py_ssize_t:
    """Merge the block at hand into a cell's lanes, leaving out the rows that do not count.

    Returns the fewest that a lane took, for the caller to count; -1 if memory ran out.
    """
    fewest = n
    for lane in range(space.plan.lanes):
        fewest = min(fewest, _absorb_lane(space, cell, lane, n))
    return fewest
