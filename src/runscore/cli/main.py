"""The `runscore` command: finds its subcommands, and starts and ends each in the same way."""

import signal
import sys
from collections import Counter
from importlib import import_module
from typing import Any

import click

from runscore.cli.streams import accept_any_text, flush_output
from runscore.support.text import printable

INTERRUPTED = 128 + signal.SIGINT
PIPE_CLOSED = 128 + 13  # SIGPIPE, which Windows does not name

# Each command's module. Help imports them all, so they import heavy libraries only when run.
_MODULES = {
    "score": "score",
    "merge": "states",
    "show": "states",
    "explain": "explain",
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

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, arguments = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            _refuse_repeats(click.Context(command, ctx, name, resilient_parsing=True), arguments)
        return name, command, arguments

    def invoke(self, ctx: click.Context) -> Any:
        accept_any_text()
        try:
            try:
                return super().invoke(ctx)
            finally:
                flush_output()
        except KeyboardInterrupt:
            ctx.exit(INTERRUPTED)
        except BrokenPipeError:
            ctx.exit(PIPE_CLOSED)
        except (ValueError, TypeError, OSError, MemoryError, ModuleNotFoundError) as error:
            raise click.ClickException(printable(_describe(error))) from error


def _refuse_repeats(ctx: click.Context, arguments: list[str]) -> None:
    """Of an option that takes one value, click would keep the last and drop the others."""
    _, _, given = ctx.command.make_parser(ctx).parse_args(arguments.copy())
    for option, times in Counter(given).items():
        if (
            times > 1
            and isinstance(option, click.Option)
            and not (option.multiple or option.is_flag)
        ):
            raise click.UsageError(f"{option.opts[0]} is given {times} times: give it once", ctx)


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}"
    return str(error) or type(error).__name__


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="runscore")
@click.option(
    "--import",
    "modules",
    metavar="MODULE",
    multiple=True,
    help="Load your own metrics from this Python module, perhaps in this folder. Repeatable.",
)
def main(modules: tuple[str, ...]) -> None:
    """Exact regression metrics for files and streams, with state that can be saved and merged.

    Exit status: 0 done, 1 bad input, 2 bad usage, 3 a requirement failed.
    """
    for module in modules:
        sys.path.append("")  # last, so that no file here can stand in for a library
        import_module(module)
