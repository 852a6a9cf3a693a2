"""Long streams through one monitor, whose memory must stay flat."""

from datetime import timedelta

import numpy as np
import psutil

import runscore as rs
from benchmarks.harness import is_wanted, note

EVENTS = 50_000_000
BATCH = 50_000  # predictions, each second of event time


def run():
    if is_wanted("month"):
        month()
    if is_wanted("resident memory in each fifth of"):
        flood()


def month(visitors=10_000, days=30):
    """Each hour brings visitors who never come back."""
    process, hour = psutil.Process(), timedelta(hours=1)
    views = {
        "now": rs.GroupBy(rs.TimeRolling(rs.Suite(), hour)),
        "history": rs.GroupBy(rs.Timeline(rs.Suite(), hour)),
    }
    alerts = [rs.Alert("mae>8")]
    monitor = rs.Monitor(
        views, hour, clock="event", retention=24 * hour, alerts=alerts, check_every=hour
    )
    sizes, ones = [], np.ones(visitors)
    for number in range(days * 24):
        ids = [f"visitor-{number}-{i}" for i in range(visitors)]
        monitor.log_prediction(ids, ones, 3600 * number, ids)
        monitor.log_label(ids, ones, 3600 * number + 1800)
        sizes.append(process.memory_info().rss / 1e6)
    assert monitor.stats.matched == days * 24 * visitors
    fifths = ", ".join(f"{part.max():.0f}" for part in np.array_split(np.array(sizes), 5))
    note("resident memory in each fifth of a month of churning keys", f"{fifths} MB", "flat")


def flood():
    """A tenth of the labels never come, and others come twice, out of order or invalid."""
    rng, process = np.random.default_rng(0), psutil.Process()
    window = rs.GroupBy(rs.TimeRolling(rs.Suite(), timedelta(minutes=1)))
    alerts = [rs.Alert("mae>8", min_count=50)]
    monitor = rs.Monitor(window, timedelta(minutes=1), clock="event", alerts=alerts)
    sizes, earlier, second = [], [], 0
    while monitor.stats.logged < EVENTS:
        ids = [f"order-{i}" for i in range(second * BATCH, (second + 1) * BATCH)]
        keys = rng.integers(0, 1000, BATCH)
        monitor.log_prediction(ids, rng.normal(size=BATCH), second + rng.random(BATCH), keys)
        labelled = earlier[BATCH // 10 :] + earlier[-100:]
        labels = np.where(rng.random(len(labelled)) < 0.001, np.nan, 1.0)
        monitor.log_label(labelled, labels, second)
        earlier, second = ids, second + 1
        sizes.append(process.memory_info().rss / 1e6)
    stats = monitor.stats
    assert stats.logged == stats.matched + sum(stats[1:])
    assert min(stats.matched, stats.expired, stats.duplicate, stats.invalid) > 0
    fifths = ", ".join(f"{part.max():.0f}" for part in np.array_split(np.array(sizes), 5))
    note(f"resident memory in each fifth of {stats.logged:,} events", f"{fifths} MB", "flat")
