from runscore.kernels.kernel cimport Kernel
from runscore.support.memory cimport Buffer

cdef dict pack(Kernel kernel, double* cells, list slots)
cdef void unpack(Kernel kernel, object state, Py_ssize_t count, Buffer cells) except *
