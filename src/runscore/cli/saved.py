"""What a state file holds: an accumulator, or a monitor around one."""

from __future__ import annotations

import sys
from contextlib import closing
from typing import TYPE_CHECKING, Any, TypeAlias

from runscore.core.accumulator import Accumulator
from runscore.sources.paths import STANDARD_INPUT
from runscore.storage import load, load_content

if TYPE_CHECKING:
    from runscore.monitoring.monitor import Monitor

State: TypeAlias = "Accumulator | Monitor"


def load_state(place: str) -> Any:
    """From a file, from standard input, or from the URL of a watcher."""
    if is_url(place):
        return _fetch(place)
    return load_content(sys.stdin.buffer.read()) if place == STANDARD_INPUT else load(place)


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
