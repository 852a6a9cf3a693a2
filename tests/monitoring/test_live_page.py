"""The page that `runscore watch` serves, in a real browser."""

import asyncio
import json
import os
import re
import signal
import subprocess
import time
from contextlib import closing
from datetime import timedelta

import pytest
from click.testing import CliRunner
from playwright.sync_api import expect

import runscore as rs
from runscore.cli.main import main
from runscore.monitoring.addresses import Endpoint
from runscore.monitoring.service.decoding import Naming
from runscore.monitoring.service.drawing import Drawings
from runscore.monitoring.service.inbox import Inbox
from tests.monitoring.broker import free_port
from tests.monitoring.conftest import RUNSCORE
from tests.reporting.browser import MARKUP, chromium, flaws, needs_browser

VIEWS = "--clock", "event", "--by", "city", "--window", "2h", "--every", "1h", "--alert", "mae>8"
START = 1_772_323_200  # 2026-03-01

expect.set_options(timeout=30_000)


@pytest.fixture
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def tab(browser):
    """By the end no script or policy must have failed, and only one host have been asked."""
    tab, hosts, errors = browser.new_page(), set(), []
    tab.on("request", lambda request: hosts.add(request.url.split("/")[2]))
    tab.on("console", lambda message: message.type == "error" and errors.append(message.text))
    for kind in ("dialog", "pageerror"):
        tab.on(kind, lambda event: errors.append(repr(event)))
    yield tab
    tab.close()
    assert len(hosts) == 1
    assert [error for error in errors if "Failed to load resource" not in error] == []


def post(url, rows, token=None):
    with closing(Endpoint(url, token)) as endpoint:
        body = "\n".join(map(json.dumps, rows)).encode()
        assert endpoint.request("POST", "/events", body, {})[0] == 200


def hours(first, stop, broken=None):
    return [
        {"y_true": (20 if city == broken else 1) + (hour * i % 7) / 10, "y_pred": 0, "city": city}
        | {"t": START + 3600 * hour}
        for hour in range(first, stop)
        for city in ("Oslo", "Rome", MARKUP)
        for i in range(10)
    ]


@needs_browser
def test_an_alert_appears_and_is_explained_while_the_reader_keeps_their_place(watch, tab):
    url = watch("--listen", ":0", "--title", MARKUP, *VIEWS).url()
    tab.goto(url)
    expect(tab.locator("#summary")).to_contain_text("No rows in the last 2 hours")
    post(url, hours(0, 40))
    expect(tab.locator("#top")).to_contain_text("1,200 rows")
    heading = tab.locator("#groups h2")
    heading.evaluate("h => { h.scrollIntoView(); getSelection().selectAllChildren(h) }")
    place, scrolled = heading.bounding_box()["y"], tab.evaluate("scrollY")
    post(url, hours(40, 44, broken=MARKUP))
    expect(tab.locator("#top")).to_contain_text("1,320 rows")
    assert heading.bounding_box()["y"] == pytest.approx(place, abs=2)
    assert tab.evaluate("scrollY") > scrolled + 100
    assert tab.evaluate("String(getSelection())") == "Weakest groups"
    assert f"firing for city {MARKUP}, since 2026-03-02 1" in tab.inner_text("#summary")
    assert "before 2026-03-02 16:00" in tab.inner_text("#changes")
    assert tab.title() == f"Alert · {MARKUP}"
    assert not tab.locator("img, #page script").count()
    assert flaws(tab) == []
    patched = tab.inner_html("#page")
    tab.reload()
    assert tab.inner_html("#page") == patched


@needs_browser
def test_it_says_when_contact_is_lost_and_when_it_is_back(watch, tab):
    address = f":{free_port()}"
    process, contact = watch("--listen", address), tab.locator("#contact")
    tab.goto(process.url())
    expect(contact).to_have_text("Live")
    process.send_signal(signal.SIGSTOP)
    expect(contact).to_contain_text("Lost contact")
    process.send_signal(signal.SIGCONT)
    expect(contact).to_have_text("Live")
    assert process.end() == 0
    expect(contact).to_contain_text("Lost contact")
    url = watch("--listen", address, "--max-pending", 100).url()
    post(url, [{"id": i, "y_pred": 1} for i in range(1000)])
    expect(tab.locator("#summary")).to_contain_text("Overloaded, and shedding rows")
    expect(contact).to_have_text("Live")


@needs_browser
def test_it_is_behind_the_token(watch, tab, monkeypatch):
    monkeypatch.setenv("RUNSCORE_TOKEN", "s3cret")
    url = watch("--listen", ":0", "--title", "Private").url()
    post(url, [{"y_true": 3, "y_pred": 1}], "s3cret")
    assert tab.goto(url).status == 401
    assert "Private" not in tab.content()
    for token, shown in [("guess", "#refused"), ("s3cret", "#summary")]:
        tab.fill("#token", token)
        tab.press("#token", "Enter")
        expect(tab.locator(shown)).to_be_visible()
    tab.reload()
    expect(tab.locator("#summary")).to_contain_text("off by 2 on average")
    assert "s3cret" not in tab.url + tab.content() + str(tab.context.cookies())


def test_the_page_says_why_nothing_matches(watch):
    url = watch("--listen", ":0").url()
    post(
        url,
        [row for i in range(600) for row in ({"id": i, "y_pred": 1}, {"id": str(i), "y_true": 1})],
    )
    with closing(Endpoint(url)) as endpoint:
        assert b"nothing matches: a prediction has" in endpoint.request("GET", "/", None, {})[1]


def test_a_title_needs_a_page():
    assert "--title" in CliRunner().invoke(main, ["watch", "--title", "ETA"], "").output


class SlowPage:
    """It draws only once a file exists, and fails if that is empty."""

    def __init__(self, folder):
        self.folder = folder

    def draw(self, monitor, faults):
        (self.folder / f"drawing-{os.getpid()}").touch()
        while not (self.folder / "go").exists():
            time.sleep(0.01)
        return f"<p>{monitor.count // len(list((self.folder / 'go').iterdir()))}"


@pytest.mark.parametrize("fails", [False, True])
def test_rows_are_scored_during_a_drawing_which_readers_share(folder, caplog, fails):
    inbox = Inbox(rs.Monitor(rs.MAE(), timedelta(hours=1)), Naming(), print)
    (folder / "ready").mkdir()
    if not fails:
        (folder / "ready" / "file").touch()

    async def read():
        drawings = Drawings(inbox, SlowPage(folder), lambda: "")
        pages = asyncio.gather(*(drawings.latest() for _ in range(5)))
        while not list(folder.glob("drawing-*")):
            await asyncio.sleep(0.01)
        inbox.take(b'{"y_true": 3, "y_pred": 1}\n', "a test", 0)
        (folder / "ready").rename(folder / "go")
        return await pages

    assert asyncio.run(read()) == [None if fails else b"<p>0"] * 5
    assert ("ZeroDivisionError" in caplog.text) == fails
    assert inbox.monitor.count == len(list(folder.glob("drawing-*"))) == 1


@needs_browser
def test_the_live_demo_fires_and_explains_an_alert(tab):
    hurry = "from runscore.cli import demo_live; demo_live.STRIDE *= 8; demo_live.SLOW_STRIDE /= 4;"
    command = [*RUNSCORE[:2], hurry + RUNSCORE[2], "demo", "--live"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as demo:
        try:
            tab.goto(next(filter(None, (re.search(r"http\S+", line) for line in demo.stdout)))[0])
            expect(tab.locator("#summary")).to_contain_text("mae>8 is firing for pipe A")
            expect(tab.locator("#changes .worse")).to_contain_text("pipe A")
            demo.send_signal(signal.SIGINT)
            assert demo.wait(40) == 130
        finally:
            demo.kill()
