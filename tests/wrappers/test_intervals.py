import math
import pickle
from datetime import timedelta

import numpy as np
import pytest
from scipy import stats

import runscore as rs
from benchmarks import coverage
from runscore.expressions import e, mean
from runscore.metrics.catalogue import CATALOGUE

SMOOTH = rs.Suite(rs.MAE(), rs.MBE(), rs.MSE(), rs.RMSE(), rs.R2(), rs.Pearson(), rs.SMAPE())


def sample(rows, seed=0, outputs=()):
    """Positive targets, a model, and a worse one."""
    rng = np.random.default_rng(seed)
    y = rng.lognormal(1, 0.5, (rows, *outputs))
    return y, y * rng.lognormal(0, 0.1, y.shape), y * rng.lognormal(0.2, 0.3, y.shape)


def once(metric):
    return rs.Compare(metric, looks="one")


def of_errors(accumulator, *errors, **arguments):
    return accumulator(np.zeros_like(errors[0]), *(-np.asarray(x) for x in errors), **arguments)


def symmetric(half, centre=0.0):
    return centre + np.concatenate([half, -half])


def has_no_bounds(estimate):
    return np.isnan(estimate[1:]).all()


def assert_same(ours, theirs, rtol=1e-9):
    def numbers(result):
        if isinstance(result, dict | tuple):
            parts = result.values() if isinstance(result, dict) else result
            return [number for part in parts for number in numbers(part)]
        return [{None: 0, "a": 1, "b": 2}.get(result, result)]

    np.testing.assert_allclose(numbers(ours), numbers(theirs), rtol=rtol)


@pytest.mark.parametrize("level", [0.5, 0.95, 0.999999])
def test_a_mean_without_skew_gets_students_interval(level):
    errors = symmetric(np.random.default_rng(0).normal(size=10), 3)
    expected = stats.ttest_1samp(errors, 0).confidence_interval(level)
    assert_same(of_errors(rs.WithInterval(rs.MBE(), level), errors), (3, *expected), 1e-7)


def test_a_comparison_is_the_paired_t_test():
    rng = np.random.default_rng(0)
    b = rng.uniform(5, 50, 20)
    a = b + symmetric(rng.normal(size=10), 1)
    found = of_errors(rs.Compare(rs.MAE(), looks="one"), a, b)
    expected = stats.ttest_rel(a, b).confidence_interval()
    assert_same(found, (a.mean(), b.mean(), (1, *expected), "b"))


def test_unequal_blocks_match_the_matrix_form_of_bell_and_mccaffrey():
    half = np.array([1, 2, 3, 5, 9])
    blocks = np.repeat(np.arange(10), [*half, *half])
    errors = symmetric(np.random.default_rng(0).normal(size=half.sum()))
    n = len(errors)
    residual_maker = np.eye(n) - 1 / n
    columns = []
    for block in range(10):
        rows = blocks == block
        values, vectors = np.linalg.eigh(residual_maker[rows][:, rows])
        columns.append(residual_maker[:, rows] @ (vectors / values**0.5 @ vectors.T).sum(1) / n)
    contrasts = np.array(columns)
    spectrum = np.linalg.eigvalsh(contrasts @ contrasts.T)
    freedom = spectrum.sum() ** 2 / (spectrum**2).sum()
    margin = stats.t.ppf(0.975, freedom) * np.linalg.norm(contrasts @ errors)
    found = of_errors(rs.WithInterval(rs.MBE()), errors, block=blocks)
    assert_same(found[1:], (-margin, margin))


def test_bounded_metrics_use_the_log_and_the_logit():
    errors = symmetric(np.random.default_rng(0).uniform(0, 0.25, 10), 0.3)
    margin = stats.t.ppf(0.975, 19) * stats.sem(errors)
    ratio = math.exp(margin / 0.3)
    assert_same(of_errors(rs.WithInterval(rs.MAE()), errors), (0.3, 0.3 / ratio, 0.3 * ratio))

    class Share(rs.Metric):
        bounds = (0, 1)

        def formula(self):
            return mean(e)

    odds = 0.3 / 0.7 * np.exp(np.array([0, -margin, margin]) / (0.3 * 0.7))
    assert_same(of_errors(rs.WithInterval(Share()), errors), tuple(odds / (1 + odds)))


def test_skew_widens_only_the_side_of_the_tail():
    errors = np.random.default_rng(0).lognormal(size=30)
    plain = stats.ttest_1samp(errors, 0).confidence_interval()
    value, low, high = of_errors(rs.WithInterval(rs.MBE()), errors)
    assert low == pytest.approx(plain.low)
    # Hall's transformation takes the high bound's t statistic to the critical value.
    t, skew = (value - high) / stats.sem(errors), stats.skew(errors) / math.sqrt(30)
    hall = t + skew * t**2 / 3 + skew**2 * t**3 / 27 + skew / 6
    assert hall == pytest.approx(stats.t.ppf(0.025, 29))
    assert_same(of_errors(rs.WithInterval(rs.MBE()), -errors), (-value, -high, -low))


SETTINGS = {
    "AdjustedR2": {"n_features": 3},
    "ErrorQuantile": {"q": 0.9},
    "WithinTolerance": {"abs": 0.3},
    "MASE": {"scale": 2.0},
    "RMSSE": {"scale": 2.0},
}
NOT_SMOOTH = {"MaxError", "Count"}


@pytest.mark.parametrize("name", CATALOGUE)
def test_every_metric_has_bounds_in_its_range_or_none(name):
    metric, (y, a, b) = CATALOGUE[name](**SETTINGS.get(name, {})), sample(500)
    y = y * (np.arange(500) % 7 > 0) if name == "ZeroTargets" else y
    estimate, compared = rs.WithInterval(metric)(y, a), rs.Compare(metric)(y, a, b)
    assert_same((estimate.value, compared.a, compared.b), (*[metric(y, a)] * 2, metric(y, b)))
    if name in NOT_SMOOTH:
        assert has_no_bounds(estimate)
        assert has_no_bounds(compared.difference)
    else:
        assert metric.bounds[0] <= estimate.low < estimate.value < estimate.high <= metric.bounds[1]
    assert compared.better == (None if name in NOT_SMOOTH or metric.better is None else "a")


def test_a_formula_with_an_extreme_in_it_has_no_bounds():
    assert has_no_bounds(rs.WithInterval(rs.NRMSE(by="range"))(*sample(500)[:2]))


@pytest.mark.parametrize("rows", range(6))
def test_five_rows_are_the_fewest(rows):
    y, a, b = sample(rows)
    assert has_no_bounds(rs.WithInterval(rs.MAE())(y, a)) == (rows < 5)
    assert has_no_bounds(rs.Compare(rs.MAE(), looks="one")(y, a, b).difference) == (rows < 5)


def test_many_rows_do_not_make_up_for_few_blocks_or_one_dominant_weight():
    y, p, _ = sample(1000)
    mae = rs.WithInterval(rs.MAE())
    assert has_no_bounds(mae(y, p, block=np.arange(1000) % 2))
    assert has_no_bounds(mae(y, p, block=np.minimum(np.arange(1000), 20)))
    for heavy in 1e3, 1e30:
        assert has_no_bounds(mae(y, p, w=np.r_[heavy, np.ones(999)]))


def test_rows_without_weight_to_speak_of_add_no_certainty():
    y, p, _ = sample(60)
    light = rs.WithInterval(SMOOTH)(y, p, w=np.where(np.arange(60) < 10, 1e30, 1e-30))
    assert_same(light, rs.WithInterval(SMOOTH)(y[:10], p[:10]))


@pytest.mark.parametrize("weight", [1e-30, 1, 1e30])
@pytest.mark.parametrize("scale", [1e-100, 1e100])
def test_bounds_scale_with_the_data(scale, weight):
    columns = sample(200)
    scaled = [scale * column for column in columns]
    for name, metric in SMOOTH.members.items():
        unit = scale ** {"mae": 1, "mbe": 1, "rmse": 1, "mse": 2}.get(name, 0)
        found = rs.WithInterval(metric)(*scaled[:2], w=weight)
        assert_same(tuple(np.divide(found, unit)), rs.WithInterval(metric)(*columns[:2]))
        found, plain = rs.Compare(metric)(*scaled, w=weight), rs.Compare(metric)(*columns)
        assert_same(tuple(np.divide(found.difference, unit)), plain.difference)
        assert found.better == plain.better == "a"


def test_equal_errors_give_a_point():
    for error in 0.0, 2.0:
        assert of_errors(rs.WithInterval(rs.RMSE()), [error] * 100) == (error,) * 3
    assert rs.WithInterval(rs.R2())(range(100), range(100)) == (1, 1, 1)
    assert of_errors(rs.Compare(rs.MAE()), [1.0] * 40, [2.0] * 40) == (1, 2, (-1, -1, -1), "a")


@pytest.mark.parametrize("rows", [5, 100, 10_000])
@pytest.mark.parametrize("error", [0.0, 2.0])
def test_all_hits_or_all_misses_get_the_exact_binomial_bound(rows, error):
    exact = stats.binomtest(0 if error else rows, rows).proportion_ci()
    found = of_errors(rs.WithInterval(rs.WithinTolerance(abs=1)), [error] * rows, w=0.1)
    assert_same(found[1:], tuple(exact), 1e-6)


@pytest.mark.parametrize("misses", [1, 2, 5, 20])
def test_a_few_misses_are_bounded_about_as_the_binomial_does(misses):
    errors = 2.0 * (np.arange(1000) % (1000 // misses) == 0)
    found = of_errors(rs.WithInterval(rs.WithinTolerance(abs=1)), errors)
    exact = stats.binomtest(misses, 1000).proportion_ci()
    assert 0.9 * exact.high < 1 - found.low < 2.5 * exact.high


def test_what_is_not_finite_has_no_bounds_and_no_winner():
    y, a, b = sample(100)
    y[0] = a[0] = 0
    assert rs.WithInterval(rs.MAPE())(y, b).value == math.inf
    assert has_no_bounds(rs.WithInterval(rs.MAPE())(y, b))
    found = rs.Compare(rs.MAPE())(y, a, b)
    assert (found.difference.value, found.better) == (-math.inf, None)
    assert has_no_bounds(found.difference)
    # Without its first block, this target is constant.
    assert has_no_bounds(rs.WithInterval(rs.R2())(np.arange(100) == 0, b))


def test_identical_models_differ_by_exactly_nothing():
    y, p, _ = sample(5000)
    for found in rs.Compare(rs.Suite())(y, p, p.copy()).values():
        assert (found.difference, found.better) == ((0, 0, 0), None)


@pytest.mark.parametrize("rows", [5, 64, 1000])
def test_rounding_never_picks_a_winner(rows):
    """Errors of opposite signs, or a constant apart, are equally good but round differently."""
    for seed in range(30):
        y, p, _ = sample(rows, seed)
        mirrored = once(rs.Suite(rs.MAE(), rs.RMSE(), rs.R2()))(y, p, 2 * y - p)
        shifted = once(rs.Suite(rs.Pearson(), rs.ExplainedVariance()))(y, p, p + 0.1)
        for found in (mirrored | shifted).values():
            assert found.better is None
            assert found.difference.low <= 0 <= found.difference.high
    assert of_errors(once(rs.MAE()), [0.1 + 0.2] * rows, [0.3] * rows).better is None


def test_a_tiny_real_difference_is_found():
    y, p, _ = sample(1000)
    assert rs.Compare(rs.MAE())(y, p, y + (p - y) * (1 + 1e-10)).better == "a"


@pytest.mark.parametrize(
    ("bias_a", "bias_b", "better"),
    [(1, 2, "a"), (-1, -2, "a"), (-2, 1, "b"), (0, -1, "a"), (1, -1, None), (0.01, -0.02, None)],
)
def test_the_model_nearer_the_target_is_better(bias_a, bias_b, better):
    noise = symmetric(np.random.default_rng(0).normal(size=500))
    assert of_errors(rs.Compare(rs.MBE()), noise + bias_a, noise + bias_b).better == better


def test_a_constant_offset_across_the_target_wins_no_more_than_chance():
    """Every block agrees on which model is nearer, yet which one it is depends on the noise."""
    noise = np.random.default_rng(0).normal(size=400 * 100)
    runs = rs.GroupBy(once(rs.MBE()))
    runs.update(noise, np.full_like(noise, 1e-3), np.full_like(noise, -1e-3), key=runs_of(400, 100))
    assert np.mean([found.better is not None for found in runs.result().values()]) < 0.08


def runs_of(runs, rows):
    return np.repeat(np.arange(runs), rows)


def test_a_row_invalid_for_one_model_is_invalid_for_both():
    compared = rs.Compare(rs.MAE(), on_invalid="skip")
    compared.update([0, 0, 0], [1, 9, math.nan], [2, math.nan, 9])
    assert (compared.result()[:2], compared.skipped) == ((1, 2), 2)


@pytest.mark.parametrize("kind", [rs.WithInterval, rs.Compare])
class TestNesting:
    def columns(self, kind, rows, **options):
        return np.array(sample(rows, **options)[: 2 + (kind is rs.Compare)])

    def test_named_blocks_do_not_depend_on_order_or_shards(self, kind):
        columns, days = self.columns(kind, 2000), np.arange(2000) % 28
        shards = [kind(SMOOTH) for _ in range(3)]
        order = np.random.default_rng(0).permutation(2000)
        for shard, rows in zip(shards, np.split(order, [7, 500]), strict=True):
            shard.update(*columns[:, rows], block=days[rows])
        merged = rs.merge(rs.loads(rs.dumps(shard)) for shard in shards)
        assert_same(pickle.loads(pickle.dumps(merged)).result(), kind(SMOOTH)(*columns, block=days))

    def test_groups_and_buckets_read_as_they_would_alone(self, kind):
        columns, parts = self.columns(kind, 6000), runs_of(300, 20)
        alone = [kind(SMOOTH)(*part) for part in np.split(columns, 300, axis=1)]
        assert_same(rs.GroupBy(kind(SMOOTH))(*columns, key=parts), tuple(alone))
        assert_same(rs.Timeline(kind(SMOOTH), "day")(*columns, t=parts * 86_400), tuple(alone))
        window = rs.TimeRolling(kind(SMOOTH), timedelta(seconds=3), 3)
        assert_same(window(*columns, t=parts), kind(SMOOTH)(*columns[:, -60:]))

    def test_each_output_has_its_own_rows(self, kind):
        columns = self.columns(kind, 60, outputs=(3,))
        columns[0, :50, 1] = columns[0, 3:, 2] = math.nan
        together = kind(rs.PerOutput(SMOOTH), on_invalid="skip")
        together.update(*columns)
        table = together.to_columns()
        for output in range(3):
            alone = kind(SMOOTH, on_invalid="skip")
            alone.update(*columns[:, :, output])
            for name, column in list(alone.to_columns().items())[1:]:
                assert_same(table[f"{name}.{output}"][0], column[0])

    @pytest.mark.parametrize("average", ["uniform", "variance"])
    def test_copies_of_an_output_add_no_certainty(self, kind, average):
        columns = self.columns(kind, 60)
        copies = np.repeat(columns[:, :, None], 3, axis=2)
        assert_same(kind(rs.PerOutput(SMOOTH, average))(*copies), kind(SMOOTH)(*columns))

    @pytest.mark.parametrize("average", [None, "uniform"])
    def test_nothing_can_be_read(self, kind, average):
        empty = kind(rs.PerOutput(SMOOTH, average))
        assert list(empty.result()) == list(SMOOTH.members)
        assert rs.GroupBy(empty).result() == {}

    @pytest.mark.parametrize("level", [0, 1, 95, math.nan])
    def test_a_level_is_a_probability(self, kind, level):
        with pytest.raises(ValueError, match="level"):
            kind(rs.MAE(), level)


@pytest.mark.parametrize(
    "label",
    [
        "1,000 rows",
        "30,000 rows, autocorrelation 0.8",
        "500 stores × 28 days, block=day",
        "1,000 rows, lognormal weights",
        "10 rows",
    ],
)
def test_coverage(label):
    runs = 300
    allowed = 3.3 * math.sqrt(0.95 * 0.05 / runs)
    assert coverage.coverage(label, runs) == pytest.approx(
        dict.fromkeys(coverage.SUITE.members, 0.95), abs=allowed
    )


def test_coverage_over_shards():
    assert min(coverage.coverage("20,000 rows in 50 unequal shards", 100).values()) >= 0.88


def test_equally_good_models_seldom_have_a_winner():
    for share in coverage.ties("1,000 rows", 500).values():
        assert 0.92 <= share <= 0.98


def test_heavy_tails_are_covered_better_than_by_the_plain_jackknife():
    assert coverage.coverage("100 rows, t₃ errors", 500)["rmse"] > 0.84  # it has about 0.75


def test_a_day_is_one_block_however_it_is_written():
    rng = np.random.default_rng(0)
    y, p = rng.normal(size=(2, 2000))
    days = np.datetime64("2026-01-01") + (np.arange(2000) % 28).astype("m8[D]")
    spellings = days, days.astype("M8[ns]"), days.astype(str)
    assert len({rs.WithInterval(rs.MAE())(y, p, block=each) for each in spellings}) == 1
