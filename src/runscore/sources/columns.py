"""The columns that a job names, and how they are found among those that a source has."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass
from typing import Any
from unicodedata import normalize

from runscore.core.blueprint import Blueprint

MOST_LISTED = 50


@dataclass(frozen=True)
class Columns:
    """Column names by the argument of `update` that they fill."""

    roles: dict[str, tuple[Any, ...]]

    @classmethod
    def named(cls, blueprint: Blueprint, **given: Any) -> Columns:
        """Check the names against what the accumulator takes, before anything is read.

        An input that is not given is looked for under its own name.
        """
        spec, schema = blueprint.spec, blueprint.schema
        given = {role: names for role, names in given.items() if names_in(names)}
        roles = {}
        for value in schema.values:
            names = given.get(value.input, value.input)
            if schema.compares and value.model is not None:
                if len(names_in(names)) != len(schema.models):
                    what = "predictions" if value.input == "y_pred" else "columns"
                    raise TypeError(f"{spec} needs two {what}, as in {value.input}=['a', 'b']")
                names = names_in(names)[value.model]
            roles[value.name] = names_in(names)
        _require_outputs(blueprint, roles)
        others = {role: names_in(given[role]) for role in given if role not in schema.inputs}
        schema.require(spec, roles | others)
        for role in ("w", "t"):
            if len(others.get(role, ())) > 1:
                raise TypeError(f"{role} names one column, not {given[role]!r:.80}")
        return cls(roles | others)

    def of(self, *roles: str) -> list[Any]:
        """The distinct names that fill these arguments, or any."""
        named = (name for role in roles or self.roles for name in self.roles.get(role, ()))
        return list(dict.fromkeys(named))

    @property
    def values(self) -> list[tuple[Any, ...]]:
        """The target's columns, then each model's."""
        return [names for role, names in self.roles.items() if role.startswith("y_")]

    @property
    def labels(self) -> list[Any]:
        """The columns whose values are told apart, and not calculated with."""
        return self.of("key", "block")

    @property
    def numbers(self) -> list[Any]:
        """The columns that are needed as numbers and as nothing else."""
        others = set(self.of("key", "block", "t"))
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
            elif name not in optional:
                raise ValueError(f"{origin} has no column {name!r}: it has {listed(header)}")
        self._refuse_two_roles(found)
        return found

    def _refuse_two_roles(self, found: dict[Any, Any]) -> None:
        """A column agrees with itself perfectly. One may well serve several outputs, though."""
        targets, *models = ([found.get(n, plain(n)) for n in names] for names in self.values)
        for predictions in models:
            for target, prediction in zip(targets, predictions, strict=True):
                if target == prediction:
                    raise ValueError(
                        f"column {target!r} is both the target and the prediction. If these are "
                        "in two files, join them first: the rows of several files are only stacked"
                    )
        if len(models) == 2 and models[0] == models[1]:
            raise ValueError(f"both models are {listed(models[0])}: name two different columns")


def _require_outputs(blueprint: Blueprint, roles: dict[str, tuple[Any, ...]]) -> None:
    """One column of a row's input may serve all the outputs."""
    outputs = len(roles["y_true"])
    counts = {
        len(roles[value.name])
        for value in blueprint.schema.values
        if value.model is not None or len(roles[value.name]) != 1
    }
    if blueprint.schema.per_output and (counts - {outputs} or not outputs):
        raise ValueError("y_true and y_pred must each name a column for every output")
    if not blueprint.schema.per_output and counts | {outputs} != {1}:
        raise TypeError(
            f"{blueprint.spec} takes one target and one prediction: "
            "Compare takes two models, and PerOutput several outputs"
        )


def names_in(given: Any) -> tuple[Any, ...]:
    names = () if given is None else tuple(given) if isinstance(given, list | tuple) else (given,)
    for name in names:
        if not isinstance(name, Hashable | list):
            raise TypeError(f"score takes the names of columns, not a {type(name).__name__}")
    return names


def plain(name: Any) -> str:
    """A column's name without its letter case, padding and byte-order mark."""
    return " ".join(normalize("NFC", str(name)).replace("\ufeff", "").split()).casefold()


def listed(header: Iterable[Any]) -> str:
    names = [f"{name!r:.80}" for name in header]
    more = [f"and {len(names) - MOST_LISTED} more"] * (len(names) > MOST_LISTED)
    return ", ".join(names[:MOST_LISTED] + more) or "none"
