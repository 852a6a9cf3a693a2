"""An accumulator as a `torchmetrics.Metric`.

It registers no tensors as state, since sums in float32 are what it is there to avoid. So each
method that would copy, gather or save those tensors is given here for the accumulator.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch
import torchmetrics
from numpy.typing import NDArray
from torchmetrics.metric import jit_distributed_available
from torchmetrics.utilities.distributed import gather_all_tensors
from torchmetrics.utilities.exceptions import TorchMetricsUserError

from runscore.core.accumulator import Accumulator, merge
from runscore.core.settings import template_spec
from runscore.expressions.plan import MODEL_INPUTS
from runscore.inference.results import Estimate
from runscore.inputs.numbers import as_numbers
from runscore.integrations.ranking import class_name, refuse_if, require_one_result
from runscore.storage import dumps, loads

_LIBRARY = "TorchMetrics"
_STATE, _RANK = "state", "rank"


def adapt(metric: Accumulator, options: dict[str, Any]) -> TorchMetric:
    require_one_result(metric, _LIBRARY)
    refuse_if(metric, _LIBRARY, metric.blueprint.schema.timed, "it passes no time")
    spec = template_spec(metric)
    return _class_named(class_name(spec))(spec.blank(), **options)


class TorchMetric(torchmetrics.Metric):  # type: ignore[misc]
    """What `to_torchmetrics` returns. This process's rows are in `accumulator`."""

    is_differentiable = False
    full_state_update = False

    _saved_by: int | None = None
    """The rank that saved the rows which were loaded, until they are claimed."""

    def __init__(self, accumulator: Accumulator, **options: Any) -> None:
        super().__init__(**options)
        self.accumulator, self._is_persistent = accumulator, False

    @property
    def higher_is_better(self) -> bool | None:
        """None for a signed value, such as a bias, and for a suite whose members disagree."""
        directions = {member.better for member in self.accumulator.blueprint.view.members.values()}
        return True if directions == {"higher"} else False if directions == {"lower"} else None

    def update(self, preds: Any, target: Any, **inputs: Any) -> None:
        """Take tensors of any shape. Where `mask=` is false, they may hold anything.

        `w=` is the weights. These two, and further inputs of a row, broadcast to the target.
        """
        self._claim_rows()
        self.accumulator.update(**_arguments(self.accumulator, preds, target, inputs))

    def forward(self, preds: Any, target: Any, **inputs: Any) -> Any:
        """`update`, and return the result for these rows alone."""
        if self._is_synced:
            raise TorchMetricsUserError("the metric is synced: call unsync() before forward()")
        self._claim_rows()
        batch = self.accumulator.fresh()
        batch.update(**_arguments(batch, preds, target, inputs))
        self.accumulator.merge(batch)
        if self.dist_sync_on_step and self.distributed_available_fn():
            batch = self._gathered(batch, self.dist_sync_fn or gather_all_tensors, None)
        value = self._tensors(batch)
        self._note_rows(_forward_cache=value)
        return value

    def compute(self) -> Any:
        """A tensor. A suite gives a dict of them, as do bounds: "mae", "mae.low", "mae.high"."""
        return self._tensors(self.accumulator)

    def reset(self) -> None:
        super().reset()
        self.accumulator = self.accumulator.fresh()

    def merge_state(self, incoming_state: TorchMetric) -> None:
        self._claim_rows()
        self.accumulator.merge(incoming_state.accumulator)
        self._note_rows()

    def persistent(self, mode: bool = False) -> None:
        self._is_persistent = mode

    @property
    def _rank(self) -> int | None:
        """This process's number, if its rows will be merged with those of others."""
        is_shared = self.sync_on_compute and jit_distributed_available()
        return torch.distributed.get_rank(self.process_group) if is_shared else None

    def _claim_rows(self) -> None:
        """If all the processes load one checkpoint, only one of them may count its rows.

        That is settled at the first use, since they may load it before they have ranks.
        """
        if self._saved_by is not None:
            if self._rank not in (None, self._saved_by):
                self.accumulator.reset()
            self._saved_by = None

    def _note_rows(self, **changes: Any) -> None:
        # A module's __setattr__ would take longer than the update did.
        self.__dict__.update(changes, _computed=None, _update_count=self.update_count + 1)

    def _tensors(self, accumulator: Accumulator) -> Any:
        blueprint, result = accumulator.blueprint, accumulator.result()
        results = result if blueprint.is_suite else dict.fromkeys(blueprint.view.members, result)
        values: dict[str, Any] = {}
        for key, value in results.items():
            if isinstance(value, Estimate):
                values |= {key: value.value, f"{key}.low": value.low, f"{key}.high": value.high}
            else:
                values[key] = value
        table = torch.from_numpy(np.array(list(values.values())))
        if (device := self.device).type != "cpu":
            table = table.to(device, torch.float32 if device.type == "mps" else torch.float64)
        is_one = len(values) == 1 and not blueprint.is_suite
        return table[0] if is_one else dict(zip(values, table.unbind(), strict=True))

    def _gathered(self, own: Accumulator, gather: Callable[..., Any], group: Any) -> Accumulator:
        states = gather(_as_tensor(own).to(self.device), group=group or self.process_group)
        is_unordered = own.blueprint.ordered and len(states) > 1
        reason = "the rows of several processes have no order, so set sync_on_compute=False"
        refuse_if(own, _LIBRARY, is_unordered, reason)
        return merge(map(_from_tensor, states))

    def _sync_dist(
        self, dist_sync_fn: Callable[..., Any] = gather_all_tensors, process_group: Any = None
    ) -> None:
        self._claim_rows()
        self._cache = {"accumulator": self.accumulator}  # which `unsync` puts back
        self.accumulator = self._gathered(self.accumulator, dist_sync_fn, process_group)

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, _: bool) -> None:
        if self._is_persistent:
            if self._rank is not None:
                self._claim_rows()
            destination[prefix + _STATE] = _as_tensor(self.accumulator)
            if self._rank and not self._is_synced:
                destination[prefix + _RANK] = torch.tensor(self._rank)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        if prefix + _STATE in state_dict:
            stored = _from_tensor(state_dict.pop(prefix + _STATE))
            self.accumulator = self.accumulator.fresh().merge(stored)  # refuses other settings
            self._saved_by = int(state_dict.pop(prefix + _RANK, 0))
            if self._rank is not None:
                self._claim_rows()
            self._note_rows()
        super()._load_from_state_dict(state_dict, prefix, *rest)

    def _filter_kwargs(self, **kwargs: Any) -> dict[str, Any]:
        """A collection offers each metric the arguments of all."""
        wanted = {"preds", "target", "mask", "w", *self.accumulator.blueprint.schema.inputs}
        return {name: value for name, value in kwargs.items() if name in wanted}

    def __reduce__(self) -> tuple[Any, ...]:
        return _blank, (type(self).__name__,), self.__getstate__()


@cache
def _class_named(name: str) -> type[TorchMetric]:
    """A collection keys a list of metrics by the names of their classes."""
    return type(name, (TorchMetric,), {"__module__": __name__})


def _blank(name: str) -> TorchMetric:
    return object.__new__(_class_named(name))


def _as_tensor(accumulator: Accumulator) -> Any:
    """Its JSON as bytes, which any backend can send and the default `torch.load` accepts."""
    return torch.frombuffer(bytearray(dumps(accumulator).encode()), dtype=torch.uint8)


def _from_tensor(state: Any) -> Any:
    return loads(state.cpu().numpy().tobytes().decode())


def _on_cpu(value: Any, name: str) -> NDArray[Any]:
    if isinstance(value, torch.Tensor) and value.dtype in (torch.float32, torch.float64):
        return value.numpy(force=True)  # type: ignore[no-any-return]
    return as_numbers(value.cpu() if isinstance(value, torch.Tensor) else value, name)


def _arguments(
    accumulator: Accumulator, preds: Any, target: Any, inputs: dict[str, Any]
) -> dict[str, Any]:
    """What `update` takes: tables with a row for each element, or for each vector of outputs."""
    schema, y_true = accumulator.blueprint.schema, _on_cpu(target, "target")
    given = {name: _on_cpu(value, name) for name, value in inputs.items() if value is not None}
    if preds is not None:
        forecasts = [name for name in schema.inputs if name in MODEL_INPUTS]
        if forecasts[0] != "y_pred" and len(forecasts) > 1:
            raise TypeError(f"preds must be None, with {'= and '.join(forecasts)}= given by name")
        given[forecasts[0]] = _on_cpu(preds, "preds")
    shape = y_true.shape
    outputs = shape[-1:] if schema.per_output else ()
    arguments = {"y_true": y_true.reshape(-1, *outputs)}
    w, mask = (
        _for_each_row(given.pop(name), name, shape, outputs) if name in given else None
        for name in ("w", "mask")
    )
    for name, array in given.items():
        vector = array.shape[-1:] if name in ("quantiles", "samples") else ()
        if name not in MODEL_INPUTS:
            array = _broadcast(array, name, shape)
        elif array.shape != shape + vector:
            raise ValueError(f"{name} has the shape {array.shape}, but the target has {shape}")
        arguments[name] = array.reshape(-1, *outputs, *vector)
    if mask is not None:  # a row of weight 0 is ignored, whatever it holds
        w = mask != 0 if w is None else np.where(mask, w, 0)
    return arguments if w is None else arguments | {"w": w}


def _for_each_row(
    array: NDArray[Any], name: str, shape: tuple[int, ...], outputs: tuple[int, ...]
) -> NDArray[Any]:
    if not outputs:
        return _broadcast(array, name, shape).reshape(-1)
    if array.ndim == len(shape) and array.shape[-1] != 1:
        raise ValueError(
            f"{name} must have one value for all the outputs of a row. To leave out one output, "
            "make its target NaN, and give the metric on_invalid='skip'"
        )
    rows = array[..., 0] if array.ndim == len(shape) else array
    return _broadcast(rows, name, shape[:-1]).reshape(-1)


def _broadcast(array: NDArray[Any], name: str, shape: tuple[int, ...]) -> NDArray[Any]:
    """Missing axes are not guessed, since a square batch would hide a wrong guess."""
    fits = array.ndim == len(shape) and all(
        size in (1, wanted) for size, wanted in zip(array.shape, shape, strict=True)
    )
    if array.ndim and not fits:
        raise ValueError(f"{name} has the shape {array.shape}, but needs {shape}, or 1 on an axis")
    return array if array.shape == shape else np.broadcast_to(array, shape)
