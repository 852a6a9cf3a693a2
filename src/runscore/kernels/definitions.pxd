from libc.stdint cimport int64_t

from runscore.inputs.structs cimport Column, KeySource, Level
from runscore.support.structs cimport AHEAD, CHUNK, Memory

cpdef enum Op:
    ADD, SUBTRACT, MULTIPLY, DIVIDE, POWER, MINIMUM, MAXIMUM, LESS, LESS_EQUAL, EQUAL, WHERE
    NEGATIVE, ABSOLUTE, SQRT, LOG, LOG1P, EXP, EXPM1, ERF, DEVIANCE

cpdef enum Access:      # how a formula gets a value out of a lane
    PER_WEIGHT, AS_KEPT, IF_ANY_ROW, QUANTILE

cdef enum:
    STRIPES = 32        # the running sums of one loop, which vector instructions add side by side
    TILE = 128          # the rows that go through all the steps of a program together
    MOST_CENTRES = 64
    FEW_ROWS = 8        # that a sketch puts in its bins one by one
    BATCH_PATIENCE = 32768  # bytes of rows that a sketch may leave unsorted while a batch is summed up
    # A cell is its number of rows, then a lane for each model and output. A lane starts with:
    COUNT = 0
    WEIGHT = 1

cdef enum:              # what the default suite's loop sums
    SUM_ERROR, SUM_ABSOLUTE, SUM_SQUARED, SUM_DEVIATION, SUM_SPREAD, SUM_WEIGHT, SUM_WEIGHTLESS
    FUSED_SUMS
    FUSED_STRIPES = STRIPES * FUSED_SUMS
    ACROSS = 256        # outputs that it takes side by side
    ACROSS_SUMS = ACROSS * FUSED_SUMS

cdef enum:              # how a tally starts
    TALLY_ROWS, TALLY_LIMIT, TALLY_WEIGHT
    MOST_TALLIED = 128
    MOST_STAGED = 32    # a deviance needs the rows themselves, so its tally takes fewer
    MOST_CACHED = 8192  # tallies or cells that are at hand without being asked for
    SHORTEST_RUN = 96   # of rows in one cell, on average, for them to need no tally
    PADDED_CHUNK = CHUNK + AHEAD

cdef enum:              # what a tally holds besides sums
    DEFAULT_SUITE       # the target's variance, and the sums are those of |e|, e and e²
    ONE_VARIANCE        # one variance at most
    ANY_STATISTICS

cdef struct Step:       # register `out` = op(registers a, b, c)
    int op, out, a, b, c

cdef struct Program:
    Step* steps
    double* constants   # the values of the last registers
    int* lasts          # for each register, 1 if it is given or is read after the last step
    int length, size, constant_count

cdef struct Statistic:
    int at              # its offset in a lane
    int term            # the register that it takes
    int first, second   # the numbers of a co-moment's two centres
    int setting         # a sketch's dropped bits, or the number of a deviance's power's constant

cdef struct Statistics: # those of one kind
    Statistic* each
    int count

cdef struct Load:       # brings one statistic of a lane into a formula's register
    int access, out, at, dropped_bits, quantile

cdef struct Layout:
    Program terms, formulas
    Statistics sums, centres, comoments, deviances, extremes, sketches     # which share one array
    Load* loads
    int* results        # the formulas' result registers
    int* fused          # lane offsets of the default suite's statistics; NULL if there are others
    bint is_default     # whether it keeps just those, as the default suite does and in its order
    int load_count, result_count
    int domain          # the register that tells if a row meets every condition, or -1
    int common_steps    # the first steps of `terms`, which compute some of e, |e| and e²
    int domain_steps    # the first steps of `terms`, which fill the domain's register
    int columns         # of a lane: the inputs, then users' own terms
    int models, outputs, lanes
    bint averaged       # whether a reading has the mean over the outputs in place of each
    double* output_weights  # of that mean
    Py_ssize_t lane_width, width, reading_width
    Py_ssize_t row_width    # a row is each lane's columns, then the weight

cdef struct Segment:    # a part of a sketch, which is a list of them from the newest
    Segment* older
    int* codes
    double* weights     # a pair for each code; NULL if each weighs 1
    Py_ssize_t size, capacity
    Py_ssize_t settled, backlog     # the bytes of the oldest if it is sorted, and of the others
    bint is_sorted
    double whole_total  # of sorted bins whose weights are whole numbers; else 0

cdef struct Scan:       # how far the search for the last quantile, `q`, got
    Segment* bins
    Py_ssize_t position
    double q, total
    double below[2]     # the weight before `position`

cdef struct Rows:       # a batch
    Layout* layout
    Py_ssize_t count
    double most_bytes   # that its cells may take
    Column* columns     # model by model
    Column weights, times
    int64_t tick, first_tick, end_tick  # a tick's nanoseconds, and the range of valid times
    int64_t earliest, latest            # of the valid times
    bint has_invalid_times
    # Rows are summed up apart if they differ in any of these:
    KeySource* keys
    Py_ssize_t key_count
    void* grid          # NULL if all have one bucket
    int64_t oldest      # buckets before this one are not told apart
    int* blocks
    int* numbers        # or else each row's cell is known already, and this is it
    Py_ssize_t cell_count
    int64_t before      # the batch is cut into parts as if so many rows came before it
    # Unless `half_life` is 0, a weight is multiplied by 2^((time − fade_end) / half_life):
    int64_t half_life, fade_end
    int64_t* fade_times # if NULL, the rows' times, or else their positions

cdef struct Workspace:  # one thread's scratch space for chunks of up to `stride` rows
    Layout* layout
    Py_ssize_t stride
    double** columns    # the chunk at hand: each model's columns, of one output
    double* weights     # NULL if each is 1
    double** registers  # the first point into `columns`
    double** terms      # the registers of each sum and centre
    double* converted
    double* deviations
    double* spare
    int64_t* times
    int* kept           # the rows that count, unless all do
    double* summaries   # a lane for each model

cdef struct Scatter:    # a chunk's rows of one lane, and the first group's tally and lane
    Workspace* space
    double* tallies
    double* lanes
    int* numbers
    Py_ssize_t n
    bint is_large       # whether the tallies are too many for the nearest caches

cdef struct Part:       # one thread's share of a batch, summed up
    Level* levels
    Level* last         # the level whose numbers tell rows apart; NULL if none does
    Memory cells, tallies
    Py_ssize_t size, tallied    # the numbers of cells, and of those with tallies
    bint is_too_large
    int64_t kept, invalid, first_invalid

cdef struct Cut:        # a batch, cut into parts of `length` rows
    Rows* rows
    Part* parts
    Py_ssize_t length
    char* dropped       # NULL, unless the rows are only to be screened

cdef enum:              # a row's block, unless it is named
    NEXT_RUN = -1       # it follows the rows before
    BLOCKS = 64
    MOST_WAYS = 4       # columns of block=

cdef struct Parcel:     # rows that go to one place in a store
    double* cell        # their summary; or NULL, and
    double* values      # the rows themselves
    int64_t rows
    int64_t time        # a bucket's label; under decay a row's time, or a cell's epoch
    int64_t room        # rows that came before `values`
    int group, block
    int slot, bucket    # where the store found room for it
    int64_t moment, position    # for intervals: a row's time, or where a cell's span starts
    short shift, way, ways
