"""A saved state knows which saves it holds, so that no file's rows count twice."""

import pickle
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

import runscore as rs
from runscore.cli.main import main
from tests.nestings import HOUR, NESTINGS, assert_same_results, filled

TWICE = "would count twice"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("template", NESTINGS.values(), ids=NESTINGS)
def test_a_total_refuses_a_file_that_it_has(template):
    for seed, name in enumerate(["monday.json", "tuesday.json"]):
        rs.save(filled(template, seed=seed), name)
    rs.save(rs.merge(map(rs.load, ["monday.json", "tuesday.json"])), "total.json")
    total = pickle.loads(pickle.dumps(rs.load("total.json")))
    for name in "monday.json", "tuesday.json", "total.json":
        with pytest.raises(ValueError, match=TWICE):
            total.merge(rs.load(name))
    assert_same_results(total, rs.load("total.json"))


def test_separate_saves_of_equal_rows_merge():
    for name in "a.json", "b.json":
        rs.save(filled(rs.MAE()), name)
    assert rs.load("a.json").merge(rs.load("b.json")).count == 40


def test_a_file_without_a_name_is_known_by_its_content():
    Path("a.json").write_text(rs.dumps(filled(rs.MAE())))
    shutil.copy("a.json", "b.json")
    with pytest.raises(ValueError, match=TWICE):
        rs.load("a.json").merge(rs.load("b.json"))


def test_a_later_save_holds_the_earlier_rows_until_a_reset():
    running = filled(rs.MAE())
    rs.save(running, "noon.json")
    running.update(1, 0)
    rs.save(running, "night.json")
    with pytest.raises(ValueError, match=TWICE):
        rs.load("noon.json").merge(rs.load("night.json"))
    running.reset()
    running.update(1, 0)
    rs.save(running, "next.json")
    assert rs.load("night.json").merge(rs.load("next.json")).count == 22


def test_an_empty_file_can_start_any_number_of_shards():
    rs.save(rs.MAE(), "blank.json")
    shards = [rs.load("blank.json") for _ in range(2)]
    for shard in shards:
        shard.update(1, 0)
    assert rs.merge(shards).count == 2


@pytest.mark.parametrize("coarser", [lambda days: days.rollup(str), lambda days: days.total()])
def test_a_coarser_state_holds_the_same_saves(coarser):
    rs.save(filled(rs.GroupBy(rs.Timeline(rs.MAE(), HOUR))), "a.json")
    with pytest.raises(ValueError, match=TWICE):
        coarser(rs.load("a.json")).merge(coarser(rs.load("a.json")))


def test_a_monitors_file_cannot_count_twice():
    monitor = rs.Monitor(rs.MAE(), HOUR)
    monitor.log_prediction("a", 1.0, t=0)
    monitor.log_label("a", 2.0, t=1)
    rs.save(monitor, "a.json")
    with pytest.raises(ValueError, match=TWICE):
        rs.load("a.json").merge(rs.load("a.json"))


def test_a_nightly_merge_that_runs_again_is_refused():
    for seed, name in enumerate(["total.json", "today.json"]):
        rs.save(filled(rs.MAE(), seed=seed), name)
    shutil.copy("today.json", "copy.json")
    results = [
        CliRunner().invoke(main, ["merge", "total.json", name, "--save", "total.json"])
        for name in ("today.json", "today.json", "copy.json")
    ]
    assert [result.exit_code for result in results] == [0, 1, 1]
    assert "copy.json" in results[-1].output
    assert rs.load("total.json").count == 40
