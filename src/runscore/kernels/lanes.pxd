from runscore.kernels.definitions cimport Layout

cdef inline void accumulate(double* total, double high, double low) noexcept nogil
cdef inline double _pool(double* centre, double high, double low, double share, bint outweighed) noexcept nogil
cdef void _pool_deviance(double* own, double high, double low, double before, double weight, double power) noexcept nogil
cdef inline void _join(Layout* layout, double* lane, double* other, double weight, bint one_row) noexcept nogil
cdef void add(Layout* layout, double* lane, double* terms, double weight) noexcept nogil
cdef void merge(Layout* layout, double* lane, double* other) noexcept nogil
cdef void scale_pair(double* pair, double factor, int exponent) noexcept nogil
cdef void scale(Layout* layout, double* lane, double factor, int exponent) noexcept nogil
