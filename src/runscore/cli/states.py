"""`runscore merge` and `runscore show`: from saved states to results."""

from __future__ import annotations

from typing import Any

import click
import numpy as np

from runscore.cli import options
from runscore.cli.delivery import Delivery, refuse_overwriting, subject_of, with_delivery
from runscore.cli.saved import blaming, cut_to, files_of, load_merged, results_of, timeline_of
from runscore.core.accumulator import Accumulator
from runscore.sources.keys import join_spellings
from runscore.wrappers.groups import GroupBy
from runscore.wrappers.timeline import Every, bucket_labels, restate

_by = options.column("--by", multiple=True, help="Keep only this part of the keys. Repeatable.")


@click.command()
@click.argument("states", metavar="STATE...", nargs=-1, required=True)
@click.option(
    "--replace",
    is_flag=True,
    help="The later states' buckets replace those of the first, as a recomputed day should.",
)
@click.option(
    "--drop-missing",
    is_flag=True,
    help="With --replace, delete a restated bucket in the groups that the later states lack.",
)
@options.view
@_by
@options.every
@options.since
@options.until
@with_delivery
def merge(states: tuple[str, ...], replace: bool, drop_missing: bool, **choices: Any) -> None:
    """Merge saved states, as if their rows had been scored together.

    A STATE may be a folder, a glob or a watcher's URL, and - is standard input.
    """
    if replace and len(states) < 2:
        raise click.UsageError("--replace needs a stored state, and then a recomputed one")
    if drop_missing and not replace:
        raise click.UsageError("--drop-missing goes with --replace")
    versions = [files_of([state]) for state in states] if replace else [files_of(states)]
    _merge(versions, drop_missing=drop_missing, **choices)


@click.command()
@click.argument("state", type=click.Path(dir_okay=False, allow_dash=True))
@options.view
@_by
@options.every
@options.since
@options.until
@with_delivery
def show(state: str, **choices: Any) -> None:
    """Show the results of a saved state, or of the watcher at a URL."""
    _merge([[state]], **choices)


def _merge(
    versions: list[list[str]],
    view: str | None,
    by: tuple[str, ...],
    every: Every | None,
    since: str | None,
    until: str | None,
    delivery: Delivery,
    drop_missing: bool = False,
) -> None:
    """The files of each version are merged, and the later versions restate the first."""
    files = [file for version in versions for file in version]
    # A total may replace its input, but a part or a coarser view would lose the rest for good.
    is_lossy = view or by or every or since or until
    refuse_overwriting(files, delivery.report, delivery.save if is_lossy else None)
    total = load_merged(versions[0], view)
    if versions[1:]:
        total = _restated(total, versions[1:], view, drop_missing)
    total = cut_to(total, since, until)
    if by:
        total = _regrouped(results_of(total), delivery.keys_for(by))
    if every:
        total = timeline_of(total, "--every").resample(every)
    delivery.deliver(total, subject_of(files))


def _restated(stored: Any, versions: list[list[str]], view: str | None, drop_missing: bool) -> Any:
    if not isinstance(stored, Accumulator):
        raise ValueError("--replace cannot restate a monitor: choose one of its views with --view")
    stored, replaced = timeline_of(stored, "--replace"), set[int]()
    count, added = stored.count, 0
    for files in versions:
        recomputed = load_merged(files, view)
        with blaming(files[0]):
            stored = restate(stored, recomputed := results_of(recomputed), drop_missing)
            if twice := replaced & (labels := set(bucket_labels(recomputed).tolist())):
                raise ValueError(
                    f"an earlier state also restates {np.datetime64(min(twice), 'us')!s:.16} UTC: "
                    "give shards of one bucket as one folder or quoted glob, and only one version"
                )
        replaced, added = replaced | labels, added + recomputed.count
    gone = count + added - stored.count
    click.echo(f"buckets restated: {len(replaced):,}, with {added:,} rows for {gone:,}", err=True)
    return join_spellings(stored)


def _regrouped(state: Accumulator, by: tuple[str, ...]) -> Accumulator:
    if not isinstance(state, GroupBy):
        raise ValueError("--by needs a state with groups, and this one has none")
    if not state.names:
        raise ValueError("--by needs keys with names, and this state's have none: leave it out")
    if not set(by) <= set(state.names):
        raise ValueError(f"--by takes the names of this state's keys: {', '.join(state.names)}")
    return state.rollup(*by)
