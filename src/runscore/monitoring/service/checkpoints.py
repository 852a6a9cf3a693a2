"""Keeps a watcher's state in a file, and what came since in a journal beside it."""

from __future__ import annotations

import errno
import glob
import os
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from runscore.monitoring.service.dumping import Dump
from runscore.monitoring.service.inbox import Inbox
from runscore.monitoring.service.journal import Journal
from runscore.monitoring.service.resuming import resume
from runscore.support.extras import require_extra
from runscore.support.files import sync_folder

HANDOVER_SECONDS = 30  # for the watcher before this one to write its last checkpoint
REST_FACTOR = 3  # a large state is saved less often, to leave time for the rows
POLL_SECONDS = 0.02


class Checkpoints:
    """`tend` starts a checkpoint or sees to the one under way, and is `due` again after a while."""

    def __init__(self, inbox: Inbox, path: Path, every: float) -> None:
        self._inbox, self._path, self._every = inbox, path, every
        self._saved: object = None
        self._dump: Dump | None = None
        self._draft_open = ExitStack()
        self.due = time.monotonic() + every

    def tend(self) -> None:
        """A failure, such as a full disk, is reported and tried again. Scoring goes on."""
        try:
            if self._dump is None:
                self._begin(in_child=True)
            if self._dump is not None and not self._dump.is_done():
                self.due = time.monotonic() + POLL_SECONDS
                return
            self._complete()
        except OSError as error:
            self._abandon()
            self._inbox.complain(f"cannot write a checkpoint, and will try again: {error.strerror}")
        end = time.monotonic()
        self.due = end + max(self._every, REST_FACTOR * (end - self._started))

    def save(self) -> None:
        """Write a checkpoint now, and in this process."""
        self._abandon()
        try:
            self._begin(in_child=False)
            self._complete()
        except OSError as error:
            raise OSError(error.errno, error.strerror, os.fspath(self._path)) from None
        finally:
            self._abandon()

    def _begin(self, in_child: bool) -> None:
        monitor, self._started = self._inbox.monitor, time.monotonic()
        self._saving = monitor.stats.logged, [alert.states for alert in monitor.alerts]
        if self._saving == self._saved:
            return
        self._draft = self._path.with_name(f".{self._path.name[:50]}.{secrets.token_hex(4)}.tmp")
        self._draft.touch(0o600 if self._path.exists() else 0o666, exist_ok=False)
        self._draft_open.callback(self._draft.unlink, missing_ok=True)
        with suppress(FileNotFoundError):
            shutil.copymode(self._path, self._draft)
        self._dump = Dump(
            self._inbox, self._draft_open.enter_context(self._draft.open("wb")), in_child
        )

    def _complete(self) -> None:
        """Only the watcher renames a draft, so a child that outlives it can do no harm."""
        if self._dump is None:
            return
        self._draft.replace(self._path)
        sync_folder(self._path.parent)
        self._saved, journalled = self._saving, self._dump.journalled
        self._abandon()
        while journal := self._inbox.journal:
            with self._inbox.lock:
                if not journal.trim(journalled, 16):
                    break
            time.sleep(0)  # or the lock would hardly ever change hands

    def _abandon(self) -> None:
        if self._dump is not None:
            self._dump.cancel()
        self._dump = None
        self._draft_open.close()


@contextmanager
def checkpointing(inbox: Inbox, path: Path, every: float) -> Iterator[Checkpoints]:
    """Resume from the file if there is one, and save to it at the end, whatever ends the run."""
    filelock, target = require_extra("filelock", "watch"), path.resolve()
    if not target.parent.is_dir():
        raise OSError(errno.ENOENT, "its folder does not exist", os.fspath(path))
    try:
        lock = filelock.FileLock(target.with_name(f".{target.name}.lock")).acquire(HANDOVER_SECONDS)
    except filelock.Timeout:
        raise OSError(errno.EBUSY, "another watcher is using it", os.fspath(path)) from None
    with lock:
        name, number = resume(inbox, path) if path.exists() else (None, 0)
        # The drafts of watchers that were killed while saving.
        for draft in target.parent.glob(f".{glob.escape(target.name[:50])}.{'[0-9a-f]' * 8}.tmp"):
            draft.unlink()
        with closing(Journal(target.with_name(f".{target.name}.journal"))) as journal:
            inbox.journal, checkpoints = journal, Checkpoints(inbox, target, every)
            if name is not None and name == journal.name:
                journal.read_by(inbox.decoder.fields, number)
                for entry in journal.after(number):
                    inbox.replay(entry)
            else:  # a journal belongs to the state that names it
                if journal.start_anew() and path.exists():
                    inbox.complain(f"{journal.path} was another state's, and its lines are dropped")
                journal.read_by(inbox.decoder.fields, 0)
                checkpoints.save()
            try:
                yield checkpoints
            finally:
                checkpoints.save()
