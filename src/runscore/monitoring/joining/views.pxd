cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport int64_t
from runscore.inputs.clock cimport Grid
from runscore.monitoring.joining.ledger cimport Guess

cdef extern from "Python.h":
    object PyObject_Vectorcall(object function, PyObject** arguments, size_t n, PyObject* names)

@cython.final
cdef class View:
    cdef readonly object accumulator
    cdef object form, pick, values
    cdef Grid grid
    cdef tuple models, names, weighted_names
    cdef bint timed, grouped, skips, is_plain, is_by_model

    cdef int add(self, object y_true, object y_pred, list inputs, double weight, int64_t time, object key) except -1
    cdef int offer(self, object y_true, tuple guesses, int64_t time) except -1
    cdef object stamp(self, int64_t time)
