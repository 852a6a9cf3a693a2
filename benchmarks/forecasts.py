"""Back-tests, probabilistic scores and a training step, against the libraries made for them."""

from functools import partial
from importlib.util import find_spec

import numpy as np

import runscore as rs
from benchmarks import harness

MODELS = ["ets", "theta", "arima", "naive", "lgbm"]
SERIES, STEPS, PAST = 100_000, 28, 100


def back_test():
    import polars as pl
    from utilsforecast import losses
    from utilsforecast.evaluation import evaluate

    rng = np.random.default_rng(0)

    def frame(first, steps, columns, ids):
        keys = {
            "unique_id": ids.gather(np.arange(SERIES).repeat(steps)),
            "ds": np.tile(np.arange(first, first + steps), SERIES),
        }
        return pl.DataFrame(keys | {name: rng.lognormal(3, 1, SERIES * steps) for name in columns})

    suite = rs.Suite(rs.MAE(), rs.RMSE(), rs.SMAPE(), rs.MASE())
    theirs = [losses.mae, losses.rmse, losses.smape, partial(losses.mase, seasonality=7)]
    numbers = pl.Series(np.arange(SERIES))
    for kind, ids in ("text", "series_" + numbers.cast(str).str.zfill(6)), ("integer", numbers):
        label = f"back-test, 100,000 series × 28 × 5 models, 100 past steps, {kind} ids"
        if not harness.is_wanted(label):
            continue
        train, cv = frame(0, PAST, ["y"], ids), frame(PAST, STEPS, ["y", *MODELS], ids)

        def ours(cv=cv, train=train):
            named = {"key": "unique_id", "series": "unique_id", "y_true": "y", "y_pred": MODELS}
            return rs.score(cv, rs.GroupBy(suite), history=train, season=7, **named).mean()

        peer = partial(evaluate, cv, theirs, train_df=train, agg_fn="mean")
        expected = peer().filter(metric="mase")["ets"].item()
        np.testing.assert_allclose(ours()["mase"].values["ets"], expected, 1e-10)
        harness.race(label, ours, {"utilsforecast on Polars": peer}, 4)


def scores():
    import scoringrules as sr

    rng, n = np.random.default_rng(0), 500_000
    y, p, spread = harness.sample(n)
    std = 0.2 * p * spread
    samples, levels = p[:, None] + rng.normal(size=(n, 50)), np.arange(1, 24) / 24
    quantiles, lower, upper = np.sort(samples[:, :23]), p - std, p + std
    deciles = quantiles[:, 3:20:2].copy()

    def race(label, metric, inputs, peers, target):
        ours = partial(metric, y, **inputs)
        means = {name: lambda f=f: f(backend="numba").mean() for name, f in peers.items()}
        if harness.is_wanted(label):
            for peer in means.values():
                np.testing.assert_allclose(ours(), peer(), 1e-9)
        harness.race(label, ours, means, target)

    for fair, estimator in (False, "qd"), (True, "pwm"):
        peer = partial(sr.crps_ensemble, y, samples, estimator=estimator)
        label = f"{'fair ' * fair}CRPS, 500,000 × 50"
        race(label, rs.CRPS(fair), {"samples": samples}, {"scoringrules": peer}, 3)
    for table, alpha in (deciles, np.arange(1, 10) / 10), (quantiles, levels):
        peer = partial(sr.crps_quantile, y, table, alpha)
        label = f"QuantileScore, 500,000 × {len(alpha)}"
        race(label, rs.QuantileScore(alpha), {"quantiles": table}, {"scoringrules": peer}, 1.5)
    interval, normal = {"lower": lower, "upper": upper}, {"y_pred": p, "std": std}
    for metric, inputs, peer in [
        (rs.IntervalScore(0.8), interval, partial(sr.interval_score, y, lower, upper, 0.2)),
        (rs.NormalCRPS(), normal, partial(sr.crps_normal, y, p, std)),
        (rs.NormalNLL(), normal, partial(sr.logs_normal, y, p, std)),
    ]:
        race(f"{type(metric).__name__}, 500,000 rows", metric, inputs, {"scoringrules": peer}, 1.5)


def training_step():
    import torch
    import torchmetrics as tm

    target, preds, _ = (torch.tensor(each, dtype=torch.float32) for each in harness.sample(256))
    ours = rs.to_torchmetrics(rs.Suite())
    theirs = tm.MetricCollection(  # which has no mean bias
        {
            "mae": tm.MeanAbsoluteError(),
            "mse": tm.MeanSquaredError(),
            "rmse": tm.MeanSquaredError(squared=False),
            "r2": tm.R2Score(),
        }
    )
    for method in "forward", "update":
        own, peer = (partial(getattr(each, method), preds, target) for each in (ours, theirs))
        harness.race(f"training step, {method}, 256 rows", own, {"TorchMetrics": peer}, 5)


def run():
    parts = {"utilsforecast": back_test, "scoringrules": scores, "torchmetrics": training_step}
    for peer, part in parts.items():
        if find_spec(peer):
            part()
        else:
            harness.note(part.__name__, f"skipped: {peer} is not installed")
