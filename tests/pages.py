"""Runs the examples of a page of the manual, in order and in one folder, as a reader would.

| Block | Passes if |
|---|---|
| `pycon` | it prints what it says |
| `console` | the lines after `$` and `>` print the others, where `...` stands for any text |
| `sh` | every command succeeds |
| `python` | it raises nothing. These need more than a folder, so they run only if asked for |

All shell blocks of a page share one bash, and whatever it leaves running is killed at the end.
A block inside an HTML comment runs too, so it can make files without being shown.
"""

import doctest
import os
import re
import select
import signal
import subprocess
import sys
import tempfile
import textwrap
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.monitoring.broker import free_port

ROOT = Path(__file__).parent.parent
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
BLOCK = re.compile(r"^( *)```(\w+)\n(.*?)^\1```", re.DOTALL | re.MULTILINE)
TYPED = re.compile(r"^[$>](?: (.*))?\n", re.MULTILINE)
INSTALLS_OR_BENCHMARKS = re.compile(r"pip install|-m benchmarks")
PATIENCE = 120  # seconds for a shell block


def run_page(page, replacing=None, python=False):
    """Runs a page, such as "docs/watch.md", in the current folder, and returns its variables.

    `replacing` maps texts of the page, such as a server's address, to those of the test. Each
    port of 127.0.0.1 is swapped for a free one.
    """
    text = (ROOT / page).read_text("utf-8")
    ports = {old: f"127.0.0.1:{free_port()}" for old in re.findall(r"127\.0\.0\.1:\d+", text)}
    for old, new in (ports | (replacing or {})).items():
        text = text.replace(old, new)
    names = {"__name__": "__main__"}
    with bash() as run:
        for block in BLOCK.finditer(text):
            language, code = block[2], textwrap.dedent(block[3])
            line = text.count("\n", 0, block.start(3))
            if language == "pycon":
                test = doctest.DocTestParser().get_doctest(code, {}, page, page, line)
                test.globs = names
                runner = doctest.DocTestRunner(optionflags=FLAGS)
                assert not runner.run(test, clear_globs=False).failed
            elif language == "python" and python:
                exec(compile("\n" * line + code, ROOT / page, "exec"), names)
            elif language == "console":
                _, printed = run("set +e\n" + "\n".join(TYPED.findall(code)))
                same = doctest.OutputChecker().check_output(TYPED.sub("", code), printed, FLAGS)
                assert same, f"{page}:{line} printed:\n{printed}"
            elif language == "sh" and not INSTALLS_OR_BENCHMARKS.search(code):
                finished, printed = run("set -e\n" + code)
                assert finished, f"{page}:{line} failed:\n{printed}"
    return names


@contextmanager
def bash():
    """Gives a function that runs commands, and returns whether bash lived, and their output."""
    if os.name != "posix":
        yield lambda commands: pytest.skip("the rest of the page needs bash")
        return
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "start_new_session": True}

    def run(commands):
        script = Path(tempfile.mkdtemp(dir=scratch), "script")
        script.write_text(commands, "utf-8")
        # A file, as a job in the background would hold a pipe open.
        output = script.with_name("output")
        process.stdin.write(f"source '{script}' < /dev/null &> '{output}'; echo\n".encode())
        process.stdin.flush()
        answered, _, _ = select.select([process.stdout], [], [], PATIENCE)
        assert answered, f"still running:\n{commands}\n{output.read_text('utf-8')}"
        return bool(process.stdout.readline()), output.read_text("utf-8")

    with (
        tempfile.TemporaryDirectory() as scratch,
        subprocess.Popen(["bash"], env=os.environ | {"PATH": path}, **options) as process,
    ):
        try:
            yield run
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
