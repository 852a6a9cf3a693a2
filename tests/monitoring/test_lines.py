"""JSON Lines, whole and broken, cut into pieces anywhere."""

import json
import random
import tracemalloc
from datetime import UTC, datetime, timedelta

import pytest

import runscore as rs
from runscore.monitoring.joining.decoded import count_lines
from runscore.monitoring.service.decoding import Naming
from runscore.monitoring.service.inbox import Inbox
from runscore.monitoring.service.lines import LONGEST_LINE, Cutter


def fed(pieces, metric=None, by=(), time_format=None, **named):
    monitor, complaints = rs.Monitor(metric or rs.MBE(), timedelta(days=1), clock="event"), []
    inbox = Inbox(monitor, Naming(named, by, time_format), complaints.append)
    cutter, done = Cutter(), 0
    for piece in [*pieces, None]:
        lines = cutter.finish() if piece is None else cutter.take(piece)
        inbox.take(lines, "input", done)
        done += lines.count(b"\n")
    return monitor, complaints


@pytest.mark.parametrize("size", [1, 7, 50, 1000])
def test_any_cut_gives_the_same_rows_and_line_numbers(size):
    text = (
        '\ufeff{"y_true": 3, "y_pred": 1, "note": {"é": [1]}}\r\n'
        "\n"
        '{"id": "é", "y_pred": "1.5", "y_true": null, "w": 2}\n'
        "oops\n"
        '{"id": [1, "a"], "y_true": 4}\n'
        '{"y_pred": 4}\n'
        '{"id": [1, "a"], "y_pred": 2}\n'
        '{"id": "\\u00e9", "y_true": 6.5}'
    ).encode()
    monitor, complaints = fed(text[start : start + size] for start in range(0, len(text), size))
    assert (monitor.result(), monitor.stats) == (3.5, (8, 3, 0, 0, 0, 0, 2, 0))
    assert [each.split(":")[0] for each in complaints] == ["input, line 4", "input, line 6"]


@pytest.mark.parametrize(
    ("line", "rows", "reason"),
    [
        (b"[1, 2]", 1, "not an object"),
        (b'{"y_true": 1, "y_pred": NaN}', 2, "must be finite"),
        (b'{"y_true": 1, "y_pred": {}}', 2, "y_pred"),
        (b'{"y_true": 1, "y_pred": 1, "t": "20260302"}', 1, "may be a date"),
        (b'{"y_true": 1, "y_pred": 1, "t_ns": "x"}', 1, "int"),
        (b'{"y_true": 1, "y_pred": "1,5"}', 1, "y_pred"),
        (b'{"y_true": 1, "y_pred": "x"}', 1, "y_pred is 'x', which is not a number"),
        (b'{"y_true": 1e999, "y_pred": 1}', 2, "y_true"),
        (b'{"y_true": "inf", "y_pred": 1}', 2, "must be finite"),
        (b'{"y_true": 1, "y_pred": 1, "t": "01/02/2026"}', 1, "not an ISO 8601 time"),
        (b'{"y_true": 1, "y_pred": 1, "t": 1800000000000}', 1, "may not be seconds"),
        (b'{"y_true": 1, "y_pred": 1, "w": -1}', 2, "not negative"),
        (b'{"y_true": 1, "y_pred": 1} {"y_true": 1, "y_pred": 1}', 1, "not JSON"),
        (b'{"y_true": 1, "y_pred": 1', 1, "not JSON"),
        (b'{"id": "\xff", "y_pred": 1}', 1, "\ufffd"),
        (b'{"id": {}, "y_pred": 1}', 1, "id must be"),
        (b'{"actual": 1}', 1, "no target and no prediction"),
        pytest.param(b'{"id": ' + b"[" * 100_000, 1, "nested too deeply", id="deep"),
    ],
)
def test_a_bad_line_is_counted_and_named_and_its_neighbours_count(line, rows, reason):
    good = b'{"y_true": 3, "y_pred": 1}\n'
    monitor, (complaint,) = fed([good * 2 + line + b"\n" + good])
    assert (monitor.result(), monitor.stats.matched, monitor.stats.invalid) == (2, 3, rows)
    assert complaint.startswith("input, line 3: ")
    assert reason in complaint


def test_a_line_past_the_limit_is_refused_without_being_held():
    row = b'{"y_true": 3, "y_pred": 1}'
    pieces = [row.ljust(LONGEST_LINE), b"\n", *[b" " * 65_536] * 1000, row + b"\n" + row + b"\nx"]
    fed([row])
    tracemalloc.start()
    try:
        monitor, complaints = fed(pieces)
        assert tracemalloc.get_traced_memory()[1] < 4 * LONGEST_LINE
    finally:
        tracemalloc.stop()
    assert (monitor.stats.matched, monitor.stats.invalid) == (2, 2)
    assert "line 2: it is longer than the limit" in complaints[0]
    assert "line 4" in complaints[1]


@pytest.mark.parametrize(
    "time",
    [
        b"1767225600",
        b'"1767225600.0"',
        b'"2026-01-01"',
        b'"2026-01-01 01:00:00+01:00"',
        b'"20260101T00Z"',
    ],
)
def test_spellings_of_a_time(time):
    line = b'{"y_true": 3, "y_pred": 1, "at": %s}' % time
    monitor, _ = fed([line], rs.Timeline(rs.MBE(), timedelta(seconds=1)), t="at")
    assert monitor.result() == {datetime(2026, 1, 1, tzinfo=UTC): 2}


@pytest.mark.parametrize(
    ("by", "keys"),
    [
        (("city",), ["Oslo", ("Rome", 2), None]),
        (("key",), [None, ("Rome", 2)]),
        (("city", "id"), [("Oslo", 0), ("Rome", 2), (None, None)]),
    ],
)
def test_keys_come_from_the_named_fields_or_from_a_clients_key(by, keys):
    lines = b"""{"y_true": 3, "y_pred": 1, "city": "Oslo", "id": 0}
        {"y_true": 3, "y_pred": 1, "key": ["Rome", 2]}
        {"y_true": 3, "y_pred": 1}"""
    assert list(fed([lines], rs.GroupBy(rs.MBE()), by=by)[0].result()) == keys


def test_lines_are_read_as_score_reads_them(tmp_path):
    lines = b"""{"Y_true": true, "y_pred": 0.5, "City": " Oslo ", "Weight": 3, "note": NaN}
{"Y_true": false, "y_pred": " 2 ", "City": "Oslo", "Weight": 1, "note": 1}
{"y_true": 4, "y_pred": 1, "city": "Rome", "weight": "2", "other": [1]}
"""
    (tmp_path / "rows.jsonl").write_bytes(lines)
    metric = rs.GroupBy(rs.MAE(), "city")
    monitor, complaints = fed([lines, lines], metric, by=("city",), w="weight")
    scored = rs.score(tmp_path / "rows.jsonl", metric, key="city", w="weight")
    assert (monitor.result(), complaints) == (scored.result(), [])
    assert monitor.result() == {"Oslo": 0.875, "Rome": 3}


@pytest.mark.parametrize(
    ("time_format", "t"), [("ms", b"1772409600000"), ("%Y%m%d", b'"20260302"')]
)
def test_a_time_format(time_format, t):
    line = b'{"y_true": 3, "y_pred": 1, "t": %s}\n' % t
    monitor, _ = fed([line, line], rs.Timeline(rs.MBE(), "day"), time_format=time_format)
    assert (monitor.result(), monitor.count) == ({datetime(2026, 3, 2, tzinfo=UTC): 2}, 2)


@pytest.mark.parametrize("time_format", [None, "ms", "%Y%m%d"])
def test_no_line_raises_since_a_journal_would_replay_it_at_each_start(time_format):
    rng = random.Random(0)
    names = ["id", "y_true", "Y_PRED", "y_pred", "t", "t_ns", "w", "key", "City", "model", "shadow"]
    names += ["refused", "", "t, unseen", "unused_0", "\ud800", "é\n", "by_0"]
    values = [1, 1, 2.5, 1.7e9, -(2**63), 10**400, True, None, float("nan"), "", " a", "1,5", "2"]
    values += ["\ud800", "2026-02-30", "0001-01-01T00:00+09:00", [], [1, [2]], ["\ud800"], {"a": 1}]
    rows = [{name: rng.choice(values) for name in rng.sample(names, 7)} for _ in range(1500)]
    lines = [json.dumps(row).encode() + b"\n" for row in rows]
    metric = rs.GroupBy(rs.MAE(), ["city", "model"])
    monitor, _ = fed(lines, metric, ("city", "model"), time_format)
    stats = rs.loads(rs.dumps(monitor)).stats
    assert len(rows) <= stats.logged == stats.matched + sum(stats[1:])


@pytest.mark.parametrize("text", [b"", b"a", b"\n" * 1000, b"ab\n\x8a" * 333 + b"\n"])
def test_lines_are_counted(text):
    assert count_lines(text) == text.count(b"\n")
