"""Sends a worker's predictions and labels to the process that owns the join."""

from __future__ import annotations

import atexit
import logging
import os
import secrets
import threading
import time
import weakref
from typing import Any, Self

from runscore.core.settings import checked
from runscore.monitoring.addresses import Endpoint, as_url, find_token, socket_address
from runscore.monitoring.sending.encoding import Encoder
from runscore.monitoring.sending.links import Outbox, SocketLink, post
from runscore.wrappers.wrapper import require_within

SHORTEST_PAUSE, LONGEST_PAUSE = 0.005, 0.5  # seconds
IDLE_ROUNDS = 40  # of the shortest pause, after which the courier ends

logger = logging.getLogger("runscore")


class MonitorClient:
    """Logs to `runscore watch --listen ADDRESS`, from any thread, and never waits for it.

    `address` is a URL or a Unix socket's path. `token` defaults to $RUNSCORE_TOKEN. A row is kept,
    and sent again if need be, until the watcher acknowledges it. While `max_bytes` of rows are
    kept, those of further calls are counted in `dropped`.
    """

    def __init__(
        self,
        address: str | os.PathLike[str],
        max_bytes: int = 64_000_000,
        *,
        token: str | None = None,
    ) -> None:
        self._url, self._token = as_url(address), find_token(token)
        self.address = self._url or socket_address(address)
        self.max_bytes = checked("max_bytes", max_bytes, int)
        require_within("max_bytes", self.max_bytes, 1, 2**40)
        self._link: SocketLink | Endpoint | None = None
        self._encoder = Encoder()
        self.start()
        _LIVING.add(self)

    def start(self) -> None:
        """Start empty. The child of a fork does so too, and leaves the old rows to its parent."""
        if isinstance(self._link, SocketLink):
            self._link.close()
        self._link = Endpoint(self._url, self._token) if self._url else SocketLink(self.address)
        self.dropped = 0
        self.last_error: str | None = None
        """Why the rows cannot be sent at present."""
        self._outbox = Outbox(secrets.token_hex(12))
        self._lock = threading.RLock()  # never held while waiting
        self._exchanging = False
        self._courier: threading.Thread | None = None

    def log_prediction(
        self,
        id: Any,
        y_pred: Any = None,
        t: Any = None,
        key: Any = None,
        w: Any = None,
        *,
        model: Any = None,
        shadow: bool = False,
        **inputs: Any,
    ) -> None:
        """As `Monitor.log_prediction`. The watcher counts a bad value as invalid."""
        self._send(self._encoder.encode(id, t, key, w, model, shadow, {"y_pred": y_pred, **inputs}))

    def log_label(self, id: Any, y_true: Any, t: Any = None) -> None:
        """As `Monitor.log_label`."""
        self._send(self._encoder.encode(id, t, None, None, None, False, {"y_true": y_true}))

    @property
    def buffered(self) -> int:
        """The number of rows that the watcher has yet to acknowledge."""
        return self._outbox.lines.count(b"\n")

    def flush(self, timeout: float = 1.0) -> bool:
        """Wait up to `timeout` seconds for all rows to be acknowledged. True if they were."""
        deadline = time.monotonic() + timeout
        while self._outbox.lines and time.monotonic() < deadline:
            time.sleep(SHORTEST_PAUSE)
        return not self._outbox.lines

    def close(self, timeout: float = 5.0) -> None:
        """Flush, count what is left as dropped, and disconnect. This is also done at exit."""
        self.flush(timeout)
        with self._lock:
            self.dropped += self.buffered
            self._outbox = Outbox(secrets.token_hex(12))
            if isinstance(self._link, SocketLink):
                self._link.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return (
            f"<MonitorClient({self.address!r}): buffered={self.buffered}, dropped={self.dropped}>"
        )

    def __getstate__(self) -> tuple[Any, ...]:
        return self.address, self.max_bytes, self._token

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        MonitorClient.__init__(self, *state[:2], token=state[2])

    def _send(self, lines: list[str]) -> None:
        text = "\n".join([*lines, ""]).encode()
        with self._lock:
            if len(self._outbox.lines) >= self.max_bytes:
                self.dropped += len(lines)
            else:
                self._outbox.lines += text
            if isinstance(self._link, SocketLink) and self.last_error is None:
                self._exchange(self._link, listens=False)
            if self._courier is None:
                self._courier = threading.Thread(None, self._deliver, "runscore-client")
                self._courier.daemon = True
                try:
                    self._courier.start()
                except RuntimeError:  # no thread is to be had: the next call tries again
                    self._courier = None

    def _deliver(self) -> None:
        """Send the rows until they are acknowledged, even if nothing more is logged."""
        pause, idle = SHORTEST_PAUSE, 0
        while True:
            time.sleep(pause)
            if isinstance(self._link, Endpoint):
                self._post(self._link)
            with self._lock:
                if isinstance(self._link, SocketLink) and self._outbox.lines:
                    self._exchange(self._link, listens=True)
                idle = 0 if self._outbox.lines else idle + 1
                if idle > IDLE_ROUNDS:
                    self._courier = None
                    if isinstance(self._link, Endpoint):
                        self._link.close()
                    return
            pause = (
                min(2 * pause, LONGEST_PAUSE) if self.last_error and not idle else SHORTEST_PAUSE
            )

    def _exchange(self, link: SocketLink, listens: bool) -> None:
        if self._exchanging:  # a signal handler logs, and the call that it interrupted will send
            return
        self._exchanging = True
        try:
            if listens:
                link.listen(self._outbox)
            link.exchange(self._outbox)
            self.last_error = None
        except OSError as error:
            self.last_error = str(error)
        finally:
            self._exchanging = False

    def _post(self, endpoint: Endpoint) -> None:
        while (outbox := self._outbox).lines:
            with self._lock:
                lines = outbox.head()
            try:
                post(endpoint, outbox.sender, outbox.first, lines)
            except OSError as error:
                if self.last_error is None:
                    logger.warning("cannot send to %s, and will try again: %s", self.address, error)
                self.last_error = str(error).strip()
                return
            with self._lock:
                del outbox.lines[: len(lines)]
                outbox.first, self.last_error = outbox.first + lines.count(b"\n"), None


def _restart_all() -> None:
    for client in _LIVING:
        client.start()


@atexit.register
def _close_all() -> None:
    for client in list(_LIVING):
        client.close()


_LIVING: weakref.WeakSet[MonitorClient] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_restart_all)
