"""Times in files and frames: each is read as its source means it, or refused."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

import runscore as rs

MARCH_1 = date(2026, 3, 1)
MIDNIGHT, NOON = datetime(2026, 3, 1), datetime(2026, 3, 1, 12)
SECONDS = int(NOON.replace(tzinfo=UTC).timestamp())
DAYS = (MARCH_1 - date(1970, 1, 1)).days


def table(t):
    return {"y_true": np.ones(len(t)), "y_pred": np.zeros(len(t)), "t": t}


def scored(source, time_format=None, tz="America/New_York", every="day"):
    """It skips invalid rows, since what is ambiguous must be refused even then."""
    template = rs.Timeline(rs.MAE(on_invalid="skip"), every, tz)
    return rs.score(source, template, t="t", time_format=time_format)


def days(*arguments, **options):
    return [start.date() for start in scored(*arguments, **options).result()]


@pytest.fixture(params=["csv", "ndjson", "parquet", "pandas", "polars"])
def source(request, tmp_path):
    """Makes a source of each kind from a column of text or numbers."""

    def make(*cells):
        frame, path = pl.DataFrame(table(cells)), tmp_path / "rows"
        if request.param in ("pandas", "polars"):
            return frame.to_pandas() if request.param == "pandas" else frame
        getattr(frame, f"write_{request.param}")(path)
        return path

    return make


@pytest.mark.parametrize(
    ("cells", "time_format"),
    [
        (["2026-03-01", None], None),
        (["2026-03-01", "soon", "2026-02-30"], None),
        (["2026-03-01", "2026-03-01 12:00:00"], None),
        (["2026-03-01", "2026-03-02T01:00Z", str(SECONDS)], None),
        (["01/03/2026"], "%d/%m/%Y"),
        (["Sun, 01 Mar 2026"], "%a, %d %b %Y"),
        (["01/03/2026 12:00 UTC"], "%d/%m/%Y %H:%M %Z"),
        ([20260301, None], "%Y%m%d"),
        ([1032026], "%d%m%Y"),
        ([202603], "%Y%m"),
        ([2026060], "%Y%j"),
        ([202603011200.0], "%Y%m%d%H%M"),
        ([DAYS, None], "days"),
        ([DAYS + 0.5], "days"),
        ([SECONDS, None], None),
        ([SECONDS], "s"),
        ([SECONDS], "%s"),
        ([SECONDS * 10**3, None], "ms"),
        ([SECONDS * 1e3 + 0.5, 1e300], "ms"),
        ([SECONDS * 10**6], "us"),
        ([SECONDS * 10**9], "ns"),
    ],
    ids=str,
)
def test_the_first_of_march_in_new_york(source, cells, time_format):
    assert days(source(*cells), time_format) == [MARCH_1]


@pytest.mark.parametrize(
    "cells",
    [
        [0, 1, 13877],
        [2026030212, 2026030213],
        [2603021200],
        [202605],
        [46083],
        [SECONDS * 1000],
        [SECONDS, 0],
        ["2026-03-01", "20260302"],
    ],
    ids=str,
)
def test_a_time_is_never_guessed_from_a_number(source, cells):
    message = f"column 't' is '?({cells[0]}|{cells[-1]}).*--time-format"
    with pytest.raises(ValueError, match=message):
        scored(source(*cells))


def test_small_numbers_can_be_declared_seconds(source):
    assert days(source(0, 86_400), "s", "UTC") == [date(1970, 1, 1), date(1970, 1, 2)]


@pytest.mark.parametrize(
    ("time_format", "first"),
    [("%Y%W", date(2026, 2, 2)), ("%Y%U", date(2026, 2, 1)), ("%G%V", date(2026, 1, 26))],
)
def test_weeks(source, time_format, first):
    expected = [first + timedelta(weeks=weeks) for weeks in (0, 15, 35)]
    assert days(source(202605, 202620, 202640), time_format) == expected


@pytest.mark.parametrize(
    "time_format",
    ["%Y%V", "%Y%m%W", "%Y %a", "%Y%d", "%m/%d", "%H:%M", "%x %H %p", "%x %I", "%Y%Y", "%F", "sec"],
)
def test_a_format_with_a_part_that_would_not_count_is_refused(time_format):
    with pytest.raises(ValueError, match=f"--time-format .*{time_format}"):
        scored(pa.table(table(["1"])), time_format)


@pytest.mark.parametrize(
    ("cell", "time_format"),
    [("Mon 01/03/2026", "%a %d/%m/%Y"), ("01/03/2026 12 EST", "%d/%m/%Y %H %Z")],
)
def test_a_part_that_disagrees_is_refused(cell, time_format):
    with pytest.raises(ValueError, match="does not fit the time format"):
        scored(pa.table(table([cell])), time_format)


def test_digits_too_few_for_the_format_are_invalid(source):
    timeline = scored(source(202611, 20261101), "%Y%m%d")
    assert (timeline.count, timeline.skipped) == (1, 1)


MIDNIGHTS = {
    "pandas": pd.DataFrame(table([MIDNIGHT, None])),
    "pandas objects": pd.DataFrame(table(pd.Series([MIDNIGHT, None], dtype=object))),
    "pandas categorical": pd.DataFrame(table(pd.Categorical([MIDNIGHT]))),
    "polars": pl.DataFrame(table([MIDNIGHT])),
    "arrow": pa.table(table([MIDNIGHT])),
    "text": pa.table(table(["2026-03-01T00:00:00.000"])),
    "untidy text": pa.table(table(["2026-03-01 00:00", "soon"])),
}


@pytest.mark.parametrize("frame", MIDNIGHTS.values(), ids=MIDNIGHTS)
def test_naive_midnights_are_ambiguous_west_of_greenwich(frame):
    with pytest.raises(ValueError, match=r"row 0: .*--time-format .* days for dates, or s"):
        scored(frame)
    assert days(frame, "days") == days(frame, tz="Asia/Tokyo") == days(frame, tz="UTC") == [MARCH_1]
    assert days(frame, "s") == [date(2026, 2, 28)]


def test_a_time_of_day_is_not_dropped():
    frame = pd.DataFrame(table([MIDNIGHT, NOON]))
    assert days(frame) == [date(2026, 2, 28), MARCH_1]
    with pytest.raises(ValueError, match=r"row 1: .* has a time of day"):
        scored(frame, "days")


COLUMNS = {
    "months": pd.Series(["2026-03", None], dtype="period[M]"),
    "hours": pd.Series(["2026-03-01 05:00", "2026-03-01 06:00"], dtype="period[h]"),
    "dates and datetimes": pd.Series([MARCH_1, NOON, None]),
    "datetimes and numbers": pd.Series([NOON, SECONDS + 3600, np.nan]),
    "text and datetimes": pd.Series(["2026-03-01", NOON]),
    "decimals": pd.Series([Decimal(SECONDS), None]),
    "zoned midnights": pd.Series([MIDNIGHT]).dt.tz_localize("UTC"),
    "zoned categories": pd.Series([MIDNIGHT]).dt.tz_localize("UTC").astype("category"),
    "arrow dates": pd.Series([MARCH_1, None], dtype="date64[pyarrow]"),
    "polars dates": pl.Series([MARCH_1, None]),
    "polars zoned midnights": pl.Series([MIDNIGHT]).dt.replace_time_zone("UTC"),
    "polars categorical": pl.Series([str(NOON), str(MARCH_1), None], dtype=pl.Categorical),
    "polars enum": pl.Series([str(NOON)], dtype=pl.Enum([str(NOON)])),
}


@pytest.mark.parametrize("column", COLUMNS.values(), ids=COLUMNS)
def test_score_and_update_read_alike(column):
    frame = (pd.DataFrame if isinstance(column, pd.Series) else pl.DataFrame)(table(column))
    timeline = scored(frame, every=timedelta(hours=1))
    assert timeline.result() == timeline(frame["y_true"], frame["y_pred"], t=column)
    assert len(timeline.result()) == sum(not pd.isna(t) for t in column)


@pytest.mark.parametrize("time_of_day", ["", " 00:00:00", " 23:59:59.999999999"])
def test_a_far_date_in_text_is_invalid(source, time_of_day):
    timeline = scored(source(f"9999-12-31{time_of_day}", str(NOON)))
    assert (timeline.count, timeline.skipped) == (1, 1)


@pytest.mark.parametrize(
    "open_folder",
    [
        lambda folder: folder / "store=a",
        lambda folder: ds.dataset(folder / "store=a"),
        lambda folder: ds.dataset([ds.dataset(folder / "store=a")]),
        lambda folder: ds.dataset(folder, partitioning="hive").filter(ds.field("store") == "a"),
    ],
    ids=["path", "dataset", "union", "filtered"],
)
def test_a_far_date_in_int96_is_invalid(tmp_path, open_folder):
    for store in "ab":
        (folder := tmp_path / f"store={store}").mkdir()
        rows = pa.table(table([NOON, datetime(9999, 12, 31)]))
        pq.write_table(rows, folder / "part.parquet", use_deprecated_int96_timestamps=True)
    timeline = scored(open_folder(tmp_path))
    assert (timeline.count, timeline.skipped) == (1, 1)


@pytest.mark.parametrize("cell", [True, timedelta(1), NOON.time()], ids=str)
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_what_is_no_time_is_a_type_error(frame, cell):
    with pytest.raises(TypeError, match="t must hold datetimes"):
        scored(frame(table([cell])))
