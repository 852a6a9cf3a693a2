cimport cython
from libc.stdint cimport int64_t

from runscore.inputs.clock cimport Grid
from runscore.inputs.structs cimport Level, Selection
from runscore.kernels.definitions cimport Rows
from runscore.kernels.kernel cimport Kernel
from runscore.support.structs cimport Memory

@cython.final
cdef class Batch:
    cdef Rows rows
    cdef readonly Kernel kernel
    cdef Grid grid
    cdef readonly list held
    cdef list key_columns
    cdef object times, blocks, name_keys
    cdef readonly int64_t kept, invalid, first_invalid
    cdef Memory dropped, numbers, derived
    cdef void set_keys(self, list columns, object name_keys) except *
    cdef void set_times(self, int64_t tick, int64_t horizon, Grid grid) except *
    cdef void* derive(self, Py_ssize_t item_size) except NULL
    cdef void read_times(self, int64_t* out) noexcept
    cdef int64_t stamp(self, Py_ssize_t row) noexcept
    cdef list labels(self, Py_ssize_t* rows, Py_ssize_t n)
    cdef void copy_rows(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t* places, double* out) except *

cdef Batch new_batch(Kernel kernel, Py_ssize_t count)
cdef void _relabel(void* grid, int64_t* times, Py_ssize_t n) noexcept nogil
cdef void fetch_labels(Rows* rows, Selection chunk, int64_t* out) noexcept nogil
cdef bint number(Rows* rows, Level* levels, Level** last, Selection* selection, int* numbers, bint keys_only) noexcept nogil
