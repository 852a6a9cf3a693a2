cimport cython
from libc.stdint cimport int64_t, uint64_t

from runscore.inputs.structs cimport KeySource, Level, Selection, Text

@cython.final
cdef class KeyColumn:
    cdef KeySource source
    cdef readonly object order
    cdef object owner, table, decode
    cdef list labels(self, Py_ssize_t* rows, Py_ssize_t n)

cdef inline Py_ssize_t row_of(Selection* selection, Py_ssize_t i) noexcept nogil
cdef inline int64_t _integer(KeySource* source, Py_ssize_t row) noexcept nogil
cdef inline Text _text(KeySource* source, int form, Py_ssize_t row) noexcept nogil
cdef inline uint64_t _four_bytes(char* text) noexcept nogil
cdef inline void _abbreviate(Text text, int* tag, int64_t* code) noexcept nogil
cdef inline int _abbreviate_all(KeySource source, int form, Selection selection, bint is_whole, int* tags, int64_t* codes) noexcept nogil
cdef bint _note_firsts(Level* level, Py_ssize_t known, Selection* selection, int* numbers) noexcept nogil
cdef bint _number_texts(KeySource* source, Level* level, Selection* selection, int* numbers) noexcept nogil
cdef bint refine(Level* level, Level** last, int64_t* codes, Selection* selection, int* numbers) noexcept nogil
cdef bint _name_parents(Level* level, int64_t* codes, Py_ssize_t n, int* numbers) noexcept nogil
cdef bint refine_by_key(KeySource* source, Level* levels, Level** last, Selection* selection, int* numbers, bint is_final) noexcept nogil
cdef void release_levels(Level* levels, Py_ssize_t n) noexcept nogil
