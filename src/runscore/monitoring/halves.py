"""The compiled checks of half a pair. What is unusual or wrong is left to `events`."""

from datetime import UTC, datetime
from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, bint, double, pointer
from cython.cimports.cpython.float import PyFloat_AS_DOUBLE
from cython.cimports.cpython.long import PyLong_AsLongLongAndOverflow
from cython.cimports.libc.math import INFINITY, isfinite, nextafter
from cython.cimports.libc.stdint import INT64_MAX, int64_t
from cython.cimports.runscore.inputs.clock import floor_divide, quick_time
from cython.cimports.runscore.monitoring.halves import Half
from cython.cimports.runscore.monitoring.ledger import LABEL, PREDICTION

from runscore.core.schema import MOST_OUTPUTS
from runscore.inputs.keys import fit_keys
from runscore.monitoring import events

_datetime = cython.declare(object, datetime)
_UTC = cython.declare(object, UTC)
_LONGEST_TEXT = cython.declare(Py_ssize_t, events.LONGEST_TEXT)
_SHARED_KEYS = cython.declare(Py_ssize_t, 10_000)
_KEY_TYPES = cython.declare(frozenset, frozenset([str, int, bool, tuple, type(None), np.str_]))
_NUMBER_TYPES = cython.declare(frozenset, frozenset([np.float32, np.float16, *events.INTEGERS]))


def is_plain(id: Any) -> bint:
    """Whether an id or a key needs neither conversion nor a closer look at its size."""
    overflow: cython.int = 1
    if type(id) is str:
        return len(cython.cast(str, id)) <= _LONGEST_TEXT
    if type(id) is int:
        PyLong_AsLongLongAndOverflow(id, cython.address(overflow))
    return not overflow


@cython.cfunc
@cython.inline
def _number(value: Any, name: str) -> double:
    if isinstance(value, float) and isfinite(PyFloat_AS_DOUBLE(value)):
        return PyFloat_AS_DOUBLE(value)
    if (type(value) is int and is_plain(value)) or type(value) in _NUMBER_TYPES:
        number: double = value
        if isfinite(number):
            return number
    return events.as_number(value, name)


def nanoseconds(t: Any, zone: Any) -> int64_t:
    """As `events.as_nanoseconds`, but quick for the usual types."""
    time: int64_t = INT64_MAX
    # A time zone of the user's own may raise, which only the slower way guards against.
    is_safe: bint = type(t) is not _datetime or t.tzinfo is None or t.tzinfo is _UTC
    if t is None or (is_safe and quick_time(t, cython.address(time))):
        return time
    return events.as_nanoseconds(t, zone)


def to_seconds(time: int64_t) -> object:
    """The first float not before the time, so that a bucket's first instant stays in it."""
    whole = floor_divide(time, 1_000_000_000)
    rest = time - whole * 1_000_000_000
    seconds: double = whole + rest / 1e9
    return nextafter(seconds, INFINITY) if (seconds - whole) * 1e9 + 0.5 < rest else seconds


@cython.cclass
class Reader:
    """Puts values, keys and times in the forms that one kind of accumulator takes."""

    def __init__(self, schema: Any) -> None:
        self.shared_keys: dict[Any, Any] = {}
        self.key_names, self.grid = schema.key_names, schema.grid
        self.per_output, self.compares = schema.per_output, schema.compares
        self.skips = schema.skips

    def read(self, half: pointer[Half], value: Any, w: Any, second: Any) -> object:
        """Fill in the value and the weight. A row of several numbers is returned instead."""
        name = "y_true" if half.side == LABEL else "y_pred"
        if w is not None:
            half.weight = _number(w, "w")
            if half.weight < 0:
                events.as_weight(w)
        if self.compares and half.side == PREDICTION:
            return self.read_one(value, name), self.read_one(second, "y_pred_b")
        if self.per_output:
            return (self.read_one(value, name),)
        half.value = _number(value, name)
        return None

    def read_one(self, value: Any, name: str) -> object:
        if self.per_output:
            return events.as_outputs(value, name, MOST_OUTPUTS, self.skips)
        return _number(value, name)

    def share(self, key: Any) -> object:
        """The key in its plain type, as one object for all the rows that wait with it."""
        key = tuple(key) if type(key) is list else key
        shared = self.shared_keys.get(key, ...) if type(key) in _KEY_TYPES else ...
        if shared is ...:
            if len(self.shared_keys) >= _SHARED_KEYS:
                self.shared_keys.clear()
            shared = key = key if is_plain(key) else events.bounded_key(key)
            if self.key_names is not None:
                (shared,) = fit_keys([key], self.key_names)
            self.shared_keys[key] = shared
        return shared

    def stamp(self, time: int64_t) -> object:
        """The time for `update`: a float, which is quick, unless it rounds into another bucket."""
        seconds, rounded = to_seconds(time), time
        quick_time(seconds, cython.address(rounded))
        if self.grid is None or self.grid.bucket(rounded) == self.grid.bucket(time):
            return seconds
        return np.datetime64(time, "ns")
