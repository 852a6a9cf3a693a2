"""Reads the fields of stored state, and refuses those that no real state could hold."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

LARGEST_COUNT = 2**53


class StateError(ValueError):
    """Stored state that cannot be loaded. The message says why."""


def require(condition: object, expectation: str) -> None:
    if not condition:
        raise StateError(f"the state is inconsistent: {expectation}")


class Fields:
    """One object of a state, which must have exactly the named fields."""

    def __init__(self, fields: Any, *names: str) -> None:
        if not (isinstance(fields, dict) and fields.keys() == set(names)):
            found = list(fields) if isinstance(fields, dict) else type(fields).__name__
            require(False, f"expected the fields {list(names)}, found {found!s:.500}")
        self._fields = fields

    def __getitem__(self, name: str) -> Any:
        return self._fields[name]

    def integer(self, name: str, low: int = 0, high: int = LARGEST_COUNT) -> int:
        value = self._fields[name]
        if not (type(value) is int and low <= value <= high):
            require(False, f"{name!r} must be a whole number from {low} to {high}")
        return int(value)

    def integers(
        self, name: str, length: int, low: int = 0, high: int = LARGEST_COUNT
    ) -> NDArray[np.int64]:
        values = self._sequence(name, length, "iu")
        is_listed = isinstance(values, list) or not length
        for value in values if is_listed else (int(values.min()), int(values.max())):
            if not (type(value) is int and low <= value <= high):
                require(False, f"{name!r} must hold whole numbers from {low} to {high}")
        return np.array(values, np.int64)

    def floats(self, name: str, length: int) -> NDArray[np.float64]:
        values = self._sequence(name, length, "iuf")
        for value in values if isinstance(values, list) else ():
            if type(value) is not float and not _is_float(value):
                require(False, f"{name!r} must hold numbers")
        return np.array(values, np.float64)

    def _sequence(self, name: str, length: int, kinds: str) -> Any:
        """JSON has a list where a pickle has an array, of one of these kinds of number."""
        values = self._fields[name]
        is_array = type(values) is np.ndarray and values.ndim == 1 and values.dtype.kind in kinds
        if not ((is_array or isinstance(values, list)) and len(values) == length):
            require(False, f"{name!r} must be a list of {length} numbers")
        return values


def _is_float(value: Any) -> bool:
    if type(value) is int:
        return abs(value) < 2**1023
    return value in ("inf", "-inf", "nan")


def require_rising(values: NDArray[np.int64], lengths: NDArray[np.int64], name: str) -> None:
    """Check that `values`, cut into runs of `lengths`, rise within each run."""
    owners = np.repeat(np.arange(len(lengths)), lengths)
    require(
        ((values[1:] > values[:-1]) | (owners[1:] > owners[:-1])).all(),
        f"{name!r} must be in rising order, without repeats",
    )
