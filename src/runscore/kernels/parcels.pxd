cimport cython
from libc.stdint cimport int64_t

from runscore.kernels.definitions cimport Layout, Parcel
from runscore.kernels.kernel cimport Kernel
from runscore.support.structs cimport Memory

@cython.final
cdef class Parcels:
    cdef readonly Kernel kernel
    cdef public list labels
    cdef readonly Py_ssize_t count
    cdef Parcel* each
    cdef Memory memory, owned
    cdef Py_ssize_t owned_count
    cdef int64_t clock, late
    cdef int64_t position   # for intervals: how many rows their stream has
    cdef int64_t first, stop    # the range of the buckets that a store is to list
    cdef bint is_state  # whether they come from a store
    cdef void reserve(self, Py_ssize_t count) except *
    cdef Parcel* append(self, Parcel* like) except NULL
    cdef void extend(self, Parcels other) except *
    cdef void adopt(self, Memory* memory, Py_ssize_t cells) except *
    cdef double* allocate(self, Py_ssize_t words, Py_ssize_t cells) except NULL
    cdef void copy_cells(self) except *

cdef Parcels new_parcels(Kernel kernel)
cdef Parcel blank_parcel() noexcept nogil
