"""`runscore watch --kafka`, against a real broker."""

import json
import signal

import pytest
from click.testing import CliRunner

import runscore as rs
from runscore.cli.main import main
from tests.monitoring.broker import PASSWORD, Broker, finish, is_available
from tests.pages import run_page

kafka = pytest.importorskip("confluent_kafka")
admin = pytest.importorskip("confluent_kafka.admin")
pytestmark = pytest.mark.skipif(not is_available(), reason="needs Java and Maven, for Kafka")
START = 1_700_000_000


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with Broker(tmp_path_factory.mktemp("kafka")) as running:
        yield running


def events(name, ids, partitions=4):
    """A prediction each second, and its label half a minute later, with the error id % 7."""
    for id in ids:
        yield f"{name}-p", id % partitions, json.dumps({"id": id, "y_pred": 0, "t": START + id})
    for id in ids:
        label = {"id": id, "y_true": id % 7, "t": START + id + 30}
        yield f"{name}-l", id % partitions, json.dumps(label)


def reading(broker, name, state):
    topics = "--topic", f"{name}-p", "--topic", f"{name}-l"
    replay = "--clock", "event", "--max-wait", "1m", "--checkpoint", "20ms"
    return "--kafka", broker.address, *topics, *replay, "--state", state


def assert_whole(result, n):
    assert list(result["stats"].values()) == [2 * n, n, 0, 0, 0, 0, 0, 0]
    assert result["total"]["mae"] == pytest.approx(sum(id % 7 for id in range(n)) / n, rel=1e-13)


def test_a_replay_matches_all_across_kills_restarts_and_shards(broker, watch, folder):
    broker.create("a-p", "a-l")
    broker.send(events("a", range(240_000)))
    arguments = reading(broker, "a", folder / "state.json")
    for rows in (50_000, 250_000):
        process = watch(*arguments)
        process.wait_until_logged(rows)
        process.end(signal.SIGKILL)
    process = watch(*arguments)
    assert_whole(process.wait_until_logged(480_000), 240_000)
    broker.restart()
    broker.send(events("a", range(240_000, 241_000)))
    assert_whole(process.wait_until_logged(482_000), 241_000)
    assert process.end() == 0

    shards = [
        watch(*reading(broker, "a", folder / f"{n}.json"), "--shard", f"{n}/2", "--listen", ":0")
        for n in (1, 2)
    ]
    for shard in shards:
        shard.wait_until_logged(241_000)
    assert shards[0].end() == 0
    parts = str(folder / "1.json"), shards[1].url()
    merged = CliRunner().invoke(main, ["merge", *parts, "--save", str(folder / "all.json")])
    assert merged.exit_code == 0, merged.output
    whole = rs.load(folder / "all.json")
    assert_whole({"stats": whole.stats._asdict(), "total": whole.result()}, 241_000)
    other = watch(*reading(broker, "a", folder / "1.json"), "--shard", "2/2")
    assert other.wait(40) == 1


def test_a_backlog_older_than_max_wait_matches_on_the_wall_clock(broker, watch, wait_for):
    broker.create("c-p", "c-l")
    broker.send(events("c", range(100_000)))
    process = watch("--kafka", broker.address, "--topic=c-p", "--topic=c-l", "--max-wait=1m")
    assert_whole(process.wait_until_logged(200_000), 100_000)
    broker.send([("c-p", 0, json.dumps({"id": "alone", "y_pred": 0, "t": START + 100_000}))])
    wait_for(lambda: process.results[-1]["stats"]["expired"] == 1)


def test_sasl_over_tls(broker, watch, folder, wait_for):
    def connect(password):
        settings = broker.secure_settings | {"sasl.password": password}
        (folder / password).write_text("".join(f"{k}={v}\n" for k, v in settings.items()))
        options = "--topic=d-p", "--topic=d-l", "--kafka-config", folder / password
        return watch("--kafka", broker.secure_address, *options, "--clock=event")

    broker.create("d-p", "d-l")
    broker.send(events("d", range(100)))
    welcome, stranger = connect(PASSWORD), connect("not-the-password")
    assert_whole(welcome.wait_until_logged(200), 100)
    wait_for(lambda: "Authentication failed" in "".join(stranger.messages))
    assert "not-the-password" not in "".join(stranger.messages)


def test_changes_to_topics_are_noticed(broker, watch, folder, wait_for):
    def refused(reason):
        process = watch(*arguments)
        assert process.wait(40) == 1
        wait_for(lambda: reason in "".join(process.messages))

    broker.create("b-p", "b-l", partitions=1)
    broker.send(events("b", range(10), 1))
    arguments = reading(broker, "b", folder / "state.json")
    process = watch(*arguments)
    process.wait_until_logged(20)
    finish(broker.admin.create_partitions([admin.NewPartitions(f"b-{x}", 2) for x in "pl"]))
    wait_for(lambda: "now has 2 partitions" in "".join(process.messages))
    broker.send([*events("b", range(10, 20), 2), ("b-l", 1, b"oops"), ("b-l", 1, None)])
    assert process.wait_until_logged(41)["stats"]["matched"] == 20
    assert process.end() == 0
    assert "b-l, partition 1, offset 5: it is not JSON" in "".join(process.messages)

    broker.send(events("b", range(20, 30), 1))
    finish(broker.admin.delete_records([kafka.TopicPartition("b-p", 0, 18)]))
    refused("offset 15 of b-p, partition 0, is gone")
    process = watch(*arguments, "--accept-loss")
    assert process.wait_until_logged(58)["stats"]["matched"] == 27
    assert process.end() == 0

    finish(broker.admin.delete_topics(["b-p"]))
    broker.create("b-p", partitions=2)
    broker.send(events("b", range(100, 200), 2))
    refused("deleted and made anew")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("secret", "line 1 is not NAME=VALUE"),
        ("security.protocol = telepathy", "security.protocol"),
        ("auto.offset.reset=latest", "cannot be set"),
    ],
)
def test_the_clients_settings_are_passed_through_and_checked(folder, text, message):
    (folder / "settings").write_text(text)
    options = "--kafka", "127.0.0.1:0", "--topic", "a", "--kafka-config", str(folder / "settings")
    outcome = CliRunner().invoke(main, ["watch", *options])
    assert (outcome.exit_code > 0, message in outcome.output) == (True, True), outcome.output
    assert "secret" not in outcome.output


def test_the_manual(broker, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    broker.create("predictions", "labels")
    run_page("docs/kafka.md", {"127.0.0.1:9092": broker.address})
