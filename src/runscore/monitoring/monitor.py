"""Scores live predictions against labels that come later."""

from __future__ import annotations

import logging
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, Literal, NamedTuple, Self

from runscore.core import documents
from runscore.core.accumulator import Accumulator
from runscore.core.engine import adopt_methods, state_of
from runscore.core.settings import checked
from runscore.inputs.times import microseconds
from runscore.monitoring import stored
from runscore.monitoring.alerts import Alert
from runscore.monitoring.join import SIDES, Join
from runscore.monitoring.stored import Held, Settings, Stats
from runscore.rules.tables import Table
from runscore.stores.buckets import NewestBuckets
from runscore.wrappers.windows import LONGEST, SHORTEST
from runscore.wrappers.wrapper import require_within

NEVER, AT_ONCE = 2**63 - 1, -(2**63)
LONGEST_PAUSE = 2.0  # seconds
RETRY_THREAD = 10**9  # nanoseconds

logger = logging.getLogger("runscore")


class Match(NamedTuple):
    """A prediction with its label. `t` is when the pair counts, in seconds since 1970."""

    id: Any
    y_true: Any
    y_pred: Any
    t: float
    key: Any
    w: float


class Monitor(Join):
    """Pairs predictions and labels by id, and adds each pair to a copy of `metric`.

    A row waits `max_wait` for its other half, and at most `max_pending` rows wait at once.
    A pair counts at the `time` of its label or of its prediction. The `clock` is the wall's,
    or for replays the latest `t`. `on_repeat` says which of two pending values is kept.
    `alerts` are checked at each read and each `check_every`; `on_match` gets each `Match`.

    >>> from runscore import MAE
    >>> monitor = Monitor(MAE(), max_wait=timedelta(hours=2))
    >>> monitor.log_prediction(["a", "b"], [30.0, 25.0])
    >>> monitor.log_label("a", 34.0)
    >>> monitor.result(), monitor.stats.pending
    (4.0, 1)
    """

    __slots__ = ("__weakref__", "_alerts", "_check_every", "_checking", "_timer", "settings")

    def __init__(
        self,
        metric: Accumulator,
        max_wait: timedelta,
        max_pending: int = 1_000_000,
        time: Literal["label", "prediction"] = "label",
        clock: Literal["wall", "event"] = "wall",
        on_repeat: Literal["first", "last"] = "first",
        *,
        alerts: Iterable[Alert] = (),
        check_every: timedelta | None = None,
        on_match: Callable[[Match], object] | None = None,
    ) -> None:
        if not (on_match is None or callable(on_match)):
            raise TypeError(f"on_match must be a function, not {on_match!r:.80}")
        spec = checked("metric", metric, Accumulator)
        if (inputs := metric.blueprint.schema.inputs) != ("y_true", "y_pred"):
            raise ValueError(f"a monitor logs only y_true and y_pred, but {spec} takes {inputs}")
        self.settings = Settings(max_wait, max_pending, time, clock, on_repeat).checked()
        wait = 1000 * microseconds(self.settings.max_wait)
        self._configure(spec.blank(), wait, self.settings)
        self._alerts: tuple[Alert, ...] = ()
        self.make_locks()
        self.on_match = on_match
        self.set_alerts(alerts, check_every)
        _LIVING.add(self)

    def make_locks(self) -> None:
        """Also for the child of a fork, which has none of the threads that held the old ones."""
        self._gate, self._paused_by, self._in_flight = threading.RLock(), None, 0
        self._checking = threading.Lock()
        self._timer: threading.Thread | None = None
        self._next_tick = AT_ONCE if self._alerts else NEVER

    @property
    def metric(self) -> Any:
        """An empty copy of the accumulator that pairs go to."""
        return self._accumulator.fresh()

    @property
    def stats(self) -> Stats:
        """What became of each row that was logged."""
        skipped = stored.skipped_pairs(self._accumulator)
        counts, pending = self._catch_up()
        return Stats(**counts, pending=pending).discounting(skipped)

    @property
    def now(self) -> float | None:
        """The clock, in seconds since 1970. The event clock has None until a row brings a time."""
        self._catch_up()
        return None if self._now == stored.FIRST_TIME else self._now / 10**9

    @property
    def count(self) -> int:
        """The number of pairs behind `result()`."""
        return self._current().count

    def result(self) -> Any:
        """The metric's result as of now."""
        self.check_alerts()
        return self._current().result()

    def snapshot(self) -> Any:
        """A copy of the accumulator as of now, for its tables, totals and reports."""
        self.check_alerts()
        return self._current().copy()

    def _current(self) -> Accumulator:
        self._catch_up()
        accumulator: Accumulator = self._accumulator
        if isinstance(store := state_of(accumulator).store, NewestBuckets):
            store.advance(accumulator.blueprint.schema.grid.bucket(self._now))
        return accumulator

    @property
    def alerts(self) -> tuple[Alert, ...]:
        return self._alerts

    def set_alerts(self, alerts: Iterable[Alert], check_every: timedelta | None = None) -> None:
        """Replace the alerts, as for a monitor that was loaded: stored state holds no callbacks.

        `check_every` defaults to a second on the wall clock. On the event clock it is a
        sixtieth of the window, or else of `max_wait`.
        """
        alerts, table = tuple(alerts), Table(self.metric)
        for alert in alerts:
            if not isinstance(alert, Alert):
                raise TypeError(f"alerts must hold Alert objects, not {alert!r:.80}")
            alert.judge(table)  # refuses unknown names
        every = checked("check_every", check_every, timedelta | None)
        every = self._usual_check() if every is None else every
        require_within("check_every", every, SHORTEST, LONGEST)
        self._alerts, self._check_every, self._timer = alerts, every, None
        self._next_tick = AT_ONCE if alerts else NEVER
        if alerts and self.settings.clock == "wall":
            self._start_timer()

    def _usual_check(self) -> timedelta:
        if self.settings.clock == "wall":
            return timedelta(seconds=1)
        metric = self.metric
        window = metric.metric if metric.blueprint.schema.grouped else metric
        return max(SHORTEST, getattr(window, "period", self.settings.max_wait) / 60)

    def check_alerts(self) -> None:
        """Check the alerts now, unless that is already under way."""
        if not self._alerts or not self._checking.acquire(blocking=False):
            return
        try:
            accumulator = self._current().copy()
            for alert in self._alerts:
                with _logging_failure(alert):
                    alert.evaluate(accumulator, self._now / 10**9)
        finally:
            self._checking.release()

    def _tick(self, after: bool) -> None:
        if self.settings.clock == "event":
            # Before the row, to see a burst that a gap follows; after it, to see the gap.
            self.check_alerts()
            if after:
                self._next_tick = min(NEVER, self._now + 1000 * microseconds(self._check_every))
        elif after:  # the first row in the child of a fork
            try:
                self._start_timer()
            except RuntimeError:
                logger.exception("no thread is to be had for checking the alerts")
                self._timer, self._next_tick = None, self._now + RETRY_THREAD

    def _start_timer(self) -> None:
        """A thread checks the alerts, so that they notice silence and never delay a request."""
        self._next_tick = NEVER
        if self._timer is None:
            arguments = weakref.ref(self), self._check_every.total_seconds()
            timer = threading.Thread(None, _keep_checking, "runscore-alerts", arguments)
            timer.daemon, self._timer = True, timer
            timer.start()

    def is_timer(self) -> bool:
        """Whether this thread is still the one that checks the alerts."""
        return self._timer is threading.current_thread()

    def _announce(self, *pair: Any) -> None:
        with _logging_failure("on_match"):
            self.on_match(Match(*pair))

    @contextmanager
    def _paused(self) -> Iterator[None]:
        """Hold other threads' rows back, so that the ledger and the accumulator agree."""
        with self._gate:
            outer, self._paused_by = self._paused_by, threading.get_ident()
            try:
                # Not for ever: in a signal handler, the pair in flight may be this thread's own.
                deadline = time.monotonic() + LONGEST_PAUSE
                while self._in_flight and time.monotonic() < deadline:
                    time.sleep(1e-4)
                yield
            finally:
                self._paused_by = outer

    def capture(self) -> Held:
        """All that the monitor holds, at one moment."""
        with self._paused():
            accumulator = self._accumulator.copy()
            now, counts, exported = self._now, self._counts, self._ledger.export()
        return Held(accumulator, now, counts, stored.sort_out(*exported))

    def _absorb(self, held: Held) -> Self:
        sides = [(side, held.rows[name].each()) for name, side in SIDES.items()]
        with self._paused():
            self._take_in(held.accumulator, held.now, held.counts, sides)
        return self

    @classmethod
    def holding(cls, settings: Settings, held: Held) -> Self:
        monitor = cls(held.accumulator.fresh(), *settings)
        return cls._absorb(monitor, held)

    def mark_saved(self, name: str) -> None:
        """As for an accumulator: rows that were saved under one name never merge twice."""
        if self.stats.logged:
            state = state_of(self._accumulator)
            state.saves = state.saves or {name}

    def merge(self, other: Self) -> Self:
        """Add another monitor's pairs and counts, and join the pending rows of both."""
        if not isinstance(other, Monitor):
            raise TypeError(f"cannot merge {type(other).__name__} into a Monitor")
        for name, own, theirs in zip(Settings._fields, self.settings, other.settings, strict=True):
            if own != theirs:
                raise ValueError(
                    f"cannot merge the monitors: {name} is {own!r} in one "
                    f"and {theirs!r} in the other"
                )
        self.metric.merge(other.metric)  # names any difference between the two
        return self._absorb(other.capture())

    def copy(self) -> Self:
        """A monitor with the same settings and rows, but without alerts or `on_match`."""
        return type(self)(self.metric, *self.settings).merge(self)

    def reset(self) -> None:
        """Forget everything but the settings, the alerts and `on_match`."""
        with self._paused():
            self._start(self.metric)
            self._next_tick = AT_ONCE if self._alerts else NEVER

    def __repr__(self) -> str:
        counts = ", ".join(f"{name}={count}" for name, count in self.stats._asdict().items())
        spec = self._accumulator.blueprint.spec
        return f"<Monitor({spec}, max_wait={self.settings.max_wait}): {counts}>"

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Self:
        return self.copy()

    def describe(self) -> dict[str, Any]:
        return stored.describe(self.settings, self.capture())

    def __reduce__(self) -> tuple[Any, ...]:
        return restore, (self.describe(), documents.own_kinds(self._accumulator.blueprint))


adopt_methods(Monitor, "log_prediction", "log_label")


def restore(document: Any, own_kinds: dict[str, type] | None = None) -> Monitor:
    """The monitor that a document describes. Pickles name this function: it must stay put."""
    return Monitor.holding(*stored.read(document, own_kinds))


@contextmanager
def _logging_failure(culprit: object) -> Iterator[None]:
    try:
        yield
    except Exception:
        logger.exception("%s failed", culprit)


def _keep_checking(reference: weakref.ref[Monitor], seconds: float) -> None:
    while True:
        time.sleep(seconds)
        monitor = reference()
        if monitor is None or not monitor.is_timer():
            return
        monitor.check_alerts()
        del monitor


def _after_fork() -> None:
    for monitor in _LIVING:
        monitor.make_locks()
        for alert in monitor.alerts:
            alert.after_fork()


_LIVING: weakref.WeakSet[Monitor] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
