cimport cython
from libc.stdint cimport int64_t
from runscore.monitoring.joining.ledger cimport Ledger

cpdef double rank(object id) except -1

@cython.final
cdef class Sampler:
    cdef public double admitted, scored
    cdef public list earlier
    cdef public int64_t next_review
    cdef int cursor

    cdef int victim(self, Ledger ledger) except -1
    cdef int review(self, double load, int64_t now, int64_t max_wait) except -1
