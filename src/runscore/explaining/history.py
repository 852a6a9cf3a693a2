"""A state's cells by group and bucket, each with its score, and the series that they form."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runscore.core.accumulator import Accumulator
from runscore.core.engine import state_of
from runscore.explaining import noise
from runscore.explaining.measure import Measure
from runscore.explaining.segments import Column, Floats, Mask, Segments, column_of, sums_by
from runscore.stores.decay import Fading

Places = NDArray[Any]
_MOST_AT_ONCE = 1 << 16  # slices of all the series that are scanned together, to stay in cache
_ROUNDING = 1e-8  # of a score, as a share of the metric and of the scores' spread


class History:
    """The cells of one or two *parts*, each of which is one model of one state."""

    def __init__(
        self, measure: Measure, parts: Sequence[tuple[Accumulator, int]], by_block: bool = False
    ) -> None:
        self.cells, numbers = measure.no_cells(), dict[Any, int]()
        groups, places, fadings = [], [], []
        for state, model in parts:
            keys, own = self.cells.take(state_of(state), measure.first_lane(model), by_block)
            known = [numbers.setdefault(key, len(numbers)) for key in keys or [None]]
            groups.append(np.array(known, np.intp)[own["group"]])
            places.append(own)
            fadings.append(own["time"] - own["time"].max(initial=-(2**62)))
        self.keys, self.groups = list(numbers), np.concatenate(groups)
        self.places: Places = np.concatenate(places) if places[1:] else places[0]
        self.is_second = np.arange(self.cells.size) >= len(groups[0])
        if isinstance(state_of(parts[0][0]).store, Fading):  # each group is on a scale of its own
            weights = np.ldexp(self.cells.weights(), np.concatenate(fadings).clip(-4000))
            self.cells = self.cells.pooled(np.arange(self.cells.size), self.cells.size, weights)
            self.places = np.zeros_like(self.places)
        weights = self.cells.weights()
        self.weights = weights / (weights.max(initial=0) or 1)
        self.scores = measure.scores(self.cells)
        spread = np.abs(self.scores).max(initial=0)
        level = np.nan_to_num(abs(measure.values(self.cells.pooled(0, 1))[0]), posinf=0)
        unit = spread + level or 1.0  # in which no square overflows or vanishes
        self.scores /= unit
        self.rounding = _ROUNDING * float(level + np.abs(self.scores).mean() * unit) / unit

    def by_group(self, values: Floats, where: Mask | None = None) -> Floats:
        values = values if where is None else values * where
        return sums_by(self.groups, values, len(self.keys))

    def means(self, where: Mask | None = None) -> Floats:
        """Each group's mean score; 0 if it has no such cells."""
        weights = self.by_group(self.weights, where)
        sums = self.by_group(self.weights * self.scores, where)
        return sums / np.where(weights > 0, weights, 1)

    def departures(self) -> Floats:
        """Each cell's sum of scores, less its group's usual. No move of traffic changes them."""
        return np.asarray(self.weights * (self.scores - self.means()[self.groups]))

    def segments(self, names: Sequence[str] | None, features: Sequence[str] | None) -> Segments:
        columns = key_columns(self.keys, names)
        known = [column.name for column in columns]
        for name in (name for name in features or () if name not in known):
            raise ValueError(f"{name!r:.80} is not among the keys' names: {', '.join(known)}")
        chosen = [column for column in columns if not features or column.name in features]
        return Segments(chosen, len(self.keys))


def key_columns(keys: list[Any], names: Sequence[str] | None) -> list[Column]:
    """Named as `to_columns` names them."""
    if keys == [None] and not names:
        return []
    lengths = {len(key) if type(key) is tuple else 0 for key in keys}
    if len(names or ()) == 1 or len(lengths) > 1 or lengths == {0}:
        return [column_of(names[0] if names else "key", keys)]
    names = names or [f"key_{i}" for i in range(lengths.pop())]
    return [column_of(*each) for each in zip(names, zip(*keys, strict=True), strict=True)]


class Series:
    """The sums and weights of any groups, slice by slice."""

    def __init__(self, history: History, sums: Floats, slices: NDArray[np.intp]) -> None:
        self._history, self._sums, self._slices = history, sums, slices
        self.length = int(slices.max(initial=0)) + 1

    def of(self, chosen: Mask) -> tuple[Floats, Floats]:
        """The one series of some cells."""
        slices, each = self._slices[chosen], (self._sums, self._history.weights)
        sums, weights = (sums_by(slices, own[chosen], self.length)[None] for own in each)
        return sums, weights

    def of_all(self, segments: Segments) -> Iterator[tuple[Floats, Floats]]:
        """The series of every segment, some at a time."""
        length, at_once = self.length, max(1, _MOST_AT_ONCE // self.length)
        for grid in segments.grids:
            owners = grid.cells()[self._history.groups]
            order = np.argsort(owners, kind="stable")
            owners, places = owners[order], (owners * length + self._slices)[order]
            each = self._sums[order], self._history.weights[order]
            for first in range(0, int(owners[-1]) + 1, at_once):
                rows = slice(*np.searchsorted(owners, [first, first + at_once]))
                if rows.stop > rows.start:
                    own, size = places[rows] - first * length, owners[rows.stop - 1] + 1 - first
                    sums, weights = (sums_by(own, x[rows], size * length) for x in each)
                    yield sums.reshape(-1, length), weights.reshape(-1, length)


def strongest_step(sums: Floats, weights: Floats, rounding: float) -> tuple[float, int]:
    """Of some series: the greatest strength of a step, NaN if none can tell, and where it is."""
    starts = noise.best_steps(sums, weights)
    strengths = noise.step(sums, weights, starts, rounding).strength()
    best = np.nan_to_num(strengths, nan=-1.0).argmax()
    return float(strengths[best]), int(starts[best])
