"""Reads a window of rows at every position of a batch, a third of the window at a time.

All windows that end within that third share their middle rows. Each is the middle's cell, plus a
running sum back over the older rows, plus one forward over the newer: nothing is subtracted.
Deviations are from the middle's mean. As the middle holds much of the weight, that is near each
window's own mean, and the correction to a variance is too small to cancel it.
"""

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, bint, double, p_double, p_void, pointer, pp_double, void
from cython.cimports.libc.stdlib import calloc, free
from cython.cimports.libc.string import memset
from cython.cimports.runscore.inputs.quick import view
from cython.cimports.runscore.kernels import cells, chunks, lanes, loops
from cython.cimports.runscore.kernels.batch import Batch, new_batch
from cython.cimports.runscore.kernels.definitions import WEIGHT, Layout, Rows, Workspace
from cython.cimports.runscore.support.memory import address
from cython.cimports.runscore.support.structs import CHUNK
from cython.cimports.runscore.support.threads import run_parts

SMALLEST_WINDOW = cython.declare(Py_ssize_t, 12)  # below it, reading row by row is as fast
PLAIN_RUN = cython.declare(Py_ssize_t, 64)  # rows summed plainly before a compensated addition

Slide = cython.struct(
    rows=pointer[Rows], size=Py_ssize_t, part_rows=Py_ssize_t, readings=p_double, is_unsafe=bint
)
# `older` and `newer` have a column for each of the `count` statistics, then one for the weight.
Scratch = cython.struct(
    space=pointer[Workspace],
    middle=p_double,
    carries=p_double,
    older=p_double,
    newer=p_double,
    formulas=pp_double,
    third=Py_ssize_t,
    count=Py_ssize_t,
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
        lanes.accumulate(carry, total, 0.0)
        values, n = values + PLAIN_RUN * step, n - PLAIN_RUN


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _is_centre(layout: pointer[Layout], i: Py_ssize_t) -> bint:
    return layout.sums.count <= i < layout.sums.count + layout.centres.count


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _first(layout: pointer[Layout], i: Py_ssize_t) -> Py_ssize_t:
    """The number of a centre, or of a co-moment's first."""
    return i - layout.sums.count if _is_centre(layout, i) else layout.sums.each[i].first


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _fetch(
    slide: pointer[Slide], scratch: pointer[Scratch], start: Py_ssize_t, n: Py_ssize_t
) -> void:
    chunks.fetch_weights(scratch.space, slide.rows, start, n)
    chunks.fetch(scratch.space, slide.rows, 0, start, n)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _weigh(scratch: pointer[Scratch], n: Py_ssize_t, columns: p_double, apart: Py_ssize_t) -> void:
    """Write what each row of the chunk at hand adds to each statistic."""
    space, layout = scratch.space, scratch.space.layout
    chunks.evaluate(space, 0, layout.terms.length, n)
    w, given = columns + scratch.count * apart, space.weights
    for j in range(n):
        w[j] = given[j] if given else 1.0
    for i in range(scratch.count):
        statistic, out = layout.sums.each + i, columns + i * apart
        term, first = (
            space.registers[statistic.term],
            space.deviations + _first(layout, i) * space.stride,
        )
        if i >= layout.sums.count + layout.centres.count:
            second = space.deviations + statistic.second * space.stride
            for j in range(n):
                out[j] = w[j] * first[j] * second[j]
            continue
        if _is_centre(layout, i):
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
    space, layout = scratch.space, scratch.space.layout
    weight = scratch.newer + scratch.count * CHUNK
    total = loops.largest(weight, n)
    safe: bint = total <= 8 * scratch.middle[1 + WEIGHT]
    for i in range(scratch.count):
        statistic, sums = layout.sums.each + i, scratch.newer + i * CHUNK
        for j in range(n):
            sums[j] /= weight[j]
        first = space.deviations + _first(layout, i) * space.stride
        if _is_centre(layout, i):
            loops.subtract(sums, 0.0, n, first)
        elif i >= layout.sums.count + layout.centres.count:
            second = space.deviations + statistic.second * space.stride
            for j in range(n):
                sums[j] -= first[j] * second[j]
            total = loops.product_sum(sums, cython.NULL, cython.NULL, n)
            safe &= total - total == 0.0
        for k in range(layout.load_count):
            if layout.loads[k].at == statistic.at:
                scratch.formulas[layout.loads[k].out] = sums
    loops.run(cython.address(layout.formulas), layout.formulas.length, scratch.formulas, n)
    width: Py_ssize_t = 1 + layout.result_count
    for j in range(n):
        out[j * width] = size
    for i in range(layout.result_count):
        values = scratch.formulas[layout.results[i]]
        for j in range(n):
            out[j * width + 1 + i] = values[j]
    return safe


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _slide_third(
    slide: pointer[Slide], scratch: pointer[Scratch], start: Py_ssize_t, rows: Py_ssize_t
) -> void:
    space, layout = scratch.space, slide.rows.layout
    first, sums, apart = start - slide.size, scratch.count + 1, scratch.third + 1
    cells.clear(layout, scratch.middle)
    done = rows
    while done < slide.size:
        n = min(CHUNK, slide.size - done)
        _fetch(slide, scratch, first + done, n)
        if not chunks.absorb_fused(space, scratch.middle + 1, n):
            chunks.absorb(space, scratch.middle + 1, n)
        done += n

    done = 0
    while done < rows:
        n = min(CHUNK, rows - done)
        _fetch(slide, scratch, first + done, n)
        _weigh(scratch, n, scratch.older + done, apart)
        done += n
    memset(scratch.carries, 0, 32 * sums)
    for i in range(sums):
        is_weight: bint = i == scratch.count
        in_middle = scratch.middle[1 + (WEIGHT if is_weight else layout.sums.each[i].at)]
        last = scratch.older + i * apart + rows
        last[0] = in_middle if is_weight or not _is_centre(layout, i) else 0.0
        _scan(last, rows, -1, scratch.carries + 2 * (sums + i))

    done = 0
    while done < rows:
        n = min(CHUNK, rows - done)
        _fetch(slide, scratch, start + done, n)
        _weigh(scratch, n, scratch.newer, CHUNK)
        for i in range(sums):
            newer, older = scratch.newer + i * CHUNK, scratch.older + i * apart + done + 1
            _scan(newer, n, 1, scratch.carries + 2 * i)
            for j in range(n):
                newer[j] += older[j]
        if not _read(
            scratch, n, slide.size, slide.readings + (start + done) * (1 + layout.result_count)
        ):
            slide.is_unsafe = True
        done += n


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _slide_part(argument: p_void, part: Py_ssize_t) -> bint:
    slide = cython.cast(pointer[Slide], argument)
    layout = slide.rows.layout
    scratch = cython.declare(Scratch)
    scratch.count = layout.sums.count + layout.centres.count + layout.comoments.count
    sums, registers = scratch.count + 1, layout.formulas.size
    scratch.third, scratch.space = slide.size // 3, chunks.open_workspace(layout, slide.size)
    words = layout.width + sums * (5 + scratch.third + CHUNK) + registers * (CHUNK + 1)
    scratch.middle = cython.cast(p_double, calloc(words, 8))
    enough_memory: bint = scratch.space and scratch.middle
    if enough_memory:
        scratch.carries = scratch.middle + layout.width
        scratch.older = scratch.carries + 4 * sums
        scratch.newer = scratch.older + sums * (scratch.third + 1)
        scratch.formulas = cython.cast(pp_double, scratch.newer + (sums + registers) * CHUNK)
        for i in range(registers):  # what no statistic fills is a constant, or the count
            scratch.formulas[i] = scratch.newer + (sums + i) * CHUNK
            constant = i - (registers - layout.formulas.constant_count)
            for j in range(CHUNK):
                scratch.formulas[i][j] = (
                    layout.formulas.constants[constant] if constant >= 0 else slide.size
                )
        start = slide.size + part * slide.part_rows
        stop = min(slide.rows.count, start + slide.part_rows)
        while start < stop and not slide.is_unsafe:
            _slide_third(slide, cython.address(scratch), start, min(scratch.third, stop - start))
            start += scratch.third
    free(scratch.space)
    free(scratch.middle)
    return enough_memory


def slide(batch: Batch, size: Py_ssize_t, kept: Any) -> Any:
    """The window's reading once each number of rows that count is in, from `size` + 1 on.

    Also returns those rows, as a batch. Both are None if this method does not suit them.
    """
    layout = batch.rows.layout
    has_others = layout.deviances.count or layout.extremes.count or layout.sketches.count
    if size < SMALLEST_WINDOW or batch.kept <= size or layout.lanes > 1 or has_others:
        return None, None
    if kept is not None:
        batch = _only_kept(batch, kept)
    readings = np.empty((batch.rows.count + 1, layout.reading_width))
    part_rows = (1 + (1 << 17) // (size // 3)) * (size // 3)
    out = cython.cast(p_double, address(readings)) + layout.reading_width
    state = Slide(cython.address(batch.rows), size, part_rows, out, False)
    parts = 1 + (batch.rows.count - size) // part_rows
    run_parts(_slide_part, cython.address(state), parts, batch.rows.count, True)
    return (None, None) if state.is_unsafe else (readings, batch)


@cython.cfunc
def _only_kept(batch: Batch, kept: Any) -> Batch:
    layout, places = batch.rows.layout, np.where(kept, np.cumsum(kept, dtype=np.intp) - 1, -1)
    table, narrow = np.empty((batch.kept, layout.row_width)), new_batch(batch.kernel, batch.kept)
    place = cython.cast(pointer[Py_ssize_t], address(places))
    batch.copy_rows(0, batch.rows.count, place, cython.cast(p_double, address(table)))
    narrow.held, narrow.kept = [table], batch.kept
    for i in range(layout.columns):
        view(table[:, i], narrow.rows.columns + i)
    view(table[:, -1], cython.address(narrow.rows.weights))
    return narrow
