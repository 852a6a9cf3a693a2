"""Joins the groups that differ only in the format that their rows came from."""

from collections.abc import Sequence
from types import NoneType
from typing import Any, TypeVar

from runscore.core.accumulator import Accumulator
from runscore.core.engine import state_of
from runscore.wrappers.groups import GroupBy

Filled = TypeVar("Filled", bound=Accumulator)


def join_spellings(accumulator: Filled) -> Filled:
    """Store 7 is a number in Parquet and text in CSV. Where both occur, they are the text's."""
    if not isinstance(accumulator, GroupBy) or accumulator.blueprint.ordered:
        return accumulator
    keys = list(accumulator)
    if (spelled := spelled_alike(keys)) == keys:
        return accumulator
    joined = accumulator.fresh()
    state_of(joined).merge(state_of(accumulator), spelled, orders=state_of(accumulator).orders)
    return joined


def spelled_alike(keys: list[Any]) -> list[Any]:
    shapes = {len(key) if isinstance(key, tuple) else None for key in keys}
    if len(shapes) != 1:
        return keys
    if shapes == {None}:
        return _as_spelled(keys)
    return list(zip(*map(_as_spelled, zip(*keys, strict=True)), strict=True))


def _as_spelled(parts: Sequence[Any]) -> list[Any]:
    kinds = set(map(type, parts)) - {NoneType}
    if str not in kinds or len(kinds) == 1:
        return list(parts)
    texts = {part for part in parts if isinstance(part, str)}
    return [str(part) if part is not None and str(part) in texts else part for part in parts]
