"""A monitor's settings, its counts, and all that it holds at one moment, as plain data."""

from __future__ import annotations

import typing
from collections.abc import Iterator
from datetime import timedelta
from itertools import repeat
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from runscore.core.accumulator import Accumulator
from runscore.core.settings import checked
from runscore.monitoring.joining.booking import SIDES
from runscore.monitoring.joining.ledger import ENTRY
from runscore.wrappers.windows import LONGEST, SHORTEST
from runscore.wrappers.wrapper import require_within

MOST_PENDING = 100_000_000

Views = dict[str | None, Accumulator]
"""By name. A monitor that was given a lone accumulator has it under None."""


class Settings(NamedTuple):
    max_wait: timedelta
    max_pending: int | None
    time: Literal["label", "prediction"]
    clock: Literal["wall", "event"]
    on_repeat: Literal["first", "last"]
    retention: timedelta | None

    def checked(self) -> Settings:
        hints = typing.get_type_hints(Settings)
        plain = Settings(*map(checked, hints, self, hints.values()))
        require_within("max_wait", plain.max_wait, SHORTEST, LONGEST)
        if plain.max_pending is not None:
            require_within("max_pending", plain.max_pending, 1, MOST_PENDING)
        if plain.retention is not None:
            require_within("retention", plain.retention, SHORTEST, LONGEST)
        return plain


class Stats(NamedTuple):
    """logged = 2·matched + pending + expired + evicted + duplicate + invalid + further."""

    logged: int
    matched: int
    pending: int
    expired: int
    evicted: int
    duplicate: int
    invalid: int
    further: int


class Rows(NamedTuple):
    """The ledger's entries of one side, oldest first. A column of nothing but None is None."""

    ids: list[Any]
    times: NDArray[np.int64]
    values: NDArray[np.float64]
    weights: NDArray[np.float64] | None = None
    keys: list[Any] | None = None
    details: list[Any] | None = None

    def each(self) -> Iterator[tuple[Any, ...]]:
        weights = repeat(1.0) if self.weights is None else self.weights.tolist()
        objects = self.keys or repeat(None), self.details or repeat(None)
        numbers = self.times.tolist(), self.values.tolist(), weights
        return zip(self.ids, *numbers, *objects, strict=False)


class Pace(NamedTuple):
    """What the join has learnt of its stream: see `Clock` and `Sampler`."""

    support: int = 0
    stride: int = 0
    lead: int = 0
    admitted: float = 1.0
    earlier: tuple[tuple[int, float], ...] = ()
    trial: tuple[int, ...] = ()
    """The event clock's `lag` and `lag_ends`, while a leap is on trial."""


class Held(NamedTuple):
    settings: Settings
    views: Views
    now: int
    counts: dict[str, int]
    rows: dict[str, Rows]
    ahead: list[tuple[Any, ...]]
    pace: Pace
    alerts: tuple[Any, ...] = ()

    @property
    def pending(self) -> int:
        predictions = self.rows["predictions"]
        besides = sum(len(guesses) - 1 for guesses in predictions.details or () if guesses)
        ahead = sum(part is not None for row in self.ahead for part in row[2:])
        return len(predictions.ids) + besides + len(self.rows["labels"].ids) + ahead


def sort_out(data: bytes, ids: list[Any], keys: list[Any], details: list[Any]) -> dict[str, Rows]:
    """The rows of each side, from `Ledger.export`."""
    entries, rows = np.frombuffer(data, ENTRY), {}
    for name, side in SIDES.items():
        (slots,) = np.nonzero(entries["side"] == side)
        slots = slots[np.lexsort((entries["serial"][slots], entries["time"][slots]))]
        own, order = entries[slots], slots.tolist()
        objects = _pick(keys, order), _pick(details, order)
        own_ids = [ids[slot] for slot in order]
        rows[name] = Rows(own_ids, own["time"], own["value"], own["weight"], *objects)
    return rows


def _pick(column: list[Any], slots: list[int]) -> list[Any] | None:
    picked = [column[slot] for slot in slots]
    return None if picked.count(None) == len(picked) else picked
