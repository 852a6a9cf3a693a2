"""Each family of inputs in each nesting of wrappers, with rows and their results in plain NumPy."""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.stats import norm

import runscore as rs
from runscore.expressions import column, e, mean
from tests.nestings import HOUR

LEVELS = np.array([0.1, 0.5, 0.9])
MODELS = ["v1.0", "v1.1", "naive"]  # a dot and a digit also end the column of an output
OUTPUTS = ["north", "south"]
ROWS, BAD_ROW, SIZE = 60, 17, 9
FIRST_TIME, STEP = pd.Timestamp("2026-03-31T21:00Z"), pd.Timedelta(minutes=5)
ZONE = "Europe/London"  # where a quarter begins at the 24th row


class LostRevenue(rs.Metric):
    def formula(self):
        return mean(abs(e) * column("price"))


def _pinball(error, level):
    return np.maximum(level * error, (level - 1) * error)


def _winkler(r):
    return r.upper - r.lower + 10 * (np.maximum(r.lower - r.y, 0) + np.maximum(r.y - r.upper, 0))


def _quantile_score(r):
    return 2 * _pinball(r.y[:, None] - r.quantiles, LEVELS).mean(1)


def _crps(r, is_fair):
    x, members = r.samples, r.samples.shape[1]
    spread = abs(x[:, :, None] - x[:, None]).sum((1, 2)) / (members * (members - is_fair))
    return abs(x - r.y[:, None]).mean(1) - spread / 2


def _normal_crps(r):
    z = r.e / r.std
    return r.std * (z * (2 * norm.cdf(z) - 1) + 2 * norm.pdf(z) - np.pi**-0.5)


# Each metric by its name on the command line, and its value from the rows and their mean.
FAMILIES = {
    "named": {
        "lost_revenue": (LostRevenue(), lambda r, m: m(abs(r.e) * r.price)),
        "mase": (rs.MASE(), lambda r, m: m(abs(r.e) / r.naive_mae)),
        "rmsse": (rs.RMSSE(), lambda r, m: m((r.e / r.naive_rmse) ** 2) ** 0.5),
        "pinball:alpha=none": (rs.Pinball(None), lambda r, m: m(_pinball(r.e, r.alpha))),
        "zero_targets": (rs.ZeroTargets(), lambda r, m: m(r.y == 0)),
    },
    "intervals": {
        "msis:0.8": (rs.MSIS(0.8), lambda r, m: m(_winkler(r) / r.naive_mae)),
        "coverage:0.8": (rs.Coverage(0.8), lambda r, m: m((r.lower <= r.y) & (r.y <= r.upper))),
        "interval_width": (rs.IntervalWidth(), lambda r, m: m(r.upper - r.lower)),
        "interval_score:0.8": (rs.IntervalScore(0.8), lambda r, m: m(_winkler(r))),
    },
    "quantiles": {
        "wql:0.1:0.5:0.9": (rs.WQL([*LEVELS]), lambda r, m: m(_quantile_score(r)) / m(abs(r.y))),
        "quantile_score:0.1:0.5:0.9": (
            rs.QuantileScore([*LEVELS]),
            lambda r, m: m(_quantile_score(r)),
        ),
        "scaled_quantile_score:0.1:0.5:0.9": (
            rs.ScaledQuantileScore([*LEVELS]),
            lambda r, m: m(_quantile_score(r) / r.naive_mae),
        ),
        "quantile_calibration:0.1:0.5:0.9": (
            rs.QuantileCalibration([*LEVELS]),
            lambda r, m: abs(m(r.y[:, None] <= r.quantiles) - LEVELS).mean(),
        ),
    },
    "ensemble": {"crps:fair=true": (rs.CRPS(fair=True), lambda r, m: m(_crps(r, True)))},
    "normal": {
        "normal_crps": (rs.NormalCRPS(), lambda r, m: m(_normal_crps(r))),
        "normal_nll": (rs.NormalNLL(), lambda r, m: -m(norm.logpdf(r.e, 0, r.std))),
    },
    "plain": {"mae": (rs.MAE(), lambda r, m: m(abs(r.e)))},
}
FAMILIES["all"] = {name: each for family in FAMILIES.values() for name, each in family.items()}
OUTPUT_LEVEL = {
    "single": lambda inner: inner,
    "outputs": lambda inner: rs.PerOutput(inner, names=OUTPUTS),
    "averaged": lambda inner: rs.PerOutput(inner, [1, 3]),
}
MODEL_LEVEL = {
    "alone": lambda inner: inner,
    "interval": rs.WithInterval,
    "compare": lambda inner: rs.Compare(inner, models=MODELS[:2]),
    "board": lambda inner: rs.Leaderboard(inner, MODELS, "naive"),
}
WINDOW_LEVEL = {
    "always": lambda inner: inner,
    "rolling": lambda inner: rs.Rolling(inner, SIZE),
    "recent": lambda inner: rs.TimeRolling(inner, 3 * HOUR, 3),
    "faded": lambda inner: rs.Decayed(inner, SIZE),
    "aged": lambda inner: rs.Decayed(inner, HOUR),
    "quarters": lambda inner: rs.Timeline(inner, "quarter", ZONE),
}


def _draw():
    """Axes: rows, then models if the input is a model's, then outputs, then a vector's own."""
    rng = np.random.default_rng(0)
    y = rng.uniform(5, 9, (ROWS, 2))
    p = y[:, None] + rng.normal(size=(ROWS, 3, 2)) * [[1], [0.5], [2]]
    y[BAD_ROW] = np.nan
    of_rows = {name: rng.uniform(1, 2, y.shape) for name in ("price", "naive_mae", "naive_rmse")}
    of_rows |= {"y_true": y, "alpha": rng.random(y.shape)}
    of_models = {"y_pred": p, "lower": p - rng.random(p.shape), "upper": p + rng.random(p.shape)}
    of_models["std"] = rng.uniform(1, 2, p.shape)
    of_models["quantiles"] = p[..., None] + np.sort(rng.normal(size=(*p.shape, 3)))
    of_models["samples"] = p[..., None] + rng.normal(size=(*p.shape, 4))
    return of_rows, of_models, rng.uniform(0.5, 2, ROWS), rng.choice(["Oslo", "Rome"], ROWS)


OF_ROWS, OF_MODELS, WEIGHTS, CITIES = _draw()
TIMES = pd.date_range(FIRST_TIME, periods=ROWS, freq=STEP)
SECONDS = TIMES.as_unit("s").asi8
QUARTERS = np.array([f"2026-{1 + 3 * (t.quarter - 1):02}-01" for t in TIMES.tz_convert(ZONE)])


@dataclass(frozen=True)
class Crossing:
    family: str
    outputs: str
    models: str
    window: str
    is_grouped: bool

    def __str__(self):
        parts = self.family, self.outputs, self.models, self.window, "groups" * self.is_grouped
        return "-".join(filter(None, parts))

    @property
    def is_ordered(self):
        return self.window in ("rolling", "faded")

    @property
    def has_meaning(self):
        return self.models == "alone" or not (self.is_ordered or self.window == "aged")

    @cached_property
    def template(self):
        metrics = [metric for metric, _ in FAMILIES[self.family].values()]
        inner = rs.Suite(*metrics) if metrics[1:] else metrics[0]
        inner = MODEL_LEVEL[self.models](OUTPUT_LEVEL[self.outputs](inner))
        inner = WINDOW_LEVEL[self.window](inner)
        inner = rs.GroupBy(inner, "city") if self.is_grouped else inner
        return inner.blueprint.spec.having(on_invalid="skip").blank()

    @property
    def schema(self):
        return self.template.blueprint.schema

    def values(self, rows, model):
        """One model's inputs, and those of the rows."""
        outputs = 0 if self.outputs == "single" else slice(None)
        given = {name: each[:, outputs] for name, each in OF_ROWS.items()}
        given |= {name: each[:, model, outputs] for name, each in OF_MODELS.items()}
        return {name: given[name][rows] for name in self.schema.inputs}

    def arguments(self, rows=slice(None)):
        """Those of `update`, for some rows or for one."""
        given = self.values(rows, 0)
        for name in OF_MODELS.keys() & given.keys() if self.schema.compares else ():
            each = {m: self.values(rows, i)[name] for i, m in enumerate(self.schema.models)}
            if self.schema.is_pair:
                given[f"{name}_a"], given[f"{name}_b"] = each.values()
                del given[name]
            else:
                given[name] = each
        given |= {"t": SECONDS[rows]} if self.schema.timed else {}
        return given | {"w": WEIGHTS[rows]} | ({"key": CITIES[rows]} if self.is_grouped else {})

    def filled(self, rows=slice(None)):
        accumulator = self.template.fresh()
        accumulator.update(**self.arguments(rows))
        return accumulator

    def expected(self, end=ROWS, *, by_key=True, by_time=True, start=0):
        """{(city, quarter, model, metric, output): value}, with None for what does not apply."""
        keys = CITIES if self.is_grouped and by_key else [None] * ROWS
        buckets = QUARTERS if self.window == "quarters" and by_time else [None] * ROWS
        places = {}
        for row in sorted({*range(start, end)} - {BAD_ROW}):
            places.setdefault((keys[row], buckets[row]), []).append(row)
        found = {}
        for place, rows in places.items():
            rows, weights = self._weighed(np.array(rows), SECONDS[end - 1])
            for index, model in enumerate(self.schema.models or [None]):
                for name, (_, formula) in FAMILIES[self.family].items():
                    each = [_value(formula, rows, weights, index, output) for output in (0, 1)]
                    for output, value in self._by_output(each).items():
                        found[*place, model, name.partition(":")[0], output] = value
        return found

    def _by_output(self, values):
        if self.outputs == "outputs":
            return dict(zip(OUTPUTS, values, strict=True))
        return {None: values[0] if self.outputs == "single" else np.average(values, weights=[1, 3])}

    def _weighed(self, rows, now):
        if self.window == "rolling":
            rows = rows[-SIZE:]
        if self.window == "recent":
            rows = rows[SECONDS[rows] // 3600 > now // 3600 - 3]
        ages = {"faded": np.arange(len(rows))[::-1] / SIZE, "aged": (now - SECONDS[rows]) / 3600}
        return rows, WEIGHTS[rows] * 0.5 ** ages.get(self.window, 0)

    def read(self, records):
        """Rows of a table of results, in the form of `expected`."""
        sides = dict(zip(MODELS, [".a", ".b"], strict=False)) if self.schema.is_pair else {None: ""}
        names = [name.partition(":")[0] for name in FAMILIES[self.family]]
        found = {}
        for record, (model, side), name, output in itertools.product(
            records, sides.items(), names, self._by_output([0, 0])
        ):
            place = record.get("city"), str(record["time"])[:10] if "time" in record else None
            value = record[name + side + (f".{output}" if output else "")]
            found[*place, model or record.get("model"), name, output] = value
        return found

    def results(self, accumulator):
        return self.read(accumulator.to_frame().to_dict("records"))

    def table(self):
        """The rows as a data frame, and the arguments of `rs.score` that name its columns."""
        frame, names = {"w": WEIGHTS, "t": TIMES, "city": CITIES}, {"w": "w"}
        outputs = OUTPUTS[: 1 + (self.outputs != "single")]
        for name in self.schema.inputs:
            is_models = name in OF_MODELS
            start = ["{model}"] if is_models and self.schema.compares else []
            start += [] if name == "y_true" or (start and name == "y_pred") else [name]
            array = OF_MODELS[name] if is_models else OF_ROWS[name][:, None]
            array, names[name] = array.reshape(*array.shape[:3], -1), []
            for (o, output), i in itertools.product(enumerate(outputs), range(array.shape[3])):
                words = [*start, output] if outputs[1:] or not start else [*start]
                names[name].append("_".join(words + [str(i)] * (array.shape[3] > 1)))
                for m, model in enumerate(MODELS[: array.shape[1]]):
                    frame.setdefault(names[name][-1].format(model=model), array[:, m, o, i])
        names |= {"t": "t"} if self.schema.timed else {}
        return pd.DataFrame(frame), names | ({"key": "city"} if self.is_grouped else {})


class _Rows:
    def __init__(self, rows, model, output):
        vars(self).update({name: each[rows, output] for name, each in OF_ROWS.items()})
        vars(self).update({name: each[rows, model, output] for name, each in OF_MODELS.items()})
        self.y, self.e = self.y_true, self.y_true - self.y_pred


def _value(formula, rows, weights, model, output):
    return formula(_Rows(rows, model, output), lambda terms: weights @ terms / weights.sum())


EVERY_CROSSING = [
    crossing
    for parts in itertools.product(FAMILIES, OUTPUT_LEVEL, MODEL_LEVEL, WINDOW_LEVEL, [False, True])
    if (crossing := Crossing(*parts)).has_meaning
]


def pairwise(crossings):
    """A few of them, in which any two choices that can meet do meet."""
    pairs = {each: {*itertools.combinations([*vars(each).values()][:5], 2)} for each in crossings}
    chosen, unmet = [], set().union(*pairs.values())
    while unmet:
        chosen.append(max(crossings, key=lambda each: len(pairs[each] & unmet)))
        unmet -= pairs[chosen[-1]]
    return chosen
