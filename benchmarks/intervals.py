"""What intervals cost, beside the plain metric and a bootstrap."""

import time
from functools import partial

import numpy as np
from scipy import stats

import runscore as rs
from benchmarks import harness
from benchmarks.harness import best_times, note, race, sample, show

AT_MOST_HALF_AGAIN = 1 / 1.5


def row_by_row(accumulator, rows):
    update = accumulator.update
    for y, p in rows:
        update(y, p)


def updates():
    y, p, w = sample(1_000_000)
    rows = list(zip(y[:10_000].tolist(), p[:10_000].tolist(), strict=True))
    days = np.arange(len(y)) % 28
    for name, plain in [("MAE()", rs.MAE()), ("Suite()", rs.Suite())]:
        work = {
            "one row": (partial(row_by_row, rows=rows), len(rows)),
            "1,000 rows": (lambda metric: metric.update(y[:1000], p[:1000]), 1),
            "1M rows": (lambda metric: metric.update(y, p), 1),
            "1M weighted rows": (lambda metric: metric.update(y, p, w=w), 1),
        }
        for label, (feed, per) in work.items():
            ours, peer = partial(feed, rs.WithInterval(plain)), partial(feed, plain.fresh())
            race(f"WithInterval({name}), {label}", ours, {name: peer}, AT_MOST_HALF_AGAIN, per=per)
        race(
            f"WithInterval({name}), 1M rows with block=",
            partial(rs.WithInterval(plain).update, y, p, block=days),
            {name: partial(plain.fresh().update, y, p)},
            AT_MOST_HALF_AGAIN,
            beside={"GroupBy": partial(rs.GroupBy(plain).update, y, p, key=days)},
        )
        other, first, second = y * w, plain.fresh(), plain.fresh()
        race(
            f"Compare({name}), 1M rows",
            partial(rs.Compare(plain).update, y, p, other),
            {f"two of {name}": partial(update_both, first, second, y, p, other)},
            AT_MOST_HALF_AGAIN,
        )


def update_both(first, second, y, a, b):
    first.update(y, a)
    second.update(y, b)


def against_the_bootstrap():
    label = "MAE and its interval, 1M rows"
    if harness.only not in label:
        return
    y, p, _ = sample(1_000_000)
    ours = best_times({"": partial(rs.WithInterval(rs.MAE()), y, p)}, 0.5)[""]
    # Timed once, as it is slow. SciPy's default method, BCa, would take hours.
    start = time.perf_counter()
    stats.bootstrap((np.abs(y - p),), np.mean, n_resamples=1000, batch=4, method="percentile")
    theirs = time.perf_counter() - start
    verdict = "500×" + ("" if theirs / ours >= 500 else " **missed**")
    peer = f"scipy.stats.bootstrap {show(theirs)}"
    print(f"| {label} | {show(ours)} | {peer} | {theirs / ours:.0f}× | {verdict} |", flush=True)


def reads():
    y, p, w = sample(1_000_000)
    for accumulator, columns, options in [
        (rs.WithInterval(rs.MAE()), (y, p), {}),
        (rs.WithInterval(rs.Suite()), (y, p), {}),
        (rs.WithInterval(rs.MedianAE()), (y, p), {}),
        (rs.Compare(rs.Suite()), (y, p, y * w), {}),
        (rs.GroupBy(rs.WithInterval(rs.Suite())), (y, p), {"key": np.arange(len(y)) % 10_000}),
    ]:
        label = f"read {accumulator.blueprint.spec}" + ", 10,000 groups" * bool(options)
        if harness.only in label:
            accumulator.update(*columns, **options)
            note(label, show(best_times({"": accumulator.result}, 0.3)[""]))


def run():
    updates()
    reads()
    against_the_bootstrap()
