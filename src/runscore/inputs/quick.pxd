from runscore.inputs.structs cimport Column

cdef bint quick_number(object value, double* out) except -1
cdef bint quick_numbers(object values, Py_ssize_t n, double* out, Py_ssize_t step) except -1
cpdef object quick_list(object values)
cdef bint view(object array, Column* column) except -1
cpdef bint is_plain_key(object key) except -1
cpdef tuple number_objects(list items)
