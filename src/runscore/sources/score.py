"""`score`: from a source of rows and the names of its columns to a filled accumulator."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any, TypeAlias, TypeVar

from runscore.core.accumulator import Accumulator
from runscore.core.settings import template_spec
from runscore.inference.intervals import WithInterval
from runscore.metrics.suite import Suite
from runscore.sources.columns import names_in
from runscore.sources.models import comparing
from runscore.sources.notation import Notation
from runscore.sources.paths import StrPath
from runscore.sources.running import Sources
from runscore.wrappers.groups import GroupBy
from runscore.wrappers.outputs import naming_outputs

Names: TypeAlias = Hashable | Sequence[Any] | Mapping[str, Any]
Template = TypeVar("Template", bound=Accumulator)


def score(
    source: Any,
    metric: Template | None = None,
    *,
    y_true: Names = "y_true",
    y_pred: Names = None,
    w: Hashable = None,
    t: Hashable = None,
    key: Names = None,
    block: Names = None,
    history: Any = None,
    series: Names = None,
    season: int | None = None,
    cutoff: Hashable = None,
    labels: Any = None,
    on: Names = None,
    state: StrPath | None = None,
    checkpoint: StrPath | None = None,
    max_wait: timedelta | None = None,
    decimal: str = ".",
    thousands: str | None = None,
    encoding: str = "utf-8",
    time_format: str | None = None,
    escape: str | None = None,
    row_names: bool = False,
    keep_totals: bool = False,
    **inputs: Names,
) -> Template | Any:
    """A new accumulator like `metric`, filled from the named columns of `source`.

    `source` is a path, glob or folder or a list of them (CSV, TSV, JSON Lines, Parquet or Feather;
    text may be compressed); a pandas, Polars or Arrow table; a `pyarrow.dataset`; an Arrow stream,
    such as a DuckDB query; a Dask data frame, which is scored on its workers; or a Spark data frame
    or an Ibis table, whose own engine computes the sums.

    `metric` is a template, and stays empty. Without one the default suite is used, for each `key`
    if there is one. If `y_pred` names several models, as a list of columns or a dict of them by
    model, two are put in a `Compare` and more in a `Leaderboard`. Their other inputs are named
    likewise, or as in `lower="{model}-lo-80"`. `key` and `block` may name several
    columns, as do `y_true` and `y_pred` for `PerOutput`. Several key columns give their names to
    a `GroupBy` that has none. `inputs` name the columns of whatever else the formulas use, as in
    `price="unit_price"`. Like `y_pred`, each is otherwise looked for under its own name.

    `history` is a source of training rows. It gives each `series` its `naive_mae` and `naive_rmse`,
    from values `season` rows apart (1 by default), in the order of `t` or else as they come.
    It must end before the forecasts, unless `cutoff` names the column of each forecast's origin:
    each row is then scaled by the history up to that time.
    `labels` is a source of the targets, which are joined to the predictions `on` these columns.

    For a streaming Spark frame, this starts and returns a query that keeps the file `state`
    current. Spark's `checkpoint` lies beside that by default. A prediction and its label, from a
    second stream, wait for each other for `max_wait`, by the times `t` that both have.

    `decimal`, `thousands`, `encoding` and `time_format` (s, ms, us, ns, days, or as for `strptime`)
    say how text is written. In CSV, `escape` is the mark before a quote within quotes, `row_names`
    says that rows start with a field that the header lacks, and `keep_totals` scores rows that look
    like totals.

    >>> import pandas as pd
    >>> from runscore import MAE
    >>> score(pd.DataFrame({"sold": [3, 5], "y_pred": [2, 8]}), MAE(), y_true="sold").result()
    2.0
    """
    template: Any = _default(key, block) if metric is None else metric
    if not isinstance(template, Accumulator):
        raise TypeError(f"metric must be an accumulator, such as MAE(), not {metric!r:.80}")
    template_spec(template)  # refuses one that holds rows, which the result would lack
    schema, models = template.blueprint.schema, list(map(str, names_in(y_pred)))
    adds_comparison = len(models) > 1 and not (schema.compares or schema.per_output)
    if adds_comparison:
        template = comparing(template, models)
    if isinstance(template, GroupBy):
        template, key = _match_names(template, names_in(key))
    template = naming_outputs(template, names_in(y_true))
    roles = {"y_true": y_true, "y_pred": y_pred, "w": w, "t": t, "key": key, "block": block}
    notation = Notation(
        decimal=decimal,
        thousands=thousands,
        encoding=encoding,
        time_format=time_format,
        escape=escape,
        row_names=row_names,
        keep_totals=keep_totals,
    )
    sources = Sources(
        source, history, series, season, labels, on, state, checkpoint, max_wait, cutoff
    )
    return sources.score(template, roles | inputs, notation, adds_comparison)


def _default(key: Names, block: Names) -> Accumulator:
    template: Accumulator = WithInterval(Suite()) if names_in(block) else Suite()
    return GroupBy(template, list(map(str, names_in(key)))) if names_in(key) else template


def _match_names(groups: GroupBy, key: tuple[Any, ...]) -> tuple[GroupBy, tuple[Any, ...]]:
    """The groups and their key's columns, with the same names in the same order where possible."""
    names = list(map(str, key))
    if groups.names and sorted(groups.names) == sorted(names):
        return groups, tuple(key[names.index(name)] for name in groups.names)
    if groups.names is None and len(names) > 1:
        with suppress(ValueError):  # a column such as "count" cannot name a key
            groups = groups.blueprint.spec.having(names=tuple(names)).blank()
    return groups, key
