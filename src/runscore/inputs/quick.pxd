cdef bint quick_number(object value, double* out) except -1
cdef bint quick_numbers(object values, Py_ssize_t n, double* out, Py_ssize_t step) except -1
cpdef object quick_list(object values)
