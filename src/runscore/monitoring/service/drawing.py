"""Draws a watcher's page in the child of a fork, so that scoring never waits for a reader."""

from __future__ import annotations

import asyncio
import logging
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from typing import BinaryIO, Protocol

from runscore.monitoring.monitor import Monitor
from runscore.monitoring.service.forks import Fork
from runscore.monitoring.service.inbox import Inbox

FRESH_SECONDS = 0.5
REST_FACTOR = 3  # a large state is drawn less often
PAUSED_SHARE = 0.01  # of the time, at most, goes to the forks themselves
LONGEST_SECONDS = 300
POLL_SECONDS = 0.02
NICENESS = 10

_log = logging.getLogger("runscore")


class Page(Protocol):
    policy: str
    """Its Content-Security-Policy."""
    locked: str
    """The page that asks for the token."""

    def draw(self, monitor: Monitor, faults: Sequence[str]) -> str: ...


class Drawings:
    """All readers share one drawing, and nothing is drawn while nobody reads."""

    def __init__(self, inbox: Inbox, page: Page, fault: Callable[[], str]) -> None:
        self._inbox, self._page, self._fault = inbox, page, fault
        self._turn = asyncio.Lock()
        self._latest: bytes | None = None
        self._stale_at, self._pause, self._owner = 0.0, 0.0, os.getpid()

    async def latest(self) -> bytes | None:
        """None if the drawing failed, and then the log says why."""
        async with self._turn:
            if (start := time.monotonic()) >= self._stale_at:
                try:
                    self._latest = await self._draw()
                except OSError as error:
                    self._latest = None
                    _log.warning("cannot draw the page: %s", error)
                end = time.monotonic()
                rests = FRESH_SECONDS, REST_FACTOR * (end - start), self._pause / PAUSED_SHARE
                self._stale_at = end + max(rests)
            return self._latest

    async def _draw(self) -> bytes:
        with tempfile.TemporaryFile() as file:
            fork = await asyncio.to_thread(self._start, file)
            deadline = time.monotonic() + LONGEST_SECONDS
            try:
                while not fork.is_done():
                    if time.monotonic() > deadline:
                        raise TimeoutError(f"it took over {LONGEST_SECONDS} seconds")
                    await asyncio.sleep(POLL_SECONDS)
            finally:
                fork.cancel()
            file.seek(0)
            written = file.read()
        if not written.startswith(b"<"):
            raise OSError(written.decode())
        return written

    def _start(self, file: BinaryIO) -> Fork:
        with self._inbox.lock:
            start = time.thread_time()
            fork = Fork(self._write, file, NICENESS)
            self._pause = time.thread_time() - start
        return fork

    def _write(self, file: BinaryIO) -> None:
        """The page, or else why there is none."""
        monitor = self._inbox.monitor
        if os.getpid() != self._owner:  # what a read sets off, the watcher itself announces
            logging.disable()
            for alert in monitor.alerts:
                alert.on_change = None
        try:
            faults = [self._fault(), *self._inbox.diagnosis.faults().values()]
            written = self._page.draw(monitor, list(filter(None, faults)))
        except Exception as error:
            written = repr(error)
        file.write(written.encode(errors="backslashreplace"))
