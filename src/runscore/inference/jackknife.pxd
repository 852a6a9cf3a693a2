cimport cython

from runscore.kernels.definitions cimport MOST_WAYS

cdef struct Way:        # one way of sharing the rows out: the blocks from `start` to `stop`
    Py_ssize_t start, stop
    double freedom
    bint is_ordered     # whether neighbours are close in the stream

cdef struct Range:      # the values that an estimate can take
    double least, most
    bint is_rate        # whether it is a mean over rows that each lie in the range

cdef struct Bounds:
    double low, high

cdef struct Spread:
    double error, skewness, freedom

@cython.final
cdef class Jackknife:
    cdef double risk, rows, last_freedom, last_critical
    cdef bint any_looks, compares, has_burst, gap_drifts
    cdef Py_ssize_t records, blocks, way_count
    cdef Way ways[MOST_WAYS + 1]     # a mean over groups has those as one more
    cdef double* shares
    cdef double* parts
    cdef Py_ssize_t* used
    cdef double* marks
    cdef void partition(self, double* reading, Py_ssize_t width, Py_ssize_t weight) noexcept
    cdef void gather(self, double* column, Py_ssize_t width, double* out) noexcept
    cdef Spread spread(self, double* values) noexcept
    cdef Spread add_up(self, double unit) noexcept
    cdef bint remove_step(self, double gap, double unit) noexcept
    cdef Bounds extent(self, double* values) noexcept
    cdef double shocks(self, double unit, double squares) noexcept
    cdef double critical(self, double freedom) except? -1
    cdef Bounds bounds(self, double* values, Range span) except *

cdef Jackknife new_jackknife(Py_ssize_t records, double risk, bint any_looks, bint compares)
