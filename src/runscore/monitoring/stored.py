"""A monitor's settings, counts and waiting rows, and the document that stores them."""

from __future__ import annotations

import typing
from collections.abc import Iterator
from datetime import timedelta
from itertools import repeat
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from runscore.core import documents
from runscore.core.accumulator import Accumulator
from runscore.core.schema import MOST_OUTPUTS, Schema
from runscore.core.settings import checked
from runscore.inputs.clock import END_SECOND, FIRST_SECOND
from runscore.inputs.keys import fit_keys
from runscore.monitoring import events
from runscore.monitoring.halves import is_plain
from runscore.monitoring.join import SIDES
from runscore.monitoring.ledger import ENTRY
from runscore.stores.fields import Fields, StateError, require
from runscore.wrappers.windows import LONGEST, SHORTEST
from runscore.wrappers.wrapper import require_within

MOST_PENDING = 100_000_000
FIRST_TIME, LAST_TIME = FIRST_SECOND * 10**9, END_SECOND * 10**9 - 1


class Settings(NamedTuple):
    max_wait: timedelta
    max_pending: int
    time: Literal["label", "prediction"]
    clock: Literal["wall", "event"]
    on_repeat: Literal["first", "last"]

    def checked(self) -> Settings:
        hints = typing.get_type_hints(Settings)
        plain = Settings(*map(checked, hints, self, hints.values()))
        require_within("max_wait", plain.max_wait, SHORTEST, LONGEST)
        require_within("max_pending", plain.max_pending, 1, MOST_PENDING)
        return plain


class Stats(NamedTuple):
    """logged = 2·matched + pending + expired + evicted + duplicate + invalid."""

    logged: int
    matched: int
    pending: int
    expired: int
    evicted: int
    duplicate: int
    invalid: int

    def discounting(self, pairs: int) -> Stats:
        """With that many of the matched pairs counted as invalid."""
        return self._replace(matched=self.matched - pairs, invalid=self.invalid + 2 * pairs)


def skipped_pairs(accumulator: Accumulator) -> int:
    """With several outputs only cells are skipped, and the rest of the pair counts."""
    return 0 if accumulator.blueprint.schema.per_output else accumulator.skipped


class Rows(NamedTuple):
    """The entries of one side, oldest first."""

    ids: list[Any]
    times: NDArray[np.int64]
    values: NDArray[np.float64] | None = None
    weights: NDArray[np.float64] | None = None
    keys: list[Any] | None = None
    vectors: list[Any] | None = None

    def each(self) -> Iterator[tuple[Any, ...]]:
        values = repeat(0.0) if self.values is None else self.values.tolist()
        weights = repeat(1.0) if self.weights is None else self.weights.tolist()
        keys, vectors = self.keys or repeat(None), self.vectors or repeat(None)
        return zip(self.ids, self.times.tolist(), values, weights, keys, vectors, strict=False)


class Held(NamedTuple):
    """All that a monitor holds, at one moment."""

    accumulator: Accumulator
    now: int
    counts: dict[str, int]
    rows: dict[str, Rows]


def sort_out(data: bytes, ids: list[Any], keys: list[Any], vectors: list[Any]) -> dict[str, Rows]:
    """The rows of each side, from `Ledger.export`."""
    entries, rows = np.frombuffer(data, ENTRY), {}
    for name, side in SIDES.items():
        (slots,) = np.nonzero(entries["side"] == side)
        slots = slots[np.lexsort((entries["serial"][slots], entries["time"][slots]))]
        own, order = entries[slots], slots.tolist()
        rows[name] = Rows([ids[slot] for slot in order], own["time"])
        if name != "matched":
            objects = [keys[slot] for slot in order], [vectors[slot] for slot in order]
            rows[name] = Rows(*rows[name][:2], own["value"], own["weight"], *objects)
    return rows


def describe(settings: Settings, held: Held) -> dict[str, Any]:
    pending = len(held.rows["predictions"].ids) + len(held.rows["labels"].ids)
    stats = Stats(**held.counts, pending=pending).discounting(skipped_pairs(held.accumulator))
    schema = held.accumulator.blueprint.schema
    return {
        "format": documents.FORMAT,
        "version": documents.VERSION,
        "monitor": dict(zip(Settings._fields, map(documents.encode, settings), strict=True)),
        "metric": documents.describe(held.accumulator),
        "now": held.now,
        "stats": stats._asdict(),
        **{name: _describe_rows(name, rows, schema) for name, rows in held.rows.items()},
    }


def _columns(side: str, schema: Schema) -> list[str]:
    """The names of the values in a side's rows."""
    if side == "predictions":
        return ["y_pred", "y_pred_b"][: 1 + schema.compares]
    return ["y_true"] if side == "labels" else []


def _describe_rows(side: str, rows: Rows, schema: Schema) -> dict[str, Any]:
    described: dict[str, Any] = {"id": _encode_keys(rows.ids), "t": rows.times}
    names = _columns(side, schema)
    for i, name in enumerate(names):
        if schema.per_output:
            described[name] = [np.array(vector[i]) for vector in rows.vectors or ()]
        elif len(names) > 1:
            described[name] = np.array([vector[i] for vector in rows.vectors or ()], float)
        else:
            described[name] = rows.values
    if side == "predictions":
        described["w"] = rows.weights
        described["key"] = _encode_keys(rows.keys or []) if schema.grouped else None
    return described


def _encode_keys(keys: list[Any]) -> list[Any]:
    return keys if set(map(type, keys)) <= {str, int} else list(map(documents.encode, keys))


def read(document: Any, own_kinds: dict[str, type] | None) -> tuple[Settings, Held]:
    """The reverse of `describe`. It refuses what no monitor could have held."""
    documents.require_format(document)
    fields = Fields(document, "format", "version", "monitor", "metric", "now", "stats", *SIDES)
    accumulator = documents.restore(fields["metric"], own_kinds)
    try:
        given = Fields(fields["monitor"], *Settings._fields)
        settings = Settings(*(documents.decode(given[name], {}) for name in Settings._fields))
        settings = settings.checked()
        rows = {
            side: _read_rows(side, fields[side], accumulator.blueprint.schema) for side in SIDES
        }
    except StateError:
        raise
    except (TypeError, ValueError, OverflowError) as error:
        raise StateError(f"the state is inconsistent: {error}") from None
    ids = [id for side in rows.values() for id in side.ids]
    require(len(set(ids)) == len(ids), "an id comes twice")
    stats = Stats(*map(Fields(fields["stats"], *Stats._fields).integer, Stats._fields))
    require(stats.logged == stats.matched + sum(stats[1:]), "the counts in 'stats' do not add up")
    require(stats.pending == len(ids) - len(rows["matched"].ids), "'pending' must count the rows")
    # Matched ids may be more, as in a save from `on_match`. A monitor forgets the oldest of them.
    require(stats.pending <= settings.max_pending, "there are more rows than max_pending")
    counts = stats.discounting(-skipped_pairs(accumulator))._asdict()
    require(counts["invalid"] >= 0, "the metric skipped more rows than are invalid")
    del counts["pending"]
    return settings, Held(accumulator, fields.integer("now", FIRST_TIME, LAST_TIME), counts, rows)


def _read_rows(side: str, described: Any, schema: Schema) -> Rows:
    names = _columns(side, schema)
    fields = Fields(described, "id", "t", *names, *(["w", "key"] if side == "predictions" else []))
    ids = _decode_keys(fields["id"], "id")
    require(None not in ids, "an id is missing")
    n = len(ids)
    rows = Rows(ids, fields.integers("t", n, FIRST_TIME, LAST_TIME))
    if schema.per_output and names:
        outputs = [_read_outputs(fields[name], name, n, schema.skips) for name in names]
        rows = rows._replace(vectors=list(zip(*outputs, strict=True)))
    elif names:
        values = np.array([fields.floats(name, n) for name in names])
        require(np.isfinite(values).all(), "pending values must be finite")
        vectors = list(zip(*values.tolist(), strict=True)) if len(names) > 1 else None
        rows = rows._replace(values=values[0], vectors=vectors)
    if side != "predictions":
        return rows
    weights = fields.floats("w", n)
    require((np.isfinite(weights) & (weights >= 0)).all(), "'w' must be finite and not negative")
    if not schema.grouped:
        require(fields["key"] is None, "'key' must be null without groups")
        return rows._replace(weights=weights)
    keys = _decode_keys(fields["key"], "key")
    require(len(keys) == n, f"'key' must be a list of {n} keys")
    keys = fit_keys(keys, schema.key_names) if schema.key_names else keys
    return rows._replace(weights=weights, keys=keys)


def _read_outputs(rows: Any, name: str, n: int, skips: bool) -> list[tuple[float, ...]]:
    require(isinstance(rows, list) and len(rows) == n, f"{name!r} must be a list of {n} rows")
    arrays = (Fields({name: row}, name).floats(name, len(row)) for row in rows)
    return [events.as_outputs(array, name, MOST_OUTPUTS, skips) for array in arrays]


def _decode_keys(encoded: Any, name: str) -> list[Any]:
    require(isinstance(encoded, list), f"{name!r} must be a list")
    return [
        key if is_plain(key) else events.bounded_key(documents.decode(key, {}), name)
        for key in encoded
    ]
