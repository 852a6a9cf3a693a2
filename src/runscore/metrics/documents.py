"""An accumulator as a document of plain values and arrays: the content of JSON and of pickles."""

from __future__ import annotations

import math
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from typing import Any

import numpy as np

from runscore.inputs.keys import as_key
from runscore.inputs.times import microseconds
from runscore.metrics.blueprint import MOST_OUTPUTS
from runscore.metrics.intake import fit_keys
from runscore.metrics.settings import KINDS, Spec, is_builtin, kind_name
from runscore.statistics.fields import Fields, StateError, require

FORMAT = "runscore"
VERSION = 1
DEEPEST = 16  # levels of settings; the deepest nesting of wrappers around a suite has 8
_PLAIN = {str, int, bool, type(None)}
_latest: list[tuple[Any, Any]] = []
_FIELDS = "format", "version", "accumulator", "outputs", "skipped", "keys", "state"


def describe(accumulator: Any) -> dict[str, Any]:
    frozen = accumulator.copy()
    store, keys = frozen._store, frozen._keys and frozen._keys.labels
    return {
        "format": FORMAT,
        "version": VERSION,
        "accumulator": encode(frozen._spec),
        "outputs": store.layout.lanes >> frozen._blueprint.compares,
        "skipped": frozen.skipped,
        "keys": keys if keys is None or _all_plain(keys) else list(map(encode, keys)),
        "state": store.dump(np.arange(1 if keys is None else len(keys))),
    }


def restore(document: Any, own_kinds: Any = None) -> Any:
    """The accumulator that a document describes. Pickles name this function: it must stay put.

    Classes are looked up among those already defined, so nothing is imported or evaluated.
    """
    require_format(document)
    fields = Fields(document, *_FIELDS)
    kinds = KINDS | own_kinds if own_kinds else KINDS
    try:
        accumulator = _blank(fields["accumulator"], kinds)
        blueprint = accumulator._blueprint
        outputs = fields.integer(
            "outputs", *((0, MOST_OUTPUTS) if blueprint.per_output else (1, 1))
        )
        keys = _decode_keys(fields["keys"], blueprint)
        accumulator._restore(blueprint.layout(outputs), keys, fields["state"])
    except StateError:
        raise
    except (TypeError, ValueError, OverflowError) as error:
        raise StateError(f"the state is inconsistent: {error}") from None
    require(outputs or not accumulator.count, "there are rows, but no outputs")
    accumulator._skipped = fields.integer("skipped")
    return accumulator


def _blank(encoded: Any, kinds: dict[str, Any]) -> Any:
    """An empty accumulator. Shards come by the thousand with the same settings: read those once."""
    for seen, template in _latest:
        if encoded == seen:
            return template.fresh()
    accumulator = decode(encoded, kinds)
    require(hasattr(accumulator, "_blueprint"), "'accumulator' must have a kind and settings")
    if not own_kinds(accumulator._spec):  # a user's class may be defined anew
        _latest[:] = [(encode(accumulator._spec), accumulator.fresh())]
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


def _decode_keys(encoded: Any, blueprint: Any) -> list[Any] | None:
    if not blueprint.grouped:
        require(encoded is None, "'keys' must be null without groups")
        return None
    require(isinstance(encoded, list), "'keys' must be a list")
    keys = encoded if _all_plain(encoded) else [as_key(decode(key, {})) for key in encoded]
    keys = fit_keys(keys, blueprint.key_names) if blueprint.key_names else keys
    require(len(set(keys)) == len(keys), "a key comes twice")
    return list(keys)


def own_kinds(spec: Spec) -> dict[str, type]:
    """The users' own classes in a spec, which a pickle has to bring along.

    Their names go with them, since a local class that cloudpickle rebuilds has another.
    """
    return {kind_name(kind): kind for kind in _kinds_in(spec) if not is_builtin(kind)}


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
            return kinds[kind]._from_settings(decoded)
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
