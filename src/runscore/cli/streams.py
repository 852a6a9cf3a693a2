"""Standard output and error, whatever the locale and whatever they are connected to."""

import io
import os
import sys


def accept_any_text() -> None:
    """Files and pipes get UTF-8. A terminal keeps its encoding, with escapes for what it lacks."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")


def flush_output() -> None:
    """Raise now if the output cannot be written, and not once more as Python exits."""
    try:
        sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        error.filename = "standard output"
        raise
