from libc.stdint cimport int64_t

from runscore.inputs.structs cimport Column, Selection
from runscore.kernels.definitions cimport Layout, Rows, Workspace

cdef Workspace* open_workspace(Layout* layout, Py_ssize_t rows) noexcept nogil
cdef inline double* _fetch_column(Column* column, Py_ssize_t output, Py_ssize_t start, Py_ssize_t n, double* spare) noexcept nogil
cdef void convert_times(Rows* rows, int64_t* given, Py_ssize_t n, int64_t* out) noexcept nogil
cdef void fetch_times(Rows* rows, Py_ssize_t start, Py_ssize_t n, int64_t* out) noexcept nogil
cdef void fetch_weights(Workspace* space, Rows* rows, Py_ssize_t start, Py_ssize_t n) noexcept nogil
cdef void fade_weights(Workspace* space, Rows* rows, Py_ssize_t start, Py_ssize_t n) noexcept nogil
cdef void fetch(Workspace* space, Rows* rows, Py_ssize_t output, Py_ssize_t start, Py_ssize_t n) noexcept nogil
cdef void evaluate(Workspace* space, int model, int length, Py_ssize_t n) noexcept nogil
cdef Py_ssize_t judge(Workspace* space, Py_ssize_t n) noexcept nogil
cdef void compact(Workspace* space, Py_ssize_t kept) noexcept nogil
cdef void set_centre(double* pair, double pivot, double offset) noexcept nogil
cdef void _centre(double* pair, double* term, double* w, double weight, Py_ssize_t n, double* deviations) noexcept nogil
cdef void null_deviance(double* own, double* term, double* w, double weight, Py_ssize_t n, double power, double* spare) noexcept nogil
cdef inline bint _summarise_fused(Layout* layout, double* sums, double pivot, Py_ssize_t n, double* summary) noexcept nogil
cdef void absorb_across(Workspace* space, Rows* rows, double* lane, Py_ssize_t first, Selection chunk, double* taken) noexcept nogil
cdef bint absorb_fused(Workspace* space, double* lane, Py_ssize_t n) noexcept nogil
cdef bint absorb(Workspace* space, double* lane, Py_ssize_t n) noexcept nogil
cdef bint absorb_runs(Workspace* space, double* first_lane, int* numbers, Py_ssize_t n) noexcept nogil
