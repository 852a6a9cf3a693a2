from libc.stdint cimport int64_t
from runscore.support.structs cimport Index

cpdef enum Op:
    ADD, SUBTRACT, MULTIPLY, DIVIDE, POWER, MINIMUM, MAXIMUM, LESS, LESS_EQUAL, EQUAL, WHERE
    NEGATIVE, ABSOLUTE, SQRT, LOG, LOG1P, EXP, EXPM1, DEVIANCE

cpdef enum Kind:
    SUM, CENTRE, COMOMENT, NULL_DEVIANCE, LARGEST, SKETCH, TALLY

cdef enum:
    BLOCK = 1024        # rows summed plainly before a compensated addition
    LANES = 32
    AHEAD = 24          # rows by which memory is asked for early
    MOST_CENTRES = 64
    # A cell is its number of rows, then a lane for each output. A lane starts with these:
    COUNT = 0
    WEIGHT = 1

cdef enum:              # what the default suite's loop sums
    SUM_ERROR, SUM_ABSOLUTE, SUM_SQUARED, SUM_DEVIATION, SUM_SPREAD, SUM_WEIGHT, SUM_WEIGHTLESS
    FUSED_SUMS
    FUSED_LANES = LANES * FUSED_SUMS

cdef struct Step:       # register `out` = op(registers a, b, c)
    int op, out, a, b, c

cdef struct Program:
    Step* steps
    double* registers   # ends with the constants; the rest is scratch space under the GIL
    int length, size, constants

cdef struct Statistic:
    int kind
    int at              # its offset in a lane
    int term            # the register it takes
    int first, second   # a centre's number, a co-moment's two centres, a sketch's dropped bits,
                        # or in `second` the register of a null deviance's power

cdef struct Load:       # brings one statistic of a cell into a formula's register
    int kind, out, lane, at, dropped_bits, quantile

cdef struct Plan:
    Program terms, formulas
    Statistic* statistics
    Load* loads
    int* outputs        # the formulas' result registers
    int* fused          # lane offsets of the default suite's statistics; NULL if there are others
    int statistic_count, load_count, output_count, centres
    int domain          # the register that tells if a row is in every metric's domain, or -1
    int common_steps    # the first steps of `terms`, which compute some of e, |e| and e²
    int domain_steps    # the first steps of `terms`, which fill it
    int inputs          # columns of a lane: y_true, y_pred, then users' own terms
    int lanes, lane_width, width
    bint sketched
    bint pivots         # whether a statistic takes deviations from a mean

cdef struct Row:
    double* values      # each lane's inputs
    double weight
    int64_t time
    int block           # -1 unless named

cdef struct Column:
    char* data          # NULL for absent weights
    Py_ssize_t stride
    char format         # as in the struct module: d, f, q or ?

cdef struct Workspace:  # one thread's scratch space for blocks of up to `stride` rows
    Plan* plan
    Py_ssize_t stride
    int64_t invalid
    double** columns    # the block at hand: each lane's inputs, then the weights or NULL
    double* converted
    double** registers  # the inputs' point into `columns`, or into `compacted`
    double* compacted   # the inputs and weights of the rows that count
    double* deviations
    int* kept           # the numbers of those rows
    double* spare
    int64_t* codes      # for sketches
    double* summary
    double* row         # registers for one row
    double* values      # and its inputs

cdef struct Bucket:
    int64_t code
    double weight[2]

cdef struct Sketch:
    Index index
    Bucket* buckets
    Py_ssize_t capacity, ordered

cdef struct Stages:     # where rows wait for their slot's cell
    double* rows        # for each slot, `span` words: `depth` rows of `columns`, and padding
    Py_ssize_t slots, span, depth, columns
    double** ends       # where each slot's next row goes
    double* cells
    Workspace* space

cdef struct Job:        # a batch, cut into parts that threads take
    Plan* plan
    Column* columns
    Py_ssize_t rows, part_rows
    double* cells       # for each part, one or one for each slot
    int* slots
    Stages stages
    int64_t* tallies    # one for each part
    char* dropped

cdef struct Scan:       # how far the search for the last quantile, `q`, got
    Sketch* sketch
    Py_ssize_t position
    double q
    double total[2]
    double below[2]     # the weight before `position`

cdef enum:
    BLOCKS = 64

cdef struct Series:     # the blocks of one confidence interval
    int64_t rows
    int64_t room        # rows that the last run may still take
    int length
    int cells[2 * BLOCKS]
