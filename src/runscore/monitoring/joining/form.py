"""What a monitor's predictions must hold, which follows from the schemas of its views."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import UTC
from typing import Any

from runscore.core.schema import Schema, Value
from runscore.inputs.alignment import columns_in, require_in_place
from runscore.inputs.keys import fit_keys

MODEL = "model"
"""The part of a key that is filled in."""
RESERVED = {"id", "t", "key", "w", "model", "shadow"}


def argument(value: Value) -> str:
    """Its name in a prediction that brings all of a view's models at once."""
    return value.name if value.model else value.input


def is_by_model(schema: Schema) -> bool:
    return MODEL in (schema.key_names or ())


def _shared(what: str, settings: list[tuple[Any, ...]]) -> tuple[Any, ...]:
    """A setting that says what a row's numbers are, of those views that have it."""
    found = list(dict.fromkeys(filter(None, settings)))
    if len(found) > 1:
        raise ValueError(
            f"a monitor's views take the same rows, so all need the same {what}, "
            f"not {found[0]!r:.200} and {found[1]!r:.200}"
        )
    return found[0] if found else ()


class Form:
    def __init__(self, schemas: Iterable[Schema]) -> None:
        self.schemas = schemas = list(schemas)
        self.per_output, self.skips = schemas[0].per_output, any(each.skips for each in schemas)
        if any(each.per_output != self.per_output for each in schemas):
            raise ValueError("either all of a monitor's views have several outputs, or none")
        if any(each.compares and is_by_model(each) for each in schemas):
            raise ValueError(f"a view that compares models cannot also be grouped by {MODEL!r}")
        self.levels = _shared("levels of quantiles", [each.levels for each in schemas])
        self._columns = _shared("names of outputs", [each.output_names for each in schemas])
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
        self._owners = {
            name: (each, value)
            for each in sorted(schemas, key=lambda each: not each.compares)[::-1]
            for value in each.values
            for name in (value.name, argument(value))
        }
        """What each name stands for in the first view that compares models, or else in any."""
        self.grouped = any(each.grouped for each in schemas)
        parts = (name for each in schemas for name in each.key_names or ())
        self.key_names = tuple(dict.fromkeys(parts)) or None
        self.has_model_part = MODEL in (self.key_names or ())
        self.zone = next((each.date_zone for each in schemas if each.date_zone is not UTC), UTC)
        self._needs: dict[tuple[str | None, bool], list[str]] = {}
        has_inputs = any(each.inputs != ("y_true", "y_pred") for each in schemas)
        self.is_scalar = not (self.per_output or has_inputs)
        """Whether one number is all that a model predicts."""
        self.takes_plain = self.is_scalar and self.needs() == ["y_pred"]
        """Whether that also goes for a prediction without a model's name."""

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

    def require_in_place(self, name: str, given: Any, is_row: bool) -> None:
        """As for `update`. Outputs without names keep the order of the first table."""
        for part in given.values() if type(given) is dict else [given]:
            if name in self.vectors and (columns := columns_in(part, is_row)):
                schema, value = self._owners[name]
                schema.require_in_place(value, columns)
                if value.width is None:
                    require_in_place(name, columns, "outputs", self._columns)
                if name in self.outputs:
                    self._columns = self._columns or tuple(columns)

    def models_by_argument(self) -> dict[str, str]:
        """Whose values a prediction of all the models holds under each name."""
        return {
            name: schema.models[value.model]
            for name, (schema, value) in self._owners.items()
            if schema.has_names and value.model is not None
        }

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
        if len({each.models for each in self.schemas if each.is_pair}) > 1:
            raise ValueError("the views compare different pairs, so log each model with model=")
        parts: dict[str, Any] = {}
        for schema in self.schemas:
            for value in schema.values if schema.compares else ():
                if value.input == name and value.model is not None:
                    parts[value.name] = by_model.get(schema.models[value.model])
                    parts.setdefault(name, parts[value.name])
        return parts

    def each_model(self, guess: Any, values: Iterable[Value]) -> list[tuple[Any, dict[str, Any]]]:
        """Each model's key and values, if the prediction brings several models at once."""
        given = {"y_pred": guess.y_pred, **guess.inputs}
        by_model: dict[str, dict[str, Any]] = {}
        for name, (schema, value) in self._owners.items():
            if schema.compares and value.model is not None and given.get(name) is not None:
                by_model.setdefault(schema.models[value.model], {})[value.input] = given[name]
        place, key = (self.key_names or ()).index(MODEL), guess.key
        return [
            (
                (*key[:place], model, *key[place + 1 :]) if type(key) is tuple else model,
                {value.name: (given | own).get(value.input) for value in values},
            )
            for model, own in by_model.items()
            if len(by_model) > 1
        ]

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
