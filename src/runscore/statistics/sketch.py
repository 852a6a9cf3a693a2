"""The buckets of a quantile sketch: sparse, logarithmic and never collapsed.

This is DDSketch with its linearly interpolated logarithm, which is a float's own exponent and
leading m bits. A bucket is at most 2⁻ᵐ wide relative to its lower edge, so its middle is within
2⁻ᵐ⁻¹ of any value in it. Each edge has a bucket to itself: 0, inf and small integers are exact.
"""

import cython
from cython import Py_ssize_t, bint, double, p_double, pointer, void
from cython.cimports.libc.stdint import INT64_MAX, int64_t, uint64_t
from cython.cimports.libc.stdlib import calloc, free, realloc
from cython.cimports.libc.string import memcpy, memset
from cython.cimports.runscore.statistics.definitions import Bucket, Sketch
from cython.cimports.runscore.support import index
from cython.cimports.runscore.support.structs import Entry


def encode(
    values: p_double, dropped_bits: cython.int, n: Py_ssize_t, codes: pointer[int64_t]
) -> void:
    """Codes rise with the values: even for an edge, odd for what lies between two."""
    memcpy(codes, values, 8 * n)
    dropped: uint64_t = (cython.cast(uint64_t, 1) << dropped_bits) - 1
    for i in range(n):
        bits, sign = cython.cast(uint64_t, codes[i] & INT64_MAX), codes[i] >> 63
        code: int64_t = (bits >> dropped_bits) + ((bits + dropped) >> dropped_bits)
        codes[i] = (code ^ sign) - sign


def value_of(code: int64_t, dropped_bits: cython.int) -> double:
    bits: int64_t = (-code if code < 0 else code) << (dropped_bits - 1)
    size: double = 0.0
    memcpy(cython.address(size), cython.address(bits), 8)
    return -size if code < 0 else size


def locate(home: pointer[pointer[Sketch]], codes: pointer[int64_t], n: Py_ssize_t) -> bint:
    """Replace each code with its bucket's position, making buckets and the sketch as needed."""
    if not home[0]:
        home[0] = cython.cast(pointer[Sketch], calloc(1, cython.sizeof(Sketch)))
    sketch = home[0]
    if not sketch:
        return False
    done = index.find_all(cython.address(sketch.index), codes, n)
    while done < n:
        size = sketch.index.size
        if size == sketch.capacity:
            capacity: Py_ssize_t = max(4, 2 * size)
            grown = realloc(sketch.buckets, capacity * cython.sizeof(Bucket))
            if not grown:
                return False
            sketch.buckets, sketch.capacity = cython.cast(pointer[Bucket], grown), capacity
        if index.intern(cython.address(sketch.index), 0, codes[done]) < 0:
            return False
        bucket = sketch.buckets + size
        bucket.code, bucket.weight[0], bucket.weight[1] = codes[done], 0.0, 0.0
        done += index.find_all(cython.address(sketch.index), codes + done, n - done)
    return True


def weight_of(home: pointer[pointer[Sketch]], code: int64_t) -> p_double:
    """One bucket's weight; NULL if memory ran out."""
    if not locate(home, cython.address(code), 1):
        return cython.NULL
    return home[0].buckets[code].weight


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _sort(buckets: pointer[Bucket], spare: pointer[Bucket], n: Py_ssize_t) -> void:
    """A radix sort by code: codes span a few thousand, so two passes usually do."""
    lowest = highest = buckets[0].code
    for i in range(n):
        lowest, highest = min(lowest, buckets[i].code), max(highest, buckets[i].code)
    starts = cython.declare(Py_ssize_t[257])
    shift: cython.int = 0
    while (highest - lowest) >> shift:
        memset(starts, 0, cython.sizeof(starts))
        for i in range(n):
            starts[1 + (((buckets[i].code - lowest) >> shift) & 255)] += 1
        for i in range(256):
            starts[i + 1] += starts[i]
        for i in range(n):
            start = starts + (((buckets[i].code - lowest) >> shift) & 255)
            spare[start[0]] = buckets[i]
            start[0] += 1
        memcpy(buckets, spare, n * cython.sizeof(Bucket))
        shift += 8


def put_in_order(sketch: pointer[Sketch]) -> void:
    """Sort the buckets, if any came since the last time."""
    size = sketch.index.size
    if sketch.ordered < size:
        # The index is at most half full and about to be rebuilt, so its memory can serve.
        _sort(sketch.buckets, cython.cast(pointer[Bucket], sketch.index.entries), size)
        memset(sketch.index.entries, 0, sketch.index.capacity * cython.sizeof(Entry))
        sketch.index.size = 0
        for i in range(size):
            index.intern(cython.address(sketch.index), 0, sketch.buckets[i].code)
        sketch.ordered = size


def discard(home: pointer[pointer[Sketch]]) -> void:
    if home[0]:
        index.release(cython.address(home[0].index))
        free(home[0].buckets)
        free(home[0])
        home[0] = cython.NULL
