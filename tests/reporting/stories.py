"""States in which something has happened that a page should tell."""

import numpy as np

import runscore as rs

ROWS = 24_000
START = np.datetime64("2026-03-01")
CITIES = [f"c{number}" for number in range(40)]


def deliveries(seed=0):
    """Each row's city, day and usual error. Cities from the 30th on were always hard."""
    rng = np.random.default_rng(seed)
    cities, days = rng.integers(40, size=ROWS), np.sort(rng.integers(60, size=ROWS))
    return cities, days, rng.normal(size=(2, ROWS)) * np.where(cities >= 30, 12, 3.4)


def one_city_breaks(factor=5.5, names=CITIES):
    """The second city, on day 40."""
    cities, days, (errors, _) = deliveries()
    errors *= np.where((cities == 1) & (days >= 40), factor, 1)
    suite = rs.Suite(rs.MAE(), rs.MBE(), rs.MedianAE(accuracy=0.05))
    history = rs.GroupBy(rs.Timeline(suite, "day"), "city")
    history.update(errors, 0 * errors, t=START + days, key=np.array(names, object)[cities])
    return history


def new_model_fails_in_one_city(models=("old", "new"), names=CITIES):
    """It is a quarter better in the others."""
    cities, _, (old, new) = deliveries()
    compared = rs.GroupBy(rs.Compare(rs.Suite(), models=models, looks="one"), "city")
    new *= np.where(cities == 1, 4, 0.75)
    compared.update(0 * old, old, new, key=np.array(names, object)[cities])
    return compared


def race(spreads, rows=2000, **settings):
    """A leaderboard of models whose errors have these spreads, by name."""
    rng = np.random.default_rng(0)
    board = rs.Leaderboard(rs.Suite(rs.MAE(), rs.RMSE()), list(spreads), **settings)
    board.update(np.zeros(rows), {name: rng.normal(0, spreads[name], rows) for name in spreads})
    return board


def narrow_forecasts():
    """The accumulator, and the targets. The quantiles are −1, 0 and 1 for every row."""
    y, levels = np.random.default_rng(0).normal(0, 2, 2000), [0.1, 0.5, 0.9]
    suite = rs.Suite(rs.WQL(levels), rs.QuantileCalibration(levels), rs.Coverage(0.8))
    quantiles = np.tile([-1.0, 0, 1], (len(y), 1))
    suite.update(y, quantiles=quantiles, lower=quantiles[:, 0], upper=quantiles[:, 2])
    return suite, y
