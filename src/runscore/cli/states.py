"""`runscore merge` and `runscore show`: from saved states to results."""

from __future__ import annotations

import sys
from typing import Any

import click

from runscore.cli import options
from runscore.cli.delivery import Delivery, refuse_overwriting, with_delivery
from runscore.cli.saved import results_of
from runscore.core.accumulator import Accumulator
from runscore.rules.tables import timeline_in
from runscore.sources.keys import join_spellings
from runscore.sources.paths import STANDARD_INPUT, list_files
from runscore.storage import load, load_content
from runscore.wrappers.groups import GroupBy
from runscore.wrappers.timeline import Every, Timeline

_by = options.column("--by", multiple=True, help="Keep only this part of the keys. Repeatable.")


@click.command()
@click.argument("states", metavar="STATE...", nargs=-1, required=True)
@_by
@options.every
@with_delivery
def merge(states: tuple[str, ...], **choices: Any) -> None:
    """Merge saved states, as if their rows had been scored together.

    A STATE may be a folder or a glob, and - is standard input.
    """
    _merge(list_files(states), **choices)


@click.command()
@click.argument("state", type=click.Path(dir_okay=False, allow_dash=True))
@_by
@options.every
@with_delivery
def show(state: str, **choices: Any) -> None:
    """Show the results of a saved state."""
    _merge([state], **choices)


def _merge(files: list[str], by: tuple[str, ...], every: Every | None, delivery: Delivery) -> None:
    # A total may replace its input, but a coarser view would lose the detail for good.
    refuse_overwriting(files, delivery.report, delivery.save if by or every else None)
    total = _load(files[0])
    for file in files[1:]:
        part = _load(file)
        try:
            total.merge(part)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{file}: {error}") from None
    total = join_spellings(total)
    if by:
        total = _regrouped(results_of(total), delivery.keys_for(by))
    if every:
        total = _resampled(results_of(total), every)
    delivery.deliver(total)


def _load(file: str) -> Any:
    return load_content(sys.stdin.buffer.read()) if file == STANDARD_INPUT else load(file)


def _regrouped(state: Accumulator, by: tuple[str, ...]) -> Accumulator:
    if not isinstance(state, GroupBy):
        raise ValueError("--by needs a state with groups, and this one has none")
    if not state.names:
        raise ValueError("--by needs keys with names, and this state's have none: leave it out")
    if not set(by) <= set(state.names):
        raise ValueError(f"--by takes the names of this state's keys: {', '.join(state.names)}")
    return state.rollup(*by)


def _resampled(state: Accumulator, every: Every) -> Accumulator:
    if not (isinstance(state, GroupBy | Timeline) and timeline_in(state)):
        raise ValueError("--every needs a state with a timeline, and this one has none")
    return state.resample(every)
