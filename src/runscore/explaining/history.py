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
from runscore.explaining.segments import Column, Floats, Mask, Numbers, column_of, sums_by
from runscore.sources.keys import spelled_alike
from runscore.stores.decay import Fading

Places = NDArray[Any]
ENOUGH_BUCKETS = 10  # with fewer, blocks tell the noise better
_FEWEST_PEERS = 4


class Part(NamedTuple):
    """One model of one state, with a cell for each bucket of each group or for each block."""

    state: Accumulator
    model: int
    by_block: bool = False


class History:
    """The cells of one or two parts."""

    def __init__(self, measure: Measure, parts: Sequence[Part]) -> None:
        self.cells, self.parts = measure.no_cells(), parts
        keys, slots, places, ages = list[Any](), [], [], []
        for state, model, by_block in parts:
            own, placed = self.cells.take(measure.tap(state, model), by_block)
            is_fading = isinstance(state_of(state).store, Fading)  # then a time is a group's scale
            ages.append((placed["time"].max(initial=-(2**62)) - placed["time"]) * is_fading)
            slots.append(placed["group"] + len(keys))
            places.append(np.zeros_like(placed) if is_fading else placed)
            keys += own or [None]
        groups = column_of("", spelled_alike(keys) if parts[1:] else keys)
        self.keys, self.groups = list(groups.levels), groups.codes.astype(np.intp)[np.hstack(slots)]
        self.places: Places = np.concatenate(places) if places[1:] else places[0]
        self.is_second = np.arange(self.cells.size) >= len(places[0])
        self.times, self.buckets = np.unique(self.places["time"], return_inverse=True)
        if (halvings := np.hstack(ages)).any():
            weights = np.ldexp(self.cells.weights(), -halvings.clip(max=4000))
            self.cells = self.cells.pooled(np.arange(self.cells.size), self.cells.size, weights)
        weights = self.cells.weights()
        weights /= weights.max(initial=0) or 1
        self.weights = weights / (weights.sum() or 1)
        self.scores, self.rounding = measure.scores(self.cells, self.groups)

    def by_group(self, values: Floats, where: Mask | None = None) -> Floats:
        values = values if where is None else values * where
        return sums_by(self.groups, values, len(self.keys))

    def means(self, values: Floats, where: Mask | None = None) -> Floats:
        """For each group; 0 if it has no such cells."""
        weights = self.by_group(self.weights, where)
        return _ratio(self.by_group(self.weights * values, where), weights)

    @cached_property
    def columns(self) -> dict[str, Floats]:
        """Each cell's part in a `Series`.

        Scores are taken from their group's usual, so that no move of traffic changes a sum.
        """
        sums = self.weights * (self.scores - self.means(self.scores)[self.groups])
        columns = {"sums": sums, "weights": self.weights, "rows": self.cells.counts()}
        if len(self.keys) >= _FEWEST_PEERS and len(self.times) >= ENOUGH_BUCKETS:
            columns["own_sums"] = sums - self._shared(sums)
        return columns

    def _shared(self, sums: Floats) -> Floats:
        """The part of each cell's sum that goes with what all the groups did in its bucket."""
        groups, weights = self.groups, self.weights
        slices = self.buckets + len(self.times) * self.is_second
        sizes = _ratio(self.by_group(np.abs(sums)), self.by_group(weights))
        common = _ratio(
            sums_by(slices, _ratio(sums, sizes[groups]), 0), sums_by(slices, weights, 0)
        )
        common = common[slices] - self.means(common[slices])[groups]
        slopes = _ratio(self.by_group(sums * common), self.by_group(weights * common * common))
        return np.asarray(weights * common * slopes[groups])

    def slices(self, side: Mask, way: int) -> tuple[Numbers, Numbers]:
        """Of some cells of one part: those of one way, and the number of each one's slice."""
        cells = np.flatnonzero(side)
        if not (len(cells) and self.parts[int(self.is_second[cells[0]])].by_block):
            return cells, self.buckets[cells]
        ways = self.places["way"][cells]
        cells = cells[ways == min(way, ways.max())]
        return cells, self._block_numbers(self.places[cells])

    @staticmethod
    def _block_numbers(own: Places) -> Numbers:
        """In order, with each block as wide as the widest among them."""
        shift = int(own["shift"].max(initial=0))
        moments = own["moment"] >> max(shift - 64, 0)
        positions = own["position"] >> shift if shift < 64 else 0 * moments
        order = np.lexsort([positions, moments])
        is_new = (np.diff(moments[order]) != 0) | (np.diff(positions[order]) != 0)
        numbers = np.zeros(len(own), np.intp)
        numbers[order[1:]] = is_new.cumsum()
        return noise.runs(numbers)


def _ratio(sums: Floats, weights: Floats) -> Floats:
    return sums / np.where(weights > 1e-300, weights, np.inf)


def key_columns(keys: list[Any], names: Sequence[str] | None) -> list[Column]:
    """Named as `to_columns` names them."""
    if keys == [None] and not names:
        return []
    lengths = {len(key) if type(key) is tuple else 0 for key in keys}
    if len(names or ()) == 1 or len(lengths) > 1 or lengths == {0}:
        return [column_of(names[0] if names else "key", keys)]
    names = names or [f"key_{i}" for i in range(lengths.pop())]
    return [column_of(*each) for each in zip(names, zip(*keys, strict=True), strict=True)]
