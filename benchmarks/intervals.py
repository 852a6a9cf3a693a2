"""What intervals cost, beside the plain metric and a bootstrap."""

import time
from functools import partial
from importlib.util import find_spec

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
    report(label, ours, "scipy.stats.bootstrap", time.perf_counter() - start, 500)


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


def watch(accumulator, rows):
    update, result = accumulator.update, accumulator.result
    for row in rows:
        update(*row)
        result()


def watching():
    """The rows go on from 60,000, where the blocks are many and a read is at its slowest."""
    rng, names = np.random.default_rng(0), [f"m{i}" for i in range(6)]
    y, table = np.zeros(62_000), rng.normal(size=(62_000, 6))
    pairs = [(0.0, *row[:2]) for row in table[-2000:].tolist()]
    dicts = [(0.0, dict(zip(names, row, strict=True))) for row in table[-2000:].tolist()]
    for label, template, first, rows, target in [
        ("Compare(MAE())", rs.Compare(rs.MAE()), table[:60_000, :2].T, pairs, 10e-6),
        ("six tied models", rs.Leaderboard(rs.MAE(), names), [table[:60_000]], dicts, 30e-6),
    ]:
        if harness.is_wanted(label := f"a row and a read, {label}"):
            template.update(y[:60_000], *first)
            call = lambda start=template, rows=rows: watch(start.copy(), rows)  # noqa: E731
            taken = best_times({"": call}, 0.6)[""] / len(rows)
            note(label, show(taken), show(target) + " **missed**" * (taken > target))


def small_batches():
    y, p, w = sample(64)
    duel, plain = rs.Compare(rs.Suite()), rs.Suite()
    ours, peer = partial(duel.update, y, p, y * w), partial(plain.update, y, p)
    race("Compare(Suite()), 64 rows", ours, {"Suite()": peer}, 1 / 4)


def against_the_confidence_set():
    label = "the best of 10 models, 1M rows"
    if not harness.is_wanted(label):
        return
    if not find_spec("arch"):
        note(label, "skipped: pip install arch")
        return
    from arch.bootstrap import MCS

    y, _, _ = sample(1_000_000)
    table = y[:, None] + np.random.default_rng(1).normal(size=(len(y), 10)) * np.linspace(
        1, 1.01, 10
    )
    board = rs.Leaderboard(rs.MAE(), [f"m{i}" for i in range(10)], looks="one")
    ours = best_times({"": partial(board, y, table)}, 0.5)[""]
    # Timed once, as it is slow, with its default of 1,000 resamples and its quickest bootstrap.
    start = time.perf_counter()
    MCS(np.abs(y[:, None] - table), 0.05, method="max", bootstrap="circular", seed=0).compute()
    report(label, ours, "arch.bootstrap.MCS", time.perf_counter() - start, 100)


def report(label, ours, peer, theirs, target):
    verdict = f"{target}×" + " **missed**" * (theirs / ours < target)
    cells = label, show(ours), f"{peer} {show(theirs)}", f"{theirs / ours:.0f}×", verdict
    print(f"| {' | '.join(cells)} |", flush=True)


def run():
    updates()
    small_batches()
    watching()
    reads()
    against_the_bootstrap()
    against_the_confidence_set()
