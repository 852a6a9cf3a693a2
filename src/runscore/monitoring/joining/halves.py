"""The compiled checks of half a pair. A number is valid if the engine would count it."""

import sys
from datetime import UTC, datetime
from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, bint, double, pointer
from cython.cimports.cpython.float import PyFloat_AS_DOUBLE
from cython.cimports.cpython.long import PyLong_AsLongLongAndOverflow
from cython.cimports.libc.math import INFINITY, nextafter
from cython.cimports.libc.stdint import INT64_MAX, int64_t
from cython.cimports.runscore.inputs.clock import floor_divide, quick_time
from cython.cimports.runscore.inputs.quick import quick_number
from cython.cimports.runscore.kernels import loops
from cython.cimports.runscore.monitoring.joining.halves import Half
from cython.cimports.runscore.monitoring.joining.ledger import Guess, new_guess

from runscore.core.refusals import BAD_VALUE, BAD_WEIGHT, show
from runscore.core.schema import MOST_OUTPUTS
from runscore.inputs.numbers import as_numbers
from runscore.monitoring.joining import events

_datetime = cython.declare(object, datetime)
_UTC = cython.declare(object, UTC)
_LONGEST_TEXT = cython.declare(Py_ssize_t, events.LONGEST_TEXT)
_SHARED_KEYS = cython.declare(Py_ssize_t, 10_000)
_KEY_TYPES = cython.declare(frozenset, frozenset([str, int, bool, tuple, type(None), np.str_]))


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
def _convert(value: Any, name: str) -> double:
    number: double = 0.0
    if type(value) is float:
        return PyFloat_AS_DOUBLE(value)
    if quick_number(value, cython.address(number)):
        return number
    array = as_numbers(value, name)
    if array.size != 1:
        raise ValueError(f"{name} must be one number for each id, not {array.size}")
    return float(array.flat[0])


def as_number(value: Any, name: str) -> double:
    number = _convert(value, name)
    if not loops.counts(number, 0.0, 1.0, 1.0):
        raise ValueError(f"{name} is {show(number)}: {BAD_VALUE}")
    return number


def as_weight(w: Any) -> double:
    weight = _convert(w, "w")
    if weight != 0.0 and not loops.counts(0.0, 0.0, weight, 1.0):
        raise ValueError(f"w is {show(weight)}: {BAD_WEIGHT}")
    return weight


def as_vector(value: Any, name: str, skips: bool) -> tuple[Any, ...]:
    """A row of several numbers, of which some may be missing if the metrics skip them."""
    array = as_numbers(value, name).astype(float)
    array = array[0] if array.ndim > 1 and len(array) == 1 else np.atleast_1d(array)
    if not 0 < array.size <= MOST_OUTPUTS or array.ndim > 2:
        wanted = f"one row of at most {MOST_OUTPUTS:,} numbers"
        raise ValueError(f"{name} has the shape {array.shape}, but must be {wanted}")
    numbers = array.ravel().tolist()
    invalid = [number for number in numbers if not loops.counts(number, 0.0, 1.0, 1.0)]
    if len(invalid) >= (len(numbers) if skips else 1):
        as_number(invalid[0], name)
    return tuple(numbers if array.ndim == 1 else map(tuple, array.tolist()))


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
    """Puts values and keys in the forms that a monitor's views take."""

    def __init__(self, form: Any) -> None:
        self.shared_keys: dict[Any, Any] = {}
        self.form, self.per_output, self.grouped = form, form.per_output, form.grouped
        self.has_model_part, self.takes_plain = form.has_model_part, form.takes_plain

    def label(self, half: pointer[Half], y_true: Any) -> object:
        """Fill in the value. Several outputs are returned instead."""
        if self.per_output:
            return self.value(y_true, "y_true")
        half.value = as_number(y_true, "y_true")
        return None

    def prediction(
        self,
        half: pointer[Half],
        y_pred: Any,
        w: Any,
        key: Any,
        model: Any,
        shadow: Any,
        inputs: dict | None,  # type: ignore[type-arg]
    ) -> Guess:
        """Fill in the value and the weight. A prediction that is not plain is returned instead."""
        if w is not None:
            half.weight = as_weight(w)
        is_one: bint = self.takes_plain or (model is not None and self.form.is_scalar)
        is_bare: bint = is_one and not inputs and type(y_pred) is not dict
        if is_bare and model is None and not shadow:
            half.value = as_number(y_pred, "y_pred")
            return None
        guess = new_guess(None, half.time, half.weight, key)
        if model is not None:
            guess.model = sys.intern(
                model if type(model) is str and is_plain(model) else events.as_model(model)
            )
        elif shadow:
            raise ValueError("a shadow needs the name of its model, as model=")
        guess.is_shadow = shadow
        if is_bare:
            guess.y_pred = as_number(y_pred, "y_pred")
            return guess
        given = self.form.sort_out(y_pred, inputs, guess.model, guess.is_shadow)
        values = {name: self.value(value, name) for name, value in given.items()}
        guess.y_pred = values.pop("y_pred", None)
        guess.inputs = values or None
        return guess

    def value(self, value: Any, name: str) -> object:
        if name in self.form.vectors and (events.is_sequence(value) or name in self.form.outputs):
            if type(value) not in (list, tuple, np.ndarray):  # which have no names to check
                self.form.require_in_place(name, value, True)
            return as_vector(value, name, self.form.skips)
        return as_number(value, name)

    def share(self, key: Any, model: Any) -> object:
        """The whole key in its plain type, as one object for all the rows that wait with it."""
        if not self.grouped:
            return None
        key = tuple(key) if type(key) is list else key
        if type(key) not in _KEY_TYPES:
            key = events.bounded_key(key)
        try:
            shared = self.shared_keys.get((key, model) if self.has_model_part else key, ...)
        except TypeError:  # it holds a list or a dict, which the checks below put in words
            shared = ...
        if shared is ...:
            if len(self.shared_keys) >= _SHARED_KEYS:
                self.shared_keys.clear()
            key = key if is_plain(key) else events.bounded_key(key)
            shared = self.form.whole_key(key, None if model is None else events.as_model(model))
            self.shared_keys[(key, model) if self.has_model_part else key] = shared
        return shared
