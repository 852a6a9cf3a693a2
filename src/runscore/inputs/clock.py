"""Times as nanoseconds since the epoch, and the grids that put them in buckets."""

import math
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, bint, double, p_double, pointer
from cython.cimports.cpython import datetime as c_datetime
from cython.cimports.libc.math import floor
from cython.cimports.libc.stdint import INT64_MIN, int64_t
from cython.cimports.runscore.support.memory import Buffer, address

c_datetime.import_datetime()

INVALID = INT64_MIN  # as NumPy's NaT
FIRST_SECOND = int(datetime(1678, 1, 1, tzinfo=UTC).timestamp())
END_SECOND = int(datetime(2262, 1, 1, tzinfo=UTC).timestamp())

_FIRST_SECOND = cython.declare(int64_t, FIRST_SECOND)
_END_SECOND = cython.declare(int64_t, END_SECOND)
_NAIVE_EPOCH = cython.declare(object, datetime(1970, 1, 1))
_AWARE_EPOCH = cython.declare(object, datetime(1970, 1, 1, tzinfo=UTC))


def floor_divide(a: int64_t, b: int64_t) -> int64_t:
    """a // b for b > 0, where C's division would round towards zero."""
    return a // b - (a % b < 0)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _from_seconds(seconds: double) -> int64_t:
    if not _FIRST_SECOND <= seconds < _END_SECOND:
        return INT64_MIN
    whole = floor(seconds)
    return cython.cast(int64_t, whole) * 1_000_000_000 + cython.cast(
        int64_t, (seconds - whole) * 1e9 + 0.5
    )


def from_seconds(seconds: Any) -> Any:
    """Nanoseconds for an array of seconds."""
    source, result = np.ascontiguousarray(seconds, float), np.empty(seconds.shape, np.int64)
    given, out = (
        cython.cast(p_double, address(source)),
        cython.cast(pointer[int64_t], address(result)),
    )
    for i in range(cython.cast(Py_ssize_t, source.size)):
        out[i] = _from_seconds(given[i])
    return result


def quick_time(t: Any, out: pointer[int64_t]) -> bint:
    """Convert a float, an int or a datetime. False for other types."""
    if isinstance(t, float):
        out[0] = _from_seconds(t)
    elif type(t) is int:
        out[0] = _from_seconds(t) if _FIRST_SECOND <= t < _END_SECOND else INT64_MIN
    elif c_datetime.PyDateTime_CheckExact(t):
        since = t - (_NAIVE_EPOCH if t.tzinfo is None else _AWARE_EPOCH)
        seconds: int64_t = c_datetime.timedelta_days(since)
        out[0] = _from_seconds(86_400 * seconds + c_datetime.timedelta_seconds(since))
        if out[0] != INT64_MIN:
            out[0] += 1000 * c_datetime.timedelta_microseconds(since)
    else:
        return False
    return True


def from_scalar(t: object) -> int | None:
    """Nanoseconds for a float, an int or a datetime; None for other types."""
    nanoseconds: int64_t = 0
    return nanoseconds if quick_time(t, cython.address(nanoseconds)) else None


@cython.cclass
class Grid:
    """Maps a time to its bucket's label, which rises with time."""

    def bucket(self, nanoseconds: int64_t) -> int64_t:
        raise NotImplementedError

    def relabel(self, times: Any) -> None:
        """Replace each time of a contiguous array with its bucket's label."""
        values = cython.cast(pointer[int64_t], address(times))
        for i in range(len(times)):
            values[i] = self.bucket(values[i])


@cython.final
@cython.cclass
class Slices(Grid):
    """Numbers buckets floor(t·buckets/period), exactly."""

    period: int64_t
    buckets: int64_t

    def __init__(self, period: int, buckets: int) -> None:
        common = math.gcd(period, buckets)
        if max(period, (period // common) * (buckets // common)) >= 2**63:
            raise ValueError(f"the period is too long to cut into exactly {buckets} buckets")
        self.period, self.buckets = period // common, buckets // common

    @cython.ccall
    def bucket(self, nanoseconds: int64_t) -> int64_t:
        whole, rest = floor_divide(nanoseconds, self.period), nanoseconds % self.period
        if self.buckets == 1:
            return whole
        return (
            whole * self.buckets + (rest + self.period * (rest < 0)) * self.buckets // self.period
        )


@cython.cclass
class Steps(Grid):
    """Buckets of one length, labelled by their start in microseconds."""

    length: int64_t
    origin: int64_t
    start: int64_t  # of the last bucket found, since times mostly come in order
    end: int64_t

    def __init__(self, length: int, origin: int) -> None:
        self.length, self.origin = length, origin

    @cython.cfunc
    def find(self, microseconds: int64_t) -> cython.void:
        self.start = self.origin + self.length * floor_divide(
            microseconds - self.origin, self.length
        )
        self.end = self.start + self.length

    @cython.ccall
    def bucket(self, nanoseconds: int64_t) -> int64_t:
        microseconds = floor_divide(nanoseconds, 1000)
        if not self.start <= microseconds < self.end:
            self.find(microseconds)
        return self.start

    def relabel(self, times: Any) -> None:
        values = cython.cast(pointer[int64_t], address(times))
        start: int64_t = 0
        end: int64_t = 0
        for i in range(len(times)):
            if not start <= floor_divide(values[i], 1000) < end:
                start, end = self.bucket(values[i]), self.end
            values[i] = start

    def span(self, microseconds: int) -> tuple[int, int]:
        """The start and end of the bucket that holds a time."""
        self.find(microseconds)
        return self.start, self.end


@cython.final
@cython.cclass
class Calendar(Steps):
    """Buckets of uneven length: number i starts at `edge(i)`, near origin + i·length."""

    edge: Callable[[int], int]
    edges: Buffer  # each twice the edge plus one, so that 0 means not yet known

    def __init__(self, length: int, origin: int, edge: Callable[[int], int]) -> None:
        super().__init__(length, origin)
        self.edge, self.edges = edge, Buffer()

    @cython.cfunc
    def known_edge(self, number: int64_t) -> int64_t:
        place = 2 * number if number >= 0 else -2 * number - 1
        if not self.edges.integer(place)[0]:
            edge: int64_t = self.edge(number)
            self.edges.integer(place)[0] = 2 * edge + 1
        return self.edges.integer(place)[0] >> 1

    @cython.cfunc
    def find(self, microseconds: int64_t) -> cython.void:
        number = floor_divide(microseconds - self.origin, self.length)
        while microseconds < self.known_edge(number):
            number -= 1
        while microseconds >= self.known_edge(number + 1):
            number += 1
        self.start, self.end = self.known_edge(number), self.known_edge(number + 1)
