"""An accumulator, or one view of a monitor, with the totals that the page's sections share."""

from __future__ import annotations

from datetime import timedelta
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from runscore.core.snapshot import Snapshot
from runscore.core.view import Readings
from runscore.reporting.series import Series, lead_metric, output_text, series_of
from runscore.reporting.wording import duration, metric_text, moment
from runscore.rules.tables import overall
from runscore.wrappers.windows import Decayed, Rolling, TimeRolling

Turn = Literal["better", "worse", ""]


class ShownView:
    """`whole` is a copy, which nothing else changes. `name` is a monitor's for the view."""

    def __init__(self, whole: Any, name: str | None = None) -> None:
        self.whole, self.name, self.blueprint = whole, name, whole.blueprint
        self.schema, self.members = whole.blueprint.schema, whole.blueprint.view.members
        self.is_timeline = whole.blueprint.bucket_start is not None
        self.can_merge = not (self.schema.grouped and self.blueprint.ordered)

    @cached_property
    def ungrouped(self) -> Any:
        """All the groups merged, but not a timeline's buckets."""
        return overall(self.whole, keep_times=True)

    @cached_property
    def groups(self) -> Any:
        """The groups, each with all its buckets merged."""
        return overall(self.whole, keep_groups=True)

    @cached_property
    def total(self) -> Any:
        return overall(self.ungrouped)

    @cached_property
    def buckets(self) -> Snapshot:
        return Snapshot.of(self.ungrouped)

    @cached_property
    def by_group(self) -> Snapshot:
        return Snapshot.of(self.groups)

    @cached_property
    def result(self) -> Snapshot:
        return Snapshot.of(self.total)

    @cached_property
    def series(self) -> list[Series]:
        """Of the total; none if the groups cannot merge."""
        return series_of(self.result) if self.can_merge else []

    @cached_property
    def lead(self) -> str | None:
        return lead_metric(self.result) if self.can_merge else None

    def title(self, metric: str) -> str:
        return metric_text(metric, self.members[metric])

    def title_of_first(self, metric: str) -> str:
        """With the name of the first output, which is the one that is explained."""
        first = self.series[0]
        output = output_text(first.output, first.output_name)
        return f"{self.title(metric)} of {output}" if output else self.title(metric)

    def turn(self, metric: str, before: float, after: float) -> Turn:
        """Which way a metric went."""
        old, new = self.members[metric].badness(np.array([before, after]))
        return "worse" if new > old else "better" if new < old else ""

    def bars(self, metric: str, values: ArrayLike) -> Readings:
        """How far each value is from perfect, as a share of the furthest; 0 if that is unknown."""
        sizes: Readings = np.nan_to_num(
            self.members[metric].distance(np.array(values, float)), posinf=np.inf
        )
        longest = float(sizes[np.isfinite(sizes)].max(initial=0)) or 1.0
        return (sizes / longest).clip(max=1)

    @property
    def confidence(self) -> str:
        return f"{100 * self.blueprint.view.level:g}%"

    @property
    def scope(self) -> str:
        """Which rows it holds, or nothing for all of them."""
        window = self.whole.metric if self.schema.grouped else self.whole
        if isinstance(window, TimeRolling):
            return f"the last {duration(window.period).removeprefix('1 ')}"
        if isinstance(window, Rolling):
            return f"the last {window.size:,} rows{' of each group' * self.schema.grouped}"
        if isinstance(window, Decayed):
            life = window.half_life
            length = duration(life) if isinstance(life, timedelta) else f"{life:,} rows"
            return f"recent rows, with a half-life of {length}"
        return ""

    @property
    def span(self) -> str:
        """A timeline's first and last days, or its start and end; or nothing."""
        starts = self.buckets.starts if self.is_timeline else None
        if starts is None or not len(starts):
            return ""
        labels = int(starts[0]), self.schema.grid.span(int(starts[-1]))[1]
        start, end = map(self.blueprint.bucket_start, labels)
        if start.time() == end.time() == start.min.time():
            end -= timedelta(days=1)
        return f"{' to '.join(dict.fromkeys(map(moment, (start, end))))} ({self.blueprint.zone})"

    @cached_property
    def best_models(self) -> list[str]:
        """By the leading metric, of the first output."""
        own = [each for each in self.series if each.metric == self.lead and not each.is_contrast]
        own = own[: len(self.schema.models)]
        if not own:
            return list(self.schema.models)
        badness = self.members[self.lead].badness(np.array([each.values[0] for each in own]))
        return [own[i].model for i in np.argsort(badness, kind="stable")]
