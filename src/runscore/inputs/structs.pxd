from runscore.support.structs cimport Index, Memory

cdef struct Column:     # numbers, where the user's array has them
    char* data          # NULL if absent
    Py_ssize_t stride, output_stride
    char format         # as in the struct module: d, f, q, i or ?

cdef enum:              # how keys lie in memory; the last three are Arrow's
    INTEGERS, FIXED_TEXT, TEXT, LARGE_TEXT, TEXT_VIEWS

cdef struct KeySource:
    int form
    Py_ssize_t offset, width, stride
    char* validity      # a bit for each row, or NULL
    char* values        # or offsets, or views
    char** texts

cdef struct Text:
    char* start
    Py_ssize_t length   # -1 for a null

cdef struct Level:      # numbers the distinct pairs of an earlier level's number and a value
    Index index
    Memory firsts       # the row where each first came

cdef struct Selection:  # up to a chunk of a batch's rows
    Py_ssize_t start, n
    Py_ssize_t* rows    # NULL if they are consecutive from `start`
