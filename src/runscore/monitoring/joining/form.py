"""What a monitor's predictions must hold, which follows from the schemas of its views."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import UTC
from typing import Any

from runscore.core.schema import Schema, Value
from runscore.inputs.keys import fit_keys

MODEL = "model"
"""The part of a key that is filled in."""
RESERVED = {"id", "t", "key", "w", "model", "shadow"}


def argument(value: Value) -> str:
    """Its name in a prediction that brings all of a view's models at once."""
    return value.name if value.model else value.input


def is_by_model(schema: Schema) -> bool:
    return MODEL in (schema.key_names or ())


class Form:
    def __init__(self, schemas: Iterable[Schema]) -> None:
        self.schemas = schemas = list(schemas)
        self.per_output, self.skips = schemas[0].per_output, any(each.skips for each in schemas)
        if any(each.per_output != self.per_output for each in schemas):
            raise ValueError("either all of a monitor's views have several outputs, or none")
        if any(each.compares and is_by_model(each) for each in schemas):
            raise ValueError(f"a view that compares models cannot also be grouped by {MODEL!r}")
        values = [value for each in schemas for value in each.values]
        self.names = [*dict.fromkeys(argument(value) for value in values if value.name != "y_true")]
        if taken := RESERVED.intersection(self.names):
            raise ValueError(f"a monitor's input cannot be called {taken.pop()!r}")
        names = {name: each for each in values for name in (each.name, argument(each))}
        self.vectors = {
            name for name, each in names.items() if self.per_output or each.width is not None
        }
        """The values that may have several numbers."""
        self.outputs = {name for name in self.vectors if names[name].input in ("y_true", "y_pred")}
        self.grouped = any(each.grouped for each in schemas)
        parts = (name for each in schemas for name in each.key_names or ())
        self.key_names = tuple(dict.fromkeys(parts)) or None
        self.has_model_part = MODEL in (self.key_names or ())
        self.zone = next((each.date_zone for each in schemas if each.date_zone is not UTC), UTC)
        self._needs: dict[tuple[str | None, bool], list[str]] = {}
        has_inputs = any(each.inputs != ("y_true", "y_pred") for each in schemas)
        self.takes_plain = not (self.per_output or has_inputs) and self.needs() == ["y_pred"]
        """Whether one number is all that any prediction needs."""

    def needs(self, model: str | None = None, is_shadow: bool = False) -> list[str]:
        """The values without which a view would have to refuse the prediction."""
        model = model if model is None or any(model in each.models for each in self.schemas) else ""
        if (model, is_shadow) not in self._needs:
            takers = [
                each
                for each in self.schemas
                if (model in each.models if each.compares else is_by_model(each) or not is_shadow)
            ]
            names = [name for each in takers for name in each.inputs]
            if model is None and not takers:
                names = [argument(value) for value in self.schemas[0].values]
            self._needs[model, is_shadow] = [n for n in dict.fromkeys(names) if n != "y_true"]
        return self._needs[model, is_shadow]

    def sort_out(
        self, y_pred: Any, inputs: dict[str, Any] | None, model: str | None, is_shadow: bool
    ) -> dict[str, Any]:
        """A prediction's values by name. A dict has one for each model of a view."""
        given = {"y_pred": y_pred, **(inputs or {})}
        given = {name: value for name, value in given.items() if value is not None}
        faults = [f"takes no {name:.80}=" for name in given if name not in self.names]
        for name, whole in list(given.items()):
            if type(whole) is dict and model is None:
                given |= self._spread(name, whole)
        faults += [f"needs {name}" for name in self.needs(model, is_shadow) if name not in given]
        if faults:
            raise ValueError(f"a prediction {faults[0]}: its values are {', '.join(self.names)}")
        return given

    def _spread(self, name: str, by_model: dict[str, Any]) -> dict[str, Any]:
        """Under the input's own name goes the first model's, for the views of one model."""
        parts: dict[str, Any] = {}
        for schema in self.schemas:
            for value in schema.values if schema.compares else ():
                if value.input == name and value.model is not None:
                    parts[value.name] = by_model.get(schema.models[value.model])
                    parts.setdefault(name, parts[value.name])
        return parts

    def whole_key(self, key: Any, model: str | None) -> Any:
        """The key with a part for each name that any view has."""
        names = self.key_names or ()
        parts = key if isinstance(key, tuple) else (key,)
        if self.has_model_part and (model is not None or len(parts) < len(names)):
            others = [name for name in names if name != MODEL]
            fit_keys([key] if others else [], tuple(others))
            named = dict(zip(others, parts, strict=False)) | {MODEL: model}
            key = tuple(named[name] for name in names)
        return fit_keys([key], self.key_names)[0]
