"""How often 95% intervals hold the truth, by seeded simulation.

    python -m benchmarks.coverage [--runs 2000] [--only LABEL] [--no-bootstrap]

Targets are independent N(0, 2²). Errors have the mean `BIAS`, and a spread that each case sets.
"""

import argparse
import math
import zlib
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import signal, stats

import runscore as rs

RUNS, RESAMPLES = 2000, 1000
BIAS, TARGET_VARIANCE = 0.25, 4.0
SUITE = rs.Suite(rs.MAE(), rs.MBE(), rs.RMSE(), rs.R2())
STORES, DAYS = 500, 28


def independent(rng, rows):
    return rng.standard_normal(rows)


def heavy_tailed(rng, rows):
    return rng.standard_t(3, rows)


def autocorrelated(rng, rows, lag_one=0.8):
    steps = rng.standard_normal(rows)
    steps[1:] *= math.sqrt(1 - lag_one**2)
    return signal.lfilter([1], [1, -lag_one], steps)


def daily_shocks(rng, rows, share=0.2):
    """Sorted by store, then by day. The day's shock is a `share` of the variance."""
    shocks = np.resize(rng.standard_normal(DAYS), rows)
    return math.sqrt(share) * shocks + math.sqrt(1 - share) * rng.standard_normal(rows)


def at_once(accumulator, rng, *columns):
    accumulator.update(*columns)
    return accumulator


def by_day(accumulator, rng, *columns):
    first = rng.integers(10**6)  # names are hashed, so try many sets of them
    accumulator.update(*columns, block=first + np.resize(np.arange(DAYS), len(columns[0])))
    return accumulator


def in_shards(accumulator, rng, *columns, shards=50):
    sizes = rng.lognormal(0, 1.5, shards)
    cuts = (np.cumsum(sizes)[:-1] / sizes.sum() * len(columns[0])).astype(int)
    parts = zip(*(np.split(column, cuts) for column in columns), strict=True)
    return rs.merge(at_once(accumulator.fresh(), rng, *part) for part in parts)


def weighted(accumulator, rng, *columns):
    accumulator.update(*columns, w=rng.lognormal(0, 1.5, len(columns[0])))
    return accumulator


class Case(NamedTuple):
    rows: int
    noise: Callable = independent
    feed: Callable = at_once
    has_target: bool = True
    """Whether coverage must be from 93% to 97%."""
    bootstrap: bool = False

    def truth(self):
        noise = stats.t(3) if self.noise is heavy_tailed else stats.norm()
        mae, mse = noise.expect(lambda x: abs(x + BIAS)), noise.var() + BIAS**2
        return {"mae": mae, "mbe": BIAS, "rmse": math.sqrt(mse), "r2": 1 - mse / TARGET_VARIANCE}

    def draw(self, rng, models=1):
        y = math.sqrt(TARGET_VARIANCE) * rng.standard_normal(self.rows)
        return y, *(y - BIAS - self.noise(rng, self.rows) for _ in range(models))


CASES = {
    "1,000 rows": Case(1000),
    "100,000 rows": Case(100_000),
    "30,000 rows, autocorrelation 0.8": Case(30_000, autocorrelated),
    "20,000 rows in 50 unequal shards": Case(20_000, feed=in_shards),
    "500 stores × 28 days, block=day": Case(STORES * DAYS, daily_shocks, by_day),
    "500 stores × 28 days, no block": Case(STORES * DAYS, daily_shocks, has_target=False),
    "1,000 rows, lognormal weights": Case(1000, feed=weighted, has_target=False),
    "1,000 rows, autocorrelation 0.8": Case(1000, autocorrelated, has_target=False),
    "10 rows": Case(10, has_target=False, bootstrap=True),
    "100 rows": Case(100, has_target=False, bootstrap=True),
    "100 rows, t₃ errors": Case(100, heavy_tailed, has_target=False, bootstrap=True),
    "1,000 rows, t₃ errors": Case(1000, heavy_tailed, has_target=False, bootstrap=True),
}


def generator(label):
    """Each case has its own seed, so that it can be run alone."""
    return np.random.default_rng(zlib.crc32(label.encode()))


def our_bounds(case, rng, y, p):
    estimates = case.feed(rs.WithInterval(SUITE), rng, y, p).result()
    return {name: (low, high) for name, (_, low, high) in estimates.items()}


def suite_of(y, p, axis=-1):
    e = y - p
    mse = np.vecdot(e, e, axis=axis) / e.shape[axis]
    return np.stack([np.abs(e).mean(axis), e.mean(axis), np.sqrt(mse), 1 - mse / y.var(axis)])


def bootstrap_bounds(case, rng, y, p):
    """SciPy's default, the bias-corrected and accelerated bootstrap of rows."""
    (resampling,) = rng.spawn(1)  # leaves the samples the same as ours
    found = stats.bootstrap((y, p), suite_of, paired=True, n_resamples=RESAMPLES, rng=resampling)
    return dict(zip(SUITE.members, zip(*found.confidence_interval, strict=True), strict=True))


def coverage(label, runs=RUNS, bounds=our_bounds):
    """For each metric, the share of runs whose interval holds the truth. NaN bounds do not."""
    case, rng = CASES[label], generator(label)
    truth, hits = case.truth(), dict.fromkeys(SUITE.members, 0)
    for _ in range(runs):
        for name, (low, high) in bounds(case, rng, *case.draw(rng)).items():
            hits[name] += bool(low <= truth[name] <= high)
    return {name: count / runs for name, count in hits.items()}


def ties(label, runs=RUNS):
    """For each metric, the share of runs in which neither of two equally good models wins."""
    case, rng = CASES[label], generator(f"two models, {label}")
    undecided = dict.fromkeys(SUITE.members, 0)
    for _ in range(runs):
        compared = case.feed(rs.Compare(SUITE, looks="one"), rng, *case.draw(rng, models=2))
        for name, comparison in compared.result().items():
            undecided[name] += comparison.better is None
    return {name: count / runs for name, count in undecided.items()}


def show(label, what, shares, has_target=False):
    cells = [
        f"{share:.1%}" + " **missed**" * (has_target and not 0.93 <= share <= 0.97)
        for share in shares.values()
    ]
    print(f"| {label} | {what} | {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.coverage")
    parser.add_argument("--runs", type=int, default=RUNS)
    parser.add_argument("--only", default="", help="run only the rows whose text holds this")
    parser.add_argument("--no-bootstrap", action="store_true", help="it takes most of the time")
    options = parser.parse_args()
    print("| Case | Share | MAE | MBE | RMSE | R² |\n|---|---|---|---|---|---|")
    for label, case in CASES.items():
        rows = {"covered": coverage, "no winner": ties}
        if case.bootstrap and not options.no_bootstrap:
            rows["covered by SciPy"] = partial(coverage, bounds=bootstrap_bounds)
        for what, measure in rows.items():
            if options.only in f"| {label} | {what} |":
                show(label, what, measure(label, options.runs), case.has_target)


if __name__ == "__main__":
    main()
