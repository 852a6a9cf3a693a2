from libc.stdint cimport int64_t

from runscore.kernels.definitions cimport BLOCKS

cdef enum:
    MOST_PIECES = 2 * BLOCKS
    JOINED_CELLS = 2 * MOST_PIECES

cdef struct Piece:      # all of a span, unless that holds a burst
    int64_t moment, position    # where it starts
    int64_t rows
    int cell

cdef struct Series:     # the pieces in which one slot has rows, in order
    Piece* pieces
    int64_t rows
    int length, capacity
    int spans           # how many of the pieces start a span
    int shift           # each span holds 2^shift coordinates
    int ways
    int last            # the piece that was last found
    int64_t change      # the last change that prepared for it
    int promised        # the new pieces that that one may need
    int source          # the group from which that one brings rows of unknown place, plus 1

cdef struct Joins:      # pairs of cells: one that stays, and one whose piece joined it
    int count
    int cells[JOINED_CELLS]

cdef struct Drafts:     # the series of a batch's slots, whose pieces have numbers in place of cells
    Series* series
    int* joined         # for each piece that is gone, the one that it joined
    int count           # of the pieces that were opened
    int64_t position    # of the next row
    int* numbered       # each row's name, and each name's hash; or NULL
    int* hashes
    bint is_large       # whether the series are too many for the nearest caches

cdef inline Piece start_of(int64_t moment, int64_t position, int shift) noexcept nogil
cdef inline bint starts_span(int64_t moment, int64_t position, int shift) noexcept nogil
cdef inline bint _precedes(Piece* a, Piece* b) noexcept nogil
cdef inline bint _is_in(Piece* piece, Piece span, int shift) noexcept nogil
cdef inline bint _is_burst(Series* series, int64_t rows) noexcept nogil
cdef inline int most_spans(int ways) noexcept nogil
cdef inline int most_pieces(int ways) noexcept nogil
cdef int _search(Series* series, Piece* wanted) noexcept nogil
cdef inline bint _fits_last(Series* series, Piece* new) noexcept nogil
cdef int locate(Series* series, Piece* new, bint stays_apart) noexcept nogil
cdef inline void take(Series* series, int at, Piece* new, Joins* joins) noexcept nogil
cdef void _insert(Series* series, int at, Piece* new, Joins* joins) noexcept nogil
cdef int _next_shift(Series* series) noexcept nogil
cdef inline void _join(Piece* kept, Piece* gone, Joins* joins) noexcept nogil
cdef void _join_lightest(Series* series, Joins* joins) noexcept nogil
cdef void coarsen(Series* series, int shift, Joins* joins) noexcept nogil
cdef void pack(Series* series, Joins* joins) noexcept nogil
cdef void draft(Drafts* drafts, Py_ssize_t start, Py_ssize_t n, int* owners, int64_t* moments, int* places) noexcept nogil
