"""Lines from standard input."""

import os
import select
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from runscore.monitoring.joining.decoded import count_lines
from runscore.monitoring.service.inbox import Inbox
from runscore.monitoring.service.lines import PIECE_BYTES, Cutter
from runscore.monitoring.service.threads import OnEnd, start


@contextmanager
def reading(descriptor: int, inbox: Inbox, on_end: OnEnd) -> Iterator[None]:
    feeding, stopped = threading.Lock(), threading.Event()

    def read() -> None:
        cutter, done, piece = Cutter(), 0, b"?"
        while piece:
            try:
                piece = os.read(descriptor, PIECE_BYTES)
            except BlockingIOError:
                select.select([descriptor], [], [])
                continue
            lines = cutter.take(piece) if piece else cutter.finish()
            with feeding:
                if stopped.is_set() or not inbox.insist(
                    stopped, lines, "standard input", done, None
                ):
                    return
            done += count_lines(lines)

    start(read, on_end)
    try:
        yield
    finally:
        stopped.set()
        with feeding:  # a read cannot be interrupted, so only the piece in hand is waited for
            pass
