"""The reading of a slot's blocks: a *record* of all the rows, then one without each block.

A block's record has a mark in place of its count, which tells the way that it belongs to.
The mark of a named block also has a fraction: the middle of its span of hashes, over 2^32.
That of a run has a half if it goes on with the burst of the run before.
"""

import cython
from cython import Py_ssize_t, bint, double, p_double, pointer
from cython.cimports.libc.math import NAN, ldexp, sqrt
from cython.cimports.libc.string import memcpy, memset
from cython.cimports.runscore.kernels import cells, sketch
from cython.cimports.runscore.kernels.definitions import (
    BLOCKS,
    COUNT,
    WEIGHT,
    Access,
    Load,
    Scan,
    Segment,
)
from cython.cimports.runscore.kernels.kernel import Scratch
from cython.cimports.runscore.stores.records import NO_BLOCK, RUN
from cython.cimports.runscore.stores.spans import Series, starts_span
from cython.cimports.runscore.stores.store import Table, new_table
from cython.cimports.runscore.support.memory import new_buffer


@cython.cclass
class Recorder:
    """`sums` is the layout without its sketches, which only the `whole` slot's cell merges."""

    def __init__(self, scratch: Scratch) -> None:
        self.scratch, self.sums = scratch, cython.address(scratch.kernel.unsketched)
        self.whole, self.folds = new_table(scratch), new_buffer(8 * scratch.layout.width)

    def read(
        self, table: Table, series: pointer[Series], ways: cython.int, out: p_double
    ) -> cython.int:
        layout, width = self.scratch.layout, self.sums.reading_width
        if layout.sketches.count:
            self.whole.clear(0)
            for i in range(series.length):
                self.whole.merge(0, table, series.pieces[i].cell)
        record = out + width
        for way in range(max(1, ways)):
            own = series + way
            self.leave_out(table, own, cython.NULL if way else out, record)
            if layout.sketches.count:
                self.whole.read(0, out)
            for column in range(width - 1 if layout.sketches.count else 0):
                for i in range(layout.load_count):
                    load = layout.loads + i
                    is_shown: bint = load.out == layout.results[column % layout.result_count]
                    if load.access != Access.QUANTILE or not is_shown:
                        continue
                    for block in range(own.length):
                        record[block * width + 1 + column] = out[1 + column]
                    lanes = layout.outputs if layout.averaged else 1
                    for lane in range(lanes):
                        lane += column // layout.result_count * lanes
                        self.move_quantile(table, own, lane, load, record + 1 + column)
            half = ldexp(0.5, min(own.shift, 31))
            for i in range(own.length):
                piece = own.pieces + i
                record[0] = way + 1 + (piece.position + half) / 2.0**32 if ways else RUN
                if not (own.spans or starts_span(piece.moment, piece.position, own.shift)):
                    record[0] -= 0.5
                record += width
        while record < out + (BLOCKS + 1) * width:
            record[0] = NO_BLOCK
            record += width
        return 0

    def leave_out(
        self, table: Table, series: pointer[Series], total: p_double, out: p_double
    ) -> cython.int:
        """Write the record without each block, and perhaps the total. Nothing is subtracted."""
        sums, registers, n = self.sums, self.scratch.formulas, series.length
        self.folds.at(n + 1)
        after, size = cython.cast(p_double, self.folds.data), 8 * sums.width
        before = after + (n + 1) * sums.width
        memset(before - sums.width, 0, 2 * size)
        for i in range(n - 1, -1, -1):  # fold i gets the blocks from i on
            fold = after + i * sums.width
            memcpy(fold, fold + sums.width, size)
            cells.move(sums, fold, table.cell(series.pieces[i].cell))
        if total:
            cells.read(sums, after, registers, total)
        for i in range(n):
            fold = after + (i + 1) * sums.width
            cells.move(sums, fold, before)
            cells.read(sums, fold, registers, out + i * sums.reading_width)
            cells.move(sums, before, table.cell(series.pieces[i].cell))
        return 0

    def move_quantile(
        self,
        table: Table,
        series: pointer[Series],
        lane: Py_ssize_t,
        load: pointer[Load],
        out: p_double,
    ) -> cython.int:
        """Add to each block's record how far one lane's quantile moves without the block.

        The jackknife fails on a quantile itself, but not on the share of the weight below it.
        As in Woodruff's interval, the sketch tells how far the quantile moves with that share.
        """
        layout, at, scan = (
            self.scratch.layout,
            1 + lane * self.sums.lane_width,
            cython.declare(Scan),
        )
        whole, q = self.whole.cell(0) + at, self.scratch.formulas[load.quantile]
        bins, scan.bins = sketch.at(whole + load.at)[0], cython.NULL
        value = sketch.quantile(cython.address(scan), bins, load.dropped_bits, q)
        reach = 2 * sqrt(q * (1 - q) / whole[COUNT])
        # Where values repeat, what matters is the share at the edge that the quantile may cross.
        is_rising: bint = _step(bins, load, q, reach) > -_step(bins, load, q, -reach)
        code, moves = cython.cast(cython.int, 0), cython.declare(double[BLOCKS])
        sketch.encode(cython.address(value), load.dropped_bits, 1, cython.address(code))
        share, variance = _weight_below(bins, code + is_rising) / whole[WEIGHT], 0.0
        for i in range(series.length):
            own = table.cell(series.pieces[i].cell) + at
            if not sketch.settle(sketch.at(own + load.at)):
                raise MemoryError
            excess = _weight_below(sketch.at(own + load.at)[0], code + is_rising)
            excess -= share * own[WEIGHT]
            moves[i] = excess / (whole[WEIGHT] - own[WEIGHT])
            variance += moves[i] * excess / whole[WEIGHT]
        reach = max(reach, 2 * sqrt(variance))
        slope = max(_step(bins, load, q, reach), -_step(bins, load, q, -reach)) / reach
        if not 0 < q - reach < q + reach < 1:  # too few rows lie beyond it
            slope = NAN
        for i in range(series.length):
            move = moves[i] * slope / (layout.outputs if layout.averaged else 1)
            out[i * layout.reading_width] += move
        return 0


@cython.cfunc
@cython.exceptval(check=False)
def _step(bins: pointer[Segment], load: pointer[Load], q: double, reach: double) -> double:
    """How far the quantile at q + reach lies above that at q."""
    scan = cython.declare(Scan)
    scan.bins = cython.NULL
    start = sketch.quantile(cython.address(scan), bins, load.dropped_bits, q)
    return sketch.quantile(cython.address(scan), bins, load.dropped_bits, q + reach) - start


@cython.cfunc
@cython.exceptval(check=False)
def _weight_below(bins: pointer[Segment], code: cython.int) -> double:
    total: double = 0.0
    for i in range(bins.size if bins else 0):
        if bins.codes[i] >= code:
            break
        total += bins.weights[2 * i]
    return total
