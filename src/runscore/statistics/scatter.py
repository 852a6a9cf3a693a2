"""Takes one part of a batch into cells: all its rows into one, or each into that of its slot."""

import cython
from cython import Py_ssize_t, bint, p_double, p_int, p_void, pointer
from cython.cimports.libc.stdlib import free, malloc
from cython.cimports.runscore.statistics import cells, summaries
from cython.cimports.runscore.statistics.definitions import AHEAD, BLOCK, Job, Stages, Workspace
from cython.cimports.runscore.support.structs import prefetch

FEWEST_FOR_A_BLOCK = cython.declare(Py_ssize_t, 5)
FEWEST_FOR_A_RUN = cython.declare(Py_ssize_t, 32)
MOST_CACHED_SLOTS = cython.declare(Py_ssize_t, 1024)


def summarise_part(argument: p_void, part: Py_ssize_t) -> bint:
    """Sum unchecked rows up in the part's cell, and tally the invalid ones."""
    job = cython.cast(pointer[Job], argument)
    space = summaries.open_workspace(job.plan, job.part_rows)
    if not space:
        return False
    cell = job.cells + part * job.plan.width
    start, stop = part * job.part_rows, min(job.rows, (part + 1) * job.part_rows)
    kept: Py_ssize_t = 0
    while start < stop and kept >= 0:
        n = min(BLOCK, stop - start)
        summaries.fetch(space, job.columns, start, n)
        kept = summaries.absorb(space, cell, n)
        cell[0] += kept
        start += n
    job.tallies[part] = space.invalid
    free(space)
    return kept >= 0


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _add_row(space: pointer[Workspace], cell: p_double, i: Py_ssize_t) -> bint:
    inputs = space.plan.lanes * space.plan.inputs
    for number in range(inputs):
        space.values[number] = space.columns[number][i]
    weight = space.columns[inputs][i] if space.columns[inputs] else 1.0
    return cells.add(space.plan, cell, space.values, weight, space.row)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _add_run(space: pointer[Workspace], cell: p_double, n: Py_ssize_t) -> bint:
    if n >= FEWEST_FOR_A_BLOCK:
        cell[0] += n
        return summaries.absorb(space, cell, n) >= 0
    enough_memory: bint = True
    for i in range(n):
        enough_memory &= _add_row(space, cell, i)
    return enough_memory


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _flush(stages: pointer[Stages], slot: Py_ssize_t, columns: Py_ssize_t) -> bint:
    """Add a slot's staged rows, which lie row after row."""
    space, stage = stages.space, stages.rows + slot * stages.span
    n, stages.ends[slot] = (stages.ends[slot] - stage) // columns, stage
    space.columns[space.plan.lanes * space.plan.inputs] = cython.NULL
    for number in range(columns):
        column = space.columns[number] = space.converted + number * space.stride
        for i in range(n):
            column[i] = stage[i * columns + number]
    return _add_run(space, stages.cells + slot * space.plan.width, n)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _fetch_ahead(start: p_double, words: Py_ssize_t) -> cython.void:
    for line in range(words // 8 + 1):
        prefetch(start + 8 * line)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _stage(
    stages: pointer[Stages],
    space: pointer[Workspace],
    slots: p_int,
    n: Py_ssize_t,
    columns: Py_ssize_t,
) -> bint:
    enough_memory: bint = True
    first, second, ends, rows = space.columns[0], space.columns[1], stages.ends, stages.rows
    span, full, width = stages.span, stages.depth * columns, space.plan.width
    uncached = n - AHEAD if stages.slots > MOST_CACHED_SLOTS else 0
    following: Py_ssize_t = slots[0]
    for i in range(n):
        if i < uncached:
            coming: Py_ssize_t = slots[i + AHEAD]
            prefetch(ends[coming])
            if ends[coming] + columns == rows + coming * span + full:
                _fetch_ahead(rows + coming * span, full)
                _fetch_ahead(stages.cells + coming * width, width)
        # All loads come before the stores, which some processors do not let a load overtake.
        slot, y, p = following, first[i], second[i]
        row, following = ends[slot], slots[min(i + 1, n - 1)]
        ends[slot], row[0], row[1] = row + columns, y, p
        for number in range(2, columns):
            row[number] = space.columns[number][i]
        if row + columns == rows + slot * span + full:
            enough_memory &= _flush(stages, slot, columns)
    return enough_memory


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _scatter(
    stages: pointer[Stages], space: pointer[Workspace], slots: p_int, n: Py_ssize_t
) -> bint:
    if stages.depth and stages.columns == 2:  # the common case, for the compiler to specialise
        return _stage(stages, space, slots, n, 2)
    if stages.depth:
        return _stage(stages, space, slots, n, stages.columns)
    enough_memory: bint = True
    width: Py_ssize_t = space.plan.width
    for i in range(n):
        _fetch_ahead(stages.cells + slots[min(i + AHEAD, n - 1)] * width, width)
        enough_memory &= _add_row(space, stages.cells + slots[i] * width, i)
    return enough_memory


def scatter_part(argument: p_void, part: Py_ssize_t) -> bint:
    """Add checked rows to the part's cells.

    A row costs tens of times as much alone as in a block. So a run of rows for one slot is added
    as a block, and other rows wait in a short stage for their slot until it is full.
    """
    job = cython.cast(pointer[Job], argument)
    plan, stages = job.plan, job.stages
    stages.rows += part * stages.slots * stages.span
    if part:  # the first writes to the table itself
        stages.cells = job.cells + (part - 1) * stages.slots * plan.width
    stages.space = summaries.open_workspace(plan, stages.depth)
    staged = stages.slots if stages.depth else 0
    stages.ends = cython.cast(cython.pp_double, malloc((staged + 1) * cython.sizeof(p_double)))
    space = summaries.open_workspace(plan, job.rows)
    enough_memory: bint = space and stages.space and stages.ends
    for slot in range(staged if enough_memory else 0):
        stages.ends[slot] = stages.rows + slot * stages.span

    start, stop = part * job.part_rows, min(job.rows, (part + 1) * job.part_rows)
    while start < stop and enough_memory:
        n, slots, run = min(BLOCK, stop - start), job.slots + start, cython.cast(Py_ssize_t, 1)
        while run < n and slots[run] == slots[0]:
            run += 1
        n = run if run >= FEWEST_FOR_A_RUN else n
        summaries.fetch(space, job.columns, start, n)
        if run == n:
            enough_memory = _add_run(
                space, stages.cells + slots[0] * cython.cast(Py_ssize_t, plan.width), n
            )
        else:
            enough_memory = _scatter(cython.address(stages), space, slots, n)
        start += n
    for slot in range(staged if enough_memory else 0):
        if stages.ends[slot] > stages.rows + slot * stages.span:
            enough_memory &= _flush(cython.address(stages), slot, stages.columns)

    free(space)
    free(stages.space)
    free(stages.ends)
    return enough_memory
