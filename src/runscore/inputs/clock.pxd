from libc.stdint cimport int64_t

cdef int64_t floor_divide(int64_t a, int64_t b) noexcept nogil
cdef bint quick_time(object t, int64_t* out) except -1

cdef class Grid:
    cpdef int64_t bucket(self, int64_t nanoseconds) except *
