"""Dask and Spark: each partition is scored where it lies, and the states merge as a tree.

A task starts from an empty accumulator and changes none of its inputs, so one that is run again
gives the same state, which the scheduler uses once.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Any

from runscore.sources.errors import reading
from runscore.sources.job import Job
from runscore.sources.progress import Progress
from runscore.sources.tables import distinct, header_of, pieces_of_batches, score_table
from runscore.support.extras import require_extra

BRANCHES = 16
_ORIGIN = "the data frame"
_SPARK_STATES = "part long, state binary"


def refuse_order(job: Job) -> None:
    if job.template.blueprint.ordered:
        raise ValueError(
            f"{job.template.blueprint.spec} depends on the order of rows, which a cluster does "
            "not keep: use TimeRolling, Timeline, or Decayed with a timedelta"
        )


@reading(_ORIGIN)
def score_dask(frame: Any, job: Job) -> Progress:
    if not hasattr(frame, "columns"):
        raise TypeError(f"score takes a Dask data frame, not a {type(frame).__name__}")
    delayed = require_extra("dask", "dask").delayed
    refuse_order(job)
    header = header_of(frame.columns, frame._meta.index.names)  # noqa: SLF001
    found = job.columns.find(header, _ORIGIN)
    narrow = frame[[name for name in distinct(found) if name in frame.columns]]
    # Unlike a delayed call on each partition, this is fused with the task that reads it.
    states = narrow.map_partitions(
        partial(_score_dask_partition, job), meta=(None, object), enforce_metadata=False
    ).to_delayed()
    while len(states) > 1:
        starts = range(0, len(states), BRANCHES)
        states = [delayed(Progress.merged)(states[start : start + BRANCHES]) for start in starts]
    progress: Progress = states[0].compute()
    return progress


def _score_dask_partition(job: Job, partition: Any, partition_info: Any = None) -> Progress:
    return score_table(partition, job, f"partition {partition_info['number']}")


def from_pandas_on_spark(frame: Any) -> Any:
    named = header_of(frame.columns, frame.index.names)[len(frame.columns) :]
    levels = [name if name in named else f"_level_{i}" for i, name in enumerate(frame.index.names)]
    return frame.to_spark(index_col=levels)


def score_spark_columns(frame: Any, names: dict[Any, str], job: Job) -> Progress:
    """In Python on the workers. `names` has each of the job's columns as the frame calls it."""
    from pyspark import cloudpickle
    from pyspark.errors import PythonException

    refuse_order(job)
    narrow = frame.select(*dict.fromkeys(names.values()))
    states = narrow.mapInArrow(partial(_score_spark_partition, job, names), _SPARK_STATES)
    # With no number of partitions given, Spark sizes this level of the tree by the states' bytes.
    branches = states.repartition("part").sortWithinPartitions("part")
    try:
        merged = branches.mapInArrow(_merge_spark_states, _SPARK_STATES).collect()
    except PythonException as error:
        if ours := re.search(r"(?m)^(Value|Type)Error: (.*)", str(error)):
            raise (ValueError if ours[1] == "Value" else TypeError)(ours[2]) from error
        raise
    parts = (cloudpickle.loads(state) for _, state in merged)
    return Progress.merged(chain([Progress(job.template)], parts))


def _score_spark_partition(job: Job, names: dict[Any, str], batches: Any) -> Iterator[Any]:
    pieces = pieces_of_batches(batches, names, f"partition {_task_number()}")
    yield _as_spark_row(Progress.of(pieces, job))


def _merge_spark_states(batches: Any) -> Iterator[Any]:
    from pyspark import cloudpickle

    states = (cloudpickle.loads(state.as_py()) for batch in batches for state in batch["state"])
    for first in states:
        yield _as_spark_row(Progress.merged(chain([first], states)))


def _as_spark_row(progress: Progress) -> Any:
    import pyarrow as pa
    from pyspark import cloudpickle

    state = cloudpickle.dumps(progress)  # type: ignore[no-untyped-call]
    return pa.record_batch({"part": [_task_number()], "state": [state]})


def _task_number() -> int:
    from pyspark import TaskContext

    context = TaskContext.get()
    return context.partitionId() if context else 0
