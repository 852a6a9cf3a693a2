cimport cython
from cpython.object cimport PyObject

cdef extern from "structmember.h":
    ctypedef struct PyMemberDef:
        Py_ssize_t offset
    ctypedef struct PyMemberDescrObject:
        PyMemberDef* d_member

cdef enum Field:
    ID, Y_TRUE, Y_PRED, T, T_NS, W, MODEL, SHADOW, KEY, FIELDS

@cython.final
cdef class LineReader:
    cdef public object inputs_of
    cdef object kind, read_parts, absent, tidy
    cdef dict tidied
    cdef Py_ssize_t[FIELDS] offsets

    cdef int look_at(self, object line) except -1
    cdef object key_of(self, object line)
    cdef object tidy_part(self, object part)

cdef inline object field(LineReader reader, object line, Field which):
    """Of the line that was last looked at."""
    return <object>(<PyObject**>(<char*><PyObject*>line + reader.offsets[<int>which]))[0]
