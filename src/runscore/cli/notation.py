"""The options that say how a text file writes its values."""

from collections.abc import Callable

import click

_OPTIONS = [
    click.option(
        "--decimal", type=click.Choice(".,"), default=".", help="The decimal mark in text files."
    ),
    click.option("--thousands", metavar="MARK", help="What separates thousands in text files."),
    click.option("--encoding", metavar="NAME", default="utf-8", help="Such as cp1252 or utf-16."),
    click.option("--time-format", metavar="FORMAT", help="Like %d/%m/%Y; or s, ms, us, ns, days."),
    click.option("--escape", metavar="MARK", help="What escapes a quote in CSV: \\ for Spark's."),
    click.option("--row-names", is_flag=True, help="Rows start with a field that has no header."),
    click.option("--keep-totals", is_flag=True, help="Score the rows that look like totals too."),
]


def with_notation(command: Callable[..., None]) -> Callable[..., None]:
    """Adds an option for each field of `Notation`."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
