cimport cython
from libc.stdint cimport int64_t
from runscore.statistics.batch cimport Batch
from runscore.statistics.definitions cimport Plan, Row
from runscore.statistics.layout cimport Layout
from runscore.support.memory cimport Buffer

cdef class Table

@cython.no_gc
cdef class Store:
    cdef readonly Layout layout
    cdef readonly Py_ssize_t reading_width
    cdef readonly double slot_bytes
    cdef Plan* plan

    cdef void start(self, Layout layout) noexcept
    cpdef Store fresh(self, Layout layout)
    cdef int add(self, Py_ssize_t slot, Row* row) except -1
    cdef void absorb(self, Batch batch) except *
    cpdef Py_ssize_t run_length(self, Py_ssize_t rows) except *
    cdef void append(self, Table runs) except *
    cdef int expect_blocks(self, bint named) except -1
    cdef void admit(self, Store other, int* slots, int* sources, Py_ssize_t n) except *
    cdef void merge(self, Py_ssize_t slot, Store other, Py_ssize_t source) except *
    cdef void clear(self, Py_ssize_t slot) except *
    cdef int64_t count(self, Py_ssize_t slot) except *
    cdef int read(self, Py_ssize_t slot, double* out) except -1

@cython.final
@cython.no_gc
cdef class Table(Store):
    cdef Buffer cells
    cdef readonly Py_ssize_t runs
    cdef readonly int64_t kept, invalid

    cdef double* cell(self, Py_ssize_t slot) except NULL
    cdef void merge_cell(self, Py_ssize_t slot, Table other, Py_ssize_t source) except *

cpdef Table summarise(Batch batch, Py_ssize_t run_length)
