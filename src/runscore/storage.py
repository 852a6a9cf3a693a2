"""Stored state: strict JSON, as text or in a file."""

from __future__ import annotations

import os
import secrets
from hashlib import blake2b
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runscore.core import documents, json_text
from runscore.core.accumulator import Accumulator
from runscore.core.engine import state_of
from runscore.stores.fields import StateError
from runscore.support.files import write_atomically

if TYPE_CHECKING:
    from runscore.monitoring.monitor import Monitor


def dumps(accumulator: Accumulator[Any] | Monitor) -> str:
    """The accumulator's settings and state as JSON, from which `loads` restores every bit."""
    if isinstance(accumulator, Accumulator):
        return json_text.write(documents.describe(accumulator))
    if not hasattr(accumulator, "mark_saved"):
        raise TypeError(f"expected an accumulator, not {type(accumulator).__name__}")
    return json_text.write(accumulator.describe())


def loads(text: str | bytes) -> Any:
    """The accumulator that `dumps` described. Nothing that the text names is imported or run."""
    document = json_text.read(text)
    if isinstance(document, dict) and "monitor" in document:
        from runscore.monitoring.monitor import restore

        return restore(document)
    return documents.restore(document)


def save(accumulator: Accumulator[Any] | Monitor, path: str | os.PathLike[str]) -> None:
    """Write the state to a file, which is whole at every moment and on disk once this returns.

    Its rows get a name, so that merging them into a state that has them already is refused.
    """
    _mark_saved(accumulator, secrets.token_hex(8))
    write_atomically(path, dumps(accumulator) + "\n")


def load(path: str | os.PathLike[str]) -> Any:
    """The accumulator that `save` wrote."""
    try:
        return load_content(Path(path).read_bytes())
    except StateError as error:
        raise StateError(f"{os.fspath(path)}: {error}") from None


def load_content(content: bytes) -> Any:
    """As `load`. Rows that `save` gave no name are named after the content, as any copy is."""
    accumulator = loads(content)
    _mark_saved(accumulator, blake2b(content.strip(), digest_size=8).hexdigest())
    return accumulator


def _mark_saved(accumulator: Accumulator[Any] | Monitor, name: str) -> None:
    if hasattr(accumulator, "mark_saved"):
        accumulator.mark_saved(name)
    elif isinstance(accumulator, Accumulator) and (accumulator.count or accumulator.skipped):
        state = state_of(accumulator)
        state.saves = state.saves or {name}
