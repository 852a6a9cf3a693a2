from libc.stdint cimport int64_t

from runscore.kernels.definitions cimport BLOCKS

cdef enum:
    JOINED_CELLS = 2 * BLOCKS   # the most that `coarsen` lists

cdef struct Span:
    int64_t moment, position    # where it starts
    int cell

cdef struct Series:     # the spans in which one slot has rows, in order
    Span* spans
    int64_t rows
    int length, capacity
    int shift           # each span holds 2^shift coordinates
    int last            # the span that was last found
    int64_t change      # the last change that prepared for it
    int promised        # the new spans that that one may need
    int source          # the group from which that one brings rows of unknown place, plus 1

cdef struct Drafts:     # the series of a batch's slots, whose spans have numbers in place of cells
    Series* series
    int* joined         # for each span that is gone, the one that it joined
    int count, limit    # the spans that were opened, and the most in a series
    int64_t position    # of the next row
    int* numbered       # each row's name, and each name's hash; or NULL
    int* hashes

cdef inline Span start_of(int64_t moment, int64_t position, int shift) noexcept nogil
cdef inline bint _precedes(Span* a, Span* b) noexcept nogil
cdef inline int locate(Series* series, int64_t moment, int64_t position) noexcept nogil
cdef void insert(Series* series, int at, int64_t moment, int64_t position, int cell) noexcept nogil
cdef int next_shift(Series* series) noexcept nogil
cdef int coarsen(Series* series, int shift, int* joined) noexcept nogil
cdef int limit_for(int ways) noexcept nogil
cdef void draft(Drafts* drafts, Py_ssize_t start, Py_ssize_t n, int* owners, int64_t* moments, int* places) noexcept nogil
