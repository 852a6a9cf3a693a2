"""A state's cells by group and bucket, each with its score."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from runscore.core.accumulator import Accumulator
from runscore.core.engine import state_of
from runscore.explaining import noise
from runscore.explaining.measure import Measure
from runscore.explaining.segments import Column, Floats, Mask, column_of, sums_by
from runscore.sources.keys import spelled_alike
from runscore.stores.decay import Fading

Places = NDArray[Any]


class Part(NamedTuple):
    """One model of one state."""

    state: Accumulator
    model: int


class History:
    """The cells of one or two parts: one for each bucket of each group, or for each block."""

    def __init__(self, measure: Measure, parts: Sequence[Part], by_block: bool = False) -> None:
        self.cells = measure.no_cells()
        keys, slots, places = list[Any](), [], []
        for state, model in parts:
            own, placed = self.cells.take(state_of(state), measure.first_lane(model), by_block)
            slots.append(placed["group"] + len(keys))
            places.append(placed)
            keys += own or [None]
        groups = column_of("", spelled_alike(keys) if parts[1:] else keys)
        self.keys, self.groups = list(groups.levels), groups.codes.astype(np.intp)[np.hstack(slots)]
        self.places: Places = np.concatenate(places) if places[1:] else places[0]
        self.is_second = np.arange(self.cells.size) >= len(places[0])
        if isinstance(state_of(parts[0].state).store, Fading):  # each group has a scale of its own
            ages = np.hstack([each["time"].max() - each["time"] for each in places])
            weights = np.ldexp(self.cells.weights(), -ages.clip(max=4000))
            self.cells = self.cells.pooled(np.arange(self.cells.size), self.cells.size, weights)
            self.places = np.zeros_like(self.places)
        weights = self.cells.weights()
        self.weights = weights / (weights.max(initial=0) or 1)
        self.scores, self.rounding = measure.scores(self.cells)

    def by_group(self, values: Floats, where: Mask | None = None) -> Floats:
        values = values if where is None else values * where
        return sums_by(self.groups, values, len(self.keys))

    def means(self, values: Floats, where: Mask | None = None) -> Floats:
        """For each group; 0 if it has no such cells."""
        weights = self.by_group(self.weights, where)
        return self.by_group(self.weights * values, where) / np.where(weights > 0, weights, 1)

    @cached_property
    def departures(self) -> Floats:
        """Each cell's sum of scores, less its group's usual. No move of traffic changes them."""
        return np.asarray(self.weights * (self.scores - self.means(self.scores)[self.groups]))

    def block_numbers(self, chosen: Mask) -> NDArray[np.intp]:
        """Number some cells' blocks in order, with each as wide as the widest among them."""
        own = self.places[chosen]
        shift = int(own["shift"].max(initial=0))
        moments = own["moment"] >> max(shift - 64, 0)
        positions = own["position"] >> shift if shift < 64 else 0 * moments
        order = np.lexsort([positions, moments])
        is_new = (np.diff(moments[order]) != 0) | (np.diff(positions[order]) != 0)
        numbers = np.zeros(len(own), np.intp)
        numbers[order[1:]] = is_new.cumsum()
        return noise.runs(numbers)


def key_columns(keys: list[Any], names: Sequence[str] | None) -> list[Column]:
    """Named as `to_columns` names them."""
    if keys == [None] and not names:
        return []
    lengths = {len(key) if type(key) is tuple else 0 for key in keys}
    if len(names or ()) == 1 or len(lengths) > 1 or lengths == {0}:
        return [column_of(names[0] if names else "key", keys)]
    names = names or [f"key_{i}" for i in range(lengths.pop())]
    return [column_of(*each) for each in zip(names, zip(*keys, strict=True), strict=True)]
