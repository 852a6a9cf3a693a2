"""How `runscore watch` finds its values among a line's fields."""

import json
import signal

import pytest
from click.testing import CliRunner

import runscore as rs
from runscore.cli.main import main

ROW = {"y_true": 1, "a": 2, "b": 3, "a-lo": 0, "a-hi": 2, "b-lo": 2, "b-hi": 4, "c": 5}


@pytest.mark.parametrize(
    "options",
    [
        "--y-pred a --y-pred b --metrics coverage:0.8 "
        "--column lower={model}-lo --column upper={model}-hi",
        "--y-pred a --y-pred b --metrics wql:0.1:0.9 --column quantiles={model}-lo,{model}-hi",
        "--metrics wql:0.1:0.5:0.9 --column quantiles=a-lo,a,c",
        "--y-pred a --metrics mae,wql:0.1:0.5:0.9 --column quantiles=a-lo,a,c",
        "--y-pred a --metrics mae,coverage:0.8 --column lower=a --column upper=a",
    ],
)
def test_columns_are_named_as_for_score(watch, folder, options):
    (folder / "rows.jsonl").write_text(3 * (json.dumps(ROW) + "\n"))
    scored = CliRunner().invoke(
        main, ["score", str(folder / "rows.jsonl"), "--json", *options.split()]
    )
    process = watch(*options.split())
    process.write(ROW, ROW, ROW)
    assert process.end(None) == 0, process.messages
    assert process.results[-1]["count"] == 3
    assert process.results[-1]["total"] == json.loads(scored.stdout)["total"]


def test_journalled_lines_are_never_read_under_other_names(watch, folder):
    state = "--state", folder / "state.json", "--checkpoint", "1h"
    first = watch(*state)
    first.write(*[{"y_true": 1, "y_pred": 2}] * 7)
    first.wait_until_logged(14)
    first.end(signal.SIGKILL)
    renamed = watch(*state, "--y-true", "actual")
    assert renamed.end(None) == 1
    assert "y_true was 'y_true', not 'actual'. Run it once" in "".join(renamed.messages)
    assert watch(*state).end(None) == 0
    assert watch(*state, "--y-true", "actual").end(None) == 0
    assert rs.load(folder / "state.json").stats[:2] == (14, 7)


@pytest.mark.parametrize("option", ["--model", "--y-pred"])
def test_a_client_sends_all_the_models_at_once(watch, folder, option):
    state = folder / "state.json"
    process = watch("--listen", folder / "socket", "--state", state, option, "a", option, "b")
    with rs.MonitorClient(folder / "socket") as client:
        client.log_prediction(1, {"a": 1.0, "b": 2.0}, key="unused")
        client.log_prediction([2, 3], {"b": [2.0, 2.0], "a": [1.0, 1.0]})
        client.log_label([1, 2, 3], [3.0] * 3)
        assert process.wait_until_logged(6)["stats"]["matched"] == 3
    assert process.end() == 0
    if option == "--model":
        assert rs.load(state).result()["race"]["mae"].values == {"a": 2, "b": 1}
    else:
        assert rs.load(state).result()["mae"][:2] == (2, 1)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([{"id": 1, "y_true": 1, "y_pred": 1, "model": m} for m in "ab"], "a complete row"),
        ([{"id": 1, "y_pred": 1, "model": "a"}, {"id": 1, "y_true": 1}], "no prediction has"),
    ],
)
def test_an_empty_race_is_explained(watch, rows, cause):
    process = watch("--model", "a", "--model", "b")
    process.write(*rows)
    assert process.end(None) == 1
    assert f"nothing matches in the race: {cause}" in "".join(process.messages)
