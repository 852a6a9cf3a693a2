"""An accumulator of each kind and the main nestings, with rows that suit them."""

from datetime import timedelta

import numpy as np

import runscore as rs

HOUR = timedelta(hours=1)
START = 1_700_000_000


def suite():
    return rs.Suite(rs.MAE(), rs.R2(), rs.MedianAE())


NESTINGS = {
    "metric": rs.R2(),
    "suite": rs.Suite(suite(), rs.MaxError(), rs.Pearson()),
    "outputs": rs.PerOutput(suite()),
    "averaged": rs.PerOutput(rs.R2(), "variance"),
    "interval": rs.WithInterval(rs.MAE()),
    "compare": rs.Compare(rs.PerOutput(rs.MSE())),
    "leaderboard": rs.Leaderboard(suite(), ["ets", "theta", "naive"], "naive"),
    "rolling": rs.Rolling(rs.Suite(), 7),
    "rolling_outputs": rs.Rolling(rs.PerOutput(suite()), 5),
    "time_rolling": rs.TimeRolling(suite(), HOUR, 4),
    "decayed_rows": rs.Decayed(suite(), 5),
    "decayed_time": rs.Decayed(rs.PerOutput(rs.R2()), HOUR),
    "timeline": rs.Timeline(suite(), HOUR, "Asia/Kolkata"),
    "groups": rs.GroupBy(suite(), "store"),
    "group_rolling": rs.GroupBy(rs.Rolling(rs.R2(), 3)),
    "group_time_rolling": rs.GroupBy(rs.TimeRolling(rs.WithInterval(rs.MAE()), HOUR, 3)),
    "group_timeline_leaderboard": rs.GroupBy(
        rs.Timeline(rs.Leaderboard(rs.PerOutput(rs.MAE()), [*"xyz"]), "day")
    ),
    "group_decayed": rs.GroupBy(rs.Decayed(rs.MSE(), 4)),
    "group_timeline": rs.GroupBy(rs.Timeline(rs.Compare(rs.PerOutput(rs.MAE())), "day")),
}


def skipping(accumulator):
    """An empty accumulator like this one, with on_invalid="skip"."""
    spec = accumulator.blueprint.spec.having(on_invalid="skip")
    return spec.blank()


def rows_for(accumulator, n, seed=0, start=START):
    """The arguments of an `update` with n rows, spread over two hours."""
    rng, blueprint = np.random.default_rng(seed), accumulator.blueprint
    shape = (n, 2) if blueprint.schema.per_output else n
    y = rng.uniform(5, 9, shape)
    models = [value.name for value in blueprint.schema.values if value.input == "y_pred"]
    rows = {"y_true": y, **{name: y + rng.uniform(-2, 2, shape) for name in models}}
    rows["w"] = rng.uniform(0.5, 2, n)
    if blueprint.schema.timed:
        rows["t"] = start + np.linspace(0, 7200, n)
    if blueprint.schema.grouped:
        rows["key"] = rng.integers(3, size=n) + seed
    return rows


def feed(accumulator, rows):
    """Update with `rows_for`'s arguments, and return the accumulator."""
    accumulator.update(**rows)
    return accumulator


def pick(rows, which):
    return {name: column[which] for name, column in rows.items()}


def filled(accumulator, n=20, seed=0):
    return feed(accumulator.fresh(), rows_for(accumulator, n, seed))


def assert_same_results(found, expected, rtol=1e-12):
    found, expected = found.to_columns(), expected.to_columns()
    assert list(found) == list(expected)
    for name, column in expected.items():
        if column.dtype.kind == "f":
            np.testing.assert_allclose(found[name], column, rtol, rtol, err_msg=name)
        else:
            assert found[name].tolist() == column.tolist(), name
