cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport int64_t

from runscore.kernels.batch cimport Batch
from runscore.kernels.definitions cimport Parcel
from runscore.kernels.kernel cimport Kernel
from runscore.kernels.reductions cimport Reduction
from runscore.stores.state cimport State
from runscore.support.memory cimport Buffer

cdef enum:  # the places of `update`'s arguments, once they are bound
    WEIGHT, TIME, KEY, BLOCK, VALUES
    MOST_ARGUMENTS = 1024
    MOST_QUICK_WIDTH = 1024

cdef enum:  # what a column takes of its input, unless that is the component with this number
    WHOLE = -1
    REDUCED = -2    # less the kind of reduction

@cython.final
cdef class Intake:
    cdef readonly object blueprint
    cdef object schema, levels, name_whole, name_parts
    cdef Kernel kernel
    cdef dict places, firsts, blank_result
    cdef tuple names, widths, models, functions
    cdef Buffer sources, parts
    cdef Py_ssize_t count, positional, columns, key_parts
    cdef int64_t max_ahead
    cdef bint is_bare, is_number, is_sliced, per_output, timed, grouped, has_blocks, skips
    cdef bint is_limited, has_vectors, is_west
    cdef object grid, make_store, max_groups
    cdef State new_state(self)
    cdef inline Py_ssize_t place_of(self, object name) except -1
    cdef object bind(self, PyObject** arguments, Py_ssize_t n, PyObject* keywords, PyObject** given)
    cdef list spread(self, PyObject** given)
    cdef dict named(self, PyObject** given)
    cdef int64_t horizon(self) except? -1
    cdef inline void check_midnights(self, State state, object t) except *
    cdef object read_row(self, PyObject** given, State state, Parcel* row)
    cdef inline bint read_numbers(self, PyObject** given, Py_ssize_t outputs, double* out) except -1
    cdef bint reduce(self, object value, Py_ssize_t column, double* out) except -1
    cdef Reduction reduction(self, int part, Py_ssize_t width) except *
    cdef Batch read_batch(self, PyObject** given, State state)
    cdef object as_table(self, object array, Py_ssize_t place, bint is_one_row, Py_ssize_t* shape)
    cdef void read_times(self, Batch batch, object t) except *
    cdef void read_keys(self, Batch batch, object key) except *
