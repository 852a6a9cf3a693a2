"""Keeps a file of state current from a streaming Spark frame.

The file names the last micro-batch that it holds, and is replaced in one step. So a micro-batch
that Spark runs again after a crash counts once.
"""

from __future__ import annotations

import os
import re
import secrets
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

from runscore.core import documents, json_text
from runscore.core.accumulator import Accumulator
from runscore.core.engine import state_of
from runscore.core.settings import checked
from runscore.engines.dialects import CannotLower
from runscore.engines.relations import opened
from runscore.engines.spark import Spark, is_stream
from runscore.sources.clusters import refuse_order
from runscore.sources.errors import reading
from runscore.sources.job import Job
from runscore.sources.paths import StrPath
from runscore.sources.queries import log_reason, score_relation
from runscore.sources.stream_joins import join_streams, split_pairs
from runscore.sources.urls import is_url
from runscore.support.files import write_atomically

_ORIGIN = "the stream"
_MARK = re.compile(r"(stream-\w+)-batch-(\d+)")


def start_query(
    rows: Any,
    labels: Any,
    job: Job,
    t: Any,
    state: StrPath,
    checkpoint: StrPath | None,
    max_wait: timedelta | None,
) -> Any:
    """Returns Spark's `StreamingQuery`. `t` is the column by which labels may be waited for."""
    if is_url(os.fspath(state)):
        raise ValueError("state= must be a path that the driver can write, and not a URL")
    if (labels is None) != (max_wait is None) or not (labels is None or is_stream(labels)):
        raise TypeError("for a stream, labels= must be a second stream, and goes with max_wait=")
    if max_wait is not None and checked("max_wait", max_wait, timedelta) <= timedelta(0):
        raise ValueError(f"max_wait must be positive, not {max_wait}")
    refuse_order(job)
    with reading(_ORIGIN):
        if max_wait is None:
            names = job.columns.find(rows.columns, _ORIGIN)
        else:
            rows, names, job = join_streams(rows, labels, job, t, max_wait)
    keeper = _Keeper(Path(state).expanduser().absolute(), job, names, labels is not None)
    held, beside = keeper.load(), Path(f"{keeper.path}.checkpoint")
    if checkpoint is None and _mark_of(held) and not beside.exists():
        raise keeper.out_of_step("its checkpoint is gone")
    if not keeper.path.exists():  # so that it can be read, or cannot be written, from the start
        keeper.save(held)
    # The scheme keeps Spark from taking the path for one of the cluster's own file system.
    location = f"file:{beside.as_posix()}" if checkpoint is None else os.fspath(checkpoint)
    with reading(_ORIGIN):
        return rows.writeStream.option("checkpointLocation", location).foreachBatch(keeper).start()


@dataclass
class _Keeper:
    path: Path
    job: Job
    names: dict[Any, str]
    is_joined: bool
    has_logged: bool = False

    def __call__(self, rows: Any, batch: int) -> None:
        total = self.load()
        mark = _mark_of(total)
        name, last = (mark[1], int(mark[2])) if mark else (f"stream-{secrets.token_hex(8)}", -1)
        if batch not in (last, last + 1):
            raise self.out_of_step(f"it needs micro-batch {last + 1} next, but Spark has {batch}")
        rows.persist()  # several queries read it
        try:
            if batch == last:
                rows.count()  # a join keeps its own state only if all its rows are read
                return
            total.merge(self._score(rows))
        finally:
            rows.unpersist()
        saves = (state_of(total).saves or set()) - {f"{name}-batch-{last}"}
        state_of(total).saves = saves | {name, f"{name}-batch-{batch}"}
        self.save(total)

    def _score(self, rows: Any) -> Accumulator:
        unlabelled = unpredicted = 0
        if self.is_joined:
            rows, unlabelled, unpredicted = split_pairs(rows)
        relation = opened(Spark(rows), rows, self.names, "c")
        scored = score_relation(relation, self.job, _ORIGIN, self._log_once).accumulator
        state_of(scored).skipped += unlabelled * len(self.job.columns.roles["y_true"])
        state_of(scored).unpredicted = unpredicted
        return scored

    def _log_once(self, origin: str, reason: CannotLower) -> None:
        if not self.has_logged:
            log_reason(origin, reason)
        self.has_logged = True

    def load(self) -> Accumulator:
        """What the file holds, under the job's settings."""
        total = self.job.template.fresh()
        if not self.path.exists():
            return total
        own_kinds, spec = documents.own_kinds(total.blueprint), total.blueprint.spec
        try:
            held = documents.restore(json_text.read(self.path.read_bytes()), own_kinds)
            # A stream that an invalid row has stopped may go on by skipping it.
            alike = spec.having(on_invalid=held.on_invalid).blank().merge(held)
        except ValueError as error:
            raise ValueError(f"cannot go on from {self.path}: {error}") from None
        state_of(total).merge(state_of(alike), orders=state_of(alike).orders)
        return total

    def save(self, total: Accumulator) -> None:
        write_atomically(self.path, json_text.write(documents.describe(total)) + "\n")

    def out_of_step(self, why: str) -> ValueError:
        return ValueError(
            f"cannot go on from {self.path}: {why}. A state and its checkpoint go together, or "
            "rows would be lost or count twice: restore both, or delete both"
        )


def _mark_of(total: Accumulator) -> re.Match[str] | None:
    marks = list(filter(None, map(_MARK.fullmatch, state_of(total).saves or ())))
    if len(marks) > 1:
        raise ValueError("the state is a merge of several streams' states, so none can go on")
    return marks[0] if marks else None
