"""The demo's second part: real readings replayed with late labels, and an alert on the error."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from rich.console import Console
from river import datasets, dummy, stats, stream

import runscore as rs
from runscore.monitoring.alerts import Change
from runscore.monitoring.monitor import Match

ZONE = "Europe/Rome"
DELAY = timedelta(hours=3)
INTRODUCTION = """\
A moving average forecasts the hourly flow in a water pipe, in litres a second. Each reading \
arrives three hours after its forecast. An alert watches the mean absolute error of the last day. \
The data hold real losses of flow, and stretches without readings. They were donated to river, as \
WaterFlow, by Tecnojest s.r.l.
"""


class Event(NamedTuple):
    """A forecast, or the reading that it was for."""

    time: datetime
    number: int
    pipe: str | None
    flow: float
    is_reading: bool


def show(console: Console) -> rs.GroupBy:
    """Replay the data, and return the scores of each day, by the time of day."""
    console.print(INTRODUCTION)
    rows: Any = list(datasets.WaterFlow())
    suite = rs.Suite(rs.MAE(), rs.MBE(), p95=rs.ErrorQuantile(0.95))
    history = rs.GroupBy(rs.Timeline(rs.WithInterval(suite), "day", ZONE), "time of day")

    def record(match: Match) -> None:
        t = rows[match.id][0]["Time"]
        start = t.hour // 6 * 6
        history.update(match.y_true, match.y_pred, t=t, key=f"{start:02}:00–{start + 6:02}:00")

    monitor = monitor_of(rs.TimeRolling(rs.MAE(), timedelta(days=1), buckets=24), console, record)
    for event in events(rows):
        log(monitor, event)
    counts = ", ".join(f"{count:,} {name}" for name, count in monitor.stats._asdict().items())
    console.print(f"\n{counts}", soft_wrap=True)
    return history


def monitor_of(
    views: Any, console: Console, on_match: Callable[[Match], None] | None = None
) -> rs.Monitor:
    """A monitor for a replay, whose alert speaks on the console."""

    def announce(change: Change) -> None:
        when = datetime.fromtimestamp(change.time, ZoneInfo(ZONE))
        colour = {"firing": "bold red", "ok": "green"}.get(change.state, "yellow")
        console.print(f"  {when:%Y-%m-%d %H:%M}  {change}", style=colour)

    alert = rs.Alert("mae>8", min_count=12, on_change=announce)
    return rs.Monitor(views, 2 * DELAY, clock="event", alerts=[alert], on_match=on_match)


def events(rows: Any, pipe: str | None = None) -> Iterator[Event]:
    """Each forecast and, later, its reading, which the model learns only then."""
    model: Any = dummy.StatisticRegressor(stats.EWMean(0.3))
    model.learn_one(*rows[0])
    for number, x, y, *_ in stream.simulate_qa(rows[1:], "Time", DELAY):
        if y is None:
            yield Event(x["Time"], number + 1, pipe, model.predict_one(x), False)
        else:
            yield Event(x["Time"] + DELAY, number + 1, pipe, y, True)
            model.learn_one(x, y)


def log(monitor: rs.Monitor, event: Event) -> None:
    id = event.number if event.pipe is None else f"{event.pipe}{event.number}"
    if event.is_reading:
        monitor.log_label(id, event.flow, t=event.time)
    else:
        monitor.log_prediction(id, event.flow, t=event.time, key=event.pipe)
