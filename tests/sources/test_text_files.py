"""CSV and JSON Lines as people save them: the clean file's result, or an error with the cause."""

import csv
import gzip
import io
import json
import math
from datetime import UTC, datetime
from unittest.mock import patch

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import runscore as rs
from runscore.sources import blocks

CLEAN = "store,y_true,y_pred\nZürich,1,1.5\n007,2,2\nNA,3,5.25\nZürich,8,7\n"
BY_STORE = {"Zürich": 0.75, "007": 0.0, "NA": 2.25}
SKIPPING = rs.MAE(on_invalid="skip")
BY_DAY = rs.Timeline(rs.MAE(), "day")
HEADER = "y_true,y_pred\n"

SAVED = {
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "doubled CR": CLEAN.replace("\n", "\r\r\n"),
    "no last newline": CLEAN.rstrip(),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "empty lines": CLEAN.replace("\n", "\n\n"),
    "empty rows": CLEAN.replace("007", ',,\n"","",""\n , ,\n007') + ",,\n",
    "an empty row of just the right width": CLEAN.replace("007", ",,\n007"),
    "a spreadsheet's title": "Title,,\n,,\n" + CLEAN,
    "a title with a name in it": 'y_true by store, "2026"\n' + CLEAN.replace(",", ";"),
    "Excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "case and padding": CLEAN.replace("store,y_true,y_pred", ' Store ,Y_TRUE, "y_pred"'),
    "padded cells": CLEAN.replace(",", " , "),
    "all quoted": '"' + CLEAN.rstrip().replace(",", '","').replace("\n", '"\n"') + '"\n',
    "a key padded with NUL": CLEAN.replace("007", "007\0\0"),
    "a typeset minus": CLEAN.replace(",8,7", ",−8,−7"),
    "a trailing delimiter": CLEAN.replace("\n", ",\n"),
    "decomposed accents": CLEAN.replace("ü", "u\u0308", 1),
    "a repeated header": CLEAN.replace("NA,", "\ufeffstore,y_true,y_pred\nNA,"),
    "notes of two lines": CLEAN.replace("\n", ',"a\n""b"",\nc"\n'),
    "a pasted table": CLEAN.replace("\n", ',"pasted\na,1,2,x\nb,3,4,y\nend"\n'),
    "a column called total": CLEAN.replace("\n", ",total\n", 1)
    .replace("\n", ",0\n")
    .replace("l,0", "l")
    + "store,y_true,y_pred,total\n",
    "inch marks": CLEAN.replace("\n", ',5" pipe\n'),
    "signs and exponents": CLEAN.replace(",8,7", ",+8.,.7E1"),
    "another encoding where it is not read": CLEAN.encode()
    .replace(b"\n", b",caf\xe9\n")
    .replace(b"y_pred,caf\xe9", b"y_pred,note"),
    "gzip in two members": gzip.compress(CLEAN[:30].encode()) + gzip.compress(CLEAN[30:].encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
}


@pytest.mark.usefixtures("_block_sizes")
@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_gives_the_clean_result(score, content):
    scored = score(content, key="store")
    assert (scored.result(), scored.count, scored.skipped) == (BY_STORE, 4, 0)


REFUSED = {
    "a wider export joined on": (
        HEADER + "1,2\n" + "id,y_true,y_pred\n7,3,4\n",
        "line 3: a second header",
    ),
    "an export with its columns swapped": (HEADER + "1,2\ny_pred,y_true\n3,4\n", "line 3: a sec"),
    "an export without the columns, above": ("a,b\n1,2\n" + HEADER + "3,4\n", "line 2: there are"),
    "an export with semicolons, above": ("a;b\n1;2\n" + HEADER + "3,4\n", "line 2: there are"),
    "ditto marks": (
        'y_true,y_pred,note\n1,2,rain\n3,4,"\n5,6,"\n',
        "line 3: a quote is not closed until line 4",
    ),
    "two stray quotes": (
        'note\ty_true\ty_pred\n"best\t1\t2\nx\t3\t4\ntv 32"\t5\t6\n',
        "line 2: a quote is not closed until line 4",
    ),
    "an unclosed quote": (
        'y_true,y_pred,note\n1,2,ok\n3,4,"open\n5,6,ok\n7,8,ok\n',
        "line 3: a quote is not closed",
    ),
    "an unclosed quote among closed ones": (
        'y_true,y_pred,note\n1,2,"open\n3,4,"ok"\n5,6,"open\n7,8,"ok"\n',
        "line 2: a quote is not closed",
    ),
    "a file cut off in a quote": (HEADER + '1,2\n3,"4', "line 3: a quote is not closed"),
    "decimal commas": (
        "y_true;y_pred\n1;2\n1,5;2\n",
        "line 3: column 'y_true' is '1,5'.*--decimal",
    ),
    "thousands": (HEADER + '1,"1,234.5"\n', "line 2: column 'y_pred' is '1,234.5'.*--thousands"),
    "a currency": (HEADER + "1,$12\n", r"line 2: column 'y_pred' is '\$12'"),
    "UTF-16": (CLEAN.encode("utf-16"), "not UTF-8.*--encoding"),
    "a missing column": (
        "Title\nsold,Y_pred\n1,2\n",
        "no column 'y_true': it has 'sold', 'Y_pred'",
    ),
    "a doubled column": ("y_true,y_pred,y_pred\n1,2,3\n", "several columns called 'y_pred'"),
    "nothing": ("", "is empty"),
    "a workbook": (b"PK\x03\x04", "workbook"),
    "a JSON array": ('[\n {"y_true": 1, "y_pred": 2}\n]', "JSON array"),
    "truncated gzip": (gzip.compress(CLEAN.encode())[:-12], "cannot be read"),
    "a missing field": ('{"y_true": 1, "guess": 2}\n', "column 'y_pred'.* 'y_true', 'guess'"),
}


@pytest.mark.usefixtures("_block_sizes")
@pytest.mark.parametrize("metric", [rs.MAE(), SKIPPING], ids=["raise", "skip"])
@pytest.mark.parametrize(("content", "message"), REFUSED.values(), ids=REFUSED)
def test_refuses_with_the_cause(score, content, message, metric):
    with pytest.raises(ValueError, match=rf"rows\.txt.*{message}"):
        score(content, metric)


ROW = '{"y_true": 1, "y_pred": 2}\n'
INVALID = {
    "a word": (HEADER + "1,2\n\n3,oops\n", "line 4: column 'y_pred' is 'oops'"),
    "NA": (HEADER + "1,2\nNA,NA\n", "line 3: column 'y_true' is 'NA'"),
    "an empty cell": (HEADER + "1,2\n,3\n", "line 3: column 'y_true' is ''"),
    "an overflow": (HEADER + "1,2\n1e999,3\n", "line 3: column 'y_true' is '1e999'"),
    "a spreadsheet's error": (HEADER + "1,2\n#DIV/0!,3\n", "line 3: column 'y_true' is '#DIV/0!'"),
    "only a key": ("k,y_true,y_pred\na,1,2\nb,,\n", "line 3: column 'y_true' is ''"),
    "after two lines": ('k,y_true,y_pred\n"a\nb",1,2\nc,x,1\n', "line 4: column 'y_true' is 'x'"),
    "a short row that starts with #": (HEADER + "1,2\n#7\n", "line 3: '#7' has 1 fields"),
    "a field too many": ("k,y_true,y_pred\na,1,2\nb,9,3,4\n", "line 3: 'b,9,3,4' has 4 fields"),
    "totals": ("k,y_true,y_pred\na,1,2\nTotal,1,2\n,,\n", "line 3: .* a row of totals"),
    "totals labelled last": ("y_true,y_pred,k\n1,2,a\n1,2,Total\n", "line 3: .* a row of totals"),
    "totals after CR": ("k,y_true,y_pred\ra,1,2\rTotal,1,2\r", "line 3: .* a row of totals"),
    "totals after CR CR": ("k,y_true,y_pred\na,1,2\r\r\nTotal,1,2\r\r\n", "line 3: 'Total,1,2'"),
    "null": (ROW + '{"y_true": null, "y_pred": 2}', "line 2: column 'y_true' is missing"),
    "a field left out": (ROW + '\n{"y_true": 2}', "line 3: column 'y_pred' is missing"),
    "a list": (ROW + '{"y_true": [1], "y_pred": 2}', r"line 2: column 'y_true' is \[1\]"),
    "cut-off JSON": (ROW + '{"y_true": 2, "y_p', "line 2: .* is not JSON"),
    "no object": (ROW + "7\n", "line 2: '7' is not an object"),
    "deep nesting": (
        ROW + '{"a":' + "[" * 10**6 + "]" * 10**6 + "}",
        "line 2: .* is (not JSON|missing)",
    ),
    "deep nesting in an object": (ROW + '{"a":' * 300_000, "line 2: .* is not JSON"),
}


@pytest.mark.parametrize(("content", "message"), INVALID.values(), ids=INVALID)
def test_an_invalid_row_is_named_or_counted(score, content, message):
    with pytest.raises(ValueError, match=rf"rows\.txt, {message}.*--skip-invalid"):
        score(content)
    scored = score(content, SKIPPING)
    assert (scored.result(), scored.count, scored.skipped) == (1, 1, 1)


@pytest.mark.parametrize(
    ("start", "line"),
    [("k,y_true,y_pred\n", "{},{},0\n"), ("", '{{"k": {}, "y_true": {}, "y_pred": 0}}\n')],
    ids=["CSV", "JSON Lines"],
)
def test_types_are_not_guessed_from_a_sample(score, start, line):
    last = line.format("007" if start else '"007"', 1.5)
    result = score(start + line.format(7, 1) * 200_000 + last, key="k").result()
    assert result == {"7" if start else 7: 1, "007": 1.5}


def test_lines_are_counted_across_blocks(score):
    with pytest.raises(ValueError, match="line 1200003: column 'y_pred' is '-inf'"):
        score("Title\n" + HEADER + "1,2.5\n" * 1_200_000 + "1,-inf\n")


def test_a_domain_and_a_weight_name_their_columns(score):
    with pytest.raises(ValueError, match=r"line 2: column 'sold' is '-3', but MSLE needs"):
        score("sold,y_pred\n-3,1\n", rs.MSLE(), y_true="sold")
    with pytest.raises(ValueError, match="line 2: column 'n' is '-1', but a weight"):
        score("y_true,y_pred,n\n3,1,-1\n", w="n")


def test_a_weightless_row_may_hold_anything(score):
    scored = score("y_true,y_pred,use\n3,1,True\noops,,false\n", w="use")
    assert (scored.result(), scored.count) == (2, 1)


def test_a_key_called_total_is_a_key(score):
    assert score("k,y_true,y_pred\nTotal,1,2\na,1,1\nTotal,1,4\n", key="k").count == 3


def test_totals_above_a_footnote_are_not_data(score):
    scored = score("k,y_true,y_pred\na,1,2\nTotal,1,9\nSource: sales,,\n", SKIPPING)
    assert (scored.result(), scored.skipped) == (1, 2)


def test_rows_with_another_delimiter_are_not_a_title(score):
    scored = score("y_true;y_pred\n1;2\n" + HEADER + "3,9\n", SKIPPING)
    assert (scored.result(), scored.count, scored.skipped) == (1, 1, 2)


def test_json_fields_may_change_case_between_lines(score):
    line = '{{"y_true": 1, "y_pred": 2, {}}}\n'.format
    assert score(line('"k": "a"') + line('"K": "a"'), key="k").result() == {"a": 1}
    twins = line('"k": "a", "K": "b"') + line('"K": "b"')
    assert score(twins, key="k").result() == {"a": 1, None: 1}


@pytest.mark.parametrize(
    ("date", "other", "form"),
    [
        (20260101, 0, "%Y%m%d"),
        (20260101, 99991231, "%Y%m%d"),
        (202601, -1, "%Y%m"),
        (2026, 0, "%Y"),
    ],
)
def test_dates_in_digits_do_not_pass_for_seconds(score, date, other, form):
    rows = f"t,y_true,y_pred\n{other},1,9\n{date},1,2\n"
    with pytest.raises(ValueError, match=f"line 3: .*{form} or %s"):
        score(rows, BY_DAY, t="t")
    scored = score(rows, rs.Timeline(SKIPPING, "day"), t="t", time_format=form)
    assert (scored.result(), scored.skipped) == ({datetime(2026, 1, 1, tzinfo=UTC): 1}, 1)


def test_an_exact_name_wins_over_another_case(score):
    assert score("Y,y,y_pred\n1,5,0\n", y_true="y").result() == 5


def test_one_column_in_several_roles(score):
    scored = score(HEADER + "02,1\n3,1\n", key="y_true", w="y_true")
    assert scored.result() == {"02": 1, "3": 2}


def test_an_empty_key_is_none(score):
    assert score("k,y_true,y_pred\n,1,2\n ,1,4\n", key="k").result() == {None: 2}


def test_a_header_alone_has_no_rows(score):
    assert math.isnan(score(HEADER).result())


def test_long_cells_are_read_and_endless_lines_refused(score):
    assert score(f"y_true,y_pred,note\n1,2,{'x' * 500_000}\n\n").count == 1
    assert csv.field_size_limit() < blocks.LONGEST_ROW  # the program's own setting is left alone
    with pytest.raises(ValueError, match="line 3: longer than 16 MB"):
        score(HEADER + "1,2\n" + "9" * (21 << 20))


@pytest.mark.parametrize(
    ("cell", "options"),
    [
        ("1234,5", {"decimal": ","}),
        ("1.234,5", {"decimal": ",", "thousands": "."}),
        ("1\u202f234,5", {"decimal": ",", "thousands": " "}),
        ("1,234.5", {"thousands": ","}),
        ("1’234.5", {"thousands": "'"}),
    ],
)
def test_options_settle_a_number(score, cell, options):
    assert score(f"y_true;y_pred\n{cell};0\n", **options).result() == 1234.5


@pytest.mark.parametrize(
    ("cell", "options"), [("1.234", {"decimal": ","}), ("1,5", {"thousands": ","})]
)
def test_a_number_against_the_options_is_refused(score, cell, options):
    with pytest.raises(ValueError, match="not a plain number"):
        score(f"y_true;y_pred\n{cell};0\n", SKIPPING, **options)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding(score, encoding):
    with pytest.raises(ValueError, match="--encoding"):
        score(CLEAN.encode(encoding), key="store")
    packed = gzip.compress(CLEAN.encode(encoding))
    assert score(packed, key="store", encoding=encoding).result() == BY_STORE


@pytest.mark.parametrize(
    ("cells", "time_format"),
    [
        (["2026-03-02"], None),
        (["2026-03-02 23:59:59.999999999"], None),
        (["2026-03-01T23:30:00-01:00", "2026-03-02T00:00Z"], None),
        (["1772409600", "1772409600.5"], None),
        (["2026-03-02", "2026-03-03T00:30+01:00", "1772409600", "2026-03-02 01:00:00 UTC"], None),
        (["02/03/2026"], "%d/%m/%Y"),
        (["3/2/26 5:00 PM"], "%m/%d/%y %I:%M %p"),
        (["20260302"], "%Y%m%d"),
    ],
)
def test_times(score, cells, time_format):
    content = "y_true,y_pred,t\n" + "".join(f"1,2,{cell}\n" for cell in cells)
    scored = score(content, BY_DAY, t="t", time_format=time_format)
    assert (scored.result(), scored.count) == ({datetime(2026, 3, 2, tzinfo=UTC): 1}, len(cells))


@pytest.mark.parametrize(
    "cell", ["02/03/2026", "2.3.2026", "2 Mar 2026", "20260302", "46083", "1772409600000"]
)
@pytest.mark.parametrize("more", ["", "1,2,soon\n"])
def test_an_ambiguous_time_is_never_skipped(score, cell, more):
    with pytest.raises(ValueError, match=f"line 2: column 't' is '{cell}'.*--time-format"):
        score(f"y_true,y_pred,t\n1,2,{cell}\n{more}", rs.Timeline(SKIPPING, "day"), t="t")


def test_seconds_that_look_like_dates_can_be_declared(score):
    scored = score("y_true,y_pred,t\n1,2,46083\n", BY_DAY, t="t", time_format="%s")
    assert list(scored.result()) == [datetime(1970, 1, 1, tzinfo=UTC)]


@pytest.mark.parametrize("cell", ["", "soon", "9999-12-31", "2026-02-30"])
def test_a_bad_time_is_an_invalid_row(score, cell):
    content = f"y_true,y_pred,t\n1,2,1772409600\n1,2,{cell}\n"
    with pytest.raises(ValueError, match=f"line 3: column 't' is '{cell}'"):
        score(content, BY_DAY, t="t")
    assert score(content, rs.Timeline(SKIPPING, "day"), t="t").skipped == 1


def test_json_values_keep_their_meaning(score):
    keys = [1.5, 2**63 + 1, 2**63 + 2, None, "2026-01-01", True]
    lines = [json.dumps({"K": key, "y_true": "3", "y_pred": 1, "more": {"a": []}}) for key in keys]
    assert score("\n".join(lines), key="k").result() == dict.fromkeys(keys, 2)


def test_two_objects_on_a_line_are_refused(score):
    with pytest.raises(ValueError, match=r"line 2: .* is not JSON"):
        score(ROW + ROW.strip() + ROW)


@settings(derandomize=True, max_examples=80, deadline=None)
@given(
    rows=st.lists(st.tuples(st.text('a",;\n\r #', max_size=6), st.floats(0, 1e30)), min_size=1),
    delimiter=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    size=st.integers(30, 200),
)
def test_any_block_size_reads_what_was_written(tmp_path_factory, rows, delimiter, quoting, size):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, quoting=quoting)
    writer.writerows([("y_true", "y_pred", "k"), *((y, 0, key) for key, y in rows)])
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes(text.getvalue().encode())
    expected = rs.GroupBy(rs.MaxError())
    for key, y in rows:
        expected.update(y, 0, key=key.strip() or None)
    with patch.object(blocks, "BLOCK_BYTES", size):
        scored = rs.score(path, expected.fresh(), key="k")
    assert (scored.result(), scored.count) == (expected.result(), len(rows))
