cimport cython
from libc.stdint cimport int64_t

from runscore.kernels.batch cimport Batch
from runscore.kernels.definitions cimport Layout, Parcel
from runscore.kernels.kernel cimport Scratch
from runscore.kernels.parcels cimport Parcels
from runscore.stores.groups cimport Groups
from runscore.support.memory cimport Buffer

cdef class Store:
    cdef readonly Scratch scratch
    cdef readonly Py_ssize_t reading_width
    cdef Layout* layout
    cdef void start(self, Scratch scratch) noexcept
    cdef Store fresh(self, Scratch scratch)
    cdef Parcels digest(self, Batch batch, Store root, Groups groups)
    cdef void begin(self) noexcept
    cdef void foresee(self, Py_ssize_t slot, Parcel* parcel) noexcept
    cdef int prepare(self, Py_ssize_t slot, Parcel* parcel) except -1
    cdef void abandon(self) noexcept
    cdef void catch_up(self, Parcels parcels) noexcept
    cdef int add(self, Py_ssize_t slot, Parcel* parcel) except -1
    cdef void show_clock(self, Parcels parcels) noexcept
    cdef int unload(self, Py_ssize_t slot, Parcel like, Parcels parcels) except -1
    cdef int merge(self, Py_ssize_t slot, Store other, Py_ssize_t source) except -1
    cdef int clear(self, Py_ssize_t slot) except -1
    cdef int64_t count(self, Py_ssize_t slot) except -1
    cdef int gauge(self, Py_ssize_t slot, Parcel* like) except -1
    cdef Py_ssize_t bucket_count(self) noexcept
    cdef double held_bytes(self, Py_ssize_t slots) except -1
    cdef int read(self, Py_ssize_t slot, double* out) except -1

cdef class Table(Store):
    cdef Buffer cells
    cdef inline double* cell(self, Py_ssize_t slot) except NULL
    cdef void foresee(self, Py_ssize_t slot, Parcel* parcel) noexcept
    cdef Store fresh(self, Scratch scratch)
    cdef int prepare(self, Py_ssize_t slot, Parcel* parcel) except -1
    cdef int add(self, Py_ssize_t slot, Parcel* parcel) except -1
    cdef int unload(self, Py_ssize_t slot, Parcel like, Parcels parcels) except -1
    cdef int merge(self, Py_ssize_t slot, Store other, Py_ssize_t source) except -1
    cdef int clear(self, Py_ssize_t slot) except -1
    cdef int64_t count(self, Py_ssize_t slot) except -1
    cdef double held_bytes(self, Py_ssize_t slots) except -1
    cdef int read(self, Py_ssize_t slot, double* out) except -1

cpdef Table new_table(Scratch scratch)
