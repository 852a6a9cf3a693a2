"""An accumulator's results as a table for the eye, as delimited text, and as JSON."""

from __future__ import annotations

import csv
import json
import math
import sys
from collections.abc import Iterable
from datetime import date
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import click

from runscore.core.accumulator import Accumulator
from runscore.rules.tables import overall
from runscore.support.text import inert, printable

if TYPE_CHECKING:
    from rich.table import Table

Format: TypeAlias = Literal["json", "csv"] | None
Columns: TypeAlias = dict[str, list[Any]]
MOST_TABLE_ROWS = 200


def print_results(accumulator: Accumulator, format: Format = None) -> None:
    """By default a table on a terminal, and tab-separated text in a pipe."""
    if format == "json":
        click.echo(json.dumps(as_document(accumulator), allow_nan=False))
    elif format == "csv" or not sys.stdout.isatty():
        _write_delimited(accumulator, "," if format == "csv" else "\t")
    else:
        from rich.console import Console

        console = Console()
        console.print(as_table(accumulator, console.width))


def as_document(accumulator: Accumulator) -> dict[str, Any]:
    """Strict JSON's types: an undefined value is None, and an infinite one "inf" or "-inf".

    `total` has the results for all the rows, and `groups` those of each group and bucket.
    """
    document: dict[str, Any] = {"count": accumulator.count, "skipped": accumulator.skipped}
    if (total := _total(accumulator)) is not None:
        (document["total"],) = _records(_columns(total))
    if total is not accumulator:
        document["groups"] = _records(_columns(accumulator))
    return document


def as_table(accumulator: Accumulator, width: int = 80, most_rows: int = MOST_TABLE_ROWS) -> Table:
    """Metrics go across where they fit the width, and down where they do not."""
    columns, total = _columns(accumulator), _total(accumulator)
    groups = len(columns["count"])
    rows = [
        {name: _shown(values[i]) for name, values in columns.items()}
        for i in range(min(groups, most_rows))
    ]
    names = list(columns)
    labels, results = names[: names.index("count")], names[names.index("count") + 1 :]
    if labels and total is not None:
        overall = {name: _shown(value) for name, (value,) in _columns(total).items()}
        rows.append(dict.fromkeys(labels, "") | {labels[0]: "(all)"} | overall)
    needed = sum(max([len(name), *(len(row[name]) for row in rows)]) + 3 for name in names)
    if results and (not labels or needed > width):
        rows = _by_metric(rows, [*labels, "count"] if labels else [], results)
        names = list(rows[0]) if rows else names
    notes = [f"{accumulator.count:,} rows"]
    notes += [f"{accumulator.skipped:,} skipped"] * bool(accumulator.skipped)
    notes += [f"{most_rows:,} of {groups:,} groups shown"] * (groups > most_rows)
    return _draw(names, rows, {*labels, "metric "}, ", ".join(notes))


def _by_metric(
    rows: list[dict[str, str]], labels: list[str], results: list[str]
) -> list[dict[str, str]]:
    """A row for each metric of each row. Trailing spaces keep new headings apart from keys'."""
    parts: dict[str, dict[str, str]] = {}
    for name in results:
        metric, _, part = name.partition(".")
        parts.setdefault(metric, {})[f"{part.removeprefix('difference.') or 'value'} "] = name
    return [
        {label: "" if place else row[label] for label in labels}
        | {"metric ": printable(metric)}
        | {heading: row[name] for heading, name in headings.items()}
        for row in rows
        for place, (metric, headings) in enumerate(parts.items())
    ]


def _draw(names: list[str], rows: list[dict[str, str]], left: set[str], caption: str) -> Table:
    from rich import box
    from rich.table import Table
    from rich.text import Text  # which, unlike a string, is never read as markup

    table = Table(box=box.SIMPLE_HEAD, caption=caption, caption_justify="left", show_edge=False)
    for name in names:
        heading = Text(printable(name.rstrip()))
        table.add_column(heading, justify="left" if name in left else "right", overflow="fold")
    for row in rows:
        table.add_row(*(Text(row[name]) for name in names))
    return table


def _total(accumulator: Accumulator) -> Accumulator | None:
    """All the rows in one result, where that has a meaning."""
    blueprint = accumulator.blueprint
    return None if blueprint.schema.grouped and blueprint.ordered else overall(accumulator)


def _columns(accumulator: Accumulator) -> Columns:
    """`to_columns` in Python's own types, with times in the timeline's zone."""
    columns, bucket_start = accumulator.to_columns(), accumulator.blueprint.bucket_start
    if bucket_start is None:
        return {name: column.tolist() for name, column in columns.items()}
    labels = columns["time"].astype("int64").tolist()
    starts = {label: bucket_start(label) for label in set(labels)}
    plain = {name: column.tolist() for name, column in columns.items()}
    return plain | {"time": [starts[label] for label in labels]}


def _records(columns: Columns) -> list[dict[str, Any]]:
    rows = zip(*(map(_strict, values) for values in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]


def _write_delimited(accumulator: Accumulator, delimiter: str) -> None:
    columns = _columns(accumulator)
    writer = csv.writer(sys.stdout, delimiter=delimiter, lineterminator="\n")
    writer.writerow(map(inert, columns))
    writer.writerows(zip(*map(_cells, columns.values()), strict=True))
    if accumulator.skipped:
        click.echo(f"invalid rows skipped: {accumulator.skipped}", err=True)


def _cells(values: list[Any]) -> Iterable[Any]:
    return (
        value if value is None or isinstance(value, int | float) else inert(str(_strict(value)))
        for value in values
    )


def _strict(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    if isinstance(value, tuple):
        return list(map(_strict, value))
    return value.isoformat() if isinstance(value, date) else value


def _shown(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    return "-" if value is None else printable(str(value))
