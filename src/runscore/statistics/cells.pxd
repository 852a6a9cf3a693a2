from libc.stdint cimport int64_t
from runscore.statistics.definitions cimport Plan, Sketch

cdef void accumulate(double* total, double high, double low) noexcept nogil
cdef Sketch** sketch_at(double* word) noexcept nogil
cdef bint add_to_sketch(double* word, int dropped_bits, double* values, double* weights, Py_ssize_t n, int64_t* scratch) noexcept nogil
cdef bint add_to_lane(Plan* plan, double* lane, double* terms, double weight) noexcept nogil
cdef bint add(Plan* plan, double* cell, double* values, double weight, double* registers) noexcept nogil
cdef bint merge_lane(Plan* plan, double* lane, double* other) noexcept nogil
cdef bint merge(Plan* plan, double* cell, double* other) noexcept nogil
cdef bint assign(Plan* plan, double* cell, double* other) noexcept nogil
cdef void scale(Plan* plan, double* cell, double factor, int exponent) noexcept nogil
cdef void clear(Plan* plan, double* cell) noexcept nogil
cdef void load_quantiles(Plan* plan, double* cell, double* registers) noexcept nogil
cdef void read(Plan* plan, double* cell, double* registers, double* out) noexcept nogil
