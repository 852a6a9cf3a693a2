cimport cython
from libc.stdint cimport int64_t

from runscore.kernels.batch cimport Batch
from runscore.kernels.definitions cimport BLOCKS, Parcel
from runscore.kernels.kernel cimport Scratch
from runscore.kernels.parcels cimport Parcels
from runscore.stores.groups cimport Groups
from runscore.stores.store cimport Store, Table
from runscore.support.memory cimport Buffer

cdef struct Series:     # the blocks of one slot
    int64_t rows
    int64_t room        # rows that the last run may still take
    int64_t change      # the last change that prepared for it
    int promised        # the new cells that that one may need
    int length
    int cells[2 * BLOCKS]

cdef class Blocks(Store):
    cdef Table table, folds
    cdef Buffer series, spare
    cdef Py_ssize_t spare_count, cell_count, promised
    cdef int64_t change
    cdef bint has_named, has_runs
    cdef inline Series* of(self, Py_ssize_t slot) except NULL
    cdef Py_ssize_t new_cell(self) noexcept
    cdef void give_back(self, Py_ssize_t cell) noexcept
    cdef void compact(self, Series* series) noexcept
    cdef Store fresh(self, Scratch scratch)
    cdef Parcels digest(self, Batch batch, Store root, Groups groups)
    cdef void begin(self) noexcept
    cdef int prepare(self, Py_ssize_t slot, Parcel* parcel) except -1
    cdef int add(self, Py_ssize_t slot, Parcel* parcel) except -1
    cdef int unload(self, Py_ssize_t slot, Parcel like, Parcels parcels) except -1
    cdef int clear(self, Py_ssize_t slot) except -1
    cdef int64_t count(self, Py_ssize_t slot) except -1
    cdef double held_bytes(self, Py_ssize_t slots) except -1
    cdef int read(self, Py_ssize_t slot, double* out) except -1
