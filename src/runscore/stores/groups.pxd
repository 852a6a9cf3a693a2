cimport cython

@cython.final
cdef class Groups:
    cdef readonly list keys
    cdef readonly dict slots
    cdef Py_ssize_t limit
    cdef inline Py_ssize_t find(self, object key) except -2
    cdef Py_ssize_t slot(self, object key) except -1
    cdef Py_ssize_t append(self, object key) except -1
    cdef void truncate(self, Py_ssize_t size) except *
