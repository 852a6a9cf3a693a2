"""A watcher's HTTP server and its journal, with real clients, receivers and Prometheus."""

import hashlib
import json
import os
import re
import resource
import shutil
import signal
import socket
import sqlite3
import subprocess
import threading
import time
from contextlib import closing, suppress
from datetime import date, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from click.testing import CliRunner

import runscore as rs
from runscore.cli.main import main
from runscore.monitoring.addresses import Endpoint
from runscore.monitoring.service import http
from runscore.monitoring.service.journal import Journal
from tests.monitoring.broker import free_port

PAIR = b'{"y_true": 3, "y_pred": 1}\n'


def ask(url, route, body=None, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    with closing(Endpoint(url)) as endpoint:
        return endpoint.request("GET" if body is None else "POST", route, body, headers)


def state_at(url):
    return rs.loads(ask(url, "/state")[1])


def test_any_language_can_post_and_a_retry_counts_once_even_after_kill_9(watch, folder):
    arguments = "--listen", "127.0.0.1:0", "--state", folder / "state.json", "--checkpoint", "1h"
    process = watch(*arguments)
    status, answer = ask(process.url(), "/events", PAIR + b"oops", Idempotency_Key="a")
    assert (status, json.loads(answer)["errors"][0]["line"]) == (200, 2)
    process.end(signal.SIGKILL)
    url = watch(*arguments).url()
    for key in "aab":
        assert ask(url, "/events", PAIR + b"oops", Idempotency_Key=key)[0] == 200
    assert state_at(url).stats == (6, 2, 0, 0, 0, 0, 2, 0)
    assert b"runscore_mae 2.0" in ask(url, "/metrics")[1]
    shown = CliRunner().invoke(main, ["show", url, "--json"])
    assert json.loads(shown.output)["total"]["mae"] == 2


def test_other_sites_and_large_bodies_are_refused(watch):
    url = watch("--listen", "http://127.0.0.1:0").url()
    for route, body in [("/events", PAIR), ("/state", None), ("/metrics", None)]:
        assert ask(url, route, body, Origin="http://other.example")[0] == 403
        assert ask(url, route, body, Sec_Fetch_Site="same-site")[0] == 403
        assert ask(url, route, body, Host="rebound.example")[0] == 403
    assert ask(url, "/events", b"", Content_Length=str(http.LARGEST_BODY + 1))[0] == 413
    assert ask(url, "/events", PAIR, Content_Encoding="gzip")[0] == 415
    assert ask(url, "/events", PAIR, Runscore_Lines_Before="-1")[0] == 400
    assert ask(url, "/events", PAIR, Origin=url)[0] == 200
    assert state_at(url).stats.logged == 2


def test_a_full_queue_answers_429(watch, wait_for):
    url = watch("--listen", ":0").url()
    head = b"POST /events HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
    slow = [socket.create_connection(("127.0.0.1", Endpoint(url).port)) for _ in range(8)]
    for connection in slow:
        connection.sendall(head % http.LARGEST_BODY)
    wait_for(lambda: ask(url, "/events", b"\n")[0] == 429)
    for connection in slow:
        connection.close()
    wait_for(lambda: ask(url, "/events", PAIR)[0] == 200)


def test_a_token_guards_all_but_health(watch, folder, monkeypatch, wait_for):
    (folder / "token").write_text("s3cret\n")
    url = watch("--listen", ":0", "--token-file", folder / "token").url()
    for route, body in [("/events", PAIR), ("/state", None), ("/metrics", None), ("/", None)]:
        assert ask(url, route, body)[0] == ask(url, route, body, Authorization="Bearer é")[0] == 401
    assert ask(url, "/health")[0] == 200
    wrong = rs.MonitorClient(url, token="guess")
    wrong.log_label(1, 1.0)
    wait_for(lambda: "401" in str(wrong.last_error))
    wrong.close(0)
    monkeypatch.setenv("RUNSCORE_TOKEN", "s3cret")
    with rs.MonitorClient(url) as client:
        client.log_prediction(1, 1.0)
        client.log_label(1, 4.0)
        assert client.flush(40)
    assert "s3cret" not in repr(client)
    assert json.loads(CliRunner().invoke(main, ["show", url, "--json"]).output)["count"] == 1


def test_an_address_that_is_not_loopback_needs_a_token(monkeypatch):
    assert [http.is_loopback(host) for host in ("::1", "localhost", "0.0.0.0", "a")] == [1, 1, 0, 0]
    monkeypatch.setattr(http, "is_loopback", lambda host: False)
    assert "needs a token" in CliRunner().invoke(main, ["watch", "--listen", ":0"]).output


@pytest.mark.parametrize("way", ["http", "socket"])
def test_kills_under_load_lose_and_double_nothing(watch, folder, way):
    address = f"http://127.0.0.1:{free_port()}" if way == "http" else folder / "socket"
    arguments = "--listen", address, "--state", folder / "state.json", "--checkpoint", "50ms"
    client, stop, sent = rs.MonitorClient(address), threading.Event(), [0]

    def load():
        while not stop.wait(0.002):
            ids = range(sent[0], sent[0] + 20)
            client.log_prediction(ids, [1.0] * 20)
            client.log_label(ids, [3.0] * 20)
            sent[0] += 20

    thread = threading.Thread(target=load)
    thread.start()
    try:
        for _ in range(3):
            process = watch(*arguments)
            process.wait_until_logged(2 * sent[0] + 1000)
            process.end(signal.SIGKILL)
    finally:
        stop.set()
        thread.join()
    process = watch(*arguments)
    client.close(40)
    process.wait_until_logged(0)
    assert (client.dropped, process.end()) == (0, 0)
    assert rs.load(folder / "state.json").stats == (2 * sent[0], sent[0], 0, 0, 0, 0, 0, 0)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_full_disk_and_a_torn_journal_lose_nothing_acknowledged(watch, folder):
    arguments = "--listen", ":0", "--state", folder / "state.json", "--checkpoint", "1h"
    process = watch(*arguments)
    url = process.url()
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (600_000, resource.RLIM_INFINITY))
    statuses = [ask(url, "/events", PAIR * 2000)[0] for _ in range(12)]
    assert (statuses[0], statuses[-1], ask(url, "/health")[0]) == (200, 503, 503)
    process.end(signal.SIGKILL)
    with (folder / ".state.json.journal-wal").open("ab") as log:
        log.write(os.urandom(5000))
    assert state_at(watch(*arguments).url()).count == 2000 * statuses.count(200)


def test_a_damaged_journal_or_place_in_it_is_never_replayed(watch, folder):
    state, journal = folder / "state.json", folder / ".state.json.journal"
    arguments = "--listen", ":0", "--state", state, "--checkpoint", "1h"
    process = watch(*arguments)
    ask(process.url(), "/events", b'{"y_true": 1234, "y_pred": 0}')
    process.end(signal.SIGKILL)
    with closing(sqlite3.connect(journal)) as database:
        database.execute("pragma wal_checkpoint(truncate)")
    for path, old, new, reason in [
        (journal, b'"y_true": 1234', b'"y_true": 9234', "journal: it is damaged"),
        (journal, b'{"id": "id"', b'["id": "id"', "journal: it is damaged"),
        (state, b'"senders":{}', b'"senders":{"a":"b"}', "'senders' must hold whole numbers"),
    ]:
        sound = path.read_bytes()
        path.write_bytes(sound.replace(old, new))
        refused = CliRunner().invoke(main, ["watch", "--state", str(state)])
        assert (refused.exit_code, reason in refused.output) == (1, True)
        path.write_bytes(sound)
    assert state_at(watch(*arguments).url()).result()["mae"] == 1234


def test_a_client_logs_models_dates_and_a_batch_past_its_buffer(watch):
    views = "--window", "3650d", "--every", "day", "--tz", "America/New_York", "--by", "model"
    race = "--model", "v1", "--model", "v2", "--metrics", "mae", "--clock", "event"
    process = watch("--listen", ":0", *views, *race)
    with rs.MonitorClient(process.url(), max_bytes=1000) as client:
        for model, y_pred in [("v1", 1.0), ("v2", 2.0)]:
            day = [date(2026, 3, 1)] * 500
            client.log_prediction(range(500), [y_pred] * 500, day, model=model, shadow=y_pred > 1)
            assert client.flush(40)
        client.log_label(range(500), [4.0] * 500, date(2026, 3, 1))
    result = state_at(process.url()).result()
    assert (result["now"], client.dropped) == ({"v1": {"mae": 3}, "v2": {"mae": 2}}, 0)
    assert result["race"]["mae"].values == {"v2": 2, "v1": 3}
    assert [start.date() for start in result["history"]["v2"]] == [date(2026, 3, 1)]
    shown = CliRunner().invoke(main, ["show", process.url(), "--view", "history"])
    assert "2026-03-01" in shown.output
    assert process.end() == 0
    assert list(process.results[-1]["views"]) == ["history", "race"]


def test_naive_midnights_are_invalid_west_of_greenwich_until_a_time_of_day_comes(watch):
    days = "--every", "day", "--tz", "America/New_York", "--metrics", "mae", "--clock", "event"
    process = watch("--listen", ":0", *days)
    timeline = rs.Timeline(rs.MAE(), "day", "America/New_York")
    monitor = rs.Monitor(timeline, timedelta(hours=1), clock="event")
    midnight, minute = datetime(2026, 3, 1), timedelta(minutes=1)
    with rs.MonitorClient(process.url()) as client:
        for logger in monitor, client:
            for id, t in enumerate([midnight, midnight - minute, midnight]):
                logger.log_prediction(id, 1.0, t)
                logger.log_label([id], [2.0], [t])
        assert client.flush(40)
    for each in monitor, state_at(process.url()):
        assert (each.stats.invalid, each.stats.matched) == (2, 2)
        assert [start.date() for start in each.result()] == [date(2026, 2, 28)]
    assert "may be a date" in monitor.last_error


def test_a_webhook_is_tried_again_and_a_restart_does_not_fire_anew(watch, folder, wait_for):
    posts = []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            # The same change has the same key, whichever watcher posts it.
            assert self.headers["Idempotency-Key"] == hashlib.sha256(body).hexdigest()[:32]
            posts.append(json.loads(body))
            self.send_response(503 if len(posts) < 3 else 204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        hook = "--webhook", f"http://127.0.0.1:{server.server_port}/hook", "--alert", "mae>2"
        for y_true in (9, 9, 0):
            process = watch(*hook, "--by", "key", "--state", folder / "state.json")
            process.write(*[{"y_true": y_true, "y_pred": 0, "key": "<!here>"}] * (20 - 2 * y_true))
            assert process.end(None) == 0
        server.shutdown()
    assert [post["state"] for post in posts] == ["firing"] * 3 + ["ok"]
    assert (posts[0]["key"], posts[0]["value"], "<" in posts[0]["text"]) == ("<!here>", 9, False)


@pytest.mark.skipif(not shutil.which("promtool"), reason="needs Prometheus and promtool")
def test_prometheus_scrapes_it_and_the_manuals_rules_fire(watch, folder, wait_for):
    page = (Path(__file__).parents[2] / "docs" / "alerts.md").read_text("utf-8")
    (folder / "rules.yml").write_text(re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1])
    (folder / "token").write_text("s3cret")
    options = "--by", "city", "--window", "1h", "--alert", "mae>1", "--token-file", folder / "token"
    url = watch("--listen", ":0", *options).url()
    key = {"Authorization": "Bearer s3cret"}
    ask(url, "/events", b'{"y_true": 3, "y_pred": 1, "city": "Oslo \\"S\\""}', **key)
    subprocess.run(["promtool", "check", "rules", folder / "rules.yml"], check=True)
    subprocess.run(
        ["promtool", "check", "metrics"], input=ask(url, "/metrics", **key)[1], check=True
    )
    job = {"job_name": "runscore", "authorization": {"credentials": "s3cret"}}
    settings = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": ["rules.yml"],
        "scrape_configs": [job | {"static_configs": [{"targets": [url.removeprefix("http://")]}]}],
    }
    (folder / "settings.yml").write_text(json.dumps(settings))
    address = f"127.0.0.1:{free_port()}"
    flags = "--config.file=settings.yml", f"--web.listen-address={address}"

    def firing():
        time.sleep(0.1)
        with suppress(OSError, ValueError):
            return json.loads(ask(f"http://{address}", "/api/v1/alerts")[1])["data"]["alerts"]

    with subprocess.Popen(["prometheus", *flags, "--storage.tsdb.path=data"], cwd=folder) as server:
        try:
            (alert,) = wait_for(firing)
        finally:
            server.kill()
    assert (alert["labels"]["city"], alert["labels"]["rule"]) == ('Oslo "S"', "mae>1")


def test_named_inputs_come_from_clients_and_from_named_fields(watch):
    process = watch("--listen", ":0", "--metrics", "crps,coverage:0.8", "--column", "upper=High")
    with rs.MonitorClient(process.url()) as client:
        client.log_prediction([1], samples=[[1, 3]], lower=0, High=2)
        client.log_label([1, 2], [3, 3])
    line = b'{"id": 2, "samples": [1, 3], "lower": 0, "high": 4}'
    assert json.loads(ask(process.url(), "/events", line)[1])["errors"] == []
    result = state_at(process.url()).result()
    assert list(result.values()) == [rs.CRPS()(3, samples=[1, 3]), 0.5]


def test_the_journal_reaches_the_disk_before_a_line_is_acknowledged(tmp_path):
    with closing(Journal(tmp_path / "journal")) as journal:
        full = 2  # SQLite then syncs its log at each commit
        assert journal._database.execute("pragma synchronous").fetchone() == (full,)
