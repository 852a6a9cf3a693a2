"""`runscore merge` and `runscore show`: from saved states to results."""

from __future__ import annotations

import sys
from typing import Any

import click

import runscore as rs
from runscore.cli import options
from runscore.cli.delivery import Delivery, refuse_overwriting, results_of, with_delivery
from runscore.sources.keys import join_spellings
from runscore.sources.paths import STANDARD_INPUT, list_files
from runscore.wrappers.timeline import Every

_by = click.option(
    "--by", metavar="COL", multiple=True, help="Keep only this part of the keys. Repeatable."
)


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
    refuse_overwriting(files, delivery.report)
    total = _load(files[0])
    for file in files[1:]:
        part = _load(file)
        try:
            total.merge(part)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{file}: {error}") from None
    total = join_spellings(total)
    delivery.deliver(_rolled_up(results_of(total), by, every) if by or every else total)


def _load(file: str) -> Any:
    return rs.loads(sys.stdin.buffer.read()) if file == STANDARD_INPUT else rs.load(file)


def _rolled_up(state: Any, by: tuple[str, ...], every: Every | None) -> Any:
    if by and not state._blueprint.grouped:
        raise ValueError(f"--by needs a state with groups, and {state._spec} has none")
    if every and not state._blueprint.bucket_start:
        raise ValueError(f"--every needs a state with a timeline, and {state._spec} has none")
    state = state.rollup(*by) if by else state
    return state.resample(every) if every else state
