"""The keys of one accumulator's groups, and the slot of each."""

from typing import Any

import cython
from cython import Py_ssize_t, void
from cython.cimports.cpython.dict import PyDict_GetItemWithError

MOST_SLOTS = 2**31 - 1


class LimitReached(ValueError):
    """Valid rows were refused, since there is no room for their groups or buckets."""


@cython.cclass
class Groups:
    """Slots are numbered in the order in which their keys were first seen."""

    def __init__(self, limit: int | None) -> None:
        self.keys: list[Any] = []
        self.slots: dict[Any, int] = {}
        self.limit = limit or MOST_SLOTS

    def find(self, key: object) -> Py_ssize_t:
        """The key's slot, or -1."""
        found = PyDict_GetItemWithError(self.slots, key)
        return cython.cast(object, found) if found else -1

    def slot(self, key: object) -> Py_ssize_t:
        """The key's slot, the next free one if it is new."""
        slot = self.find(key)
        return slot if slot >= 0 else self.append(key)

    def append(self, key: object) -> Py_ssize_t:
        slot = len(self.keys)
        if slot >= self.limit:
            raise LimitReached(
                f"the key {key!r:.80} would be one group more than max_groups={self.limit} "
                "allows: group by something coarser"
            )
        self.keys.append(key)
        self.slots[key] = slot
        return slot

    def truncate(self, size: Py_ssize_t) -> void:
        while len(self.keys) > size:
            self.slots.pop(self.keys[-1], None)
            del self.keys[-1]
