cimport cython
from libc.stdint cimport int64_t
from runscore.inputs.clock cimport Grid

cdef struct Half:
    int side
    int64_t time
    double value
    double weight

cpdef bint is_plain(object id) except -1
cdef int64_t nanoseconds(object t, object zone) except? -1
cpdef object to_seconds(int64_t time)

@cython.final
cdef class Reader:
    cdef dict shared_keys
    cdef object key_names
    cdef Grid grid
    cdef bint per_output, compares, skips

    cdef object read(self, Half* half, object value, object w, object second)
    cdef object read_one(self, object value, str name)
    cdef object share(self, object key)
    cdef object stamp(self, int64_t time)
