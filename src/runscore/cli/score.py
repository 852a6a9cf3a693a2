"""`runscore score`: from files to results."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from hashlib import blake2b
from pathlib import Path
from typing import Any

import click
import numpy as np

from runscore.cli import options
from runscore.cli.delivery import Delivery, refuse_overwriting, subject_of, with_delivery
from runscore.cli.notation import with_notation
from runscore.core.accumulator import Accumulator
from runscore.core.engine import state_of
from runscore.inference.intervals import WithInterval
from runscore.metrics.suite import Suite
from runscore.sources.models import comparing
from runscore.sources.notation import Notation
from runscore.sources.paths import list_files
from runscore.sources.running import Sources
from runscore.sources.streams import STANDARD_INPUT
from runscore.sources.urls import connected, is_url, table_named, table_of_query
from runscore.wrappers.groups import GroupBy
from runscore.wrappers.outputs import PerOutput, naming_outputs
from runscore.wrappers.timeline import Every, Timeline


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("--table", metavar="NAME", help="For a database's URL: the table to score.")
@click.option("--query", metavar="SQL", help="For a database's URL: the query to score.")
@options.column(
    "--y-true",
    multiple=True,
    default=["y_true"],
    help="The targets. Repeat it for several outputs.",
)
@options.column(
    "--y-pred",
    multiple=True,
    default=["y_pred"],
    help="The predictions: one for each --y-true, or several for one to compare models.",
)
@options.further_inputs
@options.column("--weight", help="The rows' weights.")
@options.metrics
@options.by
@options.column("--time", help="The rows' times: ISO 8601, or as --time-format says.")
@options.every
@options.tz
@options.interval
@options.column(
    "--block",
    multiple=True,
    help="For intervals: rows with equal values here move together, as those of one day.",
)
@click.option(
    "--history",
    metavar="FILE",
    multiple=True,
    help="Training rows, for the scales of mase, rmsse and the like. --time orders them.",
)
@options.column("--series", multiple=True, help="What tells the history's series apart.")
@click.option(
    "--season", type=click.IntRange(1), help="The naive forecast's lag, in rows. By default 1."
)
@options.column("--cutoff", help="Each forecast's origin: its scale uses the history up to then.")
@click.option("--labels", metavar="FILE", multiple=True, help="The targets, if FILE lacks them.")
@options.column("--on", multiple=True, help="The id that joins predictions and labels.")
@options.skip_invalid
@click.option("--allow-empty", is_flag=True, help="Succeed even if there are no rows to score.")
@with_notation
@with_delivery
def score(
    files: tuple[str, ...],
    table: str | None,
    query: str | None,
    y_true: tuple[str, ...],
    y_pred: tuple[str, ...],
    inputs: dict[str, list[str]],
    weight: str | None,
    suite: Suite,
    by: tuple[str, ...],
    time: str | None,
    every: Every | None,
    tz: str | None,
    interval: bool,
    block: tuple[str, ...],
    history: tuple[str, ...],
    series: tuple[str, ...],
    season: int | None,
    cutoff: str | None,
    labels: tuple[str, ...],
    on: tuple[str, ...],
    skip_invalid: bool,
    allow_empty: bool,
    delivery: Delivery,
    **notation: Any,
) -> None:
    """Score CSV, TSV, JSON Lines or Parquet files, or a database.

    A FILE may be a folder or a glob, and - is standard input. Text may be compressed.
    Hive partitions, such as day=2026-01-31/, are columns.

    In place of files, a URL such as postgresql://user@host/db needs --table or --query. The
    database then computes the sums, and --labels and --history each name a table of it, or
    hold a query in brackets.
    """
    compares = len(y_true) == 1 < len(y_pred)
    takes_y_pred = "y_pred" in suite.blueprint.schema.inputs or y_pred != ("y_pred",)
    if takes_y_pred and len(y_pred) != len(y_true) and not compares:
        raise click.UsageError(
            "give --y-pred once for each --y-true, or several times for one to compare models"
        )
    if (every and not time) or (time and not (every or history)) or (tz and not every):
        raise click.UsageError("--time and --every go together, and --tz needs them")
    if block and not (interval or compares):
        raise click.UsageError("--block needs --interval, or several models to compare")

    template: Accumulator[Any] = Suite(suite, on_invalid="skip" if skip_invalid else "raise")
    if len(y_true) > 1:
        template = naming_outputs(PerOutput(template), y_true)
    if compares:
        template = comparing(template, y_pred)
    elif interval:
        template = WithInterval(template)
    if every:
        template = Timeline(template, every, tz or "UTC")
    if by := delivery.keys_for(by):
        template = GroupBy(template, by)
    wanted = template.blueprint.schema.inputs
    if unknown := [name for name in inputs if name not in wanted or name.startswith("y_")]:
        others = ", ".join(name for name in wanted if not name.startswith("y_")) or "none"
        raise click.UsageError(f"--column names {unknown[0]!r}, but these metrics use {others}")
    roles = {"y_true": y_true, "w": weight, "t": time, "key": by, "block": block}
    roles |= {"y_pred": y_pred} if takes_y_pred else {}
    inputs = options.split_vectors(inputs, template)
    delivery.rehearse(template)

    outputs = delivery.save, delivery.report
    with _opened(files, table, query, history, labels, outputs) as (rows, past, truth):
        try:
            sources = Sources(rows, past, series or None, season, truth, on, cutoff=cutoff)
        except TypeError as error:
            raise click.UsageError(str(error)) from None
        with _progress_bar() as progress:
            accumulator = sources.score(
                template, roles | inputs, Notation(**notation), compares, progress
            )
    if not (accumulator.count or allow_empty):
        raise ValueError("there are no rows to score. If that is expected, give --allow-empty")
    if delivery.save and accumulator.count and STANDARD_INPUT not in files:
        places = [table or query] if table or query else list(map(os.path.abspath, files))
        state_of(accumulator).saves = {_name_of_run(places, accumulator)}
    names = files if table is query is None else [table or "a query"]  # a URL may hold a password
    delivery.deliver(accumulator, subject_of(names, y_true))


def _name_of_run(places: list[Any], accumulator: Accumulator[Any]) -> str:
    """A run that is repeated gives its rows the same name, so that they cannot count twice.

    The results are rounded, as a database may add the same numbers in another order.
    """
    digest = blake2b(repr(places).encode(), digest_size=8)
    for column in accumulator.to_columns().values():
        with np.errstate(over="ignore"):
            rounded = column.astype(np.float32) if column.dtype == float else column
        digest.update(
            repr(column.tolist()).encode() if column.dtype == object else rounded.tobytes()
        )
    return digest.hexdigest()


@contextmanager
def _opened(
    files: tuple[str, ...],
    table: str | None,
    query: str | None,
    history: tuple[str, ...],
    labels: tuple[str, ...],
    outputs: tuple[Path | None, ...],
) -> Iterator[list[Any]]:
    """The rows, the history and the labels: lists of files, or a database's tables."""
    if table is None and query is None:
        paths = [list_files(each) if each else None for each in (files, history, labels)]
        read = [file for each in paths for file in each or ()]
        if read.count(STANDARD_INPUT) > 1:
            raise click.UsageError("standard input can be read only once")
        refuse_overwriting(read, *outputs)
        yield paths
        return
    if None not in (table, query) or files[1:] or not is_url(files[0]):
        raise click.UsageError("give one database's URL, and either --table or --query")
    if history[1:] or labels[1:] or any(map(is_url, history + labels)):
        raise click.UsageError("with a database, --labels and --history each name one table of it")
    refuse_overwriting([files[0].partition("://")[2]], *outputs)
    with connected(files[0]) as database:
        others = [table_named(database, *each) if each else None for each in (history, labels)]
        if table is None:
            yield [table_of_query(database, str(query)), *others]
        else:
            yield [table_named(database, table), *others]


@contextmanager
def _progress_bar() -> Iterator[Callable[[int, float | None], None] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("0 rows", total=None)
        yield lambda rows, share: bar.update(
            task, description=f"{rows:,} rows", completed=share, total=None if share is None else 1
        )
