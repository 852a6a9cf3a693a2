"""`runscore merge` and `runscore show`: from saved states to results."""

from __future__ import annotations

from typing import Any

import click

from runscore.cli import options
from runscore.cli.delivery import Delivery, refuse_overwriting, subject_of, with_delivery
from runscore.cli.saved import is_url, load_state, results_of
from runscore.core.accumulator import Accumulator
from runscore.rules.tables import timeline_in
from runscore.sources.keys import join_spellings
from runscore.sources.paths import list_files
from runscore.wrappers.groups import GroupBy
from runscore.wrappers.timeline import Every, Timeline

_by = options.column("--by", multiple=True, help="Keep only this part of the keys. Repeatable.")
_view = click.option("--view", help="Which of a monitor's views to show. Default: the first.")


@click.command()
@click.argument("states", metavar="STATE...", nargs=-1, required=True)
@_view
@_by
@options.every
@with_delivery
def merge(states: tuple[str, ...], **choices: Any) -> None:
    """Merge saved states, as if their rows had been scored together.

    A STATE may be a folder, a glob or a watcher's URL, and - is standard input.
    """
    files = [state for state in states if not is_url(state)]
    _merge([*(list_files(files) if files else []), *filter(is_url, states)], **choices)


@click.command()
@click.argument("state", type=click.Path(dir_okay=False, allow_dash=True))
@_view
@_by
@options.every
@with_delivery
def show(state: str, **choices: Any) -> None:
    """Show the results of a saved state, or of the watcher at a URL."""
    _merge([state], **choices)


def _merge(
    files: list[str], view: str | None, by: tuple[str, ...], every: Every | None, delivery: Delivery
) -> None:
    # A total may replace its input, but a coarser view would lose the detail for good.
    refuse_overwriting(files, delivery.report, delivery.save if view or by or every else None)
    total = load_state(files[0])
    for file in files[1:]:
        part = load_state(file)
        try:
            total.merge(part)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{file}: {error}") from None
    if evicted := getattr(total, "stats", None) and total.stats.evicted:
        click.echo(f"a fair sample: {evicted:,} rows were evicted under overload", err=True)
    total = join_spellings(_one_view(total, view) if view else total)
    if by:
        total = _regrouped(results_of(total), delivery.keys_for(by))
    if every:
        total = _reevicted(results_of(total), every)
    delivery.deliver(total, subject_of(files))


def _one_view(state: Any, view: str) -> Any:
    if isinstance(state, Accumulator):
        raise ValueError("--view needs a monitor's state, and this is an accumulator's")
    return state.snapshot(view)


def _regrouped(state: Accumulator, by: tuple[str, ...]) -> Accumulator:
    if not isinstance(state, GroupBy):
        raise ValueError("--by needs a state with groups, and this one has none")
    if not state.names:
        raise ValueError("--by needs keys with names, and this state's have none: leave it out")
    if not set(by) <= set(state.names):
        raise ValueError(f"--by takes the names of this state's keys: {', '.join(state.names)}")
    return state.rollup(*by)


def _reevicted(state: Accumulator, every: Every) -> Accumulator:
    if not (isinstance(state, GroupBy | Timeline) and timeline_in(state)):
        raise ValueError("--every needs a state with a timeline, and this one has none")
    return state.resample(every)
