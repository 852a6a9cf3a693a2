"""The collector, scraped over HTTP from a server on loopback."""

import math
from datetime import timedelta
from http.client import HTTPConnection

import numpy as np
import pytest
from prometheus_client import CollectorRegistry, parser, start_http_server
from prometheus_client.openmetrics import parser as strict_parser

import runscore as rs
from runscore.prometheus import Collector

HOUR = timedelta(hours=1)
FORMATS = {
    "text/plain": parser,
    "application/openmetrics-text; version=1.0.0": strict_parser,
}


@pytest.fixture(scope="module")
def endpoint():
    registry = CollectorRegistry()
    server, thread = start_http_server(0, "127.0.0.1", registry)
    yield registry, server.server_port
    server.shutdown()
    server.server_close()
    thread.join()


@pytest.fixture(params=FORMATS, ids=["text", "openmetrics"])
def scrape(request, endpoint):
    """Gives `{(name, *label values): value}`, with the labels in the order of their names."""
    registry, port = endpoint

    def scrape(source, **options):
        collector, connection = Collector(source, **options), HTTPConnection("127.0.0.1", port)
        registry.register(collector)
        try:
            connection.request("GET", "/metrics", headers={"Accept": request.param})
            body = connection.getresponse().read().decode()
        finally:
            connection.close()
            registry.unregister(collector)
        families = FORMATS[request.param].text_string_to_metric_families(body)
        samples = [sample for family in families for sample in family.samples]
        found = {
            (name.removeprefix("runscore_"), *(labels[each] for each in sorted(labels))): value
            for name, labels, value, *_ in samples
        }
        assert len(found) == len(samples), "a series is repeated"
        return found

    return scrape


def fed(accumulator, errors, **arguments):
    accumulator.update(errors, np.zeros_like(errors), **arguments)
    return accumulator


def test_a_suite_keeps_every_digit(scrape):
    suite = fed(rs.Suite(rs.Suite(), rs.Count(), on_invalid="skip"), [0.1, 0.7, math.nan])
    results = {(name,): value for name, value in suite.result().items() if name != "count"}
    assert scrape(suite) == results | {("rows",): 2, ("skipped_rows_total",): 1}


def test_undefined_is_nan_and_infinite_is_inf(scrape):
    assert math.isnan(scrape(rs.MAE())["mae",])
    assert scrape(fed(rs.MSE(), [1e200]))["mse",] == math.inf


def test_groups_are_labels(scrape):
    groups = rs.GroupBy(rs.MAE(), ["city", "Model version"])
    found = scrape(fed(groups, [1, 3, 8], key=(["Oslo", "Oslo", "Rome"], [1, 1, 2])))
    assert (found["mae", "Oslo", "1"], found["mae", "Rome", "2"]) == (2, 8)
    assert (found["overall_mae",], found["groups",], found["other_groups",]) == (4, 2, 0)


def test_groups_past_the_cap_are_merged_into_a_remainder(scrape):
    groups = fed(rs.GroupBy(rs.MAE()), np.arange(10_000), key=np.arange(10_000))
    found = scrape(groups, max_groups=2)
    assert {key[1]: value for key, value in found.items() if key[0] == "mae"} == {
        "0": 0,
        "1": 1,
        "(other)": 5000.5,
    }
    assert (found["rows", "(other)"], found["other_groups",]) == (9998, 9998)
    fed(groups, [1e6] * 50, key="late and large")
    assert scrape(groups, max_groups=2).keys() == found.keys()


def test_a_remainder_that_cannot_merge_shows_its_rows(scrape):
    groups = fed(rs.GroupBy(rs.Rolling(rs.MAE(), 5)), [1, 2, 3, 4], key=list("abcc"))
    found = scrape(groups, max_groups=1)
    assert (found["mae", "a"], found["rows", "(other)"]) == (1, 3)
    assert not {("mae", "(other)"), ("overall_mae",)} & found.keys()


def test_keys_stay_text_and_stay_apart(scrape):
    exact = ['a"} 1\nup{b="', "back\\slash", "Malmö 東京", "", "1"]
    keys = [*exact, 1, None, "None", "(other)", "\ud800", "x" * 500 + "a", "x" * 500 + "b"]
    groups = rs.GroupBy(rs.MAE())
    for error, key in enumerate(keys):
        groups.update(error, 0, key=key)
    found = {key[1]: value for key, value in scrape(groups).items() if key[0] == "mae"}
    assert list(found.values()) == list(range(len(keys)))
    assert list(found)[:6] == [*exact, "1 #2"]
    assert "(other)" not in found


def test_outputs_go_by_their_names_unless_two_would_read_alike(scrape):
    named = rs.PerOutput(rs.MAE(), names=["price", "km"])
    named.update([1, 7], [0, 0])
    found = scrape(named)
    assert (found["mae", "price"], found["mae", "km"]) == (1, 7)
    alike = rs.PerOutput(rs.MAE(), names=["x" * 200 + end for end in "ab"])
    alike.update([1, 7], [0, 0])
    assert scrape(alike)["mae", "1"] == 7


def test_intervals_comparisons_and_outputs(scrape):
    y, a, b = np.random.default_rng(0).normal(size=(3, 200, 2))
    compare = rs.Compare(rs.PerOutput(rs.MAE()))
    compare.update(y, a, b)
    found, result = scrape(compare), compare.result()
    for side, values in [("a", result.a), ("b", result.b)]:
        assert [found["mae", output, side] for output in "01"] == values.tolist()
    for bound, values in zip(["", "_low", "_high"], result.difference, strict=True):
        assert [found[f"mae_difference{bound}", output] for output in "01"] == values.tolist()
    interval = fed(rs.WithInterval(rs.MAE()), y[:, 0])
    found = scrape(interval)
    assert (found["mae",], found["mae_low",], found["mae_high",]) == interval.result()


def test_a_timeline_shows_its_newest_bucket(scrape):
    groups = rs.GroupBy(rs.Timeline(rs.MAE(), HOUR))
    assert ("mae", "a") not in scrape(groups)
    found = scrape(fed(groups, [9, 9, 2], t=[0, 0, 3700], key=["a", "b", "a"]))
    assert (found["mae", "a"], found["bucket_start_timestamp_seconds", "a"]) == (2, 3600)
    assert ("mae", "b") not in found


def test_a_window_counts_late_rows(scrape):
    window = fed(rs.TimeRolling(rs.MAE(), HOUR), [1, 9], t=[10_000, 0])
    assert scrape(window)["late_rows_total",] == 1


def test_a_monitor_shows_its_counts_and_alerts(scrape):
    monitor = rs.Monitor(rs.MAE(), HOUR, clock="event", alerts=[rs.Alert("mae>1")])
    monitor.log_prediction(["a", "b", "a"], [1.0, 2.0, 3.0], t=0)
    monitor.log_label("a", 4.0, t=1)
    found = scrape(monitor)
    assert (found["mae",], found["monitor_pending",]) == (3, 1)
    for name, count in monitor.stats._asdict().items():
        assert name == "pending" or found[f"monitor_{name}_total",] == count
    assert (found["alert_groups", "mae>1", "firing"], found["alert_groups", "mae>1", "ok"]) == (
        1,
        0,
    )


def test_a_monitors_window_empties_when_labels_stop(scrape):
    monitor = rs.Monitor(rs.TimeRolling(rs.MAE(), HOUR), HOUR, clock="event")
    monitor.log_prediction("a", 1.0, t=0)
    monitor.log_label("a", 4.0, t=1)
    monitor.log_prediction("b", 1.0, t=10_000)
    assert math.isnan(scrape(monitor)["mae",])


def test_each_scrape_reads_anew_and_namespaces_keep_collectors_apart():
    mae, registry = rs.MAE(), CollectorRegistry()
    registry.register(Collector(mae))
    registry.register(Collector(rs.Suite(**{"MAE (all)": rs.MAE()}), namespace="eta"))
    with pytest.raises(ValueError, match="Duplicated"):
        registry.register(Collector(mae))
    mae.update(3, 1)
    assert registry.get_sample_value("runscore_mae") == 2
    assert math.isnan(registry.get_sample_value("eta_mae_all"))


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (rs.Suite(rows=rs.MAE()), "'runscore_rows'"),
        (rs.Suite(skipped_rows_total=rs.MAE()), "'runscore_skipped_rows_total'"),
        (rs.Suite(a_b=rs.MAE(), **{"a b": rs.MSE()}), "'runscore_a_b'"),
        (rs.WithInterval(rs.Suite(a=rs.MAE(), a_low=rs.MSE())), "'runscore_a_low'"),
        (rs.GroupBy(rs.MAE(), ["a b", "a-b"]), "two labels"),
        (rs.GroupBy(rs.PerOutput(rs.MAE()), "output"), "two labels"),
        (rs.GroupBy(rs.MAE(), "都市"), "no ASCII letter"),
    ],
)
def test_names_that_would_clash_are_refused_at_the_start(source, reason):
    with pytest.raises(ValueError, match=reason):
        Collector(source)


def test_bad_arguments_are_refused():
    with pytest.raises(TypeError, match="accumulator or a Monitor"):
        Collector({"mae": 1.0})
    with pytest.raises(ValueError, match="max_groups"):
        Collector(rs.MAE(), max_groups=-1)


def test_the_live_groups_of_each_view_have_the_series():
    minute = timedelta(minutes=1)
    views = {
        "now": rs.GroupBy(rs.TimeRolling(rs.MAE(), minute), ["city", "model"]),
        "all": rs.MAE(),
    }
    alerts = [rs.Alert("mae>1"), rs.Alert("expired>0"), rs.Alert("mae>0", view="all")]
    monitor, registry = (
        rs.Monitor(views, minute * 9, clock="event", alerts=alerts),
        CollectorRegistry(),
    )
    registry.register(Collector(monitor))
    for version in range(3):
        ids, t = range(50 * version, 50 * version + 50), 70 * version
        monitor.log_prediction(ids, [0] * 50, t, range(50), model=f"v{version}")
        monitor.log_label(ids, [version] * 50, t)
    monitor.finish()
    value, live = registry.get_sample_value, {"city": "49", "model": "v2"}
    assert (value("runscore_mae", live), value("runscore_all_mae")) == (2, 1)
    assert value("runscore_alert_firing", live | {"rule": "mae>1"}) == 1
    assert value("runscore_alert_firing", {"rule": "mae>0", "view": "all"}) == 1
    assert value("runscore_rows", dict.fromkeys(live, "(other)")) == 0
