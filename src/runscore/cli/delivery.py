"""What `score`, `merge` and `show` do with a filled accumulator: gate, report, print and save."""

from __future__ import annotations

import errno
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property, partial, wraps
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import click

from runscore.cli.gates import RULE, exit_if_failed, load_baseline
from runscore.cli.options import FILE
from runscore.cli.output import print_results
from runscore.cli.saved import State, is_url, results_of
from runscore.cli.streams import flush_output
from runscore.core.accumulator import Accumulator
from runscore.rules.checking import Failure, check
from runscore.rules.syntax import Rule
from runscore.rules.tables import Results
from runscore.sources.paths import STANDARD_INPUT
from runscore.storage import save
from runscore.support.text import printable
from runscore.wrappers.means import Means

_OPTIONS = [
    click.option("--json", "as_json", is_flag=True, help="Print JSON."),
    click.option("--csv", "as_csv", is_flag=True, help="Print CSV."),
    click.option("--save", type=FILE, metavar="STATE", help="Write the state, to merge or show."),
    click.option("--report", type=FILE, metavar="HTML", help="Write a page with charts."),
    click.option("--title", help="The title of --report's page."),
    click.option(
        "--mean-over",
        metavar="COL",
        multiple=True,
        help="Give the mean of the results for each value of this column, such as a series' id.",
    ),
    click.option(
        "--require",
        type=RULE,
        multiple=True,
        help="Exit with status 3 unless the total meets this, such as 'rmse<3'. Repeatable.",
    ),
    click.option(
        "--require-each", type=RULE, multiple=True, help="The same for each group and bucket."
    ),
    click.option(
        "--min-count",
        type=click.IntRange(0),
        metavar="N",
        help="Exempt groups with fewer rows from --require-each, and leave them out of --report.",
    ),
    click.option(
        "--baseline",
        type=FILE,
        metavar="STATE",
        help="A saved state, for rules such as 'mae<=1.02*baseline'.",
    ),
]


@dataclass(frozen=True)
class Delivery:
    as_json: bool
    as_csv: bool
    save: Path | None
    report: Path | None
    title: str | None
    mean_over: tuple[str, ...]
    require: tuple[Rule, ...]
    require_each: tuple[Rule, ...]
    min_count: int | None
    baseline: Path | None

    def __post_init__(self) -> None:
        if self.as_json and self.as_csv:
            raise click.UsageError("give --json or --csv, not both")
        if self.min_count and not (self.require_each or self.report):
            raise click.UsageError(
                "--min-count needs --require-each or --report; or try --require 'count>=N'"
            )
        if self.title is not None and not self.report:
            raise click.UsageError("--title needs --report")
        if self.mean_over and self.report:
            raise click.UsageError("--report pools the rows, so it cannot show --mean-over")
        if self.baseline:
            refuse_overwriting([self.baseline], self.report)
        if self.save and self.report and self.save.resolve() == self.report.resolve():
            raise click.UsageError("--save and --report name the same file")
        for path in filter(None, (self.save, self.report)):
            if not path.parent.is_dir():
                raise FileNotFoundError(errno.ENOENT, "there is no such folder", str(path.parent))

    def rehearse(self, template: Accumulator) -> None:
        """Refuse now what would otherwise be refused only after a long read."""
        self._failures(self._results_of(template.fresh()))
        if self.report:
            from runscore.reporting.page import require_libraries

            require_libraries()

    def keys_for(self, by: tuple[str, ...]) -> tuple[str, ...]:
        """The parts of the keys that the groups need, to give these results `by` some."""
        return (*by, *(name for name in dict.fromkeys(self.mean_over) if name not in by))

    def _results_of(self, state: State) -> Results:
        accumulator = results_of(state)
        return Means(accumulator, self.mean_over) if self.mean_over else accumulator

    @cached_property
    def _reference(self) -> Accumulator | None:
        return load_baseline(self.baseline, self.require + self.require_each)

    def _failures(self, accumulator: Results) -> list[Failure]:
        test, failures = partial(check, accumulator, baseline=self._reference), []
        try:
            if self.require:
                failures += test(self.require)
            if self.require_each:
                failures += test(self.require_each, each=True, min_count=self.min_count or 0)
        except ValueError as error:
            raise click.UsageError(printable(str(error))) from None
        return failures

    def deliver(self, state: State, subject: str | None = None) -> None:
        """Saving comes last, so a step that failed can be run again and adds nothing twice.

        `subject` says what was scored, for a report without a title.
        """
        try:
            self._present(state, subject)
            if self.save:
                save(state, self.save)
        except BaseException:
            if self.save:
                click.echo(printable(f"{self.save} was not written"), err=True)
            raise

    def _present(self, state: State, subject: str | None) -> None:
        accumulator = self._results_of(state)
        failures = self._failures(accumulator)
        if self.report:
            from runscore.reporting.page import report

            title = subject if self.title is None else self.title
            report(state, self.report, title=title, min_count=self.min_count)
        print_results(accumulator, "json" if self.as_json else "csv" if self.as_csv else None)
        flush_output()
        exit_if_failed(failures)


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


def subject_of(sources: Iterable[str], targets: Sequence[str] = ()) -> str:
    """What was scored, in words. A page is shared, so it names no folder above a source.

    >>> subject_of(["runs/march.csv", "-"], ["minutes"])
    'Predictions of minutes in march.csv and standard input'
    """
    from runscore.reporting.wording import listed

    names = listed(list(dict.fromkeys(map(_short_name, sources))))
    return f"Predictions of {listed(targets)} in {names}" if targets else f"Scores in {names}"


def _short_name(source: str) -> str:
    if source == STANDARD_INPUT:
        return "standard input"
    return urlsplit(source).netloc if is_url(source) else Path(os.path.abspath(source)).name


def refuse_overwriting(inputs: Iterable[str | Path], *outputs: Path | None) -> None:
    existing = [output for output in outputs if output and output.is_file()]
    for file in filter(os.path.isfile, inputs):
        if any(output.samefile(file) for output in existing):
            raise click.UsageError(printable(f"{file} is an input, and would be overwritten"))
