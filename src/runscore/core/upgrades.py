"""Brings a document of an older format up to the present one. What is amiss is left to loading."""

from datetime import timedelta
from time import time
from typing import Any

from runscore.inputs.calendars import find_zone, format_1_offset
from runscore.inputs.times import microseconds

_DAY = 86_400


def upgrade(document: dict[str, Any]) -> dict[str, Any]:
    if document["version"] == 1:
        accumulator = _from_format_1(document.get("accumulator"), document.get("state"))
        return {"saves": [], "orders": []} | document | {"accumulator": accumulator}
    return document


def _from_format_1(accumulator: Any, state: Any) -> Any:
    """The settings that format 2 added, where their defaults would not suit the state."""
    added: dict[str, Any] = {}
    reached: float = 0  # in microseconds
    match accumulator, state:
        case {"kind": "GroupBy", "settings": {"metric": inner}}, _:
            added = {"metric": _from_format_1(inner, state)}
        case {"settings": {"every": {"microseconds": int(every)}, "tz": str(zone)}}, _ if every:
            # Its buckets keep the edges that their rows were sorted by.
            offset = format_1_offset(timedelta(microseconds=every), find_zone(zone))
            added = {} if offset is None else {"utc_offset": {"microseconds": microseconds(offset)}}
        case {"settings": {"period": {"microseconds": int(period)}, "buckets": int(n)}}, {
            "clock": int(clock)
        }:
            reached = clock * period / max(1, n)
        case {"settings": {"half_life": {"microseconds": int(half_life)}}}, {"epochs": epochs}:
            reached = max(map(int, epochs), default=0) * half_life
    if reached > 1e6 * (time() + _DAY):  # a simulation, which goes on as one
        added = {"max_ahead": None}
    return accumulator | {"settings": accumulator["settings"] | added} if added else accumulator
