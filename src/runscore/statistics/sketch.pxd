from libc.stdint cimport int64_t
from runscore.statistics.definitions cimport Sketch

cdef int64_t code_of(double value, int dropped_bits) noexcept nogil
cdef double value_of(int64_t code, int dropped_bits) noexcept nogil
cdef double* weight_of(Sketch** home, int64_t code) noexcept nogil
cdef void put_in_order(Sketch* sketch) noexcept nogil
cdef void discard(Sketch** home) noexcept nogil
