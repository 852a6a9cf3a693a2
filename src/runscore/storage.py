"""Stored state: strict JSON, as text or in a file."""

import json
import math
import os
import secrets
import shutil
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from runscore.metrics import documents
from runscore.metrics.accumulator import Accumulator
from runscore.statistics.fields import StateError

if TYPE_CHECKING:
    from runscore.monitoring.monitor import Monitor


def dumps(accumulator: "Accumulator | Monitor") -> str:
    """The accumulator's settings and state as JSON, from which `loads` restores every bit."""
    if isinstance(accumulator, Accumulator):
        document = documents.describe(accumulator)
    elif hasattr(accumulator, "_describe"):
        document = accumulator._describe()
    else:
        raise TypeError(f"expected an accumulator, not {type(accumulator).__name__}")
    return json.dumps(document, default=_as_list, allow_nan=False, separators=(",", ":"))


def loads(text: str | bytes) -> Any:
    """The accumulator that `dumps` described. Nothing that the text names is imported or run."""
    try:
        document = json.loads(text, parse_constant=_refuse_constant)
    except RecursionError:
        raise StateError("the state is nested too deeply") from None
    except StateError:
        raise
    except ValueError as error:
        raise StateError(_why_unreadable(text, error)) from None
    if isinstance(document, dict) and "monitor" in document:
        from runscore.monitoring.monitor import restore

        return restore(document)
    return documents.restore(document)


def save(accumulator: "Accumulator | Monitor", path: str | os.PathLike[str]) -> None:
    """Write the state to a file, which is whole at every moment and on disk once this returns."""
    write_atomically(path, dumps(accumulator) + "\n")


def load(path: str | os.PathLike[str]) -> Any:
    """The accumulator that `save` wrote."""
    try:
        return loads(Path(path).read_bytes())
    except StateError as error:
        raise StateError(f"{os.fspath(path)}: {error}") from None


def write_atomically(path: str | os.PathLike[str], text: str) -> None:
    """Replace a file's content in one step, keeping its permissions and any link to it."""
    if Path(path).exists() and not Path(path).is_file():  # never replace a device or a pipe
        Path(path).write_text(text, "utf-8")
        return
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.tmp")
    try:
        # The draft of a private file must be private from its first moment.
        opener = partial(os.open, mode=0o600 if target.exists() else 0o666)
        with open(draft, "x", encoding="utf-8", opener=opener) as file:
            with suppress(FileNotFoundError):
                shutil.copymode(target, draft)
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        with suppress(OSError):
            draft.unlink()
    if os.name == "posix":  # the new name is durable only once the folder is
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _as_list(array: Any) -> list[Any]:
    values: list[Any] = array.tolist()
    if np.isfinite(array).all():
        return values
    return [value if math.isfinite(value) else str(value) for value in values]


def _refuse_constant(name: str) -> None:
    raise StateError(f"this is not runscore state: strict JSON has no {name}")


def _why_unreadable(text: str | bytes, error: ValueError) -> str:
    start = (
        text[:200] if isinstance(text, str) else bytes(text[:200]).decode("utf-8-sig", "replace")
    )
    start, signature = "".join(start.split()), '{"format":"runscore"'
    if not start:
        return "the state is empty, and so perhaps truncated"
    if start.startswith(signature) or signature.startswith(start):
        return f"the state is truncated or damaged: {error}"
    return f"this is not runscore state: it is not JSON ({error})"
