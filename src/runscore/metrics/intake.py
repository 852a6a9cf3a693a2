"""The general path of `update`: reads any input, finds the invalid rows, and words the errors."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from runscore.inputs.alignment import require_aligned
from runscore.inputs.clock import INVALID
from runscore.inputs.distinct import renumber
from runscore.inputs.keys import Coded, as_keys, block_number
from runscore.inputs.numbers import as_numbers
from runscore.inputs.slices import SLICE_ROWS
from runscore.inputs.times import EXPECTED, as_times
from runscore.metrics.blueprint import Blueprint
from runscore.metrics.engine import PIECE_ROWS
from runscore.statistics.batch import Batch, is_plain


class InvalidRow(ValueError):
    """A batch was refused for a row of it. The attributes say what the message says."""

    row: int
    output: int
    arguments: tuple[str, ...]
    reason: str


class Checked(NamedTuple):
    """The rows that count, ready to commit."""

    batch: Any
    labels: list[Any] | None
    skipped: int
    kept: NDArray[np.bool_] | None


@dataclass(slots=True)
class Rows:
    """The arguments of one `update`, as arrays of one length."""

    blueprint: Blueprint
    values: dict[str, NDArray[Any]]
    """The target, then each model's prediction, with the shape (rows, outputs)."""
    w: NDArray[Any] | None
    times: NDArray[np.int64] | None
    keys: Coded | None
    blocks: NDArray[np.intc] | None
    given_times: Any

    @classmethod
    def read(
        cls,
        blueprint: Blueprint,
        y_true: Any,
        y_pred: Any,
        y_pred_b: Any,
        w: Any,
        t: Any,
        key: Any,
        block: Any,
    ) -> Rows:
        _require_arguments(blueprint, y_pred_b, t, key, block)
        given = {"y_true": y_true}
        given |= (
            {"y_pred_a": y_pred, "y_pred_b": y_pred_b} if blueprint.compares else {"y_pred": y_pred}
        )
        parts = enumerate(key) if type(key) is tuple else [("", key)]
        require_aligned(**given, w=w, t=t, block=block, **{f"key{i}": part for i, part in parts})
        values = {
            name: _table(as_numbers(value, name), name, blueprint) for name, value in given.items()
        }
        n, outputs = values["y_true"].shape
        for name, table in values.items():
            if len(table) != n:
                raise ValueError(f"{name} has {len(table)} rows, but y_true has {n}")
            if table.shape[1] != outputs:
                raise ValueError(f"{name} has {table.shape[1]} outputs, but y_true has {outputs}")

        rows = cls(blueprint, values, None, None, None, None, t)
        if w is not None:
            rows.w = _per_row(as_numbers(w, "w"), "w", n)
        if t is not None:
            times = as_times(t, blueprint.date_zone)
            rows.times = np.require(_per_row(times, "t", n), requirements=["C", "W"])
        if key is not ...:
            rows.keys = _with_arity(as_keys(key, n, names=blueprint.key_names), blueprint.key_names)
        if block is not None:
            codes, labels = as_keys(block, n, "block")
            rows.blocks = renumber(codes, [block_number(label) for label in labels])
        return rows

    def __len__(self) -> int:
        return len(self.values["y_true"])

    @property
    def layout(self) -> Any:
        return self.blueprint.layout(self.values["y_true"].shape[1])

    def _lanes(self, rows: slice) -> list[list[NDArray[Any]]]:
        """Each lane's inputs: model by model, then output by output."""
        target, *models = (table[rows].T for table in self.values.values())
        functions = self.layout.compilation.functions
        return [
            [y, p, *(_own_term(function, y, p) for function in functions)]
            for model in models
            for y, p in zip(target, model, strict=True)
        ]

    def batch(self, rows: slice = slice(None)) -> Any:
        columns = [column for lane in self._lanes(rows) for column in lane]
        return Batch(self.layout, columns, None if self.w is None else self.w[rows])

    def pieces(self) -> Iterator[Any]:
        arrays = [*self.values.values(), *([] if self.w is None else [self.w])]
        in_place = all(map(is_plain, arrays)) and not self.layout.compilation.functions
        size = PIECE_ROWS if in_place else SLICE_ROWS
        return (self.batch(slice(start, start + size)) for start in range(0, len(self), size))

    def check(self) -> Checked:
        """Refuse or leave out the rows that do not count, and route the others."""
        rows, batch, skipped, kept = self, self.batch(), 0, None
        if (dropped := self._dropped(batch)) is not None:
            invalid = dropped if self.w is None else dropped & (self.w != 0)
            skipped = int(np.count_nonzero(invalid))
            if skipped and not self.blueprint.skips:
                row = int(invalid.any(axis=0).argmax())
                raise self._refusal(row, int(invalid[:, row].argmax()))
            kept = ~dropped.all(axis=0)
            rows = self._without(dropped, kept)
            batch = rows.batch()
        if rows.times is not None and self.blueprint.grid is not None:
            self.blueprint.grid.relabel(rows.times)
        slots, labels = rows.keys or (np.zeros(len(rows), np.intc), None)
        batch.route(slots, rows.times, rows.blocks)
        return Checked(batch, labels, skipped, kept)

    def _dropped(self, batch: Any) -> Any:
        """For each output and row, whether it is invalid or weightless for any model."""
        shape = self.values["y_true"].shape[::-1]
        dropped = batch.screen()
        if dropped is not None:
            dropped = dropped.reshape(-1, *shape).any(axis=0)
        if self.times is not None and self.times.min() == INVALID:
            dropped = np.broadcast_to(self.times == INVALID, shape) | (
                False if dropped is None else dropped
            )
        return dropped

    def _without(self, dropped: NDArray[np.bool_], kept: NDArray[np.bool_]) -> Rows:
        values = dict(self.values)
        if len(dropped) > 1:  # a lane leaves out a NaN, so a cell is dropped for both models
            values["y_true"] = np.where(dropped.T, np.nan, values["y_true"])
        return replace(
            self,
            values={name: table.compress(kept, axis=0) for name, table in values.items()},
            w=None if self.w is None else self.w[kept],
            times=None if self.times is None else self.times[kept],
            keys=self.keys and self.keys.take(kept),
            blocks=None if self.blocks is None else self.blocks[kept],
        )

    def _refusal(self, row: int, output: int) -> InvalidRow:
        shown, reason = self._cause(row, output)
        found = " and ".join(f"{name} is {value}" for name, value in shown.items())
        place = f"row {row}, output {output}" if self.blueprint.per_output else f"row {row}"
        error = InvalidRow(
            f"{found} in {place}: {reason}. on_invalid='skip' would count and skip such rows"
        )
        error.row, error.output, error.arguments, error.reason = row, output, tuple(shown), reason
        return error

    def _cause(self, row: int, output: int) -> tuple[dict[str, str], str]:
        """The arguments at fault with their values, and what they should be."""
        if self.w is not None and not 0 <= float(self.w[row]) < math.inf:
            return {"w": _show(self.w[row])}, "a weight must be finite and not negative"
        cell = {name: table[row, output] for name, table in self.values.items()}
        for name, value in cell.items():
            if not math.isfinite(value):
                return {name: _show(value)}, "values must be finite numbers"
        if self.times is not None and self.times[row] == INVALID:
            given = self.given_times
            given = given if isinstance(given, list | tuple) else np.ma.asarray(given).ravel()
            return {"t": str(given[min(row, len(given) - 1)])}, EXPECTED
        lanes = self._lanes(slice(row, row + 1))[output :: self.values["y_true"].shape[1]]
        for model, lane in zip(list(cell)[1:], lanes, strict=True):
            for metric, condition in self.layout.broken_rules([column[0] for column in lane]):
                used = {part.value for part in condition.walk() if part.op == "input"} or {0, 1}
                names = [("y_true", model)[number] for number in sorted(used)]
                return {name: _show(cell[name]) for name in names}, f"{metric} needs {condition}"
        shown = {name: _show(value) for name, value in cell.items()}
        return shown, "a term must depend on its own row alone"


def _show(value: Any) -> str:
    return "missing (nan, None, null or masked)" if math.isnan(value) else str(value)


def _require_arguments(blueprint: Blueprint, y_pred_b: Any, t: Any, key: Any, block: Any) -> None:
    if y_pred_b is not None and not blueprint.compares:
        raise TypeError(f"{blueprint.spec} takes one prediction: pass weights by name, as w=")
    for name, given, taken, needed in [
        ("y_pred_b", y_pred_b is not None, blueprint.compares, blueprint.compares),
        ("t=", t is not None, blueprint.timed, blueprint.timed),
        ("key=", key is not ..., blueprint.grouped, blueprint.grouped),
        ("block=", block is not None, blueprint.has_blocks, False),
    ]:
        if given and not taken:
            raise TypeError(f"{blueprint.spec} takes no {name}")
        if needed and not given:
            raise TypeError(f"{blueprint.spec} needs {name}")


def _table(array: NDArray[Any], name: str, blueprint: Blueprint) -> NDArray[Any]:
    if array.ndim < 2:
        return array.reshape((1, -1) if blueprint.per_output and array.size else (-1, 1))
    if array.ndim == 2 and (array.shape[1] == 1 or (blueprint.per_output and array.shape[1])):
        return array
    advice = "(rows, outputs)" if blueprint.per_output else "one column; PerOutput takes several"
    raise ValueError(f"{name} has the shape {array.shape}, but must be {advice}")


def _per_row(array: NDArray[Any], name: str, n: int) -> NDArray[Any]:
    if not array.ndim:
        return np.broadcast_to(array, n)
    if array.shape not in ((n,), (n, 1)):
        found = f"{len(array)} rows" if array.ndim == 1 else f"the shape {array.shape}"
        raise ValueError(f"{name} has {found}, but y_true has {n} rows")
    return array.reshape(n)


def _with_arity(keys: Coded, names: tuple[str, ...] | None) -> Coded:
    return keys if names is None else Coded(keys.codes, fit_keys(keys.labels, names))


def fit_keys(labels: list[Any], names: tuple[str, ...]) -> list[Any]:
    """Keys with a part for each name. A lone part stands without its tuple."""
    if len(names) == 1 and tuple not in set(map(type, labels)):
        return labels
    for label in labels:
        if (len(label) if isinstance(label, tuple) else 1) != len(names):
            raise ValueError(f"the key {label!r:.80} does not have a part for each of {names}")
    if len(names) == 1:
        return [label[0] if isinstance(label, tuple) else label for label in labels]
    return labels


def _own_term(function: Any, y: NDArray[Any], p: NDArray[Any]) -> NDArray[Any]:
    y, p = (np.asarray(column, float).view() for column in (y, p))
    y.flags.writeable = p.flags.writeable = False
    with np.errstate(all="ignore"):  # invalid rows are found and named afterwards
        values = as_numbers(function(y, p), "the term")
    if not values.ndim:
        raise ValueError("the term gave one number, but must give a value for each row")
    return _per_row(values, "the term", len(y))
