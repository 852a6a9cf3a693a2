from runscore.inputs.structs cimport Selection
from runscore.kernels.definitions cimport Part, Rows, Workspace

cdef bint is_sorted_out(Rows* rows) noexcept nogil
cdef void _note_invalid(Part* part, Workspace* space, Py_ssize_t output, Py_ssize_t start, Py_ssize_t n, Py_ssize_t kept) noexcept nogil
cdef void select(char* dropped, Selection* chunk, Py_ssize_t* listed) noexcept nogil
cdef bint screen(Part* part, Workspace* space, Rows* rows, Py_ssize_t start, Py_ssize_t n, char* dropped) noexcept nogil
cdef bint _take_together(Part* part, Workspace* space, Rows* rows, Py_ssize_t start, Py_ssize_t n) noexcept nogil
cdef bint _take_apart(Part* part, Workspace* space, Rows* rows, Py_ssize_t start, Py_ssize_t n) noexcept nogil
cdef bint _make_room(Part* part, Rows* rows, Py_ssize_t size, bint tallied) noexcept nogil
cdef void _finish(Part* part, Workspace* space, Rows* rows) noexcept nogil
cdef bint take(Part* part, Rows* rows, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t chunk_rows, char* dropped) noexcept nogil
