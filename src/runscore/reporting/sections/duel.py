"""Where the best model wins and where it loses, against the baseline or the next best."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from runscore.core.snapshot import Snapshot
from runscore.core.view import Readings
from runscore.explaining.explain import explain
from runscore.explaining.results import NothingToExplain
from runscore.monitoring.periods import NEVER
from runscore.reporting.sections.changes import is_searchable, shown_segments
from runscore.reporting.series import series_of
from runscore.reporting.views import ShownView, Turn
from runscore.reporting.wording import Finding, counted, figure, group_text, listed, text

MOST_BOUTS = 8


class Bout(NamedTuple):
    """A segment, with the model's result there and its rival's."""

    label: str
    rows: int
    values: tuple[float, float]
    turn: Turn


class Duel(NamedTuple):
    model: str
    rival: str
    metric: str
    won: int
    lost: int
    undecided: int
    """The groups in which the two are level, or that have too few rows."""
    bouts: list[Bout]
    bars: list[list[float]]
    is_sure: bool

    @property
    def finding(self) -> Finding:
        claim = f"{self.model} is ahead of {self.rival} in {counted(self.won, 'group')}"
        claim += f", and behind in {self.lost:,}." if self.lost else ", and behind in none."
        losses = [
            f"{bout.label} ({' against '.join(map(figure, bout.values))})"
            for bout in self.bouts
            if bout.turn == "worse"
        ]
        if not losses:
            return Finding("Where", "duel", claim)
        noise = "is beyond noise" if self.is_sure else "may be noise"
        return Finding(
            "Where", "duel", claim, f" It loses for {listed(losses)}, which {noise}.", "warning"
        )


class _Groups(NamedTuple):
    """Two models' results in each group."""

    keys: list[Any]
    counts: NDArray[np.int64]
    values: Readings
    """A column for the model, and one for its rival."""
    behind: Readings
    """How much worse the model is."""
    is_clear: NDArray[np.bool_]
    """Whether the two differ, by bounds that hold for all the groups at once."""


def duel(view: ShownView, min_count: int) -> Duel | None:
    if (metric := view.lead) is None or len(view.whole) < 2:
        return None
    model, second, *_ = view.best_models
    baseline = view.blueprint.view.baseline
    rival = second if baseline in (None, model) else baseline
    groups = _groups(view, metric, model, rival)
    behind = groups.behind[groups.counts >= min_count]
    won, lost = int(np.sum(behind < 0)), int(np.sum(behind > 0))
    bouts, named, is_sure = _explained(view, metric, model, rival, min_count)
    # Large wins may fill the explanation, and must not hide a small group's clear loss.
    bouts += _clear_losses(groups, view.schema.key_names, but=named)
    # The exceptions come first: a reader knows the rule from the verdict.
    bouts = sorted(bouts, key=lambda bout: bout.turn != "worse")[:MOST_BOUTS]
    bars = view.bars(metric, [bout.values for bout in bouts]).tolist()
    names, undecided = (text(model), text(rival)), len(groups.keys) - won - lost
    return Duel(*names, view.title_of_first(metric), won, lost, undecided, bouts, bars, is_sure)


def _groups(view: ShownView, metric: str, model: str, rival: str) -> _Groups:
    usual = view.blueprint.view
    level = 1 - (1 - usual.level) / len(view.whole)
    strict = replace(usual, level=level, baseline=usual.baseline if usual.is_pair else rival)
    snapshot = Snapshot.latest(view.groups, strict, NEVER)
    series = [each for each in series_of(snapshot, 1) if each.metric == metric]
    results = {each.model: each.values for each in series if not each.is_contrast}
    gap = next(each for each in series if each.is_contrast and each.model in ("", model))
    values = np.c_[results[model], results[rival]]
    with np.errstate(invalid="ignore"):
        behind = np.subtract(*view.members[metric].badness(values.T))
        is_clear = np.prod(np.sign(np.array([gap.low, gap.high], float)), axis=0) > 0
    keys = [(snapshot.keys or [])[group] for group in snapshot.groups]
    return _Groups(keys, snapshot.counts, values, behind, is_clear)


def _clear_losses(groups: _Groups, names: tuple[str, ...] | None, but: set[Any]) -> list[Bout]:
    (rows,) = np.nonzero(groups.is_clear & (groups.behind > 0))
    worst = sorted((i for i in rows if groups.keys[i] not in but), key=lambda i: -groups.behind[i])
    return [
        Bout(
            group_text(groups.keys[i], names),
            int(groups.counts[i]),
            tuple(groups.values[i]),
            "worse",
        )
        for i in worst[:MOST_BOUTS]
    ]


def _explained(
    view: ShownView, metric: str, model: str, rival: str, min_count: int
) -> tuple[list[Bout], set[Any], bool]:
    """The segments, the keys of those that are lost, and whether noise could be told."""
    if not is_searchable(view):
        return [], set(), True
    try:
        why = explain(view.whole, metric=metric, model=model, against=rival)
    except NothingToExplain:  # the first output may lack rows that the others have
        return [], set(), True
    bouts, lost = [], set[Any]()
    for each in shown_segments(why, min_count):
        turn = view.turn(metric, each.before, each.after)
        bouts.append(Bout(each.label, each.count, (each.after, each.before), turn))
        lost.update(each.keys if turn == "worse" else ())
    return bouts, lost, why.significant is not None
