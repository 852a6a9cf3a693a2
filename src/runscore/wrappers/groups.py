"""A result for each key, and coarser views made from the groups' state."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from runscore.core.accumulator import Accumulator, Result_co
from runscore.core.blueprint import Blueprint, Level
from runscore.core.engine import Engine, state_of
from runscore.core.settings import checked
from runscore.core.snapshot import Snapshot
from runscore.inputs.keys import as_key, fit_keys
from runscore.stores.groups import MOST_SLOTS
from runscore.wrappers.means import Means
from runscore.wrappers.timeline import Every, Timeline, coarsen, cut, pool, restate
from runscore.wrappers.windows import Clocked
from runscore.wrappers.wrapper import require_within


class GroupBy(Clocked[dict[Any, Result_co]]):
    """The metric for each key: `result()` is `{key: result}`, in the order first seen.

    `update` takes `key=`: one key, a column of them, or a tuple of columns, which `names`
    names. Without `max_groups`, the limit on groups is 4 GB of state. Around a `TimeRolling`,
    a group that has been empty for `forget_after` periods is forgotten; with None, never.

    >>> from runscore import MAE
    >>> GroupBy(MAE())([1, 3, 8], [0, 0, 0], key=["a", "a", "b"])
    {'a': 2.0, 'b': 8.0}
    """

    metric: Accumulator[Result_co]
    names: str | tuple[str, ...] | list[str] | None = None
    max_groups: int | None = None
    forget_after: int | None = 10
    lenient_settings = ("max_groups", "forget_after")
    _level = Level.GROUPS

    if TYPE_CHECKING:

        def result_of(self, key: Any) -> Result_co: ...
    else:
        result_of = Engine.read_group

    @classmethod
    def _settle(cls, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        settings = super()._settle(args, kwargs)
        names = settings["names"]
        return settings | {"names": (names,) if isinstance(names, str) else names}

    def _changes(self, inner: Blueprint) -> dict[str, Any]:
        if self.max_groups is not None:
            require_within("max_groups", self.max_groups, 1, MOST_SLOTS)
        if self.forget_after is not None:
            require_within("forget_after", self.forget_after, 1, 10**9)
        names = self.names
        if names is not None:
            if not names or not all(isinstance(name, str) for name in names):
                raise ValueError(f"names must be one or more strings, not {names!r:.80}")
            taken = {"count", *inner.view.members, *(["time"] if inner.bucket_start else [])}
            taken |= {"model"} if inner.axes.compares and not inner.axes.is_pair else set()
            for name in names:
                if name in taken or name.partition(".")[0] in inner.view.members:
                    raise ValueError(f"{name!r} cannot name a key: the table has such a column")
                taken.add(name)
        return {
            "grouped": True,
            "key_names": names,
            "max_groups": self.max_groups,
            "forget_after": self.forget_after or 0,
            "is_limited": inner.is_limited or self.max_groups is None,
        }

    def _require_alike(self, other: Self) -> None:
        """Groups without names merge with any whose keys have as many parts."""
        super()._require_alike(other)
        named, unnamed = (self, other) if self.names else (other, self)
        keys = list(unnamed) if named.names and not unnamed.names else []
        if fit_keys(keys, named.blueprint.schema.key_names) != keys:
            raise ValueError(f"cannot merge tuples of one part with {named.blueprint.spec}")

    def _slot(self, key: Any) -> int | None:
        key = as_key(key)
        if isinstance(key, tuple) and len(key) == 1 == len(self.names or ()):
            (key,) = key
        return state_of(self).groups.slots.get(key)  # type: ignore[no-any-return]

    def _timeline(self, action: str) -> Timeline[Any]:
        template = self._template()
        if not isinstance(template, Timeline):
            raise ValueError(f"{self._spec} holds no Timeline to {action}")
        return template

    def __getitem__(self, key: Any) -> Accumulator[Result_co]:
        """A copy of one group's accumulator."""
        if (slot := self._slot(key)) is None:
            raise KeyError(key)
        group: Accumulator[Result_co] = self._template()
        state_of(group).merge(state_of(self), only=slot)
        return group

    def __contains__(self, key: Any) -> bool:
        return self._slot(key) is not None

    def __iter__(self) -> Iterator[Any]:
        return iter(list(state_of(self).groups.keys))

    def __len__(self) -> int:
        return len(state_of(self).groups.keys)

    def __bool__(self) -> bool:
        return True  # like any accumulator, with or without rows

    def _require_unordered(self, action: str) -> None:
        if self.blueprint.ordered:
            raise ValueError(
                f"{action} has no meaning for {self._spec}: its result depends on the order of "
                "rows, and the order between groups is not kept"
            )

    def total(self) -> Accumulator[Result_co]:
        """All the groups, merged into one accumulator."""
        self._require_unordered("total()")
        total: Accumulator[Result_co] = self._template()
        state_of(total).merge(state_of(self))
        return total

    def mean(self, weights: Mapping[Any, float] | None = None) -> Result_co:
        """The mean of the groups' results, with equal weights or one for each key.

        Groups without rows are left out. Bounds and rankings take the groups as independent,
        but for the rows that share a name in `block=`.

        >>> from runscore import MAE
        >>> by_key = GroupBy(MAE())
        >>> by_key.update([1, 3, 8], [0, 0, 0], key=["a", "a", "b"])
        >>> by_key.mean(), by_key.total().result()
        (5.0, 4.0)
        """
        mean: Result_co = Means(self, weights=weights).snapshot().result()
        return mean

    def rollup(self, *names: str | Callable[[Any], Any]) -> Self:
        """Fewer groups: keep the named parts of each key, or map each key through a function."""
        self._require_unordered("rollup()")
        frozen, known = self.copy(), self.names or ()
        kept: tuple[str, ...] | None = None
        orders = dict(enumerate(state_of(frozen).orders))
        places: list[int] = []
        if len(names) == 1 and callable(names[0]):
            labels = [as_key(names[0](key)) for key in frozen]
        else:
            if not names or any(name not in known for name in names):
                raise ValueError(
                    f"rollup takes a function or some of the names {known}, not {names}"
                )
            kept = tuple(map(str, names))
            places = [known.index(name) for name in kept]
            whole = frozen if len(known) > 1 else zip(frozen)
            labels = fit_keys([tuple(key[place] for place in places) for key in whole], kept)
        coarser = type(self)(self._template(), kept, self.max_groups, self.forget_after)
        ordered = tuple(map(orders.get, places))
        state_of(coarser).merge(state_of(frozen), labels, orders=ordered if any(ordered) else ())
        return coarser

    def resample(self, every: Every) -> Self:
        """The same groups, each with a timeline of longer buckets."""
        timeline: Any = self._timeline("resample").resample(every)
        coarser = type(self)(timeline, self.names, self.max_groups)
        coarsen(self, coarser)
        return coarser

    def between(self, start: Any = None, end: Any = None) -> Self:
        """As `Timeline.between`, without the groups that have no rows then."""
        self._timeline("cut")
        return cut(self, start, end)

    def restated(self, recomputed: Self, *, drop_missing: bool = False) -> Self:
        """As `Timeline.restated`. A bucket is replaced in all the groups at once.

        A group that would lose a bucket is refused, unless `drop_missing` allows that.
        """
        self._timeline("restate")
        return restate(self, recomputed, drop_missing)

    def pooled(self) -> GroupBy[Any]:
        """The same groups, each with all its timeline's buckets merged."""
        pooled = type(self)(self._timeline("pool").total(), self.names, self.max_groups)
        pool(self, pooled)
        return pooled

    def worst(self, n: int = 10, by: str | None = None, min_count: int = 1) -> dict[Any, Result_co]:
        """`{key: result}` for the `n` weakest groups, the worst first.

        `by` is a column of `to_columns()`, by default the first metric's. Groups with fewer than
        `min_count` rows, or for which it is undefined, are left out.
        """
        if self.blueprint.bucket_start:
            raise ValueError("worst() needs one result for each group, and a Timeline has many")
        require_within("n", checked("n", n, int), 0, 2**63)
        snapshot, members = Snapshot.of(self), self.blueprint.view.members
        if by is None and not snapshot.keys:
            return {}
        scores = {
            name: column
            for name, column in snapshot.columns().items()
            if column.dtype.kind == "f" and members[name.partition(".")[0]].better is not None
            if {"difference", "gap", "skill"}.isdisjoint(name.split(".")[1:])
        }
        scores |= {self.blueprint.schema.titled(name): column for name, column in scores.items()}
        by = next(iter(scores), None) if by is None else by
        if by not in scores:
            raise ValueError(f"by must be a metric with a direction, of {list(scores)}, not {by!r}")
        badness = members[by.partition(".")[0]].badness(scores[by])
        (eligible,) = np.nonzero((snapshot.counts >= min_count) & ~np.isnan(badness))
        return snapshot.result(eligible[np.argsort(-badness[eligible], kind="stable")[:n]])  # type: ignore[no-any-return]
