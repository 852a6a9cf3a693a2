cimport cython
from libc.stdint cimport int64_t, uint64_t

cdef uint64_t gap(int64_t start, int64_t end) noexcept

@cython.final
cdef class Clock:
    cdef public int64_t now, lag, lag_ends, support, stride, frozen_at, read_until
    cdef readonly bint has_returned
    cdef int64_t behind, offset, doubted_at
    cdef uint64_t max_wait, patience
    cdef bint is_wall
    cdef object mock

    cdef bint read(self) except -1
    cdef bint check_reading(self, int64_t reading) except -1
    cdef bint is_leap(self, int64_t time) noexcept
    cdef bint follow(self, int64_t time, bint is_confirmed) noexcept
    cdef void put_on_trial(self, int64_t start, int64_t end) noexcept
    cdef void go_back(self, int64_t time) noexcept
    cdef bint is_long(self, int64_t start, int64_t end) noexcept
    cpdef int64_t for_expiry(self) noexcept
