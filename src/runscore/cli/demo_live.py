"""`runscore demo --live`: the demo's readings, replayed into a watcher's page."""

from __future__ import annotations

import signal
import sys
import threading
import webbrowser
from collections.abc import Iterator
from datetime import timedelta
from heapq import merge
from operator import attrgetter
from typing import Any

from rich.console import Console
from river import datasets

import runscore as rs
from runscore.cli.demo_monitoring import ZONE, Event, events, log, monitor_of
from runscore.monitoring.service.decoding import Naming
from runscore.monitoring.service.inbox import Inbox
from runscore.monitoring.service.watcher import Watcher
from runscore.reporting.live import LivePage

PIPES = "ABCD"
FORTNIGHT = timedelta(days=14)
TICK = 0.25  # seconds
STRIDE = timedelta(minutes=90)
SLOW_STRIDE = timedelta(minutes=30)  # while the alert fires, to leave time to read
TITLE = "Water flow forecasts"
ABOUT = """\
A replay of real readings, in litres a second, each three hours after its forecast. Four \
fortnights of one pipe run side by side, as if from four pipes, and one will soon lose flow. \
Tecnojest s.r.l. donated the data to river.\
"""


def show(console: Console, port: int) -> None:
    """Serve the page until a signal comes."""
    suite = rs.Suite(rs.MAE(), rs.MBE(), p95=rs.ErrorQuantile(0.95))
    views = {
        "now": rs.GroupBy(rs.TimeRolling(suite, timedelta(days=1), buckets=24), "pipe"),
        "history": rs.GroupBy(rs.Timeline(suite, timedelta(hours=1), ZONE), "pipe"),
    }
    inbox = Inbox(monitor_of(views, console), Naming(), console.print)
    replay = _replay(inbox, console)
    with Watcher(inbox) as watcher:
        url = watcher.serve(f"http://127.0.0.1:{port}", None, LivePage(TITLE, about=ABOUT))
        console.print(f"{ABOUT}\n")
        console.print(f"The page is at {url}/ until you press Ctrl-C.\n", soft_wrap=True)
        if sys.stdout.isatty():  # some browsers return only when they are closed
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
        watcher.run(lambda: next(replay, None), TICK)
    if watcher.signal == signal.SIGINT:
        raise KeyboardInterrupt


def _replay(inbox: Inbox, console: Console) -> Iterator[None]:
    """It pauses after each stride of time."""
    (alert,), until = inbox.monitor.alerts, None
    for event in _side_by_side():
        until = until or event.time
        while event.time > until:
            yield
            until += SLOW_STRIDE if alert.since else STRIDE
        with inbox.lock:
            log(inbox.monitor, event)
    console.print("\nThe replay has ended, and the page stays as it is.")


def _side_by_side() -> Iterator[Event]:
    rows = list[Any](datasets.WaterFlow())
    start, fortnights = rows[0][0]["Time"], []
    for number, pipe in enumerate(PIPES):
        moved = (({"Time": x["Time"] - number * FORTNIGHT}, y) for x, y in rows)
        own = [(x, y) for x, y in moved if start <= x["Time"] < start + FORTNIGHT]
        fortnights.append(events(own, pipe))
    return merge(*fortnights, key=attrgetter("time"))
