"""Every way in, small and large, and what surrounds an update: state, merges and start-up."""

import pickle
import subprocess
import sys
from datetime import timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from river import metrics

import runscore as rs
from benchmarks.engine import feed, numpy_suite, river_suite
from benchmarks.harness import best_times, note, race, sample, show

CONTAINERS = {
    "list": np.ndarray.tolist,
    "float32": lambda column: column.astype("f4"),
    "int32": lambda column: column.astype("i4"),
    "strided": lambda column: np.repeat(column, 2)[::2],
    "pandas": pd.Series,
    "Polars": pl.Series,
    "Arrow": pa.array,
}


def race_scalars():
    y, p, _ = sample(2000)
    for name, kind in [("Python int", int), ("float32", np.float32), ("int64", np.int64)]:
        rows = list(zip(map(kind, y), map(kind, p), strict=True))
        peer = {"river": feed(metrics.MAE(), rows)}
        race(f"MAE, a row, {name}", feed(rs.MAE(), rows), peer, 2, per=len(rows), seconds=0.3)


def race_containers():
    for n in (100, 1_000_000):
        for name, convert in CONTAINERS.items():
            y, p, _ = map(convert, sample(n))
            suite = rs.Suite()
            race(
                f"default suite, {n:,} rows, {name}",
                lambda suite=suite, y=y, p=p: suite.update(y, p),
                {"NumPy": lambda y=y, p=p: numpy_suite(np.asarray(y), np.asarray(p))},
                2,
                seconds=0.3,
            )


def race_skipping():
    for n in (100, 1_000_000):
        y, p, w = sample(n)
        p[w < 0.53] = np.nan
        suite = rs.Suite(on_invalid="skip")

        def with_numpy(y=y, p=p):
            valid = np.isfinite(y - p)
            return numpy_suite(y[valid], p[valid])

        label = f"default suite, {n:,} rows, 2% skipped"
        race(label, lambda y=y, p=p, suite=suite: suite.update(y, p), {"NumPy": with_numpy}, 2)


def note_wrappers():
    hour = timedelta(hours=1)
    for n in (100, 1_000_000):
        y, p, _ = sample(n)
        t, key = np.linspace(1.7e9, 1.7e9 + 7200, n), np.arange(n) * 7 % 50
        jobs = {
            "Rolling of 1,000": (rs.Rolling(rs.Suite(), 1000), {}),
            "Decayed": (rs.Decayed(rs.Suite(), 1000), {}),
            "TimeRolling": (rs.TimeRolling(rs.Suite(), hour), {"t": t}),
            "Timeline by day": (rs.Timeline(rs.Suite(), "day", "Europe/Paris"), {"t": t}),
            "GroupBy": (rs.GroupBy(rs.Suite()), {"key": key}),
            "GroupBy(Rolling)": (rs.GroupBy(rs.Rolling(rs.Suite(), 1000)), {"key": key}),
            "GroupBy(TimeRolling)": (
                rs.GroupBy(rs.TimeRolling(rs.Suite(), hour)),
                {"key": key, "t": t},
            ),
            "GroupBy(WithInterval)": (rs.GroupBy(rs.WithInterval(rs.Suite())), {"key": key}),
        }
        for name, (wrapper, more) in jobs.items():
            call = {name: lambda a=wrapper, y=y, p=p, more=more: a.update(y, p, **more)}
            note(f"{name}, {n:,} rows", show(best_times(call, 0.1)[name]))


def race_outputs():
    for n in (1, 100, 250_000):
        y, p, _ = (column.reshape(n, 4).squeeze() for column in sample(4 * n))
        outputs = rs.PerOutput(rs.MAE())
        peer = {"NumPy": lambda y=y, p=p, n=n: np.abs(y - p).reshape(n, 4).sum(axis=0)}
        race(f"PerOutput MAE, shape ({n:,}, 4)", lambda y=y, p=p, a=outputs: a.update(y, p), peer)


def note_state():
    y, p, _ = sample(1_000_000)
    suite, groups = rs.Suite(), rs.GroupBy(rs.Suite())
    suite.update(y, p)
    groups.update(y, p, key=np.arange(len(y)) % 100_000)
    for name, state in [("default suite", suite), ("100,000 groups", groups)]:
        text, pickled, total = rs.dumps(state), pickle.dumps(state), state.copy()
        calls = {
            "dumps": lambda state=state: rs.dumps(state),
            "loads": lambda text=text: rs.loads(text),
            "pickle": lambda state=state: pickle.dumps(state),
            "unpickle": lambda pickled=pickled: pickle.loads(pickled),
            "merge": lambda state=state, total=total: total.merge(state),
            "result": state.result,
        }
        times = ", ".join(f"{call} {show(taken)}" for call, taken in best_times(calls, 0.5).items())
        note(f"{name}: {len(text):,} bytes of JSON", times)
    race("making the default suite", rs.Suite, {"river": river_suite})


def race_start_up():
    def importing(name):
        return lambda: subprocess.run([sys.executable, "-c", f"import {name}"], check=True)

    peers = {name: importing(name) for name in ("river.metrics", "sklearn.metrics")}
    race("start-up", importing("runscore"), peers, 2, beside={"NumPy": importing("numpy")})


def run():
    race_scalars()
    race_containers()
    race_skipping()
    note_wrappers()
    race_outputs()
    note_state()
    race_start_up()
