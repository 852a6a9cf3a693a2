"""Which ids an overloaded monitor keeps: those of the lowest ranks, whatever their rows say.

A pair is scored only if its id would have been kept at every moment of the last `max_wait`.
Otherwise, while the share grows back, the pairs with quick labels would be too many.
"""

from typing import Any

import cython
from cython import double
from cython.cimports.libc.stdint import INT64_MAX, INT64_MIN, int64_t, uint64_t
from cython.cimports.runscore.monitoring.joining.ledger import LABEL, PREDICTION, Ledger

_STEP = cython.declare(double, 0.97)
_LOW_LOAD = cython.declare(double, 0.6)
_GOOD_LOAD = cython.declare(double, 0.8)


def rank(id: Any) -> double:
    """Even between 0 and 1. Unlike Python's hash, it is the same after a restart."""
    text: str = id if type(id) is str else repr(id)
    mixed: uint64_t = 0xCBF29CE484222325
    odd: uint64_t = 0x9E3779B97F4A7C15
    letter: cython.Py_UCS4
    for letter in text:
        mixed = (mixed ^ cython.cast(uint64_t, letter)) * odd
        mixed ^= mixed >> 29
    return (((mixed * odd) >> 12) + 0.5) / 2.0**52


@cython.cclass
class Sampler:
    """Ids with a rank below `admitted` may wait, and those below `scored` may make a pair.

    `earlier` has each lower value that `admitted` lately had, with the time until which it binds.
    """

    def __init__(self) -> None:
        self.admitted = self.scored = 1.0
        self.earlier: list[Any] = []
        self.next_review, self.cursor = INT64_MIN, 0

    def victim(self, ledger: Ledger) -> cython.int:
        """The next slot to be evicted. Each round of the ledger admits a little less."""
        while True:
            self.cursor -= 1
            if self.cursor <= 0:
                self.cursor, self.admitted = len(ledger.ids), self.admitted * _STEP
                self.scored = min(self.scored, self.admitted)
            elif (
                ledger.entry(self.cursor).side in (PREDICTION, LABEL)
                and rank(ledger.ids[self.cursor]) >= self.admitted
            ):
                return self.cursor

    def review(self, load: double, now: int64_t, max_wait: int64_t) -> cython.int:
        """Admit more, if what waits is only the share `load` of what may."""
        self.next_review = min(now, INT64_MAX - max_wait) + max_wait // 8
        if load < _LOW_LOAD and self.admitted < 1:
            self.earlier.append((cython.cast(object, now) + max_wait, self.admitted))
            self.admitted = min(1.0, self.admitted * _GOOD_LOAD / max(load, 1e-9))
            self.cursor = 0
        self.earlier = [each for each in self.earlier if each[0] >= now]
        self.scored = self.admitted
        for _, share in self.earlier:
            self.scored = min(self.scored, share)
        return 0
