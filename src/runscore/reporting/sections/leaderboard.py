"""Which model wins, by how much, and how surely."""

from __future__ import annotations

import math
from itertools import groupby
from operator import attrgetter
from typing import Any, Literal, NamedTuple

import numpy as np

from runscore.inference.results import Comparison, Estimate
from runscore.reporting import axes
from runscore.reporting.series import Series, output_text
from runscore.reporting.views import ShownView
from runscore.reporting.wording import Finding, direction, figure, listed, percent, text

MOST_MODELS = 20
MOST_OUTPUTS = 3


class Entry(NamedTuple):
    model: str
    value: float
    gap: Estimate | None
    """To the reference, which itself has none."""
    standing: Literal["winner", "contender", "beaten", "no verdict"]


class Board(NamedTuple):
    metric: str
    hint: str
    output: str
    reference: str
    entries: list[Entry]
    """The best first."""
    has_bounds: bool
    confidence: str

    @property
    def shown(self) -> list[Entry]:
        return self.entries[:MOST_MODELS]

    @property
    def axis(self) -> axes.Axis:
        return axes.of_numbers([0, *(x for entry in self.shown for x in entry.gap or ())])


def boards(view: ShownView) -> list[Board]:
    """One for each of the first outputs, by the leading metric."""
    if view.lead is None:
        return []
    series = [each for each in view.series if each.metric == view.lead]
    outputs = [list(own) for _, own in groupby(series, attrgetter("output"))]
    return [_board(view, view.lead, own) for own in outputs[:MOST_OUTPUTS]]


def _board(view: ShownView, metric: str, series: list[Series]) -> Board:
    member, first = view.members[metric], series[0]
    values = {each.model: float(each.values[0]) for each in series if not each.is_contrast}
    badness = member.badness(np.array(list(values.values())))
    order = [view.schema.models[i] for i in np.argsort(badness, kind="stable")]
    reference = view.blueprint.view.baseline or order[0]
    gaps = {
        each.model or first.model: _estimate(each)
        for each in series
        if each.is_contrast and each.model != reference
    }
    contenders = _contenders(view, metric, first.output)
    is_open = any(math.isnan(gap.low) for gap in gaps.values())
    left: Any = "winner" if len(contenders) == 1 else "no verdict" if is_open else "contender"
    return Board(
        view.title(metric),
        direction(member),
        output_text(first.output, first.output_name),
        text(reference),
        [
            Entry(
                text(name), values[name], gaps.get(name), left if name in contenders else "beaten"
            )
            for name in order
        ],
        view.blueprint.view.has_bounds(member),
        view.confidence,
    )


def _estimate(series: Series) -> Estimate:
    parts = series.values, series.low, series.high
    return Estimate(*(math.nan if part is None else float(part[0]) for part in parts))


def _contenders(view: ShownView, metric: str, output: int | None) -> tuple[str, ...]:
    result, place = view.result.results[metric], 0 if output is None else (0, output)
    models: tuple[str, ...] = view.schema.models
    if not isinstance(result, Comparison):
        return tuple(result.contenders[place])
    better = np.asarray(result.better)[place]
    return models if better is None else (models["ab".index(better)],)


def finding(board: Board) -> Finding:
    best, second, *rest = board.entries
    topic = f"Best for {board.output}" if board.output else "Which model"
    scores = f"{board.metric} is {figure(best.value)} for {best.model}"
    scores += f" and {figure(second.value)} for {second.model}"
    contenders = [entry.model for entry in board.entries if entry.standing != "beaten"]
    if any(entry.standing == "no verdict" for entry in board.entries):
        could_tell = board.has_bounds and all(math.isfinite(each.value) for each in board.entries)
        why = "there are too few rows or blocks" if could_tell else "it has no interval"
        return Finding(topic, "leaderboard", "No verdict", f": {scores}, but {why}.", "warning")
    if len(contenders) > 1 and rest:
        claim = f"No clear winner among {len(board.entries)} models"
        detail = (
            f": {scores}. At {board.confidence} confidence, {listed(contenders)} may each be best."
        )
        return Finding(topic, "leaderboard", claim, detail)
    if len(contenders) > 1:
        claim = f"No clear winner between {best.model} and {second.model}"
        return Finding(topic, "leaderboard", claim, f": {scores}{_gap(board)}.")
    if rest:
        claim = f"{contenders[0]} is the best of {len(board.entries)} models"
        detail = f", with {board.confidence} confidence: {scores}, the next best{_gap(board)}."
        return Finding(topic, "leaderboard", claim, detail, "good")
    claim = f"{best.model} beats {second.model}"
    return Finding(topic, "leaderboard", claim, f": {scores}{_gap(board)}.", "good")


def _gap(board: Board) -> str:
    """The gap between the first two, with its bounds if one of them is the reference."""
    best, second = board.entries[:2]
    size = abs(second.value - best.value)
    if not math.isfinite(size):
        return ""
    words = f", a gap of {figure(size)}"
    if 0 <= best.value < second.value:
        words += f" ({percent(size / second.value)})"
    if (best.gap and second.gap) or not (gap := best.gap or second.gap):
        return words
    low, high = (gap.low, gap.high) if gap.value >= 0 else (-gap.high, -gap.low)
    if math.isnan(low):
        return words
    sure = f" with {board.confidence} confidence" * (len(board.entries) == 2)
    return f"{words} that{sure} lies between {figure(low)} and {figure(high)}"
