"""Keeps a monitor in a file while it runs."""

from __future__ import annotations

import errno
import glob
import os
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from runscore.core import documents, json_text
from runscore.monitoring.monitor import Monitor, restore
from runscore.stores.fields import StateError
from runscore.support.extras import require_extra
from runscore.support.files import write_atomically

HANDOVER_SECONDS = 10  # for the watcher before this one to write its last checkpoint
REST_FACTOR = 10  # a large state is saved less often, to leave time for the rows


class Checkpoints:
    def __init__(self, monitor: Monitor, path: Path, every: float) -> None:
        self._monitor, self._path, self._every = monitor, path, every
        self._saved_rows, self.due = -1, 0.0

    def save(self) -> None:
        start, rows = time.monotonic(), self._monitor.stats.logged
        try:
            if rows != self._saved_rows:
                self._monitor.mark_saved(secrets.token_hex(8))
                write_atomically(self._path, json_text.write(self._monitor.describe()) + "\n")
                self._saved_rows = rows
        finally:
            end = time.monotonic()
            self.due = end + max(self._every, REST_FACTOR * (end - start))

    def try_saving(self, complain: Callable[[str], None]) -> None:
        """A full disk must not stop the watching."""
        try:
            self.save()
        except OSError as error:
            complain(f"cannot write a checkpoint, and will try again: {error}")


@contextmanager
def checkpointing(monitor: Monitor, path: Path, every: float) -> Iterator[Checkpoints]:
    """Resume from the file if there is one, and save to it at the end, whatever ends the run."""
    filelock, target = require_extra("filelock", "watch"), path.resolve()
    if not target.parent.is_dir():
        raise OSError(errno.ENOENT, "its folder does not exist", os.fspath(path))
    try:
        lock = filelock.FileLock(target.with_name(f".{target.name}.lock")).acquire(HANDOVER_SECONDS)
    except filelock.Timeout:
        raise OSError(errno.EBUSY, "another watcher is using it", os.fspath(path)) from None
    with lock:
        if path.exists():
            _resume(monitor, path)
        # The drafts of watchers that were killed while saving.
        for draft in target.parent.glob(f".{glob.escape(target.name)}.{'[0-9a-f]' * 8}.tmp"):
            draft.unlink()
        checkpoints = Checkpoints(monitor, path, every)
        checkpoints.save()
        try:
            yield checkpoints
        finally:
            checkpoints.save()


def _resume(monitor: Monitor, path: Path) -> None:
    try:
        document = json_text.read(path.read_bytes())
        is_monitor = isinstance(document, dict) and "monitor" in document
        earlier = (restore if is_monitor else documents.restore)(document)
    except StateError as error:
        raise StateError(f"{path}: {error}") from None
    try:
        monitor.merge(earlier)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"cannot resume from {path}: {error}. Give the options that made it, or another file"
        ) from None
