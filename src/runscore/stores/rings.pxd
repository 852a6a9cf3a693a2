cimport cython
from libc.stdint cimport int64_t

from runscore.kernels.batch cimport Batch
from runscore.kernels.definitions cimport Layout, Parcel
from runscore.kernels.kernel cimport Scratch
from runscore.kernels.parcels cimport Parcels
from runscore.stores.groups cimport Groups
from runscore.stores.store cimport Store, Table
from runscore.support.memory cimport Buffer

@cython.final
cdef class Ring:
    cdef Buffer rows
    cdef Py_ssize_t held, position      # of the next write
    # What reads have worked out: cell 0 has the first `folded` rows, cell 1 + i those from i on.
    cdef Table folds
    cdef Py_ssize_t folded
    cdef bint is_stale
    # One cell of sketches, the rows that it has, and how many have come since.
    cdef Table sketches
    cdef Buffer binned
    cdef int64_t unread
    cdef bint is_whole  # whether the weights in the sketches are whole numbers

cdef class LastRows(Store):
    cdef readonly Py_ssize_t size
    cdef list rings
    cdef Table window
    cdef Layout* unsketched
    cdef Store fresh(self, Scratch scratch)
    cdef inline Ring ring(self, Py_ssize_t slot)
    cdef inline double* row(self, Ring ring, Py_ssize_t place) noexcept
    cdef Parcels digest(self, Batch batch, Store root, Groups groups)
    cdef int prepare(self, Py_ssize_t slot, Parcel* parcel) except -1
    cdef int add(self, Py_ssize_t slot, Parcel* parcel) except -1
    cdef int unload(self, Py_ssize_t slot, Parcel like, Parcels parcels) except -1
    cdef int64_t count(self, Py_ssize_t slot) except -1
    cdef double held_bytes(self, Py_ssize_t slots) except -1
    cdef inline void fold(self, double* cell, Ring ring, Py_ssize_t place) noexcept
    cdef inline double* sum_up(self, Ring ring) except NULL
    cdef double* sketch(self, Ring ring) except NULL
    cdef int read(self, Py_ssize_t slot, double* out) except -1
