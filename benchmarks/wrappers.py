"""Windows, groups, timelines and traces."""

import tracemalloc
from collections import defaultdict
from datetime import datetime, timedelta

import duckdb
import numpy as np
import pandas as pd
import polars as pl
from river import metrics, stats, utils

import runscore as rs
from benchmarks.engine import SUMS_SQL, feed_and_read, polars_sums
from benchmarks.harness import note, race, sample

ROWS = 2000
HOUR = timedelta(hours=1)


def pairs(n):
    y, p, _ = sample(n)
    return list(zip(y.tolist(), p.tolist(), strict=True))


def race_rolling():
    for size in (100, 10_000, 1_000_000):
        # Each call turns the whole window over, so that no periodic cost is missed.
        rows = pairs(max(size, ROWS))
        ours, theirs = rs.Rolling(rs.MAE(), size), utils.Rolling(metrics.MAE, window_size=size)
        label = f"Rolling MAE of {size:,}, a row and a read"
        race(
            label,
            feed_and_read(ours, rows),
            {"river": feed_and_read(theirs, rows)},
            4,
            per=len(rows),
        )


def race_time_rolling():
    start = datetime(2026, 1, 1)
    rows = [(*pair, start + timedelta(seconds=i)) for i, pair in enumerate(pairs(20_000))]

    def ours():
        window = rs.TimeRolling(rs.MAE(), HOUR)
        for y, p, t in rows:
            window.update(y, p, t=t)
            window.result()

    def theirs():
        window = utils.TimeRolling(metrics.MAE, period=HOUR)
        for y, p, t in rows:
            window.update(y, p, t=t)
            window.get()

    race("TimeRolling MAE, a row and a read", ours, {"river": theirs}, 4, per=len(rows))


def race_decayed():
    rows, mean = pairs(ROWS), stats.EWMean(0.01)

    def theirs():
        for y, p in rows:
            mean.update(abs(y - p))
            mean.get()

    ours = feed_and_read(rs.Decayed(rs.MAE(), 69), rows)
    race("Decayed MAE, a row and a read", ours, {"river EWMean": theirs}, 4, per=ROWS)


def race_grouped_rows():
    rows = [(*pair, f"store {i * 37 % 100}") for i, pair in enumerate(pairs(ROWS))]
    groups, table = rs.GroupBy(rs.MAE()), defaultdict(metrics.MAE)

    def ours():
        for y, p, key in rows:
            groups.update(y, p, key=key)
            groups.result_of(key)

    def theirs():
        for y, p, key in rows:
            metric = table[key]
            metric.update(y, p)
            metric.get()

    race("GroupBy MAE, a row and a read", ours, {"dict of river": theirs}, 4, per=ROWS)


def race_grouping(label, ours, frame, by, by_sql, target):
    query = frame.lazy().group_by(by).agg(polars_sums())
    database = duckdb.connect()
    database.from_arrow(frame.to_arrow()).create("rows")
    sql = f"select {by_sql} as g, {SUMS_SQL} from (select *, y - p as e from rows) group by g"
    peers = {
        "Polars": lambda: query.collect(engine="streaming"),
        "DuckDB": lambda: database.sql(sql).to_arrow_table(),
    }
    race(label, ours, peers, target)


def race_batches():
    n = 10_000_000
    y, p, _ = sample(n)

    def job(wrapper, **arguments):
        def call():
            accumulator = wrapper.fresh()
            accumulator.update(y, p, **arguments)
            return accumulator.to_columns()

        return call

    for groups in (100, 100_000):
        numbers = pl.Series(np.random.default_rng(1).integers(0, groups, n))
        for kind, key, target in [
            ("integer", numbers, 2),
            ("string", "store " + numbers.cast(str), 1),
        ]:
            label = f"GroupBy(Suite()), 10M rows, {groups:,} {kind} keys"
            frame = pl.DataFrame({"y": y, "p": p, "k": key})
            race_grouping(label, job(rs.GroupBy(rs.Suite()), key=key), frame, "k", "k", target)

    t = np.datetime64("2026-01-01", "us") + np.arange(n) * 3_000_000
    race_grouping(
        "Timeline(Suite()) by hour, 10M rows",
        job(rs.Timeline(rs.Suite(), HOUR), t=t),
        pl.DataFrame({"y": y, "p": p, "t": t}),
        pl.col("t").dt.truncate("1h"),
        "date_trunc('hour', t)",
        1,
    )


def race_trace():
    y, p, _ = sample(10_000_000)
    size, target, error = 1000, pd.Series(y), pl.col("y") - pl.col("p")
    r2 = 1 - (error * error).rolling_mean(size) / pl.col("y").rolling_var(size, ddof=0)
    query = pl.LazyFrame({"y": y, "p": p}).select(r2)

    def ours():
        return rs.trace(rs.Rolling(rs.R2(), size), y, p)

    def with_pandas():
        return 1 - ((target - p) ** 2).rolling(size).mean() / target.rolling(size).var(ddof=0)

    race("trace of a rolling R², 10M rows", ours, {"pandas": with_pandas}, 2)
    race("trace of a rolling R², 10M rows", ours, {"Polars": query.collect}, 1)


def note_memory():
    groups = 100_000
    y, p, _ = sample(groups)
    sizes = []
    for metric in (rs.Suite(), None):
        tracemalloc.start()
        if metric is None:  # the keys alone, and the dict and list that find them
            held = {key: key + 0 for key in range(groups)}
            held = held, list(held)
        else:
            held = rs.GroupBy(metric)
            for key in range(groups):
                held.update(y[key], p[key], key=key)
        sizes.append(tracemalloc.get_traced_memory()[0] / groups)
        tracemalloc.stop()
    note("memory of a group, keys aside", f"{sizes[0] - sizes[1]:.0f} bytes", "200 bytes")


def run():
    race_rolling()
    race_time_rolling()
    race_decayed()
    race_grouped_rows()
    race_batches()
    race_trace()
    note_memory()
