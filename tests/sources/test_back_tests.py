"""Scales from a history, and vectors from columns."""

import json
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import runscore as rs

SCALED = rs.GroupBy(rs.Suite(rs.MASE(), rs.RMSSE()))
NAMES = {"y_true": "y", "y_pred": "ets", "key": "id", "series": "id"}


def frames(series=6, seed=0):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(9, 30, series)
    ids = np.arange(series).repeat(lengths)
    train = pd.DataFrame({"id": ids, "ds": np.concatenate(list(map(np.arange, lengths)))})
    train["y"] = rng.normal(size=len(ids)) * 10.0 ** (ids % 4)
    cv = pd.DataFrame({"id": np.arange(series).repeat(4), "ds": np.tile(range(40, 44), series)})
    for name in "y", "ets", "theta", "naive":
        cv[name] = rng.normal(size=len(cv))
    return train, cv


def by_hand(train, cv, season=1):
    expected = {}
    for id, rows in cv.groupby("id"):
        naive, e = train.y[train.id == id].diff(season).dropna(), rows.y - rows.ets
        ratios = e.abs().mean() / naive.abs().mean(), np.sqrt((e**2).mean() / (naive**2).mean())
        expected[id] = pytest.approx(dict(zip(["mase", "rmsse"], ratios, strict=True)), rel=1e-13)
    return expected


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
@pytest.mark.parametrize("season", [None, 7])
def test_scales_in_any_order_of_rows(convert, season, monkeypatch):
    monkeypatch.setattr("runscore.sources.tables.FRAME_ROWS", 17)
    train, cv = frames()
    train.loc[3, "y"] = np.nan
    score = partial(rs.score, metric=SCALED, season=season, **NAMES)
    shuffled = train.sample(frac=1, random_state=0)
    for rows, history, t in (
        (cv, train, None),
        (cv, train.sort_values("ds"), None),
        (cv, shuffled, "ds"),
        (as_dates(cv), as_dates(shuffled), "ds"),
    ):
        found = score(convert(rows), history=convert(history), t=t)
        assert found.result() == by_hand(train, cv, season or 1)


@pytest.mark.parametrize("dated", [False, True])
def test_a_history_in_text_meets_ids_that_are_numbers(dated, tmp_path):
    train, cv = frames()
    train, cv = (as_dates(train), as_dates(cv)) if dated else (train, cv)
    train.sample(frac=1, random_state=0).to_csv(tmp_path / "train.csv")
    found = rs.score(cv, SCALED, history=tmp_path / "train.csv", t="ds", **NAMES)
    assert found.result() == by_hand(train, cv)


def test_one_series_several_outputs_and_a_last_value_that_is_a_sum(tmp_path):
    (tmp_path / "train.csv").write_text("a,b\n1,0\n2,10\n3,0\n4,10\n10,0\n")
    cv, history = pd.DataFrame({"a": [9], "b": [5], "p": [0]}), tmp_path / "train.csv"
    assert rs.score(cv, rs.MASE(), y_true="a", y_pred="p", history=history).result() == 4
    both = rs.score(
        cv, rs.PerOutput(rs.MASE()), y_true=["a", "b"], y_pred=["p", "p"], history=history
    )
    assert both.result().tolist() == [4, 0.5]


def test_many_long_series():
    y = np.random.default_rng(0).normal(size=(130, 2500))
    train = pl.DataFrame({"id": np.arange(130).repeat(2500), "y": y.ravel()})
    cv = pl.DataFrame({"id": np.arange(130), "y": 1, "ets": 0})
    found, naive = (
        rs.score(cv, SCALED, history=train, season=3, **NAMES).to_columns(),
        y[:, 3:] - y[:, :-3],
    )
    np.testing.assert_allclose(1 / found["mase"], abs(naive).mean(1), 1e-14)
    np.testing.assert_allclose(found["rmsse"] ** -2, (naive**2).mean(1), 1e-14)


def test_series_without_a_scale_are_invalid_rows():
    train, cv = frames()
    flat, absent = train.assign(y=train.y.where(train.id != 2, 5)), train[train.id != 2]
    for history, reason in (flat, "a scale of zero"), (absent, "no two values of that series"):
        with pytest.raises(ValueError, match=f"row 8: column 'id' is 2, but .*{reason}"):
            rs.score(cv, SCALED, history=history, **NAMES)
        skipping = rs.GroupBy(rs.MASE(on_invalid="skip"))
        found = rs.score(cv, skipping, history=history, **NAMES)
        assert (found.skipped, 2 in found) == (4, False)


def test_bad_histories_are_refused():
    train, cv = frames()
    for changes, message in [
        ({"history": pd.concat([train, train.tail(1)]), "t": "ds"}, "same time in series '5'"),
        ({"history": train.assign(ds=train.ds.where(train.ds != 4)), "t": "ds"}, "needs its time"),
        ({"history": train.head(0)}, "no rows"),
        ({"history": train.drop(columns="y")}, "the history has no column 'y'"),
        ({"history": None}, "need history="),
        ({"series": None}, "name the history's series"),
        ({"season": 0}, "at least 1"),
        ({"season": 99}, "99 rows apart"),
        ({"naive_mae": "theta"}, "not from both"),
        ({"metric": rs.GroupBy(rs.MASE(2))}, "need a scale"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            rs.score(cv, **{"metric": SCALED, "history": train} | NAMES | changes)


def back_test():
    """All the rows, and forecasts from three origins near the end of each series."""
    whole, _ = frames(seed=1)
    whole = whole[whole.groupby("id").y.transform("size") > 12].reset_index(drop=True)
    whole["ds"] += whole.id * 3
    last = whole.groupby("id").ds.transform("max")
    windows = [
        whole[(whole.ds > last - back) & (whole.ds <= last - back + 2)].assign(cutoff=last - back)
        for back in (6, 4, 2)
    ]
    cv = pd.concat(windows).sort_values(["id", "ds"], ignore_index=True)
    return whole, cv.assign(ets=0.0, theta=1.0, naive=2.0)


def as_dates(frame):
    times = frame.columns.intersection(["ds", "cutoff"])
    return frame.assign(**{name: pd.to_datetime(frame[name], unit="D") for name in times})


@pytest.fixture(params=["pandas", "polars", "csv", "parquet", "jsonl"])
def stored(request, tmp_path):
    def store(frame):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.{request.param}"
        match request.param:
            case "pandas" | "polars":
                return frame if request.param == "pandas" else pl.from_pandas(frame)
            case "jsonl":
                frame.to_json(
                    path, orient="records", lines=True, date_format="iso", double_precision=15
                )
            case _:
                getattr(frame, f"to_{request.param}")(path)
        return path

    return store


def as_text(frame):
    return as_dates(frame).astype(dict.fromkeys(frame.columns.intersection(["ds", "cutoff"]), str))


def as_large_steps(frame):
    times = frame.columns.intersection(["ds", "cutoff"])
    return frame.assign(**{name: frame[name] + 2**60 for name in times})


@pytest.mark.parametrize("times", [pd.DataFrame, as_dates, as_text, as_large_steps])
def test_each_forecast_is_scaled_by_the_history_up_to_its_cutoff(stored, times):
    whole, cv = (frame.round(6) for frame in back_test())
    whole.loc[3, "y"] = np.nan
    cv["origin"], expected = cv.cutoff, {}
    for (id, cutoff), rows in cv.groupby(["id", "cutoff"]):
        expected[str(id), str(cutoff)] = by_hand(whole[whole.ds <= cutoff], rows, 2)[id]
    history, shuffled = (stored(times(each.sample(frac=1, random_state=0))) for each in (whole, cv))
    named = NAMES | {"key": ["id", "origin"], "t": "ds", "cutoff": "cutoff", "season": 2}
    for source in stored(times(cv)), shuffled:
        found = rs.score(source, SCALED, history=history, **named).result()
        assert {tuple(map(str, key)): value for key, value in found.items()} == expected


@pytest.mark.parametrize("times", [pd.DataFrame, as_dates, as_text, as_large_steps])
def test_a_history_that_reaches_the_forecasts_is_refused(stored, times):
    whole, cv = (frame.round(6) for frame in back_test())
    skipping = rs.GroupBy(rs.MASE(), on_invalid="skip")
    score = partial(rs.score, stored(times(cv)), skipping, **NAMES)
    is_past = whole.ds <= whole.id.map(cv.groupby("id").cutoff.min())
    for t, sign in ("ds", "reaches that time"), (None, "holds the targets"):
        with pytest.raises(ValueError, match=f"{sign}.*cutoff="):
            score(history=stored(times(whole)), t=t)
        for history in whole[is_past], whole.assign(y=whole.y.where(is_past)):
            assert score(history=stored(times(history)), t=t).count == len(cv)


def test_a_cutoff_before_any_history_or_of_another_kind():
    whole, cv = back_test()
    score = partial(rs.score, metric=SCALED, history=whole, t="ds", cutoff="cutoff", **NAMES)
    for changed in {"cutoff": -1}, {"cutoff": np.nan}, {"id": 99}:
        with pytest.raises(ValueError, match="1 rows apart up to the row's cutoff"):
            score(cv.assign(**changed))
    with pytest.raises(ValueError, match=r"'cutoff' is 1970.* the history's times are numbers"):
        score(as_dates(cv))
    for changes in {"t": None}, {"cutoff": ["cutoff", "ds"]}:
        with pytest.raises(TypeError, match="one column, and needs t="):
            score(cv, **changes)


def test_a_refusal_shows_how_the_history_spells_its_series():
    train, cv = frames()
    with pytest.raises(ValueError, match="'id' is 0, but the history, whose first series is '00'"):
        rs.score(cv, SCALED, history=train.assign(id=train.id.map("{:02}".format)), **NAMES)


def test_cutoffs_that_come_with_the_labels():
    whole, cv = back_test()
    named = NAMES | {"history": whole, "t": "ds", "cutoff": "cutoff"}
    joined = rs.score(cv[["id", "ds", "ets"]], SCALED, labels=cv, on=["id", "ds"], **named)
    assert joined.result() == rs.score(cv, SCALED, **named).result()


def test_a_local_history_serves_a_cluster():
    dd, (train, cv) = pytest.importorskip("dask.dataframe"), frames()
    found = rs.score(dd.from_pandas(cv, 3), SCALED, history=train, **NAMES)
    assert found.result() == by_hand(train, cv)
    with pytest.raises(TypeError, match="cannot be on a cluster"):
        rs.score(cv, SCALED, history=dd.from_pandas(train, 2), **NAMES)


def test_the_series_are_the_blocks_of_a_comparison():
    train, cv = frames(12)
    named = {"y_true": "y", "y_pred": ["ets", "theta"], "history": train, "series": "id"}
    found, by_id = (rs.score(cv, rs.MASE(), block=each, **named).result() for each in (None, "id"))
    assert found.difference == pytest.approx(by_id.difference)


@pytest.mark.parametrize("cutoff", [None, "cutoff"])
def test_utilsforecast(cutoff):
    losses = pytest.importorskip("utilsforecast.losses")
    from utilsforecast.evaluation import evaluate

    (train, cv), models = back_test() if cutoff else frames(20), ["ets", "theta", "naive"]
    theirs = [losses.rmse, *(partial(each, seasonality=2) for each in (losses.mase, losses.rmsse))]
    expected = evaluate(cv, theirs, train_df=train, id_col="id").groupby("metric")[models].mean()
    suite = rs.GroupBy(rs.Suite(rs.RMSE(), rs.MASE(), rs.RMSSE()))
    named = {"y_pred": models, "key": ["id", cutoff] if cutoff else "id", "cutoff": cutoff}
    found = rs.score(cv, suite, history=train, season=2, t="ds", **NAMES | named).mean()
    for name, ranking in found.items():
        assert ranking.values == pytest.approx(expected.loc[name].to_dict(), rel=1e-12)


LEVELS, Y, Q = [0.1, 0.9], [1.0, 5, 3], [[0.0, 2], [1, 4], [3, 9]]
OF_VECTORS = rs.Suite(rs.WQL(LEVELS), rs.CRPS())


def test_vectors_from_columns_and_from_lists(tmp_path):
    frame = pd.DataFrame(Q, columns=["low", "high"]).assign(y_true=Y, both=Q)
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    frame.drop(columns="both").to_csv(tmp_path / "a.csv")
    fixed = pl.from_pandas(frame).cast({"both": pl.Array(pl.Float32, 2)})
    expected = OF_VECTORS(Y, quantiles=Q, samples=Q)
    for source in frame, pl.from_pandas(frame), fixed, *tmp_path.iterdir():
        for names in ["low", "high"], *["both"] * (not str(source).endswith("csv")):
            assert rs.score(source, OF_VECTORS, quantiles=names, samples=names).result() == expected


def test_vectors_of_several_models_and_outputs():
    frame = pd.DataFrame(np.c_[Y, Q, np.add(Q, 1)], columns=["y", "a-1", "a-9", "b-1", "b-9"])
    expected = pytest.approx([rs.WQL(LEVELS)(Y, quantiles=np.add(Q, shift)) for shift in (0, 1)])
    named = {"y_pred": ["a", "b"], "quantiles": ["{model}-1", "{model}-9"]}
    assert list(rs.score(frame, rs.WQL(LEVELS), y_true="y", **named).result()[:2]) == expected
    named = {"y_true": ["y", "y"], "quantiles": [["a-1", "a-9"], ["b-1", "b-9"]]}
    assert rs.score(frame, rs.PerOutput(rs.WQL(LEVELS)), **named).result().tolist() == expected
    frame.loc[1, "b-1"] = np.nan
    with pytest.raises(ValueError, match="row 1: column 'b-1' is nan, but values must be finite"):
        rs.score(frame, rs.PerOutput(rs.WQL(LEVELS)), **named)


def test_bad_vectors(tmp_path):
    def score(lists, metric=OF_VECTORS, **names):
        lines = (json.dumps({"y_true": 1, "quantiles": each, "samples": each}) for each in lists)
        (tmp_path / "a.jsonl").write_text("\n".join(lines))
        return rs.score(tmp_path / "a.jsonl", metric, **names)

    assert score([[1, 2], None, [1, None]], rs.Suite(OF_VECTORS, on_invalid="skip")).skipped == 2
    with pytest.raises(ValueError, match=r"line 2: .* needs a list of 2 numbers"):
        score([[1, 2], [1, 2, 3]])
    with pytest.raises(ValueError, match="a column for each level"):
        score([[1, 2]], quantiles=["a", "b", "c"])
    for lists in [1, 2], ["a", "b"], [[1, 2], "b"], [["a", "b"]]:
        with pytest.raises((TypeError, ValueError), match="column 'quantiles'"):
            score(lists)


def test_an_infinite_value_in_the_history_is_refused():
    history = pd.DataFrame({"y_true": [1, 2, np.inf, 4]})
    forecasts = pd.DataFrame({"y_true": [1.0], "y_pred": [2.0]})
    with pytest.raises(ValueError, match="'y_true' is inf, but the history's values must be"):
        rs.score(forecasts, rs.MASE(), history=history)
