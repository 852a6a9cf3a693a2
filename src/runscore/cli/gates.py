"""What the commands with `--require` share: the baseline, and the end of a run that fails."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import click

from runscore.cli.options import Parsed
from runscore.cli.saved import results_of
from runscore.core.accumulator import Accumulator
from runscore.rules.checking import Failure
from runscore.rules.syntax import Rule, parse
from runscore.storage import load
from runscore.support.text import printable

REQUIREMENT_FAILED = 3
MOST_FAILURES_SHOWN = 100

RULE = Parsed("rule", parse)


def load_baseline(path: Path | None, rules: Iterable[Rule]) -> Accumulator | None:
    """A baseline that no rule uses is refused, since it would look like a test and be none."""
    user = next((rule for rule in rules if rule.uses_baseline), None)
    if user and not path:
        raise click.UsageError(f"the rule {user.text!r} needs a baseline: give --baseline STATE")
    if path and not user:
        raise click.UsageError("--baseline needs a rule that uses it, such as 'mae<=baseline'")
    return results_of(load(path)) if path else None


def exit_if_failed(failures: Sequence[Failure]) -> None:
    for failure in failures[:MOST_FAILURES_SHOWN]:
        click.echo(printable(str(failure)), err=True)
    if len(failures) > MOST_FAILURES_SHOWN:
        click.echo(f"and {len(failures) - MOST_FAILURES_SHOWN:,} more failures", err=True)
    if failures:
        raise click.exceptions.Exit(REQUIREMENT_FAILED)
