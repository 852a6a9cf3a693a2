"""Writes from threads of their own, so that a reader who has stalled holds nothing else up."""

from __future__ import annotations

import os
import queue
import select
import threading
from collections.abc import Callable


class Outlet:
    """Runs jobs in order. While `most` of them are unfinished, it drops further ones."""

    def __init__(self, most: int, on_error: Callable[[Exception], None]) -> None:
        self._most, self._on_error = most, on_error
        self._jobs: queue.Queue[Callable[[], object]] = queue.Queue()
        threading.Thread(target=self._work, name="runscore-output", daemon=True).start()

    def offer(self, job: Callable[[], object], insist: bool = False) -> None:
        if insist or self._jobs.unfinished_tasks < self._most:
            self._jobs.put(job)

    def drain(self, seconds: float | None) -> None:
        """Wait for the jobs so far, but no longer than this."""
        done = threading.Event()
        self._jobs.put(done.set)
        done.wait(seconds)

    def _work(self) -> None:
        while True:
            try:
                self._jobs.get()()
            except Exception as error:
                self._on_error(error)
            self._jobs.task_done()


def write_line(descriptor: int, text: str) -> None:
    """Past Python's buffers, whose lock a stalled thread would keep from the one that exits."""
    rest = memoryview(f"{text}\n".encode(errors="backslashreplace"))
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:
            select.select([], [descriptor], [])
