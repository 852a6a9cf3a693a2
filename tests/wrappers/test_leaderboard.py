"""Leaderboards, verdicts that may be watched, and the names of models."""

import json
import math

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from prometheus_client import CollectorRegistry
from rich.console import Console

import runscore as rs
from benchmarks import verdicts
from runscore.cli.main import main
from runscore.cli.output import as_table
from runscore.prometheus import Collector

MODELS = ["naive", "ets", "theta"]
Y = np.random.default_rng(0).normal(50, 10, 2000)
TABLE = Y[:, None] + np.random.default_rng(1).normal(size=(2000, 3)) * [4, 2, 2.02]
SUITE = rs.Suite(rs.MAE(), rs.R2(), rs.MBE(), rs.MedianAE())


def filled(metric=None, rows=2000, **settings):
    board = rs.Leaderboard(metric or rs.MAE(), MODELS, **settings)
    board.update(Y[:rows], TABLE[:rows])
    return board


def drawn(accumulator):
    console = Console(width=120)
    with console.capture() as capture:
        console.print(as_table(accumulator, 120))
    return " ".join(capture.get().split())


def test_the_best_come_first_and_the_beaten_leave():
    for name, found in filled(SUITE).result().items():
        plain = {model: SUITE(Y, p)[name] for model, p in zip(MODELS, TABLE.T, strict=True)}
        assert found.values == pytest.approx(plain)
        badness = {"r2": lambda model: -plain[model]}.get(name, lambda model: abs(plain[model]))  # noqa: B023
        assert list(found.values) == list(found.gaps) == sorted(MODELS, key=badness)
        assert set(found.contenders) == set(MODELS if name == "mbe" else ["ets", "theta"])
        assert (found.winner, next(iter(found.gaps.values()))) == (None, (0, 0, 0))


def test_a_gap_is_a_comparison_at_the_level_of_one_pair():
    pair = rs.Compare(rs.MAE(), 1 - 0.05 / 3)(Y, TABLE[:, 1], TABLE[:, 0])
    assert filled(baseline="naive").result().gaps["ets"] == pytest.approx(pair.difference)
    two = rs.Leaderboard(rs.MAE(), MODELS[:2], "ets")(Y, TABLE[:, :2])
    assert two.gaps["naive"] == rs.Compare(rs.MAE())(Y, *TABLE.T[:2]).difference
    assert two.winner == "ets"


def test_groups_read_as_a_lone_leaderboard_does():
    groups = rs.GroupBy(rs.Leaderboard(SUITE, MODELS))
    groups.update(Y, TABLE, key="all")
    assert repr(groups.result()["all"]) == repr(groups["all"].result())


def test_the_table_has_a_row_for_each_model():
    frame = filled(rs.Suite(rs.MAE(), rs.R2()), baseline="naive").to_frame().set_index("model")
    assert list(frame.index) == list(filled().result().values)
    assert frame["mae.contender"].to_dict() == {"ets": True, "theta": True, "naive": False}
    assert frame["mae.skill"]["ets"] == pytest.approx(1 - frame.mae["ets"] / frame.mae["naive"])
    assert frame["r2.skill"]["ets"] == pytest.approx(
        1 - (1 - frame.r2["ets"]) / (1 - frame.r2["naive"])
    )
    assert frame["mae.gap.low"]["ets"] < frame["mae.gap"]["ets"] < frame["mae.gap.high"]["ets"] < 0


def test_a_hundred_models_are_the_most():
    names = [f"m{i}" for i in range(101)]
    errors = np.random.default_rng(0).normal(size=(3000, 100)) * np.r_[0.7, np.ones(99)]
    assert rs.Leaderboard(rs.MAE(), names[:100])(np.zeros(3000), errors).winner == "m0"
    for models in names, ["a"], ["a", "a"], ["a", "a.gap"]:
        with pytest.raises(ValueError, match="model"):
            rs.Leaderboard(rs.MAE(), models)
    with pytest.raises(ValueError, match="baseline"):
        rs.Leaderboard(rs.MAE(), MODELS, "arima")


def test_how_a_state_is_read_never_prevents_a_merge():
    merged = rs.Leaderboard(rs.MAE(), MODELS, "ets", level=0.9, looks="one").merge(filled())
    assert merged.result() == filled(baseline="ets", level=0.9, looks="one").result()
    assert (
        rs.Timeline(rs.Compare(rs.MAE()), "day")
        .merge(rs.Timeline(rs.Compare(rs.MAE(), 0.5, looks="one"), "day"))
        .metric.looks
        == "any"
    )


def test_other_models_do_prevent_it():
    named = rs.Compare(rs.MAE(), models=["old", "new"])
    assert named.merge(rs.Compare(rs.MAE())).models == ("old", "new")
    with pytest.raises(ValueError, match="models is"):
        named.merge(rs.Compare(rs.MAE(), models=["new", "old"]))
    with pytest.raises(ValueError, match="models is"):
        filled().merge(rs.Leaderboard(rs.MAE(), MODELS[::-1]))


def test_a_missing_verdict_does_not_look_like_a_tie(tmp_path):
    for rows in 20, 2000:
        duel = rs.Compare(rs.MAE())
        duel.update(Y[:rows], *TABLE[:rows, 1:].T)
        for each in duel, filled(rows=rows):
            rs.report(each, tmp_path / "page.html")
            page = (tmp_path / "page.html").read_text("utf-8")
            for text in repr(each.result()), drawn(each), each._repr_html_(), page:
                assert ("too few rows" in text) == (rows == 20)


def test_nor_does_a_metric_without_bounds():
    board = filled(rs.MaxError())
    assert drawn(board).count("no bounds") == 3
    assert "contender" not in board._repr_html_()


def test_rules_name_models():
    board = filled(baseline="naive")
    assert not rs.check(
        board, ["mae.ets<2", "mae.ets.gap.high<0", "mae.ets.skill>0.4", "mae.naive.contender==0"]
    )
    assert rs.check(board, "mae.ets.winner==1")
    duel = rs.Compare(rs.MAE(), models=["old", "new"])
    duel.update(Y, *TABLE.T[:2])
    assert not rs.check(duel, ["mae.new<2", "mae.b<2", "mae.new.gap.high<0", "mae.new.winner==1"])


@pytest.mark.parametrize("verdict", ["contender==1", "contender==0", "winner==0", "winner==1"])
def test_a_rule_on_a_missing_verdict_fails(verdict):
    duel = rs.Compare(rs.MAE(), models=MODELS[:2])
    duel.update(Y[:2], *TABLE[:2, :2].T)
    for each in duel, filled(rows=2), filled(rows=2, baseline="ets"):
        for model in MODELS[:2]:
            (failure,) = rs.check(each, f"mae.{model}.{verdict}")
            assert "is undefined" in str(failure)


def test_each_output_has_a_verdict_or_says_that_it_has_none():
    y = np.c_[Y, Y][:100]
    outputs = rs.PerOutput(rs.MAE())
    duel, board = rs.Compare(outputs), rs.Leaderboard(outputs, ["a", "b"])
    for rows in 3, 100:
        a, b = y[:rows] + 1, y[:rows] + 2
        for found in duel(y[:rows], a, b), board(y[:rows], {"a": a, "b": b}):
            assert ("no verdict" in repr(found)) == (rows == 3)
    y[3:, 1] = np.nan
    duel = rs.Compare(outputs, on_invalid="skip")
    duel.update(y, a, b)
    assert "where bounds are NaN, no verdict" in repr(duel.result())
    assert not rs.check(duel, "mae.a.contender.0==1")
    assert rs.check(duel, "mae.a.contender.1==1")


def test_prometheus_labels_models():
    registry, duel = CollectorRegistry(), rs.Compare(rs.MAE(), models=["old", "new"])
    duel.update(0, 1, 2)
    registry.register(Collector(filled(), "board"))
    registry.register(Collector(duel, "duel"))
    assert registry.get_sample_value("board_mae_contender", {"model": "naive"}) == 0
    assert registry.get_sample_value("board_mae_gap_low", {"model": "naive"}) > 1
    assert registry.get_sample_value("duel_mae", {"side": "b", "model": "new"}) == 2


def test_the_command_line_uses_the_columns_names(tmp_path):
    pd.DataFrame(TABLE, columns=["b", "a", "c"]).assign(y_true=Y).to_csv(tmp_path / "rows.csv")

    def run(options):
        line = ["score", str(tmp_path / "rows.csv"), "--metrics=mae", "--y-pred=b", "--y-pred=a"]
        return CliRunner().invoke(main, line + options, catch_exceptions=False).stdout

    pair = json.loads(run(["--json", f"--report={tmp_path}/page.html", f"--save={tmp_path}/s"]))
    assert pair["models"][pair["total"]["mae.better"]] == "a"
    assert "a beats b" in (tmp_path / "page.html").read_text("utf-8")
    assert drawn(rs.load(tmp_path / "s")).startswith("metric b a ")
    total = json.loads(run(["--y-pred=c", "--json"]))["total"]
    assert {row["model"] for row in total if row["mae.contender"]} == {"a", "c"}


def test_score_keeps_each_name_with_its_column():
    frame = pd.DataFrame({"y_true": [0], "old": [1], "new": [2]})
    named = rs.Compare(rs.MAE(), models=["old", "new"])
    for metric, y_pred in [
        (named, None),
        (named, ["new", "old"]),
        (rs.Compare(rs.MAE()), {"b": "new", "a": "old"}),
    ]:
        assert rs.score(frame, metric, y_pred=y_pred).result()[:2] == (1, 2)


@pytest.mark.parametrize("label", verdicts.TRIALS)
def test_verdicts_keep_their_level(label):
    runs = 15 if "ten models" in label else 60
    _, least, most = verdicts.TRIALS[label]
    noise = 2.5 * math.sqrt((least or most) * (1 - (least or most)) / runs)
    found = verdicts.shares(label, runs)
    assert least - noise <= found.min() <= found.max() <= most + noise


@pytest.mark.parametrize("looks", ["one", "any"])
@pytest.mark.parametrize(
    "worse", [np.linspace(2, 20, 6400), np.repeat([2, 5, 20, 3], 1600)], ids=["drift", "steps"]
)
def test_a_model_that_is_worse_all_along_loses_however_the_gap_changes(worse, looks):
    y, a, b = np.random.default_rng(0).normal(size=(3, 6400))
    found = rs.Compare(rs.Suite(rs.MAE(), rs.RMSE()), looks=looks)(y, y + a, y + b * worse)
    assert [each.better for each in found.values()] == ["a", "a"]
    gaps = (abs(a) - abs(b * worse)).reshape(-1, 128).mean(axis=1)
    _, low, high = found["mae"].difference
    assert gaps.min() - 1e-9 <= low < gaps.mean() < high <= gaps.max() + 1e-9


def test_a_better_model_wins_about_as_soon_as_one_look_could_tell():
    assert verdicts.relative_stops(60).max() < 1.5
