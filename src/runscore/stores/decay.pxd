cimport cython
from libc.stdint cimport int64_t

from runscore.kernels.batch cimport Batch
from runscore.kernels.definitions cimport Parcel
from runscore.kernels.kernel cimport Scratch
from runscore.kernels.parcels cimport Parcels
from runscore.stores.groups cimport Groups
from runscore.stores.store cimport Store, Table
from runscore.support.memory cimport Buffer

cdef class Fading(Store):
    cdef Table table, aside
    cdef Buffer epochs
    cdef int64_t half_life
    cdef bint by_rows
    cdef Store fresh(self, Scratch scratch)
    cdef inline int64_t end_of(self, int64_t time) noexcept
    cdef inline double growth(self, int64_t time) noexcept
    cdef Parcels digest(self, Batch batch, Store root, Groups groups)
    cdef int prepare(self, Py_ssize_t slot, Parcel* parcel) except -1
    cdef int add(self, Py_ssize_t slot, Parcel* parcel) except -1
    cdef int unload(self, Py_ssize_t slot, Parcel like, Parcels parcels) except -1
    cdef int64_t count(self, Py_ssize_t slot) except -1
    cdef double held_bytes(self, Py_ssize_t slots) except -1
    cdef int read(self, Py_ssize_t slot, double* out) except -1
