cimport cython
from libc.stdint cimport int64_t
from runscore.monitoring.joining.ledger cimport Guess

cdef struct Half:
    int side
    int64_t time
    double value
    double weight

cpdef bint is_plain(object id) except -1
cpdef double as_number(object value, str name) except? -1
cpdef double as_weight(object w) except? -1
cdef int64_t nanoseconds(object t, object zone) except? -1
cpdef object to_seconds(int64_t time)

@cython.final
cdef class Reader:
    cdef readonly object form
    cdef dict shared_keys
    cdef bint per_output, grouped, has_model_part, takes_plain

    cdef object label(self, Half* half, object y_true)
    cdef Guess prediction(self, Half* half, object y_pred, object w, object key, object model, object shadow, dict inputs)
    cpdef object value(self, object value, str name)
    cpdef object share(self, object key, object model)
