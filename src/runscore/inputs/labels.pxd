cimport cython

cpdef object plain_key(object key)

@cython.final
cdef class Keys:
    cdef readonly list labels
    cdef readonly dict slots

    cdef Py_ssize_t slot(self, object key, Py_ssize_t limit) except -1
    cdef void truncate(self, Py_ssize_t size) except *
