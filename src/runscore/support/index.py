"""A hash index that numbers (parent, code) pairs 0, 1, 2, ... in the order first seen."""

import cython
from cython import Py_ssize_t, bint, p_int, pointer, void
from cython.cimports.libc.stdint import INT32_MAX, int64_t, uint64_t
from cython.cimports.runscore.support.memory import grow, release
from cython.cimports.runscore.support.structs import CHUNK, Entry, Index, Memory


def _home(index: pointer[Index], parent: cython.int, code: int64_t) -> Py_ssize_t:
    """Where the search for a pair starts. Fibonacci hashing spreads evenly spaced codes well."""
    golden: uint64_t = 0x9E3779B97F4A7C15
    odd: uint64_t = 0xD6E8FEB86659FD93
    mixed: uint64_t = cython.cast(uint64_t, code) + cython.cast(uint64_t, parent) * odd
    return ((mixed ^ (mixed >> 32)) * golden) >> index.shift


def _probe(index: pointer[Index], parent: cython.int, code: int64_t) -> pointer[Entry]:
    """The pair's entry, or the empty one where it belongs."""
    position = _home(index, parent, code)
    while True:
        entry = cython.cast(pointer[Entry], index.memory.data) + (position & (index.capacity - 1))
        if (entry.code == code and entry.parent == parent) or not entry.rank:
            return entry
        position += 1


def _grow(index: pointer[Index]) -> bint:
    doublings: cython.int = 5 if not index.capacity else 2 if index.capacity < 1 << 20 else 1
    wider = Index(
        memory=Memory(base=cython.NULL, data=cython.NULL, size=0),
        capacity=max(1, index.capacity) << doublings,
        size=index.size,
        shift=(index.shift if index.capacity else 64) - doublings,
    )
    if not grow(cython.address(wider.memory), wider.capacity * cython.sizeof(Entry)):
        return False
    old = cython.cast(pointer[Entry], index.memory.data)
    for i in range(index.capacity):
        if old[i].rank:
            _probe(cython.address(wider), old[i].parent, old[i].code)[0] = old[i]
    release(cython.address(index.memory))
    index[0] = wider
    return True


def find(index: pointer[Index], parent: cython.int, code: int64_t) -> Py_ssize_t:
    """The pair's number, or -1."""
    return _probe(index, parent, code).rank - 1 if index.size else -1


def intern(index: pointer[Index], parent: cython.int, code: int64_t) -> Py_ssize_t:
    """The pair's number, the next free one if it is new; -1 if memory ran out."""
    # A small index is kept emptier, since a collision costs more than its memory.
    is_crowded: bint = index.size * (4 if 8 < index.size < 16384 else 2) >= index.capacity
    if index.size == INT32_MAX or (is_crowded and not _grow(index)):
        return -1
    entry = _probe(index, parent, code)
    if not entry.rank:
        index.size += 1
        entry.code, entry.parent, entry.rank = code, parent, index.size
    return entry.rank - 1


def _find_at_home(
    index: pointer[Index],
    parents: p_int,
    codes: pointer[int64_t],
    n: Py_ssize_t,
    numbers: p_int,
    missed: p_int,
) -> Py_ssize_t:
    """Number the pairs that lie at their home, and list the others. No branch waits on memory."""
    local = index[0]
    misses: Py_ssize_t = 0
    entries = cython.cast(pointer[Entry], local.memory.data)
    for i in range(n):
        parent, code = parents[i] if parents else 0, codes[i]
        entry = entries[_home(cython.address(local), parent, code)]
        numbers[i], missed[misses] = entry.rank - 1, i
        misses += (entry.code != code) | (entry.parent != parent) | (entry.rank == 0)
    return misses


def intern_all(
    index: pointer[Index], parents: p_int, codes: pointer[int64_t], n: Py_ssize_t, numbers: p_int
) -> bint:
    """`intern` for up to a chunk of pairs. NULL parents are 0. False if memory ran out."""
    if not (index.capacity or _grow(index)):
        return False
    missed = cython.declare(cython.int[CHUNK])
    if parents:
        misses = _find_at_home(index, parents, codes, n, numbers, missed)
    else:
        misses = _find_at_home(index, cython.NULL, codes, n, numbers, missed)
    for j in range(misses):
        i = missed[j]
        numbers[i] = intern(index, parents[i] if parents else 0, codes[i])
        if numbers[i] < 0:
            return False
    return True


def truncate(index: pointer[Index], size: Py_ssize_t) -> void:
    """Forget the pairs numbered `size` and above."""
    # Lifting and replacing each entry, starting after a gap, keeps every probe chain whole.
    entries, gap = cython.cast(pointer[Entry], index.memory.data), cython.cast(Py_ssize_t, 0)
    while gap < index.capacity and entries[gap].rank:
        gap += 1
    for i in range(index.capacity if size < index.size else 0):
        entry = entries + ((gap + i) & (index.capacity - 1))
        lifted = entry[0]
        entry.rank = 0
        if 0 < lifted.rank <= size:
            _probe(index, lifted.parent, lifted.code)[0] = lifted
    index.size = size
