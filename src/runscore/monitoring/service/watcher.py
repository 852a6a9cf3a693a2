"""A process that owns a monitor: feeds it, saves it and exposes it until it is told to stop."""

from __future__ import annotations

import gc
import signal
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cached_property
from importlib import import_module
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any, Self

from runscore.monitoring.addresses import TOKEN_VARIABLE, Endpoint
from runscore.monitoring.service import pipes, sockets
from runscore.monitoring.service.checkpoints import Checkpoints, checkpointing
from runscore.monitoring.service.inbox import Inbox
from runscore.support.extras import require_extra

if TYPE_CHECKING:
    from runscore.monitoring.service.drawing import Page
    from runscore.monitoring.service.kafka import Subscription

_STOPPING = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP")]


class Watcher(ExitStack):
    """What is started is stopped in reverse order, so the last checkpoint holds every row read."""

    def __init__(self, inbox: Inbox) -> None:
        super().__init__()
        self.signal: int | None = None
        """The signal that ended the run, if one did."""
        self._inbox = inbox
        self._checkpoints: Checkpoints | None = None
        self._sources = ExitStack()
        self._endings: SimpleQueue[Exception | None] = SimpleQueue()  # safe in a signal handler

    def __enter__(self) -> Self:
        for number in _STOPPING:
            if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
                self.callback(signal.signal, number, signal.signal(number, self._stop))
        return self

    def _stop(self, number: int, frame: Any) -> None:
        self.signal = number
        self.end(None)

    def end(self, error: Exception | None) -> None:
        """End the run, from any thread."""
        self._endings.put(error)

    def keep_state(self, path: Path, every: float) -> None:
        self._checkpoints = self.enter_context(checkpointing(self._inbox, path, every))

    @cached_property
    def _registry(self) -> Any:
        registry = require_extra("prometheus_client", "prometheus").CollectorRegistry()
        registry.register(import_module("runscore.prometheus").Collector(self._inbox.monitor))
        return registry

    def serve_metrics(self, host: str, port: int) -> str:
        """Start a server for Prometheus alone, and return its address."""
        client = require_extra("prometheus_client", "prometheus")
        try:
            server, _ = client.start_http_server(port, host, self._registry)
        except OSError as error:
            raise OSError(error.errno, error.strerror, f"{host}:{port}") from None
        self.callback(server.server_close)
        self.callback(server.shutdown)
        return f"{_url(host, server.server_port)}/metrics"

    def serve(self, url: str, token: str | None, page: Page) -> str:
        """Take events and show the page over HTTP, and return the address."""
        require_extra("aiohttp", "watch")
        from runscore.monitoring.service import http

        if not url.startswith("http://"):
            raise ValueError("--listen takes http:// only: put a proxy in front of it for TLS")
        where, registry = Endpoint(url), self._registry
        if token is None and not http.is_loopback(where.host):
            raise ValueError(
                f"other hosts could reach {where.host}, so it needs a token: "
                f"set {TOKEN_VARIABLE}, or give --token-file"
            )
        client = require_extra("prometheus_client", "prometheus")
        kind = "text/plain; version=0.0.4; charset=utf-8"
        routes = http.Routes(
            self._inbox, token, page, lambda: (client.generate_latest(registry), kind)
        )
        return _url(where.host, self._open(http.serving(where.host, where.port, routes)))

    def listen(self, path: Path) -> None:
        self._open(sockets.listening(path, self._inbox, self.end))

    def read(self, descriptor: int) -> None:
        self._open(pipes.reading(descriptor, self._inbox, self.end))

    def consume(self, subscription: Subscription) -> None:
        from runscore.monitoring.service.kafka import consuming

        self._open(consuming(subscription, self._inbox, self.end))

    def _open(self, source: Any) -> Any:
        return self.enter_context(self._sources).enter_context(source)

    def run(self, refresh: Callable[[], None], every: float) -> None:
        """Call `refresh` every so many seconds, until the input or a signal ends the run."""
        gc.freeze()  # modules and a resumed state are here to stay, so no collection need walk them
        checkpoints, refresh_at = self._checkpoints, time.monotonic() + every
        while True:
            wake = min(refresh_at, checkpoints.due) if checkpoints else refresh_at
            with suppress(Empty):
                error = self._endings.get(timeout=max(0.0, wake - time.monotonic()))
                break
            if checkpoints and time.monotonic() >= checkpoints.due:
                checkpoints.tend()
            if time.monotonic() >= refresh_at:
                refresh()
                refresh_at = time.monotonic() + every
        self._sources.close()
        if error is not None:
            raise error
        if checkpoints is None:
            self._inbox.monitor.finish()
        self._inbox.monitor.check_alerts()
        if checkpoints:
            checkpoints.save()


def _url(host: str, port: int) -> str:
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"
