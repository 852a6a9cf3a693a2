from libc.stdint cimport uint64_t

cdef inline uint64_t _bits(double value) noexcept nogil
cdef inline double _double(uint64_t bits) noexcept nogil
cdef void logarithms(double* t, double* r, Py_ssize_t n, double* out, double* shortfall) noexcept nogil
cdef void log(double* x, Py_ssize_t n, double* out) noexcept nogil
cdef void log1p(double* x, Py_ssize_t n, double* out) noexcept nogil
cdef inline void _exponentials(double* x, double factor, Py_ssize_t n, double* out, int less) noexcept nogil
cdef void exponentials(double* x, double factor, Py_ssize_t n, double* out, int less) noexcept nogil
cdef void exp(double* x, Py_ssize_t n, double* out, bint less_one) noexcept nogil
