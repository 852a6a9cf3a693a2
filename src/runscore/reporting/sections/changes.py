"""What changed in a timeline, as `explain` finds it, with a line for each segment that moved."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from runscore.core.snapshot import Snapshot
from runscore.explaining.explain import explain
from runscore.explaining.results import Explanation, Move, NothingToExplain, Segment
from runscore.explaining.segments import MOST_COLUMNS
from runscore.reporting import charts
from runscore.reporting.axes import microseconds_of
from runscore.reporting.sections.alerts import Alarm
from runscore.reporting.series import Series, series_of
from runscore.reporting.views import ShownView, Turn
from runscore.reporting.wording import Finding, Tone, figure, moment

MOST_SEGMENTS = 6
MOST_MOVES = 4
MOST_SEARCHED = 50_000_000  # groups times buckets
LEAD_UP = 48  # buckets
MINOR = 0.1  # a part of the change that is too small to show


class Mover(NamedTuple):
    segment: Segment
    turn: Turn
    chart: charts.Chart


class Changes(NamedTuple):
    why: Explanation
    metric: str
    is_dated_by_alert: bool
    movers: list[Mover]
    moves: list[Move]
    finding: Finding


def changes(view: ShownView, min_count: int, alarm: Alarm | None, is_live: bool) -> Changes | None:
    """Explain a firing alert's metric, or else the leading one; for the best of any models."""
    metric = alarm.metric if alarm and alarm.metric in view.members else view.lead
    if metric is None or len(view.buckets.counts) < 2:
        return None
    model = view.best_models[0] if view.schema.compares else None
    ask = partial(explain, metric=metric, model=model, looks="any" if is_live else "one")
    state = view.whole if is_searchable(view) else view.ungrouped
    try:
        why = found = ask(state)
    except NothingToExplain:  # the first output may lack rows that the others have
        return None
    if alarm and (since := _onset(view, state, alarm.since, ask)):
        # The strongest step in all of history may be an old story, or there may be none.
        with suppress(NothingToExplain):
            why = max(found, ask(state, since=since), key=partial(_harm, view, metric))
    if not (why.segments or abs(why.change) > 0):  # a constant, or undefined
        return None
    is_prompted = why is not found
    segments = shown_segments(why, min_count)[:MOST_SEGMENTS] or [*why.segments[:is_prompted]]
    is_mixed = abs(why.mix) > MINOR * (abs(why.mix) + abs(why.within))
    moves = list(why.traffic[:MOST_MOVES]) if is_mixed and why.since else []
    movers = _movers(view, metric, why, segments) if segments else []
    if why.significant is False and why.since is None:
        claim = "No lasting change stands out from noise"
        finding = Finding("What changed", "time", claim, f".{_worst_bucket(view, metric, model)}")
    else:
        finding = _finding(why, movers, is_prompted)
    if not is_searchable(view):
        finding = finding._replace(detail=f"{finding.detail} The groups were too many to search.")
    return Changes(why, view.title_of_first(metric), is_prompted, movers, moves, finding)


def is_searchable(view: ShownView) -> bool:
    """Whether each group can be searched at each date within seconds."""
    if not view.schema.grouped:
        return True
    is_wide = len(view.schema.key_names or ()) > MOST_COLUMNS
    return not is_wide and len(view.whole) * len(view.buckets.counts) <= MOST_SEARCHED


def _onset(
    view: ShownView, state: Any, fired: datetime, ask: Callable[..., Explanation]
) -> datetime | None:
    """When an alert's cause began: at a step in the buckets that led up to it, or else with it."""
    assert view.buckets.starts is not None
    starts = view.buckets.starts[view.buckets.starts <= microseconds_of(fired)][-LEAD_UP:].tolist()
    if len(starts) < 2:
        return None
    edges = starts[0], starts[-1], view.schema.grid.span(starts[-1])[1]
    first, last, end = map(view.blueprint.bucket_start, edges)
    try:
        return ask(state.between(first, end)).since or last
    except NothingToExplain:
        return None


def _harm(view: ShownView, metric: str, why: Explanation) -> float:
    """The most that the whole, or one segment, is said to have worsened the total."""
    if why.since is None:
        return -math.inf
    effects = [why.change, *(each.effect for each in why.segments if each.significant)]
    badness = view.members[metric].badness
    return float(
        np.nan_to_num(badness(why.before + np.array(effects)) - badness(np.array(why.before))).max()
    )


def shown_segments(why: Explanation, min_count: int) -> list[Segment]:
    """Those beyond noise; or where that cannot be told, those with enough rows."""
    if why.significant is None:
        return [each for each in why.segments if each.count >= min_count]
    return [each for each in why.segments if each.significant]


def _movers(view: ShownView, metric: str, why: Explanation, segments: list[Segment]) -> list[Mover]:
    owners = {key: place for place, each in enumerate(segments) for key in each.keys}
    snapshot = Snapshot.of(view.whole.rollup(owners.get)) if owners else view.buckets
    assert snapshot.starts is not None
    times, movers = charts.Times.of(view.blueprint, snapshot.starts), []
    line = _line(snapshot, metric, why.model)
    for place, segment in enumerate(segments):
        rows = snapshot.groups == snapshot.keys.index(place) if snapshot.keys else slice(None)
        since = segment.since or why.since
        chart = charts.over_time(times, snapshot.starts[rows], [line.of(rows)], since, steps=3)
        movers.append(Mover(segment, view.turn(metric, segment.before, segment.after), chart))
    return movers


def _line(snapshot: Snapshot, metric: str, model: str | None) -> Series:
    wanted = metric, model or ""
    return next(each for each in series_of(snapshot, 1) if (each.metric, each.model) == wanted)


def _worst_bucket(view: ShownView, metric: str, model: str | None) -> str:
    """A trouble that passed is no step, but is worth a word. Thin buckets are left aside."""
    buckets, values = view.buckets, _line(view.buckets, metric, model).values
    badness = view.members[metric].badness(values)
    badness = np.where(buckets.counts >= np.median(buckets.counts) / 2, badness, np.nan)
    if buckets.starts is None or not np.nanmin([np.inf, *badness]) < np.nanmax([-np.inf, *badness]):
        return ""
    worst = np.nanargmax(badness)
    when = moment(view.blueprint.bucket_start(int(buckets.starts[worst])))
    return f" {view.title_of_first(metric)} was worst on {when}, at {figure(values[worst])}."


def _finding(why: Explanation, movers: list[Mover], is_prompted: bool) -> Finding:
    first, *rest = why.sentences
    if is_prompted:  # the verdict on noise does not allow for an alert's choice of the date
        rest = [each for each in rest if not each.endswith("beyond noise.")]
        if movers and why.significant is False and movers[0].segment.where:
            rest.insert(0, f"The largest effect is from {movers[0].segment.label}.")
    turns = {mover.turn for mover in movers if mover.segment.significant or is_prompted}
    tone: Tone = "bad" if "worse" in turns else "good" if "better" in turns else "plain"
    section = "changes" if movers else "time"
    return Finding("What changed", section, first, "".join(f" {each}" for each in rest), tone)
