from runscore.support.structs cimport Task

cdef Py_ssize_t thread_count(Py_ssize_t rows) noexcept
cdef void run_parts(Task task, void* argument, Py_ssize_t parts, Py_ssize_t rows, bint release_gil) except *
