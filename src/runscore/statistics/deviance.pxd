cdef void from_predictions(double* y, double* p, double power, Py_ssize_t n, double* out) noexcept nogil
cdef void from_mean(double* y, double mean, double power, Py_ssize_t n, double* each) noexcept nogil
