cimport cython
from libc.stdint cimport int64_t

from runscore.kernels.batch cimport Batch
from runscore.kernels.definitions cimport Parcel
from runscore.kernels.kernel cimport Kernel
from runscore.kernels.parcels cimport Parcels
from runscore.stores.groups cimport Groups
from runscore.stores.store cimport Store

@cython.final
cdef class State:
    cdef readonly Store store
    cdef readonly Groups groups
    cdef public int64_t skipped, unpredicted
    cdef public set saves
    cdef public tuple orders
    cdef bint is_limited
    cdef bint has_instants  # whether a naive time that is no midnight has come
    cdef Py_ssize_t unchecked_size, full_size
    cdef double full_limit
    cdef int64_t horizon
    cdef int64_t patience, next_sweep
    cdef Store store_for(self, Kernel kernel)
    cdef int require_room(self, Store store) except -1
    cdef Py_ssize_t add_row(self, object key, Parcel* row) except -1
    cdef list columns  # of the first table of several outputs, against which later ones are checked
    cdef bint is_one_cell(self) noexcept
    cdef Parcels digest(self, Batch batch)
    cpdef void commit(self, Parcels parcels) except *
    cpdef bint forget_idle(self) except -1
    cdef int keep(self, list slots) except -1
    cpdef Parcels unload(self, Py_ssize_t only=*, object within=*)

cdef State new_state(Store store, Groups groups, bint is_limited, int64_t patience=*)
