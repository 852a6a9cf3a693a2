from runscore.kernels.definitions cimport Layout, Scatter, Workspace

cdef inline Py_ssize_t _extremes_at(Layout* layout, bint weighted) noexcept nogil
cdef Py_ssize_t width(Layout* layout, bint weighted) noexcept nogil
cdef void flush(Workspace* space, double* tally, double* lane, bint weighted) noexcept nogil
cdef inline bint _recentre(Layout* layout, double* tally) noexcept nogil
cdef void _turn(Workspace* space, double* tally, double* lane, Py_ssize_t row) noexcept nogil
cdef inline void _scatter(Scatter work, int sums, int centres, bint weighted, int kind) noexcept nogil
cdef inline void _scatter_any(Scatter work) noexcept nogil
cdef inline void _add_more(Workspace* space, double* tally, double* more, double* gaps, Py_ssize_t row, double w) noexcept nogil
cdef inline void _raise_extremes(double* first, Py_ssize_t apart, int* numbers, double* values, Py_ssize_t n) noexcept nogil
cdef bint scatter(Workspace* space, double* tallies, double* lanes, int* numbers, Py_ssize_t n, Py_ssize_t groups) noexcept nogil
