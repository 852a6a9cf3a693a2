"""All of an accumulator's results at one moment, and the forms in which users get them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runscore.metrics.blueprint import Blueprint
from runscore.metrics.view import flatten, split
from runscore.support.extras import require_extra

_BUCKET = np.dtype([("label", "i8"), ("slot", "intc"), ("older", "intc")])


@dataclass(frozen=True)
class Snapshot:
    """A row for each group, or for each bucket of each group."""

    blueprint: Blueprint
    counts: NDArray[np.int64]
    results: dict[str, Any]
    keys: list[Any] | None
    groups: NDArray[np.integer]
    """Each row's place in `keys`."""
    starts: NDArray[np.int64] | None
    """Each row's bucket, in microseconds."""

    @classmethod
    def of(cls, accumulator: Any) -> Snapshot:
        store, keys, (data, buckets) = accumulator._read_all()
        readings = np.frombuffer(data).reshape(-1, store.reading_width)
        groups, starts = np.arange(len(readings)), None
        if buckets is not None:
            listed = np.frombuffer(buckets, _BUCKET)
            order = np.lexsort((listed["label"], listed["slot"]))
            readings, groups, starts = (
                readings[order],
                listed["slot"][order],
                listed["label"][order],
            )
        blueprint = accumulator._blueprint
        counts = readings[:, 0].astype(np.int64)
        return cls(blueprint, counts, blueprint.view.results(readings), keys, groups, starts)

    def result(self, groups: NDArray[np.intp] | None = None) -> Any:
        """What `result()` returns, for all the groups or for some."""
        results = unwrap(self.blueprint, self.results)
        if groups is not None and self.keys is not None:
            return dict(zip([self.keys[i] for i in groups], split(results, groups), strict=True))
        rows = split(results)
        if self.starts is not None and self.blueprint.bucket_start is not None:
            labels = self.starts.tolist()
            times = {label: self.blueprint.bucket_start(label) for label in set(labels)}
            series: list[dict[Any, Any]] = [{} for _ in self.keys or [None]]
            for group, label, row in zip(self.groups.tolist(), labels, rows, strict=True):
                series[group][times[label]] = row
            rows = series
        return rows[0] if self.keys is None else dict(zip(self.keys, rows, strict=False))

    def brief(self) -> str:
        if self.keys is not None:
            return f"groups={len(self.keys)}"
        return repr(self.result()) if self.starts is None else f"buckets={len(self.starts)}"

    def columns(self) -> dict[str, NDArray[Any]]:
        columns = {} if self.keys is None else self._key_columns(self.keys)
        if self.starts is not None:
            columns["time"] = self.starts.astype("M8[us]")
        columns["count"] = self.counts
        for name, results in self.results.items():
            if name != "count":  # the Count metric, which the column above already gives
                columns.update(flatten(name, results))
        return columns

    def _key_columns(self, keys: list[Any]) -> dict[str, NDArray[Any]]:
        names, parts = self.blueprint.key_names, [keys]
        if set(map(type, keys)) == {tuple} and len(set(map(len, keys))) == 1:
            parts = list(map(list, zip(*keys, strict=True)))
            names = names or tuple(f"key_{i}" for i in range(len(parts)))
        elif names:
            parts *= len(names)
        return {
            name: np.fromiter(part, object, len(part))[self.groups]
            for name, part in zip(names or ["key"], parts, strict=True)
        }

    def frame(self) -> Any:
        frame = require_extra("pandas", "pandas").DataFrame(self.columns()).infer_objects()
        for name, keys in ({} if self.keys is None else self._key_columns(self.keys)).items():
            if frame[name].dtype.kind == "f":  # integers beside None would lose digits
                frame[name] = frame[name].astype(object)
                frame.loc[:, name] = keys
        if self.starts is not None:
            frame["time"] = frame["time"].dt.tz_localize("UTC").dt.tz_convert(self.blueprint.zone)
        return frame


def unwrap(blueprint: Blueprint, results: dict[str, Any]) -> Any:
    """A suite's results by name, or a lone metric's bare."""
    return results if blueprint.is_suite else next(iter(results.values()))
