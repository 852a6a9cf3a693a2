"""The demo's first part: the same rows scored online, in shards, and by the batch formulas."""

from __future__ import annotations

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Column, Table

import runscore as rs
from runscore.core.view import Readings

SHARDS = 4
FEATURES = 6
INTRODUCTION = """\
A linear model learns FiveThirtyEight's approval rating from five pollsters' figures, predicting \
each day before it sees the answer. The data are FiveThirtyEight's, shipped with river as \
TrumpApproval."""


def show(console: Console) -> None:
    console.print(INTRODUCTION)
    online, y, p = _learn()
    merged = _score_in_workers(y, p)
    columns = {
        "row by row": online.result(),
        f"{SHARDS} shards merged": merged.result(),
        "batch formulas": _batch_formulas(y, p),
    }
    table = Table("", *(Column(name, justify="right") for name in columns), box=box.SIMPLE_HEAD)
    table.add_row("rows", *(f"{count:,}" for count in (online.count, merged.count, len(y))))
    for name in online.members:
        table.add_row(name, *(f"{results[name]:.12f}" for results in columns.values()))
    console.print(table)
    *ours, batch = (np.array(list(results.values())) for results in columns.values())
    console.print(f"The largest relative difference is {np.abs(ours / batch - 1).max():.1e}.")


def _suite() -> rs.Suite:
    return rs.Suite(rs.Suite(), rs.AdjustedR2(n_features=FEATURES))


def _learn() -> tuple[rs.Suite, Readings, Readings]:
    """The scores of a model as it learns, its targets and its predictions."""
    # Imported here, since the workers load this module and need none of it.
    from river import datasets, evaluate, linear_model, preprocessing

    rows: Any = list(datasets.TrumpApproval())
    model = preprocessing.StandardScaler() | linear_model.LinearRegression(intercept_lr=0.5)
    suite = _suite()
    steps = evaluate.iter_progressive_val_score(
        rows, model, rs.to_river(suite), step=1, yield_predictions=True
    )
    predictions = [step["Prediction"] for step in steps]
    return suite, np.array([y for _, y in rows]), np.array(predictions)


def _score_in_workers(y: Readings, p: Readings) -> rs.Suite:
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        return rs.merge(pool.map(_score, np.array_split(y, SHARDS), np.array_split(p, SHARDS)))


def _score(y: Readings, p: Readings) -> rs.Suite:
    suite = _suite()
    suite.update(y, p)
    return suite


def _batch_formulas(y: Readings, p: Readings) -> dict[str, float]:
    e, n = y - p, len(y)
    mse = np.mean(e**2)
    return {
        "mae": np.mean(np.abs(e)),
        "mbe": np.mean(e),
        "mse": mse,
        "rmse": np.sqrt(mse),
        "r2": 1 - mse / np.var(y),
        "adjusted_r2": 1 - mse / np.var(y) * (n - 1) / (n - FEATURES - 1),
    }
