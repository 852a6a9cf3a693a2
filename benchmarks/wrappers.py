"""Windows, groups, timelines and traces."""

import pickle
import tracemalloc
from collections import defaultdict
from datetime import datetime, timedelta
from functools import partial

import duckdb
import numpy as np
import pandas as pd
import polars as pl
from river import metrics, stats, utils

import runscore as rs
from benchmarks.engine import SUMS_SQL, feed_and_read, polars_sums, river_suite
from benchmarks.harness import is_wanted, note, race, sample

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


def filling(template, y, p, **arguments):
    """From nothing to the table of results."""

    def call():
        accumulator = template.fresh()
        accumulator.update(y, p, **arguments)
        return accumulator.to_columns()

    return call


def grouping_peers(frame, by, by_sql, aggregates, aggregates_sql):
    query = frame.lazy().group_by(by).agg(aggregates)
    database = duckdb.connect()
    database.from_arrow(frame.to_arrow()).create("rows")
    sql = f"select {by_sql}, {aggregates_sql} from (select *, y - p as e from rows) group by all"
    return {
        "Polars": lambda: query.collect(engine="streaming"),
        "Polars in memory": lambda: query.collect(engine="in-memory"),
        "DuckDB": lambda: database.sql(sql).to_arrow_table(),
    }


def race_groups():
    n, rng, by_key = 10_000_000, np.random.default_rng(1), rs.GroupBy(rs.Suite())
    y, p, _ = sample(n)

    def run(label, ours, columns, target, by=None, by_sql=None):
        if is_wanted(label := f"{label}, 10M rows"):
            frame, by_sql = pl.DataFrame({"y": y, "p": p} | columns), by_sql or ", ".join(columns)
            peers = grouping_peers(frame, by or list(columns), by_sql, polars_sums(), SUMS_SQL)
            race(label, ours, peers, target)

    for groups in (100, 3000, 100_000):
        places = rng.integers(0, groups, n)
        key = pl.Series(rng.integers(-(2**63), 2**63, groups)[places])
        ours = filling(by_key, y, p, key=key)
        run(f"GroupBy(Suite()), {groups:,} 64-bit keys", ours, {"k": key}, 2)
        key = "store " + pl.Series(places).cast(str)
        ours = filling(by_key, y, p, key=key)
        run(f"GroupBy(Suite()), {groups:,} string keys", ours, {"k": key}, 1.5)
    store, item = pl.Series(rng.integers(0, 100, n)), pl.Series(rng.integers(0, 30, n))
    ours = filling(by_key, y, p, key=(store, item))
    run("GroupBy(Suite()), 100 × 30 keys in two columns", ours, {"a": store, "b": item}, 1.5)
    in_order = np.datetime64("2026-01-01", "us") + np.arange(n) * 3_000_000
    day, hour = (pl.col("t").dt.truncate(every) for every in ("1d", "1h"))
    for order, t in ("in order", in_order), ("shuffled", rng.permutation(in_order)):
        ours = filling(rs.GroupBy(rs.Timeline(rs.Suite(), "day")), y, p, key=store, t=t)
        label, columns = f"GroupBy(Timeline(Suite())), 100 keys × 348 days {order}", {"k": store}
        run(label, ours, columns | {"t": t}, 1.5, ["k", day], "k, date_trunc('day', t)")
    ours = filling(rs.Timeline(rs.Suite(), HOUR), y, p, t=in_order)
    run("Timeline(Suite()) by hour", ours, {"t": in_order}, 1, [hour], "date_trunc('hour', t)")


def race_medians():
    y, p, _ = sample(5_000_000)
    key = np.random.default_rng(1).integers(0, 1000, len(y))
    frame, median = (
        pl.DataFrame({"y": y, "p": p, "k": key}),
        (pl.col("y") - pl.col("p")).abs().median(),
    )
    peers = grouping_peers(frame, "k", "k", median, "median(abs(e))")
    race(
        "MedianAE by 1,000 keys, 5M rows",
        filling(rs.GroupBy(rs.MedianAE()), y, p, key=key),
        peers,
        1,
    )
    query = frame.lazy().select(median)
    peers = {engine: partial(query.collect, engine=engine) for engine in ("streaming", "in-memory")}
    race("MedianAE, 5M rows", lambda: rs.MedianAE()(y, p), peers, 1.5)


def race_short_batches():
    """Each call takes the next 64 rows of a stream with ten keys and a row a second."""
    calls, suite = 200, rs.Suite()
    y, p, q = (column.reshape(calls, 64) for column in sample(64 * calls))
    keys, seconds = np.random.default_rng(1).integers(0, 10, y.shape), np.arange(64.0 * calls)
    times, turns = (
        list(seconds.reshape(y.shape)),
        list(zip(y, p, q, keys, range(calls), strict=True)),
    )
    rolling, decayed = rs.Rolling(suite, 1000), rs.Decayed(suite, 1000)
    groups, compare = rs.GroupBy(suite), rs.Compare(suite)
    window, windows = rs.TimeRolling(suite, HOUR), rs.GroupBy(rs.TimeRolling(suite, HOUR))
    plain = suite.fresh()

    def timed(accumulator, grouped):
        np.add(seconds, len(seconds), out=seconds)
        for y, p, _, key, i in turns:
            if grouped:
                accumulator.update(y, p, t=times[i], key=key)
            else:
                accumulator.update(y, p, t=times[i])

    loops = {
        "Rolling": lambda: [rolling.update(y, p) for y, p, _, _, _ in turns],
        "TimeRolling": partial(timed, window, False),
        "Decayed": lambda: [decayed.update(y, p) for y, p, _, _, _ in turns],
        "GroupBy": lambda: [groups.update(y, p, key=key) for y, p, _, key, _ in turns],
        "Compare": lambda: [compare.update(y, p, q) for y, p, q, _, _ in turns],
        "GroupBy(TimeRolling)": partial(timed, windows, True),
    }
    peer = {"the plain suite": lambda: [plain.update(y, p) for y, p, _, _, _ in turns]}
    for name, loop in loops.items():
        race(f"64 rows through {name}", loop, peer, 1 / 4, per=calls)
    y, p = y[0], p[0]
    peer = {"NumPy": lambda: np.abs(y - p).sum() / len(y)}
    race("rs.MAE()(y, p) on 64 rows", lambda: rs.MAE()(y, p), peer, 1)


def race_long_decay():
    y, p, _ = sample(5_000_000)
    t, peer = 1.7e9 + np.arange(len(y)), {"the plain suite": filling(rs.Suite(), y, p)}
    for label, ours in [
        ("by rows", filling(rs.Decayed(rs.Suite(), 100_000), y, p)),
        ("by time", filling(rs.Decayed(rs.Suite(), 24 * HOUR), y, p, t=t)),
    ]:
        race(f"Decayed(Suite()) {label}, 5M rows", ours, peer, 1 / 5)


def race_outputs():
    for shape in (64, 8), (10_000, 300):
        y, p, _ = (column.reshape(shape) for column in sample(shape[0] * shape[1]))

        def numpy_suite(y=y, p=p):
            e, d, n = y - p, y - y.sum(axis=0) / len(y), len(y)
            squared = np.einsum("ij,ij->j", e, e)
            r2 = 1 - squared / np.einsum("ij,ij->j", d, d)
            return np.abs(e).sum(axis=0) / n, e.sum(axis=0) / n, squared / n, r2

        def numpy_mae(y=y, p=p):
            return np.abs(y - p).sum(axis=0) / len(y)

        for name, metric, peer in ("Suite", rs.Suite(), numpy_suite), ("MAE", rs.MAE(), numpy_mae):
            ours = partial(rs.PerOutput(metric).update, y, p)
            race(f"PerOutput({name}()), {shape[0]:,} × {shape[1]}", ours, {"NumPy": peer}, 2)


def race_pickles():
    ours, theirs = rs.Suite(), river_suite()
    for y, p in pairs(100):
        ours.update(y, p)
        theirs.update(y, p)
    race(
        "pickling a suite", partial(pickle.dumps, ours), {"river": partial(pickle.dumps, theirs)}, 1
    )
    ours, theirs = (partial(pickle.loads, pickle.dumps(each)) for each in (ours, theirs))
    race("unpickling a suite", ours, {"river": theirs}, 1)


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
    race_groups()
    race_medians()
    race_short_batches()
    race_long_decay()
    race_outputs()
    race_pickles()
    race_trace()
    note_memory()
