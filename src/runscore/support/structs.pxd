from cpython.pythread cimport PyThread_type_lock
from libc.stdint cimport int64_t

cdef enum:
    CHUNK = 1024    # the rows that the loops take at a time
    AHEAD = 32      # rows by which memory is asked for early

cdef struct Memory: # all zeros is empty
    void* base
    char* data      # aligned to a cache line
    Py_ssize_t size

cdef struct Entry:
    int64_t code
    int parent
    int rank        # the number plus one, so that zeroed memory is empty

cdef struct Index:  # all zeros is empty
    Memory memory
    Py_ssize_t capacity, size
    Py_ssize_t detours  # searches that went past their first entry
    int shift       # 64 less the bits of a position

ctypedef bint (*Task)(void* argument, Py_ssize_t part) noexcept nogil

cdef struct Crew:
    Task task
    void* argument
    Py_ssize_t parts, next_part, working
    bint failed
    PyThread_type_lock turn, finished

# Hints to the processor and the kernel. The build defines them away where they do not exist.
cdef extern from * nogil:
    void prefetch "__builtin_prefetch" (void* address)
    void ask_for_huge_pages (void* address, size_t size)
