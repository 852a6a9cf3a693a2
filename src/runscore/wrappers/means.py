"""The mean of groups' results, in which a group counts the same however many rows it has."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runscore.core.blueprint import Blueprint
from runscore.core.engine import state_of
from runscore.core.snapshot import Snapshot, ranks_of
from runscore.core.view import Readings, Units
from runscore.inputs.keys import as_key
from runscore.inputs.numbers import as_numbers
from runscore.stores.buckets import BUCKET


@dataclass(frozen=True)
class Means:
    """A `GroupBy`, read as its means `over` some parts of its keys, or over whole keys.

    It has what tables and gates ask of an accumulator.
    """

    groups: Any
    over: tuple[str, ...] | None = None
    weights: Any = None

    def __post_init__(self) -> None:
        names = self.groups.blueprint.schema.key_names or ()
        if lacking := [name for name in self.over or () if name not in names]:
            raise ValueError(f"a mean over {lacking[0]!r:.80} needs groups with a key of that name")

    @property
    def names(self) -> tuple[str, ...]:
        """The parts of the keys that remain."""
        return tuple(n for n in self.groups.names if n not in self.over) if self.over else ()

    @property
    def blueprint(self) -> Blueprint:
        template = self.groups.metric
        like = type(self.groups)(template, self.names) if self.names else template
        blueprint: Blueprint = like.blueprint
        return blueprint

    @property
    def count(self) -> int:
        return int(self.groups.count)

    @property
    def skipped(self) -> int:
        return int(self.groups.skipped)

    @property
    def unpredicted(self) -> int:
        return int(self.groups.unpredicted)

    def snapshot(self) -> Snapshot:
        """A row for each remaining key, or for each of its buckets."""
        view = self.groups.blueprint.view
        store, keys, (data, buckets) = state_of(self.groups).read_all(is_brief=True)
        records = np.frombuffer(data).reshape(-1, store.scratch.kernel.reading_width)
        firsts = np.flatnonzero(records[:, 0] % 1 == 0)  # a block's mark is never a whole number
        lengths = np.diff(firsts, append=len(records)) - 1
        listed = None if buckets is None else np.frombuffer(buckets, BUCKET)
        slots = np.arange(len(keys)) if listed is None else listed["slot"]
        weights = self._weights_of(keys)[slots]
        counts = records[firsts, 0].astype(np.int64) * (weights > 0)
        remaining, places = self._remaining(keys)
        starts = np.zeros_like(slots) if listed is None else listed["label"]
        if remaining is None and listed is None:
            parts: dict[Any, Any] = {(0, 0): np.flatnonzero(counts)}
        else:
            parts = defaultdict(list)
            for row in np.lexsort([starts, places[slots]]).tolist():
                parts[places[slots[row]], starts[row]] += [row] if counts[row] else []
        means = [
            view.mean_of(_units(records, firsts[rows], lengths[rows], weights[rows]))
            for rows in parts.values()
        ]
        groups, labels = np.array(list(parts), np.int64).reshape(-1, 2).T
        return Snapshot(
            self.blueprint,
            np.array([counts[rows].sum() for rows in parts.values()], np.int64),
            _stacked(means) if means else view.results(np.empty((0, store.reading_width))),
            remaining,
            groups,
            None if listed is None else labels,
            (),
        )

    def _remaining(self, keys: list[Any]) -> tuple[list[Any] | None, NDArray[np.intp]]:
        """The distinct keys that remain, and each group's place among them."""
        if not self.names:
            return None, np.zeros(len(keys), np.intp)
        kept, known = list(map(self.groups.names.index, self.names)), dict[Any, int]()
        parts = (tuple(key[i] for i in kept) if kept[1:] else key[kept[0]] for key in keys)
        places = np.array([known.setdefault(part, len(known)) for part in parts], np.intp)
        orders = dict(enumerate(state_of(self.groups).orders))
        if not any(own := tuple(map(orders.get, kept))):
            return list(known), places
        distinct = list(known)
        order = np.lexsort(ranks_of(distinct, own)[::-1])
        return [distinct[i] for i in order], np.argsort(order)[places]

    def _weights_of(self, keys: list[Any]) -> NDArray[np.float64]:
        if self.weights is None:
            return np.ones(len(keys))
        if not hasattr(self.weights, "items"):
            raise TypeError(f"weights must be a dict or a series by key, not {self.weights!r:.80}")
        given = {as_key(key): weight for key, weight in self.weights.items()}
        if len(given) < len(self.weights):
            raise ValueError("weights has a key twice")
        for key in (key for key in keys if key not in given):
            raise ValueError(f"weights has none for the group {key!r:.80}")
        weights = as_numbers([given[key] for key in keys], "weights").astype(float)
        if weights.ndim > 1 or not (np.isfinite(weights) & (weights >= 0)).all():
            raise ValueError("each of the weights must be one finite number, and not negative")
        # Scaled, with no rounding, so that no sum overflows.
        return np.asarray(np.ldexp(weights, -np.frexp(weights.max(initial=0))[1]))


def _units(
    records: Readings, firsts: NDArray[np.intp], lengths: NDArray[np.intp], weights: Readings
) -> Units:
    """The groups whose totals are at `firsts`, each followed by so many records of blocks."""
    owners = np.arange(len(firsts)).repeat(lengths)
    blocks = np.arange(len(owners)) + (firsts + 1 + lengths - lengths.cumsum())[owners]
    return Units(records[firsts], weights, records[blocks], owners)


def _stacked(parts: list[Any]) -> Any:
    """Several results made of arrays, as one."""
    first = parts[0]
    if isinstance(first, dict):
        return {name: _stacked([part[name] for part in parts]) for name in first}
    if isinstance(first, tuple):
        return type(first)(*map(_stacked, map(list, zip(*parts, strict=True))))
    return np.concatenate(parts)


def snapshot_of(results: Any) -> Snapshot:
    return results.snapshot() if isinstance(results, Means) else Snapshot.of(results)
