"""`runscore explain`: from states or files to what changed, when and where."""

from __future__ import annotations

import json
import math
import sys
from typing import Any

import click
from click.core import ParameterSource

from runscore.cli import options, output
from runscore.cli.metrics import parse_metrics
from runscore.cli.notation import with_notation
from runscore.cli.saved import cut_to, files_of, is_state, load_merged, results_of
from runscore.core.accumulator import Accumulator
from runscore.explaining.results import Explanation, Range
from runscore.metrics.suite import Suite

_COLUMNS = "part", "segment", "before", "after", "effect", "share", "significant", "since"


@click.command()
@click.argument("before")
@click.argument("after", required=False)
@click.option("--metric", metavar="NAME", help="Such as rmse. Default: a state's first, or mae.")
@options.column("--by", multiple=True, help="A key to search by. Default: a state's. Repeatable.")
@click.option("--since", metavar="TIME", help="When the change began, if that is known.")
@click.option("--from", "start", metavar="TIME", help="Leave out the buckets before this.")
@options.until
@click.option("--model", metavar="NAME", help="Which of several models to explain.")
@click.option("--against", metavar="NAME", help="The model to compare it with.")
@click.option("--view", help="Which of a monitor's views to take. Default: one that can answer.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@options.column(
    "--feature", multiple=True, help="For files: as --by, but numbers are cut into ranges."
)
@options.column("--y-true", default="y_true", help="The targets.")
@options.column("--y-pred", multiple=True, help="The predictions; several compare models.")
@options.further_inputs
@options.column("--weight", "w", help="The rows' weights.")
@options.column("--block", multiple=True, help="Rows with equal values here move together.")
@click.option(
    "--labels", metavar="FILE", multiple=True, help="The targets, if the files lack them."
)
@options.column("--on", multiple=True, help="The id that joins predictions and labels.")
@options.skip_invalid
@with_notation
def explain(
    before: str,
    after: str | None,
    metric: str | None,
    by: tuple[str, ...],
    since: str | None,
    start: str | None,
    until: str | None,
    model: str | None,
    against: str | None,
    view: str | None,
    as_json: bool,
    as_csv: bool,
    **reading: Any,
) -> None:
    """Say what changed, when and where.

    Give one saved state with a timeline or with several models, two saved states, or two files of
    rows. Each may be a folder or a glob, and a state may be a watcher's URL.
    """
    from runscore.explaining.explain import explain, view_to_explain

    if as_json and as_csv:
        raise click.UsageError("give --json or --csv, not both")
    places = [before] if after is None else [before, after]
    if places.count("-") > 1:
        raise click.UsageError("standard input can be read only once")
    files = [files_of([place]) for place in places]
    kinds = {is_state(each[0]) for each in files if each[0] != "-"} or {not reading["feature"]}
    if len(kinds) > 1:
        raise click.UsageError("give two states or two files of rows, not one of each")
    if kinds == {True}:
        _refuse(list(reading), "files of rows")
        if since and (after or against):  # there is no change to date, so it only cuts
            _refuse(["start"], "one timeline, when --since is given too")
            start, since = since, None
        given: list[Any] = [load_merged(each, view) for each in files]
        if after is None and not isinstance(given[0], Accumulator):
            given = [view_to_explain(given[0], any([since, start, until]), any([model, against]))]
        given = [results_of(cut_to(each, start, until)) for each in given]
        choices: dict[str, Any] = {"metric": metric, "features": by, "since": since}
    else:
        _refuse(["since", "start", "until", "view"], "saved states")
        given, choices = files, _for_rows(metric, by, **reading)
    why = explain(*given, model=model, against=against, **choices)
    if as_json:
        click.echo(json.dumps(_document(why), allow_nan=False, default=str))
    elif as_csv or not sys.stdout.isatty():
        columns = dict(zip(_COLUMNS, map(list, zip(*_rows(why), strict=True)), strict=True))
        output.write_columns(columns, "," if as_csv else "\t")
        click.echo(why, err=True)
    else:
        _draw(why)
    if why.skipped and not as_json:
        click.echo(f"invalid rows skipped: {why.skipped}", err=True)


def _refuse(names: list[str], owner: str) -> None:
    context = click.get_current_context()
    for option in (each for each in context.command.params if each.name in names):
        if context.get_parameter_source(str(option.name)) is not ParameterSource.DEFAULT:
            raise click.UsageError(f"{option.opts[0]} is for {owner}")


def _for_rows(
    metric: str | None,
    by: tuple[str, ...],
    feature: tuple[str, ...],
    inputs: dict[str, list[str]],
    labels: tuple[str, ...],
    skip_invalid: bool,
    **reading: Any,
) -> dict[str, Any]:
    metrics = options.Parsed("name", parse_metrics).convert(metric or "mae", None, None)
    suite = Suite(metrics, on_invalid="skip" if skip_invalid else "raise")
    if len(suite.members) > 1:
        raise click.UsageError("--metric takes one metric")
    choices = {"metric": suite, "key": by, "features": feature, "labels": list(labels) or None}
    return options.split_vectors(inputs, suite) | reading | choices


def _rows(why: Explanation) -> list[tuple[Any, ...]]:
    """A move of traffic has its shares for `before` and `after`."""
    whole = "total", why.metric, why.before, why.after, why.change, 1.0, why.significant, why.since
    parts = {} if why.against else {"mix": why.mix, "within": why.within}
    return [
        whole,
        *((name, None, None, None, value, None, None, None) for name, value in parts.items()),
        *(
            ("segment", s.label, s.before, s.after, s.effect, s.share, s.significant, s.since)
            for s in why.segments
        ),
        *(("traffic", m.label, m.before, m.after, m.effect, *[None] * 3) for m in why.traffic),
    ]


def _draw(why: Explanation) -> None:
    from rich.console import Console

    def shown(name: str, value: Any) -> str:
        if isinstance(value, bool):
            return "yes" if value else "no"
        if value is None or isinstance(value, str):
            return value or ""
        return f"{value:.1%}" if name == "share" else f"{value:.4g}"

    titles = {name: name for name in _COLUMNS[:-1]}
    titles |= {"before": why.against, "after": why.model} if why.against and why.model else {}
    rows = []
    for row in _rows(why):
        kinds = ["share" if row[0] == "traffic" and n in _COLUMNS[2:4] else n for n in titles]
        rows.append(dict(zip(titles, map(shown, kinds, row), strict=True)))
    click.echo(f"{why}\n")
    Console().print(output.draw(titles, rows, {"part", "segment"}, ""))


def _document(value: Any) -> Any:
    """An open end of a range is null."""
    if hasattr(value, "__dataclass_fields__"):
        fields = {name: own for name, own in vars(value).items() if name != "keys"}
        return _document(fields | ({"label": value.label} if hasattr(value, "label") else {}))
    if isinstance(value, Range):
        return {end: None if math.isinf(edge) else edge for end, edge in value._asdict().items()}
    if isinstance(value, dict):
        return {name: _document(own) for name, own in value.items()}
    return list(map(_document, value)) if isinstance(value, tuple) else output.strict(value)
