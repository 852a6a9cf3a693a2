"""Runs a job on any kind of source, with what it needs from a history or from labels elsewhere."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from typing import Any

from runscore.core.accumulator import Accumulator
from runscore.core.settings import checked
from runscore.engines.databases import is_ibis
from runscore.engines.spark import is_spark, is_stream
from runscore.sources.clusters import from_pandas_on_spark, score_dask
from runscore.sources.columns import Columns, names_in
from runscore.sources.history import read_scales
from runscore.sources.job import Job, OnProgress, Piece
from runscore.sources.notation import Notation
from runscore.sources.paths import StrPath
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
    state: StrPath | None = None
    checkpoint: StrPath | None = None
    max_wait: timedelta | None = None
    cutoff: Any = None

    def __post_init__(self) -> None:
        if (self.labels is None) == bool(names_in(self.on)):
            raise TypeError("labels= (--labels) and on= (--on) go together")
        if is_stream(self.rows) == (self.state is None):
            raise TypeError("a streaming Spark frame and state= go together")
        if self.state is None and (self.checkpoint or self.max_wait or is_stream(self.labels)):
            raise TypeError(
                "checkpoint=, max_wait= and a stream of labels are for a streaming frame"
            )
        if self.history is None and (names_in(self.series) or self.season is not None):
            raise TypeError("series= (--series) and season= (--season) need history= (--history)")
        if self.history is None and self.cutoff is not None:
            raise TypeError("cutoff= (--cutoff) needs history= (--history)")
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
        t = roles.get("t")
        if self.max_wait and self.history is None and not template.blueprint.schema.timed:
            roles = roles | {"t": None}  # it only measures the wait
        job = self.job(template, roles, notation)
        if adds_comparison and job.columns.of("series") and not job.columns.of("block"):
            job = replace(job, blocks_by_series=True)
        if self.state is not None:
            return require_extra("runscore.sources.streaming", "spark").start_query(
                self.rows,
                self.labels,
                self._with_ids(job),
                t,
                self.state,
                self.checkpoint,
                self.max_wait,
            )
        if in_engine := self._in_engine(self._with_ids(job)):
            return in_engine.finish()
        if self.labels is not None:
            return self.score_here(job, on_progress)
        if _is_dask(self.rows):
            return score_dask(self.rows, job).finish()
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
            with closing(_reader(self.rows, "the table", on_progress)(job)) as pieces:
                return Progress.of(pieces, job).finish()
        return require_extra("runscore.sources.labels", "join").score_joined(
            _reader(self.rows, "the predictions", on_progress),
            _reader(self.labels, "the labels"),
            self._with_ids(job),
        )

    def _with_ids(self, job: Job) -> Job:
        if self.labels is None:
            return job
        return replace(job, columns=job.columns.having(on=names_in(self.on)))

    def _in_engine(self, job: Job) -> Progress | None:
        rows, labels = map(_as_spark, (self.rows, self.labels))
        for is_engine, extra in (is_spark, "spark"), (is_ibis, "sql"):
            if is_engine(rows) and (labels is None or is_engine(labels)):
                queries = require_extra("runscore.sources.queries", extra)
                progress: Progress | None = queries.score_in_engine(rows, labels, job)
                return progress
        return None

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
        if (cutoff := names_in(self.cutoff)) and (cutoff[1:] or not times):
            raise TypeError("cutoff= (--cutoff) names one column, and needs t= (--time)")
        # Without a window of time, `t` only serves the history.
        columns = Columns.named(
            blueprint, **roles | ({} if blueprint.schema.timed else {"t": None})
        )
        past = Columns({"y_true": columns.roles["y_true"], "series": series, "t": times})
        reading = Job(template, past, notation)
        with closing(_reader(self.history, "the history")(reading)) as pieces:
            scales = read_scales(pieces, reading, self.season or 1, bool(cutoff))
        columns = columns.without(*SCALES).having(series=series, as_of=cutoff or times)
        return Job(template, columns, notation, scales)


def _reader(
    source: Any, origin: str, on_progress: OnProgress | None = None
) -> Callable[[Job], Generator[Piece, None, None]]:
    if is_on_cluster(source):
        raise TypeError(
            f"{origin} cannot be on a cluster, since history= and labels= are worked out in this "
            "process: pass files or a local table, or join the columns on the cluster first. "
            "Spark joins the labels itself if both sides are its frames"
        )
    if (paths := _paths_in(source)) is not None:
        return partial(_files().read_files, paths, on_progress=on_progress)
    return partial(read_table, source, origin=origin)


def is_on_cluster(source: Any) -> bool:
    return _is_dask(source) or is_spark(_as_spark(source))


def _is_dask(source: Any) -> bool:
    return type(source).__module__.startswith("dask")


def _as_spark(source: Any) -> Any:
    return from_pandas_on_spark(source) if hasattr(type(source), "to_spark") else source


def _paths_in(source: Any) -> Any:
    paths = [source] if isinstance(source, str | os.PathLike) else source
    is_listed = isinstance(paths, list | tuple | Iterator)
    return paths if is_listed and not hasattr(paths, "__arrow_c_stream__") else None


def _files() -> Any:
    return require_extra("runscore.sources.files", "files")
