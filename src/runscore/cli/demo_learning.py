"""The demo's first part: models race as they learn, until the leaderboard has a winner."""

from __future__ import annotations

from typing import Any

from rich.console import Console

import runscore as rs
from runscore.cli.output import as_table

WARM_UP = 100
INTRODUCTION = f"""\
Five models learn FiveThirtyEight's approval rating from five pollsters' figures, predicting each \
day before they see the answer. After {WARM_UP} days to warm up, the leaderboard is read every \
day, and the race stops as soon as one model is left. The data are FiveThirtyEight's, shipped \
with river as TrumpApproval.
"""


def show(console: Console) -> None:
    from river import datasets

    console.print(INTRODUCTION)
    models, days = _models(), list[Any](datasets.TrumpApproval())
    board = rs.Leaderboard(rs.MAE(), models=tuple(models), baseline="slow")
    fewest = len(models)
    for day, (x, y) in enumerate(days, 1):
        if day > WARM_UP:
            board.update(y, {name: model.predict_one(x) for name, model in models.items()})
        ranking = board.result()
        if ranking.winner:
            console.print(
                f"day {day}: {ranking.winner} has won, with {len(days) - day} days to spare"
            )
            break
        if len(ranking.contenders) < fewest:
            fewest = len(ranking.contenders)
            console.print(f"day {day}: {', '.join(ranking.contenders)} may still be the best")
        for model in models.values():
            model.learn_one(x, y)
    console.print()
    console.print(as_table(board, console.width))


def _models() -> dict[str, Any]:
    from river import dummy, linear_model, neighbors, preprocessing, stats, tree

    learners: dict[str, Any] = {
        "slow": linear_model.LinearRegression(intercept_lr=0.1),
        "fast": linear_model.LinearRegression(intercept_lr=0.5),
        "knn": neighbors.KNNRegressor(engine=neighbors.LazySearch(50)),
        "tree": tree.HoeffdingTreeRegressor(),
        "mean": dummy.StatisticRegressor(stats.Mean()),
    }
    return {name: preprocessing.StandardScaler() | learner for name, learner in learners.items()}
