"""Clients, against a real watcher, and under a real gunicorn."""

import json
import math
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from datetime import date
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pytest

import runscore as rs

pytestmark = pytest.mark.skipif(not hasattr(socket, "AF_UNIX"), reason="needs Unix sockets")


def test_rows_logged_before_the_watcher_starts_arrive_with_their_times(watch, folder):
    with rs.MonitorClient(folder / "socket") as client:
        keys = "Oslo", date(2026, 1, 1)
        client.log_prediction(np.arange(3), np.float32([1, 1, math.nan]), key=keys, w=[3, 1, 1])
        client.log_label([0, 1], [3, 7], t=np.datetime64(time.time_ns(), "ns"))
        client.log_label(5, 1.0, t=time.time() - 7200)
        client.log_label([6, 7], [1.0])
        client.log_label(None, 1.0)
        assert client.buffered == 9
        process = watch("--listen", folder / "socket", "--by", "a", "--by", "b", "--max-wait", "1h")
        result = process.wait_until_logged(9)
    assert list(result["stats"].values()) == [9, 2, 0, 1, 0, 0, 4, 0]
    assert process.end() == 0
    (group,) = process.results[-1]["groups"]
    assert (group["a"], group["b"], group["mae"]) == ("Oslo", "2026-01-01", 3)
    assert "y_pred is missing" in "".join(process.messages)
    assert not (folder / "socket").exists()


def test_a_stalled_listener_never_blocks_and_each_row_is_sent_whole_and_in_order(folder):
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(folder / "socket"))
        listener.listen()
        client = rs.MonitorClient(folder / "socket", max_bytes=1_000_000)
        for start in range(0, 40_000, 10_000):
            client.log_label(range(start, start + 10_000), [1.0] * 10_000)
        assert min(client.dropped, client.buffered) > 0
        assert not client.flush(0.01)
        client.close(0)
        with listener.accept()[0] as connection, connection.makefile() as lines:
            ids = [json.loads(line)["id"] for line in list(lines)[1:] if line.endswith("\n")]
    assert ids == list(range(len(ids)))
    assert (len(ids) > 0, client.dropped) == (True, 40_000)  # as none was acknowledged


def test_a_restart_under_load_from_threads_loses_nothing(watch, folder):
    arguments = "--listen", folder / "socket", "--state", folder / "state.json"
    first, client, stop = watch(*arguments), rs.MonitorClient(folder / "socket"), threading.Event()
    first.wait_until_logged(0)
    done = []

    def serve(thread):
        while not stop.wait(0.001):
            ids = [f"{thread} {len(done)} {time.monotonic_ns()} {i}" for i in range(5)]
            client.log_prediction(ids, [1.0] * 5)
            client.log_label(ids, [3.0] * 5)
            done.extend(ids)

    threads = [threading.Thread(target=serve, args=[each]) for each in range(3)]
    for thread in threads:
        thread.start()
    try:
        first.wait_until_logged(1000)
        second = watch(*arguments)  # it waits for the first to let go of the state
        assert first.end() == 0
        second.wait_until_logged(first.results[-1]["stats"]["logged"] + 1000)
    finally:
        stop.set()
    for thread in threads:
        thread.join()
    client.close(40)
    assert second.end() == 0
    stats = rs.load(folder / "state.json").stats
    assert (client.dropped, stats.matched, stats.pending, stats.duplicate) == (0, len(done), 0, 0)


def test_a_path_that_no_socket_can_have_is_refused_at_once():
    with pytest.raises(ValueError, match="too long"):
        rs.MonitorClient("/" + "x" * 200)


def test_the_manuals_service_under_gunicorn_survives_killed_workers_and_watchers(
    watch, folder, wait_for
):
    page = (Path(__file__).parents[2] / "docs" / "watch.md").read_text("utf-8")
    (folder / "service.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    # Logging before the fork leaves the workers a backlog that must stay the parent's.
    (folder / "preloaded.py").write_text(
        "from service import app, monitor\nmonitor.log_label('before the fork', 1.0)"
    )
    (folder / "hooks.py").write_text(
        "def post_worker_init(worker):\n    open(f'{worker.pid}.worker', 'w').close()"
    )
    state = folder / "state.json"
    arguments = "--listen", folder / "runscore.sock", "--state", state, "--checkpoint", "10ms"

    def get(path):
        connection = HTTPConnection(*listener.getsockname(), timeout=40)
        connection.request("GET", path)
        assert connection.getresponse().read()
        connection.close()

    def workers():
        return {int(path.stem) for path in folder.glob("*.worker")}

    def predict(ids):
        for id in ids:
            get(f"/predict?order={id}&km=5&city=Oslo")

    def label(ids):
        for id in ids:
            get(f"/delivered?order={id}&minutes=29")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        options = f"-w 3 --preload -c hooks.py -b fd://{listener.fileno()} preloaded:app"
        server = subprocess.Popen(
            [sys.executable, "-m", "gunicorn", *options.split()],
            cwd=folder,
            env=os.environ | {"HOME": str(folder), "XDG_RUNTIME_DIR": str(folder)},
            pass_fds=[listener.fileno()],
        )
        try:
            wait_for(lambda: len(workers()) == 3)
            process = watch(*arguments)
            process.wait_until_logged(1)
            predict(range(60))
            for pid in workers():
                os.kill(pid, signal.SIGKILL)
            wait_for(lambda: len(workers()) == 6)
            label(range(20))
            assert process.end() == 0
            label(range(20, 40))
            process = watch(*arguments)
            wait_for(lambda: rs.load(state).stats.logged == 101)
            process.end(signal.SIGKILL)
            label(range(40, 60))
            process = watch(*arguments)
            result = process.wait_until_logged(121)
        finally:
            server.terminate()
            server.wait(40)
    assert list(result["stats"].values()) == [121, 60, 1, 0, 0, 0, 0, 0]
    assert result["total"]["mbe"] == 4
