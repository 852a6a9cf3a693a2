"""Raw memory for the compiled modules.

State lives here and not in NumPy arrays because NumPy may release the GIL, and holding the
GIL from the first write to the last is what makes an update atomic.
"""

import cython
from cython import Py_ssize_t, p_char, p_void
from cython.cimports.cpython.buffer import PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer
from cython.cimports.cpython.mem import PyMem_Free, PyMem_Realloc
from cython.cimports.libc.stdint import int64_t
from cython.cimports.libc.string import memset


@cython.cclass
class Buffer:
    """An endless array of zeroed items, which grows when one is asked for."""

    def __cinit__(self, item_size: Py_ssize_t = 8) -> None:
        self.item_size = item_size
        self.capacity = 0
        self.data = cython.NULL

    def __dealloc__(self) -> None:
        PyMem_Free(self.data)

    def at(self, item: Py_ssize_t) -> p_void:
        """The item's address, which holds until the buffer next grows."""
        if item >= self.capacity:
            capacity = max(item + 1, self.capacity + self.capacity // 2)
            data = cython.cast(p_char, PyMem_Realloc(self.data, capacity * self.item_size))
            if not data:
                raise MemoryError
            used = self.capacity * self.item_size
            memset(data + used, 0, capacity * self.item_size - used)
            self.data, self.capacity = data, capacity
        return self.data + item * self.item_size

    def integer(self, item: Py_ssize_t) -> cython.pointer[int64_t]:
        return cython.cast(cython.pointer[int64_t], self.at(item))


def address(array: object) -> p_void:
    """Where a contiguous array's data starts. The caller keeps the array alive."""
    view = cython.declare(cython.Py_buffer)
    PyObject_GetBuffer(array, cython.address(view), PyBUF_C_CONTIGUOUS)
    data = view.buf
    PyBuffer_Release(cython.address(view))
    return data
