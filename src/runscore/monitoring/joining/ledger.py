"""The ids that a monitor holds, to be found by id and to leave in order of time.

Entries are numbered by slots from 1; 0 means none. Only `widen` runs Python code, so the GIL
makes every other method atomic.

A plain prediction or label lies in its entry, beside its key. Anything more goes in `details`:
the guesses of a waiting id, the outputs of a waiting label, or for a matched id
(y_true, the label's time, *guesses).
"""

import secrets
from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, bint, double, p_int, pointer, void
from cython.cimports.cpython.list import PyList_GET_ITEM
from cython.cimports.cpython.object import PyObject
from cython.cimports.libc.stdint import INT32_MAX, int64_t, uint32_t, uint64_t
from cython.cimports.runscore.monitoring.joining.ledger import FREE, MATCHED, PREDICTION, Bin, Entry
from cython.cimports.runscore.support.capi import PyObject_GC_UnTrack
from cython.cimports.runscore.support.memory import Buffer, address, new_buffer
from cython.cimports.runscore.support.structs import prefetch

_LOOK_AHEAD = cython.declare(cython.int, 16)
_RESTART = cython.declare(cython.int, 61)  # entries, on average, until a scout is set anew
ENTRY = np.dtype(
    [
        *[("time", "i8"), ("serial", "i8"), ("value", "f8"), ("weight", "f8")],
        *[("tag", "u4"), ("side", "intc"), ("bytes", "intc")],
        *[("before", "intc"), ("after", "intc"), ("more_bytes", "intc")],
    ]
)
_SLOT_BYTES = cython.declare(cython.int, 120)  # an entry, its places in the lists, and its bins


@cython.no_gc
@cython.cclass
class Guess:
    """A prediction with a model's name, or with more than one number. It never changes."""

    def __init__(
        self,
        y_pred: Any,
        time: int,
        weight: float,
        key: Any,
        model: str | None,
        is_shadow: bool,
        inputs: dict[str, Any] | None,
    ) -> None:
        self.y_pred, self.time, self.weight, self.key = y_pred, time, weight, key
        self.model, self.is_shadow, self.inputs = model, is_shadow, inputs

    def value(self, name: str) -> object:
        if name == "y_pred":
            return self.y_pred
        return None if self.inputs is None else self.inputs.get(name)


def new_guess(y_pred: object, time: int64_t, weight: double, key: object) -> Guess:
    guess: Guess = Guess.__new__(Guess)
    guess.y_pred, guess.time, guess.weight, guess.key = y_pred, time, weight, key
    return guess


@cython.cfunc
def _bytes_of(held: Any) -> Py_ssize_t:
    """About what CPython takes for it. Text counts as if its characters were one byte each."""
    if type(held) is str:
        return 56 + len(cython.cast(str, held))
    total: Py_ssize_t = 0 if held is None else 32
    if type(held) is tuple:
        for part in cython.cast(tuple, held):
            total += 16 + _bytes_of(part)
    elif type(held) is Guess:
        guess = cython.cast(Guess, held)
        total += 56 + _bytes_of(guess.y_pred) + _bytes_of(guess.key)
        if guess.inputs is not None:
            total += 120 + _bytes_of(tuple(guess.inputs.values()))
    return total


@cython.cclass
class Queue:
    """Entries by time: a linked list of those that came in order, and a heap of the others."""

    def __init__(self, entries: Buffer) -> None:
        self.entries, self.heap = entries, new_buffer(cython.sizeof(cython.int))
        self.head = self.tail = self.scout = self.heaped = self.size = self.rows = self.bytes = 0

    def entry(self, slot: cython.int) -> pointer[Entry]:
        return cython.cast(pointer[Entry], self.entries.data) + slot

    def earlier(self, slot: cython.int, other: cython.int) -> bint:
        a, b = self.entry(slot), self.entry(other)
        return a.time < b.time or (a.time == b.time and a.serial < b.serial)

    def first(self) -> cython.int:
        if not self.heaped:
            return self.head
        top = cython.cast(p_int, self.heap.data)[1]
        return self.head if self.head and self.earlier(self.head, top) else top

    def push(self, slot: cython.int) -> cython.int:
        entry = self.entry(slot)
        if self.tail and entry.time < self.entry(self.tail).time:
            self.heap.at(self.heaped + 1)
            self.heaped += 1
            entry.before = -1
            self.sift(slot, self.heaped)
        else:
            entry.before, entry.after = self.tail, 0
            self.entry(self.tail).after = slot
            self.head, self.tail = self.head or slot, slot
        self.size += 1
        return 0

    def remove(self, slot: cython.int) -> void:
        before, after = self.entry(slot).before, self.entry(slot).after
        self.size -= 1
        if before < 0:
            last = cython.cast(p_int, self.heap.data)[self.heaped]
            self.heaped -= 1
            if last != slot:
                self.sift(last, after)
            return
        self.entry(before).after, self.entry(after).before = after, before
        if not before:
            self.head = after
        if not after:
            self.tail = before

    def sift(self, slot: cython.int, place: cython.int) -> void:
        """Fill a hole in the heap with an entry, moving the hole to where that belongs."""
        heap = cython.cast(p_int, self.heap.data)
        step: cython.int
        while True:
            step = 2 * place
            if step < self.heaped and self.earlier(heap[step + 1], heap[step]):
                step += 1
            if place > 1 and self.earlier(slot, heap[place // 2]):
                step = place // 2
            elif step > self.heaped or self.earlier(slot, heap[step]):
                break
            heap[place], self.entry(heap[step]).after = heap[step], place
            place = step
        heap[place], self.entry(slot).after = slot, place


@cython.cclass
class Ledger:
    """Rows that wait for their other half, and the ids of pairs already made.

    The index is a table with linear probing. A dict would need an object for each slot number,
    and would stop now and then to rebuild itself, since ids never cease to come and go.
    """

    def __cinit__(self) -> None:
        self.entries = new_buffer(cython.sizeof(Entry))
        self.pending, self.matched = Queue(self.entries), Queue(self.entries)
        self.ids: list[Any] = [None]
        self.keys: list[Any] = [None]
        self.details: list[Any] = [None]
        # They hold no cycles, and to walk millions of items would stall each full collection.
        for column in (self.ids, self.keys, self.details):
            PyObject_GC_UnTrack(cython.cast(pointer[PyObject], column))
        self.salt, self.mask, self.serial, self.free = secrets.randbits(64) | 1, 7, 0, 0
        self.bins: pointer[Bin] = cython.NULL
        self.entries.at(0)
        self.widen()

    def entry(self, slot: cython.int) -> pointer[Entry]:
        """The entry's address, which holds until the next `add`."""
        return cython.cast(pointer[Entry], self.entries.data) + slot

    def tag(self, id: object) -> uint32_t:
        mixed: uint64_t = cython.cast(uint64_t, hash(id)) * self.salt
        return ((mixed ^ (mixed >> 32)) * self.salt) >> 32

    def find(self, id: object, tag: uint32_t) -> cython.int:
        bins = self.bins
        place: uint32_t = tag & self.mask
        while bins[place].slot:
            if bins[place].tag == tag and self.ids[bins[place].slot] == id:
                return bins[place].slot
            place = (place + 1) & self.mask
        return 0

    def add(self, id: object, tag: uint32_t, side: cython.int, time: int64_t) -> cython.int:
        if not self.free:
            self.entries.at(len(self.ids))
            self.details.append(None)
            self.keys.append(None)
            self.ids.append(None)
            self.free = len(self.ids) - 1
        slot = self.free
        entry = self.entry(slot)
        self.free, entry.tag, self.ids[slot] = entry.after, tag, id
        entry.bytes = _SLOT_BYTES + _bytes_of(id)
        self.place(Bin(tag=tag, slot=slot))
        self.move(slot, side, time)
        return slot

    def move(self, slot: cython.int, side: cython.int, time: int64_t) -> cython.int:
        """Give an entry another side or time, and empty it."""
        entry = self.entry(slot)
        if entry.side != FREE:
            if entry.more_bytes:
                self.fill(slot, None, None)
            queue = self.queue_of(slot)
            queue.remove(slot)
            queue.rows, queue.bytes = queue.rows - 1, queue.bytes - entry.bytes
        self.serial += 1
        entry.side, entry.time, entry.serial = side, time, self.serial
        if side != FREE:
            queue = self.queue_of(slot)
            queue.push(slot)
            queue.rows, queue.bytes = queue.rows + 1, queue.bytes + entry.bytes
        return 0

    def queue_of(self, slot: cython.int) -> Queue:
        return self.matched if self.entry(slot).side == MATCHED else self.pending

    def rows_in(self, slot: cython.int) -> Py_ssize_t:
        details = self.details[slot]
        return len(details) if details is not None and self.entry(slot).side == PREDICTION else 1

    def fill(self, slot: cython.int, key: object, details: object) -> cython.int:
        """Give an entry its key and details, and bring its queue's totals up to date."""
        entry, queue = self.entry(slot), self.queue_of(slot)
        size: cython.int = min(_bytes_of(key) + _bytes_of(details), INT32_MAX)
        queue.bytes, entry.more_bytes = queue.bytes + size - entry.more_bytes, size
        queue.rows -= self.rows_in(slot)
        self.keys[slot], self.details[slot] = key, details
        queue.rows += self.rows_in(slot)
        return 0

    def drop(self, slot: cython.int) -> cython.int:
        self.move(slot, FREE, 0)
        entry, bins = self.entry(slot), self.bins
        entry.after, self.free, self.ids[slot] = self.free, slot, None
        hole: uint32_t = entry.tag & self.mask
        while bins[hole].slot != slot:
            hole = (hole + 1) & self.mask
        # Pull back each later bin whose search would otherwise stop at the hole.
        place: uint32_t = (hole + 1) & self.mask
        while bins[place].slot:
            if (place - bins[place].tag) & self.mask >= (place - hole) & self.mask:
                bins[hole], hole = bins[place], place
            place = (place + 1) & self.mask
        bins[hole].slot = 0
        return 0

    def place(self, bin: Bin) -> void:
        bins = self.bins
        place: uint32_t = bin.tag & self.mask
        while bins[place].slot:
            place = (place + 1) & self.mask
        bins[place] = bin

    def expect(self, id: object) -> cython.int:
        """Fetch the bin of an id that is about to be looked up, so that cache misses overlap."""
        if type(id) is str or type(id) is int:
            prefetch(self.bins + (self.tag(id) & self.mask))
        return 0

    def drop_first(self, queue: Queue) -> cython.int:
        """Drop the oldest entry, and fetch what the one some way behind it will need.

        `queue.scout` is only a hint: a slot that has since been reused costs no more than time.
        """
        slot = queue.first()
        if slot == queue.head:
            if not self.entry(slot).serial % _RESTART or not queue.scout:
                queue.scout = slot
                for _ in range(_LOOK_AHEAD):
                    queue.scout = queue.scout and self.entry(queue.scout).after
            scout = self.entry(queue.scout)
            prefetch(self.bins + (scout.tag & self.mask))
            prefetch(PyList_GET_ITEM(self.ids, queue.scout))
            queue.scout = scout.after
        return self.drop(slot)

    def is_crowded(self) -> bint:
        """Whether `widen` must come before the next `add`."""
        return 3 * (self.pending.size + self.matched.size) > self.mask

    def widen(self) -> cython.int:
        """Double the index. Other threads may run first, while NumPy allocates."""
        size: Py_ssize_t = self.mask + 1
        # NumPy asks for huge pages, which halve the cost of a look-up at random.
        index = np.zeros(2 * size * cython.sizeof(Bin), np.uint8)
        if size == self.mask + 1:
            old, bins = self.bins, cython.cast(pointer[Bin], address(index))
            self.bins, self.mask = bins, 2 * size - 1
            for place in range(size if old else 0):
                if old[place].slot:
                    self.place(old[place])
            self.index = index
        return 0

    def export(self) -> tuple[bytes, list[Any], list[Any], list[Any]]:
        """Copies of the entries, laid out as `ENTRY`, and of their ids, keys and details."""
        entries = self.entries.data[: len(self.ids) * cython.sizeof(Entry)]
        return entries, self.ids[:], self.keys[:], self.details[:]
