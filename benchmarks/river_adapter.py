"""`rs.to_river` against river's own metrics, called as river calls them."""

from functools import reduce
from operator import add

from river import dummy, evaluate, metrics, stats, utils

import runscore as rs
from benchmarks.harness import race, sample

ROWS = 2000


def pairs():
    """What is timed, by name: our accumulator, and river's equal."""
    for name in ("MAE", "MSE", "RMSE", "R2"):
        yield name, getattr(rs, name)(), getattr(metrics, name)()
    four = reduce(add, [metrics.MAE(), metrics.MSE(), metrics.RMSE(), metrics.R2()])
    yield "the default suite", rs.Suite(), four
    yield "rolling MAE", rs.Rolling(rs.MAE(), 100), utils.Rolling(metrics.MAE, window_size=100)


def run():
    y, p, w = (column.tolist() for column in sample(ROWS))
    rows, weighted_rows = list(zip(y, p, strict=True)), list(zip(y, p, w, strict=True))
    stream, model = [({}, target) for target in y], dummy.StatisticRegressor(stats.Mean())

    def update(metric):
        for y_true, y_pred in rows:
            metric.update(y_true=y_true, y_pred=y_pred)

    def weigh(metric):
        for y_true, y_pred, weight in weighted_rows:
            metric.update(y_true, y_pred, weight)

    def read(metric):
        for y_true, y_pred in rows:
            metric.update(y_true=y_true, y_pred=y_pred)
            metric.get()

    def validate(metric):
        evaluate.progressive_val_score(stream, model, metric)

    for label, work in [
        ("one row", update),
        ("one weighted row", weigh),
        ("one row and get()", read),
        ("a row of progressive_val_score, trivial model", validate),
    ]:
        for name, accumulator, peer in pairs():
            ours = rs.to_river(accumulator)
            race(
                f"to_river, {label}, {name}",
                lambda work=work, ours=ours: work(ours),
                {"river": lambda work=work, peer=peer: work(peer)},
                per=ROWS,
                seconds=0.3,
            )
