from libc.stdint cimport int64_t

from runscore.kernels.batch cimport Batch
from runscore.kernels.parcels cimport Parcels
from runscore.stores.groups cimport Groups
from runscore.stores.store cimport Store

cdef Parcels cut(Batch batch, Store root, Groups groups, int64_t position)
