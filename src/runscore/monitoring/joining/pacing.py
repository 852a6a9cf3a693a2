"""Moves the event clock with the rows. One that would make it leap waits to be confirmed."""

from __future__ import annotations

from typing import Any

import cython
from cython import Py_ssize_t, bint, pointer
from cython.cimports.libc.stdint import int64_t, uint64_t
from cython.cimports.runscore.monitoring.joining.booking import Booker
from cython.cimports.runscore.monitoring.joining.clocks import gap
from cython.cimports.runscore.monitoring.joining.halves import Half, is_plain
from cython.cimports.runscore.monitoring.joining.ledger import LABEL, PREDICTION, Guess, new_guess

from runscore.monitoring.joining.clocks import NO_TIME

LEAP = "t is far ahead of the rows before and after it"

_NO_TIME = cython.declare(int64_t, NO_TIME)
_YOUNG = cython.declare(int64_t, 20)  # rows, before which a stream has no habits to go by
_MAJORITY = cython.declare(int64_t, 10)  # the lead in rows that settles whether a leap is real
_YOUNG_MAJORITY = cython.declare(int64_t, 2)  # the lead that makes a young stream's leap real
_FAR = cython.declare(uint64_t, 30 * 86_400 * 10**9)  # a step that even a young stream doubts
_MOST_AHEAD = cython.declare(Py_ssize_t, 1000)


@cython.cclass
class Pacer(Booker):  # type: ignore[misc]
    def _enter(
        self,
        half: pointer[Half],
        id: Any,
        key: Any,
        y_true: Any,
        guess: Guess | None,
        is_vetted: bint = False,
        moves_clock: bint = True,
    ) -> cython.int:
        """Take a valid row. What is not in `half` is in `y_true`, in `guess`, or in both."""
        moves_clock &= not self._clock.is_wall
        if moves_clock and not is_vetted:
            if (
                self._clock.is_leap(half.time)
                and (self._counts.logged >= _YOUNG or self._is_far(self._clock.now, half.time))
                and self._clock.now != _NO_TIME
            ):
                return self._hold_back(half, id, key, y_true, guess)
            if self._clock.support < _YOUNG and self._is_far(half.time, self._clock.now):
                self._doubt_start(half.time)
            if self._ahead:
                self._vote(-1)
        ticks: bint = (half.time if moves_clock else self._clock.now) >= self._next_tick
        if ticks:
            self._tick(False)
        if moves_clock:
            self._wait_turn()
            if self._clock.follow(half.time, is_vetted):
                self._rewind()
        refused = self._admit(half, id, key, y_true, guess)
        if ticks:
            self._tick(True)
        return refused

    def _is_far(self, start: int64_t, end: int64_t) -> bint:
        return gap(start, end) > _FAR and self._clock.is_long(start, end)

    def _doubt_start(self, time: int64_t) -> cython.int:
        """A row is far behind a stream's first ones. If that is just one, it waits after all."""
        self._wait_turn()
        ledger = self._ledger
        valid = self._counts.logged - self._counts.invalid
        if ledger.pending.rows != 1 or valid != 1:
            if valid < _YOUNG:
                self._clock.put_on_trial(time, self._clock.now)
            return 0
        slot = ledger.pending.first()
        entry, y_true, guess = ledger.entry(slot), None, None
        if entry.side == LABEL:
            y_true = ledger.details[slot] or entry.value
        else:
            (guess,) = self._guesses_in(slot)
        self._ahead, self._lead = [(ledger.ids[slot], entry.time, y_true, guess)], 1
        ledger.drop(slot)
        self._clock.now, self._clock.support = time, 0
        self._rewind()
        return 0

    def _hold_back(
        self, half: pointer[Half], id: Any, key: Any, y_true: Any, guess: Guess | None
    ) -> cython.int:
        """Keep a row that would make the clock leap, until the next rows show if it is right."""
        if half.side == LABEL and y_true is None:
            y_true = half.value
        if half.side == PREDICTION and guess is None:
            guess = new_guess(half.value, half.time, half.weight, key)
        is_whole: bint = y_true is not None and guess is not None
        self._wait_turn()
        self._ahead.append((id if not is_whole or is_plain(id) else None, half.time, y_true, guess))
        self._counts.logged += 1 + is_whole
        return self._vote(1)

    def _vote(self, vote: cython.int) -> cython.int:
        self._lead += vote
        enough = _MAJORITY if self._counts.logged >= _YOUNG else _YOUNG_MAJORITY
        if not -_MAJORITY < self._lead < enough or len(self._ahead) >= _MOST_AHEAD:
            self._decide(self._lead > 0)
        return 0

    def finish(self) -> None:
        """Say that no rows follow, to settle any leap of the event clock."""
        self._decide(self._lead > 0 and (len(self._ahead) > 1 or self._counts.logged < _YOUNG))
        if not self._clock.is_wall:
            self._clock.lag = self._clock.lag_ends = 0

    def _decide(self, is_real: bool) -> None:
        """Cross the gap to the rows held back; or take them without moving the clock, if near."""
        self._wait_turn()
        rows, self._ahead, self._lead = self._ahead, [], 0
        nearest = min([row[1] for row in rows], default=0)
        half = cython.declare(Half, Half(LABEL, 0, 0.0, 1.0))
        guess: Guess | None
        for id, half.time, y_true, guess in rows:
            size = (y_true is not None) + (guess is not None)
            self._counts.logged -= size
            half.side, half.value = LABEL if guess is None else PREDICTION, 0.0
            if guess is None and type(y_true) is float:
                half.value, y_true = y_true, None
            if is_real or not self._clock.is_long(self._clock.now, half.time):
                is_vetted: bint = not self._clock.is_long(nearest, half.time)
                self._enter(cython.address(half), id, None, y_true, guess, is_vetted, is_real)
            else:
                self.refuse(size, LEAP)

    def _tick(self, after: bool) -> None:
        """Called before and after a row that takes the clock to `_next_tick` or past it."""
        raise NotImplementedError

    def _rewind(self) -> None:
        """Called when the clock has gone back."""
        raise NotImplementedError
