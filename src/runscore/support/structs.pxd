from cpython.pythread cimport PyThread_type_lock
from libc.stdint cimport int64_t

cdef struct Entry:
    int64_t code
    int parent
    int rank        # the position plus one, so that zeroed memory is empty

cdef struct Index:  # all zeros is an empty index
    Entry* entries
    Py_ssize_t capacity, size
    int shift       # 64 less the bits of a place

ctypedef bint (*Task)(void* job, Py_ssize_t part) noexcept nogil

cdef struct Crew:
    Task task
    void* job
    Py_ssize_t parts, next_part, working
    bint failed
    PyThread_type_lock turn, finished

cdef extern from * nogil:
    void prefetch "__builtin_prefetch" (void* address)
