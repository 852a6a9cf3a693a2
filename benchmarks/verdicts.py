"""How often verdicts are wrong when they are watched, grouped or clustered, by seeded simulation.

    python -m benchmarks.verdicts [--runs 1000] [--only LABEL]

The rows are those of `benchmarks.coverage`. Each figure is for MAE, RMSE and R².
"""

import argparse
import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import stats

import runscore as rs
from benchmarks.coverage import (
    BIAS,
    DAYS,
    Case,
    autocorrelated,
    daily_shocks,
    generator,
    heavy_tailed,
    independent,
)

RUNS, ROWS, LOOKS = 1000, 30_000, 250
SUITE = rs.Suite(rs.MAE(), rs.RMSE(), rs.R2())
TEN = [f"m{i}" for i in range(10)]
NEW_YEAR, DAY = np.datetime64("2026-01-01"), np.timedelta64(1, "D")


def each(read, results):
    return [read(result) for result in results.values()]


def scaled(rng, rows, scales, noise=independent):
    """Targets, and a model for each scale of the errors."""
    y, *models = Case(rows, noise).draw(rng, len(scales))
    return y, *(y + (p - y) * scale for p, scale in zip(models, scales, strict=True))


def false_winner(rng, noise=independent, rows=ROWS, every=ROWS // LOOKS):
    y, a, b = scaled(rng, rows, [1, 1], noise)
    looks = rs.trace(rs.Compare(SUITE), y, a, every, y_pred_b=b)
    return each(lambda found: any(found.better), looks)


def best_is_dropped(rng, scales, rows=ROWS):
    y, *models = scaled(rng, rows, scales)
    looks = rs.trace(rs.Leaderboard(SUITE, TEN), y, np.stack(models).T, ROWS // LOOKS)
    best = {model for model, scale in zip(TEN, scales, strict=True) if scale == min(scales)}
    return each(lambda found: not all(map(best.issubset, set(found.contenders))), looks)


def rows_for_one_look(scale=0.9):
    """What a paired z-test of the absolute or squared errors needs for 80% power."""
    y, a, b = scaled(generator("power"), 4_000_000, [1, scale])
    gaps = [abs(y - a) ** power - abs(y - b) ** power for power in (1, 2, 2)]
    return [((stats.norm.ppf(0.975) + stats.norm.ppf(0.8)) * d.std() / d.mean()) ** 2 for d in gaps]


def stop(rng, rows=5000, every=10):
    y, a, b = scaled(rng, rows, [1, 0.9])
    looks = rs.trace(rs.Compare(SUITE), y, a, every, y_pred_b=b)
    return each(lambda found: every * (1 + np.append(found.better == "b", True).argmax()), looks)


def shocked_total(rng, how, order="time", stores=100):
    """Whether the total's interval holds the truth, where all stores share each day's shock."""
    case, suite = Case(stores * DAYS, daily_shocks), rs.WithInterval(rs.Suite(SUITE, rs.MBE()))
    store, day = np.divmod(np.arange(case.rows), DAYS)
    rows = {"time": np.argsort(day, kind="stable"), "store": np.arange(case.rows)}.get(order)
    rows = rng.permutation(case.rows) if rows is None else rows
    y, p, store, day = (column[rows] for column in (*case.draw(rng), store, day))
    t = NEW_YEAR + DAY * (rng.integers(365) + day)
    if how in ("plain", "total()"):
        total = rs.GroupBy(suite) if how == "total()" else suite
        total.update(y, p, **({"key": store} if how == "total()" else {}))
        total = total.total() if how == "total()" else total
    else:
        total = rs.GroupBy(rs.Timeline(suite, "day"))
        total.update(y, p, key=store, t=t)
        total = (total.pooled() if how == "pooled().total()" else total.total()).total()
    return [low <= TRUTH[name] <= high for name, (_, low, high) in total.result().items()]


TRUTH = Case(0).truth()


def grouping_changes_bounds(rng, cities=40, rows=20_000):
    city = rng.integers(cities, size=rows)
    y, a, b = scaled(rng, rows, [1, 0.97])
    a, b = (y + (p - y) * (1 + city / 4) for p in (a, b))
    groups = rs.GroupBy(rs.Compare(SUITE, looks="one"))
    groups.update(y, a, b, key=city)
    plain, total = groups.metric(y, a, b), groups.total().result()
    return [not np.allclose(plain[name].difference, total[name].difference) for name in plain]


BURST_FEEDS = "in order", "in small batches", "shuffled", "by store and day"


def times_with_burst(rows, share):
    """Some of the rows come within 8 hours, after the others came over 90 days."""
    burst = int(share * rows)
    days = np.r_[np.linspace(0, 90, rows - burst), 91 + np.linspace(0, 1 / 3, burst)]
    return 86_400 * (19_724 + days)


def total_over_time(rng, y, p, t, feed):
    suite, store = rs.WithInterval(SUITE), rng.integers(50, size=len(y))
    if feed == "without times":
        return suite(y, p)
    if feed == "by store and day":
        rows, groups = np.argsort(store, kind="stable"), rs.GroupBy(rs.Timeline(suite, "day"))
        groups.update(y[rows], p[rows], t=t[rows], key=store[rows])
        return groups.total().total().result()
    timeline = rs.Timeline(suite, "year")
    order = rng.permutation(len(y)) if feed == "shuffled" else np.arange(len(y))
    for rows in np.array_split(order, 40 if feed == "in small batches" else 1):
        timeline.update(y[rows], p[rows], t=t[rows])
    return timeline.total().result()


def width_with_burst(rng, share, feed="in order", rows=4000):
    """The width of a total's bounds, over that which the same independent rows have alone."""
    y, p = Case(rows).draw(rng)
    found = (
        total_over_time(rng, y, p, times_with_burst(rows, share), f)
        for f in (feed, "without times")
    )
    return np.divide(*(each(lambda bounds: bounds.high - bounds.low, one) for one in found))


def covered_with_burst(rng, share, feed="in order", noise=independent, shock=0, rows=4000):
    """Each day's `shock`, which all of the burst shares, is that share of the variance."""
    t = times_with_burst(rows, share)
    day = ((t - t[0]) // 86_400).astype(int)

    def shocked(rng, rows):
        shocks = rng.normal(size=day[-1] + 1)[day]
        return math.sqrt(shock) * shocks + math.sqrt(1 - shock) * noise(rng, rows)

    found = total_over_time(rng, *Case(rows, shocked).draw(rng), t, feed)
    return [low <= TRUTH[name] <= high for name, (_, low, high) in found.items()]


def crossed_winner(rng, series=200, origins=12):
    """Each model has an effect of each series and of each origin."""
    block = np.divmod(np.arange(series * origins), origins)

    def noise(rng, rows):
        effects = rng.normal(size=series)[block[0]] + rng.normal(size=origins)[block[1]]
        return (effects + rng.normal(size=rows)) / math.sqrt(3)

    found = rs.Compare(SUITE, looks="one")(*Case(series * origins, noise).draw(rng, 2), block=block)
    return each(lambda comparison: comparison.better is not None, found)


def step_is_found(rng, start, stop, rows=30_000):
    """Two equal models, but for a stretch of the stream in which b's errors are twice as large."""
    place = np.arange(rows) / rows
    y, a, b = scaled(rng, rows, [1, 1 + ((start <= place) & (place < stop))])
    return each(lambda found: found.better == "a", rs.Compare(SUITE)(y, a, b))


def false_step(rng, days, rows=14_000):
    """Two equal models, each with a shock for each of a few days, which are not named."""

    def noise(rng, rows):
        shocks = rng.normal(size=days)[np.arange(rows) * days // rows]
        return math.sqrt(0.2) * shocks + math.sqrt(0.8) * rng.normal(size=rows)

    y, a, b = scaled(rng, rows, [1, 1], noise)
    return each(lambda found: found.better is not None, rs.Compare(SUITE)(y, a, b))


def drift_is_found(rng, rows=30_000):
    """b's errors are twice as large as a's throughout, and both grow tenfold."""
    growth = np.geomspace(1, 10, rows)
    y, a, b = scaled(rng, rows, [growth, 2 * growth])
    return each(lambda found: found.better == "a", rs.Compare(SUITE)(y, a, b))


def few_names(rng, names, rows=1000):
    block = np.arange(rows) % names

    def noise(rng, rows):
        return math.sqrt(0.2) * rng.normal(size=names)[block] + math.sqrt(0.8) * rng.normal(
            size=rows
        )

    weeks = NEW_YEAR + DAY * (rng.integers(3650) + 7 * block)
    found = rs.WithInterval(SUITE)(*Case(rows, noise).draw(rng), block=weeks)
    return [low <= TRUTH[name] <= high for name, (_, low, high) in found.items()]


def quantiles(rng, rows, noise=independent):
    levels = [0.5, 0.9, 0.99]
    suite = rs.Suite(**{f"q{i}": rs.ErrorQuantile(q) for i, q in enumerate(levels)})
    found = rs.WithInterval(suite)(*Case(rows, noise).draw(rng)).values()
    truths = stats.foldnorm.ppf(levels, BIAS)
    return [low <= truth <= high for truth, (_, low, high) in zip(truths, found, strict=True)]


class Trial(NamedTuple):
    run: Callable
    least: float = 0
    most: float = 1


NOISES = {"independent": independent, "t₃": heavy_tailed, "autocorrelated": autocorrelated}
TRIALS = {
    **{
        f"false winner in 250 looks, {name} errors": Trial(
            partial(false_winner, noise=noise), most=0.06
        )
        for name, noise in NOISES.items()
    },
    "false winner, shocks of 3 unnamed days": Trial(partial(false_step, days=3)),
    "false winner, shocks of 5 unnamed days": Trial(partial(false_step, days=5), most=0.06),
    "false winner, read every 25 of 5,000 rows": Trial(
        partial(false_winner, rows=5000, every=25), most=0.05
    ),
    "false winner, read at each of 1,000 rows": Trial(
        partial(false_winner, rows=1000, every=1), most=0.05
    ),
    **{
        f"a best of ten models is dropped, {name}": Trial(
            partial(best_is_dropped, scales=scales), most=0.06
        )
        for name, scales in {
            "one best by 1%": [0.99] + [1] * 9,
            "three tied": [1] * 3 + [1.02] * 7,
            "all tied": [1] * 10,
        }.items()
    },
    **{
        f"daily shocks covered (and MBE), {how}, by {order}": Trial(
            partial(shocked_total, how=how, order=order), 0.9
        )
        for how, order in [
            ("plain", "time"),
            ("total()", "time"),
            ("pooled().total()", "time"),
            ("pooled().total()", "store"),
            ("total().total()", "chance"),
        ]
    },
    "the steady model wins, the other is worse in the last third": Trial(
        partial(step_is_found, start=2 / 3, stop=1), 0.9
    ),
    "the steady model wins, the other is worse in a middle fifth": Trial(
        partial(step_is_found, start=0.3, stop=0.5), 0.9
    ),
    "the better model wins, all errors grow tenfold": Trial(drift_is_found),
    "grouping by 40 cities changes the bounds": Trial(grouping_changes_bounds, most=0),
    "false winner, block=(series, origin)": Trial(crossed_winner, most=0.07),
    **{
        f"covered, block= with {n} names": Trial(partial(few_names, names=n), 0.93)
        for n in (3, 4, 5, 8)
    },
    **{
        f"covered, 80% of the rows in a burst, autocorrelated, {feed}": Trial(
            partial(covered_with_burst, share=0.8, feed=feed, noise=autocorrelated), 0.9
        )
        for feed in BURST_FEEDS
    },
    **{
        f"covered, daily shocks, {share:.0%} of the rows in a burst, {feed}": Trial(
            partial(covered_with_burst, share=share, feed=feed, shock=0.2)
        )
        for share in (0.3, 0.5, 0.8)
        for feed in ("in order", "without times")
    },
    "quantiles 0.5, 0.9, 0.99 covered, 1,000 rows": Trial(partial(quantiles, rows=1000), 0.93),
    "quantiles 0.5, 0.9, 0.99 covered, 30,000 rows, autocorrelated": Trial(
        partial(quantiles, rows=30_000, noise=autocorrelated), 0.93
    ),
}


def shares(label, runs=RUNS):
    rng = generator(label)
    return np.mean([TRIALS[label].run(rng) for _ in range(runs)], axis=0)


def relative_stops(runs=RUNS):
    """The median row at which a model that is 10% better wins, over the rows for one look."""
    rng = generator("stop")
    return np.median([stop(rng) for _ in range(runs)], axis=0) / rows_for_one_look()


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.verdicts")
    parser.add_argument("--runs", type=int, default=RUNS)
    parser.add_argument("--only", default="", help="run only the rows whose text holds this")
    options = parser.parse_args()
    print("| Case | MAE, RMSE, R² | Target |\n|---|---|---|")
    for label, (_, least, most) in TRIALS.items():
        if options.only in label:
            found = shares(label, options.runs)
            target = f"at least {least:.0%}" if least else f"at most {most:.0%}"
            target = "" if (least, most) == (0, 1) else target
            target += " **missed**" * (not least <= found.min() <= found.max() <= most)
            print(f"| {label} | {', '.join(f'{x:.1%}' for x in found)} | {target} |", flush=True)
    for share in 0.1, 0.3, 0.5, 0.8, 0.99:
        if options.only in (label := f"width of a total, {share:.0%} of the rows in a burst"):
            rng = generator(label)
            widths = np.array([width_with_burst(rng, share) for _ in range(options.runs)])
            medians, wide = np.median(widths, axis=0), np.mean(widths > 1.3, axis=0)
            cells = (f"{x:.2f}× ({y:.1%} over 1.3×)" for x, y in zip(medians, wide, strict=True))
            print(f"| {label} | {', '.join(cells)} | about 1× |", flush=True)
    if options.only in (label := "median stop, one model 10% better"):
        found = relative_stops(options.runs)
        target = "at most 1.5×" + " **missed**" * bool(found.max() > 1.5)
        print(f"| {label} | {', '.join(f'{x:.2f}×' for x in found)} | {target} |")


if __name__ == "__main__":
    main()
