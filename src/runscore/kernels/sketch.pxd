from libc.stdint cimport uint64_t

from runscore.kernels.definitions cimport Scan, Segment

cdef inline Segment** at(double* word) noexcept nogil
cdef void encode(double* values, int dropped_bits, Py_ssize_t n, int* codes) noexcept nogil
cdef double _value_of(int code, int dropped_bits) noexcept nogil
cdef inline Py_ssize_t _bytes(Py_ssize_t capacity, bint weighted) noexcept nogil
cdef Segment* new_segment(Py_ssize_t capacity, bint weighted) noexcept nogil
cdef void move(Segment** home, Segment** other, Py_ssize_t patience) noexcept nogil
cdef inline bint reserve(Segment** home, Py_ssize_t n, bint weighted, Py_ssize_t patience) noexcept nogil
cdef inline bint append(Segment** home, int* codes, double* weights, Py_ssize_t n, Py_ssize_t patience) noexcept nogil
cdef bint scatter(double* words, Py_ssize_t apart, int* numbers, int* codes, double* weights, Py_ssize_t n) noexcept nogil
cdef bint add_bins(Segment** home, int* codes, double* weights, Py_ssize_t n) noexcept nogil
cdef bint copy(Segment** home, Segment** source) noexcept nogil
cdef Py_ssize_t _rank(int* codes, Py_ssize_t n, int lowest, int highest, int* bins) noexcept nogil
cdef inline void _add_weight(double* total, double* pair, bint is_whole) noexcept nogil
cdef double _whole_total(Segment* segment) noexcept nogil
cdef void _total_up(Segment* newest, int* end, double* totals, bint is_whole) noexcept nogil
cdef void _put(Segment* bins, int code, double high, double low) noexcept nogil
cdef bint _settle_few(Segment** home) noexcept nogil
cdef inline void _leap(Scan* scan, double rank, Py_ssize_t length) noexcept nogil
cdef bint settle(Segment** home) noexcept nogil
cdef double quantile(Scan* scan, Segment* bins, int dropped_bits, double q) noexcept nogil
cdef void scale(Segment* segment, double factor, int exponent) noexcept nogil
cdef void discard(Segment** home) noexcept nogil
