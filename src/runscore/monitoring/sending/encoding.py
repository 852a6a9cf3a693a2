"""The arguments of a logging call as the lines that a client sends."""

from __future__ import annotations

import json
import time
from datetime import UTC, date, datetime, timedelta, timezone
from typing import Any

import numpy as np

from runscore.inputs import midnights
from runscore.inputs.clock import INVALID, may_be_naive
from runscore.inputs.times import DAY
from runscore.monitoring.joining import events
from runscore.monitoring.joining.halves import as_number, as_vector, as_weight, is_plain

_EPOCH = datetime(1970, 1, 1)
_ELSEWHERE = timezone(timedelta(hours=1))
_encode = json.JSONEncoder(separators=(",", ":"), default=lambda day: day.isoformat()).encode


class Encoder:
    """A naive midnight may mean a date, until a naive time with an hour has been seen."""

    def __init__(self) -> None:
        self._has_instants = False

    def encode(
        self, id: Any, t: Any, key: Any, w: Any, model: Any, shadow: Any, values: dict[str, Any]
    ) -> list[str]:
        """A line for each row. One that is invalid says why, so that the watcher counts it."""
        if is_plain(id) and not may_be_naive(t):
            return [_line(id, events.as_nanoseconds(t), key, w, model, shadow, values)]
        count = 1
        try:
            count = events.count_rows(id) or 1
            ids, times, keys, weights, models, *columns = events.split(
                id, t, key, w, model, values, UTC
            )
            times = self._with_midnights(_with_dates(times, id, t), t)
        except Exception as error:
            return [_refusal(error)] * count
        rows = zip(ids, times, keys, weights, models, zip(*columns, strict=True), strict=True)
        return [
            _line(id, t, key, w, model, shadow, dict(zip(values, own, strict=True)))
            for id, t, key, w, model, own in rows
        ]

    def _with_midnights(self, times: list[Any], t: Any) -> list[Any]:
        """Send doubtful midnights without a zone, so a watcher west of Greenwich refuses them."""
        if self._has_instants or not may_be_naive(t):
            return times
        try:
            self._has_instants = midnights.shows_instants(t)
        except ValueError:
            is_midnight = [type(each) is int and not each % DAY for each in times]
            return [
                _EPOCH + timedelta(each // DAY) if stays else each
                for each, stays in zip(times, is_midnight, strict=True)
            ]
        return times


def _with_dates(times: list[Any], id: Any, t: Any) -> list[Any]:
    """A date stays one, since only the watcher knows in which zone its days begin."""
    if t is None or all(each % DAY for each in times):
        return times
    shifted = events.split(id, t, None, None, None, {}, _ELSEWHERE)[1]
    return [
        each if each == other else np.datetime64(int(each) // DAY, "D").item()
        for each, other in zip(times, shifted, strict=True)
    ]


def _line(
    id: Any, t: Any, key: Any, w: Any, model: Any, shadow: Any, values: dict[str, Any]
) -> str:
    try:
        if t == INVALID:
            raise ValueError(events.BAD_TIME)
        fields = {"id": id if is_plain(id) else events.as_id(id)}
        for name, value in values.items():
            if type(value) is dict and name != "y_true":
                fields[name] = {
                    events.as_model(each): _numbers(own, name) for each, own in value.items()
                }
            elif value is not None or len(values) == 1:
                fields[name] = _numbers(value, name)
        if isinstance(t, date):
            fields["t"] = t
        else:  # stamped here, so that a wait in the buffer does not move the row in time
            fields["t_ns"] = time.time_ns() if t == events.NOW else int(t)
        if key is not None:
            is_short = type(key) is tuple and len(key) <= events.MOST_PARTS
            is_ready = all(map(is_plain, key)) if is_short else is_plain(key)
            fields["key"] = key if is_ready else events.bounded_key(key)
        if w is not None:
            fields["w"] = as_weight(w)
        if model is not None:
            fields["model"] = events.as_model(model)
        if shadow:
            fields["shadow"] = True
        return _encode(fields)
    except Exception as error:
        return _refusal(error)


def _numbers(value: Any, name: str) -> Any:
    if type(value) is not float and events.is_sequence(value):
        return as_vector(value, name, False)
    return as_number(value, name)


def _refusal(error: Exception) -> str:
    return _encode({"refused": str(error)[:300]})
