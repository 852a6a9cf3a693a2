from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import numpy as np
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
    assert sorted(change.key for change in alert.evaluate(groups, 2)) == ["a", "b"]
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


MINUTE = timedelta(minutes=1)


def test_alerts_and_their_states_are_stored():
    heard = []
    views = {"all": rs.MAE(), "cities": rs.GroupBy(rs.MAE())}
    monitor = rs.Monitor(views, MINUTE, clock="event", alerts=[rs.Alert("mae>8", view="cities")])
    monitor.log_prediction([1, 2], [0, 0], t=0, key="Oslo")
    monitor.log_label(1, 9.0)
    monitor.check_alerts()
    monitor = rs.loads(rs.dumps(monitor))
    assert monitor.alerts[0].states == {"Oslo": "firing"}
    monitor.set_alerts([rs.Alert("mae>8", on_change=heard.append, view="cities")])
    monitor.check_alerts()
    monitor.log_label(2, 1.0)
    monitor.check_alerts()
    assert [change.state for change in heard] == ["ok"]


def test_an_alert_on_a_count_clears_once_that_stops_rising():
    heard = []
    alert = rs.Alert("expired>0", on_change=heard.append)
    monitor = rs.Monitor(rs.MAE(), MINUTE, clock="event", alerts=[alert])
    for second in range(200):
        monitor.log_prediction(second, 0.0, t=second)
        if second != 10:
            monitor.log_label(second, 0.0, t=second)
    assert [(change.state, change.time) for change in heard] == [("firing", 71), ("ok", 131)]


def test_every_bucket_of_a_replay_is_checked():
    heard = []
    alert = rs.Alert("mae>8", on_change=heard.append)
    monitor = rs.Monitor(
        rs.Timeline(rs.MAE(), MINUTE), 1440 * MINUTE, clock="event", alerts=[alert]
    )
    for t in range(0, 86_400, 20):
        monitor.log_prediction(t, 0.0, t=t)
        monitor.log_label(t, 20.0 * (t // 60 % 60 == 7 and t % 60 > 0), t=t)
    assert [change.state for change in heard] == ["firing", "ok"] * 24


def first_firing(rng, windows, factor, baseline_kind):
    """In windows of 1,000 rows, checked ten times in each; None if it never fires."""
    baseline = baseline_kind(rs.MAE())
    size = 1000 if baseline_kind is rs.WithInterval else 100_000
    baseline.update(rng.normal(size=size), np.zeros(size))
    window = rs.TimeRolling(rs.WithInterval(rs.MAE()), 1000 * MINUTE, 10)
    alert = rs.Alert("mae.low>baseline", baseline=baseline)
    for step in range(-10, 10 * windows):
        errors = rng.normal(size=100) * (factor if step >= 0 else 1)
        window.update(errors, np.zeros(100), t=6000 * step)
        if any(change.state == "firing" for change in alert.evaluate(window, step)):
            return step / 10
    return None


@pytest.mark.parametrize("baseline_kind", [rs.WithInterval, rs.Suite])
def test_a_rule_on_a_bound_keeps_its_level_and_its_power(baseline_kind):
    rng = np.random.default_rng(0)
    assert sum(first_firing(rng, 30, 1, baseline_kind) is not None for _ in range(10)) <= 1
    assert all(0 < first_firing(rng, 2, 1.3, baseline_kind) < 2 for _ in range(10))


def test_a_group_near_min_count_is_announced_only_when_half_of_its_rows_have_gone():
    heard, states = [], []
    alert = rs.Alert("mae>8", min_count=10, on_change=lambda change: heard.append(str(change)))
    for now, rows in enumerate([10, 9, 11, 5, 10, 4, 9, 10]):
        mae = rs.MAE()
        mae.update([1] * rows, [0] * rows)
        alert.evaluate(mae, now)
        states.append(alert.states[None] == "ok")
    assert states == [True, False, True, False, True, False, False, True]
    assert heard == ["mae>8: no data (too few rows)", "mae>8: ok (mae is 1)"]


def test_a_bucket_that_is_filling_is_no_news():
    days, alert, heard = rs.Timeline(rs.MAE(), "day"), rs.Alert("mae>8", min_count=10), []
    for hour in range(96):
        days.update(9 if hour < 72 else 1, 0, t=3600 * hour)
        heard += alert.evaluate(days, 3600 * hour)
    assert [(change.time // 3600, change.state) for change in heard] == [(9, "firing"), (81, "ok")]
