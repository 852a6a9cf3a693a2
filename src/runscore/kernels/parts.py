"""One thread's pass over its part of a batch: it judges the rows, and sums them up in new cells.

Each chunk is read from memory once. Functions that return a truth value return false when memory
ran out, unless they say otherwise.
"""

import cython
from cython import Py_ssize_t, bint, double, p_char, p_double, pointer, void
from cython.cimports.libc.stdlib import free
from cython.cimports.libc.string import memset
from cython.cimports.runscore.inputs.structs import Selection
from cython.cimports.runscore.kernels import batch, cells, chunks, loops, sketch, tallies
from cython.cimports.runscore.kernels.definitions import (
    ACROSS,
    COUNT,
    PADDED_CHUNK,
    SHORTEST_RUN,
    Part,
    Rows,
    Workspace,
)
from cython.cimports.runscore.support.memory import grow, release
from cython.cimports.runscore.support.structs import AHEAD, CHUNK


def is_sorted_out(rows: pointer[Rows]) -> bint:
    """Whether the rows may belong in different cells."""
    return rows.key_count or rows.cell_count or rows.grid or rows.blocks


def _note_invalid(
    part: pointer[Part],
    space: pointer[Workspace],
    output: Py_ssize_t,
    start: Py_ssize_t,
    n: Py_ssize_t,
    kept: Py_ssize_t,
) -> void:
    """Count the rows that `judge` left out, but for those of weight 0."""
    part.invalid += n - kept
    for i in range(n if space.weights else 0):
        part.invalid -= space.weights[i] == 0.0
    passed: Py_ssize_t = 0
    for i in range(n if start * space.layout.outputs < part.first_invalid else 0):
        if passed < kept and space.kept[passed] == i:
            passed += 1
        elif not space.weights or space.weights[i] != 0.0:
            part.first_invalid = min(
                part.first_invalid, (start + i) * space.layout.outputs + output
            )
            break


def select(dropped: p_char, chunk: pointer[Selection], listed: pointer[Py_ssize_t]) -> void:
    """Narrow a chunk of consecutive rows to those that are not dropped."""
    kept: Py_ssize_t = 0
    for i in range(chunk.n):
        listed[kept], kept = chunk.start + i, kept + (not dropped[i])
    chunk.rows, chunk.n = listed if kept < chunk.n else cython.NULL, kept


def screen(
    part: pointer[Part],
    space: pointer[Workspace],
    rows: pointer[Rows],
    start: Py_ssize_t,
    n: Py_ssize_t,
    dropped: p_char,
) -> bint:
    """Whether all of a chunk counts. If not, `dropped` marks the rows that count in no output."""
    is_clean: bint = True
    any_whole: bint = False
    chunks.fetch_weights(space, rows, start, n)
    for output in range(rows.layout.outputs):
        chunks.fetch(space, rows, output, start, n)
        kept = chunks.judge(space, n)
        any_whole |= kept == n
        if kept < n:
            _note_invalid(part, space, output, start, n, kept)
            if is_clean:
                memset(dropped, True, n)
            is_clean = False
            for i in range(kept):
                dropped[space.kept[i]] = False
    if any_whole and not is_clean:
        memset(dropped, False, n)
    part.kept += n
    for i in range(0 if is_clean else n):
        part.kept -= dropped[i]
    return is_clean


def _take_together(
    part: pointer[Part],
    space: pointer[Workspace],
    rows: pointer[Rows],
    start: Py_ssize_t,
    n: Py_ssize_t,
) -> bint:
    """Take a chunk into the part's one cell, judging its rows only if need be."""
    layout, cell, invalid = rows.layout, cython.cast(p_double, part.cells.data), part.invalid
    most: double = 0.0
    chunks.fetch_weights(space, rows, start, n)
    if rows.half_life:
        chunks.fade_weights(space, rows, start, n)
    weights, taken = space.weights, cython.declare(double[ACROSS])
    for output in range(layout.outputs):
        lane, space.weights = cell + 1 + output * layout.lane_width, weights
        if layout.outputs > 1 and not output % ACROSS:
            chunks.absorb_across(space, rows, lane, output, Selection(start, n, cython.NULL), taken)
        if layout.outputs > 1 and taken[output % ACROSS]:
            most = max(most, taken[output % ACROSS])
            continue
        before = lane[COUNT]
        chunks.fetch(space, rows, output, start, n)
        if not chunks.absorb_fused(space, lane, n):
            kept = chunks.judge(space, n)
            if kept < n:
                _note_invalid(part, space, output, start, n, kept)
                chunks.compact(space, kept)
            is_done: bint = not kept or (kept < n and chunks.absorb_fused(space, lane, kept))
            if not (is_done or chunks.absorb(space, lane, kept)):
                return False
        most = max(most, lane[COUNT] - before)
    if most == n or (layout.outputs == 1 and not rows.half_life):
        part.kept += cython.cast(Py_ssize_t, most)
    else:  # rows may count in different outputs, or count although their weight has faded away
        part.invalid, dropped = invalid, cython.declare(cython.char[CHUNK])
        screen(part, space, rows, start, n, dropped)
    cell[0] = part.kept
    return True


def _take_apart(
    part: pointer[Part],
    space: pointer[Workspace],
    rows: pointer[Rows],
    start: Py_ssize_t,
    n: Py_ssize_t,
) -> bint:
    """Take a chunk of several cells: find the rows that count and the cell of each, then sum."""
    layout, dropped = rows.layout, cython.declare(cython.char[CHUNK])
    listed, chunk = cython.declare(Py_ssize_t[CHUNK]), Selection(start, n, cython.NULL)
    numbers, some = (
        cython.declare(cython.int[PADDED_CHUNK]),
        cython.declare(cython.int[PADDED_CHUNK]),
    )
    is_clean = screen(part, space, rows, start, n, dropped)
    if not is_clean:
        select(dropped, cython.address(chunk), listed)
    if not chunk.n:
        return True
    memset(numbers, 0, 4 * (n + AHEAD))
    last = cython.address(part.last)
    if rows.cell_count:
        for i in range(chunk.n):
            numbers[i] = rows.numbers[listed[i] if chunk.rows else start + i]
    elif not batch.number(rows, part.levels, last, cython.address(chunk), numbers, False):
        return False
    is_mixed: bint = loops.count_changes(numbers, chunk.n) * SHORTEST_RUN > chunk.n
    if not _make_room(part, rows, rows.cell_count or part.last.index.size, is_mixed):
        return False
    first_cell = cython.cast(p_double, part.cells.data)
    if layout.outputs > 1 or rows.half_life:  # or else the lane's count will do
        for i in range(chunk.n):
            first_cell[numbers[i] * layout.width] += 1
    for i in range(chunk.n - 1 if chunk.rows else -1, -1, -1):  # back to each row's own place
        numbers[listed[i] - start] = numbers[i]
    if rows.half_life:
        chunks.fade_weights(space, rows, start, n)
    weights = space.weights
    for output in range(layout.outputs):
        if layout.outputs > 1:
            chunks.fetch(space, rows, output, start, n)
        space.weights, counted = weights, cython.cast(cython.p_int, numbers)
        kept = n if is_clean and not rows.half_life else chunks.judge(space, n)
        if kept < n:
            chunks.compact(space, kept)
            for i in range(kept):
                some[i] = numbers[space.kept[i]]
            counted = some
            memset(some + kept, 0, 4 * AHEAD)
        lane = first_cell + 1 + output * layout.lane_width
        if is_mixed:
            tally = cython.cast(p_double, part.tallies.data)
            tally += output * tallies.width(layout, weights != cython.NULL)
            if not tallies.scatter(space, tally, lane, counted, kept, part.size):
                return False
        elif not chunks.absorb_runs(space, lane, counted, kept):
            return False
    return True


def _make_room(part: pointer[Part], rows: pointer[Rows], size: Py_ssize_t, tallied: bint) -> bint:
    layout = rows.layout
    if 8.0 * layout.width * size > rows.most_bytes:
        part.is_too_large = True
    if part.is_too_large or not grow(cython.address(part.cells), 8 * layout.width * size):
        return False
    part.size, part.tallied = size, size if tallied else part.tallied
    weighted: bint = rows.weights.data or rows.has_invalid_times or rows.half_life
    tally_bytes = 8 * layout.lanes * tallies.width(layout, weighted)
    return grow(cython.address(part.tallies), tally_bytes * part.tallied)


def _finish(part: pointer[Part], space: pointer[Workspace], rows: pointer[Rows]) -> void:
    layout, tally = rows.layout, cython.cast(p_double, part.tallies.data)
    weighted: bint = rows.weights.data or rows.has_invalid_times or rows.half_life
    apart = tallies.width(layout, weighted)
    for number in range(part.size):
        cell = cython.cast(p_double, part.cells.data) + number * layout.width
        for lane in range(layout.lanes if number < part.tallied else 0):
            tallies.flush(space, tally, cell + 1 + lane * layout.lane_width, weighted)
            tally += apart
        if layout.outputs == 1 and not rows.half_life:
            cell[0] = cell[1 + COUNT]
        for i in range(layout.lanes * layout.sketches.count if rows.count > CHUNK else 0):
            sketch.settle(cells.sketch_in(layout, cell, i))  # while the other cores work too
    release(cython.address(part.tallies))


def take(
    part: pointer[Part],
    rows: pointer[Rows],
    start: Py_ssize_t,
    stop: Py_ssize_t,
    chunk_rows: Py_ssize_t,
    dropped: p_char,
) -> bint:
    """Sum the rows up; or, given `dropped`, only mark there those that do not count."""
    space = chunks.open_workspace(rows.layout, min(chunk_rows, stop - start))
    together: bint = not (dropped or is_sorted_out(rows))
    enough_memory: bint = space and (not together or _make_room(part, rows, 1, False))
    while start < stop and enough_memory:
        n = min(chunk_rows, stop - start)
        if dropped:
            screen(part, space, rows, start, n, dropped + start)
        elif together:
            enough_memory = _take_together(part, space, rows, start, n)
        else:
            enough_memory = _take_apart(part, space, rows, start, n)
        start += n
    if enough_memory:
        _finish(part, space, rows)
    free(space)
    return enough_memory
