from runscore.kernels.definitions cimport Layout, Segment

cdef inline Segment** sketch_in(Layout* layout, double* cell, Py_ssize_t number) noexcept nogil
cdef bint accepts(Layout* layout, double* row, double* registers) noexcept nogil
cdef inline bint _reserve(Layout* layout, double* cell) noexcept nogil
cdef inline void _bin(Layout* layout, double* lane, double* terms, double weight) noexcept nogil
cdef bint bin_row(Layout* layout, double* cell, double* row, double* registers, double sign) noexcept nogil
cdef bint add(Layout* layout, double* cell, double* row, double* registers) noexcept nogil
cdef inline void _merge_lanes(Layout* layout, double* cell, double* other) noexcept nogil
cdef void move(Layout* layout, double* cell, double* other) noexcept nogil
cdef bint merge(Layout* layout, double* cell, double* other) noexcept nogil
cdef void scale(Layout* layout, double* cell, double factor, int exponent) noexcept nogil
cdef void clear(Layout* layout, double* cell) noexcept nogil
cdef bint _load_quantiles(Layout* layout, double* lane, double* registers) noexcept nogil
cdef inline bint _evaluate(Layout* layout, double* lane, double* registers) noexcept nogil
cdef inline bint _read_lane(Layout* layout, double* lane, double* registers, double* out) noexcept nogil
cdef bint _read_means(Layout* layout, double* lane, double* registers, double* out) noexcept nogil
cdef bint read(Layout* layout, double* cell, double* registers, double* out) noexcept nogil
