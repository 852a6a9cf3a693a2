cdef bint summarise_part(void* argument, Py_ssize_t part) noexcept nogil
cdef bint scatter_part(void* argument, Py_ssize_t part) noexcept nogil
