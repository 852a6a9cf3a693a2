cimport cython
from libc.stdint cimport int64_t

from runscore.support.structs cimport Memory

@cython.final
cdef class Buffer:
    cdef char* data
    cdef Py_ssize_t item_size, capacity
    cdef void* at(self, Py_ssize_t item) except NULL
    cdef int64_t* integer(self, Py_ssize_t item) except NULL

cdef Buffer new_buffer(Py_ssize_t item_size)
cdef bint grow(Memory* memory, Py_ssize_t size) noexcept nogil
cdef void release(Memory* memory) noexcept nogil
cdef void* address(object array) except? NULL
