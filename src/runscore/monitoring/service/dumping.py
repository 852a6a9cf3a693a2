"""Writes a watcher's state in the child of a fork, so that the watcher itself need not wait."""

from __future__ import annotations

import errno
import gc
import os
import secrets
import warnings
from typing import BinaryIO

from runscore.core import json_text
from runscore.monitoring.service.inbox import Inbox


class Dump:
    """The state as it was when this was made, on its way into a file."""

    def __init__(self, inbox: Inbox, file: BinaryIO, in_child: bool = True) -> None:
        self._child, self._status = 0, 0
        with inbox.lock:
            self.journalled = inbox.journal.last if inbox.journal else 0
            inbox.monitor.mark_saved(secrets.token_hex(8))
            if not (in_child and hasattr(os, "fork")):
                _write(inbox, file.fileno())
                return
            with warnings.catch_warnings():  # the child needs nothing that another thread holds
                warnings.simplefilter("ignore", DeprecationWarning)
                self._child = os.fork()
            if not self._child:
                _write_and_exit(inbox, file.fileno())

    def is_done(self, wait: bool = False) -> bool:
        """It raises OSError if the writing failed."""
        if self._child:
            ended, status = os.waitpid(self._child, 0 if wait else os.WNOHANG)
            if not ended:
                return False
            self._child, self._status = 0, os.waitstatus_to_exitcode(status)
        if self._status < 0:
            raise OSError(errno.EINTR, f"its writer was ended by signal {-self._status}")
        if self._status:
            raise OSError(self._status, os.strerror(self._status))
        return True

    def cancel(self) -> None:
        if self._child:
            os.kill(self._child, 9)
            os.waitpid(self._child, 0)
            self._child = 0


def _write(inbox: Inbox, descriptor: int) -> None:
    document = inbox.monitor.describe() | {"progress": inbox.progress()}
    with open(descriptor, "w", encoding="utf-8", closefd=False) as file:
        print(json_text.write(document), file=file)
    os.fsync(descriptor)


def _write_and_exit(inbox: Inbox, descriptor: int) -> None:
    status = errno.EIO
    try:
        # If the watcher is killed, its ports, pipes and locks must not live on here.
        os.closerange(0, descriptor)
        os.closerange(descriptor + 1, min(os.sysconf("SC_OPEN_MAX"), 2**20))
        gc.disable()
        os.nice(5)
        _write(inbox, descriptor)
        status = 0
    except OSError as error:
        status = error.errno or status
    except MemoryError:
        status = errno.ENOMEM
    finally:
        os._exit(status)
