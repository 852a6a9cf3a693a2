"""Files and Dask, against the query that an expert would write; merging many states; start-up."""

import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

import runscore as rs
from benchmarks import harness
from benchmarks.harness import best_times, note, race, sample, show

ROWS = 10_000_000
STORES = 1000

# Each peer computes the fewest aggregates from which the metrics follow.
y, p = pl.col("y_true"), pl.col("y_pred")
e = y - p
POLARS_FIVE = {"mae": e.abs().mean(), "mbe": e.mean(), "mse": (e * e).mean(), "var": y.var(0)}
POLARS_TEN = POLARS_FIVE | {
    "max_error": e.abs().max(),
    "mape": (e / y).abs().mean(),
    "smape": 2 * (e.abs() / (y.abs() + p.abs())).mean(),
    "size": y.abs().mean(),
    "pinball": pl.max_horizontal(0.9 * e, -0.1 * e).mean(),
}
SQL_FIVE = "avg(abs(e)), avg(e), avg(e * e), var_pop(y_true)"
SQL_TEN = (
    f"{SQL_FIVE}, max(abs(e)), avg(abs(e / y_true)), 2 * avg(abs(e) / (abs(y_true) + abs(y_pred))),"
    " avg(abs(y_true)), avg(greatest(0.9 * e, -0.1 * e))"
)
TEN = rs.Suite(rs.Suite(), rs.MaxError(), rs.MAPE(), rs.SMAPE(), rs.WAPE(), rs.Pinball(0.9))


def make_table(rows=ROWS):
    targets, predictions, _ = sample(rows)
    names = pa.array([f"store {number}" for number in range(STORES)])
    stores = names.take(np.random.default_rng(1).integers(STORES, size=rows))
    return pa.table({"y_true": targets, "y_pred": predictions, "store": stores})


def is_wanted(*labels):
    return any(harness.only in label for label in labels)


def sql(aggregates, source, rest=""):
    query = f"select {aggregates} from (select *, y_true - y_pred as e from {source}) {rest}"
    return duckdb.sql(query).fetchall()


def from_parquet(path):
    race(
        "Parquet, 10M rows, default suite",
        lambda: rs.score(path).result(),
        {
            "Polars": lambda: (
                pl.scan_parquet(path).select(**POLARS_FIVE).collect(engine="streaming")
            ),
            "DuckDB": lambda: sql(SQL_FIVE, f"'{path}'"),
        },
        1,
    )
    grouped = pl.scan_parquet(path).group_by("store").agg(**POLARS_TEN)
    race(
        "Parquet, 10M rows, ten metrics by 1,000 stores",
        lambda: rs.score(path, rs.GroupBy(TEN), key="store").to_columns(),
        {
            "Polars": lambda: grouped.collect(engine="streaming"),
            "DuckDB": lambda: sql(f"store, {SQL_TEN}", f"'{path}'", "group by store"),
        },
        1,
    )


def from_csv(table, path, label="CSV, 10M rows, default suite"):
    if not is_wanted(label, keyed := f"{label}, by 1,000 stores"):
        return
    pl.from_arrow(table).write_csv(path)
    names = ["y_true", "y_pred"]
    typed = pyarrow.csv.ConvertOptions(
        include_columns=names, column_types=dict.fromkeys(names, pa.float64())
    )
    scan = pl.scan_csv(path, schema_overrides=dict.fromkeys(names, pl.Float64))
    declared = "{'y_true': 'double', 'y_pred': 'double', 'store': 'varchar'}"
    rows = f"read_csv('{path}', columns={declared}, header=true)"
    race(
        label,
        lambda: rs.score(path).result(),
        {
            "Polars": lambda: scan.select(**POLARS_FIVE).collect(engine="streaming"),
            "DuckDB": lambda: sql(SQL_FIVE, rows),
            "pyarrow reading": lambda: pyarrow.csv.read_csv(path, convert_options=typed),
            "pyarrow streaming": lambda: sum(
                map(len, pyarrow.csv.open_csv(path, convert_options=typed))
            ),
        },
        1,
    )
    grouped = scan.group_by("store").agg(**POLARS_FIVE)
    race(
        keyed,
        lambda: rs.score(path, key="store").to_columns(),
        {
            "Polars": lambda: grouped.collect(engine="streaming"),
            "DuckDB": lambda: sql(f"store, {SQL_FIVE}", rows, "group by store"),
        },
        1,
    )


def on_dask(path):
    labels = "Dask, 10M rows in the workers' memory", "Dask, 10M rows from Parquet"
    if not is_wanted(*labels):
        return
    import dask
    import dask.dataframe as dd
    from distributed import Client, wait

    def expressions(frame):
        error = frame.y_true - frame.y_pred
        parts = error.abs().mean(), error.mean(), (error * error).mean(), frame.y_true.var(ddof=0)
        return dask.compute(*parts)

    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None):
        stored = dd.read_parquet(path, columns=["y_true", "y_pred"], split_row_groups=True)
        wait(held := stored.persist())
        for label, frame in zip(labels, (held, stored), strict=True):
            race(
                label,
                lambda frame=frame: rs.score(frame).result(),
                {"Dask's expressions": lambda frame=frame: expressions(frame)},
                2,
                seconds=2,
            )


def merging():
    targets, predictions, _ = sample(STORES)
    for name, template, keys, states in [
        ("the default suite", rs.Suite(), {}, 10_000),
        ("ten metrics by 1,000 stores", rs.GroupBy(TEN), {"key": np.arange(STORES)}, 1000),
    ]:
        label = f"merging {states:,} states of {name}"
        if not is_wanted(label):
            continue
        part = template.fresh()
        part.update(targets, predictions, **keys)
        parts, sent = [part.copy() for _ in range(states)], pickle.dumps(part)
        best = best_times(
            {
                "held": lambda parts=parts: rs.merge(parts),
                "sent": lambda sent=sent, states=states: rs.merge(
                    map(pickle.loads, [sent] * states)
                ),
            },
            0.3,
        )
        note(
            label,
            f"{show(best['held'])}; from pickles of {len(sent):,} bytes, {show(best['sent'])}",
        )


def start_up(label="runscore --help"):
    if is_wanted(label):
        command = [
            sys.executable,
            "-c",
            "from runscore.cli.main import main; main()",
            "--help",
        ]
        best = best_times(
            {label: lambda: subprocess.run(command, capture_output=True, check=True)}, 1
        )
        note(label, show(best[label]), "300 ms")


def run():
    table = make_table()
    with tempfile.TemporaryDirectory() as folder:
        parquet = Path(folder, "rows.parquet")
        pyarrow.parquet.write_table(table, parquet)
        from_parquet(parquet)
        from_csv(table, Path(folder, "rows.csv"))
        on_dask(parquet)
    merging()
    start_up()
