"""Reads a window of rows at every position of a batch, a third of the window at a time.

All windows that end within that third share their middle rows. Each is the middle's cell, plus a
running sum back over the older rows, plus one forward over the newer: nothing is subtracted.
Deviations are from the middle's mean. As the middle holds much of the weight, that is near each
window's own mean, and the correction to a variance is too small to cancel it.
"""

from typing import Any

import cython
from cython import Py_ssize_t, bint, double, p_double, p_void, pointer, pp_double, void
from cython.cimports.libc.stdlib import calloc, free
from cython.cimports.libc.string import memset
from cython.cimports.runscore.statistics import cells, loops, summaries
from cython.cimports.runscore.statistics.batch import Batch
from cython.cimports.runscore.statistics.definitions import BLOCK, WEIGHT, Job, Kind, Workspace
from cython.cimports.runscore.support.memory import address
from cython.cimports.runscore.support.threads import run_parts

SMALLEST_WINDOW = cython.declare(Py_ssize_t, 12)  # below it, reading row by row is as fast
PLAIN_RUN = cython.declare(Py_ssize_t, 64)  # rows summed plainly before a compensated addition

Slide = cython.struct(job=Job, size=Py_ssize_t, is_unsafe=bint)
# `older` and `newer` have a column for each statistic, then one for the weight.
Scratch = cython.struct(
    space=pointer[Workspace],
    middle=p_double,
    carries=p_double,
    older=p_double,
    newer=p_double,
    formulas=pp_double,
    third=Py_ssize_t,
)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _scan(values: p_double, n: Py_ssize_t, step: Py_ssize_t, carry: p_double) -> void:
    """Replace values, `step` apart, with their running sums."""
    while n > 0:
        base, total = carry[0], cython.cast(double, 0.0)
        for i in range(min(n, PLAIN_RUN)):
            total += values[i * step]
            values[i * step] = base + total
        cells.accumulate(carry, total, 0.0)
        values, n = values + PLAIN_RUN * step, n - PLAIN_RUN


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _weigh(scratch: pointer[Scratch], n: Py_ssize_t, columns: p_double, apart: Py_ssize_t) -> void:
    """Write what each row of the block at hand adds to each statistic."""
    space, plan = scratch.space, scratch.space.plan
    for i in range(plan.inputs):
        space.registers[i] = space.columns[i]
    loops.run(plan.terms.steps, plan.terms.length, space.registers, n)
    w, given = columns + plan.statistic_count * apart, space.columns[plan.inputs]
    for j in range(n):
        w[j] = given[j] if given else 1.0
    for i in range(plan.statistic_count):
        statistic, out = plan.statistics + i, columns + i * apart
        term, first = (
            space.registers[statistic.term],
            space.deviations + statistic.first * space.stride,
        )
        if statistic.kind == Kind.COMOMENT:
            second = space.deviations + statistic.second * space.stride
            for j in range(n):
                out[j] = w[j] * first[j] * second[j]
            continue
        if statistic.kind == Kind.CENTRE:
            loops.subtract(term, scratch.middle[1 + statistic.at], n, first)
            loops.subtract(first, scratch.middle[2 + statistic.at], n, first)
            term = first
        for j in range(n):
            out[j] = w[j] * term[j]


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _read(scratch: pointer[Scratch], n: Py_ssize_t, size: Py_ssize_t, out: p_double) -> bint:
    """Evaluate the formulas on the sums in `newer`. False if they cannot be trusted."""
    space, plan = scratch.space, scratch.space.plan
    weight = scratch.newer + plan.statistic_count * BLOCK
    total = loops.largest(weight, n)
    safe: bint = total <= 8 * scratch.middle[1 + WEIGHT]
    for i in range(plan.statistic_count):
        statistic, sums = plan.statistics + i, scratch.newer + i * BLOCK
        for j in range(n):
            sums[j] /= weight[j]
        first = space.deviations + statistic.first * space.stride
        if statistic.kind == Kind.CENTRE:
            loops.subtract(sums, 0.0, n, first)
        elif statistic.kind == Kind.COMOMENT:
            second = space.deviations + statistic.second * space.stride
            for j in range(n):
                sums[j] -= first[j] * second[j]
            total = loops.product_sum(sums, cython.NULL, cython.NULL, n)
            safe &= total - total == 0.0
        for k in range(plan.load_count):
            if plan.loads[k].at == statistic.at:
                scratch.formulas[plan.loads[k].out] = sums
    loops.run(plan.formulas.steps, plan.formulas.length, scratch.formulas, n)
    width: Py_ssize_t = 1 + plan.output_count
    for j in range(n):
        out[j * width] = size
    for i in range(plan.output_count):
        values = scratch.formulas[plan.outputs[i]]
        for j in range(n):
            out[j * width + 1 + i] = values[j]
    return safe


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _slide_third(
    slide: pointer[Slide], scratch: pointer[Scratch], start: Py_ssize_t, rows: Py_ssize_t
) -> void:
    space, plan, columns = scratch.space, slide.job.plan, slide.job.columns
    first, sums, apart = start - slide.size, plan.statistic_count + 1, scratch.third + 1
    cells.clear(plan, scratch.middle)
    done = rows
    while done < slide.size:
        n = min(BLOCK, slide.size - done)
        summaries.fetch(space, columns, first + done, n)
        summaries.absorb(space, scratch.middle, n)
        done += n

    done = 0
    while done < rows:
        n = min(BLOCK, rows - done)
        summaries.fetch(space, columns, first + done, n)
        _weigh(scratch, n, scratch.older + done, apart)
        done += n
    memset(scratch.carries, 0, 32 * sums)
    for i in range(sums):
        is_weight: bint = i == plan.statistic_count
        in_middle = scratch.middle[1 + (WEIGHT if is_weight else plan.statistics[i].at)]
        last = scratch.older + i * apart + rows
        last[0] = in_middle if is_weight or plan.statistics[i].kind != Kind.CENTRE else 0.0
        _scan(last, rows, -1, scratch.carries + 2 * (sums + i))

    done = 0
    while done < rows:
        n = min(BLOCK, rows - done)
        summaries.fetch(space, columns, start + done, n)
        _weigh(scratch, n, scratch.newer, BLOCK)
        for i in range(sums):
            newer, older = scratch.newer + i * BLOCK, scratch.older + i * apart + done + 1
            _scan(newer, n, 1, scratch.carries + 2 * i)
            for j in range(n):
                newer[j] += older[j]
        if not _read(
            scratch, n, slide.size, slide.job.cells + (start + done) * (1 + plan.output_count)
        ):
            slide.is_unsafe = True
        done += n


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _slide_part(argument: p_void, part: Py_ssize_t) -> bint:
    slide = cython.cast(pointer[Slide], argument)
    plan = slide.job.plan
    sums, registers = cython.cast(Py_ssize_t, plan.statistic_count + 1), plan.formulas.size
    scratch = cython.declare(Scratch)
    scratch.third, scratch.space = slide.size // 3, summaries.open_workspace(plan, slide.size)
    words = plan.width + sums * (5 + scratch.third + BLOCK) + registers * (BLOCK + 1)
    scratch.middle = cython.cast(p_double, calloc(words, 8))
    enough_memory: bint = scratch.space and scratch.middle
    if enough_memory:
        scratch.carries = scratch.middle + plan.width
        scratch.older = scratch.carries + 4 * sums
        scratch.newer = scratch.older + sums * (scratch.third + 1)
        scratch.formulas = cython.cast(pp_double, scratch.newer + (sums + registers) * BLOCK)
        for i in range(registers):  # what no statistic fills is a constant, or the count
            scratch.formulas[i] = scratch.newer + (sums + i) * BLOCK
            is_constant: bint = i >= registers - plan.formulas.constants
            for j in range(BLOCK):
                scratch.formulas[i][j] = plan.formulas.registers[i] if is_constant else slide.size
        start = slide.size + part * slide.job.part_rows
        stop = min(slide.job.rows, start + slide.job.part_rows)
        while start < stop and not slide.is_unsafe:
            _slide_third(slide, cython.address(scratch), start, min(scratch.third, stop - start))
            start += scratch.third
    free(scratch.space)
    free(scratch.middle)
    return enough_memory


def slide(batch: Batch, size: Py_ssize_t, readings: Any) -> bool:
    """Fill `readings[size:]` for checked rows. False if this method does not suit them."""
    plan = cython.address(batch.layout.plan)
    if size < SMALLEST_WINDOW or batch.rows <= size or plan.lanes > 1:
        return False
    for i in range(plan.statistic_count):
        if plan.statistics[i].kind not in (Kind.SUM, Kind.CENTRE, Kind.COMOMENT):
            return False
    thirds = 1 + (1 << 17) // (size // 3)
    state = Slide(job=batch.job(thirds * (size // 3)), size=size, is_unsafe=False)
    state.job.cells = cython.cast(p_double, address(readings))
    parts = 1 + (batch.rows - size) // state.job.part_rows
    run_parts(_slide_part, cython.address(state), parts, batch.rows, True)
    return not state.is_unsafe
