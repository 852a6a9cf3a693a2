"""Takes one part of a batch into cells: all its rows into one, or each into that of its slot."""

import cython
from cython import Py_ssize_t, bint, p_double, p_int, p_void, pointer, pp_double
from cython.cimports.libc.stdlib import calloc, free, malloc
from cython.cimports.runscore.statistics import cells, summaries
from cython.cimports.runscore.statistics.definitions import BLOCK, Job, Workspace

STAGE_BYTES = cython.declare(Py_ssize_t, 1 << 25)
FEWEST_FOR_A_BLOCK = cython.declare(Py_ssize_t, 6)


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
@cython.nogil
@cython.exceptval(check=False)
def _flush(
    space: pointer[Workspace],
    cell: p_double,
    stage: p_double,
    columns: Py_ssize_t,
    n: Py_ssize_t,
) -> bint:
    """Add a slot's staged rows, which lie row after row."""
    space.columns[space.plan.lanes * space.plan.inputs] = cython.NULL
    for number in range(columns):
        column = space.columns[number] = space.converted + number * space.stride
        for i in range(n):
            column[i] = stage[i * columns + number]
    return _add_run(space, cell, n)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _stage_block(
    flushing: pointer[Workspace],
    table: p_double,
    source: pp_double,
    slots: p_int,
    n: Py_ssize_t,
    stages: p_double,
    filled: cython.p_ushort,
    depth: Py_ssize_t,
    columns: Py_ssize_t,
) -> bint:
    enough_memory: bint = True
    first, second = source[0], source[1]
    for i in range(n):
        slot: Py_ssize_t = slots[i]
        stage, position = stages + slot * depth * columns, cython.cast(Py_ssize_t, filled[slot])
        row = stage + position * columns
        row[0], row[1] = first[i], second[i]
        for number in range(2, columns):
            row[number] = source[number][i]
        filled[slot] = position + 1
        if position + 1 == depth:
            filled[slot] = 0
            enough_memory &= _flush(
                flushing, table + slot * flushing.plan.width, stage, columns, depth
            )
    return enough_memory


def scatter_part(argument: p_void, part: Py_ssize_t) -> bint:
    """Add checked rows to the part's cells.

    Rows wait in a short stage for their slot and are added a stageful at a time, since a row
    costs ten times as much alone as in a block.
    """
    job = cython.cast(pointer[Job], argument)
    plan = job.plan
    table = job.cells + part * job.slot_count * plan.width
    start, stop = part * job.part_rows, min(job.rows, (part + 1) * job.part_rows)
    columns: Py_ssize_t = plan.lanes * plan.inputs
    columns += job.columns[columns].data != cython.NULL
    depth = min(
        256, (stop - start) // job.slot_count, STAGE_BYTES // (8 * columns * job.slot_count)
    )
    depth &= ~63 if depth > 64 else ~7
    space, flushing = (
        summaries.open_workspace(plan, job.rows),
        summaries.open_workspace(plan, depth),
    )
    stages = cython.cast(p_double, malloc(8 * columns * depth * job.slot_count + 1))
    filled = cython.cast(cython.p_ushort, calloc(job.slot_count if depth else 1, 2))
    enough_memory: bint = space and flushing and stages and filled

    while start < stop and enough_memory:
        n, slots, mixed = min(BLOCK, stop - start), job.slots + start, cython.cast(cython.int, 0)
        summaries.fetch(space, job.columns, start, n)
        for i in range(n):
            mixed |= slots[i] ^ slots[0]
        if not mixed:
            enough_memory &= _add_run(
                space, table + cython.cast(Py_ssize_t, slots[0]) * plan.width, n
            )
        elif depth and columns == 2:  # the common case, for the compiler to specialise
            enough_memory &= _stage_block(
                flushing, table, space.columns, slots, n, stages, filled, depth, 2
            )
        elif depth:
            enough_memory &= _stage_block(
                flushing, table, space.columns, slots, n, stages, filled, depth, columns
            )
        else:
            for i in range(n):
                enough_memory &= _add_row(
                    space, table + cython.cast(Py_ssize_t, slots[i]) * plan.width, i
                )
        start += n
    for slot in range(job.slot_count if depth and enough_memory else 0):
        stage = stages + slot * depth * columns
        enough_memory &= _flush(flushing, table + slot * plan.width, stage, columns, filled[slot])

    free(space)
    free(flushing)
    free(stages)
    free(filled)
    return enough_memory
