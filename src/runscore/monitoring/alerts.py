"""Alerts: a rule that is checked again and again, and speaks only when its answer changes."""

from __future__ import annotations

import logging
import math
import threading
from collections import deque
from collections.abc import Callable, Iterable
from datetime import timedelta
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from runscore.core import documents
from runscore.core.accumulator import Accumulator
from runscore.core.settings import checked
from runscore.monitoring.held import Stats
from runscore.monitoring.looks import FarBound, latest_table
from runscore.monitoring.periods import NEVER
from runscore.rules.syntax import COMPARISONS, Rule, parse
from runscore.rules.tables import Table, positions
from runscore.rules.verdicts import Verdicts, describe, judge
from runscore.stores.fields import Fields

State = Literal["no data", "ok", "pending", "firing"]
STATES: tuple[State, ...] = ("no data", "ok", "pending", "firing")
_NO_DATA, _OK, _PENDING, _FIRING = range(4)
_UNTOLD = -1
_STEPS = 60  # in which a count's past is remembered

# For each group: its state, the state last announced, and since when the rule has been met.
_TRACK = np.dtype([("state", "i1"), ("told", "i1"), ("since", "f8")])
_NEW = np.array([(_NO_DATA, _UNTOLD, math.nan)], _TRACK)

_log = logging.getLogger("runscore")


class Change(NamedTuple):
    """What `on_change` is given. `key` is the group's, and None if there are no groups."""

    rule: Rule
    key: Any
    state: State
    value: float
    limit: float
    time: float
    """In seconds since the epoch."""

    def __str__(self) -> str:
        group = "" if self.key is None else f" for {self.key!r:.200}"
        is_thin = self.state == "no data" and not math.isnan(self.value + self.limit)
        reason = "too few rows" if is_thin else describe(self.rule, self.value, self.limit)
        return f"{self.rule}{group}: {self.state} ({reason})"


class Alert:
    """Fires for a group when `rule` has been true for `hold`, and clears when it is false.

    An undefined value, or fewer than `min_count` rows, is "no data". `on_change` gets a `Change`
    when a group fires, clears, loses its data or has it back. A dip that keeps half of
    `min_count` is not announced. Of a timeline, the newest bucket is tested. In a monitor the rule
    is for one `view`, by default the first, or names a count such as `expired`.

    >>> from runscore import MAE
    >>> mae, alert = MAE(), Alert("mae>8", on_change=print)
    >>> mae.update(9, 0)
    >>> changes = alert.evaluate(mae, 0)
    mae>8: firing (mae is 9)
    >>> alert.states
    {None: 'firing'}
    """

    def __init__(
        self,
        rule: str,
        min_count: int = 0,
        hold: timedelta = timedelta(0),
        on_change: Callable[[Change], object] | None = None,
        *,
        baseline: Accumulator | None = None,
        view: str | None = None,
    ) -> None:
        self.rule = parse(rule)
        if not isinstance(min_count, int | np.integer) or min_count < 0:
            raise ValueError(f"min_count must be a whole number from 0, not {min_count!r:.80}")
        if not isinstance(hold, timedelta):
            raise TypeError(f"hold must be a timedelta, not {hold!r:.80}")
        if hold < timedelta(0):
            raise ValueError(f"hold must not be negative, not {hold}")
        if not (on_change is None or callable(on_change)):
            raise TypeError(f"on_change must be a function, not {on_change!r:.80}")
        if self.rule.uses_baseline and not isinstance(baseline, Accumulator):
            raise ValueError(f"the rule {rule!r} needs an accumulator as its baseline")
        self.is_on_count = self.rule.name in Stats._fields
        if self.is_on_count and self.rule.uses_baseline:
            raise ValueError(f"the rule {rule!r} names a count, which has no baseline")
        self.view: str | None = checked("view", view, str | None)
        self.min_count, self.hold, self.on_change = min_count, hold, on_change
        self.baseline = None if baseline is None else baseline.copy()
        # Replaced as a whole, so that it can be read while a callback holds the lock.
        self._groups: tuple[list[Any], NDArray[Any]] = [], _NEW[:0]
        self._past: deque[tuple[float, int]] = deque()  # a count, each time with its time
        self._gone: set[Any] = set()
        self._lock = threading.RLock()  # reentrant, as a callback may read its monitor

    @property
    def states(self) -> dict[Any, State]:
        """Each group's state at the last check. Without groups, the one key is None."""
        keys, tracks = self._groups
        return dict(zip(keys, map(STATES.__getitem__, tracks["state"].tolist()), strict=True))

    @property
    def since(self) -> dict[Any, float]:
        """For each group that is pending or firing, since when its rule has been true."""
        keys, tracks = self._groups
        (met,) = np.nonzero(~np.isnan(tracks["since"]))
        return {keys[i]: float(tracks["since"][i]) for i in met.tolist()}

    def try_on(self, accumulator: Accumulator) -> None:
        """Refuse a rule that names what the accumulator lacks."""
        if not self.is_on_count:
            self._judge(Table(accumulator))

    def evaluate(
        self, accumulator: Accumulator, now_seconds: float, *, until_ns: int = NEVER
    ) -> list[Change]:
        """Check each group, and pass each change to `on_change`, whose errors are only logged.

        A timeline's buckets that start after `until_ns` are passed over.
        """
        with self._lock:
            table = latest_table(accumulator, until_ns)
            keys, groups = table.snapshot.keys, table.snapshot.groups
            keys = [None] if keys is None else keys
            rows = np.full(len(keys), -1)
            rows[groups] = np.arange(len(groups))
            verdicts, is_enough = self._judge(table), table.counts >= self.min_count
            # A group near `min_count` crosses it all day long, and each new bucket starts below it.
            is_dip = ~is_enough
            if accumulator.blueprint.bucket_start is None:
                is_dip &= 2 * table.counts >= self.min_count
            verdicts = verdicts._replace(
                defined=verdicts.defined & is_enough, met=verdicts.met & is_enough
            )
            return self._tell(self._advance(keys, rows, verdicts, is_dip, now_seconds))

    def evaluate_count(self, count: int, span: float, now: float) -> list[Change]:
        """Check how much a count has risen in the last `span` seconds; or `pending` as it is."""
        with self._lock:
            if self._past and self._past[-1][0] > now:  # the clock has gone back
                self._past = deque((min(time, now), then) for time, then in self._past)
            past = self._past
            if not past:
                past.append((now, 0))
            elif now - past[-1][0] >= span / _STEPS:
                past.append((now, count))
            while len(past) > 1 and past[1][0] <= now - span:
                past.popleft()
            value = np.array([count if self.rule.name == "pending" else count - past[0][1]])
            limit, row = np.array([self.rule.offset]), np.zeros(1, np.intp)
            met = COMPARISONS[self.rule.comparison](value, limit)
            verdicts = Verdicts(value, limit, np.array([True]), met)
            return self._tell(self._advance([None], row, verdicts, np.array([False]), now))

    def _tell(self, changes: list[Change]) -> list[Change]:
        for change in changes:
            try:
                if self.on_change is not None:
                    self.on_change(change)
            except Exception:
                _log.exception("the callback failed for the alert %s", change)
        return changes

    def _judge(self, table: Table) -> Verdicts:
        baseline = None if self.baseline is None else FarBound(self.baseline, table)
        return judge(self.rule, table, baseline)

    def _advance(
        self, keys: list[Any], rows: NDArray[np.intp], verdicts: Verdicts, is_dip: Any, now: float
    ) -> list[Change]:
        """`rows` has each key's place among the verdicts, or -1. A dip is not announced."""
        values, limits, defined, met = verdicts
        keys, rows, tracks = self._align(keys, rows)

        def by_group(column: NDArray[Any], absent: float) -> Any:
            return np.append(column, absent)[rows]

        defined, met = by_group(defined, False), by_group(met, False)
        tracks["since"] = np.where(met, np.fmin(tracks["since"], now), np.nan)
        held = (now - tracks["since"] >= self.hold.total_seconds()) | (tracks["state"] == _FIRING)
        states = np.select([met & held, met, defined], [_FIRING, _PENDING, _OK], _NO_DATA)
        # A new group is announced only if it fires: not for having no data yet, or for being ok.
        told = np.where((tracks["told"] == _UNTOLD) & (states == _OK), _OK, tracks["told"])
        news = (states != told) & (states != _PENDING) & ((told != _UNTOLD) | (states == _FIRING))
        news &= ~by_group(is_dip, False)
        tracks["state"], tracks["told"] = states, np.where(news, states, told)
        self._groups = keys, tracks
        values, limits = by_group(values, np.nan).tolist(), by_group(limits, np.nan).tolist()
        return [
            Change(self.rule, keys[i], STATES[states[i]], values[i], limits[i], now)
            for i in np.flatnonzero(news).tolist()
        ]

    def _align(
        self, keys: list[Any], rows: NDArray[np.intp]
    ) -> tuple[list[Any], NDArray[np.intp], NDArray[Any]]:
        """The keys with their rows and tracks. A group that is gone has no data for one check."""
        known, tracks = self._groups
        if not self._gone and keys[: len(known)] == known:
            return keys, rows, np.append(tracks, _NEW.repeat(len(keys) - len(known)))
        self._gone = set(known).difference(keys, self._gone)
        gone = [key for key in known if key in self._gone]
        rows, keys = np.append(rows, np.full(len(gone), -1)), keys + gone
        return keys, rows, np.append(tracks, _NEW)[positions(keys, known)]

    def take_over(self, others: Iterable[Alert]) -> None:
        """Go on from where an alert with this rule and view has got to, as after a restart."""
        for other in others:
            if other is not self and (other.rule, other.view) == (self.rule, self.view):
                self._recall(other.describe())

    def describe(self) -> dict[str, Any]:
        """All but the callback."""
        keys, tracks = self._groups
        return {
            "rule": self.rule.text,
            "min_count": int(self.min_count),
            "hold": documents.encode(self.hold),
            "baseline": None if self.baseline is None else documents.describe(self.baseline),
            "view": self.view,
            "keys": list(map(documents.encode, keys)),
            **{name: tracks[name] for name in ("state", "told", "since")},
            "past": list(map(list, self._past.copy())),
        }

    @classmethod
    def restore(cls, described: Any, own_kinds: dict[str, type] | None) -> Alert:
        baseline = described["baseline"]
        baseline = None if baseline is None else documents.restore(baseline, own_kinds)
        settings = (
            described["rule"],
            described["min_count"],
            documents.decode(described["hold"], {}),
        )
        alert = cls(*settings, baseline=baseline, view=described["view"])
        alert._recall(described)
        return alert

    def _recall(self, described: Any) -> None:
        fields = Fields(described, *described)
        keys = [documents.decode(key, {}) for key in fields["keys"]]
        tracks = _NEW.repeat(len(keys))
        tracks["state"] = fields.integers("state", len(keys), _NO_DATA, _FIRING)
        tracks["told"] = fields.integers("told", len(keys), _UNTOLD, _FIRING)
        tracks["since"] = fields.floats("since", len(keys))
        self._past = deque((float(time), int(count)) for time, count in fields["past"])
        self._groups = keys, tracks

    def after_fork(self) -> None:
        """The child of a fork has none of the threads that may have held the lock."""
        self._lock = threading.RLock()

    def __repr__(self) -> str:
        return f"Alert({self.rule.text!r}, min_count={self.min_count}, hold={self.hold!r})"
