"""The demo's second part: real readings replayed with late labels, and an alert on the error."""

from __future__ import annotations

from datetime import datetime, timedelta
from typing import Any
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


def show(console: Console) -> rs.GroupBy:
    """Replay the data, and return the scores of each day, by the time of day."""
    console.print(INTRODUCTION)
    rows: Any = list(datasets.WaterFlow())
    suite = rs.Suite(rs.MAE(), rs.MBE(), p95=rs.ErrorQuantile(0.95))
    history = rs.GroupBy(rs.Timeline(rs.WithInterval(suite), "day", ZONE), "time of day")

    def announce(change: Change) -> None:
        when = datetime.fromtimestamp(change.time, ZoneInfo(ZONE))
        colour = {"firing": "bold red", "ok": "green"}.get(change.state, "yellow")
        console.print(f"  {when:%Y-%m-%d %H:%M}  {change}", style=colour)

    def record(match: Match) -> None:
        t = rows[match.id][0]["Time"]
        start = t.hour // 6 * 6
        history.update(match.y_true, match.y_pred, t=t, key=f"{start:02}:00–{start + 6:02}:00")

    monitor = rs.Monitor(
        rs.TimeRolling(rs.MAE(), timedelta(days=1), buckets=24),
        max_wait=2 * DELAY,
        clock="event",
        alerts=[rs.Alert("mae>8", min_count=12, on_change=announce)],
        on_match=record,
    )
    _replay(rows, monitor)
    counts = ", ".join(f"{count:,} {name}" for name, count in monitor.stats._asdict().items())
    console.print(f"\n{counts}", soft_wrap=True)
    return history


def _replay(rows: Any, monitor: rs.Monitor) -> None:
    """Log each forecast and, later, its reading, which the model learns only then."""
    model = dummy.StatisticRegressor(stats.EWMean(0.3))
    model.learn_one(*rows[0])
    for number, x, y, *_ in stream.simulate_qa(rows[1:], "Time", DELAY):
        if y is None:
            monitor.log_prediction(number + 1, model.predict_one(x), t=x["Time"])
        else:
            monitor.log_label(number + 1, y, t=x["Time"] + DELAY)
            model.learn_one(x, y)
