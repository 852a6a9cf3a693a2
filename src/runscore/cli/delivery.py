"""What `score`, `merge` and `show` do with a filled accumulator: gate, save, report and print."""

from __future__ import annotations

import errno
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from functools import wraps
from pathlib import Path
from typing import Any

import click

import runscore as rs
from runscore.cli.options import FILE, Parsed
from runscore.cli.output import print_results
from runscore.metrics.accumulator import Accumulator
from runscore.rules import checking as rules
from runscore.support.text import printable

REQUIREMENT_FAILED = 3
MOST_FAILURES_SHOWN = 100

_RULE = Parsed("rule", rules.parse)
_OPTIONS = [
    click.option("--json", "as_json", is_flag=True, help="Print JSON."),
    click.option("--csv", "as_csv", is_flag=True, help="Print CSV."),
    click.option("--save", type=FILE, metavar="STATE", help="Write the state, to merge or show."),
    click.option("--report", type=FILE, metavar="HTML", help="Write a page with charts."),
    click.option(
        "--require",
        type=_RULE,
        multiple=True,
        help="Exit with status 3 unless the total meets this, such as 'rmse<3'. Repeatable.",
    ),
    click.option(
        "--require-each", type=_RULE, multiple=True, help="The same for each group and bucket."
    ),
    click.option(
        "--min-count",
        type=click.IntRange(0),
        default=0,
        metavar="N",
        help="Exempt groups with fewer rows from --require-each.",
    ),
    click.option(
        "--baseline",
        type=Parsed("state", lambda path: results_of(rs.load(path))),
        help="A saved state, for rules such as 'mae<=1.02*baseline'.",
    ),
]


def results_of(state: Any) -> Accumulator:
    """A state file holds an accumulator, or a monitor around one."""
    accumulator: Accumulator = state if isinstance(state, Accumulator) else state.snapshot()
    return accumulator


@dataclass(frozen=True)
class Delivery:
    as_json: bool
    as_csv: bool
    save: Path | None
    report: Path | None
    require: tuple[rules.Rule, ...]
    require_each: tuple[rules.Rule, ...]
    min_count: int
    baseline: Accumulator | None

    def __post_init__(self) -> None:
        if self.as_json and self.as_csv:
            raise click.UsageError("give --json or --csv, not both")
        if self.min_count and not self.require_each:
            raise click.UsageError("--min-count needs --require-each; or try --require 'count>=N'")
        gates = self.require + self.require_each
        if self.baseline is not None and all(rule.factor is None for rule in gates):
            raise click.UsageError("--baseline needs a rule that uses it, such as 'mae<=baseline'")
        if self.save and self.report and self.save.resolve() == self.report.resolve():
            raise click.UsageError("--save and --report name the same file")
        for path in filter(None, (self.save, self.report)):
            if not path.parent.is_dir():
                raise FileNotFoundError(errno.ENOENT, "there is no such folder", str(path.parent))

    def rehearse(self, template: Accumulator) -> None:
        """Refuse now what would otherwise be refused only after a long read."""
        self._failures(template.fresh())
        if self.report:
            from runscore.reporting.page import require_libraries

            require_libraries()

    def _failures(self, accumulator: Accumulator) -> list[rules.Failure]:
        failures = []
        try:
            if self.require:
                failures += rules.check(accumulator, self.require, baseline=self.baseline)
            if self.require_each:
                failures += rules.check(
                    accumulator,
                    self.require_each,
                    each=True,
                    min_count=self.min_count,
                    baseline=self.baseline,
                )
        except ValueError as error:
            raise click.UsageError(printable(str(error))) from None
        return failures

    def deliver(self, state: Any) -> None:
        """State is saved only on success, so a retried step adds nothing twice to a total."""
        accumulator = results_of(state)
        failures = self._failures(accumulator)
        if self.report:
            rs.report(state, self.report)
        if self.save and not failures:
            rs.save(state, self.save)
        print_results(accumulator, "json" if self.as_json else "csv" if self.as_csv else None)
        if not failures:
            return
        lines = list(map(str, failures[:MOST_FAILURES_SHOWN]))
        if len(failures) > len(lines):
            lines.append(f"and {len(failures) - len(lines):,} more failures")
        if self.save:
            lines.append(f"{self.save} was not written")
        for line in lines:
            click.echo(printable(line), err=True)
        raise click.exceptions.Exit(REQUIREMENT_FAILED)


def with_delivery(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options of a `Delivery` to a command, which gets them as `delivery`."""

    @wraps(command)
    def gathered(**given: Any) -> None:
        delivery = Delivery(**{field.name: given.pop(field.name) for field in fields(Delivery)})
        command(delivery=delivery, **given)

    decorated: Callable[..., None] = gathered
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated


def refuse_overwriting(inputs: Iterable[str], *outputs: Path | None) -> None:
    existing = [output for output in outputs if output and output.is_file()]
    for file in filter(os.path.isfile, inputs):
        if any(output.samefile(file) for output in existing):
            raise click.UsageError(printable(f"{file} is an input, and would be overwritten"))
