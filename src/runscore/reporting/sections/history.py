"""Each metric over time."""

from __future__ import annotations

from datetime import datetime
from typing import NamedTuple

import numpy as np

from runscore.reporting import axes, charts
from runscore.reporting.series import Series, by_metric, series_of
from runscore.reporting.views import ShownView
from runscore.reporting.wording import counted, direction

MOST_CHARTS = 12


class Panel(NamedTuple):
    title: str
    hint: str
    legend: list[str]
    chart: charts.Chart


class History(NamedTuple):
    panels: list[Panel]
    undefined: list[str]
    """The metrics that have no chart, since no bucket has a value."""
    hidden: int


def history(view: ShownView, since: datetime | None) -> History | None:
    """A chart for each metric, the leading one first, and one of the rows."""
    starts = view.buckets.starts
    if starts is None or not len(starts):
        return None
    times, panels, undefined = charts.Times.of(view.blueprint, starts), [], []
    lines = by_metric(
        [
            each
            for each in series_of(view.buckets, charts.COLOURS)
            if not each.is_contrast and each.metric != "count"
        ]
    )
    for metric in sorted(lines, key=lambda name: name != view.lead)[:MOST_CHARTS]:
        series = _best_few(view, lines[metric])
        undrawn = int(np.isnan(axes.drawable([each.values for each in series])).sum())
        if undrawn == len(series) * len(starts):
            undefined.append(view.title(metric))
            continue
        hints = [direction(view.members[metric])]
        hints += [f"{counted(undrawn, 'value')} undefined or infinite"] * bool(undrawn)
        hint, legend = " · ".join(filter(None, hints)), [each.label for each in series]
        chart = charts.over_time(times, starts, series, since)
        panels.append(Panel(view.title(metric), hint, legend, chart))
    rows = Series("count", "", None, view.buckets.counts.astype(float))
    chart = charts.over_time(times, starts, [rows], since, from_zero=True)
    panels.append(Panel("Rows", "in each bucket", [], chart))
    return History(panels, undefined, max(0, len(lines) - MOST_CHARTS))


def _best_few(view: ShownView, series: list[Series]) -> list[Series]:
    """Of more models than colours, the best. They keep their order, and so their colours."""
    if len(view.schema.models) > charts.COLOURS:
        best = view.best_models[: charts.COLOURS]
        series = [each for each in series if each.model in best]
    return series[: charts.COLOURS]
