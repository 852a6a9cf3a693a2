"""Cells taken out of a store, to be reweighted, merged and read in any combination."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, bint, double, p_double, pointer, void
from cython.cimports.libc.math import frexp
from cython.cimports.libc.string import memcpy
from cython.cimports.runscore.kernels import cells, lanes, sketch
from cython.cimports.runscore.kernels.definitions import (
    COUNT,
    WEIGHT,
    Access,
    Layout,
    Load,
    Parcel,
    Scan,
    Segment,
)
from cython.cimports.runscore.kernels.kernel import Kernel, Scratch, new_scratch
from cython.cimports.runscore.kernels.parcels import blank_parcel, new_parcels
from cython.cimports.runscore.stores.state import State
from cython.cimports.runscore.stores.store import Table, new_table
from cython.cimports.runscore.support.memory import Buffer, address, new_buffer

PLACE = np.dtype([(name, "i8") for name in ("group", "time", "way", "shift", "moment", "position")])
"""Where in its store a cell was."""
NUDGE = 2.0**-20
"""A share of the weight so small that a metric moves in a straight line, yet far above rounding."""
NUDGE_SHARE = cython.declare(double, NUDGE)
Quantile = cython.struct(value=double, code=cython.int, share=double, slope=double)


@cython.cclass
class Tap:
    """Where a state keeps one metric: its first lane, and each of its words within a lane."""

    state = cython.declare(State)
    first_lane = cython.declare(Py_ssize_t)
    words = cython.declare(object)
    word = cython.declare(pointer[Py_ssize_t])

    def __init__(self, state: State, first_lane: int, words: list[int]) -> None:
        self.state, self.first_lane, self.words = state, first_lane, np.array(words, np.intp)
        self.word = cython.cast(pointer[Py_ssize_t], address(self.words))


@cython.cclass
class Cells:
    """A list of cells, each with the statistics of one metric for one model."""

    table = cython.declare(Table)
    layout = cython.declare(pointer[Layout])
    size = cython.declare(Py_ssize_t, visibility="readonly")
    spare = cython.declare(Buffer)

    def __init__(self, kernel: Kernel, size: int = 0) -> None:
        self.table, self.size = new_table(new_scratch(kernel)), size
        self.layout, self.spare = self.table.layout, new_buffer(8 * kernel.layout.width)
        self.table.cell(size)

    def take(self, tap: Tap, by_block: bint = False) -> Any:
        """Append a cell for each bucket of each group, or for each of their blocks.

        Returns the keys and each new cell's `PLACE`. No other thread runs meanwhile.
        """
        store, like, start = tap.state.store, blank_parcel(), self.size
        keys = None if tap.state.groups is None else tap.state.groups.keys[:]
        parcels, places = new_parcels(store.scratch.kernel), new_buffer(PLACE.itemsize)
        rows = new_table(store.scratch)
        for slot in range(cython.cast(Py_ssize_t, 1 if keys is None else len(keys))):
            parcels.count = 0
            store.unload(slot, like, parcels)
            for i in range(parcels.count):
                parcel = parcels.each + i
                if by_block or not i or parcel.time != parcel[-1].time:
                    place = places.integer(self.size - start)
                    place[0], place[1], place[2] = slot, parcel.time, parcel.way
                    place[3], place[4], place[5] = parcel.shift, parcel.moment, parcel.position
                    self.size += 1
                for row in range(0 if parcel.cell else parcel.rows):
                    self.add_row(tap, parcel, row, rows)
                if parcel.cell and (by_block or not parcel.way):  # each way has all the rows
                    self.add(tap, parcel.cell, store.layout)
        size = (self.size - start) * PLACE.itemsize
        return keys, np.frombuffer(places.data[:size] if size else b"", PLACE)

    def take_rows(self, tap: Tap) -> None:
        """Append a cell for each row that a window of rows holds, the oldest first."""
        parcels, rows = tap.state.unload(), new_table(tap.state.store.scratch)
        self.table.cell(self.size + tap.state.store.count(0))
        for i in range(parcels.count):
            for row in range(parcels.each[i].rows):
                self.size += 1
                self.add_row(tap, parcels.each + i, row, rows)

    @cython.cfunc
    def add(self, tap: Tap, source: p_double, theirs: pointer[Layout]) -> void:
        """Add the metric's share of a state's cell to the last of these."""
        layout, borrowed = self.layout, cython.cast(p_double, self.spare.at(0))
        borrowed[0] = source[0]
        for number in range(layout.lanes):
            lane = source + 1 + (tap.first_lane + number) * theirs.lane_width
            for i in range(layout.sketches.count):  # settling moves it, which its owner must see
                _settled(lane + tap.word[layout.sketches.each[i].at])
            for i in range(layout.lane_width):  # as bytes, since a sketch's word is a pointer
                memcpy(borrowed + 1 + number * layout.lane_width + i, lane + tap.word[i], 8)
        if not cells.merge(layout, self.table.cell(self.size - 1), borrowed):
            raise MemoryError

    @cython.cfunc
    def add_row(self, tap: Tap, parcel: pointer[Parcel], row: Py_ssize_t, aside: Table) -> void:
        values, cell = parcel.values + row * aside.layout.row_width, aside.cell(0)
        cells.clear(aside.layout, cell)
        if not cells.add(aside.layout, cell, values, aside.scratch.terms):
            raise MemoryError
        self.add(tap, cell, aside.layout)

    def weights(self) -> Any:
        return self.means_of(WEIGHT)

    def counts(self) -> Any:
        return self.means_of(COUNT)

    @cython.cfunc
    def means_of(self, field: Py_ssize_t) -> Any:
        means = np.empty(self.size)
        out = cython.cast(p_double, address(means))
        for i in range(self.size):
            out[i] = _mean_of(self.layout, self.table.cell(i), field)
        return means

    def pooled(
        self, targets: Any, size: int, weights: Any = None, counts: Any = None, into: Any = None
    ) -> Cells:
        """Merge each cell into its target among so many, which are new unless they are given.

        A target below 0 leaves a cell out. Each may first be scaled to a weight and to a count.
        """
        layout = self.layout
        pools: Cells = Cells(self.table.scratch.kernel, size) if into is None else into
        aside = pools.table.cell(size)
        targets = _checked(targets, np.intp, self.size)
        if self.size and targets.max() >= size:
            raise IndexError("a target is past the last cell")
        target = cython.cast(pointer[Py_ssize_t], address(targets))
        weights = weights if weights is None else _checked(weights, float, self.size)
        counts = counts if counts is None else _checked(counts, float, self.size)
        weight = cython.cast(p_double, cython.NULL if weights is None else address(weights))
        count = cython.cast(p_double, cython.NULL if counts is None else address(counts))
        for i in range(self.size):
            cell = self.table.cell(i)
            own = _mean_of(layout, cell, WEIGHT)
            if target[i] < 0 or not own or (weight and not weight[i] > 0):
                continue
            pool = pools.table.cell(target[i])
            if not cells.merge(layout, aside if weight else pool, cell):
                raise MemoryError
            if weight:
                _rescale(layout, aside, own, weight[i])
                if count:
                    _recount(layout, aside, count[i] / _mean_of(layout, cell, COUNT))
                cells.move(layout, pool, aside)
                cells.clear(layout, aside)
        return pools

    def read(self) -> Any:
        """The formulas' values, by cell, output and formula."""
        readings = np.empty((self.size, self.layout.reading_width))
        out = cython.cast(p_double, address(readings))
        for i in range(self.size):
            self.table.read(i, out + i * self.layout.reading_width)
        return readings[:, 1:].reshape(self.size, self.layout.lanes, self.layout.result_count)

    def read_nudged(self, pools: Cells, targets: Any) -> Any:
        """As `read`, for each cell's target among the pools, with a `NUDGE` of the cell added."""
        targets = _checked(targets, np.intp, self.size)
        if self.size and not 0 <= targets.min() <= targets.max() < pools.size:
            raise IndexError("a target is not among the pools")
        target = cython.cast(pointer[Py_ssize_t], address(targets))
        layout, scratch = self.layout, new_scratch(self.table.scratch.kernel)
        values = np.empty((self.size, layout.lanes, layout.result_count))
        out = cython.cast(p_double, address(values))
        sums, spare = layout[0], np.zeros(1 + 2 * layout.lane_width)
        sums.lanes, sums.sketches.count = 1, 0  # so that quantiles are read as they are set here
        nudged = cython.cast(p_double, address(spare))
        quantiles = bytearray(cython.sizeof(Quantile) * layout.load_count)
        quantile = cython.cast(pointer[Quantile], address(quantiles))
        for number in range(layout.lanes):
            at = 1 + number * layout.lane_width
            for i in range(self.size):
                base, lane = pools.table.cell(target[i]) + at, self.table.cell(i) + at
                if not i or target[i] != target[i - 1]:
                    for j in range(layout.load_count if layout.sketches.count else 0):
                        if layout.loads[j].access == Access.QUANTILE:
                            _find(quantile + j, base, layout.loads + j, scratch)
                _nudge(cython.address(sums), nudged + 1, base, lane)
                for j in range(layout.load_count if layout.sketches.count else 0):
                    load = layout.loads + j
                    if load.access == Access.QUANTILE:
                        scratch.formulas[load.out] = _nudged_quantile(quantile + j, lane, load)
                cells.read(cython.address(sums), nudged, scratch.formulas, scratch.reading)
                results = out + (i * layout.lanes + number) * layout.result_count
                memcpy(results, scratch.reading + 1, 8 * layout.result_count)
        return values


def _checked(values: Any, kind: Any, size: int) -> Any:
    return np.ascontiguousarray(np.broadcast_to(values, size), kind)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _mean_of(layout: pointer[Layout], cell: p_double, field: Py_ssize_t) -> double:
    """Over the lanes, which differ only where some outputs of a row were invalid."""
    total: double = 0.0
    for i in range(layout.lanes):
        total += cell[1 + i * layout.lane_width + field] / layout.lanes
    return total


@cython.cfunc
@cython.exceptval(check=False)
def _rescale(layout: pointer[Layout], cell: p_double, old: double, new: double) -> void:
    """By a factor that need not itself be within the range of doubles."""
    up, down = cython.declare(cython.int), cython.declare(cython.int)
    if new != old:
        factor = frexp(new, cython.address(up)) / frexp(old, cython.address(down))
        cells.scale(layout, cell, factor, up - down)


@cython.cfunc
@cython.exceptval(check=False)
def _recount(layout: pointer[Layout], cell: p_double, factor: double) -> void:
    for i in range(layout.lanes):
        cell[1 + i * layout.lane_width + COUNT] *= factor


@cython.cfunc
@cython.exceptval(check=False)
def _nudge(sums: pointer[Layout], out: p_double, base: p_double, lane: p_double) -> void:
    """Write the base with a little of the lane. `out` has room for two lanes."""
    little = out + sums.lane_width
    memcpy(out, base, 8 * sums.lane_width)
    if lane[WEIGHT]:
        memcpy(little, lane, 8 * sums.lane_width)
        lanes.scale(sums, little, NUDGE_SHARE * base[WEIGHT] / lane[WEIGHT], 0)
        lanes.merge(sums, out, little)
        out[COUNT] = base[COUNT]


@cython.cfunc
def _settled(word: p_double) -> pointer[pointer[Segment]]:
    home = sketch.at(word)
    if not sketch.settle(home):
        raise MemoryError
    return home


@cython.cfunc
def _find(found: pointer[Quantile], lane: p_double, load: pointer[Load], scratch: Scratch) -> void:
    """A quantile moves in steps, so its slope is taken across a fifth of the rows."""
    bins, q = _settled(lane + load.at)[0], scratch.formulas[load.quantile]
    scan = cython.declare(Scan)
    scan.bins = cython.NULL
    low, high = max(q - 0.1, q / 2), min(q + 0.1, (q + 1) / 2)
    least = sketch.quantile(cython.address(scan), bins, load.dropped_bits, low)
    found.value = sketch.quantile(cython.address(scan), bins, load.dropped_bits, q)
    most = sketch.quantile(cython.address(scan), bins, load.dropped_bits, high)
    found.slope = ((most - least) or abs(found.value) or 1.0) / (high - low)
    sketch.encode(cython.address(found.value), load.dropped_bits, 1, cython.address(found.code))
    found.share = _share_below(lane, load, found.code)


@cython.cfunc
def _nudged_quantile(whole: pointer[Quantile], lane: p_double, load: pointer[Load]) -> double:
    lack = whole.share - _share_below(lane, load, whole.code) if lane[WEIGHT] else 0.0
    return whole.value + NUDGE_SHARE * lack * whole.slope


@cython.cfunc
def _share_below(lane: p_double, load: pointer[Load], code: cython.int) -> double:
    """The bin with this code counts half."""
    bins, total = _settled(lane + load.at)[0], cython.cast(double, 0.0)
    for i in range(bins.size if bins else 0):
        if bins.codes[i] <= code:
            total += bins.weights[2 * i] * (0.5 if bins.codes[i] == code else 1.0)
    return total / lane[WEIGHT]
