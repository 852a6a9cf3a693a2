"""Searches of a block of text that take many bytes at a time, and let other threads run."""

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, p_uchar, uchar
from cython.cimports.runscore.support.memory import address


def count_byte(data: Any, byte: bytes) -> int:
    at = cython.cast(p_uchar, address(np.frombuffer(data, np.uint8)))
    wanted: uchar = byte[0]
    size: Py_ssize_t = len(data)
    total: Py_ssize_t = 0
    start: Py_ssize_t
    with cython.nogil:
        for start in range(0, size, 192):
            found: uchar = 0  # a narrow count lets the compiler use wide vectors
            for i in range(min(192, size - start)):
                found += at[start + i] == wanted
            total += found
    return int(total)


def holds_letters(data: Any, letters: bytes) -> bool:
    """Whether three letters, given in lower case, stand in a row in any case."""
    at = cython.cast(p_uchar, address(np.frombuffer(data, np.uint8)))
    a: uchar = letters[0]
    b: uchar = letters[1]
    c: uchar = letters[2]
    size: Py_ssize_t = len(data)
    found: uchar = 0
    with cython.nogil:
        for i in range(size - 2):
            found |= (at[i] | 0x20 == a) & (at[i + 1] | 0x20 == b) & (at[i + 2] | 0x20 == c)
    return bool(found)
