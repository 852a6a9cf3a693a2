"""The interface that metrics, suites and wrappers share."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import KW_ONLY
from functools import lru_cache
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, Self, TypeVar

from runscore.core import documents
from runscore.core.blueprint import Blueprint
from runscore.core.engine import Engine, adopt_methods, rename, start, state_of, update_method
from runscore.core.intake import Intake
from runscore.core.refusals import InvalidRow
from runscore.core.settings import Declared, Spec, bind, is_builtin, signature_of
from runscore.core.snapshot import Snapshot
from runscore.inputs.keys import merge_orders
from runscore.inputs.slices import slices

if TYPE_CHECKING:
    import pandas as pd
    import typing_extensions
    from numpy.typing import NDArray

    from runscore.inputs.kinds import Keys, Numbers, Times

    Result_co = typing_extensions.TypeVar("Result_co", covariant=True, default=Any)
else:
    Result_co = TypeVar("Result_co", covariant=True)

OnInvalid = Literal["raise", "skip"]


class Accumulator(Engine, Generic[Result_co], metaclass=Declared):
    """Takes rows with `update`, joins others with `merge`, and gives a `result`."""

    __slots__ = ("__weakref__", "_draft")
    _: KW_ONLY
    on_invalid: OnInvalid = "raise"
    lenient_settings: ClassVar[tuple[str, ...]] = ()
    """The settings that may differ in a merge, where the receiver's stay."""

    if TYPE_CHECKING:

        @property
        def blueprint(self) -> Blueprint: ...

        def update(
            self,
            y_true: Numbers,
            *y_pred: Numbers | Mapping[str, Numbers],
            w: Numbers = None,
            t: Times = None,
            key: Keys = None,
            block: Keys = None,
            **inputs: Numbers | Mapping[str, Numbers],
        ) -> None: ...

        def result(self) -> Result_co: ...

        def fresh(self) -> Self: ...

        def __call__(self, *columns: Numbers, **arguments: Keys) -> Result_co: ...
    else:

        @property
        def __name__(self) -> str:
            """scikit-learn's scorers show the name of what they call."""
            return type(self).__name__

        @property
        def __signature__(self) -> inspect.Signature:
            """They also look for `sample_weight` among its arguments."""
            return inspect.signature(lambda *columns, sample_weight=None, **arguments: None)

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if is_builtin(cls):  # users' classes must stay picklable by value
            adopt_methods(cls, "update", "result", "result_of")

    @property
    def _spec(self) -> Spec:
        return self._draft if self.blueprint is None else self.blueprint.spec

    def _intake_for(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Intake:
        return _intake_of(Spec(type(self), tuple(self._settle(args, kwargs).items())))

    @classmethod
    def _settle(cls, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """The settings of a constructor call, in their one standard form."""
        return bind(cls, args, kwargs)

    @classmethod
    def design(cls, spec: Spec) -> Blueprint:
        """Check the settings and draw their consequences, on a draft that has no state."""
        draft: Accumulator[Any] = cls.__new__(cls)
        Accumulator._draft.__set__(draft, spec)  # type: ignore[attr-defined]
        return draft._design()

    def _design(self) -> Blueprint:
        raise TypeError(f"{type(self).__name__} is only a base class")

    @classmethod
    def blank(cls, spec: Spec) -> Any:
        """An empty accumulator with settings that are already settled."""
        return start(_intake_of(spec))

    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> Self:
        """An empty accumulator with the settings of a stored one."""
        return cls(**settings)

    @classmethod
    def show_settings(cls, spec: Spec) -> Iterator[str]:
        """The arguments that its `repr` shows."""
        parameters = signature_of(cls).parameters
        for name, value in spec.settings:
            if isinstance(value, Spec):
                yield repr(value)
            elif value != parameters[name].default and (name, value) != ("on_invalid", "raise"):
                yield f"{name}={repr(value).removeprefix('datetime.')}"

    def _take_in_slices(self, arguments: dict[str, Any]) -> bool:
        """Take a long batch bit by bit, aside. False leaves it to be taken whole."""
        aside, first = None, 0
        try:
            for first, piece in slices(arguments, bool(self.blueprint.plan.functions)):  # noqa: B007
                aside = self.fresh() if aside is None else aside
                Accumulator.update(aside, **piece)
        except InvalidRow as error:
            raise error.shifted(first) from None
        except (TypeError, ValueError):  # they would number rows from the slice's start
            return False
        if aside is not None:
            state_of(self).merge(state_of(aside))
        return aside is not None

    def _result(self) -> Any:
        return Snapshot.of(self).result()

    def merge(self, other: Self) -> Self:
        """Add another accumulator's rows to this one, and return this one.

        The other must be of the same kind and settings. It is left as it is.
        """
        if not isinstance(other, Accumulator):
            raise TypeError(f"cannot merge {type(other).__name__} into {self._spec}")
        named = None
        if other.blueprint is not self.blueprint:
            self._require_alike(other)
            named = _intake_of(self._spec.named_like(other.blueprint.spec)) if other.count else None
        own, theirs = state_of(self), state_of(other.copy() if other is self else other)
        own.merge(theirs, orders=merge_orders(own.orders, theirs.orders) if theirs.orders else None)
        if named is not None:  # so that the next merge is checked against the names too
            rename(self, named)
        return self

    def _require_alike(self, other: Self) -> None:
        if difference := self._spec.difference(other.blueprint.spec):
            raise ValueError(f"cannot merge {other.blueprint.spec} into {self._spec}: {difference}")

    def copy(self) -> Self:
        """An accumulator with the same settings and rows, which shares nothing with this one."""
        duplicate, state = self.fresh(), state_of(self)
        state_of(duplicate).merge(state, orders=state.orders)
        return duplicate

    @property
    def unpredicted(self) -> int:
        """The number of labels for which `score(..., labels=)` found no prediction."""
        return int(state_of(self).unpredicted)

    @property
    def members(self) -> dict[str, Any]:
        """An empty copy of each metric inside, by the name that results and tables give it."""
        return {name: member.spec.blank() for name, member in self.blueprint.view.members.items()}

    def to_columns(self) -> dict[str, NDArray[Any]]:
        """The results as a tidy table: a NumPy array for each key, time, count and metric."""
        return Snapshot.of(self).titled()

    def to_frame(self) -> pd.DataFrame:
        """`to_columns` as a pandas data frame, with times in the timeline's zone."""
        return Snapshot.of(self).frame()

    def __repr__(self) -> str:
        skipped = f", skipped={self.skipped}" if self.skipped else ""
        return f"<{self._spec}: {Snapshot.of(self).brief()}, count={self.count}{skipped}>"

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Self:
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return documents.restore, (documents.describe(self), documents.own_kinds(self.blueprint))


Accumulator.update = update_method(Accumulator)  # type: ignore[method-assign]


@lru_cache(maxsize=1024)
def blueprint_of(spec: Spec) -> Blueprint:
    return spec.kind.design(spec)  # type: ignore[no-any-return]


@lru_cache(maxsize=1024)
def _intake_of(spec: Spec) -> Intake:
    return Intake(blueprint_of(spec))


Mergeable = TypeVar("Mergeable", bound=Accumulator[Any])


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
