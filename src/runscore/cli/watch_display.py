"""What `runscore watch` shows: a live table on a terminal, and lines of JSON in a pipe."""

from __future__ import annotations

import html
import json
import logging
import math
import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from runscore.cli.output import as_document, as_table
from runscore.cli.watch_output import Outlet, write_line
from runscore.monitoring.alerts import Change
from runscore.monitoring.monitor import Monitor
from runscore.monitoring.service.inbox import Inbox
from runscore.monitoring.service.watcher import Watcher
from runscore.sources.keys import join_spellings
from runscore.support.text import printable

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.live import Live

    from runscore.monitoring.service.webhooks import Webhook

COMPLAINTS_A_MINUTE = 20
MOST_CHANGES = 10_000  # in one line of JSON
MOST_MESSAGES = 10_000  # that wait for a reader
FAREWELL = 3.0  # seconds
REST_FACTOR = 4  # large results are shown less often, to leave time for the rows
_COLOURS = {"firing": "bold red", "pending": "yellow", "no data": "yellow", "ok": "green"}
_KEYS_NAMED = 5


class Display(logging.Handler):
    """Results go to standard output; alerts, bad lines and the log go to standard error."""

    def __init__(self, as_json: bool) -> None:
        super().__init__(logging.WARNING)
        self._draws = sys.stdout.isatty() and not as_json
        self._live: Live | None = None
        self._webhook: Webhook | None = None
        self._changes: deque[Change] = deque(maxlen=MOST_CHANGES)
        self._minute_end, self._complaints, self._rested_at = 0.0, 0, 0.0
        self._histories: dict[str | None, _History] = {}
        self._diagnosed: set[str] = set()
        self._failure: Exception | None = None
        self._messages = Outlet(MOST_MESSAGES, lambda _: None)  # no reader is no reason to stop

    @contextmanager
    def showing(self, inbox: Inbox, watcher: Watcher, webhook: str | None) -> Iterator[None]:
        """At the end it shows the final results, and waits for the reader unless told to stop."""

        def fail(error: Exception) -> None:
            self._failure = error
            watcher.end(None)

        self._inbox, self._results = inbox, Outlet(1, fail)
        with ExitStack() as stack:
            stack.callback(self._messages.drain, FAREWELL)
            logging.getLogger("runscore").addHandler(self)
            stack.callback(logging.getLogger("runscore").removeHandler, self)
            if webhook:
                from runscore.monitoring.service.webhooks import Webhook

                self._webhook = stack.enter_context(Webhook(webhook, self.complain))
            if self._draws:
                from rich.live import Live

                self._live = Live(auto_refresh=False, redirect_stderr=sys.stderr.isatty())
                self._live.start()
                stack.callback(self._results.drain, FAREWELL)
                stack.callback(self._results.offer, self._live.stop, insist=True)
            yield
            self._results.offer(partial(self._show, is_last=True), insist=True)
            self._results.drain(FAREWELL if watcher.signal else None)
        if self._failure is not None:
            raise self._failure

    def emit(self, record: logging.LogRecord) -> None:
        cause = f": {record.exc_info[1]!r}" if record.exc_info else ""
        self.complain(record.getMessage() + cause)

    def say(self, message: str) -> None:
        if self._live is None:
            self._messages.offer(partial(write_line, 2, printable(message)))
        else:  # the live table moves out of its way
            self._messages.offer(lambda: sys.stderr.write(printable(message) + "\n"))

    def complain(self, message: str) -> None:
        if time.monotonic() >= self._minute_end:
            self._minute_end, self._complaints = time.monotonic() + 60, 0
        self._complaints += 1
        if self._complaints <= COMPLAINTS_A_MINUTE:
            self.say(message)
        elif self._complaints == COMPLAINTS_A_MINUTE + 1:
            self.say("further faults in this minute are not shown; bad lines are still counted")

    def announce(self, change: Change) -> None:
        self._changes.append(change)
        self.say(f"{_iso(change.time)} alert {change}")
        if self._webhook is not None:
            value = change.value if math.isfinite(change.value) else None
            self._webhook.post(_change(change) | {"value": value, "text": _inert(str(change))})

    def refresh(self) -> None:
        if time.monotonic() >= self._rested_at:
            self._results.offer(self._show)
        for kind, fault in self._inbox.diagnosis.faults().items():
            if kind not in self._diagnosed:
                self._diagnosed.add(kind)
                self.say(fault)

    def _show(self, is_last: bool = False) -> None:
        monitor, start = self._inbox.monitor, time.thread_time()
        if self._live is None:
            write_line(1, json.dumps(self._document(monitor, is_last), default=str))
        else:
            self._live.update(_picture(monitor, *self._live.console.size), refresh=True)
        self._rested_at = time.monotonic() + REST_FACTOR * (time.thread_time() - start)

    def _document(self, monitor: Monitor, is_last: bool) -> dict[str, Any]:
        stats = monitor.stats  # first, so that the results hold at least these rows
        first, *others = monitor.views or [None]
        document = {"time": _iso(monitor.now), **self._view(monitor, first, is_last)}
        if others:
            document["views"] = {name: self._view(monitor, name, is_last) for name in others}
        document |= {"stats": stats._asdict(), "sampled": monitor.sampled}
        if monitor.alerts:
            document["alerts"] = [
                {"rule": alert.rule.text, "key": key, "state": state}
                for alert in monitor.alerts
                for key, state in (alert.states or {None: "no data"}).items()
            ]
            document["changes"] = [
                _change(self._changes.popleft()) for _ in range(len(self._changes))
            ]
        return document

    def _view(self, monitor: Monitor, name: str | None, is_last: bool) -> dict[str, Any]:
        """Of a timeline, only the buckets that have changed; but all of them at the end."""
        stats, known = monitor.stats, self._histories.get(name)
        pairs = stats.matched + stats.further + stats.invalid
        if known and known.pairs == pairs and not is_last:
            return known.summary
        accumulator = join_spellings(monitor.snapshot(name))
        document = as_document(accumulator)
        del document["skipped"]  # here bad rows are among the invalid
        if hasattr(accumulator, "late"):
            document["late"] = accumulator.late
        if accumulator.blueprint.bucket_start and not is_last:
            labels = *(accumulator.blueprint.schema.key_names or ()), "time", "count"
            rows = {repr([row[each] for each in labels]): row for row in document["groups"]}
            shown = known.buckets if known else set()
            self._histories[name] = _History(pairs, set(rows), document | {"groups": []})
            document["groups"] = [row for label, row in rows.items() if label not in shown]
        return document


class _History(NamedTuple):
    """What has been printed of a timeline."""

    pairs: int
    buckets: set[str]
    summary: dict[str, Any]


def _change(change: Change) -> dict[str, Any]:
    return {
        "rule": change.rule.text,
        "key": change.key,
        "state": change.state,
        "time": _iso(change.time),
    }


def _inert(text: str) -> str:
    """Chat services read `text` as markup, in which a key could link or call everyone."""
    return html.escape(printable(text), quote=False).replace("@", "@\N{ZERO WIDTH SPACE}")


def _picture(monitor: Monitor, width: int, height: int) -> RenderableType:
    from rich.console import Group
    from rich.text import Text

    accumulator = monitor.snapshot()
    counts = monitor.stats._asdict() | {"late": getattr(accumulator, "late", 0)}
    shown = [
        f"{name} {count:,}"
        for name, count in counts.items()
        if count or name not in ("late", "further")
    ]
    lines = [Text(_iso(monitor.now) or "no time yet", "dim"), Text("  ".join(shown))]
    if monitor.sampled < 1:
        lines.append(Text(f"overloaded: a fair {monitor.sampled:.1%} of ids are scored", "yellow"))
    for alert in monitor.alerts:
        states = alert.states or {None: "no data"}
        for state, colour in _COLOURS.items():
            if keys := [key for key in states if states[key] == state]:
                groups = (
                    _some(keys) if accumulator.blueprint.schema.grouped and alert.states else ""
                )
                lines.append(Text(printable(f"{alert.rule}: {state}{groups}"), colour))
    views = [accumulator, *(monitor.snapshot(name) for name in monitor.views if name == "race")]
    rows = max(1, (height - len(lines)) // len(views) - 7)
    return Group(
        *lines, *(part for view in views for part in (Text(), as_table(view, width, rows)))
    )


def _some(keys: list[Any]) -> str:
    more = f" and {len(keys) - _KEYS_NAMED:,} more" if len(keys) > _KEYS_NAMED else ""
    return f" for {', '.join(f'{key!s:.40}' for key in keys[:_KEYS_NAMED])}{more}"


def _iso(seconds: float | None) -> str | None:
    if seconds is None:
        return None
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")
