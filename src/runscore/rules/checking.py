"""Rules such as `rmse<3`, for gates and alerts. A rule is parsed, never run as code."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from runscore.metrics.accumulator import Accumulator
from runscore.metrics.snapshot import Snapshot
from runscore.metrics.view import flatten
from runscore.wrappers.groups import GroupBy

LONGEST_RULE = 1000

_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
_UNSIGNED = r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_RULE = re.compile(
    rf"""(?P<subject>[^<>=!]+) (?P<comparison>[<>]=?|[=!]=) [ ]?
    (?: (?P<number>[-+]?{_UNSIGNED})
      | (?:(?P<before>[-+]?{_UNSIGNED}) [ ]?\*[ ]?)? baseline
        (?(before)|(?:[ ]?\*[ ]? (?P<after>[-+]?{_UNSIGNED}))?)
        (?:[ ]? (?P<offset>[-+][ ]?{_UNSIGNED}))?
    )""",
    re.VERBOSE,
)
_ABSOLUTE = re.compile(r"abs ?\((.+)\)")


class Verdicts(NamedTuple):
    """A rule on each row of a table. Where it is not `defined`, it is not `met`."""

    values: NDArray[Any]
    limits: NDArray[np.float64]
    defined: NDArray[np.bool_]
    met: NDArray[np.bool_]


@dataclass(frozen=True)
class Rule:
    """`name comparison factor * baseline + offset`. Without a baseline, `factor` is None."""

    text: str
    name: str
    absolute: bool
    comparison: str
    factor: float | None
    offset: float

    def __str__(self) -> str:
        return self.text

    @property
    def subject(self) -> str:
        return f"abs({self.name})" if self.absolute else self.name

    def judge(self, table: Table, baseline: Table | None = None) -> Verdicts:
        values = self._read(table)
        limits = np.full(len(values), self.offset)
        if self.factor is not None:
            if baseline is None:
                raise ValueError(f"the rule {self.text!r} needs a baseline, and none was given")
            rows = table.rows_in(baseline, self.name)
            with np.errstate(all="ignore"):
                limits += self.factor * np.append(self._read(baseline), np.nan)[rows]
        defined = ~(np.isnan(values) | np.isnan(limits))
        met = defined & _COMPARISONS[self.comparison](values, limits)
        return Verdicts(values, limits, defined, met)

    def _read(self, table: Table) -> NDArray[Any]:
        return np.abs(table.column(self.name)) if self.absolute else table.column(self.name)


def parse(text: str) -> Rule:
    """Read `name < number`, or `name < factor * baseline + offset`.

    The comparisons are <, <=, >, >=, == and !=, and the name may stand inside `abs()`.

    >>> rule = parse("wape <= 1.02*baseline")
    >>> rule.name, rule.comparison, rule.factor
    ('wape', '<=', 1.02)
    """
    if not isinstance(text, str):
        raise TypeError(f"a rule is text, such as 'rmse<3', not {text!r:.80}")
    if len(text) > LONGEST_RULE:
        raise ValueError(f"a rule has at most {LONGEST_RULE} characters, not {len(text)}")
    text = " ".join(text.split())
    if not (text.isprintable() and (parts := _RULE.fullmatch(text))):
        raise ValueError(
            f"cannot read the rule {text!r:.80}: expected a name, one of {' '.join(_COMPARISONS)}, "
            "and a limit, as in 'rmse<3', 'abs(mbe)<=0.5' or 'wape<=1.02*baseline'"
        )
    factor = float(parts["before"] or parts["after"] or 1)
    offset = float((parts["number"] or parts["offset"] or "0").replace(" ", ""))
    if math.isinf(factor) or math.isinf(offset):
        raise ValueError(f"the rule {text!r:.80} has a number that is too large")
    inside = _ABSOLUTE.fullmatch(parts["subject"].strip())
    name = (inside[1] if inside else parts["subject"]).strip()
    return Rule(
        text, name, bool(inside), parts["comparison"], None if parts["number"] else factor, offset
    )


class Table:
    """The numbers that rules may name, with a row for each group and bucket."""

    def __init__(self, accumulator: Accumulator, role: str = "result") -> None:
        self.role, self.snapshot = role, Snapshot.of(accumulator)
        self.blueprint = self.snapshot.blueprint
        columns = self.snapshot.columns().items()
        self.columns = {name: column for name, column in columns if column.dtype.kind in "if"}
        self.columns["skipped"] = np.full(len(self.snapshot.counts), accumulator.skipped)

    def column(self, name: str) -> NDArray[Any]:
        if name in self.columns:
            return self.columns[name]
        counts, names = self.snapshot.counts, list(self.columns)
        if self.blueprint.per_output and not counts.any():  # the first row tells how many outputs
            names += _columns_of_one_output(self.blueprint)
            if re.sub(r"\.\d+$", ".0", name) in names:
                return np.full(len(counts), np.nan)
        known = ", ".join(dict.fromkeys(names))
        raise ValueError(f"the {self.role} has no {name!r:.80}: a rule may name {known:.2000}")

    def key(self, row: int) -> Any:
        keys = self.snapshot.keys
        return None if keys is None else keys[self.snapshot.groups[row]]

    def time(self, row: int) -> datetime | None:
        starts, bucket_start = self.snapshot.starts, self.blueprint.bucket_start
        return None if starts is None or bucket_start is None else bucket_start(int(starts[row]))

    def rows_in(self, baseline: Table, name: str) -> NDArray[np.intp]:
        """For each row, the baseline's row with the same key and time, or -1."""
        ours, theirs = self.blueprint, baseline.blueprint
        a, b = (side.view.members.get(name.partition(".")[0]) for side in (ours, theirs))
        if a and b and a.spec.having(on_invalid="raise") != b.spec.having(on_invalid="raise"):
            raise ValueError(f"{name} is {a.spec} here, but {b.spec} in the baseline")
        if theirs.key_names and ours.key_names and theirs.key_names != ours.key_names:
            raise ValueError(
                f"the baseline is grouped by {theirs.key_names}, not by {ours.key_names}"
            )
        if theirs.bucket_start and _bucketing(ours.spec) != _bucketing(theirs.spec):
            raise ValueError(f"the baseline {theirs.spec} has other buckets than {ours.spec}")
        parts = theirs.grouped, theirs.bucket_start is not None
        labels, among = self._labels(*parts), baseline._labels(*parts)
        rows = positions(labels, among)
        if len(unmatched := np.flatnonzero(rows < 0)):
            spelled = [_as_text(labels[row]) for row in unmatched]
            rows[unmatched] = positions(spelled, list(map(_as_text, among)))
        return rows

    def _labels(self, by_key: bool, by_time: bool) -> list[Hashable]:
        keys, groups, starts = self.snapshot.keys, self.snapshot.groups, self.snapshot.starts
        blank = [None] * len(groups)
        named = [keys[group] for group in groups.tolist()] if by_key and keys else blank
        times = starts.tolist() if by_time and starts is not None else blank
        return list(zip(named, times, strict=True))


def _columns_of_one_output(blueprint: Any) -> list[str]:
    no_readings = np.empty((0, blueprint.make_store(blueprint.layout(1)).reading_width))
    results = blueprint.view.results(no_readings).items()
    columns = (column for name, result in results for column in flatten(name, result))
    return [name for name, values in columns if values.dtype.kind == "f"]


def positions(labels: Sequence[Hashable], among: Sequence[Hashable]) -> NDArray[np.intp]:
    """Each label's place among the others, or -1."""
    places = {label: place for place, label in enumerate(among)}
    return np.array([places.get(label, -1) for label in labels], np.intp)


def _as_text(label: Hashable) -> Hashable:
    """Store 7 is a number in a baseline from Parquet, and text in rows from CSV."""
    if isinstance(label, tuple):
        return tuple(map(_as_text, label))
    return None if label is None else str(label)


def _bucketing(spec: Any) -> tuple[Any, str]:
    timeline = spec.get("metric") if issubclass(spec.kind, GroupBy) else spec
    return timeline.get("every"), timeline.get("tz")


def overall(accumulator: Any, *, keep_groups: bool = False, keep_times: bool = False) -> Any:
    """The accumulator with its groups and its timeline's buckets merged, but for those kept."""
    if not hasattr(accumulator, "_blueprint"):
        raise TypeError(f"rules test an accumulator, not {type(accumulator).__name__}")
    if isinstance(accumulator, GroupBy) and not keep_groups:
        accumulator = accumulator.total()
    if accumulator._blueprint.bucket_start and not keep_times:
        return accumulator.pooled() if isinstance(accumulator, GroupBy) else accumulator.total()
    return accumulator


def baseline_table(baseline: Accumulator | None, table: Table) -> Table | None:
    """The baseline, split no more finely than the table that is compared with it."""
    if baseline is None:
        return None
    grouped, timed = table.blueprint.grouped, table.blueprint.bucket_start is not None
    return Table(overall(baseline, keep_groups=grouped, keep_times=timed), "baseline")


def describe(rule: Rule, value: float, limit: float) -> str:
    """Such as `mae is 3.2`, with as many digits as tell the value from its limit."""
    close = value != limit and f"{value:.6g}" == f"{limit:.6g}"

    def show(number: float) -> str:
        exact = close or isinstance(number, int)
        return "undefined" if math.isnan(number) else repr(number) if exact else f"{number:.6g}"

    against = "" if rule.factor is None else f", and the baseline's limit is {show(limit)}"
    return f"{rule.subject} is {show(value)}{against}"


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

    def __str__(self) -> str:
        group = f" for {self.key!r:.200}" if self.grouped else ""
        bucket = f" at {self.time.isoformat()}" if self.time else ""
        rows = f"{self.count:,} row{'s' * (self.count != 1)}"
        found = describe(self.rule, self.value, self.limit)
        return f"{self.rule} failed{group}{bucket}: {found} ({rows})"


def check(
    accumulator: Accumulator,
    rules: str | Rule | Iterable[str | Rule],
    *,
    each: bool = False,
    min_count: int = 0,
    baseline: Accumulator | None = None,
) -> list[Failure]:
    """The ways in which the accumulator fails the rules. An undefined value fails.

    Rules test the total of all groups and buckets or, with `each`, every one of them that has
    `min_count` rows. They name columns of `to_columns()`, or `skipped`, which is always the total.

    >>> from runscore import MAE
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
    counts, grouped = table.snapshot.counts, table.blueprint.grouped
    is_split = grouped or table.blueprint.bucket_start is not None
    tested = counts >= (min_count if is_split else 0)
    reference = baseline_table(baseline, table)
    failures = []
    for rule in parsed:
        values, limits, _, met = rule.judge(table, reference)
        if is_split and (rule.name == "skipped" or not len(counts)):
            failures += _fail_as_a_whole(rule, accumulator, baseline)
            continue
        for row in np.flatnonzero(tested & ~met).tolist():
            found = values[row].item(), limits[row].item(), counts[row].item()
            failures.append(Failure(rule, *found, table.key(row), table.time(row), grouped))
    return failures


def _fail_as_a_whole(rule: Rule, accumulator: Any, baseline: Any) -> list[Failure]:
    """Skipped rows are in no group, and having no groups at all must not pass for success."""
    is_skipped = rule.name == "skipped"
    value = accumulator.skipped if is_skipped else 0 if rule.name == "count" else math.nan
    reference = baseline.skipped if baseline and is_skipped else math.nan
    limit = rule.offset + (0 if rule.factor is None else rule.factor * reference)
    met = not math.isnan(value + limit) and _COMPARISONS[rule.comparison](value, limit)
    return [] if met else [Failure(rule, value, limit, accumulator.count)]
