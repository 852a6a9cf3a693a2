"""Lines a baseline's groups and buckets up with those of the table that is compared with it."""

from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runscore.core.accumulator import Accumulator
from runscore.rules.tables import Table, overall, positions, timeline_in
from runscore.wrappers.groups import GroupBy
from runscore.wrappers.means import Means
from runscore.wrappers.timeline import Timeline


class Baseline:
    """Earlier results, rolled up until they are split no more finely than `tested`."""

    def __init__(self, accumulator: Accumulator, tested: Table) -> None:
        like = tested.accumulator
        is_grouped = tested.grouped or isinstance(like, Means)
        coarse = overall(accumulator, keep_groups=is_grouped, keep_times=tested.timed)
        if isinstance(like, Means):
            if like.over and not coarse.blueprint.schema.key_names:
                raise ValueError("a mean over groups needs a baseline with the same groups")
            coarse = Means(_rebucketed(_regrouped(coarse, like.groups), like.groups), like.over)
        else:
            coarse = _rebucketed(_regrouped(coarse, like), like)
        self._tested, self.table = tested, Table(coarse, "baseline")
        if self.table.timed and not _share_a_bucket(tested, self.table):
            # Of another period, such as yesterday, only the total says anything about this one.
            self.table = Table(overall(coarse, keep_groups=True), "baseline")

    def column(self, name: str) -> NDArray[Any]:
        """The baseline's own values, which must be those of the same metric."""
        metric = name.partition(".")[0]
        ours, theirs = (
            table.snapshot.blueprint.view.members.get(metric)
            for table in (self._tested, self.table)
        )
        if ours and theirs:
            here, there = (member.spec.having(on_invalid="raise") for member in (ours, theirs))
            if here != there:
                raise ValueError(f"{name} is {here} here, but {there} in the baseline")
        self._require_in_place(name)
        return self.table.column(name)

    def _require_in_place(self, name: str) -> None:
        """A side or an output's number must not stand for another name in the baseline."""
        ours, theirs = (table.snapshot.blueprint.schema for table in (self._tested, self.table))
        parts = name.split(".")
        is_side = ours.is_pair and not {"a", "b", "difference"}.isdisjoint(parts[1:2])
        is_number = not name.endswith(tuple(f".{output}" for output in ours.output_names))
        for what, here, there, is_by_place in [
            ("models", ours.models, theirs.models, is_side),
            ("outputs", ours.output_names, theirs.output_names, is_number),
        ]:
            if is_by_place and len(parts) > 1 and here != there and set(here) == set(there):
                raise ValueError(
                    f"the {what} are {here!r:.200} here, but {there!r:.200} in the baseline: "
                    f"call them by name, and not as in {name}"
                )

    @cached_property
    def rows(self) -> NDArray[np.intp]:
        """For each tested row, the baseline's row with the same key and time, or -1."""
        parts = self.table.grouped, self.table.timed
        labels, among = self._tested.labels(*parts), self.table.labels(*parts)
        rows = positions(labels, among)
        if len(unmatched := np.flatnonzero(rows < 0)):
            spelled = [_as_text(labels[row]) for row in unmatched]
            rows[unmatched] = positions(spelled, list(map(_as_text, among)))
        return rows

    def vanished(self, min_count: int) -> list[int]:
        """The baseline's groups and buckets of at least that many rows that the tested lacks."""
        if not (self.table.grouped or self.table.timed):
            return []
        expected = np.flatnonzero(self.table.counts >= max(1, min_count))
        rows: list[int] = np.setdiff1d(expected, self.rows).tolist()
        return rows


def _regrouped(baseline: Accumulator, tested: Accumulator) -> Accumulator:
    if not (isinstance(baseline, GroupBy) and isinstance(tested, GroupBy)):
        return baseline
    if not baseline.names or not tested.names or baseline.names == tested.names:
        return baseline
    if not set(tested.names) <= set(baseline.names):
        raise ValueError(f"the baseline is grouped by {baseline.names}, not by {tested.names}")
    return baseline.rollup(*tested.names)


def _rebucketed(baseline: Accumulator, tested: Accumulator) -> Accumulator:
    theirs, ours = timeline_in(baseline), timeline_in(tested)
    if not (theirs and ours and isinstance(baseline, GroupBy | Timeline)):
        return baseline
    if theirs.tz != ours.tz:
        raise ValueError(f"the baseline has other buckets: its zone is {theirs.tz}, not {ours.tz}")
    try:
        return baseline if theirs.every == ours.every else baseline.resample(ours.every)
    except ValueError as error:
        raise ValueError(f"the baseline has other buckets: {error}") from None


def _share_a_bucket(a: Table, b: Table) -> bool:
    return not set(a.labels(False, True)).isdisjoint(b.labels(False, True))


def _as_text(label: Hashable) -> Hashable:
    """Store 7 is a number in a baseline from Parquet, and text in rows from CSV."""
    if isinstance(label, tuple):
        return tuple(map(_as_text, label))
    return None if label is None else str(label)
