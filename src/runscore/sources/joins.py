"""What every join of predictions with labels has in common, wherever it runs."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from runscore.sources.columns import Columns
from runscore.sources.job import Job


class OfLabels(NamedTuple):
    """A column of the labels, whose name the predictions may use for another."""

    role: str
    name: Any

    def __repr__(self) -> str:
        return f"{self.name!r} of the labels"


def of_predictions(job: Job) -> Columns:
    """They need only the ids and the models' inputs."""
    values = job.template.blueprint.schema.values
    own = ["on", *(value.name for value in values if value.model is not None)]
    columns = job.columns.without("y_true")
    return replace(columns, optional=frozenset(columns.of()) - set(columns.of(*own)))


def joined(job: Job, lacking: Collection[Any]) -> Job:
    """The targets are the labels'. So is any other column of a row that the predictions lack."""
    roles = {
        role: tuple(OfLabels(role, n) if role == "y_true" or n in lacking else n for n in names)
        for role, names in job.columns.roles.items()
    }
    return replace(job, columns=Columns(roles))


def of_labels(job: Job) -> Columns:
    """What a joined job takes from the labels."""
    roles = {"on": job.columns.roles["on"]}
    for role, name in (each for each in job.columns.of() if isinstance(each, OfLabels)):
        roles[role] = (*roles.get(role, ()), name)
    return Columns(roles)


def with_labels(
    job: Job, predictions: Collection[str], labels: Collection[str]
) -> tuple[Job, dict[Any, str], dict[Any, str]]:
    """For two headers: the joined job, and how each header spells the columns that it gives."""
    own = of_predictions(job).find(predictions, "the source of the predictions")
    job = joined(job, set(job.columns.of()) - own.keys())
    wanted = of_labels(job)
    found = wanted.find(labels, "the source of the labels")
    return job, own, {OfLabels(role, n): found[n] for role in wanted.roles for n in wanted.of(role)}


def repeated_labels(on: Sequence[Any], values: Sequence[Any], count: int) -> ValueError:
    pairs = zip(on, values, strict=True)
    where = " and ".join(f"column {name!r} is {value!r:.80}" for name, value in pairs)
    return ValueError(
        f"the labels have {count:,} rows where {where}: keep one, or join on more columns"
    )
