"""The options that several commands share. Each is a decorator."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from runscore.cli.durations import parse_duration, parse_every
from runscore.cli.metrics import parse_metrics
from runscore.support.text import printable


class Parsed(click.ParamType):  # type: ignore[type-arg]
    """A value in a syntax of our own. What its parser refuses is a usage error."""

    def __init__(self, name: str, parse: Callable[[str], Any]) -> None:
        self.name, self._parse = name, parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value) if isinstance(value, str) else value
        except ValueError as error:
            self.fail(printable(str(error)), param, ctx)


DURATION = Parsed("duration", parse_duration)
EVERY = Parsed("period", parse_every)
FILE = click.Path(dir_okay=False, path_type=Path)


def column(*names: str, **settings: Any) -> Callable[[Any], Any]:
    return click.option(*names, metavar="COL", show_default=True, **settings)


def _one_suite(ctx: click.Context, param: click.Parameter, lists: tuple[str, ...]) -> object:
    return Parsed("list", parse_metrics).convert(",".join(lists), param, ctx)


def inputs(ctx: click.Context, param: click.Parameter, pairs: tuple[str, ...]) -> object:
    """An input that comes several times names a column for each output or model."""
    columns: dict[str, list[str]] = {}
    for name, sign, named in (pair.partition("=") for pair in pairs):
        if not (sign and named):
            raise click.BadParameter(printable(f"write it as INPUT=COL, not {name!r:.80}"))
        columns.setdefault(name, []).append(named)
    return columns


def split_vectors(inputs: dict[str, list[str]], metric: Any) -> dict[str, Any]:
    """The columns of a vector, such as quantiles, may be listed with commas."""
    vectors = metric.blueprint.schema.widths
    return {
        name: ",".join(named).split(",") if name in vectors else named
        for name, named in inputs.items()
    }


by = column("--by", multiple=True, help="Give a result for each value of this column. Repeatable.")
metrics = click.option(
    "--metrics",
    "suite",
    metavar="LIST",
    multiple=True,
    callback=_one_suite,
    default=["mae,mbe,mse,rmse,r2"],
    show_default=True,
    help="Such as mae,r2,pinball:0.9. `runscore metrics` lists them. Repeatable.",
)
every = click.option(
    "--every",
    type=EVERY,
    help="Give a result for each day, week, week-from-sunday (or another day), month, quarter, "
    "year, or duration such as 1h.",
)
tz = click.option("--tz", metavar="ZONE", help="The zone of --every, such as Europe/Paris.")
interval = click.option("--interval", is_flag=True, help="Add 95% confidence intervals.")
skip_invalid = click.option(
    "--skip-invalid", is_flag=True, help="Count and skip invalid rows, and do not stop at them."
)
further_inputs = click.option(
    "--column",
    "inputs",
    metavar="INPUT=COL",
    multiple=True,
    callback=inputs,
    help="The column of a further input that a metric uses, such as lower={model}-lo-80 or "
    "quantiles=q10,q50,q90. Repeatable.",
)
view = click.option("--view", help="Which of a monitor's views to take. Default: the first.")
since = click.option("--since", metavar="TIME", help="Leave out the buckets before this.")
until = click.option("--until", metavar="TIME", help="Leave out the buckets from this on.")
