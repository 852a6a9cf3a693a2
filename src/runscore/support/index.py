"""A hash index that numbers (parent, code) pairs 0, 1, 2, ... in the order first seen."""

import cython
from cython import Py_ssize_t, bint, p_int, pointer, void
from cython.cimports.libc.stdint import INT32_MAX, int64_t, uint64_t
from cython.cimports.runscore.support.memory import grow, release
from cython.cimports.runscore.support.structs import AHEAD, CHUNK, Entry, Index, Memory, prefetch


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
    doublings: cython.int = 5 if not index.capacity else 2 if index.capacity < 1 << 19 else 1
    wider = Index(
        memory=Memory(base=cython.NULL, data=cython.NULL, size=0),
        capacity=max(1, index.capacity) << doublings,
        size=index.size,
        detours=0,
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


def foresee(index: pointer[Index], parent: cython.int, code: int64_t) -> void:
    """Ask memory for the pair's entry, ahead of a search."""
    if index.size:
        prefetch(cython.cast(pointer[Entry], index.memory.data) + _home(index, parent, code))


def intern(index: pointer[Index], parent: cython.int, code: int64_t) -> Py_ssize_t:
    """The pair's number, the next free one if it is new; -1 if memory ran out."""
    is_crowded: bint = 2 * index.size >= index.capacity
    if index.size == INT32_MAX or (is_crowded and not _grow(index)):
        return -1
    entry = _probe(index, parent, code)
    if not entry.rank:
        index.size += 1
        entry.code, entry.parent, entry.rank = code, parent, index.size
    return entry.rank - 1


def _intern_all(
    index: pointer[Index],
    parents: p_int,
    codes: pointer[int64_t],
    n: Py_ssize_t,
    numbers: p_int,
    is_large: bint,
) -> bint:
    """Most pairs lie at their home. In a large index, that is asked for from memory early."""
    local = index[0]
    i: Py_ssize_t = 0
    while i < n:
        entries = cython.cast(pointer[Entry], local.memory.data)
        while i < n:
            if not i & 7:  # the next chunk, if the codes are a user's column
                prefetch(codes + i + CHUNK)
            if is_large and i + AHEAD < n:
                parent = parents[i + AHEAD] if parents else 0
                prefetch(entries + _home(cython.address(local), parent, codes[i + AHEAD]))
            parent, code = parents[i] if parents else 0, codes[i]
            entry = entries + _home(cython.address(local), parent, code)
            if entry.code != code or entry.parent != parent or not entry.rank:
                entry = _probe(cython.address(local), parent, code)
                local.detours += 1
                if not entry.rank:
                    break
            numbers[i], i = entry.rank - 1, i + 1
        index.detours = local.detours
        if i < n:
            numbers[i] = intern(index, parents[i] if parents else 0, codes[i])
            if numbers[i] < 0:
                return False
            local, i = index[0], i + 1
    return True


def _run_length(parents: p_int, codes: pointer[int64_t], n: Py_ssize_t) -> Py_ssize_t:
    """How many pairs at the start are equal."""
    for i in range(1, n):
        if codes[i] != codes[0] or (parents and parents[i] != parents[0]):
            return i
    return n


def intern_all(
    index: pointer[Index], parents: p_int, codes: pointer[int64_t], n: Py_ssize_t, numbers: p_int
) -> bint:
    """`intern` for up to a chunk of pairs. NULL parents are 0. False if memory ran out.

    `numbers` may be `parents`.
    """
    while n and (length := _run_length(parents, codes, n)) >= min(n, 16):  # as in sorted rows
        number = intern(index, parents[0] if parents else 0, codes[0])
        if number < 0:
            return False
        for i in range(length):
            numbers[i] = number
        parents += length if parents else 0
        codes, numbers, n = codes + length, numbers + length, n - length
    # An index is made emptier once its collisions have cost more than that will.
    is_worth_it: bint = index.detours > index.capacity and index.capacity < 32 * index.size
    if (not index.capacity or (is_worth_it and index.capacity < 1 << 19)) and not _grow(index):
        return False
    if index.size > 8192:
        return _intern_all(index, parents, codes, n, numbers, True)
    if parents:
        return _intern_all(index, parents, codes, n, numbers, False)
    return _intern_all(index, cython.NULL, codes, n, numbers, False)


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
