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
METRICS = Parsed("list", parse_metrics)
FILE = click.Path(dir_okay=False, path_type=Path)


def _column(*names: str, **settings: Any) -> Callable[[Any], Any]:
    return click.option(*names, metavar="COL", show_default=True, **settings)


y_true = _column("--y-true", default="y_true", help="The targets.")
y_pred = _column("--y-pred", default="y_pred", help="The predictions.")
weight = _column("--weight", help="The rows' weights.")
time = _column("--time", help="Times: ISO 8601 (UTC without an offset), or seconds since 1970.")
by = _column("--by", multiple=True, help="Give a result for each value of this column. Repeatable.")
metrics = click.option(
    "--metrics",
    "suite",
    type=METRICS,
    default="mae,mbe,mse,rmse,r2",
    show_default=True,
    help="Such as mae,r2,pinball:0.9. `runscore metrics` lists them.",
)
every = click.option(
    "--every", type=EVERY, help="Give a result for each day, week, month, or duration such as 1h."
)
tz = click.option("--tz", metavar="ZONE", help="The zone of --every, such as Europe/Paris.")
interval = click.option("--interval", is_flag=True, help="Add 95% confidence intervals.")
skip_invalid = click.option(
    "--skip-invalid", is_flag=True, help="Count and skip invalid rows, and do not stop at them."
)
