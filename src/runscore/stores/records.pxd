cimport cython

from runscore.kernels.definitions cimport Layout, Load
from runscore.kernels.kernel cimport Scratch
from runscore.stores.spans cimport Series
from runscore.stores.store cimport Table
from runscore.support.memory cimport Buffer

cdef enum:              # how a block's record starts, unless with the number of its way, from 1
    NO_BLOCK = 0
    RUN = -1

@cython.final
cdef class Recorder:
    cdef Scratch scratch
    cdef Layout* sums
    cdef Table whole
    cdef Buffer folds
    cdef int read(self, Table table, Series* series, int ways, double* out) except -1
    cdef int leave_out(self, Table table, Series* series, double* total, double* out) except -1
    cdef int move_quantile(self, Table table, Series* series, Py_ssize_t lane, Load* load, double* out) except -1
