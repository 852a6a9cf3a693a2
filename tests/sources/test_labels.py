"""Predictions joined with labels from another source."""

from datetime import UTC, date, datetime
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import runscore as rs

N = 300
RNG = np.random.default_rng(0)
WHOLE = pd.DataFrame(
    {
        "id": np.arange(N),
        "y_true": RNG.normal(size=N),
        "y_pred": RNG.normal(size=N),
        "w": RNG.uniform(size=N),
        "city": RNG.choice(["Oslo", "Rome"], N),
        "day": pd.to_datetime(RNG.integers(19000, 19100, N), unit="D", utc=True),
    }
)
PREDICTIONS, LABELS = (
    WHOLE[["id", "y_pred"]],
    WHOLE.drop(columns="y_pred").sample(N, random_state=1),
)


@pytest.fixture(params=["pandas", "polars", "arrow", "csv", "jsonl", "parquet"])
def stored(request, tmp_path, monkeypatch):
    monkeypatch.setattr("runscore.sources.tables.FRAME_ROWS", 70)

    def store(frame, name):
        if request.param in ("pandas", "polars", "arrow"):
            convert = {"polars": pl.from_pandas, "arrow": pa.Table.from_pandas}
            return convert.get(request.param, pd.DataFrame)(frame)
        (tmp_path / name).mkdir()
        for i, part in enumerate([frame[:100], frame[100:]]):
            write = "write_ndjson" if request.param == "jsonl" else f"write_{request.param}"
            getattr(pl.from_pandas(part), write)(tmp_path / name / f"{i}.{request.param}")
        return tmp_path / name

    return store


def test_a_join_scores_as_the_joined_table_does(stored):
    predictions, labels = stored(PREDICTIONS, "predictions"), stored(LABELS, "labels")
    for metric, names in [
        (rs.Rolling(rs.MAE(), 10), {}),
        (rs.GroupBy(rs.Timeline(rs.Suite(), "month")), {"key": "city", "t": "day", "w": "w"}),
    ]:
        expected = rs.score(WHOLE, metric, **names).to_frame()
        for sides in (predictions, labels), (PREDICTIONS, labels), (predictions, LABELS):
            found = rs.score(sides[0], metric, labels=sides[1], on="id", **names)
            pd.testing.assert_frame_equal(found.to_frame(), expected, rtol=1e-12)
            assert (found.skipped, found.unpredicted) == (0, 0)


def test_what_has_no_partner(stored):
    predictions, labels = stored(PREDICTIONS[5:], "p"), stored(LABELS[LABELS.id != 7], "l")
    with pytest.raises(ValueError, match=r"column 'id' is '?7'?, which has no label"):
        rs.score(predictions, labels=labels, on="id")
    found = rs.score(predictions, rs.MAE(on_invalid="skip"), labels=labels, on="id")
    assert (found.count, found.skipped, found.unpredicted) == (N - 6, 1, 5)
    assert rs.loads(rs.dumps(found)).merge(found).unpredicted == 10
    (failure,) = rs.check(found, ["unpredicted==0", "unpredicted<6"])
    assert "unpredicted is 5" in str(failure)


def test_one_name_on_both_sides_and_several_predictions_for_a_label():
    truth = pd.DataFrame({"id": [1, 1, 2], "h": [1, 2, 1], "v": [10, 20, 30], "w": 0})
    submitted = pd.DataFrame({"id": [2, 1, 1], "h": [1, 2, 2], "v": [31, 22, 26], "w": 1})
    names = {"y_true": "v", "y_pred": "v", "w": "w"}
    found = rs.score(submitted, rs.MAE(), labels=truth, on=["id", "h"], **names)
    assert (found.result(), found.unpredicted) == (3, 1)
    with pytest.raises(ValueError, match="2 rows where column 'id' is '1'"):
        rs.score(submitted, rs.MAE(), labels=truth, on="id", **names)


@pytest.mark.parametrize(
    "spellings",
    [
        [7, "7", 7.0, " 7 ", "7.0"],
        [2**53 + 2, float(2**53 + 2), str(2**53 + 2)],
        [date(2026, 1, 2), "2026-01-02", datetime(2026, 1, 2), "2026-01-02T00:00:00.000Z"],
        [datetime(2026, 1, 2, 3, 0, 10, tzinfo=UTC), "2026-01-02T03:00:10+00:00"],
        [UUID(int=5), str(UUID(int=5))],
        ["é", "e\u0301"],
    ],
)
def test_ids_meet_across_types(spellings):
    for id in spellings:
        labels = pa.table({"id": [spellings[0]], "y_true": [3]})
        found = rs.score(pa.table({"id": [id], "y_pred": [1]}), rs.MAE(), labels=labels, on="id")
        assert found.result() == 2


@pytest.mark.parametrize("ids", [(7, "007"), (None, None), (2**53 + 1, 2**53), (np.nan, np.nan)])
def test_other_ids_do_not_meet(ids):
    labels = pa.table(
        {"id": [ids[0]] * (1 + pd.isna(ids[0])), "y_true": [3] * (1 + pd.isna(ids[0]))}
    )
    with pytest.raises(ValueError, match="has no label"):
        rs.score(pa.table({"id": [ids[1]], "y_pred": [1]}), labels=labels, on="id")


def test_labels_a_history_and_intervals_together():
    forecasts = pd.DataFrame({"id": ["a", "b"], "lower": [0, 0], "upper": [2, 4]})
    truth = pd.DataFrame({"id": ["b", "a"], "y_true": [1, 1]})
    past = pd.DataFrame({"id": ["a", "b", "a", "b"], "y_true": [0, 0, 1, 4]})
    found = rs.score(forecasts, rs.MSIS(0.8), labels=truth, on="id", history=past, series="id")
    assert found.result() == 1.5


def test_bad_joins_are_refused(tmp_path):
    (tmp_path / "short.csv").write_text("id,y_true\n0,1\n1\n")
    for changes, message in [
        ({"on": None}, "go together"),
        ({"labels": None}, "go together"),
        ({"on": "order"}, "the predictions has no column 'order'"),
        ({"w": "size"}, "the labels has no column 'size'"),
        ({"labels": LABELS[:0]}, "no rows"),
        ({"labels": tmp_path / "short.csv"}, "short.csv, line 3"),
        ({"labels": LABELS.assign(y_true=np.nan)}, "row 0: column 'y_true' of the labels is nan"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            rs.score(PREDICTIONS, **{"labels": LABELS, "on": "id"} | changes)


@pytest.mark.parametrize("others", [[], ["007", "0x7", "+7", "-0", "x", ""]], ids=len)
def test_a_whole_number_meets_only_its_own_spelling(others):
    ids = [0, 7, -7, 10**18 - 1, 10**18, -(2**63)]
    for known in ids[:4], ids:
        spelled = [*map(str, known), *others]
        labels = pa.table({"id": spelled, "y_true": range(len(spelled))})
        for own in known, spelled[: len(known)]:
            rows = pa.table({"id": own, "y_pred": range(len(own))})
            joined = rs.score(rows, rs.MAE(), labels=labels, on="id")
            assert (joined.result(), joined.unpredicted) == (0, len(others))
