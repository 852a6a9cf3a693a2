"""The one way by which lines reach a watcher's monitor: each is journalled, and counts once."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from typing import Any

from runscore.monitoring.monitor import Monitor
from runscore.monitoring.service.decoding import Decoder, Naming
from runscore.monitoring.service.diagnosis import Diagnosis
from runscore.monitoring.service.journal import Entry, Journal
from runscore.monitoring.service.lines import pieces

MOST_SENDERS = 100_000
RETRY_SECONDS = 0.5

Complain = Callable[[str], None]
Fault = tuple[int, str]
"""A line's number, and why it is invalid."""


class Inbox:
    """Whoever holds `lock` sees the monitor, the journal and the positions agree."""

    def __init__(self, monitor: Monitor, naming: Naming, complain: Complain) -> None:
        self.monitor, self.complain = monitor, complain
        self.decoder = Decoder(naming, monitor.form)
        self.diagnosis = Diagnosis(monitor, self.decoder)
        self.lock = threading.Lock()
        self.journal: Journal | None = None
        self.senders: dict[str, int] = {}
        """How many lines each sender has delivered, the longest silent first."""
        self.topics: dict[str, Any] = {}
        """How far Kafka has been read."""

    def take(self, lines: bytes, origin: str, first: int, sender: str | None = None) -> list[Fault]:
        """Log whole lines, that follow `first` others. Those that a sender repeats are left out.

        It raises OSError, and logs nothing, if the journal cannot be written.
        """
        with self.lock:
            known = 0 if sender is None else self.senders.get(sender, 0)
            if known > first:
                *repeated, lines = lines.split(b"\n", min(known - first, len(lines)))
                first += len(repeated)
            if not lines:
                return []
            entry = Entry(time.time_ns(), sender, first, lines)
            if self.journal is not None:
                self.journal.append(entry)
            faults = self._apply(entry)
        for number, reason in faults:
            self.complain(f"{origin}, line {number}: {reason:.400}")
        return faults

    def insist(
        self, stopped: threading.Event, lines: bytes, origin: str, first: int, sender: str | None
    ) -> bool:
        """As `take`, but it waits for room on the disk. False if it was stopped first."""
        while True:
            try:
                self.take(lines, origin, first, sender)
                return True
            except OSError as error:
                self.complain(f"cannot write the journal, so {origin} waits: {error.strerror}")
                if stopped.wait(RETRY_SECONDS):
                    return False

    def replay(self, entry: Entry) -> None:
        with self.monitor.as_of(entry.time):
            self._apply(entry)

    def _apply(self, entry: Entry) -> list[Fault]:
        faults, done = [], entry.first
        for piece in pieces(entry.lines):
            lines = self.decoder.decode(piece)
            faults += [(done + place + 1, reason) for place, reason in self.log(lines)]
            done += len(lines)
        if entry.sender is not None:
            self.senders.pop(entry.sender, None)
            self.senders[entry.sender] = done
            if len(self.senders) > MOST_SENDERS:
                del self.senders[next(iter(self.senders))]
        return faults

    def log(self, lines: list[Any]) -> list[tuple[int, str]]:
        """Log decoded lines, holding the lock. Returns each invalid one's place, and the reason."""
        self.diagnosis.look_at(lines)
        return self.monitor.log_lines(lines, self.decoder.reader)

    def progress(self) -> dict[str, Any]:
        journal = self.journal and [self.journal.name, self.journal.last]
        return {"journal": journal, "senders": self.senders, "topics": self.topics}
