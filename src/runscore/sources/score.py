"""`score`: from a source of rows and the names of its columns to a filled accumulator."""

from __future__ import annotations

import os
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, TypeAlias, TypeVar

from runscore.metrics.accumulator import Accumulator
from runscore.metrics.settings import template_spec
from runscore.metrics.suite import Suite
from runscore.sources.clusters import score_dask, score_spark
from runscore.sources.columns import Columns, names_in
from runscore.sources.job import Job
from runscore.sources.notation import Notation
from runscore.sources.tables import score_table
from runscore.support.extras import require_extra
from runscore.wrappers.groups import GroupBy
from runscore.wrappers.intervals import Compare, WithInterval

Names: TypeAlias = Hashable | Sequence[Any]
Template = TypeVar("Template", bound=Accumulator)


def score(
    source: Any,
    metric: Template | None = None,
    *,
    y_true: Names = "y_true",
    y_pred: Names = "y_pred",
    w: Hashable = None,
    t: Hashable = None,
    key: Names = None,
    block: Names = None,
    decimal: str = ".",
    thousands: str | None = None,
    encoding: str = "utf-8",
    time_format: str | None = None,
) -> Template:
    """A new accumulator like `metric`, filled from the named columns of `source`.

    `source` is a path, glob or folder or a list of them (CSV, TSV, JSON Lines or Parquet; text
    may be compressed); a pandas, Polars or Arrow table; a `pyarrow.dataset`; an Arrow stream, such
    as a DuckDB query; or a Dask or Spark data frame, which is scored on its workers.

    `metric` is a template, and stays empty. Without one the default suite is used, for each `key`
    if there is one, and compared if `y_pred` names two models. `key` and `block` may name several
    columns, as do `y_true` and `y_pred` for `PerOutput`.

    `decimal`, `thousands`, `encoding` and `time_format` (as for `strptime`) say how text is
    written.

    >>> import pandas as pd
    >>> from runscore import MAE
    >>> score(pd.DataFrame({"sold": [3, 5], "y_pred": [2, 8]}), MAE(), y_true="sold").result()
    2.0
    """
    template: Any = _default(y_pred, key, block) if metric is None else metric
    if not isinstance(template, Accumulator):
        raise TypeError(f"metric must be an accumulator, such as MAE(), not {metric!r:.80}")
    template_spec(template)  # refuses one that holds rows, which the result would lack
    columns = Columns.named(template._blueprint, y_true, y_pred, w=w, t=t, key=key, block=block)
    notation = Notation(decimal, thousands, encoding, time_format)
    filled: Template = _run(source, Job(template, columns, notation))
    return filled


def _default(y_pred: Names, key: Names, block: Names) -> Accumulator:
    template: Accumulator = Suite()
    if len(names_in(y_pred)) == 2:
        template = Compare(template)
    elif names_in(block):
        template = WithInterval(template)
    return GroupBy(template, list(map(str, names_in(key)))) if names_in(key) else template


def _run(source: Any, job: Job) -> Any:
    if type(source).__module__.startswith("dask"):
        return score_dask(source, job)
    if hasattr(type(source), "mapInArrow"):
        return score_spark(source, job)
    paths = [source] if isinstance(source, str | os.PathLike) else source
    if isinstance(paths, list | tuple | Iterator) and not hasattr(paths, "__arrow_c_stream__"):
        return require_extra("runscore.sources.files", "files").score_files(paths, job)
    return score_table(source, job)
