import json
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import pytest

RUNSCORE = [sys.executable, "-c", "from runscore.cli.main import main; main()"]


def wait_for(condition):
    deadline = time.monotonic() + 40
    while not (outcome := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return outcome


@pytest.fixture(name="wait_for")
def wait_for_fixture():
    return wait_for


@pytest.fixture
def folder():
    """Like tmp_path, but short enough for a socket's path."""
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


class Watch(subprocess.Popen):
    """A running `runscore watch`, with the lines that it has printed so far."""

    def __init__(self, *arguments, **streams):
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE) | streams
        command = [*RUNSCORE, "watch", "--refresh", "20ms", *map(str, arguments)]
        super().__init__(command, **streams)
        self.results, self.messages = [], []
        self.readers = [
            threading.Thread(target=lines.extend, args=[map(parse, stream)])
            for stream, parse, lines in [
                (self.stdout, json.loads, self.results),
                (self.stderr, bytes.decode, self.messages),
            ]
            if stream
        ]
        for reader in self.readers:
            reader.start()

    def write(self, *rows):
        self.stdin.write("".join(json.dumps(row) + "\n" for row in rows).encode())
        self.stdin.flush()

    def wait_until_logged(self, rows):
        wait_for(lambda: self.results and self.results[-1]["stats"]["logged"] >= rows)
        return self.results[-1]

    def url(self):
        """Where it serves HTTP."""
        return wait_for(lambda: re.search(r"listening on (http\S+)", "".join(self.messages)))[1]

    def end(self, number=signal.SIGTERM):
        """Send a signal, or with None end the input. Returns the exit status."""
        if number:
            self.send_signal(number)
        else:
            self.stdin.close()
        self.wait(40)
        for reader in self.readers:
            reader.join()
        return self.returncode


@pytest.fixture
def watch():
    started = []

    def start(*arguments, **streams):
        started.append(Watch(*arguments, **streams))
        return started[-1]

    yield start
    for process in started:
        process.end(signal.SIGKILL)
        for pipe in filter(None, (process.stdin, process.stdout, process.stderr)):
            with suppress(BrokenPipeError):  # rows that it did not live to read
                pipe.close()
