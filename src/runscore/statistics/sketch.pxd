from libc.stdint cimport int64_t
from runscore.statistics.definitions cimport Sketch

cdef void encode(double* values, int dropped_bits, Py_ssize_t n, int64_t* codes) noexcept nogil
cdef bint locate(Sketch** home, int64_t* codes, Py_ssize_t n) noexcept nogil
cdef double value_of(int64_t code, int dropped_bits) noexcept nogil
cdef double* weight_of(Sketch** home, int64_t code) noexcept nogil
cdef void put_in_order(Sketch* sketch) noexcept nogil
cdef void discard(Sketch** home) noexcept nogil
