from libc.stdint cimport int64_t
from runscore.monitoring.joining.clocks cimport Clock
from runscore.monitoring.joining.ledger cimport Counts

cdef class Scorer:
    cdef public object on_match
    cdef readonly object last_error
    cdef public list _views
    cdef readonly Clock _clock
    cdef public Counts _counts
    cdef public Py_ssize_t _in_flight   # pairs that are booked, and not yet added
    cdef int _timed_by

    cdef int _pair(self, object id, object y_true, object y_pred, double weight, int64_t time, object key) except -1
    cdef int _score(self, object id, object y_true, int64_t labelled, tuple guesses, Py_ssize_t first) except -1
    cdef int _take_back(self, int64_t rows, object fault) except -1
    cpdef int refuse(self, int64_t rows, object reason) except -1
