"""What each part of the report shows, as plain values for its template."""

from __future__ import annotations

from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from runscore.core.snapshot import Snapshot
from runscore.core.view import Member
from runscore.reporting import charts
from runscore.reporting.series import Series, counted, key_parts, series_of, text

MOST_TILES = 48
MOST_CHARTS = 12
MOST_LINES = len(charts.COLOURS)
WEAKEST = 10
MOST_COLUMNS = 6


class Tile(NamedTuple):
    metric: str
    hint: str
    series: list[Series]
    hidden: int


class Chart(NamedTuple):
    title: str
    hint: str
    legend: list[str]
    svg: str
    wide: bool


class Group(NamedTuple):
    key: list[str]
    rows: int
    series: list[Series]
    bar: float
    """Its share of the longest bar."""


class Ranking(NamedTuple):
    key_names: list[str]
    by: Series
    groups: list[Group]


def tiles(total: Any) -> list[Tile]:
    members = total.blueprint.view.members
    shown = [each for each in series_of(Snapshot.of(total)) if each.part != "gap"]
    found = []
    for metric, series in _by_metric(shown)[:MOST_TILES]:
        if series[0].model and not series[0].part:  # a leaderboard, whose best come first
            badness = members[metric].badness(np.array([each.values[0] for each in series]))
            series = [
                series[i] for i in np.lexsort([badness, [each.output or 0 for each in series]])
            ]
        hidden = len(series[MOST_LINES:])
        found.append(Tile(metric, _direction(members[metric]), series[:MOST_LINES], hidden))
    return found


def time_charts(snapshot: Snapshot, starts: Any) -> list[Chart]:
    """A chart for each metric of a timeline, and one of its rows."""
    blueprint, first = snapshot.blueprint, int(starts[0])
    length = blueprint.schema.grid.span(first)[1] - first
    zone = blueprint.bucket_start(first).tzinfo  # type: ignore[misc]
    lines = [
        each
        for each in series_of(snapshot, MOST_LINES)
        if not each.is_contrast and each.metric != "count"
    ]
    panels = [
        (metric, _direction(blueprint.view.members[metric]), series[:MOST_LINES])
        for metric, series in _by_metric(lines)[:MOST_CHARTS]
    ]
    panels.append(("rows", "in each bucket", [Series("", "", None, snapshot.counts.astype(float))]))
    drawn = []
    for place, (title, hint, series) in enumerate(panels):
        wide = place == 0 and len(panels) % 2 == 1  # fills the grid of two columns
        svg = charts.over_time(starts, length, zone, series, wide)
        legend = [each.label for each in series if each.label]
        drawn.append(Chart(title, hint + _undrawn(series), legend, svg, wide))
    return drawn


def ranking(groups: Any, by: str | None, min_count: int) -> Ranking | None:
    """The weakest groups. None if no metric has a direction, or no group can be ranked."""
    members, names = groups.blueprint.view.members, groups.names
    directed = any(member.better is not None for member in members.values())
    if not groups.count or not (directed or by):
        return None
    keys = list(groups.worst(WEAKEST, by, min_count))
    weakest = [groups[key] for key in keys]
    if not weakest:
        return None
    rows = [_ranked_first(series_of(Snapshot.of(group)), members, by) for group in weakest]
    sizes = np.array([_distance(members[row[0].metric], row[0].values[0]) for row in rows])
    longest = sizes[np.isfinite(sizes)].max(initial=0) or 1
    return Ranking(
        [text(name) for name in names or ["group"]],
        rows[0][0],
        [
            Group([*map(text, key_parts(key, names))], group.count, row, min(1, size / longest))
            for key, group, row, size in zip(keys, weakest, rows, sizes, strict=True)
        ],
    )


def _ranked_first(series: list[Series], members: Any, by: str | None) -> list[Series]:
    """The first few series, led by the one that `worst` ranks by."""
    column = by and ".".join(part for part in by.split(".") if part not in ("low", "high"))
    first = next(
        each
        for each in series
        if (each.column == column if by else members[each.metric].better is not None)
    )
    others = [each for each in series if each is not first and each.metric != "count"]
    return [first, *others[: MOST_COLUMNS - 1]]


def _distance(member: Member, value: float) -> float:
    """How far a value is from perfect; 0 if the metric does not say what is."""
    return float(np.nan_to_num(member.distance(np.array(value)), posinf=np.inf))


def _by_metric(series: list[Series]) -> list[tuple[str, list[Series]]]:
    return [(metric, list(some)) for metric, some in groupby(series, attrgetter("metric"))]


def _direction(member: Member) -> str:
    if member.better is None:
        return ""
    if isinstance(member.better, str):
        return f"{member.better} is better"
    return f"best at {member.better:g}"


def _undrawn(series: list[Series]) -> str:
    count = sum(np.count_nonzero(~(np.abs(each.values) < charts.LARGEST)) for each in series)
    return f" · {counted(int(count), 'value')} undefined or infinite" if count else ""
