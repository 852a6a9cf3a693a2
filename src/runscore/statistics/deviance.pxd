cdef double unit_deviance(double y, double p, double gap, double power) noexcept nogil
