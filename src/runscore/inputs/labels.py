"""Numbers distinct keys in the order first seen."""

from datetime import date
from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, bint, p_int, p_void, pointer, void
from cython.cimports.cpython.dict import PyDict_GetItem
from cython.cimports.libc.stdint import int64_t
from cython.cimports.runscore.support import index
from cython.cimports.runscore.support.memory import address
from cython.cimports.runscore.support.structs import Index
from cython.cimports.runscore.support.threads import run_parts

NOT_PLAIN = object()
_date = cython.declare(object, date)
PART_ROWS = cython.declare(Py_ssize_t, 1 << 18)

Translation = cython.struct(codes=p_int, n=Py_ssize_t, table=p_int)


def plain_key(key: Any) -> Any:
    """The key, if it is one of those that need no conversion; else `NOT_PLAIN`."""
    if (
        type(key) is str
        or type(key) is int
        or type(key) is bool
        or type(key) is _date
        or key is None
    ):
        return key
    if type(key) is tuple and key:
        for part in key:
            if type(part) is tuple or plain_key(part) is not part:
                return NOT_PLAIN
        return key
    return NOT_PLAIN


@cython.cclass
class Keys:
    """The groups of one accumulator."""

    def __cinit__(self) -> None:
        self.labels: list[Any] = []
        self.slots: dict[Any, int] = {}

    def slot(self, key: object, limit: Py_ssize_t) -> Py_ssize_t:
        """The key's slot, the next free one if it is new."""
        found = PyDict_GetItem(self.slots, key)
        if found:
            return cython.cast(object, found)
        if len(self.labels) >= limit:
            raise ValueError(
                f"the key {key!r:.80} would be one group more than max_groups={limit} allows: "
                "group by something coarser, or raise max_groups"
            )
        self.slots[key] = len(self.labels)
        self.labels.append(key)
        return len(self.labels) - 1

    def truncate(self, size: Py_ssize_t) -> void:
        while len(self.labels) > size:
            del self.slots[self.labels.pop()]


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _translate_part(argument: p_void, part: Py_ssize_t) -> bint:
    job = cython.cast(pointer[Translation], argument)
    codes, table = job.codes, job.table
    for i in range(part * PART_ROWS, min(job.n, (part + 1) * PART_ROWS)):
        codes[i] = table[codes[i]]
    return True


def translate(codes: p_int, n: Py_ssize_t, table: p_int) -> void:
    """Replace each code with its entry in the table."""
    job = Translation(codes=codes, n=n, table=table)
    run_parts(_translate_part, cython.address(job), (n + PART_ROWS - 1) // PART_ROWS, n, False)


def number_integers(integers: Any) -> tuple[Any, Any]:
    """Each integer's number, and the row at which each number first comes."""
    source = np.ascontiguousarray(integers, np.int64)
    n: Py_ssize_t = len(source)
    codes, firsts = np.empty(n, np.intc), np.empty(n, np.int64)
    values = cython.cast(pointer[int64_t], address(source))
    out, first = cython.cast(p_int, address(codes)), cython.cast(pointer[int64_t], address(firsts))
    seen = cython.declare(Index, Index(entries=cython.NULL, capacity=0, size=0))
    number: Py_ssize_t = 0
    distinct: Py_ssize_t = 0
    with cython.nogil:
        for i in range(n):
            out[i] = number = index.intern(cython.address(seen), 0, values[i])
            if number == distinct:
                first[distinct] = i
                distinct += 1
            elif number < 0:
                break
    index.release(cython.address(seen))
    if number < 0:
        raise MemoryError
    return codes, firsts[:distinct]


def number_objects(items: list[Any]) -> tuple[Any, list[Any]]:
    """Each item's number, and the distinct items."""
    codes = np.empty(len(items), np.intc)
    out = cython.cast(p_int, address(codes))
    keys: Keys = Keys()
    for i in range(len(codes)):
        out[i] = keys.slot(items[i], len(items))
    return codes, keys.labels
