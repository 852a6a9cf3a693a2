"""A cell: the flat run of doubles that sums up some rows, with a lane for each model and output.

Zeroed memory is an empty cell. Functions that return a truth value return false when a sketch
ran out of memory.
"""

import cython
from cython import Py_ssize_t, bint, double, p_double, pointer, void
from cython.cimports.libc.float import DBL_MIN
from cython.cimports.libc.math import NAN
from cython.cimports.libc.string import memset
from cython.cimports.runscore.kernels import lanes, loops, sketch
from cython.cimports.runscore.kernels.definitions import (
    COUNT,
    WEIGHT,
    Access,
    Layout,
    Scan,
    Segment,
)


def sketch_in(
    layout: pointer[Layout], cell: p_double, number: Py_ssize_t
) -> pointer[pointer[Segment]]:
    """One of the cell's `lanes * sketches.count` sketches."""
    lane = cell + 1 + number // layout.sketches.count * layout.lane_width
    return sketch.at(lane + layout.sketches.each[number % layout.sketches.count].at)


def accepts(layout: pointer[Layout], row: p_double, registers: p_double) -> bint:
    """Whether a row counts in every lane."""
    weight = row[layout.row_width - 1]
    for lane in range(layout.lanes):
        if not loops.evaluate_row(
            layout, layout.domain_steps, row + lane * layout.columns, weight, registers
        ):
            return False
    return True


def _reserve(layout: pointer[Layout], cell: p_double) -> bint:
    for i in range(layout.lanes * layout.sketches.count):
        if not sketch.reserve(sketch_in(layout, cell, i), 1, True, 0):
            return False
    return True


def _bin(layout: pointer[Layout], lane: p_double, terms: p_double, weight: double) -> void:
    code: cython.int = 0
    for i in range(layout.sketches.count):
        kept = layout.sketches.each + i
        sketch.encode(terms + kept.term, kept.setting, 1, cython.address(code))
        sketch.append(sketch.at(lane + kept.at), cython.address(code), cython.address(weight), 1, 0)


def add(layout: pointer[Layout], cell: p_double, row: p_double, registers: p_double) -> bint:
    """Add a row, or change nothing. A lane in which it does not count is left out."""
    if not _reserve(layout, cell):
        return False
    weight, steps = row[layout.row_width - 1], layout.terms.length
    cell[0] += 1.0
    for i in range(layout.lanes):
        lane = cell + 1 + i * layout.lane_width
        if loops.evaluate_row(layout, steps, row + i * layout.columns, weight, registers):
            lanes.add(layout, lane, registers, weight)
            _bin(layout, lane, registers, weight)
    return True


def bin_row(
    layout: pointer[Layout], cell: p_double, row: p_double, registers: p_double, sign: double
) -> bint:
    """`add` to the sketches alone. A `sign` of −1 takes back a row, if weights are whole."""
    if not _reserve(layout, cell):
        return False
    weight, steps = row[layout.row_width - 1], layout.terms.length
    for i in range(layout.lanes):
        if loops.evaluate_row(layout, steps, row + i * layout.columns, weight, registers):
            _bin(layout, cell + 1 + i * layout.lane_width, registers, sign * weight)
    return True


def _merge_lanes(layout: pointer[Layout], cell: p_double, other: p_double) -> void:
    cell[0] += other[0]
    for i in range(layout.lanes):
        at = 1 + i * layout.lane_width
        lanes.merge(layout, cell + at, other + at)


def move(layout: pointer[Layout], cell: p_double, other: p_double) -> void:
    """Merge in another cell, and take its sketches from it. This cannot fail."""
    _merge_lanes(layout, cell, other)
    for i in range(layout.lanes * layout.sketches.count):
        sketch.move(sketch_in(layout, cell, i), sketch_in(layout, other, i), 0)


def merge(layout: pointer[Layout], cell: p_double, other: p_double) -> bint:
    """Merge in another cell, which stays as it is."""
    _merge_lanes(layout, cell, other)
    for i in range(layout.lanes * layout.sketches.count):
        if not sketch.copy(sketch_in(layout, cell, i), sketch_in(layout, other, i)):
            return False
    return True


def scale(layout: pointer[Layout], cell: p_double, factor: double, exponent: cython.int) -> void:
    """Multiply every weight by factor·2^exponent. A lane whose weight vanishes is emptied."""
    for i in range(layout.lanes):
        lane = cell + 1 + i * layout.lane_width
        lanes.scale(layout, lane, factor, exponent)
        for j in range(layout.sketches.count):
            home = sketch.at(lane + layout.sketches.each[j].at)
            sketch.scale(home[0], factor, exponent)
            if lane[WEIGHT] < DBL_MIN:
                sketch.discard(home)
        if lane[WEIGHT] < DBL_MIN:
            memset(lane, 0, 8 * layout.lane_width)


def clear(layout: pointer[Layout], cell: p_double) -> void:
    for i in range(layout.lanes * layout.sketches.count):
        sketch.discard(sketch_in(layout, cell, i))
    memset(cell, 0, 8 * layout.width)


def _load_quantiles(layout: pointer[Layout], lane: p_double, registers: p_double) -> bint:
    scan = cython.declare(Scan)
    scan.bins = cython.NULL
    for i in range(layout.load_count):
        load = layout.loads + i
        if load.access == Access.QUANTILE:
            home, q = sketch.at(lane + load.at), registers[load.quantile]
            if not sketch.settle(home):
                return False
            registers[load.out] = sketch.quantile(
                cython.address(scan), home[0], load.dropped_bits, q
            )
    return True


def _evaluate(layout: pointer[Layout], lane: p_double, registers: p_double) -> bint:
    if layout.sketches.count and not _load_quantiles(layout, lane, registers):
        return False
    for i in range(layout.load_count):
        load = layout.loads + i
        if load.access == Access.PER_WEIGHT:
            registers[load.out] = lane[load.at] / lane[WEIGHT]
        elif load.access != Access.QUANTILE:
            registers[load.out] = (
                lane[load.at] if lane[COUNT] or load.access == Access.AS_KEPT else NAN
            )
    if layout.formulas.length:
        loops.run_once(layout.formulas.steps, layout.formulas.length, registers)
    return True


def read(layout: pointer[Layout], cell: p_double, registers: p_double, out: p_double) -> bint:
    """Write the number of rows, then each formula's value for each lane, or each model's mean."""
    out[0] = cell[0]
    if layout.averaged:
        return _read_means(layout, cell + 1, registers, out + 1)
    if layout.lanes == 1:  # the usual case is spared the loop
        return _read_lane(layout, cell + 1, registers, out + 1)
    for i in range(layout.lanes):
        lane, own = cell + 1 + i * layout.lane_width, out + 1 + i * layout.result_count
        if not _read_lane(layout, lane, registers, own):
            return False
    return True


def _read_lane(layout: pointer[Layout], lane: p_double, registers: p_double, out: p_double) -> bint:
    if not _evaluate(layout, lane, registers):
        return False
    for i in range(layout.result_count):
        out[i] = registers[layout.results[i]]
    return True


def _read_means(
    layout: pointer[Layout], lane: p_double, registers: p_double, out: p_double
) -> bint:
    results = layout.result_count
    totals = registers + layout.formulas.size
    for model in range(layout.models):
        memset(totals, 0, 16 * results)
        whole = 0.0
        for output in range(layout.outputs):
            if not _evaluate(layout, lane, registers):
                return False
            weight = layout.output_weights[output]
            whole += weight
            for j in range(results if weight else 0):  # an output of weight 0 may be undefined
                lanes.accumulate(totals + 2 * j, weight * registers[layout.results[j]], 0.0)
            lane += layout.lane_width
        for j in range(results):
            out[model * results + j] = totals[2 * j] / whole
    return True
