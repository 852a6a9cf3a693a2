"""`runscore watch` as a service: its speed, its pauses, and what `kill -9` does to its answer."""

import json
import random
import re
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import closing, contextmanager, suppress
from datetime import timedelta
from pathlib import Path

import numpy as np

import runscore as rs
from benchmarks.harness import is_wanted, note, sample
from runscore.monitoring.addresses import Endpoint
from tests.monitoring.broker import Broker, free_port, is_available

WATCH = [sys.executable, "-c", "from runscore.cli.main import main; main()", "watch"]
KILLS = 50
# The peer. It times itself from its first message, as the watcher is timed from its first rows.
LOOP = """
import json, sys, time
from confluent_kafka import Consumer, TopicPartition, OFFSET_BEGINNING
from river import metrics

def main(address, left):
    mae, mse, rmse, r2 = (m().update for m in (metrics.MAE, metrics.MSE, metrics.RMSE, metrics.R2))
    consumer = Consumer({"bootstrap.servers": address, "group.id": "peer",
                         "enable.auto.commit": False, "fetch.queue.backoff.ms": 10})
    consumer.assign([TopicPartition(t, n, OFFSET_BEGINNING) for t in "pl" for n in range(4)])
    loads, waiting, start = json.loads, {}, None
    while left:
        messages = consumer.consume(2000, 0.05)
        start = start or (messages and time.perf_counter())
        left -= len(messages)
        for message in messages:
            row = loads(message.value())
            other = waiting.pop(row["id"], None)
            if other is None:
                waiting[row["id"]] = row
                continue
            if "y_true" in row:
                y, p = row["y_true"], other["y_pred"]
            else:
                y, p = other["y_true"], row["y_pred"]
            mae(y, p); mse(y, p); rmse(y, p); r2(y, p)
    print(time.perf_counter() - start)

main(sys.argv[1], int(sys.argv[2]))
"""


@contextmanager
def watching(*arguments, refresh="50ms"):
    """A watcher that is ended with `kill -9`."""
    command = [*WATCH, "--refresh", refresh, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


def until_logged(process, rows):
    return next(each for each in map(json.loads, process.stdout) if each["stats"]["logged"] >= rows)


def lines(pairs):
    """The predictions, the labels, and their batch answer."""
    y, p, _ = sample(pairs)
    line = b'{"id": "order-%d", "%s": %r}\n'
    sides = [
        [line % (i, name, value) for i, value in enumerate(values.tolist())]
        for name, values in [(b"y_pred", p), (b"y_true", y)]
    ]
    return *sides, rs.Suite()(y, p)


def bodies(predictions, labels, size):
    starts = range(0, len(labels), size)
    return [b"".join(side[at : at + size]) for at in starts for side in (predictions, labels)]


def post_all(url, all_bodies, pause=lambda: None):
    with closing(Endpoint(url)) as endpoint:
        for number, body in enumerate(all_bodies):
            headers, status = {"Idempotency-Key": str(number)}, None
            while status != 200:
                with suppress(Exception):
                    status, _ = endpoint.request("POST", "/events", body, headers)
                time.sleep(0.005 * (status != 200))
            pause()


def verdict(result, pairs, expected):
    assert list(result["stats"].values()) == [2 * pairs, pairs, 0, 0, 0, 0, 0, 0], result
    error = max(abs(result["total"][name] / value - 1) for name, value in expected.items())
    return f"all {pairs:,} pairs once; relative error {error:.0e}"


def http_speed(folder, pairs=1_000_000):
    *sides, expected = lines(pairs)
    url, all_bodies = f"http://127.0.0.1:{free_port()}", bodies(*sides, 2000)
    with watching("--listen", url, "--state", folder / "speed.json") as process:
        until_logged(process, 0)
        start = time.perf_counter()
        post_all(url, all_bodies)
        rate = 2 * pairs / (time.perf_counter() - start)
        verdict(until_logged(process, 2 * pairs), pairs, expected)
    note("events a second by HTTP, journalled", f"{rate:,.0f}", "300,000")


def under_kills(arguments, feed, pairs):
    """`feed` gets a function that paces it, so that it lasts through all the kills."""
    rng, turn = random.Random(0), threading.Semaphore(0)
    feeder = threading.Thread(target=feed, args=[turn.acquire], daemon=True)
    feeder.start()
    logged = 0
    for _ in range(KILLS):
        with watching(*arguments, "--checkpoint", "30ms") as process:
            until_logged(process, 0)
            turn.release(10)
            logged = until_logged(process, logged + 1)["stats"]["logged"] if _ % 2 else logged
            time.sleep(rng.uniform(0, 0.08))
    turn.release(10_000)
    with watching(*arguments) as process:
        return until_logged(process, 2 * pairs)


def http_kills(folder, pairs=1_000_000):
    *sides, expected = lines(pairs)
    url, all_bodies = f"http://127.0.0.1:{free_port()}", bodies(*sides, 2000)
    arguments = "--listen", url, "--state", folder / "kills.json", "--max-pending", 100_000
    result = under_kills(arguments, lambda pause: post_all(url, all_bodies, pause), pairs)
    note(f"{KILLS} kills under load by HTTP", verdict(result, pairs, expected), "the batch answer")


def messages(predictions, labels, topics="pl"):
    for i, pair in enumerate(zip(predictions, labels, strict=True)):
        for topic, line in zip(topics, pair, strict=True):
            yield topic, i % 4, line


def kafka_speed(label, broker, folder, pairs=1_000_000):
    *sides, expected = lines(pairs)
    broker.create("p", "l")
    broker.send(messages(*sides))
    command = sys.executable, "-c", LOOP, broker.address, str(2 * pairs)
    peer = 2 * pairs / min(float(subprocess.check_output(command)) for _ in "12")
    source = "--kafka", broker.address, "--topic", "p", "--topic", "l"
    with watching(*source, "--state", folder / "kafka.json") as process:
        first, start = until_logged(process, 1), time.perf_counter()
        verdict(until_logged(process, 2 * pairs), pairs, expected)
        own = (2 * pairs - first["stats"]["logged"]) / (time.perf_counter() - start)
    target = "3×" + " **missed**" * (own / peer < 3)
    figures = f"{own:,.0f} | json.loads and river {peer:,.0f} | {own / peer:.2f}×"
    print(f"| {label} | {figures} | {target} |", flush=True)


def kafka_kills(label, broker, folder, pairs=1_000_000):
    """Each watcher starts on a backlog, saves some of it, and dies as the next rows pour in."""
    *sides, expected = lines(pairs)
    state, step = folder / "kafka-kills.json", pairs // KILLS
    rng, turn, starts, lost = random.Random(0), threading.Semaphore(0), [], []

    def paced():
        for number, message in enumerate(messages(*sides, "PL")):
            if not number % step:
                turn.acquire()
            yield message

    def saved():
        return int(re.search(rb'"logged": ?(\d+)', state.read_bytes())[1])

    broker.create("P", "L")
    threading.Thread(target=broker.send, args=[paced()], daemon=True).start()
    source = "--kafka", broker.address, "--topic", "P", "--topic", "L", "--state", state
    arguments = *source, "--checkpoint", "1ms", "--max-pending", 100_000
    for kill in range(KILLS):
        turn.release()
        with watching(*arguments, refresh="2ms") as process:
            starts.append(until_logged(process, 0) and saved())
            while saved() <= 2 * kill * step:
                process.stdout.readline()
            turn.release()
            row = (2 * kill + 1) * step + rng.randrange(1, step // 2)
            seen = until_logged(process, row)["stats"]["logged"]
        lost.append(seen - saved())
    with watching(*arguments) as process:
        figure = verdict(until_logged(process, 2 * pairs), pairs, expected)
    figure += f"; {len(set(starts))} checkpoints to resume from, up to row {starts[-1]:,}"
    note(label, f"{figure}; {min(lost):,} to {max(lost):,} rows read again", "the batch answer")


def large_state(folder, rows=5_000_000):
    hour, state = timedelta(hours=1), folder / "large.json"
    monitor = rs.Monitor(rs.GroupBy(rs.TimeRolling(rs.Suite(), hour), "city"), 24 * hour)
    cities = [f"city {i % 50}" for i in range(100_000)]
    for start in range(0, rows, 100_000):
        ids = [f"order-{i:030}" for i in range(start, start + 100_000)]
        monitor.log_prediction(ids, sample(100_000)[1], key=cities)
    rs.save(monitor, state)
    del monitor
    url, start = f"http://127.0.0.1:{free_port()}", time.perf_counter()
    options = "--by", "city", "--window", "1h", "--alert", "mae>8", "--checkpoint", "1s"
    arguments = "--listen", url, "--state", state, *options, "--metrics", "mae,mbe,mse,rmse,r2"
    with watching(*arguments) as process:  # it gives the state a journal
        until_logged(process, rows)
    start = time.perf_counter()
    with watching(*arguments) as process, closing(Endpoint(url)) as endpoint:
        until_logged(process, rows)
        note("a restart with 5M rows pending", f"{time.perf_counter() - start:.1f} s", "15 s")
        threading.Thread(target=process.stdout.read, daemon=True).start()
        before, waits = state.stat().st_mtime, []
        while state.stat().st_mtime == before:
            label = b'{"id": "order-%030d", "y_true": 20}' % len(waits)
            for request in [("POST", "/events", label), ("GET", "/metrics", None)]:
                start = time.perf_counter()
                assert endpoint.request(*request, {})[0] == 200
                waits.append(time.perf_counter() - start)
            time.sleep(0.005)
    figure = f"{1000 * np.max(waits):.0f} ms, of {len(waits):,}"
    note("the longest post or scrape through a checkpoint of 5M rows pending", figure, "50 ms")


def live_page(folder, groups=1000, days=365):
    """Scoring with and without a reader who asks for the page again and again."""
    day, state = timedelta(days=1), folder / "page.json"
    history = rs.GroupBy(rs.Timeline(rs.Suite(), "day"), "city")
    monitor, rows = rs.Monitor(history, day), np.arange(3 * groups * days)
    y, p, _ = sample(len(rows))
    history.update(y, p, t=time.time() - 86_400 * (rows // groups % days), key=rows % groups)
    rs.save(monitor.absorb(monitor.capture()._replace(views={None: history})), state)
    body = b"".join(b'{"y_true": 3, "y_pred": 2, "city": %d}\n' % (i % groups) for i in range(2000))
    url = f"http://127.0.0.1:{free_port()}"
    options = "--by", "city", "--every", "day", "--metrics", "mae,mbe,mse,rmse,r2"
    drawings, stop = [], threading.Event()

    def read():
        with closing(Endpoint(url)) as endpoint:
            while not stop.wait(0.1):
                start = time.perf_counter()
                assert endpoint.request("GET", "/", None, {})[0] == 200
                drawings.append(time.perf_counter() - start)

    def post(endpoint, seconds=10):
        waits = []
        while sum(waits) < seconds:
            start = time.perf_counter()
            assert endpoint.request("POST", "/events", body, {})[0] == 200
            waits.append(time.perf_counter() - start)
        return (
            f"{2000 * len(waits) / sum(waits):,.0f} rows/s, longest post {1000 * max(waits):.0f} ms"
        )

    command = [*WATCH, "--listen", url, "--state", state, "--checkpoint", "1h", "--refresh", "1h"]
    with subprocess.Popen([*command, *options], stderr=subprocess.PIPE) as process:
        try:
            process.stderr.readline()
            with closing(Endpoint(url)) as endpoint:
                post(endpoint, seconds=1)  # the first rows set off the pruning of old buckets
                alone, reader = post(endpoint), threading.Thread(target=read)
                reader.start()
                watched = post(endpoint)
                stop.set()
                reader.join()
        finally:
            process.kill()
    figure = f"{watched}; with no reader {alone}; a drawing takes {max(drawings):.1f} s"
    note(f"scoring beside the live page of {groups:,} groups × {days} days", figure, "no delay")


def alert_pauses():
    hour = timedelta(hours=1)
    for label, groups, metric in [
        ("20,000 groups", 20_000, rs.Suite()),
        ("2,000 groups with a quantile", 2000, rs.Suite(rs.MAE(), rs.MedianAE())),
    ]:
        window, now = rs.GroupBy(rs.TimeRolling(metric, hour)), time.time()
        monitor = rs.Monitor(window, hour)
        for minute in range(60):
            y, p, _ = sample(groups, minute)
            window.update(y, p, t=now - 60 * minute, key=np.arange(groups))
        monitor.absorb(monitor.capture()._replace(views={None: window}))
        monitor.set_alerts([rs.Alert("mae>50")], timedelta(milliseconds=100))
        longest, last = 0.0, time.perf_counter()
        for id in range(1500):
            time.sleep(0.001)
            monitor.log_prediction(id, 1.0, key=0)
            longest, last = max(longest, time.perf_counter() - last), time.perf_counter()
        monitor.set_alerts([])
        note(f"the longest pause for an alert on {label}", f"{1000 * longest:.0f} ms", "20 ms")


def alert_level(streams=40):
    """Windows of 1,000 rows, each checked 60 times, against a baseline of 100,000."""
    rng, baseline = np.random.default_rng(0), rs.MAE()
    baseline.update(rng.normal(size=100_000), np.zeros(100_000))

    def first_firing(windows, factor):
        window = rs.TimeRolling(rs.WithInterval(rs.MAE()), timedelta(seconds=60))
        alert = rs.Alert("mae.low>baseline", baseline=baseline)
        for step in range(-60, 60 * windows):
            rows = 17 - (step % 3 == 0)
            window.update(rng.normal(size=rows) * (factor if step >= 0 else 1), [0] * rows, t=step)
            if any(change.state == "firing" for change in alert.evaluate(window, step)):
                return step / 60
        return np.inf

    false = sum(first_firing(100, 1) < np.inf for _ in range(streams))
    note("an alert's level: steady streams of 100 windows", f"{false} of {streams} fire", "10%")
    slowest = max(first_firing(3, 1.3) for _ in range(streams))
    note("an alert's level: the latest notice of a 30% rise", f"{slowest:.2f} windows", "2")


def replays():
    hour, seconds = timedelta(hours=1), []
    for days in (15, 30, 60):
        history, start = rs.GroupBy(rs.Timeline(rs.Suite(), hour)), time.perf_counter()
        monitor = rs.Monitor(history, 24 * hour, clock="event", alerts=[rs.Alert("mae>8")])
        for at in range(24 * days):
            ids = range(50 * at, 50 * at + 50)
            monitor.log_prediction(ids, [1.0] * 50, 3600 * at, range(50))
            monitor.log_label(ids, [2.0] * 50)
        seconds.append(f"{time.perf_counter() - start:.2f}")
    note("replays of 15, 30 and 60 days with an alert", f"{', '.join(seconds)} s", "linear")


def run():
    if is_wanted("an alert's level"):
        alert_level()
    if is_wanted("replays of 15, 30 and 60 days with an alert"):
        replays()
    with tempfile.TemporaryDirectory() as name:
        if is_wanted("events a second by HTTP, journalled"):
            http_speed(Path(name))
        if is_wanted(f"{KILLS} kills under load by HTTP"):
            http_kills(Path(name))
        if is_wanted("a restart with 5M rows pending"):
            large_state(Path(name))
        if is_wanted("scoring beside the live page"):
            live_page(Path(name))
        if is_wanted("the longest pause for an alert on"):
            alert_pauses()
        trials = {
            "events a second from Kafka": kafka_speed,
            f"{KILLS} kills under load from Kafka": kafka_kills,
        }
        if is_available() and (wanted := list(filter(is_wanted, trials))):
            with Broker(name) as broker:
                for label in wanted:
                    trials[label](label, broker, Path(name))
