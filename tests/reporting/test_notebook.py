"""The table that a notebook shows."""

import subprocess
import sys
from datetime import timedelta
from xml.etree import ElementTree

import numpy as np

import runscore as rs


def shown(accumulator):
    """The text of each row's cells, and of the note under the table."""
    root = ElementTree.fromstring(accumulator._repr_html_())
    rows = [[cell.text or "" for cell in row] for row in root.iter("tr")]
    return rows, root.find("p/small").text


def test_a_suite_has_a_row_for_each_metric():
    suite = rs.Suite(rs.MAE(), rs.R2(), on_invalid="skip")
    assert shown(suite)[0][1:] == [["mae", "undefined"], ["r2", "undefined"]]
    suite.update([1, 2, 3, None], [1, 2, 4, 0])
    rows, note = shown(suite)
    assert rows[1:] == [["mae", "0.3333"], ["r2", "0.5000"]]
    assert note.endswith("3 rows · 1 skipped")


def test_groups_and_times_have_a_row_each():
    groups = rs.GroupBy(rs.Timeline(rs.MAE(), "day", "Europe/Paris"), ["city", "tier"])
    groups.update([1, 3], [0, 0], t=[0, 86400], key=("Oslo", 2))
    assert shown(groups)[0] == [
        ["city", "tier", "time", "count", "mae"],
        ["Oslo", "2", "1970-01-01 00:00:00+01:00", "1", "1"],
        ["Oslo", "2", "1970-01-02 00:00:00+01:00", "1", "3"],
    ]


def test_a_comparison_gives_its_interval_and_verdict():
    compare = rs.Compare(rs.MAE())
    compare.update(np.zeros(100), np.ones(100), 3 + np.random.default_rng(0).random(100))
    _, a, _, (heading, difference) = shown(compare)[0]
    low, high = compare.result().difference[1:]
    assert (a, heading) == (["mae a", "1"], "mae a − b")
    assert difference.endswith(f"({low:.3f} to {high:.3f}, a is better)")


def test_keys_and_names_stay_text():
    markup = "<script>alert(1)</script>&amp;"
    groups = rs.GroupBy(rs.Suite(**{f"{markup}1": rs.MAE()}), markup)
    groups.update([1, 1], [0, 0], key=[markup, "\x1b\u202e"])
    head, first, second = shown(groups)[0]
    assert (head, first[0], second[0]) == ([markup, "count", f"{markup}1"], markup, r"\x1b\u202e")


def test_the_size_is_bounded():
    groups = rs.GroupBy(rs.MAE())
    groups.update(np.ones(100_000), np.zeros(100_000), key=np.arange(100_000))
    assert "20 of 100,000 results" in shown(groups)[1]
    outputs = rs.PerOutput(rs.MAE())
    outputs.update(np.ones(500), np.zeros(500))
    assert len(shown(outputs)[0]) == 51


def test_empty_wrappers_show_a_heading():
    inner = rs.Compare(rs.PerOutput(rs.Suite()))
    for empty in [inner, rs.GroupBy(inner), rs.Timeline(inner, timedelta(hours=1))]:
        assert len(shown(empty)[0]) == 1


def test_it_needs_no_extra():
    program = "import sys, runscore as rs; rs.Suite()._repr_html_(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"jinja2", "pandas"} & set(loaded)
