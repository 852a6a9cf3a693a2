"""An accumulator's results as the table of numbers that rules name."""

import re
from collections.abc import Hashable, Sequence
from datetime import datetime
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from runscore.core.accumulator import Accumulator
from runscore.core.blueprint import Blueprint
from runscore.core.snapshot import Snapshot
from runscore.inference.views import IntervalView
from runscore.wrappers.groups import GroupBy
from runscore.wrappers.means import Means, snapshot_of
from runscore.wrappers.timeline import Timeline

Results: TypeAlias = Accumulator | Means
LEFT_OUT = ("skipped", "unpredicted")
"""The counts of rows that are in no group or bucket."""


class Table:
    """The numbers that rules may name, with a row for each group and bucket."""

    def __init__(
        self, accumulator: Results, role: str = "result", snapshot: Snapshot | None = None
    ) -> None:
        self.accumulator, self.role = accumulator, role
        self.snapshot = snapshot or snapshot_of(accumulator)
        self.counts = self.snapshot.counts
        self.grouped = self.snapshot.keys is not None
        self.timed = timeline_in(accumulator) is not None
        self.columns = {"count": self.counts} | _numbers(
            accumulator.blueprint, self.snapshot.results
        )
        for name in LEFT_OUT:
            self.columns[name] = np.full(len(self.counts), getattr(accumulator, name))

    def column(self, name: str) -> NDArray[Any]:
        if name in self.columns:
            return self.columns[name]
        names, blueprint = list(self.columns), self.snapshot.blueprint
        if (
            blueprint.schema.per_output and not self.counts.any()
        ):  # the first row tells how many outputs
            names += _columns_of_one_output(blueprint)
            if re.sub(r"\.\d+$", ".0", name) in names:
                return np.full(len(self.counts), np.nan)
        known = ", ".join(dict.fromkeys(names))
        raise ValueError(f"the {self.role} has no {name!r:.80}: a rule may name {known:.2000}")

    def key(self, row: int) -> Hashable:
        keys = self.snapshot.keys
        return None if keys is None else keys[self.snapshot.groups[row]]

    def time(self, row: int) -> datetime | None:
        starts, bucket_start = self.snapshot.starts, self.snapshot.blueprint.bucket_start
        return None if starts is None or bucket_start is None else bucket_start(int(starts[row]))

    def labels(self, by_key: bool, by_time: bool) -> list[Hashable]:
        """Each row's key and bucket, with None for the one that is not asked for."""
        keys, groups, starts = self.snapshot.keys, self.snapshot.groups, self.snapshot.starts
        blank = [None] * len(groups)
        named = [keys[group] for group in groups.tolist()] if by_key and keys else blank
        times = starts.tolist() if by_time and starts is not None else blank
        return list(zip(named, times, strict=True))


def _numbers(blueprint: Blueprint, results: dict[str, Any]) -> dict[str, NDArray[Any]]:
    """The results' columns of numbers, in which true is 1. Models may be named in them."""
    view = blueprint.view
    results = {name: result for name, result in results.items() if name != "count"}
    columns = dict(column for each in results.items() for column in view.columns(*each))
    if isinstance(view, IntervalView):
        for name, values in (
            found for each in results.items() for found in view.rule_columns(*each)
        ):
            if name not in columns or columns[name].dtype == bool:
                columns[name] = values
    columns |= {blueprint.schema.titled(name): values for name, values in columns.items()}
    return {
        name: values.astype(np.int64) if values.dtype == bool else values
        for name, values in columns.items()
        if values.dtype.kind in "fb"
    }


def _columns_of_one_output(blueprint: Blueprint) -> list[str]:
    outputs = len(blueprint.schema.output_names or blueprint.schema.output_weights) or 1
    no_readings = np.empty((0, blueprint.reading_width(outputs)))
    return list(_numbers(blueprint, blueprint.view.results(no_readings)))


def positions(labels: Sequence[Hashable], among: Sequence[Hashable]) -> NDArray[np.intp]:
    """Each label's place among the others, or -1."""
    places = {label: place for place, label in enumerate(among)}
    return np.array([places.get(label, -1) for label in labels], np.intp)


def timeline_in(accumulator: Results) -> Timeline | None:
    """The timeline that the accumulator is, or that each of its groups is a copy of."""
    if isinstance(accumulator, Means):
        return timeline_in(accumulator.groups)
    inner = accumulator.metric if isinstance(accumulator, GroupBy) else accumulator
    return inner if isinstance(inner, Timeline) else None


def overall(accumulator: Results, *, keep_groups: bool = False, keep_times: bool = False) -> Any:
    """The accumulator with its groups and its timeline's buckets merged, but for those kept."""
    if isinstance(accumulator, Means):
        groups, over = accumulator.groups, accumulator.over or ()
        groups = groups.rollup(*over) if accumulator.names and not keep_groups else groups
        groups = overall(groups, keep_groups=True, keep_times=keep_times)
        return accumulator if groups is accumulator.groups else Means(groups, over)
    if not isinstance(accumulator, Accumulator):
        raise TypeError(f"rules test an accumulator, not {type(accumulator).__name__}")
    if isinstance(accumulator, GroupBy) and not keep_groups:
        accumulator = accumulator.total()
    if isinstance(accumulator, Timeline) and not keep_times:
        accumulator = accumulator.total()
    elif isinstance(accumulator, GroupBy) and timeline_in(accumulator) and not keep_times:
        accumulator = accumulator.pooled()
    return accumulator
