cdef void translate(int* codes, Py_ssize_t n, int* table) except *
