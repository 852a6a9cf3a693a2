"""Interleaves partitions by time, so that rows age with the slowest."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

EARLIEST, LATEST = -(2**63), 2**63 - 1


class Backlog:
    """One partition's decoded lines that wait for the other partitions to catch up."""

    def __init__(self) -> None:
        self.lines: list[Any] = []
        self.offsets: list[int] = []
        self.times: NDArray[np.int64] = np.empty(0, np.int64)
        self._recent = [EARLIEST, EARLIEST]

    def extend(self, lines: list[Any], offsets: list[int], times: NDArray[np.int64]) -> None:
        self.lines += lines
        self.offsets += offsets
        self.times = np.append(self.times, times)
        self.note(times)

    def note(self, times: NDArray[np.int64]) -> None:
        self._recent = [*self._recent, *times[times > EARLIEST][-2:].tolist()][-2:]

    @property
    def reached(self) -> int:
        """The partition's time: the earlier of its last two lines', since one may be wrong."""
        return min(self._recent)

    def release(self, until: int) -> tuple[list[Any], list[int], NDArray[np.int64]]:
        """The lines up to the last that is due, so that a wrong time holds none back."""
        (due,) = np.nonzero(self.times <= until)
        n = int(due[-1]) + 1 if len(due) else 0
        taken = self.lines[:n], self.offsets[:n], self.times[:n]
        del self.lines[:n], self.offsets[:n]
        self.times = self.times[n:]
        return taken


def interleave(times: list[NDArray[np.int64]]) -> list[int]:
    """The order by time of several partitions' lines, in which each keeps its own order."""
    rising = [
        np.minimum.accumulate(np.where(each == EARLIEST, LATEST, each)[::-1])[::-1]
        for each in times
    ]
    order: list[int] = np.argsort(np.concatenate(rising), kind="stable").tolist()
    return order
