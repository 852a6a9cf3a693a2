from runscore.statistics.definitions cimport Column, Plan, Step

cdef void run(Step* steps, int length, double** registers, Py_ssize_t n) noexcept nogil
cdef void run_once(Step* steps, int length, double* registers) noexcept nogil
cdef bint evaluate_row(Plan* plan, int length, double* values, double weight, double* registers) noexcept nogil
cdef bint accepts(Plan* plan, double* values, double weight) noexcept
cdef Py_ssize_t judge(double* y, double* p, double* w, double* domain, Py_ssize_t n, int* kept) noexcept nogil
cdef void convert(Column* column, Py_ssize_t start, Py_ssize_t n, double* out) noexcept nogil
cdef void subtract(double* values, double amount, Py_ssize_t n, double* out) noexcept nogil
cdef double product_sum(double* a, double* b, double* c, Py_ssize_t n) noexcept nogil
cdef double largest(double* values, Py_ssize_t n) noexcept nogil
cdef void default_sums(double* y, double* p, double* w, Py_ssize_t n, double* out) noexcept nogil
