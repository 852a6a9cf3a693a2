"""The interface that metrics, suites and wrappers share."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import KW_ONLY
from functools import lru_cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar

from runscore.inputs.slices import needs_slicing, slices
from runscore.metrics import documents
from runscore.metrics.blueprint import Blueprint
from runscore.metrics.engine import Engine
from runscore.metrics.intake import Rows
from runscore.metrics.settings import Declared, Spec, bind, signature_of
from runscore.metrics.snapshot import Snapshot

if TYPE_CHECKING:
    import pandas as pd

OnInvalid = Literal["raise", "skip"]


class Accumulator(Engine, metaclass=Declared):
    """Takes rows with `update`, joins others with `merge`, and gives a `result`."""

    __slots__ = ("__weakref__",)

    _: KW_ONLY
    on_invalid: OnInvalid = "raise"

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        settings = bind(type(self), args, kwargs)
        self._configure(blueprint_of(Spec(type(self), tuple(self._settle(settings).items()))))

    __init__.is_declared = True  # type: ignore[attr-defined]

    @classmethod
    def _settle(cls, settings: dict[str, Any]) -> dict[str, Any]:
        """The settings in their one standard form."""
        return settings

    def _design(self) -> Blueprint:
        """Check the settings and draw their consequences. There is no state yet."""
        raise TypeError(f"{type(self).__name__} is only a base class")

    @classmethod
    def _blank(cls, spec: Spec) -> Self:
        accumulator = cls.__new__(cls)
        accumulator._configure(blueprint_of(spec))
        return accumulator

    @classmethod
    def _from_settings(cls, settings: dict[str, Any]) -> Self:
        return cls(**settings)

    @classmethod
    def _show_settings(cls, spec: Spec) -> Iterator[str]:
        parameters = signature_of(cls).parameters
        for name, value in spec.settings:
            if isinstance(value, Spec):
                yield repr(value)
            elif value != parameters[name].default and (name, value) != ("on_invalid", "raise"):
                yield f"{name}={repr(value).removeprefix('datetime.')}"

    def _update_batch(self, *arguments: Any) -> None:
        if self._blueprint.takes_runs and self._take_in_slices(*arguments):
            return
        rows = Rows.read(self._blueprint, *arguments)
        if not len(rows):
            return
        in_one_pass = self._blueprint.takes_runs and rows.blocks is None
        if not (in_one_pass and self._take_pieces(rows.pieces(), len(rows))):
            batch, labels, skipped, _ = rows.check()
            self._take_checked(batch, labels, skipped)

    def _take_in_slices(
        self, y_true: Any, y_pred: Any, y_pred_b: Any, w: Any, t: Any, key: Any, block: Any
    ) -> bool:
        """False leaves the rows to the general path, which words the errors."""
        if block is not None or y_pred_b is not None or not needs_slicing(y_true, y_pred, w):
            return False
        pieces = (
            piece
            for y, p, weights in slices(y_true, y_pred, w)
            for piece in Rows.read(self._blueprint, y, p, y_pred_b, weights, t, key, None).pieces()
        )
        try:
            return self._take_pieces(pieces, len(y_true))
        except (TypeError, ValueError):  # they would number rows from the slice's start
            return False

    def _result(self) -> Any:
        return Snapshot.of(self).result()

    def merge(self, other: Self) -> Self:
        """Add another accumulator's rows to this one, and return this one.

        The other must be of the same kind and settings. It is left as it is.
        """
        if not isinstance(other, Accumulator):
            raise TypeError(f"cannot merge {type(other).__name__} into {self._spec}")
        if other._spec is not self._spec and other._spec != self._spec:
            difference = self._spec.difference(other._spec)
            raise ValueError(f"cannot merge {other._spec} into {self._spec}: {difference}")
        self._gather(other.copy() if other is self else other)
        return self

    def fresh(self) -> Self:
        """An empty accumulator with the same settings."""
        accumulator = type(self).__new__(type(self))
        accumulator._configure(self._blueprint)
        return accumulator

    def copy(self) -> Self:
        """An accumulator with the same settings and rows, which shares nothing with this one."""
        duplicate = self.fresh()
        duplicate._gather(self)
        return duplicate

    def reset(self) -> None:
        """Forget everything but the settings."""
        self._configure(self._blueprint)

    def __call__(self, *columns: Any, sample_weight: Any = None, **arguments: Any) -> Any:
        """The result for these rows alone. It takes what `update` takes, and changes nothing.

        `sample_weight` is scikit-learn's name for `w`.
        """
        accumulator: Any = self.fresh()
        weights = {} if sample_weight is None else {"w": sample_weight}
        accumulator.update(*columns, **weights, **arguments)
        return accumulator.result()

    if not TYPE_CHECKING:

        @property
        def __name__(self) -> str:
            """scikit-learn's scorers show the name of what they call."""
            return type(self).__name__

    @property
    def members(self) -> dict[str, Any]:
        """An empty copy of each metric inside, by the name that results and tables give it."""
        members = self._blueprint.view.members
        return {name: member.spec.kind._blank(member.spec) for name, member in members.items()}

    def to_columns(self) -> dict[str, Any]:
        """The results as a tidy table: a NumPy array for each key, time, count and metric."""
        return Snapshot.of(self).columns()

    def to_frame(self) -> pd.DataFrame:
        """`to_columns` as a pandas data frame, with times in the timeline's zone."""
        return Snapshot.of(self).frame()

    def __repr__(self) -> str:
        skipped = f", skipped={self.skipped}" if self.skipped else ""
        return f"<{self._spec}: {Snapshot.of(self).brief()}, count={self.count}{skipped}>"

    def _repr_html_(self) -> Any:
        # Notebooks look for this method here. The drawing is an edge's, found only when they ask.
        return import_module("runscore.reporting.notebook").as_html(self)

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Self:
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return documents.restore, (documents.describe(self), documents.own_kinds(self._spec))


@lru_cache(maxsize=1024)
def blueprint_of(spec: Spec) -> Blueprint:
    draft: Accumulator = spec.kind.__new__(spec.kind)
    draft._spec = spec
    return draft._design()


Mergeable = TypeVar("Mergeable", bound=Accumulator)


def merge(parts: Iterable[Mergeable]) -> Mergeable:
    """A new accumulator with the rows of all the parts, which are left as they are."""
    remaining = iter(parts)
    for first in remaining:
        if not hasattr(first, "merge"):
            raise TypeError(f"merge takes accumulators, not {type(first).__name__}")
        total = first.copy()
        for part in remaining:
            total.merge(part)
        return total
    raise ValueError("merge needs at least one accumulator")
