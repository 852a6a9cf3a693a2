"""The columns that a job names, and how they are found among those that a source has."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass
from typing import Any
from unicodedata import normalize

from runscore.metrics.blueprint import Blueprint

MOST_LISTED = 50


@dataclass(frozen=True)
class Columns:
    """Column names by the argument of `update` that they fill."""

    roles: dict[str, tuple[Any, ...]]

    @classmethod
    def named(
        cls, blueprint: Blueprint, y_true: Any, y_pred: Any, **optional: Any | None
    ) -> Columns:
        """Check the names against what the accumulator takes, before anything is read."""
        spec, roles = blueprint.spec, {"y_true": names_in(y_true)}
        if not blueprint.compares:
            roles["y_pred"] = names_in(y_pred)
        elif len(models := names_in(y_pred)) == 2:
            roles["y_pred_a"], roles["y_pred_b"] = map(names_in, models)
        else:
            raise TypeError(f"{spec} needs two predictions, as in y_pred=['a', 'b']")
        outputs = set(map(len, roles.values()))
        if blueprint.per_output and (len(outputs) > 1 or 0 in outputs):
            raise ValueError("y_true and y_pred must each name a column for every output")
        if not blueprint.per_output and outputs != {1}:
            raise TypeError(
                f"{spec} takes one target and one prediction: "
                "Compare takes two models, and PerOutput several outputs"
            )
        roles |= {role: names for role, given in optional.items() if (names := names_in(given))}
        for role, taken, needed, wrapper in [
            ("t", blueprint.timed, blueprint.timed, "Timeline or TimeRolling"),
            ("key", blueprint.grouped, blueprint.grouped, "GroupBy"),
            ("block", blueprint.has_blocks, False, "WithInterval or Compare"),
        ]:
            if role in roles and not taken:
                raise TypeError(f"{spec} takes no {role}=: wrap it in {wrapper}")
            if needed and role not in roles:
                raise TypeError(f"{spec} needs {role}=, the name of a column")
        for role in ("w", "t"):
            if len(roles.get(role, ())) > 1:
                raise TypeError(f"{role} names one column, not {optional[role]!r:.80}")
        return cls(roles)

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
