"""A hash index that numbers (parent, code) pairs 0, 1, 2, ... in the order first seen."""

import cython
from cython import Py_ssize_t, bint, pointer, void
from cython.cimports.libc.stdint import int64_t, uint64_t
from cython.cimports.libc.stdlib import calloc, free
from cython.cimports.runscore.support.structs import Entry, Index


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _probe(index: pointer[Index], parent: cython.int, code: int64_t) -> pointer[Entry]:
    """The pair's entry, or the empty one where it belongs."""
    # Fibonacci hashing spreads evenly spaced codes, the common case, with hardly a collision.
    golden: uint64_t = 0x9E3779B97F4A7C15
    odd: uint64_t = 0xD6E8FEB86659FD93
    mixed: uint64_t = cython.cast(uint64_t, code) + cython.cast(uint64_t, parent) * odd
    mixed = ((mixed ^ (mixed >> 32)) * golden) >> index.shift
    while True:
        entry = index.entries + (mixed & (index.capacity - 1))
        if (entry.code == code and entry.parent == parent) or not entry.rank:
            return entry
        mixed += 1


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _grow(index: pointer[Index]) -> bint:
    doublings: cython.int = 3 if not index.capacity else 2 if index.capacity < 4096 else 1
    capacity: Py_ssize_t = max(1, index.capacity) << doublings
    entries = cython.cast(pointer[Entry], calloc(capacity, cython.sizeof(Entry)))
    if not entries:
        return False
    old, old_capacity = index.entries, index.capacity
    index.entries, index.capacity = entries, capacity
    index.shift = (index.shift if old else 64) - doublings
    for i in range(old_capacity):
        if old[i].rank:
            _probe(index, old[i].parent, old[i].code)[0] = old[i]
    free(old)
    return True


def find(index: pointer[Index], parent: cython.int, code: int64_t) -> Py_ssize_t:
    """The pair's number, or -1."""
    return _probe(index, parent, code).rank - 1 if index.size else -1


def find_all(index: pointer[Index], codes: pointer[int64_t], n: Py_ssize_t) -> Py_ssize_t:
    """Replace codes of parent 0 with their numbers, up to the first unknown; return how many."""
    local = index[0]  # which the writes below cannot be taken to change
    for i in range(n if local.size else 0):
        rank = _probe(cython.address(local), 0, codes[i]).rank
        if not rank:
            return i
        codes[i] = rank - 1
    return n if local.size else 0


def intern(index: pointer[Index], parent: cython.int, code: int64_t) -> Py_ssize_t:
    """The pair's number, the next free one if it is new; -1 if memory ran out."""
    # A small index is kept emptier, since a collision costs more than its memory.
    if index.size * (4 if index.size < 4096 else 2) >= index.capacity and not _grow(index):
        return -1
    entry = _probe(index, parent, code)
    if not entry.rank:
        index.size += 1
        entry.code, entry.parent, entry.rank = code, parent, index.size
    return entry.rank - 1


def truncate(index: pointer[Index], size: Py_ssize_t) -> void:
    """Forget the pairs numbered `size` and above."""
    # Lifting and replacing each entry, starting after a gap, keeps every probe chain whole.
    gap: Py_ssize_t = 0
    while gap < index.capacity and index.entries[gap].rank:
        gap += 1
    for i in range(index.capacity):
        place = index.entries + ((gap + i) & (index.capacity - 1))
        lifted = place[0]
        place.rank = 0
        if 0 < lifted.rank <= size:
            _probe(index, lifted.parent, lifted.code)[0] = lifted
    index.size = size


def release(index: pointer[Index]) -> void:
    free(index.entries)
    index.entries, index.capacity, index.size = cython.NULL, 0, 0
