"""What "now" is, in nanoseconds. Neither clock takes a single odd reading on trust."""

import time as _time
from inspect import isbuiltin

import cython
from cython import bint, void
from cython.cimports.cpython.time import time_ns
from cython.cimports.libc.stdint import INT64_MAX, int64_t, uint64_t

from runscore.inputs.clock import FIRST_SECOND

NO_TIME = FIRST_SECOND * 10**9
_NO_TIME = cython.declare(int64_t, NO_TIME)
_SECOND = cython.declare(int64_t, 10**9)
_JUMP = cython.declare(int64_t, 2 * 10**9)  # between the wall clock and the monotonic one
_DOUBT = cython.declare(int64_t, 10 * 10**9)  # how long a jump must last to be believed
_MANY_BEHIND = cython.declare(int64_t, 20)  # rows


def gap(start: int64_t, end: int64_t) -> uint64_t:
    """How much later the end is, if it is. That may pass 2**63."""
    return cython.cast(uint64_t, end) - cython.cast(uint64_t, start) if end > start else 0


@cython.cclass
class Clock:
    """The wall clock or the event clock. The methods that move it return True if it went back.

    A long step forward must not expire rows at once: it may be time that a state spent on disk, or
    a leap that proves wrong. So until `lag_ends`, rows age by a time that is `lag` behind `now`.
    `has_returned` says that the clock last went back to where such a leap began.

    For the wall clock, `frozen_at` is the time when the journal entry being replayed came, or 0.
    `read_until` is how far a source with a backlog has been read. Rows do not age past it.

    For the event clock, `stride` is about the longest recent step, and `support` counts the rows
    since the last leap. `patience` is the longest step that neither expires rows nor empties a
    window.
    """

    def __init__(self, is_wall: bool, max_wait: int, patience: int) -> None:
        self.is_wall, self.max_wait, self.patience, self.now = is_wall, max_wait, patience, NO_TIME
        self.lag = self.lag_ends = self.support = self.stride = self.behind = 0
        self.frozen_at = self.doubted_at = 0
        self.read_until, self.has_returned = INT64_MAX, False
        self.mock = None if isbuiltin(_time.time_ns) else _time.time_ns  # a test may replace it
        if is_wall:
            self.now = _time.time_ns()
            self.offset = self.now - _time.monotonic_ns()

    def read(self) -> bint:
        if not self.is_wall:
            return False
        if self.frozen_at:
            self.now = self.frozen_at
            return False
        reading: int64_t = time_ns() if self.mock is None else self.mock()
        if self.doubted_at or not 0 <= reading - self.now < _SECOND:
            return self.check_reading(reading)
        self.now = reading
        return False

    def check_reading(self, reading: int64_t) -> bint:
        steady: int64_t = _time.monotonic_ns()
        jump = reading - steady - self.offset
        if not -_JUMP < jump < _JUMP:
            self.doubted_at = self.doubted_at or steady
            if steady - self.doubted_at < _DOUBT:
                self.now = steady + self.offset
                return False
        harmless = max(self.patience, cython.cast(uint64_t, _JUMP))
        if gap(0, jump) > harmless:
            self.put_on_trial(reading - jump, reading)
        elif gap(jump, 0) > harmless:
            self.go_back(reading)
        self.now, self.offset, self.doubted_at = reading, reading - steady, 0
        return gap(jump, 0) > harmless

    def put_on_trial(self, start: int64_t, end: int64_t) -> void:
        """A leap may prove wrong, so it ages no row until the clock has run on for `max_wait`."""
        self.lag = min(gap(start, end), cython.cast(uint64_t, INT64_MAX))
        wait: int64_t = self.max_wait
        self.lag_ends = min(end, INT64_MAX - wait) + wait

    def go_back(self, time: int64_t) -> void:
        self.has_returned = self.now < self.lag_ends and not self.is_long(time, self.now - self.lag)
        self.now, self.lag, self.lag_ends = time, 0, 0

    def is_leap(self, time: int64_t) -> bint:
        """Whether a step to this time would be harmful if wrong, and is unlike the stream."""
        step = gap(self.now, time)
        return step > self.patience and step // 4 > cython.cast(uint64_t, self.stride)

    def follow(self, time: int64_t, is_confirmed: bint) -> bint:
        """Move the event clock for a row. It goes back once most rows say that a leap was wrong."""
        self.behind = self.behind + 1 if self.is_long(time, self.now) else 0
        if self.behind > max(self.support, _MANY_BEHIND):
            self.go_back(time)
            self.behind = self.support = self.stride = 0
            return True
        if time > self.now:
            step = min(gap(self.now, time), cython.cast(uint64_t, INT64_MAX))
            if self.is_leap(time):
                self.support = 0
            if is_confirmed and self.is_long(self.now, time):
                self.put_on_trial(self.now, time)
            if self.now != _NO_TIME:
                self.stride = max(cython.cast(int64_t, step), self.stride - self.stride // 16)
            self.now = time
        self.support += not self.behind
        return False

    def is_long(self, start: int64_t, end: int64_t) -> bint:
        return gap(start, end) > self.max_wait

    def for_expiry(self) -> int64_t:
        return min(self.now - self.lag if self.now < self.lag_ends else self.now, self.read_until)
