cimport cython

from runscore.kernels.definitions cimport Layout, Program

@cython.final
cdef class Kernel:
    cdef Layout layout
    cdef Layout unsketched  # the same, for work that leaves the sketches alone
    cdef list arrays
    cdef readonly object lowering
    cdef void* pin(self, object values, str dtype) except? NULL
    cdef void load_program(self, Program* program, object source) except *

@cython.final
cdef class Scratch:
    cdef readonly Kernel kernel
    cdef Layout* layout
    cdef double* terms
    cdef double* formulas
    cdef double* row
    cdef double* reading

cdef Scratch new_scratch(Kernel kernel)
cdef void load_constants(Program* program, double* registers) noexcept nogil
