"""Writes a file in the child of a fork, which sees all memory as it was at that moment."""

from __future__ import annotations

import errno
import gc
import os
import warnings
from collections.abc import Callable
from typing import BinaryIO

Write = Callable[[BinaryIO], object]


class Fork:
    """Where the platform cannot fork, or without `in_child`, it writes at once."""

    def __init__(self, write: Write, file: BinaryIO, niceness: int, in_child: bool = True) -> None:
        self._child, self._status = 0, 0
        if not (in_child and hasattr(os, "fork")):
            _write(write, file.fileno())
            return
        with warnings.catch_warnings():  # the child needs nothing that another thread holds
            warnings.simplefilter("ignore", DeprecationWarning)
            self._child = os.fork()
        if not self._child:
            _write_and_exit(write, file.fileno(), niceness)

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


def _write(write: Write, descriptor: int) -> None:
    with open(descriptor, "wb", closefd=False) as file:
        write(file)


def _write_and_exit(write: Write, descriptor: int, niceness: int) -> None:
    status = errno.EIO
    try:
        # If the watcher is killed, its ports, pipes and locks must not live on here.
        os.closerange(0, descriptor)
        os.closerange(descriptor + 1, min(os.sysconf("SC_OPEN_MAX"), 2**20))
        gc.disable()
        os.nice(niceness)
        _write(write, descriptor)
        status = 0
    except OSError as error:
        status = error.errno or status
    except MemoryError:
        status = errno.ENOMEM
    finally:
        os._exit(status)
