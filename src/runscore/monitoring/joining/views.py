"""One accumulator of a monitor: which predictions it takes, and how it is given them."""

from operator import itemgetter
from typing import Any

import cython
import numpy as np
from cython import double
from cython.cimports.libc.stdint import int64_t
from cython.cimports.runscore.inputs.clock import quick_time
from cython.cimports.runscore.monitoring.joining.halves import to_seconds
from cython.cimports.runscore.monitoring.joining.ledger import Guess

from runscore.core.engine import Engine, update_method
from runscore.monitoring.joining.form import argument, is_by_model

_update = cython.declare(object, update_method(Engine))
_update_weighted = cython.declare(object, Engine.update_weighted)


@cython.cclass
class View:
    def __init__(self, accumulator: Any, form: Any) -> None:
        schema, self.accumulator = accumulator.blueprint.schema, accumulator
        self.timed, self.grouped, self.grid = schema.timed, schema.grouped, schema.grid
        self.models = schema.models if schema.compares else None
        self.is_by_model, self.values = is_by_model(schema), schema.values[1:]
        self.is_plain = [value.name for value in self.values] == ["y_pred"]
        self.skips = schema.skips and not schema.per_output  # else the rest of the pair counts
        names, self.form, self.pick = schema.key_names, form, None
        if names and names != form.key_names:
            self.pick = itemgetter(*map(form.key_names.index, names))

    def add(
        self,
        y_true: object,
        y_pred: object,
        inputs: dict | None,  # type: ignore[type-arg]
        weight: double,
        time: int64_t,
        key: Any,
    ) -> cython.int:
        """Add a pair, with either `y_pred` or `inputs`. It raises if the pair does not count."""
        accumulator = self.accumulator
        w = None if weight == 1.0 else cython.cast(object, weight)
        t = self.stamp(time) if self.timed else None
        key = key if self.pick is None else self.pick(key)
        skipped = accumulator.skipped if self.skips else None
        if inputs is not None:
            group = {"key": key} if self.grouped else {}
            _update(accumulator, y_true, w=w, t=t, **inputs, **group)
        elif self.grouped:
            _update(accumulator, y_true, y_pred, w=w, t=t, key=key)
        else:  # without keywords, which take time to parse
            _update_weighted(accumulator, y_true, y_pred, w, t)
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
                    self.add(y_true, None, inputs, guess.weight, time, key)
                if rows:
                    return 0
            if self.is_plain:
                return self.add(y_true, guess.y_pred, None, guess.weight, time, guess.key)
            inputs = {value.name: guess.value(value.input) for value in self.values}
        elif guess.model is None:
            inputs = {value.name: guess.value(value.name) for value in self.values}
            for value in self.values:
                if inputs[value.name] is None:
                    inputs[value.name] = guess.value(argument(value))
            if None in inputs.values():
                return 0
        else:
            by_model = {cython.cast(Guess, each).model: each for each in guesses}
            own = [by_model.get(model) for model in self.models]
            if guess.model not in self.models or None in own:
                return 0
            guess = own[0]  # the weight, the key and the row's own inputs are the first model's
            inputs = {
                value.name: cython.cast(Guess, own[value.model or 0]).value(value.input)
                for value in self.values
            }
        return self.add(y_true, None, inputs, guess.weight, time, guess.key)

    def stamp(self, time: int64_t) -> object:
        """The time for `update`: a float, which is quick, unless it rounds into another bucket."""
        seconds, rounded = to_seconds(time), time
        quick_time(seconds, cython.address(rounded))
        if self.grid is None or self.grid.bucket(rounded) == self.grid.bucket(time):
            return seconds
        return np.datetime64(time, "ns")
