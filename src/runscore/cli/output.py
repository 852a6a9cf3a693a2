"""An accumulator's results as a table for the eye, as delimited text, and as JSON."""

from __future__ import annotations

import csv
import json
import math
import re
import sys
from collections.abc import Iterable
from datetime import date
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import click
import numpy as np

from runscore.inference.results import Estimate
from runscore.inference.views import RankingView
from runscore.rules.tables import Results, overall
from runscore.support.text import inert, printable
from runscore.wrappers.means import snapshot_of

if TYPE_CHECKING:
    from rich.table import Table

Format: TypeAlias = Literal["json", "csv"] | None
Columns: TypeAlias = dict[str, list[Any]]
MOST_TABLE_ROWS = 200
_PARTS = re.compile(r"([^.]*)(.*?)(\.\d+)?", re.DOTALL)  # of a column: metric, field and output


def print_results(accumulator: Results, format: Format = None) -> None:
    """By default a table on a terminal, and tab-separated text in a pipe."""
    if format == "json":
        click.echo(json.dumps(as_document(accumulator), allow_nan=False))
    elif format == "csv" or not sys.stdout.isatty():
        _write_delimited(accumulator, "," if format == "csv" else "\t")
    else:
        from rich.console import Console

        console = Console()
        console.print(as_table(accumulator, console.width))


def as_document(accumulator: Results) -> dict[str, Any]:
    """Strict JSON's types: an undefined value is None, and an infinite one "inf" or "-inf".

    `total` has the results for all the rows, and `groups` those of each group and bucket. A
    leaderboard has a record for each model in both. `models` names the sides of a comparison.
    """
    document: dict[str, Any] = {"count": accumulator.count, "skipped": accumulator.skipped}
    if accumulator.unpredicted:
        document["unpredicted"] = accumulator.unpredicted
    schema, total, columns = (
        accumulator.blueprint.schema,
        _total(accumulator),
        _columns(accumulator),
    )
    if sides := _sides(accumulator):
        document["models"] = sides
    totals = columns if total is accumulator else {} if total is None else _columns(total)
    if totals:
        records = _records(_titled(accumulator, totals))
        document["total"] = records if schema.compares and not schema.is_pair else records[0]
    if total is not accumulator:
        document["groups"] = _records(_titled(accumulator, columns))
    if note := _missing_verdicts(accumulator, columns, totals):
        document["note"] = note
    return document


def as_table(accumulator: Results, width: int = 80, most_rows: int = MOST_TABLE_ROWS) -> Table:
    """Metrics go across where they fit the width, and down where they do not."""
    columns, total = _columns(accumulator), _total(accumulator)
    groups, names = len(columns["count"]), list(columns)
    labels = names[: names.index("count")]
    totals = _columns(total) if labels and total is not None and total is not accumulator else {}
    rows = _shown_rows(accumulator, columns, most_rows)
    for row in _shown_rows(accumulator, totals, most_rows):
        rows.append(dict.fromkeys(labels, "") | {labels[0]: "(all)"} | row)
    names = list(rows[0]) if rows else names
    results = names[names.index("count") + 1 :]
    needed = sum(max([len(name), *(len(row[name]) for row in rows)]) + 3 for name in names)
    headings = _headings(accumulator, results)
    is_split = accumulator.blueprint.schema.grouped or "time" in labels
    if results and (not is_split or needed > width):
        rows = _by_metric(rows, [*labels, "count"] if is_split else labels, headings)
        names, headings = list(rows[0]) if rows else names, {}
    notes = [f"{accumulator.count:,} rows"]
    notes += [f"{accumulator.skipped:,} skipped"] * bool(accumulator.skipped)
    notes += [f"{accumulator.unpredicted:,} unpredicted"] * bool(accumulator.unpredicted)
    what = "results" if "model" in labels and accumulator.blueprint.schema.compares else "groups"
    notes += [f"{most_rows:,} of {groups:,} {what} shown"] * (groups > most_rows)
    notes += filter(None, [_missing_verdicts(accumulator, columns, totals)])
    titles = {name: headings.get(name, name) for name in names}
    return draw(titles, rows, {*labels, "metric "}, ", ".join(notes))


def _shown_rows(accumulator: Results, columns: Columns, most: int) -> list[dict[str, str]]:
    """Cells for the eye. A verdict names its model, or says that it could not be reached."""
    view: Any = accumulator.blueprint.view
    digits = 4 if isinstance(view, RankingView) else 6  # so that its many columns fit a terminal
    shown = {name: [_shown(x, digits) for x in values[:most]] for name, values in columns.items()}
    for name, values in _results(columns).items():
        metric, part, output = _PARTS.fullmatch(name).groups("")  # type: ignore[union-attr]
        if part == ".skill" and view.baseline is None:
            del shown[name]
        elif part in (".better", ".contender") and not view.has_bounds(view.members[metric]):
            shown[name] = ["no bounds"] * len(shown[name])
        elif part in (".better", ".contender"):
            words = {"a": view.models[0], "b": view.models[1], True: "yes", False: "no"}
            gap = f"{metric}.{'difference' if part == '.better' else 'gap'}"
            lacking = _lacks_rows(
                view, metric, columns[gap + output], columns[f"{gap}.low{output}"]
            )
            if part == ".contender":  # the model that the gaps are taken from has none of its own
                lacking = lacking.reshape(-1, len(view.models)).any(axis=1).repeat(len(view.models))
            shown[name] = [
                "too few rows" if lacks and value is not False else _shown(words.get(value))
                for value, lacks in zip(values[:most], lacking, strict=False)
            ]
    return [dict(zip(shown, row, strict=True)) for row in zip(*shown.values(), strict=True)]


def _results(columns: Columns) -> Columns:
    """Without the columns that say whose results they are."""
    names = list(columns)
    return {name: columns[name] for name in names[names.index("count") + 1 :]} if names else {}


def _lacks_rows(view: Any, metric: str, values: list[float], lows: list[float]) -> Any:
    return view.lacks_rows(metric, Estimate(*np.array([values, lows, lows], float)))


def _missing_verdicts(accumulator: Results, *tables: Columns) -> str | None:
    """Says so if some bounds are missing for want of rows, which is not a tie."""
    blueprint = accumulator.blueprint
    for columns in tables if blueprint.schema.has_blocks else ():
        for name, lows in _results(columns).items():
            metric, part, output = _PARTS.fullmatch(name).groups("")  # type: ignore[union-attr]
            if part.endswith(".low"):
                values = columns[metric + part.removesuffix(".low") + output]
                if _lacks_rows(blueprint.view, metric, values, lows).any():
                    missing = "verdict" if blueprint.schema.compares else "interval"
                    return f"no {missing} where bounds are missing: too few rows or blocks"
    return None


def _sides(accumulator: Results) -> dict[str, str]:
    """The model on each side of a comparison, if they have names."""
    schema = accumulator.blueprint.schema
    return (
        dict(zip("ab", schema.models, strict=True)) if schema.is_pair and schema.has_names else {}
    )


def _headings(accumulator: Results, results: list[str]) -> dict[str, str]:
    """Each column's heading, in which the sides of a comparison go by their models' names."""
    sides = {f".{side}": f".{model}" for side, model in _sides(accumulator).items()}
    parts = [_PARTS.fullmatch(name).groups("") for name in results]  # type: ignore[union-attr]
    titled = accumulator.blueprint.schema.titled
    return {
        m + part + output: titled(m + sides.get(part, part) + output) for m, part, output in parts
    }


def _by_metric(
    rows: list[dict[str, str]], labels: list[str], headings: dict[str, str]
) -> list[dict[str, str]]:
    """A row for each metric of each row. Trailing spaces keep new headings apart from keys'."""
    parts: dict[str, dict[str, str]] = {}
    for name, heading in headings.items():
        metric, _, part = heading.partition(".")
        own = parts.setdefault(metric, {})
        title = (re.sub(r"^(difference|gap)\.(?=low|high)", "", part) or "value") + " "
        while title in own or title == "metric ":  # a model may be called anything
            title += " "
        own[title] = name
    return [
        {label: "" if place else row[label] for label in labels}
        | {"metric ": printable(metric)}
        | {title: row[name] for title, name in titles.items()}
        for row in rows
        for place, (metric, titles) in enumerate(parts.items())
    ]


def draw(titles: dict[str, str], rows: list[dict[str, str]], left: set[str], caption: str) -> Table:
    from rich import box
    from rich.table import Table
    from rich.text import Text  # which, unlike a string, is never read as markup

    table = Table(box=box.SIMPLE_HEAD, caption=caption, caption_justify="left", show_edge=False)
    for name, title in titles.items():
        heading = Text(printable(title.rstrip()))
        table.add_column(heading, justify="left" if name in left else "right", overflow="fold")
    for row in rows:
        table.add_row(*(Text(row[name]) for name in titles))
    return table


def _total(accumulator: Results) -> Any:
    """All the rows in one result, where that has a meaning."""
    blueprint = accumulator.blueprint
    return None if blueprint.schema.grouped and blueprint.ordered else overall(accumulator)


def _columns(accumulator: Results) -> Columns:
    """`to_columns` in Python's own types, with times in the timeline's zone."""
    columns, bucket_start = snapshot_of(accumulator).table(), accumulator.blueprint.bucket_start
    if bucket_start is None:
        return {name: column.tolist() for name, column in columns.items()}
    labels = columns["time"].astype("int64").tolist()
    starts = {label: bucket_start(label) for label in set(labels)}
    plain = {name: column.tolist() for name, column in columns.items()}
    return plain | {"time": [starts[label] for label in labels]}


def _titled(accumulator: Results, columns: Columns) -> Columns:
    """With the outputs' names for their numbers."""
    titles = {name: accumulator.blueprint.schema.titled(name) for name in _results(columns)}
    return {titles.get(name, name): values for name, values in columns.items()}


def _records(columns: Columns) -> list[dict[str, Any]]:
    rows = zip(*(map(strict, values) for values in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]


def _write_delimited(accumulator: Results, delimiter: str) -> None:
    columns = _columns(accumulator)
    note, columns = _missing_verdicts(accumulator, columns), _titled(accumulator, columns)
    for side, model in _sides(accumulator).items():
        columns[f"model.{side}"] = [model] * len(columns["count"])
    write_columns(columns, delimiter)
    if accumulator.skipped:
        click.echo(f"invalid rows skipped: {accumulator.skipped}", err=True)
    if accumulator.unpredicted:
        click.echo(f"labels without a prediction: {accumulator.unpredicted}", err=True)
    if note:
        click.echo(note, err=True)


def write_columns(columns: Columns, delimiter: str) -> None:
    writer = csv.writer(sys.stdout, delimiter=delimiter, lineterminator="\n")
    writer.writerow(map(inert, columns))
    writer.writerows(zip(*map(_cells, columns.values()), strict=True))


def _cells(values: list[Any]) -> Iterable[Any]:
    return (
        value if value is None or isinstance(value, int | float) else inert(str(strict(value)))
        for value in values
    )


def strict(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    if isinstance(value, tuple):
        return list(map(strict, value))
    return value.isoformat() if isinstance(value, date) else value


def _shown(value: Any, digits: int = 6) -> str:
    if isinstance(value, float):
        return f"{value:.{digits}g}"
    return "-" if value is None else printable(str(value))
