"""The document that stores a monitor. Reading refuses what no monitor could have held."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from runscore.core import documents
from runscore.core.settings import checked
from runscore.inputs.clock import END_SECOND
from runscore.inputs.keys import fit_keys
from runscore.monitoring.alerts import Alert
from runscore.monitoring.held import Held, Pace, Rows, Settings, Stats, Views
from runscore.monitoring.joining import events
from runscore.monitoring.joining.booking import SIDES
from runscore.monitoring.joining.clocks import NO_TIME
from runscore.monitoring.joining.form import Form
from runscore.monitoring.joining.halves import Reader, as_weight, is_plain
from runscore.monitoring.joining.ledger import Guess
from runscore.monitoring.upgrades import upgrade
from runscore.stores.fields import Fields, StateError, require

LAST_TIME = END_SECOND * 10**9 - 1
_FIELDS = "format", "version", "monitor", "now", "stats", *SIDES, "ahead", "pace", "alerts"


def describe(held: Held) -> dict[str, Any]:
    views = {name: documents.describe(view) for name, view in held.views.items()}
    counts = held.counts | {"pending": held.pending}
    settings = held.settings._asdict()
    return {
        "format": documents.FORMAT,
        "version": documents.VERSION,
        "monitor": {name: documents.encode(value) for name, value in settings.items()},
        **({"metric": views[None]} if None in views else {"views": views}),
        "now": held.now,
        "stats": {name: counts[name] for name in (*Stats._fields, "limited")},
        **{side: _describe_rows(side, rows) for side, rows in held.rows.items()},
        "ahead": [[documents.encode(id), *map(_describe, rest)] for id, *rest in held.ahead],
        "pace": _describe_pace(held.pace),
        "alerts": [alert.describe() for alert in held.alerts],
    }


def _describe_pace(pace: Pace) -> dict[str, Any]:
    named = pace._asdict().items()
    return {name: _describe(each) for name, each in named if each or name != "trial"}


def _describe_rows(side: str, rows: Rows) -> dict[str, Any]:
    described: dict[str, Any] = {"id": _encode_keys(rows.ids), "t": rows.times}
    if side == "predictions":
        keys = rows.keys and _encode_keys(rows.keys)
        described |= {"y_pred": rows.values, "w": rows.weights, "key": keys}
    else:
        described["y_true"] = rows.values
    return described | {"details": rows.details and list(map(_describe, rows.details))}


def _encode_keys(keys: list[Any]) -> list[Any]:
    return keys if set(map(type, keys)) <= {str, int} else list(map(documents.encode, keys))


def _describe(held: Any) -> Any:
    if type(held) is tuple:
        return list(map(_describe, held))
    if type(held) is Guess:
        values = {"y_pred": held.y_pred, **(held.inputs or {})}
        values = {name: _describe(value) for name, value in values.items() if value is not None}
        key = documents.encode(held.key)
        return [held.model, held.is_shadow, held.time, held.weight, key, values]
    return str(held) if type(held) is float and not math.isfinite(held) else held


def read(document: Any, own_kinds: dict[str, type] | None = None) -> Held:
    """The reverse of `describe`. A watcher's `progress` is no part of the monitor."""
    documents.require_format(document)
    try:
        return _read(upgrade(document), own_kinds)
    except StateError:
        raise
    except (TypeError, ValueError, OverflowError, LookupError, AttributeError) as error:
        raise StateError(f"the state is inconsistent: {error}") from None


def _read(document: Any, own_kinds: dict[str, type] | None) -> Held:
    optional = ["views" if "views" in document else "metric", *{"progress"} & document.keys()]
    fields = Fields(document, *_FIELDS, *optional)
    described = fields["views"] if "views" in document else {None: fields["metric"]}
    views: Views = {name: documents.restore(each, own_kinds) for name, each in described.items()}
    given = Fields(fields["monitor"], *Settings._fields)
    settings = Settings(*(documents.decode(given[name], {}) for name in Settings._fields)).checked()
    decoder = _Decoder(Form(view.blueprint.schema for view in views.values()))
    rows = {side: decoder.rows(side, fields[side]) for side in SIDES}
    ids = set[Any]().union(*(side.ids for side in rows.values()))
    require(len(ids) == sum(len(side.ids) for side in rows.values()), "an id comes twice")
    require(None not in ids, "an id is missing")
    names = *Stats._fields, "limited"
    counts = dict(zip(names, map(Fields(fields["stats"], *names).integer, names), strict=True))
    stats = Stats(*map(counts.__getitem__, Stats._fields))
    require(stats.logged == stats.matched + sum(stats[1:]), "the counts in 'stats' do not add up")
    now, ahead = _time(fields["now"]), list(map(decoder.ahead, fields["ahead"]))
    alerts = tuple(Alert.restore(each, own_kinds) for each in fields["alerts"])
    held = Held(settings, views, now, counts, rows, ahead, _pace(fields["pace"], now), alerts)
    require(counts.pop("pending") == held.pending, "'pending' must count the rows")
    return held


def _time(time: Any) -> int:
    return Fields({"now": time}, "now").integer("now", NO_TIME, LAST_TIME)


def _pace(described: Any, now: int) -> Pace:
    fields = Fields({"trial": []} | described, *Pace._fields)
    trial = tuple(map(int, fields["trial"]))
    lag, ends = trial or (0, 0)
    require(0 <= lag <= now - NO_TIME and max(lag, abs(ends)) < 2**63, "'trial' is out of range")
    earlier = tuple((int(until), float(share)) for until, share in fields["earlier"])
    admitted = float(fields["admitted"])
    require(all(0 < share <= 1 for _, share in [*earlier, (0, admitted)]), "a share is not one")
    habits = fields.integer("support"), fields.integer("stride", 0, 2**63 - 1)
    return Pace(*habits, fields.integer("lead", -100, 100), admitted, earlier, trial)


class _Decoder:
    """Checks stored rows as logging would have."""

    def __init__(self, form: Form) -> None:
        self._form, self._reader = form, Reader(form)

    def rows(self, side: str, described: Any) -> Rows:
        columns = ["y_pred", "w", "key"] if side == "predictions" else ["y_true"]
        fields = Fields(described, "id", "t", *columns, "details")
        ids = _decode_keys(fields["id"], "id")
        n, details = len(ids), fields["details"]
        times, values = fields.integers("t", n, NO_TIME, LAST_TIME), fields.floats(columns[0], n)
        require(side == "matched" or np.isfinite(values).all(), "pending values must be finite")
        if details is not None:
            require(
                isinstance(details, list) and len(details) == n, f"'details' must have {n} rows"
            )
            details = [None if each is None else self._details(side, each) for each in details]
        if side != "predictions":
            return Rows(ids, times, values, details=details)
        weights, keys = fields.floats("w", n), fields["key"]
        require(
            (np.isfinite(weights) & (weights >= 0)).all(), "'w' must be finite and not negative"
        )
        if keys is not None:
            require(self._form.grouped, "'key' must be null without groups")
            keys = _decode_keys(keys, "key")
            require(len(keys) == n, f"'key' must be a list of {n} keys")
            shared = {key: key for key in keys}
            fit_keys([key for key in shared if key is not None], self._form.key_names)
            keys = list(map(shared.__getitem__, keys))
        return Rows(ids, times, values, weights, keys, details)

    def ahead(self, row: Any) -> tuple[Any, ...]:
        id, time, y_true, guess = row
        (id,) = _decode_keys([id], "id")
        require(guess or y_true is not None, "a row of 'ahead' is empty")
        y_true = None if y_true is None else self._value(y_true, "y_true")
        return id, _time(time), y_true, None if guess is None else self._guess(guess)

    def _details(self, side: str, described: Any) -> Any:
        require(isinstance(described, list) and described, "'details' must hold lists, or nulls")
        if side == "labels":
            return self._value(described, "y_true")
        if side == "predictions":
            return tuple(map(self._guess, described))
        y_true, time, *guesses = described
        return self._value(y_true, "y_true"), _time(time), *map(self._guess, guesses)

    def _guess(self, described: Any) -> Guess:
        model, is_shadow, time, w, key, given = described
        model = None if model is None else events.as_model(model)
        values = {name: self._value(value, name) for name, value in given.items()}
        (key,) = _decode_keys([key], "key")
        y_pred, is_shadow = values.pop("y_pred", None), checked("shadow", is_shadow, bool)
        return Guess(y_pred, _time(time), as_weight(w), key, model, is_shadow, values or None)

    def _value(self, value: Any, name: str) -> Any:
        is_vector = isinstance(value, list)
        if is_vector and name not in self._form.vectors:  # for a view that has since been removed
            return tuple(map(float, value))
        return self._reader.value(np.array(value, float) if is_vector else value, name)


def _decode_keys(encoded: Any, name: str) -> list[Any]:
    require(isinstance(encoded, list), f"{name!r} must be a list")
    return [
        key if is_plain(key) else events.bounded_key(documents.decode(key, {}), name)
        for key in encoded
    ]
