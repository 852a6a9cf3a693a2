"""The columns that a job names, and how they are found among those that a source has."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any
from unicodedata import normalize

from runscore.core.blueprint import Blueprint
from runscore.core.schema import Schema, Value
from runscore.inputs.alignment import is_misplaced

MOST_LISTED = 50
MODEL = "{model}"
_HISTORY_ADVICE = ". To work that scale out, give the training rows as history= (--history)"
LABEL_ROLES = ("key", "block", "series", "as_of", "on", "features")


@dataclass(frozen=True)
class Columns:
    """Column names by the argument of `update` that they fill."""

    roles: dict[str, tuple[Any, ...]]
    optional: frozenset[Any] = frozenset()
    """The names that a source may lack."""

    @classmethod
    def named(cls, blueprint: Blueprint, **given: Any) -> Columns:
        """Check the names against what the accumulator takes, before anything is read.

        An input that is not given is looked for under its own name, and a leaderboard's
        predictions under the models' names. In a model's input, `{model}` stands for its name.
        """
        given = {role: names for role, names in given.items() if names_in(names)}
        # Only text is safe to remember by equality, since the names 1, 1.0 and True are equal.
        if all(type(names) is str or _are_texts(names) for names in given.values()):
            return _remembered(blueprint, *((role, names_in(given[role])) for role in given))
        return cls._checked(blueprint, given)

    @classmethod
    def _checked(cls, blueprint: Blueprint, given: dict[str, Any]) -> Columns:
        spec, schema = blueprint.spec, blueprint.schema
        models = _model_names(schema, given.get("y_pred"))
        if schema.has_names:
            given.setdefault("y_pred", MODEL)
        roles = {}
        for value in schema.values:
            names = given.get(value.input, value.input)
            if value.model is not None:
                names = _for_each_model(blueprint, value.input, names, models)[value.model]
            roles[value.name] = names_in(names) if value.width is None else _flattened(value, names)
        if "y_pred" not in schema.inputs and (schema.compares or MODEL in str(given)):
            given.pop("y_pred", None)  # it only names the models
        _require_outputs(blueprint, roles)
        others = {role: names_in(given[role]) for role in given if role not in schema.inputs}
        schema.require(spec, roles | others)
        for role in ("w", "t"):
            if len(others.get(role, ())) > 1:
                raise TypeError(f"{role} names one column, not {given[role]!r:.80}")
        return cls(roles | others)

    def having(self, **roles: tuple[Any, ...]) -> Columns:
        return Columns(self.roles | roles)

    def without(self, *roles: str) -> Columns:
        return Columns({role: names for role, names in self.roles.items() if role not in roles})

    def of(self, *roles: str) -> list[Any]:
        """The distinct names that fill these arguments, or any."""
        named = (name for role in roles or self.roles for name in self.roles.get(role, ()))
        return list(dict.fromkeys(named))

    @cached_property
    def arguments(self) -> list[str]:
        """The roles that `update` takes. The others serve a history, a join or an explanation."""
        return [role for role in self.roles if role not in ("series", "as_of", "on", "features")]

    @cached_property
    def values(self) -> list[tuple[Any, ...]]:
        """The target's columns, then each model's."""
        return [names for role, names in self.roles.items() if role.startswith("y_")]

    @cached_property
    def labels(self) -> list[Any]:
        """The columns whose values are told apart, and not calculated with."""
        return self.of(*LABEL_ROLES)

    @property
    def numbers(self) -> list[Any]:
        """The columns that are needed as numbers and as nothing else."""
        others = set(self.of(*LABEL_ROLES, "t"))
        return [name for name in self.of() if name not in others]

    def find(
        self, header: Collection[Any], origin: str, optional: Collection[Any] = ()
    ) -> dict[Any, Any]:
        """Each name as the header spells it. Case and padding matter only where they must."""
        found, spellings = {}, defaultdict[str, list[Any]](list)
        for spelled in header:
            spellings[plain(spelled)].append(spelled)
        for name in self.of():
            alike = spellings[plain(name)]
            matches = [each for each in alike if each == name] or alike
            if len(matches) > 1:
                raise ValueError(f"{origin} has several columns called {name!r}: {matches}")
            if matches:
                found[name] = matches[0]
            elif name not in optional and name not in self.optional:
                advice = _HISTORY_ADVICE if name in ("naive_mae", "naive_rmse") else ""
                raise ValueError(
                    f"{origin} has no column {name!r}: it has {listed(header)}{advice}"
                )
        self._refuse_two_roles(found)
        return found

    @cached_property
    def as_named(self) -> dict[Any, Any]:
        """What `find` gives for a header that has each name just as it is spelled here."""
        return self.find(self.of(), "")

    def _refuse_two_roles(self, found: dict[Any, Any]) -> None:
        """A column agrees with itself perfectly. One may well serve several outputs, though."""
        models = [[found[n] if n in found else plain(n) for n in names] for names in self.values]
        targets = models.pop(0) if "y_true" in self.roles else []
        for predictions in models:
            for target, prediction in zip(targets, predictions, strict=False):
                if target == prediction:
                    raise ValueError(
                        f"column {target!r} is both the target and the prediction. If these are "
                        "in two files, join them with --labels and --on (labels= and on=): the "
                        "rows of several files are only stacked"
                    )
        for place, predictions in enumerate(models):
            if predictions in models[:place]:
                raise ValueError(f"two models are {listed(predictions)}: name different columns")


@lru_cache(maxsize=256)
def _remembered(blueprint: Blueprint, *given: tuple[str, tuple[str, ...]]) -> Columns:
    """The checks take longer than scoring a small table does."""
    return Columns._checked(blueprint, dict(given))  # noqa: SLF001


def _are_texts(names: Any) -> bool:
    return isinstance(names, list | tuple) and all(type(name) is str for name in names)


def _model_names(schema: Schema, y_pred: Any) -> list[str]:
    """Models without names of their own go by those of their predictions."""
    if schema.has_names or (isinstance(y_pred, Mapping) and set(y_pred) == set(schema.models)):
        return list(schema.models)
    return list(map(str, names_in(y_pred))) or list(schema.models)


def _for_each_model(blueprint: Blueprint, role: str, given: Any, models: list[str]) -> list[Any]:
    """The columns of each model, from a template, a dict by model, or a list in their order."""
    names, count = names_in(given), len(blueprint.schema.models) or 1
    if isinstance(given, Mapping):
        if sorted(map(str, given)) != sorted(models) or len(models) != count:
            raise ValueError(f"{role} has the models {listed(given)}, not {listed(models)}")
        return [{str(model): name for model, name in given.items()}[model] for model in models]
    if all(isinstance(name, str) and MODEL in name for name in names):
        if len(models) != count:
            raise TypeError(f"{role} has {MODEL} in it, so y_pred must name the models")
        return [[name.replace(MODEL, model) for name in names] for model in models]
    if count == 1:
        return [given]
    if len(names) != count:
        what = "predictions" if role == "y_pred" else f"columns or a name with {MODEL} in it"
        raise TypeError(f"{blueprint.spec} needs {count} {what}, as in {role}=['a', 'b']")
    spelled = list(map(str, names))
    if sorted(spelled) == sorted(models) and len(set(models)) == count:
        return [names[spelled.index(model)] for model in models]
    if is_misplaced(spelled, models):
        raise ValueError(
            f"{role} is {listed(spelled)}, but the models are {listed(models)}: "
            "list the columns in the models' order, or give a dict by model"
        )
    return list(names)


def _flattened(value: Value, given: Any) -> tuple[Any, ...]:
    """A vector's columns, which may come as a list for each output."""
    parts = [names_in(part) for part in names_in(given)]
    if len(set(map(len, parts))) > 1:
        raise ValueError(f"{value.name} needs as many columns for each output as for the first")
    return tuple(name for part in parts for name in part)


def _require_outputs(blueprint: Blueprint, roles: dict[str, tuple[Any, ...]]) -> None:
    """One column of a row's input may serve all the outputs."""
    outputs = len(roles["y_true"])
    for value in blueprint.schema.values:
        if value.input in ("y_true", "quantiles"):  # one output's target may predict another
            blueprint.schema.require_in_place(value, list(map(str, roles[value.name])))
    counts = {
        len(roles[value.name])
        for value in blueprint.schema.values
        if value.width is None and (value.model is not None or len(roles[value.name]) != 1)
    }
    for value in (value for value in blueprint.schema.values if value.width is not None):
        each, rest = divmod(len(roles[value.name]), max(1, outputs))
        if rest or not each or (value.width and each not in (1, value.width)):
            raise ValueError(
                f"{value.name} needs a column for each {'level' if value.width else 'member'}, or "
                f"one column of lists{', for each output' * (outputs > 1)}, "
                f"not {listed(roles[value.name])}"
            )
    if blueprint.schema.per_output and (counts - {outputs} or not outputs):
        raise ValueError("y_true and y_pred must each name a column for every output")
    if not blueprint.schema.per_output and counts | {outputs} != {1}:
        raise TypeError(
            f"{blueprint.spec} takes one target and one prediction: "
            "Compare and Leaderboard take several models, and PerOutput several outputs"
        )


def names_in(given: Any) -> tuple[Any, ...]:
    if given is None or type(given) is str:
        return () if given is None else (given,)
    names = tuple(given) if isinstance(given, list | tuple | Mapping) else (given,)
    for name in names:
        if not isinstance(name, Hashable | list):
            raise TypeError(f"score takes the names of columns, not a {type(name).__name__}")
    return names


def plain(name: Any) -> str:
    """A column's name without its letter case, padding and byte-order mark."""
    text = str(name)
    if not text.isascii():
        text = normalize("NFC", text).replace("\ufeff", "")
    return " ".join(text.split()).casefold()


def listed(header: Iterable[Any]) -> str:
    names = [f"{name!r:.80}" for name in header]
    more = [f"and {len(names) - MOST_LISTED} more"] * (len(names) > MOST_LISTED)
    return ", ".join(names[:MOST_LISTED] + more) or "none"
