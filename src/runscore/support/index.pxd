from libc.stdint cimport int64_t
from runscore.support.structs cimport Index

cdef Py_ssize_t find(Index* index, int parent, int64_t code) noexcept nogil
cdef Py_ssize_t find_all(Index* index, int64_t* codes, Py_ssize_t n) noexcept nogil
cdef Py_ssize_t intern(Index* index, int parent, int64_t code) noexcept nogil
cdef void truncate(Index* index, Py_ssize_t size) noexcept nogil
cdef void release(Index* index) noexcept nogil
