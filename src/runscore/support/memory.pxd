cimport cython
from libc.stdint cimport int64_t

@cython.final
cdef class Buffer:
    cdef char* data
    cdef Py_ssize_t item_size, capacity

    cdef void* at(self, Py_ssize_t item) except NULL
    cdef int64_t* integer(self, Py_ssize_t item) except NULL

cdef void* address(object array) except? NULL
