"""The report in a real browser, offline."""

import re

import numpy as np
import pytest

import runscore as rs
from tests.reporting import stories
from tests.reporting.browser import MARKUP, chromium, flaws, needs_browser

pytestmark = needs_browser

KEYS = ["x" * 5000, MARKUP, *stories.CITIES[2:38], "Malmö 東京", "a  b"]


def large_numbers():
    cities, days, (errors, y) = stories.deliveries()
    history = rs.GroupBy(rs.Timeline(rs.WithInterval(rs.Suite()), "week"), ("city", "store"))
    keys = np.array(KEYS[::-1], object)[cities], cities % 2
    history.update(1e5 * y, 1e5 * (y + errors), t=stories.START + days, key=keys)
    return history


def many_models():
    names = [MARKUP, "y" * 300, *(f"gradient_boosting_v{number}" for number in range(6))]
    suite = rs.Suite(
        rs.MAE(), rs.MedianAE(), rs.QuantileCalibration([0.25, 0.75]), rs.Coverage(0.5)
    )
    board = rs.GroupBy(rs.Leaderboard(suite, names, baseline=names[1]), "<u>city</u>")
    rng = np.random.default_rng(0)
    guesses = {name: rng.normal(0, 1e7 + 1e6 * i, 900) for i, name in enumerate(names)}
    lower, upper = ({name: guesses[name] + side for name in names} for side in (-1e7, 1e7))
    quantiles = {name: np.c_[lower[name], upper[name]] for name in names}
    keys = np.arange(900) % 3
    board.update(np.zeros(900), guesses, quantiles=quantiles, lower=lower, upper=upper, key=keys)
    return board


STORIES = {
    "change": lambda: stories.one_city_breaks(names=KEYS),
    "duel": lambda: stories.new_model_fails_in_one_city((MARKUP, "<i>new</i>"), KEYS),
    "forecasts": lambda: stories.narrow_forecasts()[0],
    "large numbers": large_numbers,
    "many models": many_models,
}


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a report, which by the end must have asked for nothing and complained of nothing."""
    tab, events, path = browser.new_page(offline=True), [], tmp_path / "report.html"
    tab.on("request", lambda request: events.append(request.url))
    for kind in ("console", "dialog", "pageerror"):
        tab.on(kind, lambda event: events.append(event))

    def opened(accumulator):
        rs.report(accumulator, path, title=MARKUP)
        tab.goto(path.as_uri())
        return tab

    yield opened
    tab.close()
    assert events == [path.as_uri()]


@pytest.mark.parametrize("story", STORIES)
def test_it_is_whole_and_readable_on_a_phone_a_desk_and_paper(opened, story):
    tab = opened(STORIES[story]())
    assert flaws(tab) == []
    assert not tab.locator("script, img, u, :is(h2, h3, th, strong) > i").count()
    boxes = [svg.bounding_box() for svg in tab.locator("svg").all()]
    assert all(box["width"] > 200 and box["height"] > 90 for box in boxes)


def test_keys_and_names_stay_text(opened):
    tab = opened(STORIES["change"]())
    assert tab.title() == tab.inner_text("h1") == MARKUP
    assert tab.inner_text("#changes .name").startswith(f"city {MARKUP[:70]}")
    assert MARKUP[:70] in tab.inner_text("#summary")
    names = [text.split("\n")[0] for text in tab.locator("#groups tbody th").all_inner_texts()]
    assert {"Malmö 東京", "a  b"} < set(names)


def test_it_follows_a_dark_theme_but_prints_on_white_a4(opened):
    tab = opened(STORIES["change"]())
    tab.emulate_media(color_scheme="dark")
    background = "getComputedStyle(document.body).backgroundColor"
    assert tab.evaluate(background) == "rgb(15, 19, 26)"
    tab.emulate_media(media="print")
    assert tab.evaluate(background) == "rgb(255, 255, 255)"
    sheets = re.findall(rb"/MediaBox \[0 0 (\d+)\S* (\d+)", tab.pdf(prefer_css_page_size=True))
    assert {(int(width), int(height)) for width, height in sheets} <= {(594, 841), (595, 841)}
    assert 2 <= len(sheets) <= 3
