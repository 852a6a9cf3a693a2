"""`runscore explain`, and cutting and restating history with `show` and `merge`."""

import csv
import io
import json
import shlex
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import runscore as rs
from runscore.cli import explain
from runscore.cli.main import main

SCORE = "--by city --time day --every day --metrics mae,rmse"


def run(line, status=0, input=None):
    result = CliRunner().invoke(main, shlex.split(line), input, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def document(line):
    return json.loads(run(f"{line} --json").stdout)


@pytest.fixture(autouse=True)
def rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, size = np.random.default_rng(0), 9000
    rows = pd.DataFrame({"city": rng.choice(["Oslo", "=Rome", "Lima"], size), "y_true": 0})
    rows["day"] = np.datetime64("2026-03-01") + np.arange(size) // 300
    rows["km"], rows["y_pred"], rows["old"] = rng.uniform(0, 40, size), *rng.normal(size=(2, size))
    is_late = rows.day >= "2026-03-21"
    rows.loc[is_late & (rows.city == "=Rome") & (rows.km >= 20), "y_pred"] *= 5
    rows["day"] = rows.day.dt.date.astype(str)
    for name, part in {"all": rows, "old": rows[~is_late], "new": rows[is_late]}.items():
        part.to_csv(f"{name}.csv", index=False)
        run(f"score {name}.csv {SCORE} --save {name}.json")
    return rows


@pytest.mark.parametrize(
    "given", ["all.json", "all.json --since 2026-03-21", "old.json new.json", "'[on]*.json'"]
)
def test_states(given):
    why = document(f"explain {given} --metric rmse")
    assert (why["metric"], why["segments"][0]["where"]) == ("rmse", {"city": "=Rome"})
    assert why["since"] == (None if " new" in given else "2026-03-21T00:00:00+00:00")
    assert why["after"] == pytest.approx(document("show new.json")["total"]["rmse"])


def test_a_cut_history():
    assert document("explain all.json --until 2026-03-21")["significant"] is False
    assert document("explain all.json --from 2026-03-21")["significant"] is False


def test_rows():
    first = document("explain old.csv new.csv --by city --feature km")["segments"][0]
    assert first["where"] == {"city": "=Rome", "km": {"low": 20, "high": None}}
    why = document("explain new.csv --feature city --y-pred y_pred --y-pred old --metric rmse")
    assert "For city =Rome, y_pred loses to old" in why["sentences"][1]


def test_text_in_a_pipe_and_a_table_on_a_terminal(capsys):
    result = run("explain - --csv", input=Path("all.json").read_text())
    total, mix, within, first, *_ = csv.DictReader(io.StringIO(result.stdout))
    assert float(total["effect"]) == float(mix["effect"]) + float(within["effect"])
    assert (first["segment"], first["significant"]) == ("city =Rome", "True")
    assert result.stderr == f"{rs.explain(rs.load('all.json'))}\n"
    explain._draw(rs.explain(rs.load("all.json")))
    assert capsys.readouterr().out.count("city =Rome") == 3


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("explain old.csv new.json", 2, "not one of each"),
        ("explain all.json --feature km", 2, "--feature is for files of rows"),
        ("explain old.csv new.csv --by city --since 2026-03-02", 2, "--since is for saved states"),
        ("explain old.csv new.csv", 1, "--feature"),
        ("explain all.json --since soon", 1, "since must be a date or a time"),
        ("explain missing.json", 1, "missing.json"),
        ("show all.json --since 2026-03-02T09:00Z", 1, "within a bucket"),
        ("merge all.json --since 2026-03-02 --save all.json", 2, "would be overwritten"),
        ("merge all.json --replace", 2, "a stored state, and then"),
        ("merge old.json new.json all.json --replace", 1, "also restates 2026-03-21"),
    ],
)
def test_refusals(line, status, message):
    assert message in run(line, status).stderr


def test_show_and_merge_cut():
    def lines(line):
        return sorted(run(line).stdout.splitlines())

    assert lines("show all.json --since 2026-03-21") == lines("show new.json")
    assert lines("merge old.json new.json --until 2026-03-21") == lines("show old.json")


def test_replacing_a_day_with_its_shards_can_be_repeated(rows):
    is_redone = rows.day == "2026-03-05"
    rows.loc[is_redone, "y_pred"] = 7
    Path("redone").mkdir()
    for city in "Oslo", "Lima":
        rows[is_redone & (rows.city == city)].to_csv("shard.csv", index=False)
        run(f"score shard.csv {SCORE} --save redone/{city}.json")
    kept = rows[~is_redone | (rows.city != "=Rome")]
    replacing, stored = (
        "merge all.json redone --replace --save all.json",
        Path("all.json").read_bytes(),
    )
    assert "'=Rome' has rows at 2026-03-05" in run(replacing, 1).stderr
    assert Path("all.json").read_bytes() == stored
    for _ in range(2):
        assert "buckets restated: 1" in run(f"{replacing} --drop-missing").stderr
        total = document("show all.json")["total"]
        assert (total["count"], total["mae"]) == (
            len(kept),
            pytest.approx(kept.y_pred.abs().mean()),
        )


def test_a_monitor_is_explained_by_the_view_that_can_answer(rows):
    views = {
        "now": rs.GroupBy(rs.TimeRolling(rs.MAE(), timedelta(days=1)), "city"),
        "history": rs.GroupBy(rs.Timeline(rs.MAE(), "day"), "city"),
        "race": rs.Leaderboard(rs.MAE(), ["new", "old"]),
    }
    monitor = rs.Monitor(views, timedelta(days=2), clock="event")
    for day, part in rows.groupby("day"):
        by_model = {"new": part.y_pred, "old": part.old}
        monitor.log_prediction(part.index, by_model, np.datetime64(day), part.city)
        monitor.log_label(part.index, part.y_true)
    rs.save(monitor, "monitor.json")
    assert rs.explain(monitor) == rs.explain(monitor.snapshot("history"))
    assert rs.explain(monitor, against="old", model="new").change > 0
    for options in ["", "--since 2026-03-21", "--from 2026-03-05"]:
        assert document(f"explain monitor.json {options}")["since"].startswith("2026-03-21")
    assert document("explain monitor.json --model new --against old")["against"] == "old"
    assert "--view history" in run("show monitor.json --since 2026-03-21", 1).stderr
    run("show monitor.json --since 2026-03-21 --view history")
