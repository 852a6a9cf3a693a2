"""Posts alerts' changes to a URL, in order, from a thread of its own."""

from __future__ import annotations

import hashlib
import json
import queue
import threading
from http.client import HTTPException
from typing import Any, Self

from runscore.monitoring.addresses import SENDER, Endpoint, is_transient
from runscore.monitoring.service.inbox import Complain

MOST_WAITING = 10_000
FIRST_PAUSE, LONGEST_PAUSE, FAREWELL = 0.1, 30.0, 5.0  # seconds


class Webhook:
    """A post that fails for a passing reason is tried again, for as long as the watcher runs."""

    def __init__(self, url: str, complain: Complain) -> None:
        self._endpoint, self._complain = Endpoint(url), complain
        self._name = f"the webhook at {self._endpoint.host}"  # the rest of its URL may be a secret
        self._waiting: queue.Queue[dict[str, Any] | None] = queue.Queue()
        self._thread = threading.Thread(target=self._deliver, name="runscore-webhook", daemon=True)
        self._ended = threading.Event()

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._waiting.put(None)
        self._thread.join(FAREWELL)
        self._ended.set()
        if self._thread.is_alive():
            self._complain(f"{self._waiting.qsize()} changes never reached {self._name}")

    def post(self, change: dict[str, Any]) -> None:
        if self._waiting.qsize() < MOST_WAITING:
            self._waiting.put(change)
        else:
            self._complain(f"{MOST_WAITING:,} changes wait for {self._name}, so one is dropped")

    def _deliver(self) -> None:
        while (change := self._waiting.get()) is not None:
            body, pause = json.dumps(change, default=str).encode(), FIRST_PAUSE
            # A journal's replay may repeat a change, which then has the same key.
            key = hashlib.sha256(body).hexdigest()[:32]
            headers = {"Content-Type": "application/json", SENDER: key}
            while not self._try(body, headers):
                if self._ended.wait(pause):
                    return
                pause = min(2 * pause, LONGEST_PAUSE)

    def _try(self, body: bytes, headers: dict[str, str]) -> bool:
        """False if it should be tried again."""
        try:
            status, _ = self._endpoint.request("POST", "", body, headers)
        except (OSError, HTTPException) as error:
            self._complain(f"cannot reach {self._name}, and will try again: {error}")
            return False
        finally:
            self._endpoint.close()
        if status >= 300:
            self._complain(f"{self._name} answered {status}")
        return not is_transient(status)
