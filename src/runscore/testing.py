"""The laws that every accumulator obeys, as a check for one's own metrics.

>>> import runscore as rs
>>> from runscore.testing import check
>>> check(rs.GroupBy(rs.Rolling(rs.MAE(), 10)))
"""

from __future__ import annotations

import copy
import math
import pickle
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from runscore.core.accumulator import Accumulator
from runscore.expressions.plan import MODEL_INPUTS
from runscore.metrics.suite import Suite
from runscore.storage import dumps, loads
from runscore.wrappers.groups import GroupBy

__all__ = ["check"]

Columns = dict[str, NDArray[Any]]
_ROWS = 80
_FEWEST_ROWS = 10
_MEMBERS = 5
_COMPARING = frozenset({"difference", "better", "gap", "skill", "contender", "winner"})


def check(
    metric: Accumulator,
    y_true: ArrayLike | None = None,
    y_pred: ArrayLike | None = None,
    *,
    tolerance: float = 1e-9,
    seed: int = 0,
    **inputs: ArrayLike,
) -> None:
    """Raise an `AssertionError` that names the first law that a metric, suite or wrapper breaks.

    Only the settings of `metric` are used. Without `y_true`, `y_pred` and any other `inputs`, rows
    are drawn at random from its domain. Results that took different routes must agree within
    `tolerance`, relative to the greater of their size and 1/1000.
    """
    if not isinstance(metric, Accumulator):
        raise TypeError(f"check takes an accumulator, such as MAE(), not {metric!r:.80}")
    rng = np.random.default_rng(seed)
    given = {"y_true": y_true, "y_pred": y_pred, **inputs}
    rows = {name: np.array(value, float) for name, value in given.items() if value is not None}
    trial = _Trial(metric, _arguments(metric, rows or _draw_rows(metric, rng), rng), rng, tolerance)
    for law in _LAWS:
        try:
            law(trial)
        except Exception as error:
            raise AssertionError(
                f"{metric.blueprint.spec} breaks the law that {law.__doc__}: {error}"
            ) from error


def _draw_rows(metric: Accumulator[Any], rng: np.random.Generator) -> Columns:
    """Rows of either sign, of several sizes, and whole numbers, that every member takes."""
    schema = metric.blueprint.schema
    n = 12 * _ROWS * min(len(schema.inputs) - 1, 8)
    sizes, rows = rng.choice([0.1, 1, 10], n), {}
    for name in schema.inputs:
        vector = [schema.widths[name] or _MEMBERS] if name in schema.widths else []
        rows[name] = (rng.normal(1, 2, (*vector, n)) * sizes).T
        rows[name][::4] = rows[name][::4].round()
    is_valid = _valid(metric, rows)
    if is_valid.sum() < _FEWEST_ROWS:
        raise ValueError(
            f"{metric.blueprint.spec} takes too few random rows: pass {_listed(schema.inputs)}"
        )
    return {name: column[is_valid][:_ROWS] for name, column in rows.items()}


def _listed(names: tuple[str, ...]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}"


def _valid(metric: Accumulator[Any], rows: Columns) -> NDArray[np.bool_]:
    """Which values lie in the domain of every member."""
    members = {f"m{i}": member for i, member in enumerate(metric.members.values())}
    groups: Any = GroupBy(Suite(**members, on_invalid="skip"))
    places = np.arange(rows["y_true"].size)  # a skipped row makes no group
    axes = rows["y_true"].ndim
    flat = {name: column.reshape(-1, *column.shape[axes:]) for name, column in rows.items()}
    groups.update(**flat, key=places)
    return np.isin(places, list(groups)).reshape(rows["y_true"].shape)


def _arguments(metric: Accumulator[Any], rows: Columns, rng: np.random.Generator) -> Columns:
    """Everything that `update` takes, with a value for each row."""
    schema = metric.blueprint.schema
    shape, *others = {
        each.shape[: each.ndim - (name in schema.widths)] for name, each in rows.items()
    }
    if others or set(rows) != set(schema.inputs) or not shape or shape[0] < _FEWEST_ROWS:
        raise ValueError(
            f"{_listed(schema.inputs)} must have one shape, of {_FEWEST_ROWS} rows or more"
        )
    if schema.per_output and len(shape) == 1:
        rows = {name: np.stack([each, each[::-1]], axis=1) for name, each in rows.items()}
    n, models = shape[0], [rows]
    models += [
        _rival(metric, rows, place / len(schema.models)) for place in range(1, len(schema.models))
    ]
    arguments: dict[str, Any] = {
        value.name: models[value.model or 0][value.input] for value in schema.values
    }
    arguments["w"] = rng.uniform(0.5, 2, n)
    if schema.timed:  # out of order, over seconds, hours and months
        arguments["t"] = 1.7e9 - np.round(10 ** rng.uniform(0, 7, n))
    if schema.grouped:
        arguments["key"] = rng.integers(3, size=(len(schema.key_names or "a"), n)).T
    if schema.has_blocks:  # named, since unnamed blocks depend on how the rows were merged
        arguments["block"] = rng.integers(12, size=n)
    return arguments


def _rival(metric: Accumulator[Any], rows: Columns, share: float) -> Columns:
    """Another model: a share of the way to the target, where that is in the domain."""
    nearer = rows | {  # transposed, a row's value broadcasts over its vectors
        name: (share * rows["y_true"].T + (1 - share) * rows[name].T).T
        for name in rows.keys() & MODEL_INPUTS
    }
    is_valid = _valid(metric, nearer)
    return {name: np.where(is_valid.T, nearer[name].T, rows[name].T).T for name in rows}


@dataclass
class _Trial:
    metric: Accumulator
    arguments: dict[str, NDArray[Any]]
    rng: np.random.Generator
    tolerance: float

    def __len__(self) -> int:
        return len(self.arguments["w"])

    def feed(self, accumulator: Any, rows: Any = slice(None), **changes: Any) -> Any:
        arguments: dict[str, Any] = {
            name: column[rows] for name, column in (self.arguments | changes).items()
        }
        if "key" in arguments:
            parts = tuple(arguments["key"].T)
            arguments["key"] = parts if len(parts) > 1 else parts[0]
        accumulator.update(**arguments)
        return accumulator

    def of(self, rows: Any = slice(None), **changes: Any) -> Any:
        return self.feed(self.metric.fresh(), rows, **changes)

    def halves(self) -> tuple[slice, slice]:
        return slice(len(self) // 2), slice(len(self) // 2, None)

    def pieces(self) -> list[slice]:
        cuts = np.sort(self.rng.integers(len(self), size=6)).tolist()
        return [slice(*ends) for ends in pairwise([0, *cuts, len(self)])]

    def agree(self, actual: Any, expected: Any) -> None:
        """The same counts, and the same results but for rounding."""
        found, wanted = (
            dict(_leaves({"count": each.count, "skipped": each.skipped, "result": each.result()}))
            for each in (actual, expected)
        )
        _expect(found.keys() == wanted.keys(), f"only one has {found.keys() ^ wanted.keys()}")
        for name, a in found.items():
            b = wanted[name]
            close = isinstance(a, float) and math.isclose(
                a, b, rel_tol=self.tolerance, abs_tol=self.tolerance / 1000
            )
            _expect(close or repr(a) == repr(b), f"{name} is {a!r}, not {b!r}")


def _leaves(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, np.ndarray):
        value = dict(enumerate(value.tolist()))
    if isinstance(value, tuple):  # a named one, or the contenders
        value = value._asdict() if hasattr(value, "_asdict") else sorted(value)
    if isinstance(value, dict):
        for key, part in value.items():
            yield from _leaves(part, f"{name}[{key!r}]" if name else key)
    else:
        yield name, value


def _expect(holds: bool, complaint: str) -> None:
    if not holds:
        raise AssertionError(complaint)


def _unchanged(accumulator: Accumulator, state: str) -> None:
    _expect(dumps(accumulator) == state, "the state differs")


def _splitting(trial: _Trial) -> None:
    """any split into rows and batches gives one result"""
    mixed = [
        part
        for number, piece in enumerate(trial.pieces())
        for part in (range(len(trial))[piece] if number % 2 else [piece])
    ]
    for parts in (range(len(trial)), trial.pieces(), mixed):
        accumulator = trial.metric.fresh()
        for part in parts:
            trial.feed(accumulator, part)
        trial.agree(accumulator, trial.of())


def _merging(trial: _Trial) -> None:
    """any tree of merges gives the result of one stream"""
    for _ in range(3):
        parts = [trial.of(piece) for piece in trial.pieces()]
        if not trial.metric.blueprint.ordered:
            trial.rng.shuffle(parts)
        while len(parts) > 1:
            at = trial.rng.integers(len(parts) - 1)
            parts[at].merge(parts.pop(at + 1))
        trial.agree(parts[0], trial.of())


def _identity(trial: _Trial) -> None:
    """an empty accumulator is the identity of merge"""
    empty = trial.metric.fresh
    trial.agree(trial.of().merge(empty()), trial.of())
    trial.agree(empty().merge(empty()).merge(trial.of()), trial.of())
    used = trial.of()
    used.reset()
    _unchanged(used, dumps(empty()))


def _isolation(trial: _Trial) -> None:
    """merging, copying and reading leave an accumulator as it is"""
    first, second = trial.halves()
    source = trial.of(first)
    state = dumps(source)
    for other in trial.metric.fresh().merge(source), trial.of(second).merge(source), source.copy():
        trial.feed(other, second)
    source.result()
    _unchanged(source, state)


def _continuing(trial: _Trial) -> None:
    """a saved, pickled or copied accumulator continues bit for bit"""
    first, second = trial.halves()
    original = trial.of(first)
    twins = [loads(dumps(original)), pickle.loads(pickle.dumps(original)), copy.deepcopy(original)]
    for accumulator in [original, *twins]:
        trial.feed(trial.feed(accumulator, second), 0)
    for twin in twins:
        _unchanged(twin, dumps(original))


def _weightless(trial: _Trial) -> None:
    """a row of weight 0 is ignored, whatever it holds"""
    kept = np.arange(len(trial)) % 3 > 0
    y = trial.arguments["y_true"].copy()
    y[::6] = math.nan
    trial.agree(trial.of(y_true=y, w=trial.arguments["w"] * kept), trial.of(kept))


def _refusing(trial: _Trial) -> None:
    """an invalid row is skipped, or else refused with nothing changed"""
    first, second = trial.halves()
    for name, value in ("y_true", math.nan), ("y_true", math.inf), ("w", -1):
        spoilt = trial.arguments[name].copy()
        spoilt[-1] = value
        for rows in second, -1:
            accumulator = trial.of(first)
            state, skipped = dumps(accumulator), accumulator.skipped
            try:
                trial.feed(accumulator, rows, **{name: spoilt})
            except ValueError:
                _unchanged(accumulator, state)
            else:
                skips = accumulator.on_invalid == "skip" and accumulator.skipped > skipped
                _expect(skips, f"it took a row whose {name} is {value}")


def _bounded(trial: _Trial) -> None:
    """a result lies within the metric's bounds"""
    members = trial.metric.members
    for column, values in trial.of().to_columns().items():
        name, *rest = column.split(".")
        if name in members and _COMPARING.isdisjoint(rest):
            low, high = members[name].bounds
            outside = values[(values < low) | (values > high)]
            _expect(not len(outside), f"{column} is {outside[:1]}, outside {(low, high)}")


_LAWS: tuple[Callable[[_Trial], None], ...] = (
    _splitting, _merging, _identity, _isolation, _continuing, _weightless, _refusing, _bounded,
)  # fmt: skip
