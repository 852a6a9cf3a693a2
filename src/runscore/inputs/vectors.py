"""Inputs with several numbers for each row: a forecast's quantiles, and an ensemble's samples."""

from typing import Any

from numpy.typing import NDArray


def as_vectors(
    array: NDArray[Any], name: str, width: int, rows: int, outputs: int, per_output: bool
) -> NDArray[Any]:
    """A view whose axes are rows, outputs and the numbers of each. A `width` of 0 takes any."""
    outer = (rows, outputs) if per_output else (rows,)
    shape = array.shape
    if not rows and not array.size:
        return array.reshape(0, outputs, width or 2)
    if width == 1 and shape in (outer, outer[1:] if rows == 1 else outer):
        return array.reshape(rows, outputs, 1)
    fits = shape[:-1] in (outer, (rows, outputs), outer[1:] if rows == 1 else outer)
    if not (fits and shape and shape[-1] and width in (0, shape[-1])):
        wanted = ", ".join(map(str, [*outer, width or "members"]))
        raise ValueError(f"{name} has the shape {shape}, but y_true calls for ({wanted})")
    return array.reshape(rows, outputs, shape[-1])
