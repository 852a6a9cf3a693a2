from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

import runscore as rs


def replay(errors, **options):
    """The states and announcements, for one error a second. None is a second without rows."""
    window, heard, states = rs.TimeRolling(rs.MAE(), timedelta(seconds=1), 1), [], []
    alert = rs.Alert("mae>8", on_change=heard.append, **options)
    for now, error in enumerate(errors):
        window.advance(now)
        if error is not None:
            window.update(error, 0, t=now)
        alert.evaluate(window, now)
        states.append(alert.states[None])
    return states, [(change.time, change.state) for change in heard]


def test_it_fires_once_and_clears_once():
    states, heard = replay([None, 1, 8, 9, 9, 9, 1, 1])
    assert states == ["no data", "ok", "ok", "firing", "firing", "firing", "ok", "ok"]
    assert heard == [(3, "firing"), (6, "ok")]


def test_losing_the_data_does_not_clear_it():
    assert replay([9, None, None, 1])[1] == [(0, "firing"), (1, "no data"), (3, "ok")]
    assert replay([1, None])[1] == [(1, "no data")]


def test_hold_starts_again_after_any_break():
    states, heard = replay([9, 9, 1, 9, None, 9, 9, 9, 9, 1], hold=timedelta(seconds=2))
    assert states[:8] == [*["pending"] * 2, "ok", "pending", "no data", *["pending"] * 2, "firing"]
    assert heard == [(4, "no data"), (7, "firing"), (9, "ok")]


def test_each_group_has_its_state_and_needs_its_rows():
    groups, alert = rs.GroupBy(rs.MAE()), rs.Alert("mae>8", min_count=2)
    assert (alert.evaluate(groups, 0), alert.states) == ([], {})
    groups.update([9, 9, 1, 1, 9], [0] * 5, key=list("aabbc"))
    assert list(map(str, alert.evaluate(groups, 1))) == ["mae>8 for 'a': firing (mae is 9)"]
    assert alert.states == {"a": "firing", "b": "ok", "c": "no data"}
    groups.reset()
    groups.update([9, 9], [0, 0], key="b")
    assert [change.key for change in alert.evaluate(groups, 2)] == ["a", "b"]
    assert alert.states == {"a": "no data", "b": "firing", "c": "no data"}


def test_a_timeline_is_judged_by_its_newest_bucket():
    days, alert = rs.GroupBy(rs.Timeline(rs.MAE(), "day")), rs.Alert("mae>8")
    days.update([1, 9, 9, 1], [0] * 4, key=list("aabb"), t=[1e6, 0, 1e6, 0])
    alert.evaluate(days, 1e6)
    assert alert.states == {"a": "ok", "b": "firing"}


def test_an_empty_timeline_has_no_data():
    alert = rs.Alert("mae>8")
    alert.evaluate(rs.Timeline(rs.MAE(), "day"), 0)
    assert alert.states == {None: "no data"}


def test_the_baseline_is_frozen():
    mae = rs.MAE()
    mae.update(1, 0)
    alert = rs.Alert("mae>2*baseline", baseline=mae)
    mae.update(5, 0)
    (change,) = alert.evaluate(mae, 0)
    assert (change.state, change.value, change.limit) == ("firing", 3, 2)


def test_a_failing_callback_is_logged_and_stops_nothing(caplog):
    groups, alert = rs.GroupBy(rs.MAE()), rs.Alert("mae>8", on_change=lambda change: 1 / 0)
    groups.update([9, 9], [0, 0], key=["a", "b"])
    assert len(alert.evaluate(groups, 0)) == len(caplog.records) == 2
    assert not alert.evaluate(groups, 1)


def test_threads_and_callbacks_that_evaluate_hear_it_once():
    mae, heard = rs.MAE(), []
    alert = rs.Alert("mae>8", on_change=lambda _: heard.append(alert.evaluate(mae, 0)))
    mae.update(9, 0)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(alert.evaluate, [mae] * 40, range(40)))
    assert heard == [[]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rule": "mae"}, "cannot read"),
        ({"rule": "mae>baseline"}, "baseline"),
        ({"min_count": -1}, "min_count"),
        ({"hold": 5}, "timedelta"),
        ({"hold": timedelta(-1)}, "negative"),
        ({"on_change": "print"}, "on_change"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        rs.Alert(**{"rule": "mae>8"} | options)
