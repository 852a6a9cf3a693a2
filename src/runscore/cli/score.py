"""`runscore score`: from files to results."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click

import runscore as rs
from runscore.cli import options
from runscore.cli.delivery import Delivery, refuse_overwriting, with_delivery
from runscore.cli.notation import with_notation
from runscore.sources.columns import Columns
from runscore.sources.job import Job
from runscore.sources.notation import Notation
from runscore.sources.paths import list_files
from runscore.support.extras import require_extra
from runscore.wrappers.timeline import Every


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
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
    help="The predictions: one for each --y-true, or two for one to compare two models.",
)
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
@options.skip_invalid
@with_notation
@with_delivery
def score(
    files: tuple[str, ...],
    y_true: tuple[str, ...],
    y_pred: tuple[str, ...],
    weight: str | None,
    suite: rs.Suite,
    by: tuple[str, ...],
    time: str | None,
    every: Every | None,
    tz: str | None,
    interval: bool,
    block: tuple[str, ...],
    skip_invalid: bool,
    delivery: Delivery,
    **notation: Any,
) -> None:
    """Score CSV, TSV, JSON Lines or Parquet files.

    A FILE may be a folder or a glob, and - is standard input. Text may be compressed with gzip or
    zstd. Hive partitions, such as day=2026-01-31/, are columns.
    """
    compares = (len(y_true), len(y_pred)) == (1, 2)
    if len(y_pred) != len(y_true) and not compares:
        raise click.UsageError(
            "give --y-pred once for each --y-true, or twice for one to compare two models"
        )
    if (time is None) != (every is None) or (tz and not every):
        raise click.UsageError("--time and --every go together, and --tz needs them")
    if block and not (interval or compares):
        raise click.UsageError("--block needs --interval, or two models to compare")

    template: rs.Accumulator = rs.Suite(suite, on_invalid="skip" if skip_invalid else "raise")
    if len(y_true) > 1:
        template = rs.PerOutput(template)
    if compares:
        template = rs.Compare(template)
    elif interval:
        template = rs.WithInterval(template)
    if every:
        template = rs.Timeline(template, every, tz or "UTC")
    if by:
        template = rs.GroupBy(template, by)
    delivery.rehearse(template)

    score_files = require_extra("runscore.sources.files", "files").score_files
    inputs = list_files(files)
    refuse_overwriting(inputs, delivery.save, delivery.report)
    columns = Columns.named(
        template._blueprint, y_true, y_pred, w=weight, t=time, key=by, block=block
    )
    with _progress_bar() as progress:
        accumulator = score_files(inputs, Job(template, columns, Notation(**notation)), progress)
    delivery.deliver(accumulator)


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
