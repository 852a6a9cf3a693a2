from libc.stdint cimport int64_t

cdef int64_t floor_divide(int64_t a, int64_t b) noexcept nogil
cdef inline int64_t _from_seconds(double seconds) noexcept nogil
cdef void convert_seconds(double* seconds, Py_ssize_t n, int64_t* out) noexcept nogil
cdef bint quick_time(object t, int64_t* out) except -1
cpdef bint may_be_naive(object t) except -1

cdef class Grid:
    cdef void cover(self, int64_t earliest, int64_t latest) except *
    cdef void relabel(self, int64_t* times, Py_ssize_t n) noexcept nogil
    cpdef int64_t bucket(self, int64_t time) except? -1

cdef class Slices(Grid):
    cdef int64_t period, buckets

cdef class Steps(Grid):
    cdef int64_t length, origin, last_start, last_end
    cdef int64_t* known
    cdef inline int64_t edge(self, int64_t number) noexcept nogil
    cdef inline int64_t number(self, int64_t microseconds, double per_length) noexcept nogil

cdef class Calendar(Steps):
    cdef object find_edge, memo
