"""Writes a watcher's state in the child of a fork, so that the watcher itself need not wait."""

from __future__ import annotations

import os
import secrets
from functools import partial
from typing import BinaryIO

from runscore.core import json_text
from runscore.monitoring.service.forks import Fork
from runscore.monitoring.service.inbox import Inbox

NICENESS = 5


class Dump(Fork):
    """The state as it was when this was made, on its way into a file."""

    def __init__(self, inbox: Inbox, file: BinaryIO, in_child: bool = True) -> None:
        with inbox.lock:
            self.journalled = inbox.journal.last if inbox.journal else 0
            inbox.monitor.mark_saved(secrets.token_hex(8))
            super().__init__(partial(_write, inbox), file, NICENESS, in_child)


def _write(inbox: Inbox, file: BinaryIO) -> None:
    document = inbox.monitor.describe() | {"progress": inbox.progress()}
    file.writelines([json_text.write(document).encode(), b"\n"])
    file.flush()
    os.fsync(file.fileno())
