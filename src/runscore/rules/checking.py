"""Gates: the ways in which an accumulator fails some rules."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np

from runscore.core.accumulator import Accumulator
from runscore.rules.baselines import Baseline
from runscore.rules.syntax import COMPARISONS, Rule, parse
from runscore.rules.tables import LEFT_OUT, Results, Table, overall
from runscore.rules.verdicts import baseline_limits, describe, judge


@dataclass(frozen=True)
class Failure:
    """A rule that is not met. `key` and `time` say where, if it was tested on each row."""

    rule: Rule
    value: float
    limit: float
    count: int
    key: Any = None
    time: datetime | None = None
    grouped: bool = False
    """Whether `key` is a group's: None is a key too."""
    untested: str | None = None
    """Why there was nothing to test, if that is the failure."""

    def __str__(self) -> str:
        group = f" for {self.key!r:.200}" if self.grouped else ""
        bucket = f" at {self.time.isoformat()}" if self.time else ""
        found = f"{describe(self.rule, self.value, self.limit)} ({_rows(self.count)})"
        return f"{self.rule} failed{group}{bucket}: {self.untested or found}"


def check(
    accumulator: Results,
    rules: str | Rule | Iterable[str | Rule],
    *,
    each: bool = False,
    min_count: int = 0,
    baseline: Accumulator | None = None,
) -> list[Failure]:
    """The ways in which the accumulator fails the rules. An undefined value fails.

    Rules test the total of all groups and buckets or, with `each`, every one of them that has
    `min_count` rows. They name columns of `to_columns()`, or the totals `skipped`, `unpredicted`.
    A model's name follows the metric's, as in `mae.ets.gap.high<0` or `mae.ets.winner==1`.
    A rule also fails if it tests nothing, and for each group or bucket that only its baseline has.

    >>> from runscore import MAE, GroupBy
    >>> by_city = GroupBy(MAE())
    >>> by_city.update([1, 2, 6], [0, 0, 0], key=["Oslo", "Oslo", "Rome"])
    >>> check(by_city, ["mae<4", "skipped==0"])
    []
    >>> print(*check(by_city, "mae<4", each=True))
    mae<4 failed for 'Rome': mae is 6 (1 row)
    """
    given = [rules] if isinstance(rules, str | bytes | Rule) else rules
    parsed = [rule if isinstance(rule, Rule) else parse(rule) for rule in given]
    if min_count and not each:
        raise ValueError("min_count exempts small groups, so it needs each=True: try 'count>=100'")
    table = Table(overall(accumulator, keep_groups=each, keep_times=each))
    reference = None if baseline is None else Baseline(baseline, table)
    return [failure for rule in parsed for failure in _failures(rule, table, reference, min_count)]


def _failures(
    rule: Rule, table: Table, baseline: Baseline | None, min_count: int
) -> Iterator[Failure]:
    values, limits, _, met = judge(rule, table, baseline)
    if rule.name in LEFT_OUT:
        yield from _failures_of_skipped(rule, table, baseline)
        return
    tested = table.counts >= (min_count if table.grouped or table.timed else 0)
    if not tested.any():
        yield _nothing_tested(rule, table, min_count)
    for row in np.flatnonzero(tested & ~met).tolist():
        found = values[row].item(), limits[row].item(), table.counts[row].item()
        yield Failure(rule, *found, table.key(row), table.time(row), table.grouped)
    if baseline and rule.uses_baseline:
        yield from _vanished(rule, baseline, min_count)


def _failures_of_skipped(rule: Rule, table: Table, baseline: Baseline | None) -> Iterator[Failure]:
    """Skipped rows are in no group, so they are tested once, even if there are no groups."""
    skipped, limit = getattr(table.accumulator, rule.name), rule.offset
    if baseline and rule.factor is not None:
        limit += rule.factor * getattr(baseline.table.accumulator, rule.name)
    if not COMPARISONS[rule.comparison](skipped, limit):
        yield Failure(rule, skipped, limit, table.accumulator.count)


def _nothing_tested(rule: Rule, table: Table, min_count: int) -> Failure:
    cause = "there are no rows"
    if largest := table.counts.max(initial=0):
        part = "bucket" if table.timed else "group"
        cause = f"no {part} has {_rows(min_count)} (the largest has {largest:,})"
    untested = f"nothing was tested, since {cause}"
    return Failure(rule, math.nan, math.nan, table.accumulator.count, untested=untested)


def _vanished(rule: Rule, baseline: Baseline, min_count: int) -> Iterator[Failure]:
    table, limits = baseline.table, baseline_limits(rule, baseline)
    for row in baseline.vanished(min_count):
        place = table.key(row), table.time(row), table.grouped
        untested = f"it has vanished ({_rows(table.counts[row].item())} in the baseline)"
        yield Failure(rule, math.nan, limits[row].item(), 0, *place, untested)


def _rows(count: int) -> str:
    return f"{count:,} row{'s' * (count != 1)}"
