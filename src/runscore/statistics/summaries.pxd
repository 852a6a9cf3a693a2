from runscore.statistics.definitions cimport Column, Plan, Workspace

cdef Workspace* open_workspace(Plan* plan, Py_ssize_t rows) noexcept nogil
cdef void fetch(Workspace* space, Column* columns, Py_ssize_t start, Py_ssize_t n) noexcept nogil
cdef Py_ssize_t judge(Workspace* space, int lane, Py_ssize_t n) noexcept nogil
cdef Py_ssize_t absorb(Workspace* space, double* cell, Py_ssize_t n) noexcept nogil
