cdef void _by_ratio(double* y, double* p, double* gap, double a, Py_ssize_t n, double* out) noexcept nogil
cdef void _deviances(double* y, double* p, double* gap, double power, Py_ssize_t n, double* out) noexcept nogil
cdef inline double _by_roots(double y, double root_p, double gap) noexcept nogil
cdef void from_predictions(double* y, double* p, double power, Py_ssize_t n, double* out) noexcept nogil
cdef void from_mean(double* y, double mean, double power, Py_ssize_t n, double* each) noexcept nogil
