"""Files written in each version of the format stay readable.

The files never change. A new version runs `python -m tests.storage.test_stored_files` once.
"""

import json
import pickle
import subprocess
import sys
from datetime import UTC, date, datetime
from pathlib import Path

import numpy as np
import pytest

import runscore as rs
from runscore.core.documents import VERSION
from runscore.metrics.catalogue import CATALOGUE
from tests.nestings import HOUR, NESTINGS, START, feed, skipping

STORED = Path(__file__).parent / "stored"
NOON = datetime(2024, 7, 4, 12)
KEYS = [7, "7", True, None, 0.5, date(2024, 7, 4), NOON, NOON.replace(tzinfo=UTC), (2**70, "é")]


def rows(accumulator, first, last):
    """Rows made without a random generator, so that they are the same in every release."""
    i, blueprint = np.arange(first, last), accumulator.blueprint
    cells = np.column_stack([i, i + 3]) if blueprint.schema.per_output else i
    y = 5 + cells * 7 % 11 / 3
    made = {"y_true": y, "y_pred": y + cells * 5 % 7 / 3 - 1.1, "w": i % 6 - 0.7}
    rivals = [value for value in blueprint.schema.values if value.model]
    made |= {value.name: y + cells % (2 + value.model) for value in rivals}
    if not {"y_pred", "y_true"}.issuperset(blueprint.schema.inputs):
        p = made.pop("y_pred")
        named = {"y_pred": p, "lower": p - 0.5, "upper": p + 0.5, "alpha": (1 + i % 4) / 5}
        named |= dict.fromkeys(["std", "naive_mae", "naive_rmse"], 1 + i % 3)
        named |= dict.fromkeys(["quantiles", "samples"], np.add.outer(p, [-1, 0, 1]))
        made |= {name: named[name] for name in blueprint.schema.inputs[1:]}
    made |= {"t": START + 400 * (i + i % 3)} if blueprint.schema.timed else {}
    made |= {"block": i % 5} if blueprint.schema.has_blocks and blueprint.schema.timed else {}
    keys = KEYS[:3] if blueprint.schema.key_names or blueprint.schema.timed else KEYS
    return made | (
        {"key": [keys[each % len(keys)] for each in i]} if blueprint.schema.grouped else {}
    )


def results(accumulator):
    """The table's columns, but for the bounds of intervals, which are not part of the state."""
    columns = {"skipped": np.array([accumulator.skipped]), **accumulator.to_columns()}
    return {
        name: list(map(repr if column.dtype.kind == "O" else str, column.tolist()))
        for name, column in columns.items()
        if not {"low", "high", "better", "contender"} & set(name.split("."))
    }


def assert_close(found, expected):
    assert list(found) == list(expected)
    for name, column in expected.items():
        if found[name] != column:
            np.testing.assert_allclose(np.array(found[name], float), np.array(column, float), 1e-12)


def stored_cases():
    for folder in sorted(STORED.glob("format-*")):
        texts = (folder / "states.jsonl").read_text("utf-8").splitlines()
        expected = (folder / "results.jsonl").read_text("utf-8").splitlines()
        pickles = pickle.loads((folder / "states.pickle").read_bytes())
        for text, line, (name, pickled) in zip(texts, expected, pickles.items(), strict=True):
            yield pytest.param(text, pickled, json.loads(line), id=f"{folder.name} {name}")


@pytest.mark.parametrize(("text", "pickled", "expected"), list(stored_cases()))
def test_an_old_file_reads_continues_and_merges(text, pickled, expected):
    for old in rs.loads(text), pickle.loads(pickled):
        assert_close(results(old), expected)
        new = feed(old.fresh(), rows(old, 0, 24))
        assert_close(results(rs.merge([new, old])), results(rs.merge([new, new])))
        later = rows(old, 24, 30)
        assert_close(results(feed(old, later)), results(feed(new, later)))


def test_the_other_pickles_of_format_1_go_on():
    monitor = pickle.loads((STORED / "format-1" / "monitor.pickle").read_bytes())
    monitor.log_label("b", 7.0, t=103)
    assert monitor.result() == {"Oslo": 3.0, "Rome": 5.0}
    metric = pickle.loads((STORED / "format-1" / "river.pickle").read_bytes())
    metric.update(4.0, 0.0)
    assert metric.get() == 10.0


@pytest.mark.parametrize("path", sorted(STORED.glob("format-1/*.pickle")), ids=lambda p: p.stem)
def test_an_old_pickle_loads_before_runscore_is_imported(path):
    content = path.read_bytes()
    content = pickle.loads(content)["metric"] if path.stem == "states" else content
    program = "import pickle, sys; print(type(pickle.load(sys.stdin.buffer)).__module__)"
    assert b"runscore" in subprocess.check_output([sys.executable, "-c", program], input=content)


@pytest.mark.parametrize("kind", [rs.TimeRolling, rs.Decayed])
def test_a_simulation_stored_in_format_1_goes_on(kind):
    simulation, far = kind(rs.MAE(), HOUR, max_ahead=None), datetime(2200, 1, 1)
    simulation.update(1, 0, t=far)
    document = json.loads(rs.dumps(simulation)) | {"version": 1}
    del document["saves"], document["orders"], document["accumulator"]["settings"]["max_ahead"]
    old = rs.loads(json.dumps(document))
    old.update(3, 0, t=far)
    assert old.result() == 2


def test_the_current_version_has_its_files():
    assert (STORED / f"format-{VERSION}").is_dir()


def half_done_monitor():
    views = {
        "now": rs.GroupBy(rs.TimeRolling(rs.MAE(), HOUR), ["model", "city"]),
        "history": rs.Timeline(rs.MAE(), "day"),
        "race": rs.Leaderboard(rs.MAE(), models=["old", "new"]),
    }
    monitor = rs.Monitor(views, HOUR, clock="event")
    monitor.log_label("early", 4.0, t=START)
    for i in range(6):
        monitor.log_prediction(i, 1.0 + i, t=START + i, key="Oslo", model="old")
        monitor.log_prediction(i, 2.0, t=START + i, key="Oslo", model="new", shadow=True)
    for i in range(3):
        monitor.log_label(i, 5.0, t=START + 9)
    return monitor


@pytest.mark.parametrize("path", sorted(STORED.glob("*/monitor.json")), ids=lambda p: p.parent.name)
def test_a_stored_monitor_goes_on(path):
    old, new = rs.load(path), half_done_monitor()
    for monitor in old, new:
        monitor.log_prediction("early", 1.0, t=START + 10, key="Rome", model="old")
        monitor.log_label(5, 7.0, t=START + 10)
    assert old.stats == new.stats
    assert old.result()["now"] == {("old", "Oslo"): 2.5, ("new", "Oslo"): 3.5, ("old", "Rome"): 3}
    for view in "history", "race":
        assert_close(results(old.snapshot(view)), results(new.snapshot(view)))


def write_files():
    settings = {"AdjustedR2": [2], "ErrorQuantile": [0.9], "MASE": [1.5], "RMSSE": [1.5]}
    metrics = {name: kind(*settings.get(name, [])) for name, kind in CATALOGUE.items()}
    variants = [
        *(kind(zeros="skip") for kind in (rs.MAPE, rs.MPE, rs.SMAPE, rs.WAPE)),
        *(rs.NRMSE(by) for by in ("range", "std")),
        *(kind(power) for kind in (rs.TweedieDeviance, rs.D2Tweedie) for power in (-1, 1, 1.5, 2)),
        *(kind(0.8) for kind in (rs.Coverage, rs.IntervalScore, rs.MSIS)),
        *(kind([0.1, 0.5, 0.9]) for kind in (rs.QuantileScore, rs.WQL, rs.ScaledQuantileScore)),
        *(kind() for kind in (rs.IntervalWidth, rs.CRPS, rs.NormalCRPS, rs.NormalNLL)),
        rs.Suite(rs.MASE(), rs.RMSSE(), rs.Pinball(None), rs.CRPS(fair=True)),
        rs.QuantileCalibration([0.1, 0.5, 0.9]),
        rs.ResidualStd(1),
        rs.WithinTolerance(0.3, 0.05),
        rs.Timeline(rs.MAE(), "month", "America/New_York"),
        rs.TimeRolling(rs.Compare(rs.MAE()), HOUR),
    ]
    templates = NESTINGS | metrics | {"catalogue": rs.Suite(*metrics.values())}
    templates |= {repr(each.blueprint.spec): each for each in variants}
    states = {name: feed(skipping(each), rows(each, 0, 24)) for name, each in templates.items()}
    folder = STORED / f"format-{VERSION}"
    folder.mkdir(parents=True)
    for name, write in ("states", rs.dumps), ("results", lambda each: json.dumps(results(each))):
        (folder / f"{name}.jsonl").write_text("".join(f"{write(s)}\n" for s in states.values()))
    pickles = {name: pickle.dumps(state, 4) for name, state in states.items()}
    (folder / "states.pickle").write_bytes(pickle.dumps(pickles, 4))
    rs.save(half_done_monitor(), folder / "monitor.json")


if __name__ == "__main__":
    write_files()
