"""Raw memory for the compiled modules.

State lives here and not in NumPy arrays because NumPy may release the GIL, and holding the
GIL from the first write to the last is what makes an update atomic.
"""

from typing import TYPE_CHECKING

import cython
from cython import Py_ssize_t, bint, p_char, p_void, pointer, size_t, void
from cython.cimports.cpython.buffer import PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer
from cython.cimports.cpython.mem import PyMem_Free, PyMem_Realloc
from cython.cimports.libc.stdint import int64_t
from cython.cimports.libc.stdlib import calloc, free, malloc
from cython.cimports.libc.string import memcpy, memset
from cython.cimports.runscore.support.structs import Memory, ask_for_huge_pages

HUGE_PAGE = cython.declare(Py_ssize_t, 1 << 21)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _prefer_huge_pages(data: p_char, size: Py_ssize_t) -> void:
    """They are many times cheaper to get, and scattered writes wait less for the page tables."""
    if size >= HUGE_PAGE:
        before = cython.cast(size_t, data) % 4096
        ask_for_huge_pages(data - before, size + before)


@cython.cclass
class Buffer:
    """An endless array of zeroed items, which grows when one is asked for."""

    if TYPE_CHECKING:  # declared in the .pxd
        item_size: int

    def __dealloc__(self) -> None:
        PyMem_Free(self.data)

    def at(self, item: Py_ssize_t) -> p_void:
        """The item's address, which holds until the buffer next grows."""
        if item >= self.capacity:
            capacity = max(item + 1, self.capacity + self.capacity // 2)
            used, size = self.capacity * self.item_size, capacity * self.item_size
            # `realloc` would copy to small pages, until it is large enough to move them instead.
            is_moved: bint = size < HUGE_PAGE or used > 16 * HUGE_PAGE
            data = cython.cast(p_char, PyMem_Realloc(self.data if is_moved else cython.NULL, size))
            if not data:
                raise MemoryError
            _prefer_huge_pages(data, size)
            if used and not is_moved:
                memcpy(data, self.data, used)
                PyMem_Free(self.data)
            memset(data + used, 0, size - used)
            self.data: p_char = data
            self.capacity: Py_ssize_t = capacity
        return self.data + item * self.item_size

    def integer(self, item: Py_ssize_t) -> pointer[int64_t]:
        return cython.cast(pointer[int64_t], self.at(item))


def new_buffer(item_size: Py_ssize_t) -> Buffer:
    buffer: Buffer = Buffer.__new__(Buffer)
    buffer.item_size = item_size
    return buffer


def grow(memory: pointer[Memory], size: Py_ssize_t) -> bint:
    """Make working memory hold `size` bytes, the new ones zeros. False if memory ran out."""
    if size <= memory.size:
        return True
    size = max(size, 4 * memory.size if memory.size < 16 * HUGE_PAGE else 2 * memory.size)
    is_large: bint = size >= HUGE_PAGE // 2
    alignment: size_t = HUGE_PAGE if is_large else 64
    size = (size + alignment - 1) & ~(alignment - 1)
    base = calloc(size + alignment, 1) if is_large else malloc(size + alignment)
    if not base:
        return False
    data = cython.cast(p_char, (cython.cast(size_t, base) + alignment - 1) & ~(alignment - 1))
    _prefer_huge_pages(data, size)
    if not is_large:
        memset(data + memory.size, 0, size - memory.size)
    if memory.size:
        memcpy(data, memory.data, memory.size)
    free(memory.base)
    memory[0] = Memory(base=base, data=data, size=size)
    return True


def release(memory: pointer[Memory]) -> void:
    free(memory.base)
    memory[0] = Memory(base=cython.NULL, data=cython.NULL, size=0)


def address(array: object) -> p_void:
    """Where a contiguous array's data starts. The caller keeps the array alive."""
    view = cython.declare(cython.Py_buffer)
    PyObject_GetBuffer(array, cython.address(view), PyBUF_C_CONTIGUOUS)
    data = view.buf
    PyBuffer_Release(cython.address(view))
    return data
