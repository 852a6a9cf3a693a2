"""Where state lives: a store has numbered slots, each the state of one accumulator.

`Table` keeps a cell in each slot. The wrappers' stores send rows on to the slots of an inner
store. Methods that change a store hold the GIL and run no Python code from the first write to
the last, so neither another thread nor Ctrl-C can see half a change.
"""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, bint, p_double, p_int, pointer, void
from cython.cimports.libc.stdint import int64_t
from cython.cimports.libc.string import memcpy, memset
from cython.cimports.runscore.statistics import cells, sketch
from cython.cimports.runscore.statistics.batch import Batch
from cython.cimports.runscore.statistics.definitions import Row
from cython.cimports.runscore.statistics.layout import Layout
from cython.cimports.runscore.statistics.scatter import scatter_part, summarise_part
from cython.cimports.runscore.support.memory import Buffer, address
from cython.cimports.runscore.support.threads import run_parts

from runscore.statistics.packing import pack, unpack

STATE_BYTES = 4e9  # what the default limits on groups and buckets allow
SKETCH_BYTES = cython.declare(Py_ssize_t, 16_000)  # a guess, for those limits alone
# Batches are cut by these alone, so the number of cores never changes a result.
LONGEST_RUN = cython.declare(Py_ssize_t, 1 << 17)
STAGE_BYTES = cython.declare(Py_ssize_t, 1 << 26)
DEEPEST_STAGE = cython.declare(Py_ssize_t, 256)
MOST_SCATTER_PARTS = cython.declare(Py_ssize_t, 16)


# Kept from the cycle collector, which could clear the layout that a table needs to free itself.
@cython.no_gc
@cython.cclass
class Store:
    """What every store does. A slot that was never used is empty."""

    def start(self, layout: Layout) -> void:
        self.layout, self.plan = layout, cython.address(layout.plan)
        self.reading_width = 1 + layout.plan.output_count
        self.slot_bytes = 8 * layout.plan.width + SKETCH_BYTES * layout.plan.sketched * layout.lanes

    def fresh(self, layout: Layout) -> Store:
        """An empty store with the same settings."""
        raise NotImplementedError

    def add(self, slot: Py_ssize_t, row: pointer[Row]) -> cython.int:
        """Add a checked row."""
        raise NotImplementedError

    def absorb(self, batch: Batch) -> void:
        """Add checked rows, each to its slot."""
        raise NotImplementedError

    def run_length(self, rows: Py_ssize_t) -> Py_ssize_t:
        """How many of the coming rows `append` can take as one cell; 0 if it takes none."""
        return 0

    def append(self, runs: Table) -> void:
        """Add summarised runs of rows to slot 0. They may be used up."""
        raise NotImplementedError

    def expect_blocks(self, named: bint) -> cython.int:
        """Refuse rows with named blocks after rows without, and the reverse."""
        return 0

    def admit(self, other: Store, slots: p_int, sources: p_int, n: Py_ssize_t) -> void:
        """Before `merge`: refuse the other's slots, or take what its slots share, as a clock."""

    def merge(self, slot: Py_ssize_t, other: Store, source: Py_ssize_t) -> void:
        raise NotImplementedError

    def clear(self, slot: Py_ssize_t) -> void:
        raise NotImplementedError

    def count(self, slot: Py_ssize_t) -> int64_t:
        raise NotImplementedError

    def read(self, slot: Py_ssize_t, out: p_double) -> cython.int:
        """Write `reading_width` numbers: the count, each formula's value, perhaps more."""
        raise NotImplementedError

    def read_all(self, slots: Py_ssize_t) -> tuple[bytearray, bytes | None]:
        """The readings of the first slots; a timeline gives its buckets', and who each one is."""
        readings = bytearray(8 * slots * self.reading_width)
        out = cython.cast(p_double, address(readings))
        for slot in range(slots):
            self.read(slot, out + slot * self.reading_width)
        return readings, None

    def dump(self, slots: Any) -> dict[str, Any]:
        """The state of some slots as named arrays. No other thread may hold the store."""
        raise NotImplementedError

    def load(self, state: Any, slots: Py_ssize_t) -> None:
        """Fill the first slots of a new store from what `dump` gave."""
        raise NotImplementedError


@cython.no_gc
@cython.cclass
class Table(Store):
    """A cell in each slot."""

    def __init__(self, layout: Layout) -> None:
        self.start(layout)
        self.runs, self.kept, self.invalid = 0, 0, 0  # what `summarise` found
        self.cells = Buffer(8 * layout.plan.width)

    def __dealloc__(self) -> None:
        if self.cells is not None and self.plan.sketched:
            for slot in range(self.cells.capacity):
                cells.clear(
                    self.plan, cython.cast(p_double, self.cells.data) + slot * self.plan.width
                )

    def cell(self, slot: Py_ssize_t) -> p_double:
        if slot < self.cells.capacity:
            return cython.cast(p_double, self.cells.data) + slot * self.plan.width
        return cython.cast(p_double, self.cells.at(slot))

    def merge_cell(self, slot: Py_ssize_t, other: Table, source: Py_ssize_t) -> void:
        other.cell(source)  # the other may be this table: grow first, then take addresses
        cell = self.cell(slot)
        join = cells.merge if cell[0] else cells.assign
        if not join(self.plan, cell, other.cell(source)):
            raise MemoryError

    @cython.ccall
    def fresh(self, layout: Layout) -> Store:
        return Table(layout)

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def add(self, slot: Py_ssize_t, row: pointer[Row]) -> cython.int:
        if not cells.add(
            self.plan, self.cell(slot), row.values, row.weight, self.plan.terms.registers
        ):
            raise MemoryError
        return 0

    @cython.cfunc
    def absorb(self, batch: Batch) -> void:
        slots, parts = batch.slot_count, cython.cast(Py_ssize_t, 1)
        columns = batch.column_count - (not batch.columns[batch.column_count - 1].data)
        rows_staged = min(batch.rows, STAGE_BYTES // (8 * columns))
        # Each part needs a table and stages of its own, which pays only with many rows a slot.
        if batch.rows >= LONGEST_RUN and rows_staged >= 32 * slots:
            parts = 2
        while 1 < parts < MOST_SCATTER_PARTS and rows_staged >= parts * max(
            LONGEST_RUN, 2048 * slots
        ):
            parts *= 2
        job = batch.job((batch.rows + parts - 1) // parts)
        depth = min(DEEPEST_STAGE, rows_staged // (parts * slots))
        depth &= ~63 if depth > 64 else ~7  # whole turns of the loops
        span = depth * columns + (8 if depth >= 64 else 0)  # keeps stages off one cache set
        # NumPy asks for huge pages, which scattered writes need. It keeps the GIL in `empty`.
        staged = np.empty(parts * slots * span)
        job.stages.rows, job.stages.slots = cython.cast(p_double, address(staged)), slots
        job.stages.span, job.stages.depth, job.stages.columns = span, depth, columns
        others: Table = Table(self.layout)
        self.cell(slots - 1)
        others.cell((parts - 1) * slots)
        job.stages.cells, job.cells = self.cell(0), others.cell(0)
        run_parts(scatter_part, cython.address(job), parts, 4 * batch.rows, False)
        for i in range((parts - 1) * slots):
            self.merge_cell(i % slots, others, i)

    @cython.ccall
    def run_length(self, rows: Py_ssize_t) -> Py_ssize_t:
        return max(1, min(rows, LONGEST_RUN))

    @cython.cfunc
    def append(self, runs: Table) -> void:
        for i in range(runs.runs):
            if self.cell(0)[0]:
                self.merge_cell(0, runs, i)
            else:  # move, rather than copy, any sketches
                memcpy(self.cell(0), runs.cell(i), 8 * self.plan.width)
                memset(runs.cell(i), 0, 8 * self.plan.width)

    @cython.cfunc
    def merge(self, slot: Py_ssize_t, other: Store, source: Py_ssize_t) -> void:
        self.merge_cell(slot, cython.cast(Table, other), source)

    @cython.cfunc
    def clear(self, slot: Py_ssize_t) -> void:
        cells.clear(self.plan, self.cell(slot))

    @cython.cfunc
    def count(self, slot: Py_ssize_t) -> int64_t:
        # Merges can double a count without end. Capped, two of them still add up safely.
        return cython.cast(int64_t, min(self.cell(slot)[0], 2.0**61))

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def read(self, slot: Py_ssize_t, out: p_double) -> cython.int:
        cells.read(self.plan, self.cell(slot), self.plan.formulas.registers, out)
        return 0

    def dump(self, slots: Any) -> dict[str, Any]:
        words = np.empty((len(slots), self.plan.width))
        out = cython.cast(p_double, address(words))
        i: Py_ssize_t
        for i, slot in enumerate(slots.tolist()):
            memcpy(out + i * self.plan.width, self.cell(slot), 8 * self.plan.width)
        return pack(self.layout, words, _list_sketches)

    def load(self, state: Any, slots: Py_ssize_t) -> None:
        words, sketches = unpack(self.layout, state, slots)
        self.cell(max(0, slots - 1))
        memcpy(self.cell(0), address(words), 8 * slots * self.plan.width)
        for offsets, codes, weights in sketches:
            for offset, code, (high, low) in zip(offsets, codes, weights, strict=True):
                word = self.cell(0) + cython.cast(Py_ssize_t, offset)
                weight = sketch.weight_of(cells.sketch_at(word), code)
                if not weight:
                    raise MemoryError
                weight[0], weight[1] = high, low


def _list_sketches(words: Any) -> tuple[list[int], list[int], list[float]]:
    """The number of buckets of each sketch that the words point to, their codes and weights."""
    lengths, codes = [], []
    weights: list[float] = []
    pointers = cython.cast(p_double, address(words))
    for i in range(len(words)):
        held = cells.sketch_at(pointers + i)[0]
        lengths.append(held.index.size if held else 0)
        if held:
            sketch.put_in_order(held)
            for j in range(held.index.size):
                codes.append(held.buckets[j].code)
                weights.extend((held.buckets[j].weight[0], held.buckets[j].weight[1]))
    return lengths, codes, weights


def summarise(batch: Batch, run_length: Py_ssize_t) -> Table:
    """A cell for each run of unchecked rows. Invalid rows are left out and tallied."""
    table: Table = Table(batch.layout)
    table.runs = (batch.rows + run_length - 1) // run_length
    if table.runs:
        tallies: Buffer = Buffer()
        tallies.at(table.runs - 1)
        table.cell(table.runs - 1)
        job = batch.job(run_length)
        job.cells, job.tallies = table.cell(0), tallies.integer(0)
        work = batch.rows * (1 if job.plan.fused else 2)
        run_parts(summarise_part, cython.address(job), table.runs, work, True)
        for i in range(table.runs):
            table.invalid += job.tallies[i]
            table.kept += table.count(i)
    return table
