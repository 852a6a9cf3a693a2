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
_UNPLACED = -(2**63)  # the moment of blocks whose positions count within their own group only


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


def _with_spans(accumulator: Any, state: Any) -> Any:
    """Format 1 kept no more of a block's place than its order in its slot, and its bucket."""
    match accumulator, state:
        case {"kind": "GroupBy", "settings": {"metric": inner}}, _:
            return _with_spans(inner, state)
        case {"kind": "WithInterval" | "Compare"}, _:
            return _placed(state, None)
        case {"settings": {"metric": {"kind": "WithInterval" | "Compare"}} as settings}, {
            "buckets": labels,
            "inner": blocks,
        }:
            period, parts = 1, 1  # a timeline's labels are microseconds
            match settings:
                case {"period": {"microseconds": int(period)}, "buckets": int(parts)}:
                    parts = max(1, parts)
            starts = [1000 * int(label) * period // parts for label in labels]
            return state | {"inner": _placed(blocks, starts)}
    return state


def _placed(state: Any, starts: list[int] | None) -> dict[str, Any]:
    """A slot's runs of rows become spans of about their length, at its bucket's start if any."""
    fields = Fields(state, "lengths", "rooms", "names", "inner")
    slots = len(fields["lengths"] if starts is None else starts)
    lengths, is_named = fields.integers("lengths", slots, high=BLOCKS), fields["names"] is not None
    owners = np.repeat(np.arange(slots), lengths)
    if is_named:
        shifts, moments = FINER_BITS * (lengths > 0), [0] * len(owners)
        places = fields.integers("names", len(owners), high=BLOCKS - 1)
    else:
        counts = np.array(dict(fields["inner"]).get("rows", ()), float)
        sizes = np.bincount(owners, counts, slots) / np.maximum(lengths, 1)
        shifts = np.ceil(np.log2(np.fmin(np.fmax(sizes, 1), 2**47))).astype(np.int64)
        places = np.arange(len(owners)) - (np.cumsum(lengths) - lengths)[owners]
        moments = [starts[slot] if starts else _UNPLACED for slot in owners.tolist()]
    return {
        "ways": int(is_named),
        "position": 0 if is_named else int((lengths << shifts).max(initial=0)),
        "lengths": lengths,
        "shifts": shifts,
        "moments": moments,
        "positions": places << shifts[owners],
        "inner": fields["inner"],
    }
