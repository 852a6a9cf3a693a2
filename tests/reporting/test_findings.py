"""What the report says in words, and the evidence that it gives."""

import re
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from click.testing import CliRunner

import runscore as rs
from runscore.cli.main import main
from runscore.reporting.wording import figure
from tests.reporting import stories
from tests.reporting.reading import ranked, sections, words

HOUR = timedelta(hours=1)


@pytest.fixture
def scored(tmp_path):
    """The page of `runscore score` on a file with these lines."""

    def scored(lines, options):
        (tmp_path / "march.csv").write_text("\n".join(lines))
        paths = str(tmp_path / "march.csv"), "--report", str(tmp_path / "page.html")
        result = CliRunner().invoke(main, ["score", *paths, *options.split()])
        assert result.exit_code == 0, result.output
        return (tmp_path / "page.html").read_text("utf-8")

    return scored


def test_the_city_that_broke_comes_first_with_its_date_and_its_line(page):
    history = stories.one_city_breaks()
    html, why = page(history), rs.explain(history)
    assert ranked(html)[0] != "c1"
    assert why.sentences[0] in words(html, "summary")
    assert sections(html)[:2] == ["headline", "changes"]
    day = (why.since - datetime(2026, 3, 1, tzinfo=UTC)).days
    assert abs(day - 40) <= 2
    before, after = figure(why.segments[0].before), figure(why.segments[0].after)
    assert f"city c1 worse {before} → {after} since {why.since:%F}" in words(html, "changes")
    (mover,) = re.findall(r'class="mover.*?</article>', html, re.DOTALL)
    heights = np.array(re.search(r'"line c0" d="M(.*?)"', mover)[1].split(), int)[1::2]
    own = [each["mae"] for each in history["c1"].result().values()]
    assert np.corrcoef(heights, own)[0, 1] < -0.9999
    assert f'class="since" style="left:{(day - 0.5) / 59:.2%}"' in mover


def test_a_steady_history_is_said_to_be_steady(page):
    html = page(stories.one_city_breaks(factor=1))
    assert "No lasting change stands out from noise. MAE was worst on 2026-" in words(
        html, "summary"
    )
    assert "changes" not in sections(html)


def test_a_move_of_traffic_is_listed_apart(page):
    cities, days, (errors, _) = stories.deliveries()
    kept = (cities < 30) | (days >= 40) | (np.arange(len(days)) % 8 == 0)
    history = rs.GroupBy(rs.Timeline(rs.MAE(), "day"), "zone")
    zones = np.where(cities < 30, "town", "hills")
    history.update(errors[kept], 0 * errors[kept], t=stories.START + days[kept], key=zones[kept])
    html = page(history)
    assert "Traffic that moved" in words(html, "changes")
    assert 'class="mover' not in html


def test_the_verdict_names_the_columns_and_says_how_much_and_how_sure(scored):
    errors = np.random.default_rng(0).normal(size=(500, 2)) * [2, 1]
    html = scored(["y_true,a,b", *(f"0,{a},{b}" for a, b in errors)], "--y-pred b --y-pred a")
    a, b, (gap, low, high), _ = rs.Compare(rs.MAE(), looks="one")(np.zeros(500), *errors.T)
    assert words(html, "summary") == (
        f"Which model b beats a: MAE is {figure(b)} for b and {figure(a)} for a, a gap of "
        f"{figure(gap)} ({gap / a:.0%}) that with 95% confidence lies between {figure(low)} and "
        f"{figure(high)}."
    )


@pytest.mark.parametrize(
    ("board", "verdict"),
    [
        (lambda: stories.race({"x": 1, "y": 1}), "No clear winner between"),
        (lambda: stories.race({"x": 2, "y": 1}), "y beats x"),
        (lambda: stories.race({"x": 3, "y": 1, "z": 2}), "y is the best of 3 models, with 95%"),
        (lambda: stories.race({"x": 3, "y": 1, "z": 1}), "No clear winner among 3 models"),
        (lambda: stories.race({"x": 3, "y": 1}, rows=5), "too few rows or blocks"),
    ],
)
def test_a_win_a_tie_and_too_few_rows_each_have_their_words(page, board, verdict):
    assert verdict in words(page(board()), "summary")


def test_the_leaderboard_has_each_gap_with_its_interval(page):
    board = stories.race({"naive": 3, "ets": 1, "theta": 2}, baseline="naive")
    result, table = board.result()["mae"], words(page(board), "leaderboard")
    assert re.findall(r"(\w+) (winner|beaten)", table) == [
        ("ets", "winner"), ("theta", "beaten"), ("naive", "beaten"),
    ]  # fmt: skip
    for model in ("ets", "theta"):
        gap, low, high = map(figure, result.gaps[model])
        assert f"{figure(result.values[model])} {gap}{low} to {high}" in table


def test_the_city_where_the_winner_loses_stands_out_and_groups_are_counted(page):
    html = page(stories.new_model_fails_in_one_city())
    for said in ("new beats old", "in 39 groups, and behind in 1", "It loses for city c1 ("):
        assert said in words(html, "summary")
    assert "ahead in 39 groups behind in 1 city c1 loses" in words(html, "duel")


def test_a_small_loss_is_not_hidden_by_larger_wins_of_all_sizes(page):
    cities, _, (old, new) = stories.deliveries()
    compared = rs.GroupBy(rs.Compare(rs.MAE(), models=["old", "new"], looks="one"), "city")
    scales = np.where(cities == 1, 0.1, np.geomspace(0.5, 20, 40)[cities])
    compared.update(0 * old, scales * old, scales * new * np.where(cities == 1, 4, 0.5), key=cities)
    assert "It loses for city 1 (" in words(page(compared), "summary")


def test_equal_models_are_seldom_said_to_lose_anywhere(page):
    def has_a_loss(seed):
        cities, _, errors = stories.deliveries(seed)
        board = rs.GroupBy(rs.Leaderboard(rs.MAE(), ["x", "y"], looks="one"))
        board.update(np.zeros(len(cities)), errors.T, key=cities)
        return "It loses for" in page(board)

    assert sum(map(has_a_loss, range(40))) <= 3


def test_groups_of_one_row_are_left_out_by_default(scored):
    lines = ["y_true,y_pred,city", *(f"99,0,tiny{i}" for i in range(12))]
    lines += ["1,0,Oslo", "2,0,"] * 20
    html = scored(lines, "--by city")
    assert ranked(html) == ["(blank)", "Oslo"]
    assert "Left out: 12 groups of fewer than 10 rows" in words(html, "groups")
    assert ranked(scored(lines, "--by city --min-count 1"))[0] == "tiny0"


def test_an_undefined_first_metric_gives_way_to_the_next(scored):
    lines = [
        "y_true,y_pred,city,t",
        *(f"5,{i % 2},{'ab'[i % 2]},2026-03-0{1 + i % 3}" for i in range(60)),
    ]
    html = scored(lines, "--metrics r2,mae --by city --time t --every day")
    assert ranked(html) == ["a", "b"]
    assert "by MAE" in words(html, "groups")
    assert "No bucket has a value of R²" in words(html, "time")
    assert "off by 4.500 on average" in words(html, "summary")


def test_the_title_names_the_source_and_the_target_unless_one_is_given(scored):
    lines = ["minutes,y_pred", "1,2"]
    assert "<h1>Predictions of minutes in march.csv</h1>" in scored(lines, "--y-true minutes")
    assert "<h1>&lt;ETA&gt;</h1>" in scored(lines, "--y-true minutes --title <ETA>")
    assert "needs --report" in CliRunner().invoke(main, ["show", "x", "--title", "ETA"]).output


def test_outputs_go_by_their_names(scored):
    lines = ["price,km,p,k,city", *["1,7,0,0,Oslo"] * 3]
    options = "--y-true price --y-true km --y-pred p --y-pred k --by city --metrics mae,median_ae"
    html = scored(lines, options)
    assert "MAE is 1 for price and 7 for km" in words(html, "summary")
    assert "MAE price" in words(html, "groups")
    assert "percentile price km" in words(html, "distribution")


def test_calibration_is_the_share_of_targets_at_each_level(page):
    suite, y = stories.narrow_forecasts()
    html, shares = page(suite), [np.mean(y <= quantile) for quantile in (-1, 0, 1)]
    assert "10% {:.1%} 50% {:.1%} 90% {:.1%}".format(*shares) in words(html, "calibration")
    assert f"M100 {1000 * (1 - shares[0]):.0f}h0" in html
    assert f"80% intervals hold {np.mean(abs(y) <= 1):.0%} of the targets" in words(html, "summary")


def test_each_model_has_its_own_calibration_and_a_missing_one_is_explained(page):
    board = rs.Leaderboard(rs.QuantileCalibration([0.5]), ["low", "high"])
    board.update([1, 2, 3, 4], quantiles={"low": [[1]] * 4, "high": [[3]] * 4})
    assert "quantile low high 50% 25.0% 75.0%" in words(page(board), "calibration")
    bare = rs.WQL([0.5])
    bare.update(1, quantiles=[2])
    assert "Add QuantileCalibration" in words(page(bare), "calibration")


def test_an_alert_is_explained_although_history_holds_a_larger_story(page):
    views = {
        "now": rs.GroupBy(rs.TimeRolling(rs.MAE(), 4 * HOUR), "city"),
        "history": rs.GroupBy(rs.Timeline(rs.MAE(), HOUR), "city"),
    }
    monitor = rs.Monitor(views, HOUR, clock="event", alerts=[rs.Alert("mae>5", min_count=20)])
    rng = np.random.default_rng(0)
    for hour in range(300):
        for city in ("Oslo", "Rome"):
            level = 12 if city == "Rome" and hour >= 296 else 4 if hour < 100 else 1
            ids = [f"{city}{hour} {i}" for i in range(10)]
            monitor.log_prediction(ids, np.zeros(10), t=3600 * hour, key=city)
            monitor.log_label(ids, level + rng.normal(0, 0.3, 10), t=3600 * hour)
    html = page(monitor)
    assert "mae>5 is firing for city Rome, since 1970-01-13 09:00." in words(html, "summary")
    assert re.search(r"city Rome mae is 1[12].\d\d since .*, for 2 hours", words(html, "alerts"))
    assert "before 1970-01-13 08:00" in words(html, "changes")
    assert "city Rome worse" in words(html, "changes")


def test_shedding_and_expiry_are_in_the_summary(page):
    monitor = rs.Monitor(rs.MAE(), HOUR, max_pending=100, clock="event")
    monitor.log_prediction(range(1000), np.zeros(1000), t=0)
    html = page(monitor)
    assert "Overloaded, and shedding rows" in words(html, "summary")
    assert f"shed {monitor.stats.evicted}" in words(html, "join")
    monitor = rs.Monitor(rs.MAE(), HOUR, clock="event")
    for hour in range(4):
        monitor.log_prediction(hour, 1.0, t=3000 * hour)
    assert "50% of the rows waited 1 hour in vain" in words(page(monitor), "summary")


@pytest.mark.parametrize("days", [0, 1])
def test_an_output_with_hardly_any_targets_does_not_stop_the_page(days, tmp_path):
    race = rs.Compare(rs.PerOutput(rs.MAE(on_invalid="skip")))
    history, y = rs.GroupBy(rs.Timeline(race, "day")), np.ones((8, 2))
    y[2 * days :, 0] = np.nan
    t, key = 86_400 * np.arange(4).repeat(2), [*"ab"] * 4
    history.update(y, np.zeros((8, 2)), np.full((8, 2), 3), t=t, key=key)
    rs.report(history, tmp_path / "page.html")
    assert "time" in sections((tmp_path / "page.html").read_text("utf-8"))
