cimport cython
from libc.stdint cimport int64_t
from runscore.statistics.definitions cimport Column, Job, Row
from runscore.statistics.layout cimport Layout
from runscore.support.memory cimport Buffer

@cython.final
cdef class Batch:
    cdef readonly Layout layout
    cdef readonly Py_ssize_t rows
    cdef Py_ssize_t column_count, slot_count
    cdef Column* columns
    cdef double* values
    cdef int* slots
    cdef int64_t* times
    cdef int* blocks
    cdef Buffer memory
    cdef list arrays

    cdef bint attach(self, Py_ssize_t number, object array) except -1
    cdef Job job(self, Py_ssize_t part_rows) noexcept
    cdef void load_row(self, Py_ssize_t i, Row* row) noexcept
    cdef double* own_weights(self) except NULL

cdef Batch quick_batch(Layout layout, object y_true, object y_pred, object w)
