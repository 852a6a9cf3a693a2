"""Decodes lines of JSON by the rules of `score`.

msgspec reads the lines whose fields and notations are known. Any other goes to the standard
library and to the code of `sources`, and teaches the decoder its fields.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from itertools import chain
from operator import attrgetter
from typing import Any

from runscore.inputs.clock import END_SECOND, INVALID
from runscore.inputs.times import as_times
from runscore.monitoring.joining import decoded
from runscore.monitoring.joining.events import as_nanoseconds
from runscore.monitoring.joining.form import MODEL, Form
from runscore.monitoring.service.lines import LONGEST_LINE, TOO_LONG
from runscore.sources.columns import plain
from runscore.sources.notation import PLAIN, BadCell
from runscore.sources.times import SMALLEST_SECONDS, times
from runscore.support.extras import require_extra

MOST_UNUSED = 500  # fields that are learnt only to be passed over
_ROLES = ("id", "t", "w", "y_true", "y_pred")
_OWN = {
    "key": Any,
    "model": str | None,
    "shadow": bool | None,
    "t_ns": int | None,
    "refused": str | None,
}
_NUMBER = float | bool | None
_VECTOR = float | bool | list[float | list[float | None] | None] | None


@dataclass(frozen=True)
class Naming:
    """The fields of a line. By default they have the names of `log_prediction`'s arguments."""

    named: Mapping[str, str] = field(default_factory=dict)
    """For some of id, t, w, y_true and a prediction's values: the field, which must turn up."""
    by: tuple[str, ...] = ()
    time_format: str | None = None
    spread: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """For a vector that has a field for each of its numbers: those fields."""

    def fields_of(self, role: str) -> tuple[str, ...]:
        return self.spread.get(role) or (self.named.get(role, role),)

    @property
    def required(self) -> list[str]:
        return [*self.named.values(), *chain.from_iterable(self.spread.values())]


class Decoder:
    def __init__(self, naming: Naming, form: Form) -> None:
        self._msgspec, self._naming, self._zone = (
            require_extra("msgspec", "watch"),
            naming,
            form.zone,
        )
        roles = ["id", "t", "w", "y_true", *sorted(form.names, key="y_pred".__ne__)]
        self.fields = {role: ",".join(naming.fields_of(role)) for role in roles}
        """All that decides how a line is read."""
        self.fields["the format of times"] = naming.time_format or "the default"
        self._attributes: dict[str, str] = {}  # of a decoded line, by the field's given name
        filled = {role: self._assign(role) for role in roles}
        values = {name: filled[name] for name in form.names}
        self._by_model = {
            value.input: values[value.input][0]
            for schema in form.schemas
            for value in schema.values
            if schema.compares and value.model == 0
        }
        self._has_had_dicts = False
        for own in _OWN:
            self._attributes.setdefault(own, own)
        for place, name in enumerate(naming.by):
            self._attributes.setdefault(name, f"by_{place}")
        self._numbers = {
            attribute: _VECTOR if role in form.vectors and role not in naming.spread else _NUMBER
            for role in ("w", "y_true", *values)
            for attribute in filled[role]
        }
        self._types: dict[str, Any] = dict.fromkeys([*self._attributes.values(), "y_pred"], Any)
        self._types |= _OWN | self._numbers
        loose = {
            "id",
            "y_true",
            *values,
            *naming.required,
            *naming.by,
        } & self._attributes.keys()
        self._loose = {plain(name): self._attributes[name] for name in loose}
        self._spellings: dict[str, str] = {}  # by attribute, as last seen
        self._unused: dict[str, None] = {}
        self._reads_seconds = False
        parts = [self._attributes[name] for name in naming.by if name != MODEL] or ["key"]
        self.reader = decoded.LineReader(parts if naming.by else [], _tidy)
        self._values = values
        self._compile()
        if naming.time_format:  # a bad one is refused at the start
            times(["0"], naming.time_format, self._zone)

    def _assign(self, role: str) -> list[str]:
        """The attributes that hold a role's fields. Inputs may share one, as with a median."""
        attributes = []
        for name in self._naming.fields_of(role):
            own = role if role in _ROLES else f"value_{len(self._attributes)}"
            taken = self._attributes.setdefault(name, own)
            if taken != own and (role in _ROLES or taken in ("id", "t", "y_true")):
                raise ValueError(f"the field {name!r} cannot be both {taken} and {role}")
            attributes.append(taken)
        return attributes

    def _compile(self) -> None:
        names = {each: self._spellings.get(each, f"{each}, unseen") for each in self._types}
        unused = {f"unused_{i}": name for i, name in enumerate(self._unused)}
        fields = [(each, kind, None) for each, kind in self._types.items()]
        fields += [(each, self._msgspec.Raw, None) for each in unused]
        self._line = self._msgspec.defstruct(
            "Line", fields, rename=names | unused, gc=False, forbid_unknown_fields=True
        )
        self._quick = self._msgspec.json.Decoder(self._line, strict=False)  # decimals come quoted
        self._choose_inputs()

    def _choose_inputs(self) -> None:
        """Most streams have `y_pred` alone, even where a view could take more."""
        others = {each for name, own in self._values.items() if name != "y_pred" for each in own}
        is_plain = self._values.get("y_pred") == ["y_pred"] and others.isdisjoint(self._spellings)
        if self._has_had_dicts or not is_plain:
            self.reader.inputs_of = _inputs_reader(self._values)

    def decode(self, text: bytes) -> list[Any]:
        """A decoded line for each line of the text, or None for a blank one."""
        if len(text) <= LONGEST_LINE:
            try:
                lines: list[Any] = self._quick.decode_lines(text)
                if len(lines) == decoded.count_lines(text):
                    return self._with_times(lines)
            except (ValueError, RecursionError):
                pass
        return self.decode_each(text.split(b"\n")[:-1])

    def decode_each(self, texts: list[bytes]) -> list[Any]:
        try:
            if max(map(len, texts), default=0) <= LONGEST_LINE:
                return self._with_times(list(map(self._quick.decode, texts)))
        except (ValueError, RecursionError):
            pass
        lines = list(map(self._decode_one, texts))
        self._with_times([line for line in lines if line is not None])
        return lines

    def _decode_one(self, text: bytes) -> Any:
        if len(text) > LONGEST_LINE:
            return self._line(refused=TOO_LONG)
        try:
            return self._quick.decode(text) if text.strip() else None
        except (ValueError, RecursionError):
            pass
        try:
            record = json.loads(text.decode("utf-8-sig"))
            if not isinstance(record, dict):
                raise ValueError("it is not an object")
            return self._from_record(record)
        except RecursionError:
            return self._line(refused="it is nested too deeply")
        except ValueError as error:
            reason = f"it is not JSON ({error.msg})" if hasattr(error, "msg") else error
            return self._line(refused=f"{reason}: {text[:80].decode(errors='replace').strip()}")

    def _from_record(self, record: dict[str, Any]) -> Any:
        # As a client sends all the models at once: under the input's name, whatever the fields'.
        dicts = {
            attribute: record.pop(name)
            for name, attribute in self._by_model.items()
            if type(record.get(name)) is dict
        }
        if dicts and not self._has_had_dicts:
            self._has_had_dicts = True
            self._choose_inputs()
        spellings = {
            self._loose[plain(name)]: name for name in record if plain(name) in self._loose
        }
        spellings |= {self._attributes[name]: name for name in record if name in self._attributes}
        unused = [name for name in record if name not in self._unused and self._is_unused(name)]
        unused = unused[: MOST_UNUSED - len(self._unused)]
        if unused or not spellings.keys() <= self._spellings.keys():
            self._spellings |= spellings
            self._unused |= dict.fromkeys(unused)
            self._compile()
        values = {attribute: record[name] for attribute, name in spellings.items()}
        for attribute in self._numbers.keys() & values.keys():
            if isinstance(values[attribute], str):
                values[attribute] = _number(values[attribute], spellings[attribute])
        if type(values.get("model")) in (int, float):
            values["model"] = str(values["model"])
        for own in ("shadow", "t_ns"):
            self._msgspec.convert(values.get(own), _OWN[own])
        return self._line(**values | dicts)

    def _is_unused(self, name: str) -> bool:
        is_nameable = name.isprintable() and not set(name) & set('"\\') and "unseen" not in name
        return is_nameable and name not in self._attributes and plain(name) not in self._loose

    def _with_times(self, lines: list[Any]) -> list[Any]:
        """Leave each line's time in `t_ns`, or in `t` if it is plainly seconds."""
        if "t_ns" in self._spellings:
            decoded.check_nanoseconds(lines)
        if "t" in self._spellings:
            smallest = SMALLEST_SECONDS if self._reads_seconds else END_SECOND
            is_iso = self._naming.time_format is None
            if unusual := decoded.read_usual_times(lines, smallest, is_iso):
                self._read_times(unusual)
        return lines

    def _read_times(self, lines: list[Any]) -> None:
        column, time_format = [line.t for line in lines], self._naming.time_format
        try:
            moments = as_times(times(column, time_format, self._zone), self._zone).tolist()
        except (ValueError, TypeError) as error:
            if len(lines) > 1:
                self._read_times(lines[: len(lines) // 2])
                self._read_times(lines[len(lines) // 2 :])
                return
            reason = error.reason if isinstance(error, BadCell) else "which is no time"
            for attribute in self._numbers:
                setattr(lines[0], attribute, None)
            lines[0].t, lines[0].refused = None, f"t is {column[0]!r:.80}, {reason}"
            return
        for line, moment in zip(lines, moments, strict=True):
            is_seconds = (
                type(line.t) in (int, float) and moment == as_nanoseconds(line.t) != INVALID
            )
            self._reads_seconds |= is_seconds and time_format in (None, "s")
            line.t, line.t_ns = None, moment

    def missing(self) -> list[str]:
        """The fields that were named, but that no line has had."""
        seen, by = self._spellings, [name for name in self._naming.by if name != MODEL]
        names = [*self._naming.required, *(() if "key" in seen else by)]
        if self._has_had_dicts:
            names = [name for name in names if self._attributes[name] not in self._numbers]
        if seen.keys() <= {"id", "t", "t_ns", "y_true"}:  # labels alone have no other fields
            names = [name for name in names if self._attributes[name] in ("id", "t")]
        absent = [name for name in names if self._attributes[name] not in seen]
        return absent if seen else []

    def seen(self) -> list[str]:
        return [*self._spellings.values(), *self._unused]


def _inputs_reader(attributes: dict[str, list[str]]) -> Callable[[Any], tuple[Any, Any]]:
    readers = {
        name: _vector_reader(own) if len(own) > 1 else attrgetter(*own)
        for name, own in attributes.items()
    }

    def inputs_of(line: Any) -> tuple[Any, Any]:
        given = {name: read(line) for name, read in readers.items()}
        given = {name: value for name, value in given.items() if value is not None}
        return given.pop("y_pred", None), given or None

    return inputs_of


def _vector_reader(attributes: list[str]) -> Callable[[Any], Any]:
    read = attrgetter(*attributes)

    def vector_of(line: Any) -> Any:
        parts = read(line)
        if type(parts[0]) is dict:  # by model
            return parts[0]
        return None if parts.count(None) == len(parts) else list(parts)

    return vector_of


def _tidy(key: str) -> Any:
    return import_module("runscore.sources.cells").labels([key])[0]


def _number(text: str, name: str) -> Any:
    try:
        number = import_module("runscore.sources.cells").numbers([text], PLAIN)[0].as_py()
    except BadCell:
        raise ValueError(f"{name} is {text!r:.80}, which is not a plain number") from None
    if number is None and text.strip():
        raise ValueError(f"{name} is {text!r:.80}, which is not a number")
    return float("nan") if number is None else number
