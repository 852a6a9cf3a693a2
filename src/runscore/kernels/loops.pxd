from libc.stdint cimport int64_t

from runscore.inputs.structs cimport Column
from runscore.kernels.definitions cimport Layout, Program, Step

cdef inline double* _or_ones(double* column) noexcept nogil
cdef inline double _greater(double a, double b) noexcept nogil
cdef inline void _step(int op, double* out, double* a, double* b, double* c, Py_ssize_t n) noexcept nogil
cdef inline void _ask_ahead(double* y, double* p, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
cdef void run(Program* program, int length, double** registers, Py_ssize_t n) noexcept nogil
cdef void run_once(Step* steps, int length, double* registers) noexcept nogil
cdef inline int64_t counts(double y, double p, double w, double in_domain) noexcept nogil
cdef bint evaluate_row(Layout* layout, int length, double* values, double weight, double* registers) noexcept nogil
cdef Py_ssize_t count_all(double* y, double* p, double* w, double* domain, Py_ssize_t n) noexcept nogil
cdef void strike(double* y, double* p, double* w, double* domain, Py_ssize_t n, int* verdicts) noexcept nogil
cdef inline void _widen(char* source, char kind, Py_ssize_t stride, Py_ssize_t n, double* out) noexcept nogil
cdef void convert(Column* column, char* source, Py_ssize_t n, double* out) noexcept nogil
cdef void scale_ticks(int64_t* ticks, int64_t tick, int64_t first, int64_t end, Py_ssize_t n, int64_t* out) noexcept nogil
cdef bint widen_span(int64_t* times, Py_ssize_t n, int64_t* span) noexcept nogil
cdef void fade(int64_t* times, int64_t end, int64_t half_life, double* w, Py_ssize_t n, double* out) noexcept nogil
cdef int count_changes(int* numbers, Py_ssize_t n) noexcept nogil
cdef Py_ssize_t run_length(int* numbers, Py_ssize_t n) noexcept nogil
cdef void subtract(double* values, double amount, Py_ssize_t n, double* out) noexcept nogil
cdef inline double _add_stripes(double* stripes) noexcept nogil
cdef inline double _product(double* a, double* b, double* c, Py_ssize_t i, int factors) noexcept nogil
cdef inline double _product_sum(double* a, double* b, double* c, Py_ssize_t n, int factors) noexcept nogil
cdef double product_sum(double* a, double* b, double* c, Py_ssize_t n) noexcept nogil
cdef double largest(double* values, Py_ssize_t n) noexcept nogil
cdef inline void _add_default_row(double* sums, Py_ssize_t apart, double y, double p, double w, double pivot, bint weighted) noexcept nogil
cdef inline void _default_sums(double* y, double* p, double* w, Py_ssize_t n, double* out, bint weighted) noexcept nogil
cdef void default_sums(double* y, double* p, double* w, Py_ssize_t n, double* out) noexcept nogil
cdef void default_sums_across(Column y, Column p, double* w, Py_ssize_t n, Py_ssize_t outputs, double* out) noexcept nogil
