"""Explanations of states, against the rows that went into them."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

import runscore as rs

DAY = 86_400
CITIES = np.array([f"c{number}" for number in range(12)])


def trips(seed, days=40, rows=20_000):
    rng = np.random.default_rng(seed)
    city, device = rng.integers(12, size=rows), rng.choice(["ios", "web", "app"], rows)
    y, e = rng.normal(50 + 3 * city, 10), rng.normal(size=rows) * (1 + city / 3)
    return y, e, CITIES[city], device, rng.integers(days, size=rows)


def day(number):
    return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(days=number)


def test_a_timeline_names_the_segment_and_its_day():
    y, e, city, device, days = trips(2)
    e[(city == "c1") & (device == "ios") & (days >= 25)] *= 4
    history = rs.GroupBy(rs.Timeline(rs.Suite(), "day"), ["city", "device"])
    history.update(y, y - e, key=(city, device), t=days * DAY)
    for why in rs.explain(history), rs.explain(history, since="1970-01-26", metric="r2"):
        (first,) = (segment for segment in why.segments if segment.significant)
        assert (first.where, why.since) == ({"city": "c1", "device": "ios"}, day(25))
        assert first.keys == (("c1", "ios"),)
        assert "city c1 and device ios" in str(why)


@pytest.mark.parametrize(
    "wrap", [rs.Compare, lambda metric: rs.Leaderboard(metric, ["a", "b"], "b")]
)
def test_a_better_model_is_shown_where_it_loses(wrap):
    y, e, city, device, _ = trips(1)
    race = rs.GroupBy(wrap(rs.RMSE()), ["city", "device"])
    other = np.random.default_rng(0).permuted(np.sign(e)) * e
    race.update(
        y, {"a": y - e * np.where(city == "c2", 2, 0.8), "b": y - other}, key=(city, device)
    )
    why = rs.explain(race)
    assert (why.model, why.against, why.mix, why.traffic) == ("a", "b", 0, ())
    assert [(each.where, each.significant) for each in why.segments] == [
        ({"city": "c2"}, True),
        ({}, True),
    ]
    assert "For city c2, a loses to b" in str(why)
    assert "For all other rows, a beats b" in str(why)
