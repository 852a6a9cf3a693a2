"""Every metric of the catalogue: by row, on 1,000 rows and on 10 million."""

from functools import partial

import numpy as np
import polars as pl
import river.metrics
from sklearn import metrics as sk

import runscore as rs
from benchmarks import harness
from runscore.metrics.catalogue import CATALOGUE

SETTINGS = {
    "AdjustedR2": {"n_features": 3},
    "ErrorQuantile": {"q": 0.99},
    "MASE": {"scale": 2},
    "RMSSE": {"scale": 2},
    "Pinball": {"alpha": 0.9},
}
POWERS = (1.5, 1.3)  # 1.5 needs only square roots, here and in the peers
BOUND_BY_MEMORY = {"MAE", "MAPE", "MaxError", "Pinball"}
BOUND_BY_LIBM = {
    "MSLE",
    "RMSLE",
    "PoissonDeviance",
    "GammaDeviance",
    "TweedieDeviance",
    "D2Tweedie",
}
Y, P = pl.col("y"), pl.col("p")
E = Y - P


def mean_square(x):
    return x @ x / len(x)


def mean_size(x):
    return np.abs(x, out=x).mean()


def msle(y, p):
    return mean_square(np.log((1 + y) / (1 + p)))


def pinball(e, alpha):
    return (alpha - 0.5) * e.mean() + 0.5 * mean_size(e)


def gamma(ratio):
    return 2 * (ratio.mean() - np.log(ratio).mean() - 1)


def tweedie_sums(y, p, power):
    """The means of y^(2 − power), y·p^(1 − power) and p^(2 − power), from two powers."""
    q = 1 / np.sqrt(p) if power == 1.5 else p ** (1 - power)
    return (y ** (2 - power)).mean(), y @ q / len(y), p @ q / len(y)


def tweedie_expressions(power):
    q = 1 / P.sqrt() if power == 1.5 else P.pow(1 - power)
    return (Y.sqrt() if power == 1.5 else Y.pow(2 - power)).mean(), (Y * q).mean(), (P * q).mean()


def tweedie(own, mixed, predicted, power):
    return 2 * (own / ((1 - power) * (2 - power)) - mixed / (1 - power) + predicted / (2 - power))


def d2(own, mixed, predicted, mean, power):
    flat = mean ** (2 - power)
    return 1 - tweedie(own, mixed, predicted, power) / tweedie(own, flat, flat, power)


def peers_of(metric):
    """scikit-learn's function, and the metric as an expert writes it in NumPy and in Polars."""
    power = getattr(metric, "power", 1.5)
    log_error = ((1 + Y) / (1 + P)).log()
    return {
        "MAE": (sk.mean_absolute_error, lambda y, p: mean_size(y - p), E.abs().mean()),
        "MSE": (sk.mean_squared_error, lambda y, p: mean_square(y - p), (E**2).mean()),
        "RMSE": (
            sk.root_mean_squared_error,
            lambda y, p: mean_square(y - p) ** 0.5,
            (E**2).mean().sqrt(),
        ),
        "R2": (
            sk.r2_score,
            lambda y, p: 1 - mean_square(y - p) / mean_square(y - y.mean()),
            1 - (E**2).mean() / Y.var(0),
        ),
        "ExplainedVariance": (
            sk.explained_variance_score,
            lambda y, p: 1 - (y - p).var() / mean_square(y - y.mean()),
            1 - E.var() / Y.var(),
        ),
        "MaxError": (sk.max_error, lambda y, p: np.abs(e := y - p, out=e).max(), E.abs().max()),
        "MedianAE": (
            sk.median_absolute_error,
            lambda y, p: np.median(np.abs(e := y - p, out=e), overwrite_input=True),
            E.abs().median(),
        ),
        "Pinball": (
            partial(sk.mean_pinball_loss, alpha=0.9),
            lambda y, p: pinball(y - p, 0.9),
            0.4 * E.mean() + 0.5 * E.abs().mean(),
        ),
        "MAPE": (
            sk.mean_absolute_percentage_error,
            lambda y, p: mean_size((y - p) / y),
            (E / Y).abs().mean(),
        ),
        "MSLE": (sk.mean_squared_log_error, msle, (log_error**2).mean()),
        "RMSLE": (
            sk.root_mean_squared_log_error,
            lambda y, p: msle(y, p) ** 0.5,
            (log_error**2).mean().sqrt(),
        ),
        "PoissonDeviance": (
            sk.mean_poisson_deviance,
            lambda y, p: 2 * (y @ np.log(y / p) - y.sum() + p.sum()) / len(y),
            2 * (Y * (Y / P).log() - E).mean(),
        ),
        "GammaDeviance": (
            sk.mean_gamma_deviance,
            lambda y, p: gamma(y / p),
            2 * ((Y / P - (Y / P).log()).mean() - 1),
        ),
        "TweedieDeviance": (
            partial(sk.mean_tweedie_deviance, power=power),
            lambda y, p: tweedie(*tweedie_sums(y, p, power), power),
            tweedie(*tweedie_expressions(power), power),
        ),
        "D2Tweedie": (
            partial(sk.d2_tweedie_score, power=power),
            lambda y, p: d2(*tweedie_sums(y, p, power), y.mean(), power),
            d2(*tweedie_expressions(power), Y.mean(), power),
        ),
    }.get(type(metric).__name__)


def every_metric():
    for name, kind in CATALOGUE.items():
        if "Tweedie" in name:
            yield from ((f"{name}({power})", kind(power)) for power in POWERS)
        else:
            yield name, kind(**SETTINGS.get(name, {}))


def feed(metric, rows):
    for y, p in rows:
        metric.update(y, p)


def alone(label, call, per=1):
    """Time work that no peer does."""
    if harness.only in label:
        harness.note(label, harness.show(harness.best_times({"": call}, 0.1)[""] / per))


def by_row(metrics, y, p):
    rows = list(zip(y.tolist(), p.tolist(), strict=True))
    for name, metric in metrics.items():
        label, ours = f"{name}, one row", partial(feed, metric.fresh(), rows)
        if hasattr(river.metrics, name):
            peer = {"river": partial(feed, getattr(river.metrics, name)(), rows)}
            harness.race(label, ours, peer, 4, per=len(rows), seconds=0.3)
        else:
            alone(label, ours, len(rows))


def small(metrics, y, p):
    for name, metric in metrics.items():
        label, ours = f"{name}, 1,000 rows", partial(metric, y, p)
        if peers := peers_of(metric):
            harness.race(label, ours, {"scikit-learn": partial(peers[0], y, p)}, 10, seconds=0.2)
        else:
            alone(label, ours)


def large(metrics, y, p):
    frame = pl.DataFrame({"y": y, "p": p}).lazy()
    for name, metric in metrics.items():
        label, ours = f"{name}, 10M rows", partial(metric, y, p)
        if harness.only not in label:
            continue
        if peers := peers_of(metric):
            query = frame.select(peers[2])
            calls = {
                "NumPy": partial(peers[1], y, p),
                "Polars": lambda query=query: query.collect(engine="in-memory").item(),
                "Polars streaming": lambda query=query: query.collect(engine="streaming").item(),
            }
            tolerance = getattr(metric, "accuracy", 1e-9)
            np.testing.assert_allclose([call() for call in calls.values()], ours(), tolerance)
            kind = type(metric).__name__
            target = 1 if kind in BOUND_BY_LIBM else 1.5 if kind in BOUND_BY_MEMORY else 2
            harness.race(label, ours, calls, target, seconds=0.3)
        else:
            alone(label, ours)


def whole_suite(metrics, y, p):
    suite = rs.Suite(**{f"m{i}": metric for i, metric in enumerate(metrics.values())})
    harness.race(
        f"a suite of all {len(metrics)}, 10M rows",
        partial(suite, y, p),
        {"one at a time": lambda: [metric(y, p) for metric in metrics.values()]},
    )


def run():
    metrics = dict(every_metric())
    few, many = harness.sample(1000)[:2], harness.sample(10_000_000)[:2]
    by_row(metrics, *few)
    small(metrics, *few)
    large(metrics, *many)
    whole_suite(metrics, *many)
