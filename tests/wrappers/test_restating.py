"""Cutting a timeline, and replacing its buckets."""

from datetime import date, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

import runscore as rs

ZONE = "America/New_York"
DAYS = np.arange("2026-03-05", "2026-03-12", dtype="M8[D]").repeat(40)
RNG = np.random.default_rng(0)
Y, P, KEYS = RNG.normal(size=280), RNG.normal(size=280), RNG.choice(["a", "b"], 280)
KEYS[:5] = "z"
INNER = [rs.Suite(rs.R2(), rs.MedianAE()), rs.WithInterval(rs.MAE())]


def filled(inner, rows=slice(None), p=P, grouped=True):
    state = rs.Timeline(inner, "day", ZONE)
    state = rs.GroupBy(state, "city") if grouped else state
    state.update(Y[rows], p[rows], t=DAYS[rows], **({"key": KEYS[rows]} if grouped else {}))
    return state


def values(state):
    frame = state.to_frame()
    frame = frame.sort_values([name for name in ("city", "time") if name in frame])
    frame = frame.astype({"time": str}).drop(columns=frame.filter(regex="low|high"))
    return frame.round(12).to_dict("list")


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("inner", INNER, ids=repr)
def test_a_cut_has_the_rows_of_its_days(inner, grouped):
    whole, end = filled(inner, grouped=grouped), datetime(2026, 3, 10, tzinfo=ZoneInfo(ZONE))
    stored, part = rs.dumps(whole), whole.between(date(2026, 3, 7), end)
    assert values(part) == values(filled(inner, slice(80, 200), grouped=grouped))
    assert not grouped or sorted(part) == ["a", "b"]
    assert values(rs.loads(rs.dumps(part))) == values(part)
    assert values(whole.between(end=end).merge(whole.between(end))) == values(whole)
    assert whole.between("2027-01-01").count == 0
    assert rs.dumps(whole) == stored == rs.dumps(whole.between())


@pytest.mark.parametrize("inner", INNER, ids=repr)
def test_a_recomputed_day_replaces_that_of_every_group(inner, tmp_path):
    stored, redone = filled(inner), filled(inner, slice(5, 40), 2 * P)
    rs.save(stored, tmp_path / "stored.json")
    rs.save(redone, tmp_path / "redone.json")
    expected = values(filled(inner, slice(5, None), np.where(np.arange(280) < 40, 2 * P, P)))
    with pytest.raises(ValueError, match=r"group 'z' has rows at .* lost.*drop_missing=True"):
        stored.restated(redone)
    once = stored.restated(redone, drop_missing=True)
    assert values(once) == values(once.restated(redone)) == expected
    assert "z" not in once
    with pytest.raises(ValueError, match="count twice"):
        once.merge(redone)


def test_refusals():
    whole = filled(rs.MAE())
    with pytest.raises(ValueError, match=r"start lies within a bucket.*2026-03-07T00:00:00-05:00"):
        whole.between("2026-03-07T12:00Z")
    with pytest.raises(ValueError, match="end is before start"):
        whole.between("2026-03-08", "2026-03-07")
    with pytest.raises((TypeError, ValueError), match=r"^end "):
        whole.between(end="yesterday")
    with pytest.raises(ValueError, match="holds no Timeline to cut"):
        whole.pooled().between(0)
    with pytest.raises(ValueError, match="cannot merge"):
        whole.restated(whole.resample("week"))
