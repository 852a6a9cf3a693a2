"""The newer inputs and wrappers through each other, and through every way in and out.

Any two of them meet at least once. With CROSSINGS=all in the environment, every nesting is tried.
"""

import csv
import io
import json
import os
import pickle
import re
from collections import defaultdict
from datetime import timedelta

import numpy as np
import pytest
from click.testing import CliRunner
from prometheus_client import CollectorRegistry
from rich.console import Console

import runscore as rs
from runscore.cli.main import main
from runscore.cli.output import as_table
from runscore.prometheus import Collector
from tests import crossings
from tests.crossings import CITIES, MODELS, OUTPUTS, ROWS, SECONDS, WEIGHTS, ZONE
from tests.reporting.reading import figures, words

IMPORT = "--import", crossings.__name__
EVERY = crossings.EVERY_CROSSING
choose = list if os.environ.get("CROSSINGS") == "all" else crossings.pairwise


def crossing(condition=lambda case: True):
    return pytest.mark.parametrize("case", choose([*filter(condition, EVERY)]), ids=str)


def assert_close(found, expected):
    assert expected
    assert found == pytest.approx(expected, rel=1e-11, abs=1e-12)


def run(*arguments, status=0, input=None):
    outcome = CliRunner().invoke(main, list(map(str, arguments)), input, catch_exceptions=False)
    assert outcome.exit_code == status, outcome.output
    return outcome


def averaged(results):
    """Over the cities."""
    parts = defaultdict(list)
    for (_, *rest), value in results.items():
        parts[None, *rest].append(value)
    return {place: np.mean(values) for place, values in parts.items()}


@crossing()
def test_rows_batches_merges_and_stored_state(case):
    first = rs.loads(rs.dumps(case.filled(slice(20))))
    for row in range(20, 30):
        first.update(**case.arguments(row))
    first.merge(pickle.loads(pickle.dumps(case.filled(slice(30, None)))))
    for accumulator in first, case.filled():
        assert_close(case.results(accumulator), case.expected())


@crossing(lambda case: not case.is_ordered)
def test_a_batch_of_several_parts(case):
    """Repeating every row changes none of these metrics."""
    rows = np.random.default_rng(0).permutation(np.arange(ROWS).repeat(2500))
    assert_close(case.results(case.filled(rows)), case.expected())


@crossing(lambda case: case.window != "quarters")
def test_trace(case):
    accumulator = case.template.fresh()
    traced = rs.trace(accumulator, every=10, **case.arguments())
    assert_close(case.results(accumulator), case.expected())
    for step, end in enumerate(range(10, ROWS + 1, 10)):
        for (city, _, model, name, output), value in case.expected(end).items():
            series = traced[name] if isinstance(traced, dict) else traced
            if case.models == "board":
                series = series.values[model]
            elif case.models != "alone":
                series = series[MODELS.index(model) if model else 0]
            if city in (None, CITIES[end - 1]):
                found = series[step, OUTPUTS.index(output)] if output else series[step]
                assert found == pytest.approx(value, rel=1e-11)


@crossing()
def test_score(case):
    frame, names = case.table()
    assert_close(case.results(rs.score(frame, case.template, **names)), case.expected())


@crossing(lambda case: case.window == "quarters")
def test_cutting_and_restating(case):
    whole = case.filled()
    assert_close(case.results(whole.between("2026-04-01")), case.expected(start=24))
    restated = case.filled(slice(40)).restated(case.filled(slice(24, None)))
    assert_close(case.results(restated), case.expected())
    yearly = case.results(whole.resample("year"))
    yearly = {(city, None, *rest): value for (city, _, *rest), value in yearly.items()}
    assert_close(yearly, case.expected(by_time=False))


@crossing()
def test_shown_states_and_gates(case, tmp_path):
    states = tmp_path / "first.json", tmp_path / "second.json"
    rs.save(case.filled(slice(30)), states[0])
    rs.save(case.filled(slice(30, None)), states[1])
    expected, whole = case.expected(), tmp_path / "whole.json"
    document = json.loads(run("merge", *states, "--json", "--save", whole).stdout)
    records = document.get("groups", document.get("total"))
    assert_close(case.read([records] if isinstance(records, dict) else records), expected)
    lines = csv.DictReader(io.StringIO(run("show", whole, "--csv").stdout))
    assert_close({place: float(text) for place, text in case.read(lines).items()}, expected)
    *_, model, name, output = [*expected][-1]
    own = [value for place, value in expected.items() if place[2:] == (model, name, output)]
    rule = ".".join(filter(None, [name, model, output]))
    run("show", whole, "--require-each", f"{rule}<{max(own) + 1e-9}")
    run("show", whole, "--require-each", f"{rule}<{max(own) - 1e-9}", status=3)
    run("show", whole, "--require-each", f"{rule}==baseline", "--baseline", whole)
    if case.is_grouped:
        document = json.loads(run("show", whole, "--mean-over", "city", "--json").stdout)
        records = document.get("groups", document.get("total"))
        records = [records] if isinstance(records, dict) else records
        assert_close(case.read(records), averaged(expected))


@crossing()
def test_pages_tables_and_prometheus(case, tmp_path):
    accumulator, expected = case.filled(), case.expected()
    console = Console(file=io.StringIO(), width=400)
    console.print(as_table(accumulator, 400))
    rs.report(accumulator, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    for text in console.file.getvalue(), accumulator._repr_html_():
        numbers = np.array(re.findall(r"-?\d+\.?\d*(?:e-\d+)?", text.replace("−", "-")), float)
        assert np.isclose(numbers, next(iter(expected.values())), 1e-3).any()
        assert all(name in text for name in (*case.schema.models, *case.schema.output_names))
    if not (case.is_grouped and case.is_ordered):
        totals = [*case.expected(by_key=False, by_time=False).values()]
        shown = words(page, "summary") if case.schema.compares else " ".join(figures(page))
        numbers = np.array(re.findall(r"\d+\.?\d*", shown), float)
        assert np.isclose(numbers, totals[0], 1e-2).any()
    registry = CollectorRegistry()
    registry.register(Collector(accumulator))
    samples = [sample for family in registry.collect() for sample in family.samples]
    found = {
        (labels.get("city"), labels.get("model"), name, labels.get("output")): value
        for name, labels, value, *_ in samples
    }
    for (city, quarter, model, name, output), value in expected.items():
        if quarter != "2026-01-01":
            assert found[city, model, f"runscore_{name}", output] == pytest.approx(value, 1e-11)


@pytest.fixture(scope="module")
def database():
    return pytest.importorskip(
        "ibis", reason="needs the dependency group 'engines'"
    ).duckdb.connect()


@crossing(lambda case: not case.is_ordered)
def test_score_in_a_database(case, database):
    frame, names = case.table()
    database.con.register(str(case), frame)
    scored = rs.score(database.table(str(case)), case.template, **names)
    assert_close(case.results(scored), case.expected())


@crossing(lambda case: not (case.is_grouped and case.is_ordered))
def test_explanations(case, tmp_path):
    before, after = case.filled(slice(24)), case.filled(slice(24, None))
    *_, model, name, output = next(iter(case.expected()))
    place, pooled = (None, None, model, name, output), {"by_key": False, "by_time": False}
    expected = case.expected(24, **pooled)[place], case.expected(start=24, **pooled)[place]
    metric = f"{name}.{output}" if output else name
    why = rs.explain(before, after, metric=metric, model=model)
    assert (why.before, why.after) == pytest.approx(expected, 1e-11)
    assert str(why)
    if case.window == "quarters":
        rs.save(case.filled(), path := tmp_path / "state.json")
        chosen = ["--metric", metric, *(["--model", model] if model else [])]
        why = json.loads(run("explain", path, "--since", "2026-04-01", *chosen, "--json").stdout)
        assert (why["before"], why["after"]) == pytest.approx(expected, 1e-11)
    if model:
        why = rs.explain(after, metric=metric, model=model, against=MODELS[1])
        other = case.expected(start=24, **pooled)[None, None, MODELS[1], name, output]
        assert (why.before, why.after) == pytest.approx((other, expected[1]), 1e-11)


@crossing()
def test_monitor(case):
    """Batches, and then rows, with a restart while predictions wait."""
    monitor = rs.Monitor(case.template, timedelta(days=1), clock="event")
    for rows in slice(30), *range(30, ROWS):
        for index, model in enumerate(case.schema.models or [None]):
            values = case.values(rows, index)
            y_true, ids = values.pop("y_true"), np.arange(ROWS)[rows]
            more = {"t": SECONDS[0], "key": CITIES[rows], "w": WEIGHTS[rows], "model": model}
            monitor.log_prediction(ids, **values, **more, shadow=index > 0)
        monitor = rs.loads(rs.dumps(monitor)) if np.min(ids) in (0, 40) else monitor
        monitor.log_label(ids, y_true, t=SECONDS[rows])
    assert monitor.stats.matched == ROWS - 1, monitor.last_error
    assert_close(case.results(monitor.snapshot()), case.expected())


def options_of(case, names):
    options = ["--metrics", ",".join(crossings.FAMILIES[case.family]), "--weight", "w"]
    options += [f"--y-true={name}" for name in names["y_true"]]
    predictions = case.schema.models or names.get("y_pred", ())
    options += [f"--y-pred={name}" for name in predictions]
    for name in set(case.schema.inputs) - {"y_true", "y_pred"}:
        options += [f"--column={name}={column}" for column in names[name]]
    options += ["--interval"] * (case.models == "interval") + ["--by=city"] * case.is_grouped
    return options + ["--time=t", "--every=quarter", f"--tz={ZONE}"] * (case.window == "quarters")


def has_options(case):
    has_outputs = case.outputs == "outputs" and case.models in ("alone", "interval")
    return case.window in ("always", "quarters") and (case.outputs == "single" or has_outputs)


@crossing(has_options)
def test_score_on_the_command_line(case, tmp_path):
    frame, names = case.table()
    frame.to_csv(tmp_path / "rows.csv", index=False)
    options = *options_of(case, names), "--skip-invalid", "--save", tmp_path / "state.json"
    run(*IMPORT, "score", tmp_path / "rows.csv", *options)
    assert_close(case.results(rs.load(tmp_path / "state.json")), case.expected())


@crossing(
    lambda case: case.outputs == "single" and case.window in ("always", "rolling", "quarters")
)
def test_watch(case, tmp_path):
    frame, names = case.table()
    frame.to_json(
        tmp_path / "rows.jsonl",
        orient="records",
        date_format="iso",
        double_precision=15,
        lines=True,
    )
    options = [*options_of(case, names), "--clock=event", "--state", tmp_path / "state.json"]
    options += [f"--window={crossings.SIZE}"] * (case.window == "rolling")
    saved = os.dup(0)
    with (tmp_path / "rows.jsonl").open() as rows:
        os.dup2(rows.fileno(), 0)
        try:
            run(*IMPORT, "watch", *options)
        finally:
            os.dup2(saved, 0)
            os.close(saved)
    assert_close(case.results(rs.load(tmp_path / "state.json").snapshot()), case.expected())
