"""Jobs whose number would look like a result, and would not be one."""

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

import runscore as rs
from runscore.sources import columns

SKIPPING = rs.MAE(on_invalid="skip")
OUTPUTS = rs.PerOutput(rs.MAE())
FRAME = pd.DataFrame({"v": [1, 5], "a": [2, 2], "b": [0, 0]})


@pytest.mark.parametrize(
    ("metric", "y_true", "y_pred", "message"),
    [
        (rs.MAE(), "v", "v", "'v' is both the target and the prediction"),
        (rs.MAE(), "v", " V", "'v' is both"),
        (rs.Compare(rs.MAE()), "v", ["a", "v"], "'v' is both"),
        (rs.Compare(rs.MAE()), "v", ["a", "A"], "two models are 'a'"),
        (OUTPUTS, ["v", "a"], ["b", "a"], "'a' is both"),
    ],
)
def test_one_column_in_two_roles(score, metric, y_true, y_pred, message):
    with pytest.raises(ValueError, match=message):
        rs.score(FRAME, metric, y_true=y_true, y_pred=y_pred)
    for content in FRAME.to_csv(), FRAME.to_json(orient="records", lines=True):
        with pytest.raises(ValueError, match=message):
            score(content, metric, y_true=y_true, y_pred=y_pred)


def test_a_column_may_serve_several_outputs():
    assert list(rs.score(FRAME, OUTPUTS, y_true=["v", "v"], y_pred=["a", "b"]).result()) == [2, 3]
    assert list(rs.score(FRAME, OUTPUTS, y_true=["v", "a"], y_pred=["b", "v"]).result()) == [3, 2]


@pytest.mark.usefixtures("_block_sizes")
@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("x,1\n" + "1,oops\n" * 2, r"3 skipped.* line 3: column 'y_pred' is 'oops'"),
        ("x,1\n" * 400 + "1,\n" * 600, r"1,000 skipped.* column 'y_pred' is ''"),
        ("x,1\n" + "1;2\n" * 2, "line 3: '1;2' has 1 fields"),
        ("-3,1\n", "column 'y_true' is '-3', but MSLE needs"),
    ],
    ids=["words", "many rows", "another delimiter", "a domain"],
)
def test_every_row_skipped_gives_the_commonest_reason(score, rows, message):
    with pytest.raises(ValueError, match=f"every row is invalid .*{message}"):
        score("y_true,y_pred\n" + rows, rs.MSLE(on_invalid="skip"))


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_every_row_of_a_frame_skipped(library):
    frame = library({"y_true": [1, 2], "y_pred": [np.inf] * 2, "a": [1, 2], "b": ["x", "y"]})
    with pytest.raises(ValueError, match=r"every row .* row 0: column 'y_pred' is inf"):
        rs.score(frame, rs.GroupBy(SKIPPING), key=["a", "b"], w="a")


def test_one_valid_row_in_any_file_is_enough(tmp_path):
    for name, row in enumerate(["x,1\n", "1,3\n", "x,1\n", ""]):
        (tmp_path / str(name)).write_text("y_true,y_pred\n" + row)
    scored = rs.score(tmp_path, SKIPPING)
    assert (scored.result(), scored.skipped) == (2, 2)
    assert rs.score(tmp_path / "3", SKIPPING).count == 0


OSLO, ROME = "Oslo,1,2\nOslo,5,2\n" * 4, "Rome,7,8\nRome,1,4\n" * 4
TOTALS = {
    "Subtotal": (f"{OSLO}Subtotal,9,9\n{ROME}", 1),
    "Grand Total": (f"{OSLO} GRAND TOTAL: ,9,9\n{ROME}", 1),
    "quoted": (f'{OSLO}"Sub-total",9,9\n{ROME}', 1),
    "Excel's": (f"{OSLO}Oslo Total,24,16\n{ROME}Rome Total,32,48\nGrand Total,56,64\n", 3),
    "Total after each group": (f"{OSLO}Total,24,16\n{ROME}Total,32,48\nTotal,56,64\n", 3),
    "rounded": (f"{OSLO}Sum of Oslo,24.1,15.9\n{ROME}", 1),
    "no label": (f"{OSLO}{ROME},56,64\n", 1),
    "another language": (f"{OSLO}{ROME}Gesamtergebnis,56,64\n", 1),
}


@pytest.mark.usefixtures("_block_sizes")
@pytest.mark.parametrize(("rows", "totals"), TOTALS.values(), ids=TOTALS)
def test_totals_are_invalid_rows(score, rows, totals):
    content = "k,y_true,y_pred\n" + rows
    with pytest.raises(ValueError, match=r"line 1[08]: .* a row of totals \(--keep-totals"):
        score(content)
    scored = score(content, SKIPPING)
    assert (scored.result(), scored.count, scored.skipped) == (2, 16, totals)
    assert score(content, keep_totals=True).count == 16 + totals


@pytest.mark.parametrize(
    "rows",
    [
        "a,1,1\nb,2,2\nc,3,3\n",
        "a,1,2\nTotal Wine,1,2\n",
        "a,0,0\nb,0,0\nc,0,0\nd,0,0\nTotal Wine,0,0\n",
        "a,1,2\nTotal Wine,1,2\na,3,2\nTotal Wine,1,2\na,4,2\nTotal Wine,1,2\n",
        "Total,3,3\na,1,2\nb,2,1\nTotal,7,8\na,3,4\nb,4,4\n",
        "consumer,1,2\nTotalEnergies,1,2\nsubtotal is wrong,4,4\n",
    ],
)
def test_rows_that_only_resemble_totals_are_data(score, rows):
    assert score("k,y_true,y_pred\n" + rows).count == rows.count("\n")


def test_a_list_is_no_key(score, tmp_path):
    table = pa.table({"y_true": [1], "y_pred": [2], "k": [[1, 2]]})
    pq.write_table(table, tmp_path / "part")
    message = r"column 'k' cannot be used: key must be .* not .*\[1, 2\]"
    for source in tmp_path / "part", table, table.to_pandas(), pl.from_arrow(table):
        with pytest.raises(TypeError, match=message):
            rs.score(source, key="k")
    with pytest.raises(TypeError, match=message):
        score('{"y_true": 1, "y_pred": 2, "k": [1, 2]}', key="k")


def test_a_librarys_error_names_the_source(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("y_true,y_pred\n" + "1,2\n" * 400_000 + "x,2\n")
    query = "select y::int as y_true, 1 as y_pred from (values ('1'), ('x')) rows(y)"
    for source in pl.scan_csv(path), ds.dataset(path, format="csv"), duckdb.sql(query):
        with pytest.raises(ValueError, match=r"^the table cannot be read: .*x") as caught:
            rs.score(source)
        assert type(caught.value) is ValueError


def test_finding_many_outputs_is_linear(score, monkeypatch):
    looked_at, plain = [], columns.plain
    monkeypatch.setattr(columns, "plain", lambda name: looked_at.append(name) or plain(name))
    targets, predictions = ([f"{role}{i}" for i in range(500)] for role in "yp")
    frame = pd.DataFrame([[3] * 500 + [1] * 500], columns=targets + predictions)
    scored = score(frame.to_csv(), OUTPUTS, y_true=targets, y_pred=predictions)
    assert list(scored.result()) == [2] * 500
    assert len(looked_at) <= 5 * frame.shape[1]
