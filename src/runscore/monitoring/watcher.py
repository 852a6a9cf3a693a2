"""A process that owns a monitor: feeds it, saves it and exposes it until it is told to stop."""

from __future__ import annotations

import signal
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from importlib import import_module
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, Self

from runscore.monitoring import sources
from runscore.monitoring.checkpoints import Checkpoints, checkpointing
from runscore.monitoring.lines import Complain, Feed, Schema
from runscore.monitoring.monitor import Monitor
from runscore.support.extras import require_extra

_STOPPING = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP")]


class Watcher(ExitStack):
    """What is started is stopped in reverse order, so the last checkpoint holds every row read."""

    def __init__(self, monitor: Monitor, schema: Schema, complain: Complain) -> None:
        super().__init__()
        self.interrupted = False
        self._monitor, self._schema, self._complain = monitor, schema, complain
        self._checkpoints: Checkpoints | None = None
        self._source = ExitStack()
        self._endings: SimpleQueue[Exception | None] = SimpleQueue()  # safe in a signal handler

    def __enter__(self) -> Self:
        for number in _STOPPING:
            if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
                self.callback(signal.signal, number, signal.signal(number, self._stop))
        return self

    def _stop(self, number: int, frame: Any) -> None:
        self.interrupted |= number == signal.SIGINT
        self._endings.put(None)

    def keep_state(self, path: Path, every: float) -> None:
        self._checkpoints = self.enter_context(checkpointing(self._monitor, path, every))

    def serve_metrics(self, host: str, port: int) -> str:
        """Start a Prometheus endpoint, and return its address."""
        client = require_extra("prometheus_client", "prometheus")
        registry = client.CollectorRegistry()
        registry.register(import_module("runscore.prometheus").Collector(self._monitor))
        try:
            server, _ = client.start_http_server(port, host, registry)
        except OSError as error:
            raise OSError(error.errno, error.strerror, f"{host}:{port}") from None
        self.callback(server.server_close)
        self.callback(server.shutdown)
        return f"http://{f'[{host}]' if ':' in host else host}:{server.server_port}/metrics"

    def listen(self, path: Path) -> None:
        self._open(sources.listening(path, self._feed, self._endings.put))

    def read(self, descriptor: int) -> None:
        self._open(sources.reading(descriptor, self._feed, self._endings.put))

    def _open(self, source: Any) -> None:
        _ = self._schema.decoder  # so that a missing extra stops the start, not a connection
        self.enter_context(self._source).enter_context(source)

    def _feed(self, name: str) -> Feed:
        return Feed(self._monitor, self._schema, name, self._complain)

    def run(self, show: Callable[[], None], every: float) -> None:
        """Call `show` every so many seconds, and once more when the input or a signal ends it."""
        checkpoints, show_at = self._checkpoints, time.monotonic() + every
        while True:
            wake = min(show_at, checkpoints.due) if checkpoints else show_at
            with suppress(Empty):
                error = self._endings.get(timeout=max(0.0, wake - time.monotonic()))
                break
            if checkpoints and time.monotonic() >= checkpoints.due:
                checkpoints.try_saving(self._complain)
            if time.monotonic() >= show_at:
                show()
                show_at = time.monotonic() + every
        self._source.close()
        if error is not None:
            raise error
        if checkpoints:  # first, as a reader that has stalled would block `show`
            checkpoints.save()
        show()
