"""The six core metrics and the default suite, from one row to ten million."""

import tracemalloc

import duckdb
import numpy as np
import polars as pl
from river import metrics

import runscore as rs
from benchmarks.harness import note, race, sample

ROWS = 2000
SUMS_SQL = "avg(abs(e)), avg(e), avg(e * e), var_pop(y)"


def feed(metric, rows):
    def call():
        for y, p in rows:
            metric.update(y, p)

    return call


def feed_and_read(metric, rows):
    def ours():
        for y, p in rows:
            metric.update(y, p)
            metric.result()

    def theirs():
        for y, p in rows:
            metric.update(y, p)
            metric.get()

    return ours if isinstance(metric, rs.Accumulator) else theirs


def river_suite():
    return metrics.MAE() + metrics.MSE() + metrics.RMSE() + metrics.R2()


def numpy_suite(y, p, w=None):
    y = y.astype(float, copy=False)
    e, n = y - p, len(y)
    if w is None:
        d = y - y.sum() / n
        return np.abs(e).sum() / n, e.sum() / n, e @ e / n, 1 - (e @ e) / (d @ d)
    w = w.astype(float, copy=False)
    total, we = w.sum(), w * e
    d = y - (w @ y) / total
    squared = we @ e
    return np.abs(e) @ w / total, we.sum() / total, squared / total, 1 - squared / ((w * d) @ d)


def polars_sums(weighted=False):
    y, p, w = (pl.col(name).cast(pl.Float64) for name in "ypw")
    e = y - p
    if weighted:  # one pass, at the cost of a variance that cancels
        sums = [(w * x).sum() for x in (e.abs(), e, e * e, y, y * y)] + [w.sum()]
    else:
        sums = [e.abs().mean(), e.mean(), (e * e).mean(), y.var(ddof=0)]
    return [each.alias(f"sum_{i}") for i, each in enumerate(sums)]


def batch_peers(y, p, w, with_duckdb):
    frame = pl.DataFrame({"y": y, "p": p} | ({} if w is None else {"w": w}))
    query = frame.lazy().select(polars_sums(w is not None))
    peers = {
        "NumPy": lambda: numpy_suite(y, p, w),
        "Polars": lambda: query.collect(engine="streaming"),
        "Polars in memory": lambda: query.collect(engine="in-memory"),
    }
    if with_duckdb:
        database = duckdb.connect()
        database.from_arrow(frame.to_arrow()).create("rows")
        weighted = "sum(w * abs(e)), sum(w * e), sum(w * e * e), sum(w * y), sum(w * y * y), sum(w)"
        sql = f"""select {SUMS_SQL if w is None else weighted}
                  from (select * replace (y::double as y), y::double - p as e from rows)"""
        peers["DuckDB"] = lambda: database.sql(sql).fetchall()
    return peers


def race_rows():
    y, p, _ = sample(ROWS)
    pairs = [
        (rs.MAE(), metrics.MAE),
        (rs.MBE(), metrics.MAE),
        (rs.MSE(), metrics.MSE),
        (rs.RMSE(), metrics.RMSE),
        (rs.R2(), metrics.R2),
        (rs.AdjustedR2(3), metrics.R2),
    ]
    for kind, columns in [("Python", (y.tolist(), p.tolist())), ("NumPy", (y, p))]:
        rows = list(zip(*columns, strict=True))
        for ours, theirs in pairs:
            for work, loop in [("a row", feed), ("a row and a read", feed_and_read)]:
                label = f"{type(ours).__name__}, {work}, {kind} floats"
                peer = {f"river {theirs.__name__}": loop(theirs(), rows)}
                race(label, loop(ours, rows), peer, 4, per=ROWS, seconds=0.3)
        peer = {"river": feed(river_suite(), rows)}
        race(f"default suite, a row, {kind} floats", feed(rs.Suite(), rows), peer, 30, per=ROWS)


def race_batch(label, y, p, w, peers, target, **more):
    suite = rs.Suite()
    race(f"default suite, {label}", lambda: suite.update(y, p, w=w), peers, target, **more)


def race_batches():
    for n in (32, 200, 1000):
        y, p, _ = sample(n)
        race_batch(f"{n} rows", y, p, None, {"NumPy": lambda y=y, p=p: numpy_suite(y, p)}, 3)
    y, p, _ = sample(100_000)
    race_batch("100,000 rows", y, p, None, batch_peers(y, p, None, False), 2)
    for dtype in ("float64", "float32"):
        y, p, weights = (column.astype(dtype) for column in sample(10_000_000))
        floor = {"floor `y @ p`": lambda y=y, p=p: y @ p}
        for w in (None, weights):
            label = f"10M rows, {dtype}{'' if w is None else ', weighted'}"
            race_batch(label, y, p, w, batch_peers(y, p, w, True), 3, beside=floor)


def note_memory():
    for dtype in ("float64", "int16"):
        y, p, w = (column.astype(dtype) for column in sample(10_000_000))
        tracemalloc.start()
        rs.Suite().update(y, p, w=w)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        note(f"extra memory, 10M weighted rows, {dtype}", f"{peak / 1e6:.2f} MB", "16 MB")


def run():
    race_rows()
    race_batches()
    note_memory()
