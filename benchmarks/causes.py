"""How often `explain` finds a planted cause, and how often it finds one that is not there.

    python -m benchmarks.causes [--runs 300] [--only LABEL]

Each run has a seed of its own, so the figures repeat. The slow trials, on rows and live, make
a third as many runs.
"""

import argparse
import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple
from zlib import crc32

import numpy as np
import pyarrow as pa

import runscore as rs

RUNS, ROWS, DAY = 300, 200_000, 86_400
CITIES = np.array([f"C{number}" for number in range(40)])
DEVICES, PLANS = np.array(["ios", "android", "web", "tv", "kiosk"]), np.array(["a", "b", "c"])
FEATURES = ["city", "device", "plan", "weekday", "km", "age", "hour", "price"]
FAR = 16.0
"""A fifth of the trips are this long, and a fifth are by ios: 4% are both."""


def normal(rng, size):
    return rng.normal(size=size)


def heavy_tailed(rng, size):
    return rng.standard_t(3, size)


def trips(rng, rows, shift=None, fault=None, noise=normal):
    """A table of eight features. Most of them, and one pair, make a trip harder to predict."""
    city, device = rng.integers(20, size=rows), rng.integers(5, size=rows)
    km, plan = rng.exponential(10, rows), rng.integers(3, size=rows)
    if shift in ("features", "both"):
        km *= 1.4
        city = np.where(rng.random(rows) < 0.15, 19, city)
    if shift in ("pair", "both"):
        is_moved = rng.random(rows) < 0.1
        device[is_moved], plan[is_moved] = 2, 2
    age, hour = rng.normal(40, 12, rows), rng.integers(24, size=rows)
    scale = (1 + city / 10) * (1 + km / 20) * (1 + device / 8) * (1 + abs(hour - 12) / 24)
    scale *= np.where((device == 2) & (plan == 2), 2, 1)
    if fault == "range":
        scale *= np.where((device == 0) & (km >= FAR), 1.5, 1)
    y = rng.normal(20 + 2 * km, 10)
    columns = {"city": CITIES[city], "device": DEVICES[device], "plan": PLANS[plan]}
    columns |= {"weekday": rng.integers(7, size=rows), "km": km, "age": age, "hour": hour}
    columns |= {"price": (3 + km) * rng.lognormal(0, 0.5, rows)}
    return pa.table(columns | {"y_true": y, "y_pred": y - scale * noise(rng, rows)})


def of_rows(rng, metric, rows=ROWS, shift=None, fault=None, noise=normal, share=0.5):
    after = round(rows * share)
    sides = trips(rng, rows - after, noise=noise), trips(rng, after, shift, fault, noise)
    return rs.explain(*sides, metric=metric, features=FEATURES)


def comes_first(rng, metric, **settings):
    """With its very columns, and an edge within a tenth of the true one."""
    first = of_rows(rng, metric, fault="range", **settings).segments[0]
    if not (first.significant and set(first.where) == {"device", "km"}):
        return False
    low, high = first.where["km"]
    return first.where["device"] == "ios" and abs(low - FAR) <= FAR / 10 and high == np.inf


def is_repeated(rng, metric, **settings):
    return (
        sum(each.significant for each in of_rows(rng, metric, fault="range", **settings).segments)
        > 1
    )


def rows_raise_alarm(rng, metric, **settings):
    return of_rows(rng, metric, **settings).significant


def cities(rng, template, factor=1.0, noise=normal, shock=0.0, memory=0.0, shift=False, start=40):
    """40 cities of unequal difficulty, for 60 days. One changes by a factor; all share a shock."""
    counts = np.full((60, 40), 20)
    if shift:
        counts[start:] = np.linspace(5, 50, 40)
    day, city = np.indices(counts.shape).reshape(2, -1).repeat(counts.ravel(), axis=1)
    shocks = rng.normal(0, shock, 60)
    for i in range(1, 60):
        shocks[i] = memory * shocks[i - 1] + np.sqrt(1 - memory**2) * shocks[i]
    culprit, scales = rng.integers(40), np.sort(rng.lognormal(1, 0.7, 40))
    scale = scales[city] * np.exp(shocks[day])
    scale *= np.where((city == culprit) & (day >= start), factor, 1)
    y = rng.normal(50, 20, len(day))
    rows = {"y_true": y, "y_pred": y - scale * noise(rng, len(y)), "key": CITIES[city]}
    rows |= {"t": day * DAY} if template.blueprint.schema.timed else {}
    states = []
    for part in [day >= 0] if "t" in rows else [day < start, day >= start]:
        states.append(rs.GroupBy(template, "city"))
        states[-1].update(**{name: column[part] for name, column in rows.items()})
    return states, CITIES[culprit]


def is_named_and_dated(rng, metric, looks="one", **settings):
    (history,), culprit = cities(rng, rs.Timeline(metric, "day"), 2.0, **settings)
    why = rs.explain(history, looks=looks)
    first, start = why.segments[0], settings.get("start", 40)
    is_named = first.significant and first.where == {"city": culprit}
    return is_named and abs(why.since.timestamp() / DAY - start) <= 2


def has_an_echo(rng, metric, **settings):
    (history,), _ = cities(rng, rs.Timeline(metric, "day"), 4.0, **settings)
    return sum(bool(each.significant) for each in rs.explain(history).segments) > 1


def is_named(rng, metric, **settings):
    states, culprit = cities(rng, rs.WithInterval(metric), 2.0, **settings)
    first = rs.explain(*states).segments[0]
    return first.significant and first.where == {"city": culprit}


def timeline_raises_alarm(rng, metric, since=None, **settings):
    (history,), _ = cities(rng, rs.Timeline(metric, "day"), **settings)
    return rs.explain(history, since=since).significant


def month_raises_alarm(rng, metric, looks="any", noise=normal):
    """A steady timeline of 40 cities is explained twice a day for 30 days, as it grows."""
    history, scales = rs.GroupBy(rs.Timeline(metric, "day"), "city"), rng.lognormal(1, 0.7, 40)
    for half_day in range(60):
        city, y = rng.integers(40, size=400), rng.normal(50, 20, 400)
        history.update(y, y - scales[city] * noise(rng, 400), key=city, t=half_day * DAY // 2)
        if half_day >= 2 and rs.explain(history, looks=looks).significant:
            return True
    return False


def intervals_raise_alarm(rng, metric, **settings):
    return rs.explain(*cities(rng, rs.WithInterval(metric), **settings)[0]).significant


def models_raise_alarm(rng, metric, noise=normal):
    city, y = rng.integers(40, size=20_000), rng.normal(50, 20, 20_000)
    race = rs.GroupBy(rs.Compare(metric), "city")
    race.update(y, *(y - (1 + city) * noise(rng, len(y)) for _ in "ab"), key=city)
    return rs.explain(race).significant


class Trial(NamedTuple):
    label: str
    run: Callable
    target: str = ""

    def rate(self, metric, runs):
        runs = math.ceil(runs / 3) if self.label.startswith(("rows", "live")) else runs
        seeds = ([crc32(self.label.encode()), run] for run in range(runs))
        return np.mean([bool(self.run(np.random.default_rng(seed), metric)) for seed in seeds])


def trial(label, run, target="", **settings):
    return Trial(label, partial(run, **settings), target)


FOUND, RARE = "≥ 95%", "≤ 6%"
TRIALS = [
    trial("rows: the cause comes first", comes_first, FOUND),
    trial("rows: the same beside a shift of traffic", comes_first, FOUND, shift="both"),
    trial("rows: a second is named too", is_repeated, shift="both"),
    trial("rows: an alarm with no change", rows_raise_alarm, RARE),
    trial("rows: an alarm with only a shift", rows_raise_alarm, RARE, shift="both"),
    trial(
        "rows: an alarm with t₃ errors, 5% after", rows_raise_alarm, noise=heavy_tailed, share=0.05
    ),
    trial("timeline: the city and its day", is_named_and_dated, FOUND),
    trial("timeline: the same beside a shift", is_named_and_dated, shift=True),
    trial("timeline: the same amid daily shocks", is_named_and_dated, shock=0.4),
    trial("timeline: the same after five days", is_named_and_dated, start=55),
    trial("timeline: a second is named too", has_an_echo, shock=0.2),
    trial("timeline: an alarm with no change", timeline_raises_alarm, RARE),
    trial("timeline: an alarm with only a shift", timeline_raises_alarm, RARE, shift=True),
    trial("timeline: an alarm with t₃ errors", timeline_raises_alarm, noise=heavy_tailed),
    trial("timeline: an alarm with daily shocks", timeline_raises_alarm, shock=0.2),
    trial("timeline: an alarm with lasting shocks", timeline_raises_alarm, shock=0.2, memory=0.6),
    trial("timeline: an alarm at a given date", timeline_raises_alarm, RARE, since=40 * DAY),
    trial("live: the city and its day", is_named_and_dated, looks="any"),
    trial("live: the same after five days", is_named_and_dated, start=55, looks="any"),
    trial("live: an alarm in a month", month_raises_alarm, RARE),
    trial("live: the same with t₃ errors", month_raises_alarm, noise=heavy_tailed),
    trial("intervals: the city", is_named),
    trial("intervals: an alarm with no change", intervals_raise_alarm, RARE),
    trial("intervals: an alarm with only a shift", intervals_raise_alarm, RARE, shift=True),
    trial("intervals: an alarm with daily shocks", intervals_raise_alarm, shock=0.2),
    trial("models: an alarm for equal ones", models_raise_alarm, RARE),
]
METRICS = {"MAE": rs.MAE(), "RMSE": rs.RMSE(), "R²": rs.R2()}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.causes", description=__doc__)
    parser.add_argument("--runs", type=int, default=RUNS)
    parser.add_argument("--only", default="", help="run only the trials whose label holds this")
    options = parser.parse_args()
    print(f"| Trial | {' | '.join(METRICS)} | Target |\n|---{'|---' * len(METRICS)}|---|")
    for each in (each for each in TRIALS if options.only in each.label):
        rates = (f"{each.rate(metric, options.runs):.1%}" for metric in METRICS.values())
        print(f"| {each.label} | {' | '.join(rates)} | {each.target} |", flush=True)
