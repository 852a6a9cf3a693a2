"""The report in a real browser, offline."""

import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import runscore as rs

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser")
MARKUP = '</title></style><img src=x onerror="alert(1)"><script>alert(2)</script> $x$ {{ 7*7 }}'
KEYS = [MARKUP, "Malmö 東京", "a  b", "x" * 5000]

pytestmark = pytest.mark.skipif(not BROWSER, reason="there is no chromium on PATH")


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    rng, rows = np.random.default_rng(0), np.arange(2000)
    suite = rs.Suite(rs.RMSE(), **{"<i>median</i>": rs.MedianAE(accuracy=0.05)})
    groups = rs.GroupBy(rs.Timeline(rs.WithInterval(suite), "day"), "<u>city</u>")
    errors = rng.normal(size=len(rows)) / (1 + rows % 4)
    groups.update(errors, 0 * errors, t=rows * 400, key=[KEYS[row % 4] for row in rows])
    path = tmp_path_factory.mktemp("report") / "report.html"
    rs.report(groups, path, title=MARKUP)
    return path.as_uri()


@pytest.fixture(scope="module")
def page(address):
    """The open page, which by the end must have asked for nothing and complained of nothing."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=BROWSER, args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )
        page, events = browser.new_page(offline=True), []
        page.on("request", lambda request: events.append(request.url))
        for kind in ("console", "dialog", "pageerror"):
            page.on(kind, lambda event: events.append(event))
        page.goto(address)
        yield page
        browser.close()
    assert events == [address]


def test_every_part_is_drawn(page):
    for section, charts in [("headline", 0), ("time", 3), ("groups", 0), ("distribution", 1)]:
        assert page.locator(f"#{section} .card").first.is_visible()
        boxes = [svg.bounding_box() for svg in page.locator(f"#{section} svg").all()]
        assert len(boxes) == charts
        assert all(box["width"] > 300 and box["height"] > 100 for box in boxes)


def test_keys_and_names_stay_text(page):
    assert page.title() == page.inner_text("h1") == MARKUP
    assert page.locator("#groups tbody th").all_inner_texts() == [*KEYS[:3], "x" * 200 + "…"]
    assert page.inner_text("#groups thead th") == "<u>city</u>"
    assert page.locator("#headline h3").nth(1).inner_text().startswith("<i>median</i>")
    assert not page.locator("script, img, u, h3 > i").count()


@pytest.mark.parametrize("width", [360, 1280])
def test_nothing_sticks_out_of_the_window(page, width):
    page.set_viewport_size({"width": width, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_charts_labels_follow_a_dark_theme(page):
    def label_colour(scheme):
        page.emulate_media(color_scheme=scheme)
        return page.locator("svg text").first.evaluate("text => getComputedStyle(text).fill")

    assert label_colour("dark") != label_colour("light")
