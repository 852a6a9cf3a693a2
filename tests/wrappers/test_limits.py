"""Limits on memory count the bytes held, and a call that meets one changes nothing."""

import subprocess
import sys
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

import runscore as rs
from tests.nestings import HOUR, START


def test_a_deep_nesting_is_not_charged_for_its_worst_case():
    groups = rs.GroupBy(rs.TimeRolling(rs.WithInterval(rs.Suite(rs.MAE(), rs.MedianAE())), HOUR))
    groups.update(np.ones(5000), np.zeros(5000), key=np.arange(5000), t=START)
    assert len(groups) == 5000


def test_a_year_of_daily_medians_for_a_thousand_stores_fits():
    stores, days = np.divmod(np.arange(365_000), 365)
    history = rs.GroupBy(rs.Timeline(rs.Suite(rs.MAE(), rs.MedianAE()), "day"))
    history.update(days, np.zeros(len(days)), key=stores, t=START + 86_400 * days)
    assert history.count == len(history.to_columns()["mae"]) == 365_000


@pytest.mark.parametrize("argument", ["key", "t"])
@pytest.mark.parametrize("step", [1, 100, 100_000])
def test_the_limit_refuses_whole_calls_and_can_be_raised(argument, step, monkeypatch):
    monkeypatch.setenv("RUNSCORE_MAX_GB", "0.001")
    wrapper = rs.GroupBy(rs.MAE()) if argument == "key" else rs.Timeline(rs.MAE(), HOUR)

    def add_new():
        places = 3600 * (wrapper.count + np.arange(step))
        wrapper.update(*((1, 0) if step == 1 else (places, places)), **{argument: places.squeeze()})

    with pytest.raises(ValueError, match=r"0\.001 GB.*RUNSCORE_MAX_GB"):  # noqa: PT012
        for _ in range(10**6):
            before = wrapper.count
            add_new()
    assert wrapper.count == len(wrapper.copy().result()) == before < 50_000
    assert before > 2000 or step > 2000
    monkeypatch.setenv("RUNSCORE_MAX_GB", "1")
    add_new()
    assert wrapper.count == before + step


def test_a_limit_that_is_no_number_is_named(monkeypatch):
    monkeypatch.setenv("RUNSCORE_MAX_GB", "lots")
    with pytest.raises(ValueError, match="RUNSCORE_MAX_GB must be a number above 0, not 'lots'"):
        rs.GroupBy(rs.MAE()).update([1, 2], [0, 0], key=[1, 2])


UNDER_A_CAP = """
import resource, sys
import numpy as np
import runscore as rs

groups = rs.GroupBy(rs.Suite(rs.R2(), rs.MedianAE()) if sys.argv[1] == "sketch" else rs.Suite())
groups.update([1, 3], [0, 0], key=-1)
before, keys, failures = rs.dumps(groups), np.arange(200_000), 0
y = keys.astype(float)
for megabytes in range(1, 2000, 6):
    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + (megabytes << 20), -1))
    try:
        groups.update(y, y, key=keys)
        break
    except MemoryError:
        failures += 1
    finally:
        resource.setrlimit(resource.RLIMIT_AS, (-1, -1))
    assert rs.dumps(groups) == before
groups.update(5, 0, key="new")
assert failures and groups["new"].count == 1 and groups.count == len(keys) + 3
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("kind", ["sums", "sketch"])
def test_running_out_of_memory_changes_nothing(kind):
    subprocess.run([sys.executable, "-c", UNDER_A_CAP, kind], check=True, timeout=100)


@pytest.mark.parametrize("kind", [rs.Decayed, rs.TimeRolling])
@pytest.mark.parametrize("grouped", [False, True])
def test_a_row_from_the_future_is_invalid(kind, grouped):
    now, key = datetime.now(UTC), {"key": "a"} if grouped else {}
    next_year, soon = now + timedelta(days=365), now + timedelta(hours=23)

    def made(on_invalid="raise", **settings):
        window = kind(rs.MAE(), timedelta(minutes=10), on_invalid=on_invalid, **settings)
        return rs.GroupBy(window, on_invalid=on_invalid) if grouped else window

    for rows, t in (0.5, next_year), ([0.5, 9], [next_year, now]):
        with pytest.raises(rs.InvalidRow, match="max_ahead"):
            made().update(rows, rows, t=t, **key)
    skipping, simulation = made("skip"), made(max_ahead=None)
    for each in skipping, simulation:
        each.update(0.5, 0, t=next_year, **key)
        each.update([0.5, 9, 9], [0, 0, 0], t=[next_year, now, soon], **key)
    assert (skipping.to_columns()["mae"][0], skipping.skipped) == pytest.approx((9, 2))
    assert (simulation.to_columns()["mae"][0], simulation.skipped) == pytest.approx((0.5, 0))


def test_the_clock_cannot_be_advanced_into_the_future():
    with pytest.raises(ValueError, match="max_ahead"):
        rs.TimeRolling(rs.MAE(), HOUR).advance(datetime.now(UTC) + timedelta(days=2))
