# The parts of Python's C API that Cython does not declare.
from cpython.object cimport PyObject, PyTypeObject

cdef extern from "Python.h":
    ctypedef object (*PyCFunction)(object, object)
    ctypedef struct PyMethodDef:
        const char* ml_name
        PyCFunction ml_meth
        int ml_flags
        const char* ml_doc
    ctypedef struct PyMethodDescrObject:
        PyMethodDef* d_method
    enum:
        METH_FASTCALL, METH_KEYWORDS
    void PyObject_GC_UnTrack(PyObject* container)
    object PyDescr_NewMethod(PyTypeObject* kind, PyMethodDef* method)
