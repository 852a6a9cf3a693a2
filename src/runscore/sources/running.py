"""Runs a job on any kind of source, with what it needs from a history or from labels elsewhere."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from runscore.core.accumulator import Accumulator
from runscore.core.settings import checked
from runscore.sources.clusters import score_dask, score_pandas_on_spark, score_spark
from runscore.sources.columns import Columns, names_in
from runscore.sources.history import read_scales
from runscore.sources.job import Job, OnProgress, Piece
from runscore.sources.notation import Notation
from runscore.sources.progress import Progress
from runscore.sources.scales import SCALES
from runscore.sources.tables import read_table, score_table
from runscore.support.extras import require_extra


@dataclass(frozen=True)
class Sources:
    """The rows to score, and the other sources that complete them."""

    rows: Any
    history: Any = None
    series: Any = None
    season: int | None = None
    labels: Any = None
    on: Any = None

    def __post_init__(self) -> None:
        if (self.labels is None) == bool(names_in(self.on)):
            raise TypeError("labels= (--labels) and on= (--on) go together")
        if self.history is None and (names_in(self.series) or self.season is not None):
            raise TypeError("series= (--series) and season= (--season) need history= (--history)")
        if self.season is not None and checked("season", self.season, int) < 1:
            raise ValueError(f"season must be at least 1, not {self.season}")

    def score(
        self,
        template: Accumulator,
        roles: dict[str, Any],
        notation: Notation,
        adds_comparison: bool,
        on_progress: OnProgress | None = None,
    ) -> Any:
        """`roles` names the columns of each argument of `update`.

        If the template compares models that the user only listed, the rows of a series are a block.
        """
        job = self.job(template, roles, notation)
        if adds_comparison and job.columns.of("series") and not job.columns.of("block"):
            job = replace(job, blocks_by_series=True)
        if self.labels is not None:
            return self.score_here(job, on_progress)
        if score_on_cluster := _cluster_of(self.rows):
            return score_on_cluster(self.rows, job).finish()
        if (paths := _paths_in(self.rows)) is not None:
            return _files().score_files(paths, job, on_progress)
        return score_table(self.rows, job).finish()

    def job(self, template: Accumulator, roles: dict[str, Any], notation: Notation) -> Job:
        if self.history is None:
            return Job(template, Columns.named(template.blueprint, **roles), notation)
        return self._scaled_job(template, roles, notation)

    def score_here(self, job: Job, on_progress: OnProgress | None = None) -> Any:
        """Piece by piece, in this process."""
        if self.labels is None:
            return Progress.of(_reader(self.rows, "the table", on_progress)(job), job).finish()
        return require_extra("runscore.sources.labels", "join").score_joined(
            _reader(self.rows, "the predictions", on_progress),
            _reader(self.labels, "the labels"),
            replace(job, columns=job.columns.having(on=names_in(self.on))),
        )

    def _scaled_job(self, template: Accumulator, roles: dict[str, Any], notation: Notation) -> Job:
        blueprint, series = template.blueprint, names_in(self.series)
        if not set(SCALES) & set(blueprint.schema.inputs):
            raise TypeError("a history is for metrics that need a scale, such as MASE without one")
        if given := [name for name in SCALES if names_in(roles.get(name))]:
            raise TypeError(f"{given[0]} comes from the history or from a column, not from both")
        if self.series is None and blueprint.schema.grouped:
            raise TypeError("name the history's series with series= (--series)")
        if len(times := names_in(roles.get("t"))) > 1:
            raise TypeError(f"t names one column, not {times!r:.80}")
        # Without a window of time, `t` only orders the history.
        columns = Columns.named(
            blueprint, **roles | ({} if blueprint.schema.timed else {"t": None})
        )
        past = Columns({"y_true": columns.roles["y_true"], "series": series, "t": times})
        reading = Job(template, past, notation)
        pieces = _reader(self.history, "the history")(reading)
        scales = read_scales(pieces, reading, self.season or 1)
        return Job(template, columns.without(*SCALES).having(series=series), notation, scales)


def _reader(
    source: Any, origin: str, on_progress: OnProgress | None = None
) -> Callable[[Job], Iterator[Piece]]:
    if _cluster_of(source):
        raise TypeError(
            f"{origin} cannot be on a cluster, since history= and labels= are worked out in this "
            "process: pass files or a local table, or join the columns on the cluster first"
        )
    if (paths := _paths_in(source)) is not None:
        return partial(_files().read_files, paths, on_progress=on_progress)
    return partial(read_table, source, origin=origin)


def is_on_cluster(source: Any) -> bool:
    return _cluster_of(source) is not None


def _cluster_of(source: Any) -> Callable[[Any, Job], Progress] | None:
    if type(source).__module__.startswith("dask"):
        return score_dask
    if hasattr(type(source), "mapInArrow"):
        return score_spark
    return score_pandas_on_spark if hasattr(type(source), "to_spark") else None


def _paths_in(source: Any) -> Any:
    paths = [source] if isinstance(source, str | os.PathLike) else source
    is_listed = isinstance(paths, list | tuple | Iterator)
    return paths if is_listed and not hasattr(paths, "__arrow_c_stream__") else None


def _files() -> Any:
    return require_extra("runscore.sources.files", "files")
