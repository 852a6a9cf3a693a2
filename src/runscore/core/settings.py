"""An accumulator's settings: declared as class annotations, checked, and kept as a `Spec`."""

from __future__ import annotations

import inspect
import math
import typing
from dataclasses import KW_ONLY
from datetime import timedelta
from functools import cache
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Any, ClassVar, Literal, NamedTuple, Union, dataclass_transform

import numpy as np

from runscore.inputs.times import zone_name

KINDS: dict[str, Any] = {}
"""Every accumulator class that has been defined, by the name that stored state calls it."""

NAMING_SETTINGS = ("names", "models")
"""In a merge these must be equal, unless one side has none and takes the other's."""

_WORDS = {
    float: "a number",
    int: "a whole number",
    bool: "True or False",
    str: "a string",
    timedelta: "a timedelta",
    NoneType: "None",
}


class Spec(NamedTuple):
    """A class and its settings. Accumulators with equal specs can merge."""

    kind: Any
    settings: tuple[tuple[str, Any], ...]

    def get(self, name: str) -> Any:
        return dict(self.settings)[name]

    def having(self, **changes: Any) -> Spec:
        return Spec(self.kind, tuple((dict(self.settings) | changes).items()))

    def named_like(self, other: Spec) -> Spec:
        """With the other's names for the models, outputs and parts of keys that have none here."""
        theirs, changes = dict(other.settings), {}
        for name, own in self.settings:
            if isinstance(own, Spec):
                changes[name] = own.named_like(theirs[name])
            elif own is None and name in NAMING_SETTINGS:
                changes[name] = theirs[name]
        return self.having(**changes)

    def blank(self) -> Any:
        """An empty accumulator."""
        return self.kind.blank(self)

    def __repr__(self) -> str:
        return f"{self.kind.__name__}({', '.join(self.kind.show_settings(self))})"

    def difference(self, other: Spec) -> str | None:
        """The first thing that keeps two accumulators from merging."""
        if self.kind is not other.kind:
            names = kind_name(self.kind), kind_name(other.kind)
            redefined = " (the class was defined twice)" if names[0] == names[1] else ""
            return f"{names[0]} is not {names[1]}{redefined}"
        for (name, own), (_, theirs) in zip(self.settings, other.settings, strict=True):
            is_unnamed = is_builtin(self.kind) and name in NAMING_SETTINGS and None in (own, theirs)
            if own == theirs or is_unnamed or name in self.kind.lenient_settings:
                continue
            pairs = [(own, theirs)] if isinstance(own, Spec) else []
            if name == "members":
                own, theirs, members = (
                    list(dict(own)),
                    list(dict(theirs)),
                    zip(own, theirs, strict=False),
                )
                pairs = [(a, b) for (_, a), (_, b) in members if own == theirs]
            if not pairs:
                return f"{name} is {own!r} in one and {theirs!r} in the other"
            if found := next(filter(None, (a.difference(b) for a, b in pairs)), None):
                return found
        return None


def is_builtin(kind: type) -> bool:
    return kind.__module__.startswith("runscore.")


def kind_name(kind: type) -> str:
    return kind.__name__ if is_builtin(kind) else f"{kind.__module__}.{kind.__qualname__}"


@dataclass_transform(eq_default=False, frozen_default=True)
class Declared(type):
    """Turns a class's annotations into constructor arguments and read-only attributes."""

    _parameters: dict[str, inspect.Parameter]

    def __new__(mcs, name: str, bases: tuple[type, ...], namespace: dict[str, Any]) -> Declared:
        if namespace.get("__module__", "").startswith("runscore."):
            namespace.setdefault("__slots__", ())  # methods are found faster without a __dict__
        cls = super().__new__(mcs, name, bases, namespace)
        cls._parameters = dict(getattr(cls, "_parameters", {}))
        for field in cls._parameters.keys() & namespace.keys():  # an inherited setting's default
            cls._parameters[field] = cls._parameters[field].replace(default=namespace[field])
            setattr(cls, field, _setting(field))
        kind: Any = inspect.Parameter.POSITIONAL_OR_KEYWORD
        for field, annotation in inspect.get_annotations(cls).items():
            if annotation in (KW_ONLY, "KW_ONLY"):
                kind = inspect.Parameter.KEYWORD_ONLY
            elif ClassVar.__name__ not in str(annotation) and not field.startswith("_"):  # type: ignore[attr-defined]
                if field == "blueprint":
                    raise TypeError("'blueprint' cannot name a setting")
                default = namespace.get(field, inspect.Parameter.empty)
                cls._parameters[field] = inspect.Parameter(
                    field, kind, default=default, annotation=annotation
                )
                setattr(cls, field, _setting(field))
        KINDS[kind_name(cls)] = cls
        return cls

    @property
    def __signature__(cls) -> inspect.Signature | None:
        # None lets `inspect` read a hand-written __init__.
        return None if inspect.isfunction(cls.__init__) else signature_of(cls)  # type: ignore[misc]


def _setting(name: str) -> property:
    def read(self: Any) -> Any:
        value = self._spec.get(name)
        return value.blank() if isinstance(value, Spec) else value

    return property(read)


@cache
def signature_of(kind: Declared) -> inspect.Signature:
    return inspect.Signature(sorted(vars(kind)["_parameters"].values(), key=lambda each: each.kind))


@cache
def _hints(kind: Declared) -> dict[str, Any]:
    return typing.get_type_hints(kind)


def bind(kind: Declared, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Every setting of a constructor call, checked against its annotation."""
    try:
        bound = signature_of(kind).bind(*args, **kwargs)
    except TypeError as error:
        raise TypeError(f"{kind.__name__}(): {error}") from None
    bound.apply_defaults()
    return {
        name: checked(name, value, _hints(kind)[name]) for name, value in bound.arguments.items()
    }


def checked(name: str, value: Any, hint: Any) -> Any:
    """The value in a plain, hashable type, if it fits the annotation."""
    origin, options = typing.get_origin(hint), typing.get_args(hint)
    if isinstance(origin or hint, Declared) and not isinstance(value, type | (origin or hint)):
        raise TypeError(f"{name} must be one of runscore's, such as MAE(), not {type(value)}")
    value = _plain(name, value)
    for option in options if origin in (Union, UnionType) else (hint,):
        if typing.get_origin(option) is Literal:
            if isinstance(value, str | int) and value in typing.get_args(option):
                return value
        elif option is float and type(value) in (int, float):
            return float(value)
        elif option is Any or _is_a(value, typing.get_origin(option) or option):
            return value
    wrong = ValueError if isinstance(value, str) and "Literal" in str(hint) else TypeError
    raise wrong(f"{name} must be {_describe(hint)}, not {value!r:.80}")


def _is_a(value: object, kind: Any) -> bool:
    if isinstance(value, Spec):
        return bool(issubclass(value.kind, kind))
    return isinstance(value, kind) and not (kind is int and isinstance(value, bool))


def _describe(hint: Any) -> str:
    origin, options = typing.get_origin(hint), typing.get_args(hint)
    if origin in (Union, UnionType, Literal):
        return " or ".join(map(repr if origin is Literal else _describe, options))
    return _WORDS.get(hint) or f"of type {(origin or hint).__name__}"


def _plain(name: str, value: Any) -> Any:
    if isinstance(type(value), Declared):
        return template_spec(value)
    if isinstance(value, Declared):
        raise TypeError(f"{name} must be an instance, such as {value.__name__}(), not the class")
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, np.timedelta64):
        if np.datetime_data(value.dtype)[0] in ("Y", "M", "generic"):
            raise ValueError(f"{name} must be a duration of a fixed length, not {value!r}")
        value = value.astype("m8[us]").item()
    if isinstance(value, timedelta):
        return timedelta(value.days, value.seconds, value.microseconds)
    if isinstance(value, Integral) and abs(int(value)) < 2**1023:
        return int(value)
    if isinstance(value, Real) and not isinstance(value, Integral):
        if math.isnan(value):
            raise ValueError(f"{name} must not be NaN")
        return float(value)
    if isinstance(value, list | tuple | np.ndarray):
        return tuple(_plain(name, item) for item in value)
    if value is None or isinstance(value, str):
        return value
    if zone := zone_name(value):
        return zone
    raise TypeError(f"{name} cannot be {value!r:.80}: settings are numbers, strings and the like")


def template_spec(template: Any) -> Spec:
    if template.count or template.skipped:
        raise ValueError(
            f"{template.blueprint.spec} is only a template, so it must be empty, "
            "but it has taken rows"
        )
    spec: Spec = template.blueprint.spec
    return spec
