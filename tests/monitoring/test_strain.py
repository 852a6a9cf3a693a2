"""A monitor under overload, with wrong clocks, and on a stream without end."""

import time
from datetime import timedelta

import numpy as np
import pytest

import runscore as rs

SECOND, MINUTE, HOUR, DAY = (timedelta(seconds=n) for n in (1, 60, 3600, 86_400))
START, YEAR = 1_700_000_000, 365 * 86_400


def play(monitor, targets, delays, restart_at=None):
    """A prediction of 1 each second, and its label after its delay."""
    n = len(targets)
    times = np.r_[np.arange(n), np.arange(n) + delays]
    for step, i in enumerate(np.argsort(times, kind="stable").tolist()):
        if times[i] > n:
            break
        if i < n:
            monitor.log_prediction(f"order-{i}", 1.0, times[i])
        else:
            monitor.log_label(f"order-{i - n}", targets[i - n], times[i])
        if step == restart_at:
            monitor = rs.loads(rs.dumps(monitor))
    return monitor


@pytest.mark.parametrize(("waiting", "share"), [(1230, 0.8), (2400, 0.4), (12_000, 0.07)])
def test_overload_keeps_a_fair_sample(waiting, share, caplog):
    targets = np.random.default_rng(0).gamma(9, 1 / 9, 160_000)
    window = rs.TimeRolling(rs.MBE(), 100_000 * SECOND)
    monitor = rs.Monitor(window, 4 * waiting * SECOND, 1200, clock="event")
    monitor = play(monitor, targets, waiting * targets, restart_at=200_000)
    stats = monitor.stats
    assert stats.logged == stats.matched + sum(stats[1:])
    assert share < monitor.count / 100_000 < 1
    assert abs(monitor.result()) < 3 * targets.std() / monitor.count**0.5
    assert (monitor.sampled < 1, monitor.lost) == (True, stats.evicted)
    assert "fair sample" in caplog.text


def test_the_sample_grows_back_without_favouring_quick_labels():
    monitor = rs.Monitor(rs.Timeline(rs.MBE(), 100 * SECOND), 1000 * SECOND, 1000, clock="event")
    monitor.log_prediction(range(20_000), np.ones(20_000), t=0)
    targets = np.tile([0.0, 2.0], 3000)
    play(monitor, targets, 400 * targets)
    columns = monitor.snapshot().to_columns()
    assert (monitor.sampled, columns["count"][-2]) == (1, 100)
    assert np.abs(columns["mbe"][10:-1] * columns["count"][10:-1] ** 0.5).max() < 3.5


def test_the_default_limit_follows_memory(monkeypatch):
    monkeypatch.setenv("RUNSCORE_MAX_GB", "0.004")
    held = []
    for length in (10, 900):
        monitor = rs.Monitor(rs.MAE(), HOUR)
        monitor.log_prediction([f"{i:0{length}}" for i in range(30_000)], np.ones(30_000))
        held.append(monitor.stats.pending)
    assert 12_000 < held[0] < 20_000
    assert 2000 < held[1] < 3300


def stream(monitor, ids, start=START):
    for id in ids:
        monitor.log_prediction(id, 0.0, start + id)
        monitor.log_label(id, 1.0, start + id)


def replay(max_wait=HOUR):
    return rs.Monitor(rs.TimeRolling(rs.MAE(), 10 * MINUTE), max_wait, clock="event")


@pytest.mark.parametrize("restarts", [False, True])
def test_one_row_a_year_ahead_is_one_invalid_row(restarts):
    monitor = replay()
    stream(monitor, range(100))
    monitor.log_prediction("wrong", 0.0, START + YEAR)
    monitor = rs.loads(rs.dumps(monitor)) if restarts else monitor
    stream(monitor, range(100, 10_000))
    assert monitor.stats == (20_001, 10_000, 0, 0, 0, 0, 1, 0)
    assert (monitor.now, monitor.result()) == (START + 9999, 1)


def test_a_row_ahead_by_less_than_max_wait_counts_but_leaves_the_window_alone():
    monitor = replay(DAY)
    stream(monitor, range(100))
    monitor.log_prediction("early", 0.0, START + 99)
    monitor.log_label("early", 1.0, START + 40_000)
    stream(monitor, range(100, 200))
    assert (monitor.count, monitor.stats.matched) == (201, 201)


def test_real_gaps_are_crossed_and_a_sparse_stream_is_not_held_up():
    monitor = replay()
    stream(monitor, range(100))
    stream(monitor, range(100, 200), START + YEAR)
    assert (monitor.stats.matched, monitor.count) == (200, 100)
    monitor = replay()
    for day in range(50):
        stream(monitor, [day], START + day * 86_400)
        assert monitor.stats.matched == day + 1


@pytest.mark.parametrize(("before", "wrong"), [(0, 1), (100, 15)])
def test_a_leap_that_was_believed_is_undone(before, wrong):
    monitor = replay()
    stream(monitor, range(before))
    stream(monitor, range(-wrong, 0), START + YEAR)
    stream(monitor, range(before, 1000))
    assert (monitor.stats.matched, monitor.stats.expired) == (1000 + wrong, 0)
    assert (monitor.now, monitor.count > 580) == (START + 999, True)


@pytest.mark.parametrize("restarts", [False, True])
def test_a_leap_that_was_believed_costs_no_waiting_row_and_leaves_no_bucket(restarts):
    monitor = rs.Monitor(rs.GroupBy(rs.Timeline(rs.MAE(), MINUTE)), HOUR, clock="event")
    stream(monitor, range(100))
    monitor.log_prediction("waiting", 0.0, START + 99)
    stream(monitor, range(-15, 0), START + YEAR)
    if restarts:
        saved = rs.dumps(monitor)
        monitor = rs.loads(saved)
        assert rs.dumps(monitor) == saved
    stream(monitor, range(100, 200))
    monitor.log_label("waiting", 1.0, START + 200)
    assert (monitor.stats, monitor.count) == ((432, 216, 0, 0, 0, 0, 0, 0), 216)
    assert max(monitor.result()[None]).timestamp() <= START + 200


def test_rows_from_before_a_real_gap_expire_once_the_clock_has_run_on():
    monitor = replay()
    stream(monitor, range(100))
    monitor.log_prediction(["old", "older"], [0.0, 0.0], START + 99)
    stream(monitor, range(100, 200), START + YEAR)
    monitor.log_label("old", 1.0)
    assert monitor.stats.matched == 200
    stream(monitor, range(200, 4000), START + YEAR)
    assert (monitor.stats.expired, monitor.stats.pending) == (3, 0)


@pytest.fixture
def clocks(monkeypatch):
    """The seconds that have passed, and by how many the wall clock is wrong."""
    state = {"passed": 1, "error": 0}
    monkeypatch.setattr(time, "time_ns", lambda: (START + sum(state.values())) * 10**9)
    monkeypatch.setattr(time, "monotonic_ns", lambda: state["passed"] * 10**9)
    return state


@pytest.mark.parametrize(("lasts", "count"), [(0, 2), (60, 1)])
def test_a_jump_of_the_hosts_clock_has_no_lasting_effect(clocks, lasts, count):
    monitor = rs.Monitor(rs.TimeRolling(rs.MAE(), HOUR), 2 * DAY)
    monitor.log_prediction([1, 2], [0, 0])
    monitor.log_label(1, 1.0)
    for clocks["error"] in (86_400, 0):
        monitor.result()
        clocks["passed"] += lasts
        monitor.result()
    monitor.log_label(2, 1.0)
    assert (monitor.count, monitor.snapshot().late) == (count, 0)


def test_a_lasting_jump_of_the_hosts_clock_costs_no_waiting_row_and_leaves_no_bucket(clocks):
    monitor = rs.Monitor(rs.Timeline(rs.MAE(), HOUR), HOUR)
    monitor.log_prediction("waiting", 0)
    for clocks["error"] in (YEAR, 0):
        monitor.result()
        clocks["passed"] += 60
        monitor.log_prediction(clocks["error"], 0)
        monitor.log_label(clocks["error"], 1)
    monitor.log_label("waiting", 4)
    assert list(monitor.result().values()) == [2]


def test_a_label_from_the_future_does_not_blind_a_timelines_alert(clocks):
    alert = rs.Alert("mae>8")
    monitor = rs.Monitor(rs.Timeline(rs.MAE(), HOUR), DAY, alerts=[alert])
    monitor.log_prediction([1, 2], [0, 0])
    monitor.log_label([1, 2], [0, 100], t=[START + 7200, START])
    monitor.check_alerts()
    assert alert.states == {None: "firing"}


def test_labels_that_queued_up_while_the_state_lay_on_disk_match(clocks):
    monitor = rs.Monitor(rs.MAE(), HOUR)
    monitor.log_prediction([1, 2, 3], [0, 0, 0])
    saved = rs.dumps(monitor)
    clocks["passed"] += 86_400
    monitor = rs.loads(rs.dumps(rs.loads(saved)))
    monitor.log_prediction(4, 0.0, START + 9000)
    monitor.log_label([1, 2, 4], [1, 1, 1], t=[START + 60, START + 5000, START + 9060])
    assert monitor.stats.matched == 2
    clocks["passed"] += 3601
    assert monitor.stats.pending == 0


@pytest.mark.parametrize("way", ["rows", "batches", "restarts"])
def test_long_empty_groups_are_forgotten(way):
    visitors = rs.GroupBy(rs.TimeRolling(rs.MAE(), HOUR), max_groups=140)
    for hour in range(40):
        keys = ["steady", *(f"{hour} {i}" for i in range(10))]
        if way == "rows":
            for key in keys:
                visitors.update(hour, 0, t=3600 * hour, key=key)
        else:
            visitors.update([hour] * 11, [0] * 11, t=3600 * hour, key=keys)
        visitors = rs.loads(rs.dumps(visitors)) if way == "restarts" else visitors
    assert (len(visitors), "29 0" in visitors, "28 0" in visitors) == (111, True, False)
    assert (visitors.result()["steady"], visitors.count) == (39, 11)
    visitors.advance(3600 * 60)
    assert not len(visitors)


def test_groups_can_be_kept_for_good():
    kept = rs.GroupBy(rs.TimeRolling(rs.MAE(), HOUR), forget_after=None)
    kept.update([1, 1], [0, 0], t=[0, YEAR], key=["a", "b"])
    assert list(kept) == ["a", "b"]


def test_a_timeline_has_a_retention():
    history = rs.GroupBy(rs.Timeline(rs.MAE(), HOUR))
    monitor = rs.Monitor(history, HOUR, clock="event", retention=DAY)
    for hour in range(200):
        monitor.log_prediction(hour, 0.0, 3600 * hour, key=hour // 10)
        monitor.log_label(hour, hour, 3600 * hour)
    kept = monitor.snapshot().to_columns()["mae"].tolist()
    assert kept == list(range(200 - len(kept), 200))
    assert (25 <= len(kept) <= 27, len(monitor.snapshot())) == (True, 3)


@pytest.mark.parametrize("before", [0, 1, 2, 5, 9])
@pytest.mark.parametrize("log", [rs.Monitor.log_prediction, rs.Monitor.log_label])
def test_a_row_a_year_ahead_near_the_start_is_one_invalid_row(before, log):
    monitor = replay()
    stream(monitor, range(before))
    log(monitor, "wrong", 0.0, START + YEAR)
    monitor = rs.loads(rs.dumps(monitor))
    stream(monitor, range(before, 100))
    assert (monitor.stats, monitor.count) == ((201, 100, 0, 0, 0, 0, 1, 0), 100)


def test_a_second_row_from_long_ago_costs_no_pair():
    monitor = replay()
    monitor.log_prediction("first", 0.0, START)
    monitor.log_prediction("wrong", 0.0, START - YEAR)
    monitor.log_label("first", 1.0, START)
    stream(monitor, range(20))
    assert (monitor.stats, monitor.count) == ((43, 21, 1, 0, 0, 0, 0, 0), 21)
    monitor.finish()
    assert monitor.stats.expired == 1


def test_a_yearly_stream_is_not_held_up():
    monitor = replay()
    for year in range(15):
        stream(monitor, [year], START + (year - 15) * YEAR)
        assert monitor.stats.matched == year + 1


@pytest.mark.parametrize(("before", "wrong"), [(0, 1), (500, 6)])
def test_a_bucket_in_the_future_hides_nothing_from_alerts_or_prometheus(before, wrong):
    from runscore.prometheus import Collector

    alert = rs.Alert("mae>8")
    monitor = rs.Monitor(rs.Timeline(rs.MAE(), MINUTE), HOUR, clock="event", alerts=[alert])
    stream(monitor, range(before))
    stream(monitor, range(-wrong, 0), START + YEAR)
    stream(monitor, range(before, 600))
    monitor.log_prediction("bad", 0.0, START + 700)
    monitor.log_label("bad", 49.0, START + 700)
    monitor.check_alerts()
    assert alert.states == {None: "firing"}
    series = {each.name: each.samples for each in Collector(monitor).collect()}
    assert [sample.value for sample in series["runscore_mae"]] == [49]


def test_an_alert_on_a_count_clears_after_the_clock_has_gone_back():
    alert = rs.Alert("expired>0")
    for count, now in [(0, 0), (0, YEAR), (5, 1), (5, 20), (5, 40)]:
        alert.evaluate_count(count, 10, now)
    assert alert.states == {None: "ok"}


@pytest.mark.parametrize("retention", [None, DAY])
def test_a_leap_that_was_believed_deletes_no_history(retention):
    monitor = rs.Monitor(rs.Timeline(rs.MAE(), MINUTE), HOUR, clock="event", retention=retention)
    stream(monitor, range(500))
    monitor = rs.loads(rs.dumps(monitor))
    stream(monitor, range(-20, 0), START + YEAR)
    stream(monitor, range(500, 1000))
    assert monitor.count == monitor.stats.matched >= 1000


def test_by_default_a_timeline_keeps_ten_thousand_buckets_with_rows():
    monitor = rs.Monitor(rs.Timeline(rs.MAE(), SECOND), HOUR, clock="event")
    stream(monitor, range(0, 24_000, 2))
    assert 10_000 <= monitor.count <= 10_625
