"""The saved states that commands are given: accumulators, or monitors around them."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any, TypeAlias

import click

from runscore.core.accumulator import Accumulator
from runscore.rules.tables import timeline_in
from runscore.sources.keys import join_spellings
from runscore.sources.paths import STANDARD_INPUT, list_files
from runscore.storage import load, load_content
from runscore.wrappers.timeline import cut

if TYPE_CHECKING:
    from runscore.monitoring.monitor import Monitor

State: TypeAlias = "Accumulator | Monitor"
_STATE_START = re.compile(rb'\s*{\s*"(format"\s*:\s*"runscore"|(accumulator|ahead)"\s*:)')
"""As it is written, or with its fields sorted."""


def load_state(place: str) -> Any:
    """From a file, from standard input, or from the URL of a watcher."""
    if is_url(place):
        return _fetch(place)
    return load_content(sys.stdin.buffer.read()) if place == STANDARD_INPUT else load(place)


def files_of(places: Sequence[str]) -> list[str]:
    """With folders and globs opened up."""
    files = [place for place in places if not is_url(place)]
    return [*(list_files(files) if files else []), *filter(is_url, places)]


def is_state(place: str) -> bool:
    """Whether it holds a state rather than rows. A pipe cannot be read twice, and is taken to."""
    if is_url(place) or not os.path.isfile(place):
        return True
    with open(place, "rb") as file:
        return _STATE_START.match(file.read(100)) is not None


def load_merged(files: Sequence[str], view: str | None = None) -> Any:
    total = load_state(files[0])
    for file in files[1:]:
        part = load_state(file)
        with blaming(file):
            total.merge(part)
    if evicted := getattr(total, "stats", None) and total.stats.evicted:
        click.echo(f"a fair sample: {evicted:,} rows were evicted under overload", err=True)
    if view and isinstance(total, Accumulator):
        raise ValueError("--view needs a monitor's state, and this is an accumulator's")
    return join_spellings(total.snapshot(view) if view else total)


@contextmanager
def blaming(file: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        raise ValueError(f"{file}: {error}") from None


def timeline_of(state: State, option: str) -> Any:
    if not timeline_in(accumulator := results_of(state)):
        if not isinstance(state, Accumulator):
            for name in (name for name in state.views if timeline_in(state.metric[name])):
                raise ValueError(f"{option} needs a timeline: choose one, as with --view {name}")
        raise ValueError(f"{option} needs a state with a timeline, and this one has none")
    return accumulator


def cut_to(state: State, since: str | None, until: str | None) -> Any:
    if since is until is None:
        return state
    return cut(timeline_of(state, "a cut in time"), since, until, ("the start", "--until"))


def is_url(place: str) -> bool:
    return place.startswith(("http://", "https://"))


def _fetch(url: str) -> Any:
    from http.client import HTTPException

    from runscore.monitoring.addresses import TOKEN_VARIABLE, Endpoint, find_token

    try:
        with closing(Endpoint(url, find_token(), timeout=300)) as watcher:
            status, content = watcher.request("GET", "/state", None, {})
        if status != 200:
            raise ValueError(f"it answered {status}" + f": set {TOKEN_VARIABLE}" * (status == 401))
        return load_content(content)
    except (OSError, HTTPException, ValueError) as error:
        raise ValueError(f"{url}: {error}") from None


def results_of(state: State) -> Accumulator:
    accumulator: Accumulator = state if isinstance(state, Accumulator) else state.snapshot()
    return accumulator
