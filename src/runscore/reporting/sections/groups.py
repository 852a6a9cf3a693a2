"""The groups in which the predictions are weakest."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from runscore.core.snapshot import Snapshot
from runscore.reporting.series import Series, lead_metric, series_of
from runscore.reporting.views import ShownView
from runscore.reporting.wording import figure, key_text, text

WEAKEST = 10
MOST_COLUMNS = 6
ENOUGH_ROWS = 30


class Group(NamedTuple):
    key: str
    rows: int
    series: list[Series]
    bar: float
    """Its share of the longest bar."""


class Weakest(NamedTuple):
    key_name: str
    headings: list[str]
    groups: list[Group]
    among: int
    min_count: int
    too_small: int

    @property
    def width(self) -> int:
        """About how many characters the columns of numbers need."""
        columns = zip(self.headings, *(group.series for group in self.groups), strict=True)
        return sum(
            3 + max(min(len(heading), 7), *(len(figure(each.values[0])) for each in series))
            for heading, *series in columns
        )


def usual_min_count(counts: NDArray[np.int64]) -> int:
    """Enough rows to judge a group by; but where all are small, half of a typical one's.

    The typical group is that of the middle row, so a crowd of tiny ones does not count.

    >>> usual_min_count(np.array([1] * 12 + [500, 900])), usual_min_count(np.array([1, 1, 12, 12]))
    (30, 6)
    """
    sizes = np.sort(np.append(counts, 0))
    typical = sizes[np.searchsorted(sizes.cumsum(), sizes.sum() / 2)]
    return int(np.clip(typical // 2, 1, ENOUGH_ROWS))


def weakest(view: ShownView, by: str | None, min_count: int) -> Weakest:
    """As `GroupBy.worst` ranks them. Of several models, it ranks the best one's results."""
    groups, snapshot = view.groups, view.by_group
    too_small = int(np.count_nonzero((snapshot.counts > 0) & (snapshot.counts < min_count)))
    by = by or _usual_column(view, snapshot)
    keys = list(groups.worst(WEAKEST, by, min_count)) if by and groups.count else []
    found = [groups[key] for key in keys]
    rows = [_ranked_first(view, series_of(Snapshot.of(group)), str(by)) for group in found]
    bars = view.bars(rows[0][0].metric, [row[0].values[0] for row in rows]).tolist() if rows else []
    return Weakest(
        " · ".join(map(text, view.schema.key_names or ["group"])),
        [f"{view.title(each.metric)} {each.label}".strip() for row in rows[:1] for each in row],
        [
            Group(key_text(key), group.count, row, bar)
            for key, group, row, bar in zip(keys, found, rows, bars, strict=True)
        ],
        len(groups),
        min_count,
        too_small,
    )


def _usual_column(view: ShownView, snapshot: Snapshot) -> str | None:
    lead, best = lead_metric(snapshot), (view.best_models or [""])[0]
    own = (each for each in series_of(snapshot, 1) if each.metric == lead and each.model == best)
    return next((each.column for each in own), None)


def _ranked_first(view: ShownView, series: list[Series], by: str) -> list[Series]:
    """The first few series, led by the one that is ranked by."""
    names = {by, *(by.replace(bound, "", 1) for bound in (".low", ".high"))}
    first = next(each for each in series if names & {each.column, view.schema.titled(each.column)})
    others = [each for each in series if each is not first and each.metric != "count"]
    others = [each for each in others if not each.is_contrast]
    # The other models by the same metric, and the same model by the other metrics.
    others = [each for each in others if each.metric == first.metric or each.model == first.model]
    best = ["", *view.best_models[:MOST_COLUMNS]]
    others = [each for each in others if each.model in best]
    return [first, *others[: MOST_COLUMNS - 1]]
