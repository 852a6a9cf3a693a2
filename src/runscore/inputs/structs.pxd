from libc.stdint cimport int64_t
from runscore.support.structs cimport Index

cdef enum:              # how a column of keys lies in memory; the last three are Arrow's
    INTEGERS, FIXED_TEXT, TEXT, LARGE_TEXT, TEXT_VIEWS

cdef enum:
    MOST_PARTS = 16

cdef struct Source:
    int layout
    Py_ssize_t offset, width
    char** buffers      # validity bits or NULL, then values, offsets or views, then text

cdef struct Distinct:
    Py_ssize_t row      # where it first came
    char* text
    Py_ssize_t length   # -1 for a null

cdef struct Numbering:
    Index index
    Distinct* distinct
    Py_ssize_t capacity

cdef struct Numberings:
    Source source
    Py_ssize_t rows, part_rows
    int* codes
    Numbering parts[MOST_PARTS]

cdef struct Translation:
    int* codes
    Py_ssize_t n
    int* table
