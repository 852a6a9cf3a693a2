"""Gives a library's failure the name of the source that it was reading."""

from collections.abc import Iterator
from contextlib import contextmanager

# Ours, which name their place already, and those that say nothing about the source.
_PASSED_ON = (ValueError, TypeError, ModuleNotFoundError)


@contextmanager
def reading(origin: str) -> Iterator[None]:
    """Arrow, Polars, DuckDB, Spark and each decompressor have exceptions of their own."""
    try:
        yield
    except Exception as error:
        if type(error) in _PASSED_ON or isinstance(error, MemoryError):
            raise
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise ValueError(f"{origin} cannot be read: {cause}") from error
