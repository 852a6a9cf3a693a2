cimport cython
from libc.stdint cimport int64_t

from runscore.kernels.batch cimport Batch
from runscore.kernels.definitions cimport Parcel
from runscore.kernels.kernel cimport Scratch
from runscore.kernels.parcels cimport Parcels
from runscore.stores.groups cimport Groups
from runscore.stores.store cimport Store
from runscore.support.memory cimport Buffer
from runscore.support.structs cimport Index

# Each slot's buckets form a list, by their inner slots plus one, so that 0 ends it.
cdef struct Bucket:
    int64_t label
    int slot, previous

cdef struct Owner:
    int last
    bint is_folded, had_rows
    int64_t folded_at
    int64_t newest  # the label of its newest bucket, even once that has expired

cdef class Buckets(Store):
    cdef Store inner
    cdef Index places
    cdef Buffer buckets, owners
    cdef int64_t oldest
    cdef Py_ssize_t known
    cdef inline Owner* owner(self, Py_ssize_t slot) except NULL
    cdef inline Bucket* bucket(self, Py_ssize_t number) noexcept
    cdef int64_t code(self, int64_t label) noexcept
    cdef inline Py_ssize_t find(self, Py_ssize_t slot, int64_t label) noexcept
    cdef inline Py_ssize_t intern(self, Py_ssize_t slot, int64_t label) except -1
    cdef inline int note(self, Py_ssize_t slot, int64_t label) except -1
    cdef Parcels digest(self, Batch batch, Store root, Groups groups)
    cdef void begin(self) noexcept
    cdef void foresee(self, Py_ssize_t slot, Parcel* parcel) noexcept
    cdef int prepare(self, Py_ssize_t slot, Parcel* parcel) except -1
    cdef void abandon(self) noexcept
    cdef int unload(self, Py_ssize_t slot, Parcel like, Parcels parcels) except -1
    cdef int64_t count(self, Py_ssize_t slot) except -1
    cdef int gauge(self, Py_ssize_t slot, Parcel* like) except -1
    cdef void catch_up(self, Parcels parcels) noexcept
    cdef void show_clock(self, Parcels parcels) noexcept
    cdef double held_bytes(self, Py_ssize_t slots) except -1

cdef class AllBuckets(Buckets):
    cdef object grid
    cdef Py_ssize_t limit
    cdef Store fresh(self, Scratch scratch)
    cdef int prepare(self, Py_ssize_t slot, Parcel* parcel) except -1
    cdef int add(self, Py_ssize_t slot, Parcel* parcel) except -1
    cdef Py_ssize_t bucket_count(self) noexcept

cdef class NewestBuckets(Buckets):
    cdef int64_t size, clock
    cdef readonly int64_t late
    cdef Store folds
    cdef Store fresh(self, Scratch scratch)
    cdef int64_t code(self, int64_t label) noexcept
    cpdef void advance(self, int64_t label) noexcept
    cdef Parcels digest(self, Batch batch, Store root, Groups groups)
    cdef void catch_up(self, Parcels parcels) noexcept
    cdef int add(self, Py_ssize_t slot, Parcel* parcel) except -1
    cdef void show_clock(self, Parcels parcels) noexcept
    cdef int fold(self, Py_ssize_t fold, Py_ssize_t slot, int64_t label) except -1
    cdef int read(self, Py_ssize_t slot, double* out) except -1
