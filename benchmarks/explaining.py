"""`explain` on rows against the `sliceline` package, and on large states."""

import numpy as np
import pyarrow.compute as pc

import runscore as rs
from benchmarks import harness
from benchmarks.causes import DAY, FEATURES, trips


def sliceline_search(before, after):
    """The same search: the ten best segments of one or two of the same eight features.

    It needs bins and one positive error for each row, and is given them ready made: deciles as
    small integers, and errors that count up after and down before.
    """
    from sliceline.slicefinder import Slicefinder

    def codes(name):
        values = np.concatenate([side[name].to_numpy() for side in (before, after)])
        if len(distinct := np.unique(values)) <= 20:
            return np.searchsorted(distinct, values) + 1
        return np.digitize(values, np.quantile(values, np.arange(1, 10) / 10)) + 1

    table = np.stack([codes(name) for name in FEATURES], axis=1)
    old, new = (np.abs(pc.subtract(s["y_true"], s["y_pred"]).to_numpy()) for s in (before, after))
    errors = np.concatenate([-old, new])
    errors -= errors.min()
    finder = Slicefinder(alpha=0.99, k=10, max_l=2, min_sup=200, verbose=False)
    return lambda: finder.fit(table, errors)


def from_rows():
    rng = np.random.default_rng(0)
    before = trips(rng, 100_000)
    for label, shift in [("", None), (", beside a shift of traffic", "both")]:
        after = trips(rng, 100_000, shift, "range")
        harness.race(
            f"200,000 rows, 8 features{label}",
            lambda after=after: rs.explain(before, after, metric=rs.MAE(), features=FEATURES),
            {"sliceline": sliceline_search(before, after)},
            10,
        )


def from_state(label, metric, names, target=""):
    label = f"1,000 groups × 365 days, {label}"
    if not harness.is_wanted(label):
        return
    day, group = np.indices((365, 1000)).reshape(2, -1).repeat(10, axis=1)
    y, p, _ = harness.sample(len(day))
    p = np.where((group == 7) & (day >= 300), 3 * p - 2 * y, p)
    history = rs.GroupBy(rs.Timeline(metric, "day"), names)
    history.update(y, p, key=np.divmod(group, 25) if names[1:] else group, t=day * DAY)
    assert rs.explain(history).segments[0].keys in [(7,), ((0, 7),)]
    best = harness.best_times({"runscore": lambda: rs.explain(history)}, 1)["runscore"]
    harness.note(label, harness.show(best), target + " **missed**" * bool(target and best >= 1))


def run():
    from_state("the default suite", rs.Suite(), ["store"], "under 1 s")
    from_state("two key columns", rs.Suite(), ["region", "product"], "under 1 s")
    from_state("with intervals", rs.WithInterval(rs.MAE()), ["store"], "under 1 s")
    from_state("the median", rs.MedianAE(), ["store"], "under 1 s")
    if not harness.is_wanted("200,000 rows, 8 features, beside a shift of traffic"):
        return
    try:
        from_rows()
    except ModuleNotFoundError as error:
        harness.note("from rows", f"skipped without {error.name}: pip install --group explaining")
