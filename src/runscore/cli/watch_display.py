"""What `runscore watch` shows: a live table on a terminal, and lines of JSON in a pipe."""

from __future__ import annotations

import json
import sys
import time
from collections import deque
from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Self

import click

from runscore.cli.output import as_document, as_table
from runscore.monitoring.alerts import Change
from runscore.monitoring.monitor import Monitor
from runscore.support.text import printable

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.live import Live

COMPLAINTS_A_MINUTE = 20
MOST_CHANGES = 10_000  # in one line of JSON
_COLOURS = {"firing": "bold red", "pending": "yellow", "no data": "yellow", "ok": "green"}
_KEYS_NAMED = 5


class Display:
    """Results go to standard output; alerts and bad lines also go to standard error."""

    def __init__(self, as_json: bool) -> None:
        self._draws = sys.stdout.isatty() and not as_json
        self._live: Live | None = None
        self._changes: deque[Change] = deque(maxlen=MOST_CHANGES)
        self._minute_end, self._complaints = 0.0, 0

    def __enter__(self) -> Self:
        if self._draws:
            from rich.live import Live

            self._live = Live(auto_refresh=False, redirect_stderr=sys.stderr.isatty())
            self._live.start()
        return self

    def __exit__(self, *error: object) -> None:
        if self._live is not None:
            self._live.stop()

    def say(self, message: str) -> None:
        with suppress(OSError):  # nobody reading the messages is no reason to stop
            sys.stderr.write(printable(message) + "\n")

    def complain(self, message: str) -> None:
        if time.monotonic() >= self._minute_end:
            self._minute_end, self._complaints = time.monotonic() + 60, 0
        self._complaints += 1
        if self._complaints <= COMPLAINTS_A_MINUTE:
            self.say(message)
        elif self._complaints == COMPLAINTS_A_MINUTE + 1:
            self.say("more bad lines in this minute are counted as invalid, but not shown")

    def announce(self, change: Change) -> None:
        self._changes.append(change)
        self.say(f"{_iso(change.time)} alert {change}")

    def show(self, monitor: Monitor) -> None:
        accumulator = monitor.snapshot()
        if self._live is None:
            click.echo(json.dumps(self._document(monitor, accumulator), default=str))
        else:
            self._live.update(
                _picture(monitor, accumulator, *self._live.console.size), refresh=True
            )

    def _document(self, monitor: Monitor, accumulator: Any) -> dict[str, Any]:
        changes = [self._changes.popleft() for _ in range(len(self._changes))]
        document = {"time": _iso(monitor.now), **as_document(accumulator)}
        del document["skipped"]  # here bad rows are among the invalid
        if hasattr(accumulator, "late"):
            document["late"] = accumulator.late
        document["stats"] = monitor.stats._asdict()
        if monitor.alerts:
            document["alerts"] = [
                {"rule": alert.rule.text, "key": key, "state": state}
                for alert in monitor.alerts
                for key, state in (alert.states or {None: "no data"}).items()
            ]
            document["changes"] = [
                {"rule": each.rule.text, "key": each.key, "state": each.state}
                | {"time": _iso(each.time)}
                for each in changes
            ]
        return document


def _picture(monitor: Monitor, accumulator: Any, width: int, height: int) -> RenderableType:
    from rich.console import Group
    from rich.text import Text

    counts = monitor.stats._asdict() | {"late": getattr(accumulator, "late", 0)}
    shown = [f"{name} {count:,}" for name, count in counts.items() if count or name != "late"]
    lines = [Text(_iso(monitor.now) or "no time yet", "dim"), Text("  ".join(shown))]
    for alert in monitor.alerts:
        states = alert.states or {None: "no data"}
        for state, colour in _COLOURS.items():
            if keys := [key for key in states if states[key] == state]:
                groups = (
                    _some(keys) if accumulator.blueprint.schema.grouped and alert.states else ""
                )
                lines.append(Text(printable(f"{alert.rule}: {state}{groups}"), colour))
    return Group(*lines, Text(), as_table(accumulator, width, max(1, height - len(lines) - 7)))


def _some(keys: list[Any]) -> str:
    more = f" and {len(keys) - _KEYS_NAMED:,} more" if len(keys) > _KEYS_NAMED else ""
    return f" for {', '.join(f'{key!s:.40}' for key in keys[:_KEYS_NAMED])}{more}"


def _iso(seconds: float | None) -> str | None:
    if seconds is None:
        return None
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")
