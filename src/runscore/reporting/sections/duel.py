"""Where the best model wins and where it loses, against the baseline or the next best."""

from __future__ import annotations

from typing import Literal, NamedTuple

import numpy as np

from runscore.explaining.explain import explain
from runscore.explaining.results import Segment
from runscore.reporting.sections.changes import is_searchable, shown_segments
from runscore.reporting.series import series_of
from runscore.reporting.views import ShownView
from runscore.reporting.wording import Finding, counted, text

MOST_SEGMENTS = 8


class Bout(NamedTuple):
    segment: Segment
    turn: Literal["better", "worse", ""]
    """How the model does there."""
    bars: tuple[float, float]
    """The model's and its rival's, as shares of the longest."""


class Duel(NamedTuple):
    model: str
    rival: str
    metric: str
    won: int
    lost: int
    undecided: int
    """The groups in which the two are level, or that have too few rows."""
    bouts: list[Bout]
    is_sure: bool
    finding: Finding


def duel(view: ShownView, min_count: int) -> Duel | None:
    if (metric := view.lead) is None or len(view.whole) < 2 or not is_searchable(view):
        return None
    model, second, *_ = view.best_models
    rival = (
        second if view.blueprint.view.baseline in (None, model) else view.blueprint.view.baseline
    )
    why = explain(view.whole, metric=metric, model=model, against=rival)
    member, snapshot = view.members[metric], view.by_group
    badness = {
        each.model: member.badness(each.values)[snapshot.counts >= min_count]
        for each in series_of(snapshot, 1)
        if each.metric == metric and not each.is_contrast
    }
    won, lost = (int(np.sum(badness[a] < badness[b])) for a, b in [(model, rival), (rival, model)])
    segments = shown_segments(why, min_count)
    # The exceptions come first: a reader knows the rule from the verdict.
    segments.sort(key=lambda each: view.turn(metric, each.before, each.after) != "worse")
    segments = segments[:MOST_SEGMENTS]
    bars = view.bars(metric, [[each.after, each.before] for each in segments])
    bouts = [
        Bout(each, view.turn(metric, each.before, each.after), tuple(own))
        for each, own in zip(segments, bars.tolist(), strict=True)
    ]
    names = text(model), text(rival)
    claim = f"{names[0]} is ahead of {names[1]} in {counted(won, 'group')}, and behind in {lost:,}."
    loses = any(bout.turn == "worse" and bout.segment.significant for bout in bouts)
    detail = "".join(f" {each}" for each in why.sentences[1:])
    finding = Finding("Where", "duel", claim, detail, "warning" if loses else "plain")
    undecided = len(snapshot.counts) - won - lost
    is_sure = why.significant is not None
    return Duel(*names, view.title(metric), won, lost, undecided, bouts, is_sure, finding)
