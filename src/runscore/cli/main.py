"""The `runscore` command: finds its subcommands, and ends each of them in the same way."""

import os
import signal
import sys
from importlib import import_module
from typing import Any

import click

from runscore.support.text import printable

INTERRUPTED = 128 + signal.SIGINT
PIPE_CLOSED = 128 + 13  # SIGPIPE, which Windows does not name

# Each command's module. Help imports them all, so they import heavy libraries only when run.
_MODULES = {
    "score": "score",
    "merge": "states",
    "show": "states",
    "metrics": "metrics",
    "watch": "watch",
    "demo": "demo",
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        module = import_module(f"{__package__}.{_MODULES[cmd_name]}")
        command: click.Command = getattr(module, cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            try:
                return super().invoke(ctx)
            finally:
                sys.stdout.flush()
        except KeyboardInterrupt:
            ctx.exit(INTERRUPTED)
        except BrokenPipeError:
            # Python flushes once more as it exits, and would complain.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(PIPE_CLOSED)
        except (ValueError, TypeError, OSError, MemoryError, ModuleNotFoundError) as error:
            raise click.ClickException(printable(_describe(error))) from error


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}"
    return str(error) or type(error).__name__


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="runscore")
def main() -> None:
    """Exact regression metrics for files and streams, with state that can be saved and merged.

    Exit status: 0 done, 1 bad input, 2 bad usage, 3 a requirement failed.
    """
