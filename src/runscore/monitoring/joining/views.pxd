cimport cython
from libc.stdint cimport int64_t
from runscore.inputs.clock cimport Grid
from runscore.monitoring.joining.ledger cimport Guess

@cython.final
cdef class View:
    cdef readonly object accumulator
    cdef object form, pick, values
    cdef Grid grid
    cdef tuple models
    cdef bint timed, grouped, skips, is_plain, is_by_model

    cdef int add(self, object y_true, object y_pred, dict inputs, double weight, int64_t time, object key) except -1
    cdef int offer(self, object y_true, tuple guesses, int64_t time) except -1
    cdef object stamp(self, int64_t time)
