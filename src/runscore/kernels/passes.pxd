from runscore.kernels.batch cimport Batch
from runscore.kernels.parcels cimport Parcels

cdef void screen(Batch batch) except *
cdef Parcels survey(Batch batch)
cdef void fill(Batch batch, Parcels parcels, int* numbers) except *
cdef Parcels summarise(Batch batch, Py_ssize_t run_length)
