from runscore.inputs.structs cimport Column

cdef enum:
    ABREAST = 32            # rows that are reduced side by side
    MOST_ABREAST = 8192     # members, past which NumPy's sort is faster; likewise for a few rows

cdef enum:                  # the reductions; those of ensembles come first
    CRPS, FAIR_CRPS, QUANTILE_SCORE

cdef struct Reduction:
    int kind
    Py_ssize_t width
    double* levels

cdef struct Vectors:        # one output of a batch; the "outputs" of `values` are a row's numbers
    Reduction how
    Column values, targets
    double* terms
    Py_ssize_t rows, part_rows

cdef object reduce_batch(Reduction how, object vectors, object targets)
cdef double reduce_row(Reduction how, double* values, double y) noexcept nogil
