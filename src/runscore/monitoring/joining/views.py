"""One accumulator of a monitor: which predictions it takes, and how it is given them."""

import sys
from operator import itemgetter
from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, double, pointer
from cython.cimports.cpython.object import PyObject
from cython.cimports.libc.stdint import int64_t
from cython.cimports.runscore.core.intake import MOST_ARGUMENTS
from cython.cimports.runscore.inputs.clock import quick_time
from cython.cimports.runscore.monitoring.joining.halves import to_seconds
from cython.cimports.runscore.monitoring.joining.ledger import Guess
from cython.cimports.runscore.monitoring.joining.views import PyObject_Vectorcall

from runscore.core.engine import Engine, update_method
from runscore.monitoring.joining.form import argument, is_by_model

_update = cython.declare(object, update_method(Engine))


@cython.cclass
class View:
    def __init__(self, accumulator: Any, form: Any) -> None:
        schema, self.accumulator = accumulator.blueprint.schema, accumulator
        self.timed, self.grouped, self.grid = schema.timed, schema.grouped, schema.grid
        self.models = schema.models if schema.compares else None
        self.is_by_model, self.values = is_by_model(schema), schema.values[1:]
        self.is_plain = [value.name for value in self.values] == ["y_pred"]
        self.skips = schema.skips and not schema.per_output  # else the rest of the pair counts
        inputs = [] if self.is_plain else [sys.intern(value.name) for value in self.values]
        self.names = (*inputs, *["t"] * self.timed, *["key"] * self.grouped)
        self.weighted_names = (*self.names, "w")
        names, self.form, self.pick = schema.key_names, form, None
        if names and names != form.key_names:
            self.pick = itemgetter(*map(form.key_names.index, names))

    def add(
        self,
        y_true: object,
        y_pred: object,
        inputs: list | None,  # type: ignore[type-arg]
        weight: double,
        time: int64_t,
        key: Any,
    ) -> cython.int:
        """Add a pair, with `y_pred` or else each of the `values`. It raises if it does not count.

        This is a call of `update`, with the keywords' names made once and not for each pair.
        """
        arguments = cython.declare(pointer[PyObject][MOST_ARGUMENTS])
        accumulator = self.accumulator
        w = None if weight == 1.0 else cython.cast(object, weight)
        t = self.stamp(time) if self.timed else None
        key = key if self.pick is None else self.pick(key)
        arguments[0], arguments[1], arguments[2] = _at(accumulator), _at(y_true), _at(y_pred)
        n: Py_ssize_t = 3
        if inputs is not None:
            for n, value in enumerate(inputs, 3):
                arguments[n - 1] = _at(value)
        arguments[n] = _at(t)
        arguments[n + self.timed] = _at(key)
        arguments[n + self.timed + self.grouped] = _at(w)
        names = self.names if w is None else self.weighted_names
        skipped = accumulator.skipped if self.skips else None
        PyObject_Vectorcall(
            _update, arguments, 2 + self.is_plain, _at(names) if names else cython.NULL
        )
        if self.skips and accumulator.skipped != skipped:
            raise ValueError(f"{accumulator.blueprint.spec} skipped the pair as invalid")
        return 0

    def offer(self, y_true: object, guesses: tuple, time: int64_t) -> cython.int:  # type: ignore[type-arg]
        """Add the last of an id's guesses, if it is for this view and completes its row."""
        guess: Guess = guesses[-1]
        if self.models is None:
            if guess.is_shadow and not self.is_by_model:
                return 0
            if self.is_by_model and guess.model is None and guess.inputs is not None:
                for key, inputs in (rows := self.form.each_model(guess, self.values)):
                    self.add(y_true, None, [*inputs.values()], guess.weight, time, key)
                if rows:
                    return 0
            if self.is_plain:
                return self.add(y_true, guess.y_pred, None, guess.weight, time, guess.key)
            inputs = [guess.value(value.input) for value in self.values]
        elif guess.model is None:
            inputs = [guess.value(value.name) for value in self.values]
            for i, value in enumerate(self.values):
                if inputs[i] is None:
                    inputs[i] = guess.value(argument(value))
            if None in inputs:
                return 0
        elif len(guesses) < len(self.models):
            return 0
        else:
            by_model = {cython.cast(Guess, each).model: each for each in guesses}
            own = [by_model.get(model) for model in self.models]
            if guess.model not in self.models or None in own:
                return 0
            guess = own[0]  # the weight, the key and the row's own inputs are the first model's
            inputs = [
                cython.cast(Guess, own[each.model or 0]).value(each.input) for each in self.values
            ]
        return self.add(y_true, None, inputs, guess.weight, time, guess.key)

    def stamp(self, time: int64_t) -> object:
        """The time for `update`: a float, which is quick, unless it rounds into another bucket."""
        seconds, rounded = to_seconds(time), time
        quick_time(seconds, cython.address(rounded))
        if self.grid is None or self.grid.bucket(rounded) == self.grid.bucket(time):
            return seconds
        return np.datetime64(time, "ns")


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _at(value: object) -> pointer[PyObject]:
    return cython.cast(pointer[PyObject], value)
