"""Scores live predictions against labels that come later."""

from __future__ import annotations

import logging
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, Literal, NamedTuple, Self

from runscore.core import documents
from runscore.core.accumulator import Accumulator
from runscore.core.engine import adopt_methods, state_of
from runscore.core.settings import checked
from runscore.monitoring import stored
from runscore.monitoring.alerts import Alert
from runscore.monitoring.held import Held, Pace, Settings, Stats, Views, sort_out
from runscore.monitoring.joining.booking import SIDES
from runscore.monitoring.joining.clocks import NO_TIME, Clock
from runscore.monitoring.joining.form import Form
from runscore.monitoring.joining.join import Join
from runscore.monitoring.joining.views import View
from runscore.monitoring.periods import (
    AT_ONCE,
    KEPT_BUCKETS,
    NEVER,
    bucket_at,
    nanoseconds,
    oldest_kept,
    window_of,
    without_future,
)
from runscore.stores.buckets import NewestBuckets
from runscore.stores.fields import StateError
from runscore.wrappers.windows import LONGEST, SHORTEST
from runscore.wrappers.wrapper import require_within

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

    `metric` may be a dict of several, the views. A row waits `max_wait` for its other half. Past
    `max_pending` rows, or else about 4 GB, a fair sample of the ids is kept. A pair counts at the
    `time` of its label or of its prediction. The `clock` is the wall's, or for replays the latest
    `t`. `on_repeat` says which of two pending values is kept. A timeline keeps its buckets for
    `retention`, or else the last 10,000 that have rows. `alerts` are checked at each read and
    each `check_every`; `on_match` gets each `Match`.

    >>> from runscore import MAE
    >>> monitor = Monitor(MAE(), max_wait=timedelta(hours=2))
    >>> monitor.log_prediction(["a", "b"], [30.0, 25.0])
    >>> monitor.log_label("a", 34.0)
    >>> monitor.result(), monitor.stats.pending
    (4.0, 1)
    """

    __slots__ = (
        *("__weakref__", "_alerts", "_check_every", "_checking", "_names", "_next_check"),
        *("_next_pruning", "_retained_from", "_timer", "_windows", "settings"),
    )

    def __init__(
        self,
        metric: Accumulator | Mapping[str, Accumulator],
        max_wait: timedelta,
        max_pending: int | None = None,
        time: Literal["label", "prediction"] = "label",
        clock: Literal["wall", "event"] = "wall",
        on_repeat: Literal["first", "last"] = "first",
        retention: timedelta | None = None,
        *,
        alerts: Iterable[Alert] = (),
        check_every: timedelta | None = None,
        on_match: Callable[[Match], object] | None = None,
    ) -> None:
        if not (on_match is None or callable(on_match)):
            raise TypeError(f"on_match must be a function, not {on_match!r:.80}")
        views = _empty_views(metric)
        self.settings = Settings(max_wait, max_pending, time, clock, on_repeat, retention).checked()
        self._names, self._windows = tuple(views), tuple(map(window_of, views.values()))
        self._configure(Form(view.blueprint.schema for view in views.values()), self.settings)
        self._alerts: tuple[Alert, ...] = ()
        self.make_locks()
        self._begin(views.values())
        self.on_match = on_match
        self.set_alerts(alerts, check_every)
        _LIVING.add(self)

    def _begin(self, accumulators: Iterable[Accumulator]) -> None:
        wait = nanoseconds(self.settings.max_wait)
        patience = min(wait, *(window or wait for window in self._windows))
        clock = Clock(self.settings.clock == "wall", wait, patience)
        self._start([View(each, self.form) for each in accumulators], clock)
        self._next_tick = self._next_check = self._next_pruning = AT_ONCE
        self._retained_from = NEVER

    def make_locks(self) -> None:
        """The child of a fork needs new locks too, since it lacks the threads that held them."""
        self._gate, self._in_flight = threading.RLock(), 0
        self._paused_by: int | None = None
        self._checking = threading.Lock()
        self._timer: threading.Thread | None = None
        self._next_tick = self._next_check = AT_ONCE

    @property
    def form(self) -> Form:
        """What a prediction must hold."""
        return self._reader.form  # type: ignore[no-any-return]

    @property
    def _live(self) -> Views:
        return {name: view.accumulator for name, view in zip(self._names, self._views, strict=True)}

    @property
    def metric(self) -> Any:
        """An empty copy of the accumulator that pairs go to, or a dict of them."""
        return _unwrap({name: view.fresh() for name, view in self._live.items()})

    @property
    def views(self) -> tuple[str, ...]:
        """The names of the views; none for a lone accumulator."""
        return tuple(name for name in self._names if name is not None)

    @property
    def stats(self) -> Stats:
        """What became of each row that was logged."""
        counts, pending = self._catch_up()
        del counts["limited"]
        return Stats(**counts, pending=pending)

    @property
    def lost(self) -> int:
        """The valid rows that a limit kept out: the evicted, and those of groups too many."""
        counts, _ = self._catch_up()
        return counts["evicted"] + counts["limited"]

    @property
    def sampled(self) -> float:
        """The share of ids that are scored: 1, but under overload and for a while after."""
        self._catch_up()
        return float(self._sampler.scored)

    @property
    def now(self) -> float | None:
        """The clock, in seconds since 1970. The event clock has None until a row brings a time."""
        self._catch_up()
        return None if self._clock.now == NO_TIME else self._clock.now / 10**9

    @property
    def count(self) -> int:
        """The number of pairs behind the result, or that of the first view."""
        return self._current(None).count

    def result(self) -> Any:
        """The metric's result as of now, or each view's by name."""
        self.check_alerts()
        return _unwrap({name: self._current(name).result() for name in self._names})

    def snapshot(self, view: str | None = None) -> Any:
        """A copy of a view, by default the first, for its tables, totals and reports."""
        self.check_alerts()
        return self._current(view).copy()

    def _place_of(self, view: str | None) -> int:
        if view is not None and view not in self._names:
            raise ValueError(f"the monitor has no view {view!r:.80}: its views are {self.views}")
        return 0 if view is None else self._names.index(view)

    def _current(self, view: str | None) -> Accumulator:
        self._catch_up()
        accumulator: Accumulator = self._views[self._place_of(view)].accumulator
        state = state_of(accumulator)
        if isinstance(state.store, NewestBuckets):
            state.store.advance(accumulator.blueprint.schema.grid.bucket(self._clock.now))
            state.forget_idle()
        return accumulator

    @property
    def alerts(self) -> tuple[Alert, ...]:
        return self._alerts

    def set_alerts(self, alerts: Iterable[Alert], check_every: timedelta | None = None) -> None:
        """Replace the alerts. One with the rule and view of an old one takes over its states.

        `check_every` defaults to a second on the wall clock. On the event clock it is a
        sixtieth of the shortest window, or else of `max_wait`.
        """
        alerts = tuple(alerts)
        for alert in alerts:
            if not isinstance(alert, Alert):
                raise TypeError(f"alerts must hold Alert objects, not {alert!r:.80}")
            alert.try_on(self._views[self._place_of(alert.view)].accumulator.fresh())
        if (every := checked("check_every", check_every, timedelta | None)) is not None:
            require_within("check_every", every, SHORTEST, LONGEST)
        for alert in alerts:
            alert.take_over(self._alerts)
        self._check_every = self._usual_check() if every is None else nanoseconds(every)
        self._alerts, self._timer = alerts, None
        self._next_tick = self._next_check = AT_ONCE
        if alerts and self.settings.clock == "wall":
            self._start_timer()

    def _usual_check(self) -> int:
        if self.settings.clock == "wall":
            return 10**9
        return min(filter(None, self._windows), default=nanoseconds(self.settings.max_wait)) // 60

    def check_alerts(self) -> None:
        """Check the alerts now, unless that is already under way."""
        if not self._alerts or not self._checking.acquire(blocking=False):
            return
        try:
            for alert in self._alerts:
                with _logging_failure(alert):
                    self._check(alert)
        finally:
            self._checking.release()

    def _check(self, alert: Alert) -> None:
        accumulator, now = self._current(alert.view), self._clock.now / 10**9
        if alert.is_on_count:
            span = self._windows[self._place_of(alert.view)] or nanoseconds(self.settings.max_wait)
            alert.evaluate_count(getattr(self.stats, alert.rule.name), span / 10**9, now)
        else:
            alert.evaluate(accumulator, now, until_ns=self._clock.now)

    def _tick(self, after: bool) -> None:
        now, on_events = self._clock.now, self.settings.clock == "event"
        if on_events and (now >= self._next_check or not after):
            # A row may end a gap. Before it the window has the earlier rows, and after it not.
            self.check_alerts()
        if not after:
            return
        if now >= self._next_pruning:
            self._prune(now)
        if not self._alerts:
            self._next_check = NEVER
        elif on_events:
            ends = [bucket_at(timeline, now)[1] for timeline in self._timelines()]
            self._next_check = min(NEVER, now + self._check_every, *ends)
        else:  # the first row, perhaps in the child of a fork
            try:
                self._start_timer()
            except RuntimeError:
                logger.exception("no thread is to be had for checking the alerts")
                self._timer, self._next_check = None, now + RETRY_THREAD
        self._next_tick = min(self._next_check, self._next_pruning)

    def _timelines(self) -> list[Accumulator]:
        return [view for view in self._live.values() if view.blueprint.bucket_start]

    def _prune(self, now: int) -> None:
        """Forget old buckets. It copies those that stay, so it runs each 16th of the retention.

        The retention counts back from the time when this was due, and not from now. A wrong leap
        of the clock then deletes nothing.
        """
        due, self._next_pruning = min(now, self._retained_from), NEVER
        for timeline in self._timelines():
            start, end = bucket_at(timeline, now)
            retention = self.settings.retention
            kept = nanoseconds(retention) if retention else KEPT_BUCKETS * (end - start)
            oldest = bucket_at(timeline, due - kept)[0] if retention else oldest_kept(timeline, now)
            state_of(timeline).forget_before(oldest // 1000)
            self._next_pruning = min(self._next_pruning, max(end, now + kept // 16))
        self._retained_from = self._next_pruning

    def _start_timer(self) -> None:
        """A thread checks the alerts, so that they notice silence and never delay a request."""
        self._next_check = NEVER
        if self._timer is None:
            arguments = weakref.ref(self), self._check_every / 10**9
            timer = threading.Thread(None, _keep_checking, "runscore-alerts", arguments)
            timer.daemon, self._timer = True, timer
            timer.start()

    def is_timer(self) -> bool:
        """Whether this thread is still the one that checks the alerts."""
        return self._timer is threading.current_thread()

    def _rewind(self) -> None:
        """Empty the windows once the clock has gone back, or they would take all rows as late."""
        views, wait = [], nanoseconds(self.settings.max_wait)
        with self._paused():
            for view, window in zip(self._live.values(), self._windows, strict=True):
                if self._clock.has_returned and view.blueprint.bucket_start:
                    view = without_future(view, self._clock.now, wait)
                views.append(View(view.fresh() if window else view, self.form))
            self._views = views
        self._next_tick = self._next_check = self._next_pruning = AT_ONCE
        logger.warning("the clock was wrong and has gone back, so windows of time start afresh")

    def _overloaded(self) -> None:
        logger.warning(
            "more rows wait than the monitor may hold, so it scores a fair sample of the ids: "
            "shorten max_wait, or raise max_pending or RUNSCORE_MAX_GB"
        )

    def _announce(self, *pair: Any) -> None:
        if self.on_match is not None:
            with _logging_failure("on_match"):
                self.on_match(Match(*pair))

    @contextmanager
    def as_of(self, time_ns: int) -> Iterator[None]:
        """Hold the wall clock at an earlier time, to log rows again as they came then."""
        self._clock.frozen_at = time_ns
        try:
            yield
        finally:
            self._clock.frozen_at = 0

    def age_until(self, time_ns: int) -> None:
        """Say how far a source with a backlog has been read, so that no row expires before that."""
        if self.settings.clock == "wall":
            self._clock.read_until = max(time_ns, NO_TIME)

    @contextmanager
    def _paused(self) -> Iterator[None]:
        """Hold other threads' rows back, so that the ledger and the views agree."""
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
            views = {name: view.copy() for name, view in self._live.items()}
            clock, sampler = self._clock, self._sampler
            shares = sampler.admitted, tuple(sampler.earlier)
            on_events = self.settings.clock == "event"
            is_on_trial = on_events and clock.lag and clock.now < clock.lag_ends
            trial = (clock.lag, clock.lag_ends) if is_on_trial else ()
            pace = Pace(clock.support, clock.stride, self._lead, *shares, trial)
            now = clock.now if on_events else clock.for_expiry()
            counts, ahead = self._counts, self._ahead[:]
            exported = self._export()
        rows = sort_out(*exported)
        return Held(self.settings, views, now, counts, rows, ahead, pace, self._alerts)

    def absorb(self, held: Held) -> Self:
        """Add what a monitor held, whatever its settings. Views that it lacks stay as they are."""
        sides = [(side, held.rows[name].each()) for name, side in SIDES.items()]
        with self._paused():
            self._require_other_pairs(held.rows["matched"])
            merged = [
                view.copy().merge(held.views[name]) if name in held.views else view
                for name, view in self._live.items()
            ]
            self._views = [View(each, self.form) for each in merged]
            self._keep_pace(held)
            self._take_in(held.counts, sides)
        self._next_tick = self._next_pruning = AT_ONCE
        if held.now != NO_TIME:
            self._retained_from = min(self._retained_from, held.now)
        return self

    def _keep_pace(self, held: Held) -> None:
        clock, sampler, pace = self._clock, self._sampler, held.pace
        if self.settings.clock == "event":
            if held.now > clock.now:
                clock.now, (clock.lag, clock.lag_ends) = held.now, pace.trial or (0, 0)
        elif clock.now - held.now > clock.lag and not self._counts["logged"]:
            # Labels may have queued up while the state lay on disk, and must find their rows.
            clock.lag = min(NEVER, clock.now - held.now)
            clock.lag_ends = min(NEVER, clock.now + nanoseconds(self.settings.max_wait))
        clock.support, clock.stride = clock.support + pace.support, max(clock.stride, pace.stride)
        self._ahead, self._lead = self._ahead + held.ahead, self._lead + pace.lead
        sampler.admitted = min(sampler.admitted, pace.admitted)
        sampler.earlier = [*sampler.earlier, *pace.earlier]
        sampler.scored = min([sampler.admitted, *(share for _, share in sampler.earlier)])

    def mark_saved(self, name: str) -> None:
        """As for an accumulator: rows that were saved under one name never merge twice."""
        for view in self._live.values() if self.stats.logged else ():
            state = state_of(view)
            state.saves = state.saves or {name}

    def merge(self, other: Self) -> Self:
        """Add another monitor's pairs and counts, and join the pending rows of both."""
        if not isinstance(other, Monitor):
            raise TypeError(f"cannot merge {type(other).__name__} into a Monitor")
        own, theirs = ({"views": each.views, **each.settings._asdict()} for each in (self, other))
        for name in ("views", "max_wait", "time", "clock", "on_repeat"):
            if own[name] != theirs[name]:
                raise ValueError(
                    f"cannot merge the monitors: {name} is {own[name]!r} in one "
                    f"and {theirs[name]!r} in the other"
                )
        return self.absorb(other.capture())

    def copy(self) -> Self:
        """A monitor with the same settings and rows, but without alerts or `on_match`."""
        return type(self)(self.metric, *self.settings).merge(self)

    def reset(self) -> None:
        """Forget everything but the settings, the alerts and `on_match`."""
        with self._paused():
            self._begin([view.fresh() for view in self._live.values()])

    def __repr__(self) -> str:
        counts = ", ".join(f"{name}={count}" for name, count in self.stats._asdict().items())
        specs = _unwrap({name: view.blueprint.spec for name, view in self._live.items()})
        return f"<Monitor({specs}, max_wait={self.settings.max_wait}): {counts}>"

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Self:
        return self.copy()

    def describe(self) -> dict[str, Any]:
        return stored.describe(self.capture())

    def __reduce__(self) -> tuple[Any, ...]:
        kinds = [documents.own_kinds(view.blueprint) for view in self._live.values()]
        return restore, (self.describe(), {name: each[name] for each in kinds for name in each})


adopt_methods(Monitor, "log_prediction", "log_label")


def restore(document: Any, own_kinds: dict[str, type] | None = None) -> Monitor:
    """The monitor that a document describes. Pickles name this function: it must stay put."""
    held = stored.read(document, own_kinds)
    templates = _unwrap({name: view.fresh() for name, view in held.views.items()})
    monitor = Monitor(templates, *held.settings).absorb(held)
    try:
        monitor.set_alerts(held.alerts)
    except ValueError as error:
        raise StateError(f"the state is inconsistent: {error}") from None
    return monitor


def _empty_views(metric: Any) -> Views:
    if not isinstance(metric, Mapping):
        return {None: checked("metric", metric, Accumulator).blank()}
    if not metric or not all(isinstance(name, str) and name for name in metric):
        raise ValueError(f"views must be one or more, each with a name, not {list(metric)!r:.80}")
    return {name: checked(name, view, Accumulator).blank() for name, view in metric.items()}


def _unwrap(by_view: dict[str | None, Any]) -> Any:
    return by_view.get(None, by_view)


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
