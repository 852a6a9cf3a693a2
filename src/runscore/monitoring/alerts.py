"""Alerts: a rule that is checked again and again, and speaks only when its answer changes."""

from __future__ import annotations

import logging
import math
import threading
from collections.abc import Callable
from datetime import timedelta
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from runscore.core.accumulator import Accumulator
from runscore.rules.baselines import Baseline
from runscore.rules.syntax import Rule, parse
from runscore.rules.tables import Table, positions
from runscore.rules.verdicts import Verdicts, describe, judge

State = Literal["no data", "ok", "pending", "firing"]
STATES: tuple[State, ...] = ("no data", "ok", "pending", "firing")
_NO_DATA, _OK, _PENDING, _FIRING = range(4)
_UNTOLD = -1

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
        return f"{self.rule}{group}: {self.state} ({describe(self.rule, self.value, self.limit)})"


class Alert:
    """Fires for a group when `rule` has been true for `hold`, and clears when it is false.

    An undefined value, or fewer than `min_count` rows, is "no data". `on_change` gets a `Change`
    when a group fires, clears, loses its data or has it back. Of a timeline, the newest bucket
    is tested.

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
        self.min_count, self.hold, self.on_change = min_count, hold, on_change
        self.baseline = None if baseline is None else baseline.copy()
        self._keys: list[Any] = []
        self._tracks = _NEW[:0]
        self._lock = threading.RLock()  # reentrant, as a callback may read its monitor

    @property
    def states(self) -> dict[Any, State]:
        """Each group's state at the last check. Without groups, the one key is None."""
        with self._lock:
            states = [STATES[state] for state in self._tracks["state"].tolist()]
            return dict(zip(self._keys, states, strict=True))

    def evaluate(self, accumulator: Accumulator, now_seconds: float) -> list[Change]:
        """Check each group, and pass each change to `on_change`, whose errors are only logged."""
        with self._lock:
            changes = self._advance(Table(accumulator), now_seconds)
            for change in changes:
                try:
                    if self.on_change is not None:
                        self.on_change(change)
                except Exception:
                    _log.exception("the callback failed for the alert %s", change)
            return changes

    def judge(self, table: Table) -> Verdicts:
        baseline = None if self.baseline is None else Baseline(self.baseline, table)
        return judge(self.rule, table, baseline)

    def _advance(self, table: Table, now: float) -> list[Change]:
        values, limits, defined, met = self.judge(table)
        enough = table.counts >= self.min_count
        rows, tracks = self._align(table)

        def by_group(column: NDArray[Any], absent: float) -> Any:
            return np.append(column, absent)[rows]

        defined, met = by_group(defined & enough, False), by_group(met & enough, False)
        tracks["since"] = np.where(met, np.fmin(tracks["since"], now), np.nan)
        held = (now - tracks["since"] >= self.hold.total_seconds()) | (tracks["state"] == _FIRING)
        states = np.select([met & held, met, defined], [_FIRING, _PENDING, _OK], _NO_DATA)
        # Starting up is no news, whether still without data or well.
        told = np.where((tracks["told"] == _UNTOLD) & (states == _OK), _OK, tracks["told"])
        news = (states != told) & (states != _PENDING) & ((told != _UNTOLD) | (states == _FIRING))
        tracks["state"], tracks["told"] = states, np.where(news, states, told)
        values, limits = by_group(values, np.nan).tolist(), by_group(limits, np.nan).tolist()
        return [
            Change(self.rule, self._keys[i], STATES[states[i]], values[i], limits[i], now)
            for i in np.flatnonzero(news).tolist()
        ]

    def _align(self, table: Table) -> tuple[NDArray[np.intp], NDArray[Any]]:
        """Each known group's newest row of the table, or -1, and its track."""
        keys, groups = table.snapshot.keys, table.snapshot.groups
        keys = [None] if keys is None else keys
        rows = np.full(len(keys) + 1, -1)
        np.maximum.at(rows, groups, np.arange(len(groups)))
        if keys[: len(self._keys)] == self._keys:
            self._keys, rows = keys, rows[:-1]
        else:  # after a reset, a group that is gone has no data
            self._keys = list(dict.fromkeys(self._keys + keys))
            rows = rows[positions(self._keys, keys)]
        self._tracks = np.append(self._tracks, _NEW.repeat(len(rows) - len(self._tracks)))
        return rows, self._tracks

    def after_fork(self) -> None:
        """The child of a fork has none of the threads that may have held the lock."""
        self._lock = threading.RLock()

    def __repr__(self) -> str:
        return f"Alert({self.rule.text!r}, min_count={self.min_count}, hold={self.hold!r})"
