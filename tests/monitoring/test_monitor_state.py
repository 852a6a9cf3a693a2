"""Monitors that are merged, copied, saved and loaded."""

import copy
import itertools
import json
import pickle
from datetime import date, timedelta
from pathlib import Path

import pytest

import runscore as rs

STORED = Path(__file__).with_name("monitor-format-1.json")
MINUTE = timedelta(minutes=1)


def replay(metric=None, **settings):
    return rs.Monitor(metric or rs.MBE(), **{"max_wait": MINUTE, "clock": "event"} | settings)


def test_a_file_of_format_1_still_loads_and_joins():
    monitor = rs.load(STORED)
    assert monitor.stats == (6, 1, 2, 0, 0, 1, 1, 0)
    monitor.log_label("waiting", 10.0)
    monitor.log_prediction(("shop", date(2026, 1, 1)), 1.0, key="Rome")
    monitor.log_label("done", 100.0)
    assert monitor.result() == {"Oslo": 5.0, "Rome": 6.0}
    assert monitor.stats == (9, 3, 0, 0, 0, 2, 1, 0)


def test_a_save_after_any_row_loads():
    monitor = replay(max_pending=3)
    for id in range(9):
        for log in (monitor.log_prediction, monitor.log_label):
            log(id, 1.0, t=id)
            saved = rs.dumps(monitor)
            assert rs.dumps(rs.loads(saved)) == saved


def test_a_save_with_more_matched_ids_than_max_pending_loads_and_forgets_the_oldest():
    monitor = replay()
    for id in range(4):
        monitor.log_prediction(id, 1.0, t=id)
        monitor.log_label(id, 3.0, t=id)
    saved = json.loads(rs.dumps(monitor))
    saved["monitor"]["max_pending"] = 3
    assert json.loads(rs.dumps(rs.loads(json.dumps(saved))))["matched"]["id"] == [1, 2, 3]


def test_a_merge_joins_the_pending_rows_of_all_sides_in_any_order():
    parts = [replay(rs.GroupBy(rs.MBE())) for _ in range(3)]
    parts[0].log_prediction([1, 2], [1, 1], t=0, key="a", w=[3, 1])
    parts[1].log_label([1, 3], [3, 5], t=50)
    parts[2].log_label([2, 4], [7, 7], t=60)
    parts[2].log_prediction(3, 0.0, t=10, key="b")
    before = list(map(rs.dumps, parts))
    for order in itertools.permutations(parts):
        merged = rs.merge(order)
        assert merged.result() == {"a": 3, "b": 5}
        assert merged.stats == (7, 3, 1, 0, 0, 0, 0, 0)
    assert list(map(rs.dumps, parts)) == before


def test_a_merge_joins_before_it_expires_or_evicts():
    a, b = replay(max_pending=2), replay(max_pending=2)
    a.log_prediction([1, 2], [0, 0], t=0)
    b.log_label([1, 3], [4, 0], t=[50, 100])
    assert a.merge(b).result() == 4
    assert a.stats == (4, 1, 1, 1, 0, 0, 0, 0)


@pytest.mark.parametrize(("on_repeat", "expected"), [("first", 9), ("last", 8)])
def test_repeats_across_a_merge_go_by_time(on_repeat, expected):
    a, b = replay(on_repeat=on_repeat), replay(on_repeat=on_repeat)
    a.log_prediction([1, 2], [1, 0], t=1)
    a.log_label(2, expected)
    b.log_prediction([1, 2], [2, 99], t=2)
    for merged in (rs.merge([a, b]), rs.merge([b, a])):
        merged.log_label(1, 10)
        assert (merged.result(), merged.stats.duplicate) == (expected, 2)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (replay(max_wait=2 * MINUTE), "max_wait is"),
        (replay(clock="wall"), "clock is 'event' in one and 'wall' in the other"),
        (replay(rs.MAE()), "MBE is not MAE"),
        (rs.MBE(), "cannot merge MBE into a Monitor"),
    ],
)
def test_a_refused_merge_names_the_difference(other, message):
    with pytest.raises((TypeError, ValueError), match=message):
        replay().merge(other)


def test_a_pair_that_both_monitors_made_is_refused():
    a, b = replay(), replay()
    for monitor in a, b:
        monitor.log_prediction("order", 1.0, t=0)
        monitor.log_label("order", 3.0)
    before = rs.dumps(a)
    for other in b, a, a.copy():
        with pytest.raises(ValueError, match="both have scored the id 'order'"):
            a.merge(other)
    assert rs.dumps(a) == before


@pytest.mark.parametrize(("model", "t"), [("v2", 0), ("v1", 1000)], ids=["model", "time"])
def test_an_id_that_both_monitors_scored_merges_if_the_predictions_differ(model, t):
    a, b = replay(), replay()
    for monitor, own, time in (a, "v1", 0), (b, model, t):
        monitor.log_prediction("order", 1.0, time, model=own)
        monitor.log_label("order", 3.0)
    assert a.merge(b).count == 2


def test_a_merge_past_the_limit_of_groups_changes_nothing():
    a, b = (replay(rs.GroupBy(rs.MAE(), max_groups=1)) for _ in "ab")
    for monitor, key in [(a, "a"), (b, "b")]:
        monitor.log_prediction([key, 0], [0, 0], key=key)
        monitor.log_label(key, 1)
    before = rs.dumps(a)
    with pytest.raises(ValueError, match="max_groups"):
        a.merge(b)
    assert rs.dumps(a) == before


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))]
)
def test_copies_share_nothing(duplicate):
    monitor = replay(rs.Compare(rs.MAE()), alerts=[rs.Alert("mae.a>1", on_change=lambda _: None)])
    monitor.log_prediction(1, 1.0, y_pred_b=2.0)
    other = duplicate(monitor)
    other.log_label(1, 5.0)
    assert (other.result().a, other.result().b) == (4, 3)
    assert not any(alert.on_change for alert in other.alerts)
    assert monitor.stats.pending == 1
    monitor.reset()
    assert monitor.stats.logged == 0


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        ("version", 3, "upgrade runscore"),
        ("monitor.clock", "sun", "clock must be"),
        ("monitor.max_pending", 0, "max_pending must be"),
        ("stats.logged", 7, "do not add up"),
        ("now", 2**63, "'now' must be"),
        ("predictions.id", ["done"], "an id comes twice"),
        ("predictions.id", [None], "an id is missing"),
        ("predictions.id", ["x" * 1001], "too long"),
        ("predictions.y_pred", ["nan"], "must be finite"),
        ("predictions.w", [-1], "not negative"),
        ("predictions.key", [], "list of 1 keys"),
        ("labels.t", [], "list of 1 numbers"),
        ("labels", {"id": [], "t": [], "y_true": []}, "'pending' must count"),
    ],
)
def test_an_impossible_state_is_refused_with_the_reason(place, value, message):
    document = part = json.loads(STORED.read_text())
    *outer, name = place.split(".")
    for step in outer:
        part = part[step]
    part[name] = value
    with pytest.raises(rs.StateError, match=message):
        rs.loads(json.dumps(document))


def variations(value):
    yield from [None, True, -1, 2**70, 0.5, "x", [], [[]], {}, {"date": 1}]
    if isinstance(value, dict):
        for name in value.keys() - {"metric"}:
            yield from (value | {name: each} for each in variations(value[name]))
    elif isinstance(value, list) and value:
        yield from ([each, *value[1:]] for each in variations(value[0]))


def test_any_damage_gives_a_state_error_or_a_monitor_that_adds_up():
    vectors = replay(rs.PerOutput(rs.MAE()))
    vectors.log_prediction(1, [1, 2], t=0)
    models = replay(rs.GroupBy(rs.MAE(), "model"), alerts=[rs.Alert("mae>1")])
    models.log_prediction([1, 2], [1, 2], t=0, model="v1")
    models.log_label(1, 3.0)
    for text in (STORED.read_text(), rs.dumps(vectors), rs.dumps(models)):
        for document in variations(json.loads(text)):
            try:
                stats = rs.loads(json.dumps(document)).stats
            except rs.StateError:
                continue
            assert stats.logged == stats.matched + sum(stats[1:])
