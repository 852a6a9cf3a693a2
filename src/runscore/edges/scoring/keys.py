"""Joins the groups that differ only in the format that their rows came from."""

from typing import Any, TypeVar

from runscore.metrics.accumulator import Accumulator
from runscore.wrappers.groups import GroupBy

Filled = TypeVar("Filled", bound=Accumulator)


def join_spellings(accumulator: Filled) -> Filled:
    """Store 7 is a number in Parquet and text in CSV. Where both occur, they are the text's."""
    if not isinstance(accumulator, GroupBy) or accumulator._blueprint.ordered:
        return accumulator
    keys = [key if isinstance(key, tuple) else (key,) for key in accumulator]
    columns = [_as_spelled(column) for column in zip(*keys, strict=False)]
    spelled = list(zip(*columns, strict=True))
    if spelled == keys or len(set(map(len, keys))) > 1:
        return accumulator
    joined = accumulator.fresh()
    joined._gather(
        accumulator, spelled if isinstance(next(iter(accumulator)), tuple) else columns[0]
    )
    return joined


def _as_spelled(parts: tuple[Any, ...]) -> list[Any]:
    texts = {part for part in parts if isinstance(part, str)}
    if not texts:
        return list(parts)
    return [str(part) if part is not None and str(part) in texts else part for part in parts]
