from libc.stdint cimport int64_t

from runscore.support.structs cimport Entry, Index

cdef inline Py_ssize_t _home(Index* index, int parent, int64_t code) noexcept nogil
cdef inline Entry* _probe(Index* index, int parent, int64_t code) noexcept nogil
cdef bint _grow(Index* index) noexcept nogil
cdef Py_ssize_t find(Index* index, int parent, int64_t code) noexcept nogil
cdef void foresee(Index* index, int parent, int64_t code) noexcept nogil
cdef Py_ssize_t intern(Index* index, int parent, int64_t code) noexcept nogil
cdef inline bint _intern_all(Index* index, int* parents, int64_t* codes, Py_ssize_t n, int* numbers, bint is_large) noexcept nogil
cdef inline Py_ssize_t _run_length(int* parents, int64_t* codes, Py_ssize_t n) noexcept nogil
cdef bint intern_all(Index* index, int* parents, int64_t* codes, Py_ssize_t n, int* numbers) noexcept nogil
cdef void truncate(Index* index, Py_ssize_t size) noexcept nogil
