"""Explanations of rows, from any source."""

import math

import numpy as np
import pandas as pd
import polars as pl
import pytest

import runscore as rs
from runscore.explaining.results import Range
from runscore.explaining.tables import bin_numbers

CAUSE = {"city": "Rome", "km": Range(12, math.inf)}


def trips(seed, factor=1, rows=20_000):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"city": rng.choice(["Oslo", "Rome", "Lima", "Kyiv"], rows)})
    frame["km"], frame["seats"] = rng.exponential(10, rows), rng.integers(1, 5, rows)
    frame["y"] = rng.normal(50, 10, rows)
    frame["e"] = rng.normal(size=rows) * (1 + frame.km / 20)
    frame.loc[(frame.city == "Rome") & (frame.km >= 12), "e"] *= factor
    return frame.assign(y_pred=frame.y - frame.e)


def explain(*sources, features=("city", "km", "seats"), **options):
    return rs.explain(*sources, features=features, y_true="y", **options)


def causes(why):
    return [segment.where for segment in why.segments if segment.significant]


@pytest.mark.parametrize("metric", [None, rs.R2(), rs.MedianAE(), rs.WithInterval(rs.Suite())])
def test_a_range_has_round_edges_and_exact_figures(metric):
    old, new = trips(0), trips(1, 4)
    why = explain(old, new, metric=metric)
    assert causes(why) == [CAUSE]
    assert "city Rome and km 12 or more" in str(why)
    held = new.query("city == 'Rome' and km >= 12")
    for value, rows in (why.before, old), (why.after, new), (why.segments[0].after, held):
        scored = rs.score(rows, metric or rs.MAE(), y_true="y").to_columns()[why.metric]
        assert value == pytest.approx(scored.item(), rel=1e-12)
    assert why.segments[0].count == len(held)
    assert why.change == why.mix + why.within


@pytest.mark.parametrize("key", [["city"], ["city", "seats"]])
def test_rows_and_their_states_agree(key):
    old, new = trips(0).query("city != 'Lima'"), trips(1, 3).query("city != 'Oslo' or seats > 2")
    old, new = (frame.assign(w=frame.y / 7) for frame in (old, new))
    groups = rs.GroupBy(rs.RMSE(), key)
    stored = rs.explain(
        *(rs.score(each, groups, y_true="y", key=key, w="w") for each in (old, new))
    )
    why = explain(old, new, metric=rs.RMSE(), features=None, key=key, w="w")
    assert (why.mix, why.within) == pytest.approx((stored.mix, stored.within), rel=1e-10)
    assert why.segments[0].effect == pytest.approx(stored.segments[0].effect, rel=1e-10)
    assert ({"city": "Lima"}, 0) in [(move.where, move.before) for move in why.traffic]


def test_a_drift_of_numbers_is_traffic():
    old, new = trips(0, rows=50_000), trips(1, rows=50_000)
    why = explain(old, new[np.random.default_rng(0).random(len(new)) < new.km / 30])
    assert why.significant is False
    assert why.mix == pytest.approx(why.change, rel=0.1)
    (move,) = why.traffic
    assert list(move.where) == ["km"]


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet", "polars", "category", "labels"])
def test_any_source_with_gaps_in_it(form, tmp_path):
    sources, options = [], {}
    for name, frame in enumerate([trips(0), trips(1, 4)]):
        frame.loc[::50, "km"], frame.loc[::70, "city"], frame.loc[::90, "y"] = None, None, None
        frame.loc[frame.km.isna(), "y_pred"] -= 9 * name
        frame["w"], frame["id"] = (frame.index % 11 > 0) * 1.0, frame.index + name * len(frame)
        sources.append(frame)
    metric = rs.MAE(on_invalid="skip")
    expected = explain(*(each.dropna(subset="y").query("w > 0") for each in sources))
    if form == "labels":
        options = {"labels": pd.concat(sources)[["id", "y"]], "on": "id"}
    for name, frame in enumerate(sources):
        sources[name] = path = tmp_path / f"{name}.{form}"
        match form:
            case "csv":
                frame.to_csv(path, index=False)
            case "jsonl":
                frame.to_json(path, orient="records", lines=True, double_precision=15)
            case "parquet":
                frame.to_parquet(path)
            case "polars":
                sources[name] = pl.from_pandas(frame).lazy()
            case "category":
                sources[name] = frame.astype({"city": "category", "seats": "Int64"})
            case "labels":
                sources[name] = frame.drop(columns="y")
    why = explain(*sources, metric=metric, w="w", **options)
    assert causes(why) == causes(expected) == [CAUSE, {"km": None}]
    assert (why.mix, why.within) == pytest.approx((expected.mix, expected.within), rel=1e-9)
    assert why.skipped > 400


def test_a_bad_row_is_cited():
    new = trips(1)
    new.loc[7, "y"] = None
    with pytest.raises(ValueError, match="row 7: column 'y' is"):
        explain(trips(0), new)


def test_two_models_in_one_source():
    rows = trips(0, 4).assign(old=lambda frame: frame.y + trips(0).e.to_numpy() * 1.2)
    why = explain(rows, y_pred={"new": "y_pred", "old": "old"})
    assert (why.model, why.against, causes(why)) == ("new", "old", [CAUSE, {}])
    assert why.change == pytest.approx(rows.e.abs().mean() - (rows.y - rows.old).abs().mean())


def test_a_key_is_never_cut_into_ranges_and_an_id_does_no_harm():
    old, new = (trips(seed).assign(store=lambda frame: frame.index % 50) for seed in (0, 1))
    new.loc[new.store == 17, "y_pred"] += 9
    old["id"], new["id"] = "a" + old.index.astype(str), "b" + new.index.astype(str)
    assert causes(explain(old, new, key="store", features=["km", "id"])) == [{"store": 17}]


def test_an_outlier_is_shown_but_is_no_change():
    new = trips(1)
    new.loc[0, "y_pred"] = 1e4
    why = explain(trips(0), new, metric=rs.RMSE())
    assert why.significant is False
    assert why.segments[0].effect == pytest.approx(why.change, rel=0.01)


def test_blocks():
    old, new = (trips(seed).assign(day=lambda frame: frame.index % 30) for seed in (0, 1))
    for seed, frame in enumerate([old, new]):
        frame["y_pred"] += np.random.default_rng(seed).normal(0, 3, 30)[frame.day]
    assert explain(old, new, metric=rs.MBE()).significant
    assert explain(old, new, metric=rs.MBE(), block="day").significant is False


def test_rows_in_order_of_a_feature():
    assert causes(explain(*(each.sort_values("km") for each in (trips(0), trips(1, 2))))) == [CAUSE]


@pytest.mark.parametrize("rows", [1, 3, 40])
@pytest.mark.parametrize("km", [0.0, math.nan, math.inf, None])
def test_few_rows_and_odd_features(rows, km):
    old, new = (trips(seed, rows=rows) for seed in (0, 1))
    new["km"] = new.km if km is None else km
    why = explain(old, new)
    assert why.mix + why.within == pytest.approx(new.e.abs().mean() - old.e.abs().mean())
    assert not why.significant


def test_a_range_ends_where_its_change_does():
    old, new = trips(0), trips(1)
    is_hit = (new.city == "Rome") & (new.km >= 12) & (new.km < 20)
    why = explain(old, new.assign(y_pred=new.y - new.e * np.where(is_hit, 3, 1)))
    assert causes(why) == [{"city": "Rome", "km": Range(12, 20)}]


def test_a_time_in_text_is_refused_though_some_of_its_values_are_rare():
    old, new = (
        trips(side)
        .assign(hour=[f"{side}-{row % 700}" for row in range(20_000)])
        .sample(19_000, random_state=side)
        for side in (0, 1)
    )
    with pytest.raises(ValueError, match="'hour' tells the two sources apart"):
        explain(old, new, features=["city", "hour"])


def test_refusals(monkeypatch):
    old, new = trips(0), trips(1)
    wide = old.assign(**{f"x{i}": old.km for i in range(25)})
    for given, options, message in [
        ([old], {}, "needs a second source"),
        ([old, new], {"features": None}, "name the columns"),
        ([old, new], {"features": ["town"]}, "no column 'town'"),
        ([old, new], {"metric": rs.GroupBy(rs.MAE())}, "without groups or windows"),
        ([old, new.assign(km=new.km + 500)], {}, "'km' tells the two sources apart"),
        ([old, new[:0]], {}, "no rows after"),
        ([wide, wide], {"features": list(wide)[-25:]}, "limit of 24"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            explain(*given, **options)
    monkeypatch.setenv("RUNSCORE_MAX_GB", "0.01")
    with pytest.raises(ValueError, match="take a sample"):
        explain(old, new)


@pytest.mark.parametrize("count", range(9))
def test_bins_are_numbered_as_numpy_would(count):
    edges, values = np.arange(count) * 1.0, np.array([-np.inf, *np.arange(-1, 10, 0.5), np.inf])
    expected = [*np.searchsorted(edges, values, "right"), count + 1]
    assert bin_numbers([*values, np.nan], edges).tolist() == expected
