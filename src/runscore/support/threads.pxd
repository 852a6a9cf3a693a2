from runscore.support.structs cimport Task

cdef void run_parts(Task task, void* job, Py_ssize_t parts, Py_ssize_t rows, bint release_gil) except *
