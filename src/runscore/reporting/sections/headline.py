"""How good the predictions are, over all groups and times."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from runscore.metrics.catalogue import MAE, MBE, R2
from runscore.reporting.series import Series, by_metric
from runscore.reporting.views import ShownView
from runscore.reporting.wording import Finding, counted, direction, figure, listed, percent

MOST_TILES = 48
MOST_FIGURES = 6


class Tile(NamedTuple):
    title: str
    hint: str
    series: list[Series]
    hidden: int


def tiles(view: ShownView) -> list[Tile]:
    found = []
    shown = by_metric([each for each in view.series if each.part != "gap"])
    for metric, series in list(shown.items())[:MOST_TILES]:
        member = view.members[metric]
        if series[0].model and not series[0].part:  # a leaderboard, whose best come first
            badness = member.badness(np.array([each.values[0] for each in series]))
            order = np.lexsort([badness, [each.output or 0 for each in series]])
            series = [series[i] for i in order]
        hidden = len(series[MOST_FIGURES:])
        found.append(Tile(view.title(metric), direction(member), series[:MOST_FIGURES], hidden))
    return found


def findings(view: ShownView) -> list[Finding]:
    """Several models get a verdict in its place."""
    if not view.whole.count:
        where = f"in {view.scope}" if view.scope else "yet"
        return [Finding("How good", "headline", f"No rows {where}", ".")]
    if view.lead is None or view.schema.compares:
        return []
    series, title = by_metric(view.series)[view.lead], view.title(view.lead)
    rows = f"over {counted(view.whole.count, 'row')}"
    rows += f" in {view.scope}" if view.scope.startswith("the") and view.schema.timed else ""
    if len(series) > 1:
        values = listed([f"{figure(each.values[0])} for {each.label}" for each in series])
        return [Finding("How good", "headline", f"{title} is {values}", f", {rows}.")]
    (lead,) = series
    value, is_mae = figure(lead.values[0]), view.members[view.lead].spec.kind is MAE
    claim = f"Predictions are off by {value} on average" if is_mae else f"{title} is {value}"
    bounds = lead.interval(0) and f" ({view.confidence} interval: {lead.interval(0)})"
    remarks = "".join(_remark(view, each) for each in view.series if not each.label)
    return [Finding("How good", "headline", claim, f"{bounds}, {rows}.{remarks}")]


def _remark(view: ShownView, series: Series) -> str:
    """What a bias or an R² means, in plain words."""
    kind, value = view.members[series.metric].spec.kind, float(series.values[0])
    if not math.isfinite(value):
        return ""
    if kind is R2 and value < 0:
        return " The targets' own mean would have been closer."
    if kind is R2:
        return f" The model explains {percent(value)} of the variance."
    if kind is MBE and series.low is not None and series.high is not None:
        is_biased = series.low[0] > 0 or series.high[0] < 0
        side = "low" if value > 0 else "high"
        return f" Predictions run {figure(abs(value))} too {side}." * bool(is_biased)
    return ""
