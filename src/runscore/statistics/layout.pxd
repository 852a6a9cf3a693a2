cimport cython
from runscore.statistics.definitions cimport Plan, Program

@cython.final
cdef class Layout:
    cdef Plan plan
    cdef list arrays
    cdef readonly object compilation
    cdef readonly int lanes

    cdef void* pin(self, object values, str dtype) except? NULL
    cdef void load_program(self, Program* program, object source) except *
