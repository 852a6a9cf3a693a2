"""Explanations of states, against the rows that went into them."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial

import numpy as np
import pytest

import runscore as rs
from runscore.expressions import e as error
from runscore.expressions import mean, quantile, variance
from runscore.metrics.catalogue import CATALOGUE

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


@pytest.mark.parametrize("metric", [rs.R2(), rs.ExplainedVariance(), rs.Pearson()])
def test_the_spread_of_targets_does_not_hide_an_easy_segment(metric):
    y, e, city, _, days = trips(3)
    e[city == "c0"] *= np.where(days[city == "c0"] >= 25, 0.3, 0.1)
    history = rs.GroupBy(rs.Timeline(metric, "day"), "city")
    history.update(y, y - e, key=city, t=days * DAY)
    why = rs.explain(history)
    (first,) = (segment for segment in why.segments if segment.significant)
    assert (first.where, why.since) == ({"city": "c0"}, day(25))
    is_late = (city == "c0") & (days >= 25)
    assert first.after == pytest.approx(metric(y[is_late], (y - e)[is_late]))


def test_errors_that_grow_with_the_targets_are_no_change_of_r2():
    _, _, city, _, days = trips(3)
    scale = np.where(days >= 25, 2, 1)
    y, e = np.random.default_rng(0).normal(0, [10 * scale, scale])
    history = rs.GroupBy(rs.Timeline(rs.R2(), "day"), "city")
    history.update(y, y - e, key=city, t=days * DAY)
    assert rs.explain(history).significant is False


@pytest.mark.parametrize("seed", range(4))
def test_groups_of_a_few_skewed_rows_raise_no_alarm(seed):
    rng = np.random.default_rng(seed)
    user, y = rng.integers(2000, size=12_000), rng.lognormal(2, 0.8, 12_000)
    history = rs.GroupBy(rs.Timeline(rs.RMSE(), "day"), "user")
    days = rng.integers(40, size=12_000)
    history.update(y, y * rng.lognormal(0, 0.2, 12_000), key=user, t=days * DAY)
    assert rs.explain(history).significant is False


def test_new_groups_are_not_called_a_move_of_traffic():
    old, new = rs.GroupBy(rs.MAE(), "user"), rs.GroupBy(rs.MAE(), "user")
    old.update([1, 1], [0, 0], key=["a", "b"])
    new.update([1, 5], [0, 0], key=["a", "c"])
    assert "New groups and moves of traffic account for +2," in str(rs.explain(old, new))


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


def by_city(template, y, e, city, **others):
    groups = rs.GroupBy(template, "city")
    groups.update(y, y - e, key=city, **others)
    return groups


def test_means_are_split_as_by_hand():
    old = by_city(rs.MAE(), np.zeros(4), np.array([1, 1, 3, 7]), ["Oslo", "Oslo", "Rome", "Kyiv"])
    new = by_city(rs.MAE(), np.zeros(4), np.array([1, 5, 5, 9]), ["Oslo", "Rome", "Rome", "Lima"])
    why = rs.explain(old, new)
    assert (why.before, why.after, why.change, why.mix, why.within) == (3, 5, 2, 1, 1)
    assert (why.new, why.vanished, why.significant, why.since) == (("Lima",), ("Kyiv",), None, None)
    (rome,) = why.segments
    assert (rome.where, rome.before, rome.after, rome.effect) == ({"city": "Rome"}, 3, 5, 1)
    assert (rome.significant, rome.share, rome.count) == (None, 0.5, 2)
    moves = {move.label: (move.before, move.after, move.effect) for move in why.traffic}
    assert moves["city Lima"] == (0, 0.25, 1.5)
    assert moves["city Kyiv"] == (0.25, 0, pytest.approx(5 / 3 - 3))
    assert "may be noise" in why.sentences[-1]


class Skew(rs.Metric):
    def formula(self):
        return mean(error**3) / variance(error) ** 1.5 + quantile(error, 0.3)


def all_metrics():
    for kind in [*CATALOGUE.values(), Skew]:
        with suppress(TypeError):  # it needs a setting
            if kind().blueprint.schema.inputs == ("y_true", "y_pred"):
                yield kind()


@pytest.mark.parametrize("metric", list(all_metrics()), ids=lambda metric: type(metric).__name__)
def test_any_metric_is_split_as_reweighted_rows_are(metric):
    rng = np.random.default_rng(0)
    # Each city keeps its number of rows, which some formulas use, and changes its weight.
    city = np.tile(CITIES[:4].repeat(50), 2)
    y, w, is_new = rng.uniform(20, 60, 400), rng.uniform(0.5, 2, 400), np.arange(400) >= 200
    e = rng.uniform(-1, 3, 400) * np.where(is_new & (city == "c2"), 5, 1)
    w[is_new & (city == "c0")] *= 3
    states = [by_city(metric, y[s], e[s], city[s], w=w[s]) for s in (~is_new, is_new)]
    why = rs.explain(*states)
    ratios = {c: w[is_new & (city == c)].sum() / w[~is_new & (city == c)].sum() for c in set(city)}
    expected = w * ~is_new * [ratios[each] for each in city]

    def value(weights):
        return metric(y, y - e, w=weights)

    close = partial(pytest.approx, abs=1e-11, rel=1e-11)
    assert (why.before, why.after) == close((value(w * ~is_new), value(w * is_new)))
    assert why.mix == close(value(expected) - why.before)
    assert why.change == why.mix + why.within == close(why.after - why.before)
    for segment in why.segments:
        held = np.isin(city, segment.keys)
        assert segment.after == close(value(w * is_new * held))
        assert segment.effect == close(why.after - value(np.where(held, expected, w * is_new)))
    if metric.better == "lower" and not isinstance(metric, Skew):
        assert why.segments[0].where == {"city": "c2"}


@pytest.mark.parametrize(
    "template",
    [
        rs.MedianAE(),
        rs.MaxError(),
        rs.WithInterval(rs.Suite(rs.RMSE(), rs.MedianAE())),
        rs.Timeline(rs.WithInterval(rs.MAE()), "week"),
        rs.TimeRolling(rs.MAE(), timedelta(days=90)),
        rs.Decayed(rs.MAE(), timedelta(days=9)),
    ],
    ids=repr,
)
def test_two_states_of_any_window(template):
    states = []
    for seed, factor in enumerate([1, 4]):
        y, e, city, _, days = trips(seed)
        days[city == "c3"] //= 2  # so that its decay has another scale
        times = {"t": days * DAY} if template.blueprint.schema.timed else {}
        states.append(by_city(template, y, e * np.where(city == "c5", factor, 1), city, **times))
    stored = list(map(rs.dumps, states))
    why, totals = rs.explain(*states), [state.total() for state in states]
    totals = [each.total() if isinstance(each, rs.Timeline) else each for each in totals]
    values = [each.to_columns()[why.metric].item() for each in totals]
    assert [why.before, why.after] == pytest.approx(values, rel=1e-12)
    assert why.segments[0].where == {"city": "c5"}
    has_slices = isinstance(template, rs.WithInterval | rs.Timeline | rs.TimeRolling)
    assert why.segments[0].significant is (True if has_slices else None)
    assert list(map(rs.dumps, states)) == stored


@pytest.mark.parametrize("average", [None, "uniform", "variance", (1, 3)])
def test_outputs(average):
    states = []
    for seed, factor in enumerate([1, 3]):
        y, e, city, _, _ = trips(seed)
        e = np.c_[e, e * np.where(city == "c5", factor, 1)]
        states.append(by_city(rs.PerOutput(rs.RMSE(), average), np.c_[y, 2 * y], e, city))
    why = rs.explain(*states, metric=None if average else "rmse.1")
    assert why.after == pytest.approx(np.ravel(states[1].total().result())[-1], rel=1e-12)
    assert why.segments[0].where == {"city": "c5"}


@pytest.mark.parametrize(
    ("factors", "causes"),
    [
        (lambda city, device: 1 + (city == "c4"), [{"city": "c4"}]),
        (lambda city, device: 1 + (device == "web"), [{"device": "web"}]),
        (lambda city, device: 1.5, [{}]),
        (lambda city, device: 1.3 + 4 * (city == "c4"), [{"city": "c4"}, {}]),
        (
            lambda city, device: 1 + (city == "c9") + (city == "c1"),
            [{"city": "c9"}, {"city": "c1"}],
        ),
        (lambda city, device: 1 + (device != "web"), [{"device": "app"}, {"device": "ios"}]),
        (lambda city, device: 1.5 - (city == "c4"), [{"city": "c4"}, {}]),
    ],
)
def test_each_cause_has_its_simplest_name_once(factors, causes):
    states = []
    for seed in range(2):
        y, e, city, device, _ = trips(seed, rows=100_000)
        states.append(rs.GroupBy(rs.WithInterval(rs.MAE()), ["city", "device"]))
        states[-1].update(y, y - e * (factors(city, device) if seed else 1), key=(city, device))
    found = [segment.where for segment in rs.explain(*states).segments if segment.significant]
    assert sorted(found, key=str) == sorted(causes, key=str)
    assert found[-1:] == [{}] or {} not in causes


def test_traffic_within_a_segment_is_not_its_own_change():
    states = []
    for seed in range(2):
        y, e, city, device, _ = trips(seed)
        device[(city == "c2") & bool(seed)] = "web"
        states.append(rs.GroupBy(rs.WithInterval(rs.MAE()), ["city", "device"]))
        states[-1].update(y, y - e * np.where(device == "web", 9, 1), key=(city, device))
    why = rs.explain(*states)
    assert why.significant is False
    assert why.traffic[0].where == {"city": "c2", "device": "web"}
    assert rs.explain(*states, features="city").segments[0].significant


def test_each_segment_has_its_own_date():
    y, e, city, _, days = trips(3)
    e *= np.where((city == "c7") & (days >= 30), 3, 1) * np.where(
        (city == "c2") & (days >= 12), 2, 1
    )
    why = rs.explain(by_city(rs.Timeline(rs.MAE(), "day"), y, e, city, t=days * DAY))
    assert {s.label: s.since for s in why.segments if s.significant} == {
        "city c7": day(30),
        "city c2": day(12),
    }


def test_a_steady_timeline_has_no_date_and_a_move_of_traffic_has():
    y, e, city, _, days = trips(4)
    why = rs.explain(by_city(rs.Timeline(rs.MAE(), "day"), y, e, city, t=days * DAY))
    assert (why.since, why.split, why.significant) == (None, day(20), False)
    kept = (days < 29) | np.isin(city, CITIES[:4])
    rows = y[kept], e[kept], city[kept]
    why = rs.explain(by_city(rs.Timeline(rs.MAE(), "day"), *rows, t=days[kept] * DAY))
    assert (why.since, why.significant, len(why.vanished)) == (day(29), False, 8)


@pytest.mark.parametrize("length", [2, 3, 6])
def test_a_short_timeline_needs_intervals(length):
    y, e, city, _, days = trips(5, length)
    e[(city == "c3") & (days == length - 1)] *= 3
    why = rs.explain(
        by_city(rs.Timeline(rs.WithInterval(rs.MAE()), "day"), y, e, city, t=days * DAY)
    )
    assert (why.since, why.segments[0].where) == (day(length - 1), {"city": "c3"})
    why = rs.explain(by_city(rs.Timeline(rs.MAE(), "day"), y, e, city, t=days * DAY))
    assert length > 4 or (why.significant, why.segments[0].where) == (None, {"city": "c3"})


def test_a_timeline_without_groups_and_one_model_of_several():
    y, e, _, _, days = trips(6)
    race = rs.Timeline(rs.Leaderboard(rs.MAE(), ["x", "y", "z"]), "day")
    race.update(y, {"x": y - e * (1 + (days >= 9)), "y": y - e, "z": y - 3 * e}, t=days * DAY)
    assert rs.explain(race, model="x").since == day(9)
    assert rs.explain(race, model="y").since is None
    assert (rs.explain(race).model, rs.explain(race).against) == ("y", "x")
    assert rs.explain(race, model="z", against="y").change == pytest.approx(2 * abs(e).mean())


def test_rows_that_share_a_block_are_not_taken_for_independent():
    states = {"named": [], "plain": []}
    for seed in range(2):
        y, e, city, _, days = trips(seed, rows=200_000)
        e *= np.random.default_rng(seed + 5).lognormal(0, 0.5, (12, 40))[
            np.searchsorted(np.sort(CITIES), city), days
        ]
        states["named"].append(by_city(rs.WithInterval(rs.MAE()), y, e, city, block=days))
        states["plain"].append(by_city(rs.WithInterval(rs.MAE()), y, e, city))
    assert rs.explain(*states["plain"]).significant
    assert rs.explain(*states["named"]).significant is False


@pytest.mark.parametrize("scale", [1e-140, 1, 1e140])
def test_exact_data_at_any_scale(scale):
    days, city = np.arange(600) // 30, np.tile(CITIES[:3], 200)
    e = scale * np.tile([0.1, 0.2, 0.7], 200)
    history = partial(by_city, rs.Timeline(rs.RMSE(), "day"), 0 * e, city=city, t=days * DAY)
    steady = rs.explain(history(e, w=np.full(600, 1 / scale)))
    assert (steady.segments, steady.significant, steady.since) == ((), False, None)
    why = rs.explain(history(e * (1 + ((city == "c0") & (days >= 7)))))
    assert (why.since, [segment.label for segment in why.segments]) == (day(7), ["city c0"])


def test_keys_cannot_act_on_a_terminal():
    old, new = (by_city(rs.MAE(), np.zeros(2), np.array([1, e]), ["a", "\x1b[2J"]) for e in (1, 9))
    assert "city \\x1b[2J" in str(rs.explain(old, new))


def test_refusals():
    y, e, city, _, days = trips(0, rows=200)
    plain = by_city(rs.MAE(), y, e, city)
    history = by_city(rs.Timeline(rs.MAE(), "day"), y, e, city, t=days * DAY)
    for given, options, message in [
        ([plain], {}, "needs a second state"),
        ([plain, plain.fresh()], {}, "has no rows"),
        ([plain, by_city(rs.RMSE(), y, e, city)], {}, "no metric in common"),
        ([plain, plain.total()], {}, "their keys differ"),
        ([plain, by_city(rs.PerOutput(rs.MAE()), np.c_[y, y], np.c_[e, e], city)], {}, "outputs"),
        ([plain, "rows.csv"], {}, "not one of each"),
        ([plain, plain], {"since": 0}, "one state with a timeline"),
        ([plain, plain], {"metric": "r2"}, "must be one of mae"),
        ([plain, plain], {"features": ["town"]}, "not among the keys' names: city"),
        ([plain, plain], {"model": "a"}, "not among the state's models"),
        ([plain, plain], {"y_true": "y"}, "takes no y_true="),
        ([by_city(rs.Rolling(rs.MAE(), 5), y, e, city)] * 2, {}, "no total"),
        ([history], {"since": "1970-01-05T03:00Z"}, "use 1970-01-05T00:00:00.* or 1970-01-06"),
        ([history], {"since": "1971-01-01"}, "no rows after"),
        ([history.between(0, DAY)], {}, "only one bucket"),
        ([rs.Monitor(rs.MAE(), timedelta(1))], {}, "has no rows"),
        ([plain, plain], {"looks": "any"}, "one state with a timeline"),
        ([history], {"looks": "many"}, "looks must be"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            rs.explain(*given, **options)


@pytest.mark.parametrize("metric", [rs.R2(), rs.MedianAE(), rs.Concordance(), Skew()], ids=repr)
def test_the_states_need_share_only_their_keys_and_a_metric(metric):
    y, e, city, device, _ = trips(0)
    suite = rs.Suite(rs.MaxError(), rs.ErrorQuantile(0.9, 0.1), rs.Pearson(), fit=metric)
    reference = rs.GroupBy(rs.WithInterval(suite), ["device", "city"])
    reference.update(y, y - e, key=(device, city))
    y, e, city, device, days = trips(1)
    live = rs.GroupBy(rs.TimeRolling(metric, timedelta(60)), ["city", "device"])
    live.update(y, y - e - 9 * (city == "c5"), key=(city, device), t=days * DAY)
    why = rs.explain(reference, live)
    expected = reference.total().result()["fit"].value, live.total().result()
    assert (why.before, why.after) == pytest.approx(expected, rel=1e-12)
    assert (why.segments[0].where, why.segments[0].significant) == ({"city": "c5"}, True)


@pytest.mark.parametrize(
    "factors",
    [
        lambda days, is_it: 1 + is_it * np.maximum(days - 20, 0) / 7,
        lambda days, is_it: (1 + (days % 7 > 4)) * (1 + is_it * (days >= 25)),
        lambda days, is_it: 1 + 9 * is_it * (days == 39),
    ],
    ids=["gradual", "amid a weekly rhythm", "on the last day"],
)
def test_changes_that_are_no_plain_step(factors):
    y, e, city, _, days = trips(7)
    e *= factors(days, city == "c5")
    why = rs.explain(by_city(rs.Timeline(rs.MAE(), "day"), y, e, city, t=days * DAY))
    assert [each.where for each in why.segments if each.significant] == [{"city": "c5"}]


def test_an_outlier_is_shown_and_hides_no_change():
    y, e, city, _, days = trips(7)
    e[(city == "c5") & (days >= 25)] *= 2
    e[0], city[0], days[0] = 1e6, "c1", 33
    why = rs.explain(by_city(rs.Timeline(rs.MAE(), "day"), y, e, city, t=days * DAY))
    found = [(each.label, each.significant) for each in why.segments[:2]]
    assert found == [("city c5", True), ("city c1", False)]
    assert "Much of that is from city c1" in str(why)


def test_wild_groups_of_one_row_do_not_crowd_out_a_large_one():
    states = []
    for seed in range(2):
        rng = np.random.default_rng(seed)
        user, e = rng.zipf(1.2, 100_000) % 20_000, rng.standard_t(4, 100_000)
        states.append(by_city(rs.MAE(), 0 * e, e * (1 + seed * (user == 3)), user))
    assert rs.explain(*states).segments[0].where == {"city": 3}


def test_a_small_loss_is_told_before_many_large_wins():
    rng = np.random.default_rng(0)
    city = np.append(rng.integers(1, 40, 100_000), np.zeros(300, int))
    scales = np.append(3, rng.uniform(0.05, 0.95, 39))[city]
    old, new = rng.normal(size=(2, len(city))) * (1 + city)
    race = rs.GroupBy(rs.Compare(rs.MAE()), "city")
    race.update(0 * old, new * scales, old, key=city)
    assert rs.explain(race).sentences[1].startswith("For city 0, a loses to b")


def test_a_wild_row_in_the_newest_bucket_is_no_change_for_a_reader_who_looks_often():
    rng = np.random.default_rng(0)
    history = rs.GroupBy(rs.Timeline(rs.RMSE(), "day"), "city")
    day, city = np.indices((30, 8)).reshape(2, -1).repeat(20, axis=1)
    history.update(rng.normal(size=len(day)), 0 * day, t=day * DAY, key=city)
    history.update(100, 0, t=29 * DAY, key=3)
    assert rs.explain(history, looks="any").significant is False
    assert rs.explain(history, looks="any", since=29 * DAY).significant is False
    for today in range(30, 34):
        history.update(
            rng.normal(size=160) * np.where(city[:160] == 5, 30, 1),
            np.zeros(160),
            t=today * DAY,
            key=city[:160],
        )
    first = rs.explain(history, looks="any").segments[0]
    assert (first.where, first.significant) == ({"city": 5}, True)


def test_without_groups_nothing_is_said_of_segments():
    rng, race = np.random.default_rng(0), rs.Compare(rs.MAE(), models=["new", "old"])
    race.update(np.zeros(5000), rng.normal(0, 1, 5000), rng.normal(0, 2, 5000))
    assert rs.explain(race).sentences[1:] == ("The difference is beyond noise.",)
