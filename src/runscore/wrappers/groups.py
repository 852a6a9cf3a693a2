"""A result for each key, and coarser views made from the groups' state."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np

from runscore.inputs.keys import as_key
from runscore.metrics.blueprint import Blueprint, Level
from runscore.metrics.engine import Engine
from runscore.metrics.intake import fit_keys
from runscore.metrics.settings import checked
from runscore.metrics.snapshot import Snapshot
from runscore.wrappers.timeline import MOST_SLOTS, Every, Timeline
from runscore.wrappers.windows import Clocked
from runscore.wrappers.wrapper import require_within


class GroupBy(Clocked):
    """The metric for each key: `result()` is `{key: result}`, in the order first seen.

    `update` takes `key=`: one key, a column of them, or a tuple of columns, which `names`
    names. `max_groups` defaults to about 4 GB of state.

    >>> from runscore import MAE
    >>> GroupBy(MAE())([1, 3, 8], [0, 0, 0], key=["a", "a", "b"])
    {'a': 2.0, 'b': 8.0}
    """

    names: str | tuple[str, ...] | list[str] | None = None
    max_groups: int | None = None
    _level = Level.GROUPS

    result_of = Engine._result_of

    @classmethod
    def _settle(cls, settings: dict[str, Any]) -> dict[str, Any]:
        names = settings["names"]
        return super()._settle(settings | {"names": (names,) if isinstance(names, str) else names})

    def _changes(self, inner: Blueprint) -> dict[str, Any]:
        if self.max_groups is not None:
            require_within("max_groups", self.max_groups, 1, MOST_SLOTS)
        names = self.names
        if names is not None:
            if not names or not all(isinstance(name, str) for name in names):
                raise ValueError(f"names must be one or more strings, not {names!r:.80}")
            taken = {"count", *inner.view.members, *(["time"] if inner.bucket_start else [])}
            for name in names:
                if name in taken or name.partition(".")[0] in inner.view.members:
                    raise ValueError(f"{name!r} cannot name a key: the table has such a column")
                taken.add(name)
        return {"key_names": names, "max_groups": self.max_groups}

    def _slot(self, key: Any) -> int | None:
        key = as_key(key)
        if isinstance(key, tuple) and len(key) == 1 == len(self.names or ()):
            (key,) = key
        return self._keys.slots.get(key)  # type: ignore[no-any-return]

    def _timeline(self, action: str) -> Timeline:
        template = self._template()
        if not isinstance(template, Timeline):
            raise ValueError(f"{self._spec} holds no Timeline to {action}")
        return template

    def __getitem__(self, key: Any) -> Any:
        """A copy of one group's accumulator."""
        if (slot := self._slot(key)) is None:
            raise KeyError(key)
        group = self._template()
        group._gather(self, source=slot)
        if isinstance(group, Clocked):
            group._store.late = 0  # it is counted for all groups together
        return group

    def __contains__(self, key: Any) -> bool:
        return self._slot(key) is not None

    def __iter__(self) -> Iterator[Any]:
        return iter(list(self._keys.labels))

    def __len__(self) -> int:
        return len(self._keys.labels)

    def __bool__(self) -> bool:
        return True  # like any accumulator, with or without rows

    def _require_unordered(self, action: str) -> None:
        if self._blueprint.ordered:
            raise ValueError(
                f"{action} has no meaning for {self._spec}: its result depends on the order of "
                "rows, and the order between groups is not kept"
            )

    def total(self) -> Any:
        """All the groups, merged into one accumulator."""
        self._require_unordered("total()")
        total = self._template()
        total._gather(self)
        return total

    def rollup(self, *names: str | Callable[[Any], Any]) -> Self:
        """Fewer groups: keep the named parts of each key, or map each key through a function."""
        self._require_unordered("rollup()")
        frozen, known = self.copy(), self.names or ()
        kept: tuple[str, ...] | None = None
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
        coarser = type(self)(self._template(), kept, self.max_groups)
        coarser._gather(frozen, labels)
        return coarser

    def resample(self, every: Every) -> Self:
        """The same groups, each with a timeline of longer buckets."""
        coarser = type(self)(
            self._timeline("resample").resample(every), self.names, self.max_groups
        )
        coarser._coarsen(self.copy())
        return coarser

    def pooled(self) -> Self:
        """The same groups, each with all its timeline's buckets merged."""
        pooled = type(self)(self._timeline("pool").total(), self.names, self.max_groups)
        pooled._gather_buckets(self.copy())
        return pooled

    def worst(self, n: int = 10, by: str | None = None, min_count: int = 1) -> dict[Any, Any]:
        """`{key: result}` for the `n` weakest groups, the worst first.

        `by` is a column of `to_columns()`, by default the first metric's. Groups with fewer than
        `min_count` rows, or for which it is undefined, are left out.
        """
        if self._blueprint.bucket_start:
            raise ValueError("worst() needs one result for each group, and a Timeline has many")
        require_within("n", checked("n", n, int), 0, 2**63)
        snapshot, members = Snapshot.of(self), self._blueprint.view.members
        if by is None and not snapshot.keys:
            return {}
        scores = {
            name: column
            for name, column in snapshot.columns().items()
            if column.dtype.kind == "f" and members[name.partition(".")[0]].better is not None
            if "difference" not in name.split(".")[1:]
        }
        by = next(iter(scores), None) if by is None else by
        if by not in scores:
            raise ValueError(f"by must be a metric with a direction, of {list(scores)}, not {by!r}")
        badness = members[by.partition(".")[0]].badness(scores[by])
        (eligible,) = np.nonzero((snapshot.counts >= min_count) & ~np.isnan(badness))
        return snapshot.result(eligible[np.argsort(-badness[eligible], kind="stable")[:n]])  # type: ignore[no-any-return]
