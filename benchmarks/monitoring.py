"""The join and `runscore watch`, against a dict that feeds river's metrics."""

import collections
import json
import subprocess
import sys
import tempfile
import tracemalloc
import uuid
from datetime import timedelta
from pathlib import Path
from time import perf_counter

import numpy as np
from river import metrics

import runscore as rs
from benchmarks import harness
from benchmarks.harness import note, race, sample, show

HOUR = timedelta(hours=1)
PAIRS = 100_000
LINES = 2_000_000

# The peer of `watch`. It times its own loop, so river's slow import is not held against it.
LOOP = """
import json, sys, time
from river import metrics

def main():
    mae, mse, rmse, r2 = (m().update for m in (metrics.MAE, metrics.MSE, metrics.RMSE, metrics.R2))
    loads, waiting = json.loads, {}
    for line in sys.stdin:
        row = loads(line)
        if "id" not in row:
            y, p = row["y_true"], row["y_pred"]
        elif "y_pred" in row:
            waiting[row["id"]] = row["y_pred"]
            continue
        else:
            y, p = row["y_true"], waiting.pop(row["id"])
        mae(y, p); mse(y, p); rmse(y, p); r2(y, p)

start = time.perf_counter()
main()
print(time.perf_counter() - start)
"""


class DictJoin:
    """What people write by hand: no expiry, no counts, no checks, and labels only come second."""

    def __init__(self):
        self.waiting = {}
        self.mae, self.mse, self.rmse = metrics.MAE(), metrics.MSE(), metrics.RMSE()
        self.r2 = metrics.R2()

    def log_prediction(self, id, y_pred, t=None, key=None):
        self.waiting[id] = y_pred

    def log_label(self, id, y_true):
        y_pred = self.waiting.pop(id, None)
        if y_pred is not None:
            self.mae.update(y_true, y_pred)
            self.mse.update(y_true, y_pred)
            self.rmse.update(y_true, y_pred)
            self.r2.update(y_true, y_pred)


def text_ids(n):
    random = np.random.default_rng(0).bytes(16 * n)
    return [str(uuid.UUID(bytes=random[i : i + 16])) for i in range(0, len(random), 16)]


def serving(join, ids, delay, keys):
    """A call that logs the next `PAIRS` predictions, and the labels of those `delay` earlier.

    The join lives on from call to call, so a monitor is timed with its memory of ids full.
    """
    y, p, _ = (column.tolist() for column in sample(PAIRS))
    predict, label = join.log_prediction, join.log_label
    for id in ids[-delay:]:
        predict(id, 1.0, None, keys[0])
    late = ids[-delay:] + ids[:-delay]
    rounds = collections.deque(
        (ids[start : start + PAIRS], late[start : start + PAIRS])
        for start in range(0, len(ids), PAIRS)
    )

    def call():
        for new, old, y_true, y_pred, key in zip(*rounds[0], y, p, keys, strict=True):
            predict(new, y_pred, None, key)
            label(old, y_true)
        rounds.rotate(-1)

    return call


def race_joins():
    # More ids than the monitor remembers, so that none is a repeat when its turn comes again.
    texts = text_ids(13 * PAIRS)
    cities = [f"city {i % 100}" for i in range(PAIRS)]
    windows = rs.GroupBy(rs.TimeRolling(rs.Suite(), HOUR))
    for label, ids, delay, metric, target in [
        ("text ids, 1,000 pending", texts, 1000, rs.Suite(), 2),
        ("text ids, 200,000 pending", texts, 200_000, rs.Suite(), 2),
        ("integer ids, 1,000 pending", list(range(len(texts))), 1000, rs.Suite(), 2),
        ("ours in 100 groups of time windows", texts, 1000, windows, None),
    ]:
        if harness.only not in (label := f"a prediction and its label, {label}"):
            continue
        monitor = rs.Monitor(metric, HOUR, 1_000_000)
        ours = serving(monitor, ids, delay, cities)
        for _ in range(11):
            ours()
        peers = {"dict and river": serving(DictJoin(), ids, delay, cities)}
        race(label, ours, peers, target, per=PAIRS, seconds=1.5)
        assert monitor.stats.logged == 2 * monitor.stats.matched + delay


def weigh_pending(rows=300_000):
    """Each row brings its own id and key, as it would from a request."""
    tracemalloc.start()
    monitor = rs.Monitor(rs.GroupBy(rs.Suite()), HOUR)
    worst = 0
    for i in range(1, rows + 1):
        monitor.log_prediction(f"{i:036}", i / 7, key=f"city {i % 100}", w=i / 3)
        if i >= 50_000 and not i % 1000:
            worst = max(worst, tracemalloc.get_traced_memory()[0] / i)
    tracemalloc.stop()
    assert monitor.stats.pending == rows
    note("a pending row with its 36-character id, at worst", f"{worst:.0f} bytes", "under 250")


def write_lines(path, joined):
    y, p, _ = (column.tolist() for column in sample(LINES // (1 + joined)))
    with path.open("w") as file:
        if not joined:
            file.writelines(map('{{"y_true": {}, "y_pred": {}}}\n'.format, y, p))
            return
        for start in range(0, len(y), 1000):
            rows = range(start, start + 1000)
            file.writelines(f'{{"id": "order-{i}", "y_pred": {p[i]}}}\n' for i in rows)
            file.writelines(f'{{"id": "order-{i}", "y_true": {y[i]}}}\n' for i in rows)


def race_watch():
    def run(path, *command):
        with path.open() as file:
            start = perf_counter()
            done = subprocess.run(command, stdin=file, capture_output=True, check=True, text=True)
        return perf_counter() - start, done.stdout.splitlines()[-1]

    for label, joined in [("complete rows", False), ("predictions and labels", True)]:
        label = f"watch with its start-up, {LINES:,} lines of {label}"
        if harness.only not in label:
            continue
        with tempfile.TemporaryDirectory() as folder:
            write_lines(path := Path(folder, "lines.jsonl"), joined)
            runs = [run(path, Path(sys.executable).with_name("runscore"), "watch") for _ in "123"]
            peer = float(run(path, sys.executable, "-c", LOOP)[1])
        own, last = min(runs)
        assert json.loads(last)["count"] == LINES // (1 + joined)
        verdict = "5×" + " **missed**" * (peer / own < 5)
        times = f"{show(own)} | json.loads and river {show(peer)} | {peer / own:.2f}×"
        print(f"| {label} | {times} | {verdict} |", flush=True)


def run():
    race_joins()
    weigh_pending()
    race_watch()
