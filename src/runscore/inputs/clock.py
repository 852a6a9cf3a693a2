"""Times as nanoseconds since the epoch, and the grids that put them in buckets."""

import math
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, bint, double, p_double, pointer, void
from cython.cimports.cpython import datetime as c_datetime
from cython.cimports.libc.math import floor
from cython.cimports.libc.stdint import INT64_MIN, int64_t
from cython.cimports.runscore.support.memory import address

c_datetime.import_datetime()

INVALID = INT64_MIN  # as NumPy's NaT
FIRST_SECOND = int(datetime(1678, 1, 1, tzinfo=UTC).timestamp())
END_SECOND = int(datetime(2262, 1, 1, tzinfo=UTC).timestamp())

_FIRST_SECOND = cython.declare(double, FIRST_SECOND)
_END_SECOND = cython.declare(double, END_SECOND)
_SLACK = cython.declare(int64_t, 4)  # buckets by which a calendar may stray from even steps
_NAIVE_EPOCH = cython.declare(object, datetime(1970, 1, 1))
_AWARE_EPOCH = cython.declare(object, datetime(1970, 1, 1, tzinfo=UTC))


def floor_divide(a: int64_t, b: int64_t) -> int64_t:
    """a // b for b > 0, where C's division would round towards zero."""
    return a // b - (a % b < 0)


def _from_seconds(seconds: double) -> int64_t:
    """It has no branch, so that a loop over it is vectorised."""
    inside = min(_END_SECOND, max(_FIRST_SECOND, seconds))
    whole = floor(inside)
    time: int64_t = cython.cast(int64_t, whole) * 1_000_000_000
    time += cython.cast(int64_t, (inside - whole) * 1e9 + 0.5)
    is_valid: int64_t = (seconds >= _FIRST_SECOND) & (seconds < _END_SECOND)
    return (time & -is_valid) | (INT64_MIN & (is_valid - 1))


def convert_seconds(seconds: p_double, n: Py_ssize_t, out: pointer[int64_t]) -> void:
    for i in range(n):
        out[i] = _from_seconds(seconds[i])


def from_seconds(seconds: Any) -> Any:
    """Nanoseconds for an array of seconds."""
    source, result = np.ascontiguousarray(seconds, float), np.empty(seconds.shape, np.int64)
    out = cython.cast(pointer[int64_t], address(result))
    convert_seconds(cython.cast(p_double, address(source)), source.size, out)
    return result


def quick_time(t: Any, out: pointer[int64_t]) -> bint:
    """Convert a float, an int or a datetime. False for other types."""
    if isinstance(t, float):
        out[0] = _from_seconds(t)
    elif type(t) is int:
        out[0] = _from_seconds(t) if -(2**40) < t < 2**40 else INT64_MIN
    elif c_datetime.PyDateTime_CheckExact(t):
        since = t - (_NAIVE_EPOCH if t.tzinfo is None else _AWARE_EPOCH)
        seconds: int64_t = c_datetime.timedelta_days(since)
        out[0] = _from_seconds(86_400 * seconds + c_datetime.timedelta_seconds(since))
        if out[0] != INT64_MIN:
            out[0] += 1000 * c_datetime.timedelta_microseconds(since)
    else:
        return False
    return True


def may_be_naive(t: Any) -> bint:
    """False for the usual times that cannot be a naive datetime, or hold one."""
    return t is not None and type(t) not in (float, int) and not getattr(t, "tzinfo", None)


def from_scalar(t: object) -> int | None:
    """Nanoseconds for a float, an int or a datetime; None for other types."""
    nanoseconds: int64_t = 0
    return nanoseconds if quick_time(t, cython.address(nanoseconds)) else None


@cython.cclass
class Grid:
    """Maps a time to its bucket's label, which rises with time."""

    def cover(self, earliest: int64_t, latest: int64_t) -> void:
        """Get ready to label these times and all between, without the GIL."""

    def relabel(self, times: pointer[int64_t], n: Py_ssize_t) -> void:
        """Replace each time, which must be covered, with its bucket's label."""

    def bucket(self, time: int64_t) -> int64_t:
        self.cover(time, time)
        self.relabel(cython.address(time), 1)
        return time


@cython.cclass
class Slices(Grid):
    """Numbers buckets floor(t·buckets/period), exactly."""

    def __init__(self, period: int, buckets: int) -> None:
        common = math.gcd(period, buckets)
        if max(period, (period // common) * (buckets // common)) >= 2**63:
            raise ValueError(f"the period is too long to cut into exactly {buckets} buckets")
        self.period, self.buckets = period // common, buckets // common

    def relabel(self, times: pointer[int64_t], n: Py_ssize_t) -> void:
        period, buckets = self.period, self.buckets
        for i in range(n):
            whole, rest = floor_divide(times[i], period), times[i] % period
            times[i] = whole * buckets
            if buckets > 1:
                times[i] += (rest + period * (rest < 0)) * buckets // period


@cython.cclass
class Steps(Grid):
    """Buckets of one length, labelled by their start in microseconds."""

    def __init__(self, length: int, origin: int) -> None:
        self.length, self.origin = length, origin
        self.last_start, self.last_end = 0, 0
        self.known = cython.NULL  # a calendar's edges

    def edge(self, number: int64_t) -> int64_t:
        return self.known[number] >> 1 if self.known else self.origin + number * self.length

    def number(self, microseconds: int64_t, per_length: double) -> int64_t:
        """A guess, put right by the edges. That is quicker than dividing, and suits a calendar."""
        number = cython.cast(int64_t, (microseconds - self.origin) * per_length)
        while microseconds < self.edge(number):
            number -= 1
        while microseconds >= self.edge(number + 1):
            number += 1
        return number

    def relabel(self, times: pointer[int64_t], n: Py_ssize_t) -> void:
        per_length = 1.0 / self.length
        for i in range(n):
            times[i] = self.edge(self.number(floor_divide(times[i], 1000), per_length))

    def bucket(self, time: int64_t) -> int64_t:
        """A stream's next row is mostly in the same bucket as the last."""
        microseconds = floor_divide(time, 1000)
        if not self.last_start <= microseconds < self.last_end:
            self.cover(time, time)
            number = self.number(microseconds, 1.0 / self.length)
            self.last_start, self.last_end = self.edge(number), self.edge(number + 1)
        return self.last_start

    def span(self, microseconds: int) -> tuple[int, int]:
        """The start and end of the bucket that holds a time."""
        # The first bucket may start before the first valid time.
        time = min(max(microseconds * 1000, FIRST_SECOND * 10**9), END_SECOND * 10**9 - 1)
        return self.bucket(time), self.last_end


@cython.cclass
class Calendar(Steps):
    """Buckets of uneven length: number i starts at `edge(i)`, near origin + i·length."""

    def __init__(self, length: int, origin: int, edge: Callable[[int], int]) -> None:
        super().__init__(length, origin)
        reach = (origin - FIRST_SECOND * 10**6) // length + 2 * _SLACK
        # Twice each edge plus one, so that 0 means unknown. It never moves, as threads read it.
        self.find_edge, self.memo = edge, np.zeros(2 * reach, np.int64)
        self.known = cython.cast(pointer[int64_t], address(self.memo[reach:]))

    def cover(self, earliest: int64_t, latest: int64_t) -> void:
        first = floor_divide(floor_divide(earliest, 1000) - self.origin, self.length)
        last = floor_divide(floor_divide(latest, 1000) - self.origin, self.length)
        for number in range(first - _SLACK, last + _SLACK + 1):
            if not self.known[number]:
                self.known[number] = 2 * self.find_edge(number) + 1
