"""Keys as Python objects, numbered in the order first seen."""

from datetime import date
from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, p_int, void
from cython.cimports.cpython.dict import PyDict_GetItemWithError
from cython.cimports.runscore.support.memory import address

NOT_PLAIN = object()
_date = cython.declare(object, date)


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
        found = PyDict_GetItemWithError(self.slots, key)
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


def number_objects(items: list[Any]) -> tuple[Any, list[Any]]:
    """Each item's number, and the distinct items."""
    codes = np.empty(len(items), np.intc)
    out = cython.cast(p_int, address(codes))
    keys: Keys = Keys()
    for i in range(len(codes)):
        out[i] = keys.slot(items[i], len(items))
    return codes, keys.labels
