"""Reads any store as it takes a batch, row by row."""

from typing import Any

import cython
from cython import Py_ssize_t, p_char, p_double
from cython.cimports.cpython.exc import PyErr_CheckSignals
from cython.cimports.runscore.statistics.batch import Batch
from cython.cimports.runscore.statistics.definitions import Row
from cython.cimports.runscore.statistics.store import Store
from cython.cimports.runscore.support.memory import address


def step(store: Store, batch: Batch, slots: Any, every: Py_ssize_t, kept: Any, out: Any) -> None:
    """Add checked rows to a private store, reading into `out` after each `every` of those given.

    `kept` marks which of the rows given the batch holds, or is None for all. `slots` has the slot
    of each of the batch's keys and, last, the slot to read after a row that was not kept.
    """
    slot_of, reading = (
        cython.cast(cython.p_int, address(slots)),
        cython.cast(p_double, address(out)),
    )
    is_kept = cython.cast(p_char, cython.NULL if kept is None else address(kept))
    row = cython.declare(Row)
    done: Py_ssize_t = 0
    slot: Py_ssize_t = 0
    if batch.rows:
        store.expect_blocks(batch.blocks != cython.NULL)
    for i in range(len(out)):
        for given in range(i * every, (i + 1) * every):
            if not given & 0xFFFF:
                PyErr_CheckSignals()
            if not is_kept or is_kept[given]:
                batch.load_row(done, cython.address(row))
                slot, done = slot_of[batch.slots[done]], done + 1
                store.add(slot, cython.address(row))
            else:
                slot = slot_of[len(slots) - 1]
        store.read(slot, reading + i * store.reading_width)
