"""An accumulator as a document of plain values and arrays: the content of JSON and of pickles."""

from __future__ import annotations

import math
from collections.abc import Iterator
from copy import deepcopy
from datetime import date, datetime, timedelta
from functools import lru_cache
from typing import Any

from runscore.core.engine import state_of
from runscore.core.schema import MOST_OUTPUTS, Schema
from runscore.core.settings import KINDS, Spec, is_builtin, kind_name
from runscore.core.upgrades import upgrade
from runscore.inputs.keys import Orders, as_key, fit_keys
from runscore.inputs.times import microseconds
from runscore.stores.fields import Fields, StateError, require

FORMAT = "runscore"
VERSION = 2
DEEPEST = 16  # levels of settings; the deepest nesting of wrappers around a suite has 8
_PLAIN = {str, int, bool, type(None)}
_latest: list[tuple[Any, Any]] = []
_FIELDS = (
    "format",
    "version",
    "accumulator",
    "outputs",
    "skipped",
    "unpredicted",
    "saves",
    "keys",
    "orders",
    "state",
)


def describe(accumulator: Any) -> dict[str, Any]:
    state = state_of(accumulator.copy())
    keys = None if state.groups is None else state.groups.keys
    return {
        "format": FORMAT,
        "version": VERSION,
        "accumulator": _settings_of(accumulator.blueprint),
        "outputs": state.store.scratch.kernel.outputs,
        "skipped": state.skipped,
        **({"unpredicted": state.unpredicted} if state.unpredicted else {}),
        "saves": sorted(state.saves or ()),
        "keys": keys if keys is None or _all_plain(keys) else list(map(encode, keys)),
        "orders": list(map(encode, state.orders)),
        "state": state.store.dump(list(range(1 if keys is None else len(keys)))),
    }


@lru_cache(maxsize=64)
def _settings_of(blueprint: Any) -> Any:
    return encode(blueprint.spec)


def restore(document: Any, own_kinds: Any = None) -> Any:
    """The accumulator that a document describes. Pickles name this function: it must stay put.

    Classes are looked up among those already defined, so nothing is imported or evaluated.
    """
    require_format(document)
    kinds = KINDS | own_kinds if own_kinds else KINDS
    try:
        fields = Fields({"unpredicted": 0} | upgrade(document), *_FIELDS)
        accumulator = _blank(fields["accumulator"], kinds)
        blueprint, state = accumulator.blueprint, state_of(accumulator)
        schema = blueprint.schema
        outputs = fields.integer("outputs", *((0, MOST_OUTPUTS) if schema.per_output else (1, 1)))
        state.load(blueprint.kernel(outputs), _decode_keys(fields["keys"], schema), fields["state"])
        if (saves := fields["saves"]) != []:
            state.saves = _decode_saves(saves)
        if (orders := fields["orders"]) != []:
            state.orders = _decode_orders(orders)
    except StateError:
        raise
    except (TypeError, ValueError, OverflowError) as error:
        raise StateError(f"the state is inconsistent: {error}") from None
    require(outputs or not accumulator.count, "there are rows, but no outputs")
    require(schema.grouped or not state.orders, "'orders' must be empty without groups")
    state.skipped, state.unpredicted = fields.integer("skipped"), fields.integer("unpredicted")
    return accumulator


def _decode_saves(saves: Any) -> set[str]:
    require(isinstance(saves, list) and set(map(type, saves)) <= {str}, "'saves' must list text")
    return set(saves)


def _decode_orders(orders: Any) -> Orders:
    is_listed = isinstance(orders, list) and all(isinstance(each, list | None) for each in orders)
    require(is_listed, "'orders' must hold lists of keys, or nulls")
    return tuple(
        (order and tuple(as_key(decode(key, {})) for key in order)) or None for order in orders
    )


def _blank(encoded: Any, kinds: dict[str, Any]) -> Any:
    """An empty accumulator. Shards come by the thousand with the same settings: read those once."""
    for seen, template in _latest:
        if encoded == seen:
            return template.fresh()
    accumulator = decode(encoded, kinds)
    require(hasattr(accumulator, "blueprint"), "'accumulator' must have a kind and settings")
    if not own_kinds(accumulator.blueprint):  # a user's class may be defined anew
        _latest[:] = [(deepcopy(encoded), accumulator.fresh())]
    return accumulator


def require_format(document: Any) -> None:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise StateError('this is not runscore state: it has no "format": "runscore"')
    version = document.get("version")
    require(type(version) is int and version >= 1, "'version' must be a whole number from 1 up")
    if document["version"] > VERSION:
        raise StateError(
            f"the state has format version {version}, newer than the {VERSION} "
            "that this release reads: upgrade runscore"
        )


def _all_plain(keys: list[Any]) -> bool:
    return set(map(type, keys)) <= _PLAIN


def _decode_keys(encoded: Any, schema: Schema) -> list[Any] | None:
    if not schema.grouped:
        require(encoded is None, "'keys' must be null without groups")
        return None
    require(isinstance(encoded, list), "'keys' must be a list")
    keys = encoded if _all_plain(encoded) else [as_key(decode(key, {})) for key in encoded]
    keys = fit_keys(keys, schema.key_names)
    require(len(set(keys)) == len(keys), "a key comes twice")
    return list(keys)


@lru_cache(maxsize=64)
def own_kinds(blueprint: Any) -> dict[str, type]:
    """The users' own classes in a blueprint, which a pickle has to bring along.

    Their names go with them, since a local class that cloudpickle rebuilds has another.
    """
    return {kind_name(kind): kind for kind in _kinds_in(blueprint.spec) if not is_builtin(kind)}


def _kinds_in(value: Any) -> Iterator[type]:
    if isinstance(value, Spec):
        yield value.kind
    if isinstance(value, tuple):
        for part in value:
            yield from _kinds_in(part)


def encode(value: Any) -> Any:
    """A setting or a key in JSON's types."""
    if type(value) in _PLAIN:
        return value
    match value:
        case Spec(kind, settings):
            return {
                "kind": kind_name(kind),
                "settings": {name: encode(each) for name, each in settings},
            }
        case tuple():
            return list(map(encode, value))
        case datetime():
            return {"datetime": value.isoformat()}
        case date():
            return {"date": value.isoformat()}
        case timedelta():
            return {"microseconds": microseconds(value)}
        case float() if not math.isfinite(value):
            return {"float": str(value)}
    return value


def decode(value: Any, kinds: dict[str, Any], depth: int = 0) -> Any:
    """The reverse of `encode`, with an empty accumulator for each spec."""
    if type(value) in _PLAIN:
        return value
    if depth > DEEPEST:
        raise StateError(f"the state is nested too deeply: settings have at most {DEEPEST} levels")
    match value:
        case list():
            return tuple(decode(each, kinds, depth + 1) for each in value)
        case {"kind": str(kind), "settings": dict(settings)}:
            if kind not in kinds:
                advice = "import the module that defines it" if "." in kind else "upgrade runscore"
                raise StateError(f"the state holds the unknown kind {kind!r:.200}: {advice}")
            decoded = {name: decode(each, kinds, depth + 1) for name, each in settings.items()}
            return kinds[kind].from_settings(decoded)
        case {"datetime": str(text)}:
            return datetime.fromisoformat(text)
        case {"date": str(text)}:
            return date.fromisoformat(text)
        case {"microseconds": int(length)}:
            return timedelta(microseconds=length)
        case {"float": "inf" | "-inf" as text}:
            return float(text)
        case dict():
            require(False, f"cannot read a value with the fields {list(value)!s:.200}")
    return value
