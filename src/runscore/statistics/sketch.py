"""The buckets of a quantile sketch: sparse, logarithmic and never collapsed.

This is DDSketch with its linearly interpolated logarithm, which is a float's own exponent and
leading m bits. A bucket is at most 2⁻ᵐ wide relative to its lower edge, so its middle is within
2⁻ᵐ⁻¹ of any value in it. Each edge has a bucket to itself: 0, inf and small integers are exact.
"""

import cython
from cython import Py_ssize_t, double, p_const_void, p_double, pointer, void
from cython.cimports.libc.math import fabs
from cython.cimports.libc.stdint import int64_t
from cython.cimports.libc.stdlib import calloc, free, qsort, realloc
from cython.cimports.libc.string import memcpy, memset
from cython.cimports.runscore.statistics.definitions import Bucket, Sketch
from cython.cimports.runscore.support import index
from cython.cimports.runscore.support.structs import Entry


def code_of(value: double, dropped_bits: cython.int) -> int64_t:
    """Codes rise with the values: even for an edge, odd for what lies between two."""
    size, bits = fabs(value), cython.cast(int64_t, 0)
    memcpy(cython.address(bits), cython.address(size), 8)
    edge = bits >> dropped_bits
    code: int64_t = 2 * edge + (edge << dropped_bits != bits)
    return -code if value < 0 else code


def value_of(code: int64_t, dropped_bits: cython.int) -> double:
    bits: int64_t = (-code if code < 0 else code) << (dropped_bits - 1)
    size: double = 0.0
    memcpy(cython.address(size), cython.address(bits), 8)
    return -size if code < 0 else size


def weight_of(home: pointer[pointer[Sketch]], code: int64_t) -> p_double:
    """A bucket's weight, making the bucket and the sketch if need be; NULL if memory ran out."""
    if not home[0]:
        home[0] = cython.cast(pointer[Sketch], calloc(1, cython.sizeof(Sketch)))
    sketch = home[0]
    if not sketch:
        return cython.NULL
    size = sketch.index.size
    if size == sketch.capacity:
        capacity: Py_ssize_t = max(4, 2 * size)
        grown = realloc(sketch.buckets, capacity * cython.sizeof(Bucket))
        if not grown:
            return cython.NULL
        sketch.buckets, sketch.capacity = cython.cast(pointer[Bucket], grown), capacity
    position = index.intern(cython.address(sketch.index), 0, code)
    if position < 0:
        return cython.NULL
    bucket = sketch.buckets + position
    if position == size:
        bucket.code, bucket.weight[0], bucket.weight[1] = code, 0.0, 0.0
    return bucket.weight


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _compare(a: p_const_void, b: p_const_void) -> cython.int:
    return -1 if cython.cast(pointer[Bucket], a).code < cython.cast(pointer[Bucket], b).code else 1


def put_in_order(sketch: pointer[Sketch]) -> void:
    """Sort the buckets, if any came since the last time."""
    size = sketch.index.size
    if sketch.ordered < size:
        qsort(sketch.buckets, size, cython.sizeof(Bucket), _compare)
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
