"""All of an accumulator's results at one moment, and the forms in which users get them."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import chain, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runscore.core.blueprint import Blueprint
from runscore.core.engine import state_of
from runscore.core.view import View
from runscore.inputs.keys import Orders
from runscore.stores.buckets import BUCKET
from runscore.support.extras import require_extra


@dataclass(frozen=True)
class Snapshot:
    """A row for each group, or for each bucket of each group."""

    blueprint: Blueprint
    counts: NDArray[np.int64]
    results: dict[str, Any]
    keys: list[Any] | None
    groups: NDArray[np.integer]
    """Each row's place in `keys`."""
    starts: NDArray[np.int64] | None
    """Each row's bucket, in microseconds."""
    orders: Orders

    @classmethod
    def of(cls, accumulator: Any) -> Snapshot:
        return cls._from(accumulator, state_of(accumulator).read_all(), accumulator.blueprint.view)

    @classmethod
    def latest(cls, accumulator: Any, view: View, until: int) -> Snapshot:
        """As `State.read_latest` reads it, and as this view shows it."""
        return cls._from(accumulator, state_of(accumulator).read_latest(until), view)

    @classmethod
    def _from(cls, accumulator: Any, read: Any, view: View) -> Snapshot:
        state, blueprint = state_of(accumulator), accumulator.blueprint
        store, keys, (data, buckets) = read
        readings = np.frombuffer(data).reshape(-1, store.reading_width)
        groups, starts = np.arange(len(readings)), None
        if buckets is not None:
            listed = np.frombuffer(buckets, BUCKET)
            groups, starts = listed["slot"], listed["label"]
        if starts is not None or state.orders:
            ranks = [rank[groups] for rank in ranks_of(keys, state.orders)] or [groups]
            order = np.lexsort([*([] if starts is None else [starts]), *ranks[::-1]])
            readings, groups = readings[order], groups[order]
            starts = None if starts is None else starts[order]
        counts, results = readings[:, 0].astype(np.int64), view.results(readings)
        return cls(blueprint, counts, results, keys, groups, starts, state.orders)

    def result(self, rows: NDArray[np.intp] | None = None) -> Any:
        """What `result()` returns, for all the rows or for some."""
        results, split = unwrap(self.blueprint, self.results), self.blueprint.view.split
        if self.keys is not None and self.starts is None:
            rows = np.argsort(self.groups, kind="stable") if rows is None else rows
            keys = [self.keys[group] for group in self.groups[rows].tolist()]
            return dict(zip(keys, split(results, rows), strict=True))
        values = split(results)
        if self.starts is None or self.blueprint.bucket_start is None:
            return values[0]
        labels = self.starts.tolist()
        times = {label: self.blueprint.bucket_start(label) for label in set(labels)}
        series: dict[Any, Any] = {key: {} for key in self.keys or [None]}
        for group, label, value in zip(self.groups.tolist(), labels, values, strict=True):
            series[self.keys and self.keys[group]][times[label]] = value
        return series[None] if self.keys is None else series if self.keys else {}

    def brief(self) -> str:
        if self.keys is not None:
            return f"groups={len(self.keys)}"
        return repr(self.result()) if self.starts is None else f"buckets={len(self.starts)}"

    def _labels(self) -> dict[str, NDArray[Any]]:
        columns = {} if self.keys is None else self._key_columns(self.keys)
        return columns if self.starts is None else columns | {"time": self.starts.astype("M8[us]")}

    def table(self) -> dict[str, NDArray[Any]]:
        """The tidy table: `columns`, or for a leaderboard a row for each model."""
        if (results := self.blueprint.view.by_model(self.results)) is None:
            return self.columns()
        models = len(self.blueprint.schema.models)
        labels = {name: column.repeat(models) for name, column in self._labels().items()}
        return (
            labels | {"model": results.pop("model"), "count": self.counts.repeat(models)} | results
        )

    def titled(self) -> dict[str, NDArray[Any]]:
        """The `table` as users get it, with its outputs called by their names if they have any."""
        table, titled = self.table(), self.blueprint.schema.titled
        results = list(table)[list(table).index("count") :]
        titles = dict(zip(results, map(titled, results), strict=True))
        return {titles.get(name, name): column for name, column in table.items()}

    def columns(self) -> dict[str, NDArray[Any]]:
        """A row for each result."""
        columns = self._labels() | {"count": self.counts}
        for name, results in self.results.items():
            if name != "count":  # the Count metric, which the column above already gives
                columns.update(self.blueprint.view.columns(name, results))
        return columns

    def _key_columns(self, keys: list[Any]) -> dict[str, NDArray[Any]]:
        names, parts = self.blueprint.schema.key_names, [keys]
        if (
            keys
            and type(keys[0]) is tuple
            and set(map(type, keys)) == {tuple}
            and len(set(map(len, keys))) == 1
        ):
            parts = list(map(list, zip(*keys, strict=True)))
            names = names or tuple(f"key_{i}" for i in range(len(parts)))
        elif names:
            parts *= len(names)
        return {
            name: np.fromiter(part, object, len(part))[self.groups]
            for name, part in zip(names or ["key"], parts, strict=True)
        }

    def frame(self) -> Any:
        pandas = require_extra("pandas", "pandas")
        frame = pandas.DataFrame(table := self.titled()).infer_objects()
        parts = (
            {} if self.keys is None else {key: table[key] for key in self._key_columns(self.keys)}
        )
        for (name, keys), order in zip(
            parts.items(), chain(self.orders, repeat(None)), strict=False
        ):
            if order is not None:
                known = [key for key in dict.fromkeys([*order, *keys]) if key is not None]
                frame[name] = pandas.Categorical(keys, known, ordered=True)
            elif frame[name].dtype.kind == "f":  # integers beside None would lose digits
                frame[name] = frame[name].astype(object)
                frame.loc[:, name] = keys
        if self.starts is not None:
            frame["time"] = frame["time"].dt.tz_localize("UTC").dt.tz_convert(self.blueprint.zone)
        return frame


def ranks_of(keys: list[Any] | None, orders: Orders) -> list[NDArray[np.intp]]:
    """For each part of the keys: its place among the categories, or else as first seen."""
    wholes = [key if isinstance(key, tuple) else (key,) for key in keys or ()] if orders else []
    ranks = []
    for i, order in enumerate(orders):
        parts = [whole[i] if i < len(whole) else None for whole in wholes]
        places = {part: place for place, part in enumerate(dict.fromkeys([*(order or ()), *parts]))}
        ranks.append(np.array([places[part] for part in parts], np.intp))
    return ranks


def unwrap(blueprint: Blueprint, results: dict[str, Any]) -> Any:
    """A suite's results by name, or a lone metric's bare."""
    return results if blueprint.is_suite else next(iter(results.values()))
