"""Brings a document of an older format up to the present one. What is amiss is left to loading."""

from datetime import timedelta
from time import time
from typing import Any

import numpy as np

from runscore.inputs.calendars import find_zone, format_1_offset
from runscore.inputs.keys import BLOCKS, FINER_BITS
from runscore.inputs.times import microseconds
from runscore.stores.fields import Fields

_DAY = 86_400


def upgrade(document: dict[str, Any]) -> dict[str, Any]:
    if document["version"] == 1:
        accumulator = _from_format_1(document.get("accumulator"), document.get("state"))
        state = _with_spans(document.get("accumulator"), document.get("state"))
        added = {"accumulator": accumulator} | ({"state": state} if "state" in document else {})
        return {"saves": [], "orders": []} | document | added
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
    match accumulator:
        case {"kind": "Compare", "settings": dict()}:
            added = {"looks": "one"}
        case {"kind": "Timeline" | "TimeRolling", "settings": {"metric": inner}}:
            added |= {"metric": _from_format_1(inner, None)}
    return accumulator | {"settings": accumulator["settings"] | added} if added else accumulator


def _with_spans(accumulator: Any, state: Any, starts: list[int] | None = None) -> Any:
    """Format 1 kept no more of a block's place than its order in its slot, and its bucket."""
    match accumulator, state:
        case {"kind": "GroupBy", "settings": {"metric": inner}}, _:
            return _with_spans(inner, state)
        case {"settings": {"metric": {"kind": "WithInterval" | "Compare"} as inner} as settings}, {
            "buckets": labels,
            "inner": blocks,
        }:
            period = settings["period"]["microseconds"] if "period" in settings else 1
            starts = [1000 * int(label) * period // settings.get("buckets", 1) for label in labels]
            return state | {"inner": _with_spans(inner, blocks, starts)}
        case {"kind": "WithInterval" | "Compare"}, {"names": names, "inner": {"rows": rows}}:
            fields = Fields(state, "lengths", "rooms", "names", "inner")
            lengths = fields.integers("lengths", len(state["lengths"]), high=BLOCKS)
            owners = np.repeat(np.arange(len(lengths)), lengths)
            if names is None:
                rows = np.bincount(owners, np.array(rows, float), len(lengths))
                shifts = np.ceil(np.log2(np.clip(rows / np.maximum(lengths, 1), 1, 2**47))).astype(
                    int
                )
                places = np.arange(len(owners)) - (np.cumsum(lengths) - lengths)[owners]
                moments = [starts[slot] if starts else -(2**63) for slot in owners.tolist()]
            else:
                shifts, moments = FINER_BITS * (lengths > 0), [0] * len(owners)
                places = fields.integers("names", len(owners), high=BLOCKS - 1)
            return {
                "ways": int(names is not None),
                "position": int((lengths << shifts).max(initial=0)) if names is None else 0,
                "lengths": lengths,
                "shifts": shifts,
                "moments": moments,
                "positions": places << shifts[owners],
                "inner": state["inner"],
            }
    return state
