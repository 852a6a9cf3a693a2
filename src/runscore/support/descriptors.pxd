cdef extern from "Python.h":
    ctypedef struct PyMethodDef
    ctypedef struct PyTypeObject
    ctypedef struct PyMethodDescrObject:
        PyMethodDef* d_method

    object PyDescr_NewMethod(PyTypeObject* kind, PyMethodDef* method)
