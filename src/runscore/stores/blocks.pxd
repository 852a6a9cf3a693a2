from libc.stdint cimport int64_t

from runscore.kernels.batch cimport Batch
from runscore.kernels.definitions cimport Parcel
from runscore.kernels.kernel cimport Scratch
from runscore.kernels.parcels cimport Parcels
from runscore.stores.groups cimport Groups
from runscore.stores.records cimport Recorder
from runscore.stores.spans cimport Joins, Series
from runscore.stores.store cimport Store, Table
from runscore.support.memory cimport Buffer

cdef class Blocks(Store):
    cdef Table table
    cdef Recorder recorder
    cdef Blocks aside
    cdef Joins joins
    cdef Buffer series, spare
    cdef Py_ssize_t spare_count, cell_count, promised, piece_bytes
    cdef int64_t change, position, offset
    cdef int ways
    cdef bint has_rows, pools_unplaced, is_state
    cdef inline Series* of(self, Py_ssize_t slot, int ways) except NULL
    cdef Py_ssize_t new_cell(self) noexcept
    cdef void give_back(self, Py_ssize_t cell) noexcept
    cdef void join_cells(self) noexcept
    cdef int gauge(self, Py_ssize_t slot, Parcel* like) except -1
    cdef Store fresh(self, Scratch scratch)
    cdef Parcels digest(self, Batch batch, Store root, Groups groups)
    cdef void begin(self) noexcept
    cdef int prepare(self, Py_ssize_t slot, Parcel* parcel) except -1
    cdef void catch_up(self, Parcels parcels) noexcept
    cdef int add(self, Py_ssize_t slot, Parcel* parcel) except -1
    cdef void show_clock(self, Parcels parcels) noexcept
    cdef int unload(self, Py_ssize_t slot, Parcel like, Parcels parcels) except -1
    cdef int merge(self, Py_ssize_t slot, Store other, Py_ssize_t source) except -1
    cdef int clear(self, Py_ssize_t slot) except -1
    cdef int64_t count(self, Py_ssize_t slot) except -1
    cdef double held_bytes(self, Py_ssize_t slots) except -1
    cdef int read(self, Py_ssize_t slot, double* out) except -1
