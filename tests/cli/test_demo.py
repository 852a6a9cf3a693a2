"""`runscore demo`, run as a user runs it."""

import os
import re
import subprocess
import sys
from itertools import pairwise
from urllib.parse import urlparse
from urllib.request import url2pathname

import pytest
from click.testing import CliRunner

from runscore.cli.main import main

EXTRAS = "dask duckdb jinja2 msgspec orjson pandas polars prometheus_client pyarrow"


def run(folder, hidden=""):
    """The demo's output, from a new process that cannot import the `hidden` libraries."""
    program = (
        f"import sys; sys.modules.update(dict.fromkeys({hidden.split()}));"
        "from runscore.cli.main import main; main(['demo'])"
    )
    done = subprocess.run(
        [sys.executable, "-c", program],
        cwd=folder,
        env=os.environ | {"TMPDIR": str(folder), "COLUMNS": "80", "PYTHONIOENCODING": "utf-8"},
        capture_output=True,
        encoding="utf-8",
        timeout=120,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("demo")


@pytest.fixture(scope="module")
def output(folder):
    return run(folder)


def test_the_race_stops_once_a_model_has_won(output):
    day, spare = map(int, re.search(r"day (\d+): fast has won, with (\d+) days", output).groups())
    assert day + spare == 1001
    assert f"{day - 100} rows" in output
    assert re.findall(r"\d +(yes|no) *$", output, re.MULTILINE) == ["yes"] + ["no"] * 4


def test_the_alert_fires_for_each_of_the_three_losses_and_every_row_is_matched(output):
    states = re.findall(r"mae>8: (\w+)", output)
    assert [after for state, after in pairwise(states) if state == "firing"] == ["ok"] * 3
    assert "2,534 logged, 1,267 matched, 0 pending, 0 expired" in output


def test_the_data_are_credited(output):
    assert "FiveThirtyEight" in output
    assert "Tecnojest" in output


def test_the_report_is_a_new_file_and_the_only_one(output, folder):
    (report,) = folder.iterdir()
    assert report.samefile(url2pathname(urlparse(output.split()[-1]).path))
    assert "1,267 rows" in report.read_text("utf-8")


def test_the_core_dependencies_are_enough(tmp_path):
    output = run(tmp_path, hidden=EXTRAS)
    assert "firing" in output
    assert 'pip install ".[report]"' in output
    assert not list(tmp_path.iterdir())


def test_the_live_demo_names_the_extra_that_it_needs(monkeypatch):
    monkeypatch.setitem(sys.modules, "aiohttp", None)
    assert 'pip install ".[watch]"' in CliRunner().invoke(main, ["demo", "--live"]).output


def test_the_report_goes_where_it_is_asked_to(tmp_path, monkeypatch):
    monkeypatch.setattr("runscore.cli.demo_learning.show", lambda console: None)
    result = CliRunner().invoke(main, ["demo", "--report", str(tmp_path / "flow.html")])
    assert result.exit_code == 0
    assert "Weakest groups" in (tmp_path / "flow.html").read_text("utf-8")
