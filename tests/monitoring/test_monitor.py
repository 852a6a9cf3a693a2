"""What a monitor pairs, when a pair counts, and how each row is accounted for."""

import math
import os
import subprocess
import sys
import threading
import time
import tracemalloc
import uuid
from datetime import UTC, date, datetime, timedelta, tzinfo
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import runscore as rs

SECOND, MINUTE, HOUR = timedelta(seconds=1), timedelta(minutes=1), timedelta(hours=1)
START = 1_800_000_000


@pytest.fixture
def wall(monkeypatch):
    """Sets the wall clock, in seconds after START, of monitors made in the test."""
    now = [START]
    for clock in ("time_ns", "monotonic_ns"):
        monkeypatch.setattr(time, clock, lambda: now[0] * 10**9)
    return lambda seconds: now.__setitem__(0, START + seconds)


def counts(monitor):
    """The counts that are not zero, having checked that they add up."""
    stats = monitor.stats._asdict()
    assert stats.pop("logged") == sum(stats.values()) + stats["matched"]
    return {name: count for name, count in stats.items() if count}


def replay(metric=None, max_wait=10 * SECOND, **settings):
    return rs.Monitor(metric or rs.MBE(), max_wait, clock="event", **settings)


def pair(monitor, id, y_true, t=None, **extras):
    monitor.log_prediction(id, 0.0, t, **extras)
    monitor.log_label(id, y_true, t)


def test_pairs_in_either_order_with_the_predictions_key_and_weight():
    template = rs.GroupBy(rs.MAE())
    monitor = rs.Monitor(template, HOUR)
    monitor.log_prediction(0, 1.0, key=0, w=3)
    monitor.log_label(0, 3.0)
    monitor.log_label("", 7.0)
    monitor.log_prediction("", 1.0, key=0)
    pair(monitor, "c", 5)
    assert monitor.result() == {0: 3.0, None: 5.0}
    assert counts(monitor) == {"matched": 3}
    assert (monitor.count, template.count) == (3, 0)


@pytest.mark.parametrize("container", [list, np.array, pd.Series, pl.Series, pa.array])
def test_batches(container):
    monitor = replay(rs.GroupBy(rs.MAE(), ["city", "model"]))
    ids, keys = container([2**62, 2**62 + 1, 3]), (container(["a", "a", "b"]), "v1")
    monitor.log_prediction(
        ids, container([0.0] * 3), container([1, 2, 3]), keys, container([3, 1, 1])
    )
    monitor.log_label(container([3, 2**62 + 1, 2**62]), container([1.0, 6.0, 2.0]), t=4)
    assert monitor.result() == {("a", "v1"): 3.0, ("b", "v1"): 1.0}


@pytest.mark.parametrize(
    ("id", "same"),
    [
        (np.int64(7), 7),
        (7.0, 7),
        (np.str_("a"), "a"),
        (uuid.UUID(int=5), str(uuid.UUID(int=5))),
        (2**100, 2**100),
        (("shop", np.int8(1), date(2026, 1, 1)), ("shop", 1, date(2026, 1, 1))),
    ],
)
def test_ids_of_any_library(id, same):
    monitor = rs.Monitor(rs.MBE(), HOUR)
    monitor.log_prediction(id, np.float32(0.5))
    monitor = rs.loads(rs.dumps(monitor))
    monitor.log_label(same, Decimal("2"))
    assert monitor.result() == 1.5


def test_ids_with_equal_hashes_stay_apart():
    monitor = rs.Monitor(rs.MBE(), HOUR)
    monitor.log_prediction(-1, 0.0)
    monitor.log_label(-2, 1.0)
    assert counts(monitor) == {"pending": 2}


class Hostile:
    def __getattr__(self, name):
        raise RuntimeError("broken")

    def __repr__(self):
        raise RuntimeError("broken")


@pytest.mark.parametrize(
    "change",
    [
        *({"id": bad} for bad in (None, math.nan, "x" * 1001, 2**300, object(), ("x" * 600,) * 2)),
        *({"y_pred": bad} for bad in (None, math.nan, np.float32("inf"), "1", 1j, [1, 2], 10**400)),
        *({"t": bad} for bad in (math.nan, "today", 1e12, pd.NaT, [1, 2], True)),
        pytest.param({"t": datetime(2026, 1, 1, tzinfo=tzinfo())}, id="broken zone"),
        *({"w": bad} for bad in (-1, math.inf, "heavy")),
        *({"key": bad} for bad in (object(), "x" * 1001, {}, ([],))),
        *(
            pytest.param({name: Hostile()}, id=f"broken {name}")
            for name in ("id", "y_pred", "t", "key", "w")
        ),
    ],
)
def test_a_bad_value_is_counted_and_changes_nothing_else(change):
    monitor = replay(rs.GroupBy(rs.MBE()))
    monitor.log_label(1, 3.0, t=0)
    monitor.log_prediction(**{"id": 1, "y_pred": 1.0, "t": 1000, "key": "a"} | change)
    assert counts(monitor) == {"pending": 1, "invalid": 1}
    assert monitor.last_error
    monitor.log_prediction(1, 1.0, 1, "a")
    assert monitor.result() == {"a": 2.0}


def test_a_bad_row_of_a_batch_leaves_the_others():
    monitor = replay()
    monitor.log_prediction([1, 2, 3, None, 5], [0, "x", 0, 0, 0], t=[1, 1, "y", 1, 1])
    monitor.log_label(pa.array([1, 5, None]), np.ma.array([1, 2, 3], mask=[0, 1, 0]))
    assert counts(monitor) == {"matched": 1, "pending": 1, "invalid": 5}


@pytest.mark.parametrize(
    "change",
    [
        {"y_true": [1.0, 2.0]},
        {"y_true": 1.0},
        {"y_true": pd.Series([1.0, 2, 3], index=[2, 1, 0])},
        {"y_true": {1: 30.0, 2: 40.0, 3: 50.0}},
        {"y_true": {30.0, 40.0, 50.0}},
        {"t": np.ones((3, 2))},
        {"t": np.ones((2, 3))},
    ],
)
def test_a_batch_that_does_not_line_up_is_invalid_as_a_whole(change):
    monitor = replay()
    monitor.log_label(pd.Series([1, 2, 3]), **{"y_true": [1, 2, 3]} | change)
    assert counts(monitor) == {"invalid": 3}


def test_values_without_ids_are_counted_but_an_empty_batch_is_not():
    monitor, client = replay(), rs.MonitorClient("absent.sock")
    for each in (monitor, client):
        each.log_label([], [])
        each.log_label([], [1.0, 2.0])
    client.close(0)
    assert (counts(monitor), client.dropped) == ({"invalid": 1}, 1)


def test_a_dicts_keys_and_values_are_columns():
    monitor, labels = replay(), {1: 30.0, 2: 40.0}
    monitor.log_prediction([2, 1], [0, 0], w=[3, 1])
    monitor.log_label(labels.keys(), labels.values())
    assert monitor.result() == 37.5


RESET_WITHIN_A_ROW = """
import datetime, fractions, runscore as rs

class Key(fractions.Fraction):
    def __floor__(self):  # where another thread could take its turn
        monitor.reset()
        return 1

monitor = rs.Monitor(rs.GroupBy(rs.MAE(), ["a", "b"]), datetime.timedelta(hours=1))
monitor.log_prediction(1, 0.0, key=("a", Key(1)))
monitor.log_label(1, 2.0)
assert monitor.result() == {("a", 1): 2}
"""


def test_a_reset_while_a_row_is_checked_frees_nothing_in_use_and_keeps_the_row():
    poisoned = os.environ | {"PYTHONMALLOC": "debug"}
    subprocess.run([sys.executable, "-c", RESET_WITHIN_A_ROW], env=poisoned, check=True)


def test_a_monitor_that_was_never_initialised_refuses():
    monitor = rs.Monitor.__new__(rs.Monitor)
    for use in (lambda: monitor.log_label(1, 1.0), lambda: monitor.now):
        with pytest.raises(TypeError, match="__init__"):
            use()


@pytest.mark.parametrize("on_invalid", ["raise", "skip"])
def test_a_pair_that_the_metric_refuses_is_two_invalid_rows(on_invalid):
    monitor = replay(rs.MSLE(on_invalid=on_invalid))
    pair(monitor, 1, -5.0)
    pair(monitor, 2, 0.0)
    for each in (monitor, rs.loads(rs.dumps(monitor))):
        assert (counts(each), each.result()) == ({"matched": 1, "invalid": 2}, 0)


def test_groups_past_the_limit_are_invalid():
    monitor = replay(rs.GroupBy(rs.MAE(), max_groups=1))
    pair(monitor, 1, 1.0, key="a")
    pair(monitor, 2, 1.0, key="b")
    assert counts(monitor) == {"matched": 1, "invalid": 2}
    assert "max_groups" in monitor.last_error


def test_several_outputs_and_two_models():
    monitor = replay(rs.Compare(rs.PerOutput(rs.MAE(on_invalid="skip"))))
    reused = np.array([1.0, 2.0])
    monitor.log_prediction("a", reused, y_pred_b=[0, 0])
    reused[:] = 99
    monitor.log_label(["b", "c"], np.array([[1, math.nan], [1, 1]]))
    monitor = rs.loads(rs.dumps(monitor))
    monitor.log_label("a", (2, 9))
    monitor.log_prediction(["b"], [[4, 0]], y_pred_b=[[1, 0]])
    monitor.log_prediction("c", [1, 2, 3], y_pred_b=[1, 2, 3])
    monitor.log_prediction("d", [1, 2])
    columns = monitor.snapshot().to_columns()
    assert [columns[f"mae.{part}"][0] for part in ("a.0", "a.1", "b.0")] == [2, 7, 1]
    assert counts(monitor) == {"matched": 2, "invalid": 3}


def test_a_row_waits_for_exactly_max_wait():
    monitor = replay()
    monitor.log_prediction(["a", "b"], [0, 0], t=0)
    monitor.log_label("a", 1.0, t=10)
    monitor.log_label("b", 5.0, t=10.000001)
    assert (monitor.result(), counts(monitor)) == (1, {"matched": 1, "expired": 1, "pending": 1})


def test_times_at_the_ends_of_their_range():
    monitor = replay(max_wait=timedelta(days=100_000))
    monitor.log_prediction(1, 0.0, t=datetime(1678, 1, 1))
    monitor.log_label(1, 0.0, t=datetime(2261, 12, 31))
    assert counts(monitor) == {"expired": 1, "pending": 1}


def test_matched_ids_never_push_a_pending_row_out():
    monitor = replay(max_pending=2)
    monitor.log_prediction("slow", 0.0)
    for id in range(100):
        pair(monitor, id, 0.0)
    monitor.log_label("slow", 101.0)
    assert (monitor.result(), counts(monitor)) == (1, {"matched": 101})


@pytest.mark.parametrize(("on_repeat", "expected"), [("first", {"a": 9}), ("last", {"b": 8})])
def test_repeats(on_repeat, expected):
    monitor = replay(rs.GroupBy(rs.MBE()), on_repeat=on_repeat)
    monitor.log_prediction([1, 1], [1, 2], key=["a", "b"])
    monitor.log_label([1, 1], [10, 20])
    monitor.log_prediction(1, 3.0)
    assert (monitor.result(), counts(monitor)) == (expected, {"matched": 1, "duplicate": 3})


def test_counting_at_the_predictions_time_biases_recent_windows():
    rng = np.random.default_rng(0)
    ordered = np.arange(20_000) * 0.5
    minutes = rng.gamma(9, 40 / 9, len(ordered))
    times = np.r_[ordered, ordered + 60 * minutes]
    biases = {}
    for counted in ("label", "prediction"):
        monitor = replay(rs.TimeRolling(rs.MBE(), HOUR), 5 * HOUR, time=counted)
        for i in np.argsort(times)[: np.count_nonzero(times <= ordered[-1])].tolist():
            if i < len(ordered):
                monitor.log_prediction(i, 40.0, times[i])
            else:
                monitor.log_label(i - len(ordered), minutes[i - len(ordered)], times[i])
        biases[counted] = monitor.result()
    assert abs(biases["label"]) < 0.5
    assert biases["prediction"] < -7


@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
def test_pairs_fall_in_the_buckets_that_update_gives_them(unit):
    times = np.datetime64("2026-03-01", unit) + np.arange(300) * np.timedelta64(1, "ms")
    if unit != "ms":
        times = np.sort(np.r_[times, times - np.timedelta64(1, unit)])
    timeline = rs.Timeline(rs.MBE(), timedelta(milliseconds=1))
    monitor, ids = replay(timeline), np.arange(len(times))
    monitor.log_prediction(ids, ids * 0, times)
    monitor.log_label(ids, ids, times)
    assert monitor.result() == timeline(ids, ids * 0, t=times)


def test_on_the_wall_clock_reads_empty_the_window_and_expire_rows(wall):
    monitor = rs.Monitor(rs.GroupBy(rs.TimeRolling(rs.MAE(), MINUTE)), HOUR)
    pair(monitor, 1, 2.0, key="a")
    monitor.log_prediction(2, 0.0)
    wall(59)
    assert monitor.result() == {"a": 2}
    wall(61)
    assert math.isnan(monitor.snapshot().result()["a"])
    wall(3601)
    assert monitor.result() == {}
    assert counts(monitor) == {"matched": 1, "expired": 1}


def test_the_real_wall_clock():
    monitor = rs.Monitor(rs.Timeline(rs.MAE(), SECOND), HOUR)
    before = datetime.now(UTC).replace(microsecond=0)
    pair(monitor, 1, 2.0)
    assert before <= next(iter(monitor.result())) <= datetime.now(UTC)


def test_a_time_ahead_of_the_wall_clock_does_not_drag_the_window_along(wall):
    monitor = rs.Monitor(rs.TimeRolling(rs.MAE(), MINUTE), HOUR)
    pair(monitor, 1, 1.0)
    pair(monitor, 2, 2.0, t=START + 3600)
    pair(monitor, 3, 9.0, t=START + 3601)
    pair(monitor, 4, 3.0)
    assert (monitor.result(), counts(monitor)) == (2, {"matched": 3, "invalid": 2})


def test_on_the_event_clock_predictions_alone_move_the_window():
    monitor = replay(rs.TimeRolling(rs.MAE(), MINUTE))
    monitor.log_label(0, 1.0)
    assert (monitor.now, counts(monitor)) == (None, {"invalid": 1})
    pair(monitor, 1, 2.0, t=0)
    assert (monitor.now, monitor.result()) == (0, 2)
    monitor.log_prediction(2, 0.0, t=60)
    assert math.isnan(monitor.result())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"max_wait": 60}, "max_wait must be a timedelta"),
        ({"max_wait": timedelta(0)}, "max_wait must be from"),
        ({"max_pending": 0}, "max_pending must be from"),
        ({"clock": "sun"}, "clock must be 'wall' or 'event'"),
        ({"metric": rs.MAE}, "not the class"),
        ({"alerts": ["mae>1"]}, "Alert objects"),
        ({"alerts": [rs.Alert("rmse>1")]}, "has no 'rmse'"),
        ({"check_every": timedelta(0)}, "check_every must be from"),
        ({"on_match": 3}, "on_match must be a function"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        rs.Monitor(**{"metric": rs.MAE(), "max_wait": HOUR} | settings)


def test_on_match_sees_each_pair_and_may_fail(caplog):
    seen = []
    monitor = replay(rs.GroupBy(rs.MAE()), on_match=lambda match: [seen.append(match), 1 / 0])
    pair(monitor, "a", 2.0, t=5, key="k", w=3)
    assert seen == [("a", 2.0, 0.0, 5.0, "k", 3.0)]
    assert counts(monitor) == {"matched": 1}
    assert "ZeroDivisionError" in caplog.text


def test_alerts_notice_silence_with_no_call_at_all(wall, wait_for):
    changes = []
    alert = rs.Alert("mae>8", on_change=lambda change: [changes.append(change.state), 1 / 0])
    window = rs.TimeRolling(rs.MAE(), MINUTE)
    monitor = rs.Monitor(window, HOUR, alerts=[alert], check_every=SECOND / 200)
    pair(monitor, 1, 9.0)
    wait_for(lambda: changes == ["firing"])
    wall(61)
    wait_for(lambda: changes == ["firing", "no data"])


def test_the_thread_that_checks_alerts_ends_with_its_monitor(wait_for):
    timer = rs.Monitor(rs.MAE(), HOUR, alerts=[rs.Alert("mae>8")], check_every=SECOND / 200)._timer
    wait_for(lambda: not timer.is_alive())


def test_a_replay_checks_alerts_as_its_clock_moves():
    changes = []

    def read_back(change):
        changes.append((change.state, change.time, monitor.count))

    alert = rs.Alert("mae>8", min_count=3, on_change=read_back)
    monitor = replay(rs.TimeRolling(rs.MAE(), MINUTE), alerts=[alert])
    for id in range(3):
        pair(monitor, id, 9.0, t=0)
    pair(monitor, 3, 1.0, t=1000)
    assert changes == [("firing", 0, 3), ("no data", 1000, 0)]


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_the_child_of_a_fork_has_its_own_locks_and_alerts():
    fired = threading.Event()
    alert = rs.Alert("mae>8", on_change=lambda change: fired.set())
    monitor = rs.Monitor(rs.MAE(), HOUR, alerts=[alert], check_every=SECOND / 20)
    if not (child := os.fork()):
        try:
            pair(monitor, 1, 9.0)
            os._exit(0 if fired.wait(20) and monitor.copy().result() == 9 else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def test_a_row_is_logged_even_if_the_alerts_cannot_have_their_thread(wall, monkeypatch, caplog):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monitor = rs.Monitor(rs.MAE(), HOUR, alerts=[rs.Alert("mae>8")])
    monitor.make_locks()  # as in the child of a fork
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        pair(monitor, 1, 9.0)
    assert (counts(monitor), len(caplog.records)) == ({"matched": 1}, 1)
    wall(1)
    pair(monitor, 2, 9.0)
    assert monitor._timer.is_alive()


@pytest.mark.parametrize("outputs", [False, True], ids=["compiled path", "Python path"])
def test_threads_lose_no_pair_and_every_saved_state_agrees_with_itself(outputs):
    monitor = rs.Monitor(rs.PerOutput(rs.MBE()) if outputs else rs.MBE(), HOUR)
    n = 300 if outputs else 10_000

    def work(log, value, first):
        for id in range(first, first + n):
            log(id, value)

    threads = [
        threading.Thread(target=work, args=(log, value, first))
        for log, value in [(monitor.log_prediction, 1.0), (monitor.log_label, 3.0)]
        for first in range(0, 4 * n, n)
    ]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        for thread in threads:
            thread.start()
        while any(thread.is_alive() for thread in threads):
            copy = monitor.copy()
            assert counts(copy).get("matched", 0) == copy.count
    finally:
        sys.setswitchinterval(interval)
    assert (monitor.result(), counts(monitor)) == (2, {"matched": 4 * n})


def test_memory_is_bounded_whatever_the_ids_keys_and_order():
    monitor, sizes = replay(rs.GroupBy(rs.MAE()), HOUR, max_pending=1000), []
    tracemalloc.start()
    try:
        for id in range(60_000):
            monitor.log_prediction(f"id {id}", 1.0, t=id * 7919 % 3000, key=f"key {id}")
            if id % 20_000 == 19_999:
                sizes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert sizes[-1] < 1.05 * sizes[0]
    assert 900 < counts(monitor)["pending"] <= 1000
