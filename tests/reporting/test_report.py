"""The report's content, for every shape of state."""

import math
import re
import sys
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

import runscore as rs
from runscore.expressions import e, mean, quantile, term
from runscore.reporting import axes, charts
from runscore.reporting.distribution import PERCENTILES, distribution_of
from runscore.reporting.series import Series
from tests.nestings import NESTINGS, filled
from tests.reporting.reading import figures, ranked, sections, words

HOUR = timedelta(hours=1)
SKETCHED = rs.Suite(rs.MAE(), rs.MedianAE())


def fed(template, errors, **arguments):
    """A copy that has seen the errors. A second model, or a second output, has them doubled."""
    accumulator, blueprint = template.fresh(), template.blueprint
    errors, rows = np.asarray(errors, float), np.arange(len(errors))
    errors = np.c_[errors, 2 * errors] if blueprint.schema.per_output else errors
    usual = {"t": rows * 60} if blueprint.schema.timed else {}
    usual |= {"key": rows % 3} if blueprint.schema.grouped else {}
    models = [-errors, -2 * errors] if blueprint.schema.compares else [-errors]
    accumulator.update(np.zeros_like(errors), *models, **usual | arguments)
    return accumulator


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        (rs.MAE(), ""),
        (rs.Count(), ""),
        (rs.Rolling(SKETCHED, 50), "distribution"),
        (rs.GroupBy(rs.Decayed(SKETCHED, HOUR)), "groups distribution"),
        (rs.GroupBy(rs.Rolling(SKETCHED, 50)), "groups"),
        (rs.GroupBy(rs.MeanTarget()), "groups"),
        (rs.Timeline(rs.WithInterval(rs.MBE()), HOUR), "time"),
        (rs.GroupBy(rs.TimeRolling(rs.PerOutput(rs.R2(), "uniform"), HOUR)), "groups"),
        (
            rs.GroupBy(rs.Timeline(rs.Compare(rs.PerOutput(rs.MedianAE())), "month")),
            "leaderboard duel headline time groups distribution",
        ),
    ],
    ids=lambda each: str(getattr(each, "_spec", "")),
)
def test_the_page_has_what_the_state_holds_and_changes_nothing(page, template, expected):
    accumulator = fed(template, np.arange(200) % 17)
    state = rs.dumps(accumulator)
    assert set(sections(page(accumulator))) - {"changes"} == {"headline", *expected.split()}
    assert rs.dumps(accumulator) == state
    assert "0 rows" in page(template)


def test_stored_state_gives_the_same_page(page):
    accumulator = fed(rs.GroupBy(rs.Timeline(rs.MedianAE(), HOUR)), np.arange(200))
    assert page(rs.loads(rs.dumps(accumulator))) == page(accumulator)


def test_the_headline_is_of_all_groups_and_times(page):
    html = page(fed(rs.GroupBy(rs.Timeline(rs.MAE(), HOUR)), [1, 1, 1, 9], t=[0, 0, 0, 9000]))
    assert figures(html) == ["3"]
    assert "1970-01-01 to 1970-01-01 03:00 (UTC)" in html


def test_the_headline_has_intervals_and_admits_what_is_missing(page):
    suite = rs.WithInterval(rs.Suite(rs.MAE(), rs.R2()), level=0.9, on_invalid="skip")
    accumulator = fed(suite, [*np.random.default_rng(0).uniform(1, 9, 500), math.nan])
    html, (value, low, high) = page(accumulator), accumulator.result()["mae"]
    assert figures(html) == [f"{value:.3f}", "undefined"]
    for said in (f"{low:.3f} to {high:.3f}", "90% intervals", "1 invalid row skipped"):
        assert said in html


def test_the_weakest_groups_come_first(page):
    groups = fed(rs.GroupBy(rs.Suite(rs.MAE(), rs.MBE())), [5, -5, -3, 1, 1], key=list("aabcc"))
    assert ranked(page(groups)) == ["a", "b", "c"]
    assert ranked(page(groups, by="mbe")) == ["b", "c", "a"]
    assert ranked(page(groups, min_count=2)) == ["a", "c"]
    assert "No group can be ranked" in page(groups, min_count=3)
    with pytest.raises(ValueError, match="by must be"):
        page(groups, by="r2")


def test_groups_are_ranked_by_a_bound_if_asked(page):
    groups = fed(rs.GroupBy(rs.WithInterval(rs.PerOutput(rs.MAE()))), np.arange(300) % 3 + 1)
    assert ranked(page(groups, by="mae.low.1")) == ["2", "1", "0"]


def test_a_monitor_adds_its_counts(page):
    monitor = rs.Monitor(rs.MAE(), HOUR, clock="event")
    monitor.log_prediction(["a", "b"], [1.0, 2.0], t=0)
    monitor.log_label("a", 4.0, t=1)
    html = page(monitor)
    assert figures(html) == ["3"]
    assert "matched 2 1 pair pending 1 wait" in words(html, "join")


def test_the_size_is_bounded(page):
    rows = np.arange(100_000)
    errors = np.random.default_rng(0).normal(size=len(rows))
    huge = fed(rs.GroupBy(rs.Timeline(rs.MAE(), HOUR)), errors, key=rows, t=rows * 3600)
    html = page(huge)
    assert len(html) < 100_000
    assert "The groups were too many to search." in words(html, "summary")
    assert ranked(html)[0] == str(np.abs(errors).argmax())


def test_a_long_line_keeps_its_spikes_and_its_gaps():
    starts = np.r_[np.arange(50_000), np.arange(70_000, 100_000)]
    values = np.ones(len(starts))
    values[[777, 60_001]] = 9, -9
    times, drawn, *_ = charts._points(starts, 1, Series("mae", "", None, values))
    assert len(drawn) <= 2 * charts.MOST_COLUMNS + 1
    assert (np.nanmin(drawn), np.nanmax(drawn)) == (-9, 9)
    assert times[np.isnan(drawn)].astype(int).tolist() == [70_000]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("errors", "t"),
    [
        ([0, 0], [0, 0]),
        ([1e-320, 1e-310], [0, 1e-6]),
        ([1.7e308, 1e299], ["1678-06-01", "2261-06-01"]),
    ],
)
def test_extreme_values_and_times_are_drawn(page, errors, t):
    timeline = rs.Timeline(rs.Suite(rs.MSE(), rs.MedianAE()), timedelta(microseconds=1))
    t = np.array(t, "M8[us]") if isinstance(t[0], str) else t
    html = page(fed(timeline, errors, t=t))
    assert html.count("<svg") == 4 - ("No bucket has a value of MSE" in html)
    assert not re.search(r"\bnan\b", html)


@pytest.mark.parametrize(
    ("template", "weights"),
    [
        (SKETCHED, np.ones(2000)),
        (rs.WithInterval(SKETCHED), np.ones(2000)),
        (rs.Rolling(SKETCHED, 500), np.arange(2000) >= 1500),
        (rs.TimeRolling(SKETCHED, 10 * HOUR, 600), np.arange(2000) >= 1400),
        (rs.Decayed(SKETCHED, 300), 2 ** (np.arange(2000) / 300)),
    ],
    ids=["plain", "interval", "rolling", "time", "decayed"],
)
def test_the_distribution_is_that_of_the_rows_behind_the_result(template, weights):
    rng = np.random.default_rng(0)
    errors, w = rng.normal(size=2000) * np.linspace(1, 5, 2000), rng.uniform(0.5, 2, 2000)
    distribution = distribution_of(fed(template, errors, w=w))
    (curve,), w = distribution.curves, w * weights
    shares = np.histogram(abs(errors), distribution.edges, weights=w)[0] / w.sum()
    assert curve.shares == pytest.approx(shares, abs=0.001)
    assert shares.sum() > 0.97
    exact = np.percentile(abs(errors), PERCENTILES, weights=w, method="inverted_cdf")
    assert curve.percentiles == pytest.approx(exact, rel=distribution.accuracy)


def test_outliers_do_not_squash_the_histogram():
    errors = np.r_[np.linspace(0, 1, 950), np.full(50, 1e6)]
    distribution = distribution_of(fed(SKETCHED, errors))
    assert distribution.edges[-1] < 1.1
    assert distribution.curves[0].shares.sum() == pytest.approx(0.95)


def test_a_users_own_sketch_of_signed_errors_is_drawn():
    class MedianBias(rs.Metric):
        def formula(self):
            return quantile(e, 0.5) + 0 * mean(term(np.hypot))

    distribution = distribution_of(fed(rs.Rolling(MedianBias(), 3), [9, -4, -2, 1]))
    assert (distribution.edges[0], distribution.curves[0].percentiles[0]) == (-4, -2)


def test_each_model_and_output_has_its_own_distribution():
    curves = distribution_of(fed(rs.Compare(rs.PerOutput(SKETCHED)), [1, 1, 1]), ["a", "b"]).curves
    assert {curve.label: curve.percentiles[0] for curve in curves} == {
        "output 0, a": 1,
        "output 0, b": 2,
        "output 1, a": 2,
        "output 1, b": 4,
    }


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rows", [0, 1, 2, 400])
@pytest.mark.parametrize("name", NESTINGS)
def test_every_nesting_has_a_page(page, name, rows):
    html = page(filled(NESTINGS[name], rows))
    assert re.search(r"<li>\d+ rows?</li>", html)
    assert not re.search(r"\b(nan|None)\b", html.partition("<footer")[0])


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ([0.87, 0.91], "0.87 0.88 0.89 0.9 0.91"),
        ([-3, 12], "−5 0 5 10 15"),
        ([5, 5], "0 2 4 6"),
        ([1e9, 1e9 + 1e-7], "0 0.25B 0.5B 0.75B 1B"),
        ([2e-9, 8e-9], "0 2e−9 4e−9 6e−9 8e−9"),
        ([math.nan, math.inf], "0 0.25 0.5 0.75 1"),
    ],
)
def test_an_axis_has_round_labels(values, labels):
    assert [tick.label for tick in axes.of_numbers(values).ticks] == labels.split()


@pytest.mark.parametrize(
    ("start", "end", "labels"),
    [
        ("2026-03-01", "2026-04-29", "9 Mar,23 Mar,6 Apr,20 Apr"),
        ("2026-03-28T20:00", "2026-03-29T10:00", "21:00,29 Mar,03:00,06:00,09:00"),
        ("2025-08-01", "2026-07-01", "Sep,Nov,2026,Mar,May,Jul"),
        ("2026-03-01", "2026-03-01", "1 Mar"),
    ],
)
def test_times_are_labelled_on_the_zones_clock(start, end, labels):
    ends = (
        datetime.fromisoformat(each).replace(tzinfo=ZoneInfo("Europe/Rome"))
        for each in (start, end)
    )
    assert [tick.label for tick in axes.of_times(*ends, HOUR).ticks] == labels.split(",")


def test_a_failure_leaves_the_old_page(page, tmp_path, monkeypatch):
    old = page(rs.MAE())
    with pytest.raises(TypeError, match="accumulator or a Monitor"):
        page({"mae": 1.0})
    monkeypatch.setitem(sys.modules, "jinja2", None)
    with pytest.raises(ModuleNotFoundError, match=r"\[report\]"):
        page(rs.MSE())
    assert (tmp_path / "report.html").read_text("utf-8") == old
