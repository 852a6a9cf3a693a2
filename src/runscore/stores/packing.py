"""Cells as stored state: an array for each statistic, under the statistic's label."""

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, bint, double, p_double, pointer, void
from cython.cimports.libc.math import isfinite
from cython.cimports.libc.stdint import int64_t
from cython.cimports.libc.string import memcpy
from cython.cimports.runscore.kernels import sketch
from cython.cimports.runscore.kernels.cells import sketch_in
from cython.cimports.runscore.kernels.definitions import COUNT, WEIGHT, Layout
from cython.cimports.runscore.kernels.kernel import Kernel
from cython.cimports.runscore.support.memory import Buffer, address

from runscore.stores.fields import Fields, require, require_rising

LONGEST_LIST = cython.declare(Py_ssize_t, 16)  # a short list pickles several times sooner


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _lane(layout: pointer[Layout], cells: p_double, number: Py_ssize_t) -> p_double:
    """The lanes of all the cells, in turn."""
    return cells + 1 + number // layout.lanes + number * layout.lane_width


@cython.cfunc
def _gather(
    layout: pointer[Layout], start: p_double, slots: list[int], lanes: Py_ssize_t, width: Py_ssize_t
) -> Any:
    """`width` doubles of each lane of the slots, from the first slot's first at `start`."""
    values = np.empty(len(slots) * lanes * width)
    out = cython.cast(p_double, address(values))
    for slot in slots:
        for lane in range(lanes):
            source = start + cython.cast(Py_ssize_t, slot) * layout.width + lane * layout.lane_width
            for i in range(width):
                out[i] = source[i]
            out += width
    return values


def pack(kernel: Kernel, cells: p_double, slots: list) -> dict:  # type: ignore[type-arg]
    layout = cython.address(kernel.layout)
    for slot in slots if layout.sketches.count else ():
        for i in range(layout.lanes * layout.sketches.count):
            cell = cells + cython.cast(Py_ssize_t, slot) * layout.width
            if not sketch.settle(sketch_in(layout, cell, i)):
                raise MemoryError
    state = {
        "rows": _gather(layout, cells, slots, 1, 1).astype(np.int64),
        "count": _gather(layout, cells + 1 + COUNT, slots, layout.lanes, 1).astype(np.int64),
    }
    for label, at, width, _, dropped_bits in kernel.lowering.fields:
        words = _gather(layout, cells + 1 + cython.cast(Py_ssize_t, at), slots, layout.lanes, width)
        state[label] = words if dropped_bits is None else _pack_sketches(words)
    for label, values in state.items() if len(slots) * layout.lanes <= LONGEST_LIST else ():
        if type(values) is not dict and isfinite(sum(listed := values.tolist())):
            state[label] = listed
    return state


@cython.cfunc
def _pack_sketches(words: Any) -> dict[str, Any]:
    homes, lengths = (
        sketch.at(cython.cast(p_double, address(words))),
        np.zeros(len(words), np.int64),
    )
    length = cython.cast(pointer[int64_t], address(lengths))
    for i in range(len(words)):
        length[i] = homes[i].size if homes[i] else 0
    codes, weights = np.empty(lengths.sum(), np.intc), np.empty(2 * lengths.sum())
    code, weight = (
        cython.cast(cython.p_int, address(codes)),
        cython.cast(p_double, address(weights)),
    )
    for i in range(len(words)):
        if length[i]:
            memcpy(code, homes[i].codes, 4 * length[i])
            memcpy(weight, homes[i].weights, 16 * length[i])
            code, weight = code + length[i], weight + 2 * length[i]
    return {"lengths": lengths, "codes": codes, "weights": weights}


def unpack(kernel: Kernel, state: Any, count: Py_ssize_t, cells: Buffer) -> void:
    """Fill the first `count` cells, refusing what no real state could hold."""
    layout, columns = cython.address(kernel.layout), kernel.lowering.fields
    fields, lanes = (
        Fields(state, "rows", "count", *[each[0] for each in columns]),
        count * layout.lanes,
    )
    rows, counts = fields.integers("rows", count), fields.integers("count", lanes)
    row, taken = (
        cython.cast(pointer[int64_t], address(rows)),
        cython.cast(pointer[int64_t], address(counts)),
    )
    cells.at(max(0, count - 1))
    first = cython.cast(p_double, cells.data)
    for i in range(count):
        first[i * layout.width] = row[i]
    for i in range(lanes):
        _lane(layout, first, i)[COUNT] = taken[i]
        if taken[i] > row[i // layout.lanes]:
            require(False, "a count exceeds the number of rows")
    at: Py_ssize_t
    width: Py_ssize_t
    is_signless: bint
    for label, at, width, is_signless, dropped_bits in columns:
        if dropped_bits is not None:
            _unpack_sketches(layout, first, at, fields[label], counts, is_signless, dropped_bits)
            continue
        values = fields.floats(label, lanes * width)
        value = cython.cast(p_double, address(values))
        for i in range(lanes):
            memcpy(_lane(layout, first, i) + at, value, 8 * width)
            for j in range(width // 2):
                if not _is_pair(value + 2 * j):
                    require(False, f"{label!r} has a low part too large for its high part")
            if is_signless and value[0] < 0:
                require(False, f"{label!r} is negative")
            if at == WEIGHT and (value[0] > 0) != (taken[i] > 0):
                require(False, "rows and weights do not go together")
            for j in range(0 if taken[i] else width):
                require(not value[j], "a state without rows has sums")
            value += width


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _is_pair(pair: p_double) -> bint:
    total: double = pair[0] + pair[1]
    return total == pair[0] or not isfinite(pair[0])


@cython.cfunc
def _unpack_sketches(
    layout: pointer[Layout],
    cells: p_double,
    at: Py_ssize_t,
    state: Any,
    counts: Any,
    is_signless: bint,
    dropped_bits: int,
) -> void:
    fields = Fields(state, "lengths", "codes", "weights")
    lengths = fields.integers("lengths", len(counts), high=2**31)
    require(((lengths > 0) == (counts > 0)).all(), "rows and sketches do not go together")
    largest = 2 ** (64 - dropped_bits) - 1
    codes = fields.integers("codes", int(lengths.sum()), 0 if is_signless else -largest, largest)
    require_rising(codes, lengths, "codes")
    codes, weights = codes.astype(np.intc), fields.floats("weights", 2 * len(codes))
    require((weights[::2] >= 0).all(), "a sketch has a negative weight")
    code, weight = (
        cython.cast(cython.p_int, address(codes)),
        cython.cast(p_double, address(weights)),
    )
    for i in range(len(codes)):
        if not _is_pair(weight + 2 * i):
            require(False, "a sketch's weight is no pair")
    length = cython.cast(pointer[int64_t], address(lengths))
    for i in range(len(lengths)):
        heaviest: double = 0.0
        for j in range(length[i]):
            heaviest = max(heaviest, weight[2 * j])
        if length[i] and not heaviest:
            require(False, "a sketch has no weight")
        home = sketch.at(_lane(layout, cells, i) + at)
        if length[i] and not sketch.add_bins(home, code, weight, length[i]):
            raise MemoryError
        code, weight = code + length[i], weight + 2 * length[i]
