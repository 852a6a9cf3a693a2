"""Gives a library's failure the name of the source that it was reading."""

from collections.abc import Iterator
from contextlib import contextmanager

_PLAIN = (ValueError, TypeError, ModuleNotFoundError)  # as we raise them, with their place


@contextmanager
def reading(origin: str) -> Iterator[None]:
    """Arrow, Polars, DuckDB, Spark and each decompressor have exceptions of their own."""
    try:
        yield
    except Exception as error:
        is_ours = type(error) in _PLAIN or type(error).__module__.startswith("runscore.")
        if is_ours or isinstance(error, MemoryError):
            raise
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise ValueError(f"{origin} cannot be read: {cause}") from error
