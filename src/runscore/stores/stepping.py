"""Reads any state as it takes a batch, row by row."""

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, p_double, p_int, pointer
from cython.cimports.cpython.exc import PyErr_CheckSignals
from cython.cimports.runscore.kernels import chunks, passes
from cython.cimports.runscore.kernels.batch import Batch
from cython.cimports.runscore.kernels.parcels import blank_parcel
from cython.cimports.runscore.stores.state import State
from cython.cimports.runscore.support.memory import address

COPIED_ROWS = cython.declare(Py_ssize_t, 256)


def screen(batch: Batch) -> Any:
    """Find the batch's invalid rows. Returns whether each row counts, or None if all do."""
    passes.screen(batch)
    rows = batch.rows.count
    return None if batch.kept == rows else ~np.frombuffer(batch.dropped.data[:rows], bool)


def step(state: State, batch: Batch, every: Py_ssize_t, readings: Any) -> None:
    """Add a screened batch to a private state, and fill in a reading after each `every` rows.

    That of a row that does not count is the whole state's or, with groups, an empty slot's.
    """
    store = state.store = state.store_for(batch.kernel)
    found, width = passes.survey(batch), store.layout.row_width
    copies, places = np.empty(COPIED_ROWS * width), np.arange(COPIED_ROWS, dtype=np.intp)
    values, out = cython.cast(p_double, address(copies)), cython.cast(p_double, address(readings))
    numbers, row = cython.cast(p_int, batch.numbers.data), blank_parcel()
    stop, wait = cython.cast(Py_ssize_t, len(readings)) * every, every
    blocks = np.array([hashes[numbered] for numbered, hashes in batch.blocks or ()], np.intc)
    names, row.rows, row.ways = cython.cast(p_int, address(blocks)), 1, len(blocks)
    for i in range(stop):
        if not i % COPIED_ROWS:
            PyErr_CheckSignals()
            in_turn = cython.cast(pointer[Py_ssize_t], address(places))
            batch.copy_rows(i, min(stop, i + COPIED_ROWS), in_turn, values)
        slot: Py_ssize_t = 0 if state.groups is None else len(state.groups.keys)
        if numbers[i] >= 0:
            place = found.each + numbers[i]
            row.values = values + i % COPIED_ROWS * width
            row.time = place.time if batch.grid is not None else batch.stamp(i)
            key = None if state.groups is None else found.labels[place.group]
            if batch.rows.times.data:
                chunks.fetch_times(cython.address(batch.rows), i, 1, cython.address(row.moment))
            for way in range(max(1, row.ways)):
                if row.ways:
                    row.way, row.block = way, names[way * batch.rows.count + i]
                if place.rows or state.patience:  # its first row may need a group or a bucket
                    place.rows, place.slot = 0, state.add_row(key, cython.address(row))
                else:
                    store.begin()
                    store.prepare(place.slot, cython.address(row))
                    store.add(place.slot, cython.address(row))
            slot = place.slot
        wait -= 1
        if not wait:
            state.store.read(slot, out)  # forgetting groups replaces the store
            out, wait = out + store.reading_width, every
