"""`runscore watch` as a process: in pipes, on a terminal, under signals and over HTTP."""

import json
import os
import random
import re
import signal
import subprocess
import sys
import threading
import time
import urllib.request
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import pytest
from click.testing import CliRunner

import runscore as rs
from runscore.cli.main import main
from runscore.monitoring.service import checkpoints
from runscore.monitoring.service.decoding import Naming
from runscore.monitoring.service.inbox import Inbox

pty = pytest.importorskip("pty")


def test_a_slow_stream_is_shown_scraped_and_gated_while_bad_lines_pass(watch, wait_for):
    rules = "--alert", "mae>2", "--require", "mae<2"
    process = watch("--y-pred", "eta", "--by", "city", "--window", "1h", "--port", 0, *rules)
    process.write({"id": 1, "eta": 1, "city": "Oslo"}, {"id": 1, "y_true": 4})
    assert process.wait_until_logged(2)["stats"]["matched"] == 1
    process.stdin.write(b"\x1b[2J\n" * 1000)
    process.write({"y_true": 2, "eta": 0, "city": "Rome"})
    process.wait_until_logged(1004)
    address = re.search(r"http://127\.0\.0\.1:\S+", process.messages[0])[0]
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address) as response:
        page = response.read().decode()
    assert 'runscore_mae{city="Oslo"} 3.0' in page
    assert "runscore_monitor_invalid_total 1000.0" in page

    assert process.end(None) == 3
    last, messages = process.results[-1], "".join(process.messages)
    assert (last["total"]["mae"], last["stats"]["invalid"]) == (2.5, 1000)
    assert {each["key"]: each["state"] for each in last["alerts"]} == {
        "Oslo": "firing",
        "Rome": "ok",
    }
    assert sum(len(result["changes"]) for result in process.results) == 1
    assert "line 3: " in messages
    assert "mae<2 failed" in messages
    assert "\x1b" not in messages
    assert len(process.messages) < 30


def test_a_terminal_gets_a_live_table_in_which_keys_stay_text(watch, wait_for, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    ours, theirs = pty.openpty()
    process = watch("--by", "key", "--alert", "mae>2", stdout=theirs, stderr=theirs)
    os.close(theirs)
    screen = bytearray()

    def read():
        with suppress(OSError):
            while piece := os.read(ours, 65_536):
                screen.extend(piece)

    reader = threading.Thread(target=read)
    reader.start()
    process.write({"y_true": 3.25, "y_pred": 0, "key": "[red]\x1b]0;x\x07"})
    wait_for(lambda: b"3.25" in screen and b"mae>2: firing for" in screen)
    assert process.end(signal.SIGINT) == 130
    reader.join()
    os.close(ours)
    assert rb"[red]\x1b]0;x\x07" in screen
    assert b"\x07" not in screen
    assert screen.rindex(b"\x1b[?25h") > screen.rindex(b"\x1b[?25l")  # the cursor is back


def test_each_signal_saves_the_state_and_the_next_run_joins_it(watch, folder):
    state = folder / "state.json"
    for run, (number, status) in enumerate([(signal.SIGTERM, 0), (signal.SIGINT, 130)]):
        process = watch("--state", state, "--checkpoint", "1h")
        process.write({"id": run, "y_pred": 1}, {"id": run - 1, "y_true": 4})
        process.wait_until_logged(2 * run + 2)
        assert process.end(number) == status
    monitor = rs.load(state)
    assert (monitor.result()["mae"], monitor.stats[:3]) == (3, (4, 1, 2))


def test_the_state_is_saved_when_the_reader_goes_away(watch, folder, wait_for):
    ours, theirs = os.pipe()
    process = watch("--state", folder / "state.json", "--checkpoint", "1h", stdout=theirs)
    os.close(theirs)
    process.write({"id": 1, "y_pred": 1})
    with open(ours) as lines:
        wait_for(lambda: json.loads(lines.readline())["stats"]["pending"])
    assert process.wait(40) == 141
    assert rs.load(folder / "state.json").stats.pending == 1


def test_after_kill_9_at_any_moment_the_state_loads(watch, folder, wait_for):
    state, rng, logged = folder / "state.json", random.Random(0), 0

    def flood(process, run):
        with suppress(OSError):
            for id in range(10**9):
                process.write({"id": [run, id], "y_pred": 1}, {"id": [run, id - 9], "y_true": 2})
                time.sleep(0.0002)

    for run in range(4):
        process = watch("--state", state, "--checkpoint", "1ms")
        writer = threading.Thread(target=flood, args=(process, run))
        writer.start()
        wait_for(lambda before=logged: state.exists() and rs.load(state).stats.logged > before)
        deadline = time.monotonic() + (2 if run % 2 else rng.uniform(0, 0.1))
        while time.monotonic() < deadline and not (run % 2 and any(folder.glob("*.tmp"))):
            time.sleep(0.0002)  # every other run is killed in the middle of a checkpoint
        process.end(signal.SIGKILL)
        writer.join()
        monitor = rs.load(state)
        assert monitor.stats.logged > logged
        assert monitor.stats.matched == monitor.count
        logged = monitor.stats.logged
    assert watch("--state", state).end(None) == 0
    assert not any(folder.glob("*.tmp"))


def test_a_failed_checkpoint_is_reported_and_tried_again(folder, wait_for):
    monitor, complaints = rs.Monitor(rs.MAE(), timedelta(hours=1)), []
    saver = checkpoints.Checkpoints(
        Inbox(monitor, Naming(), complaints.append), folder / "later" / "state.json", 1
    )
    saver.tend()
    (folder / "later").mkdir()
    wait_for(lambda: saver.tend() or (folder / "later" / "state.json").exists())
    assert len(complaints) == 1
    assert rs.load(folder / "later" / "state.json").stats.logged == 0


def test_two_watchers_share_neither_a_state_nor_a_socket(watch, folder, monkeypatch):
    monkeypatch.setattr(checkpoints, "HANDOVER_SECONDS", 0.01)
    state, socket = str(folder / "state.json"), str(folder / "socket")
    watch("--state", state, "--listen", socket).wait_until_logged(0)
    assert "another watcher" in CliRunner().invoke(main, ["watch", "--state", state]).output
    assert "another process" in CliRunner().invoke(main, ["watch", "--listen", socket]).output
    assert Path(socket).stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("--alert mape>1", 2, "has no 'mape'"),
        ("--require mape>1", 2, "has no 'mape'"),
        ("--alert mae>baseline", 2, "give --baseline"),
        ("--require mae<1 --baseline other", 2, "needs a rule that uses it"),
        ("--max-groups 5", 2, "needs --by"),
        ("--hold 1m", 2, "need --alert"),
        ("--retention 1d", 2, "need --every"),
        ("--topic labels", 2, "go together"),
        ("--kafka x:1 --topic a --shard 0/2", 2, "counting from 1"),
        ("--column price=p", 2, "take no price"),
        ("--window 0", 2, "size must be"),
        ("--y-true a --y-pred a", 2, "cannot be both"),
        ("--listen notes", 1, "not a socket"),
        ("--listen missing/socket", 1, "No such file"),
        ("--state notes", 1, "not runscore state"),
        ("--state missing/state", 1, "folder does not exist"),
        ("--state other --clock event", 1, "cannot resume from other"),
    ],
)
def test_a_refused_start_overwrites_nothing(folder, monkeypatch, arguments, status, message):
    monkeypatch.chdir(folder)
    Path("notes").write_text("mine")
    rs.save(rs.Monitor(rs.Suite(), timedelta(hours=1)), "other")
    before = Path("other").read_text()
    outcome = CliRunner().invoke(main, ["watch", *arguments.split()])
    assert (outcome.exit_code, message in outcome.output) == (status, True), outcome.output
    assert (Path("notes").read_text(), Path("other").read_text()) == ("mine", before)


def test_a_refused_pair_gets_no_advice_meant_for_python(watch):
    process = watch("--metrics", "msle")
    process.write({"y_true": -3, "y_pred": 1})
    assert process.end(None) == 1
    assert process.messages[0] == "standard input, line 1: MSLE needs y_true > -1\n"


def test_groups_with_windows_of_rows_are_watched(watch):
    process = watch("--by", "key", "--window", 1, "--metrics", "mae")
    process.write(*({"y_true": y_true, "y_pred": 0, "key": "a"} for y_true in (9, 2)))
    assert process.end(None) == 0
    assert process.results[-1]["groups"] == [{"key": "a", "count": 1, "mae": 2}]


def test_keys_past_max_groups_are_counted_as_invalid():
    lines = "".join(json.dumps({"y_true": 1, "y_pred": 2, "key": key}) + "\n" for key in "aba")
    command = [sys.executable, "-c", "from runscore.cli.main import main; main()"]
    options = ["watch", "--by", "key", "--max-groups", "1"]
    run = subprocess.run([*command, *options], input=lines, text=True, capture_output=True)
    last = json.loads(run.stdout.splitlines()[-1])
    assert (last["count"], last["stats"]["invalid"]) == (2, 2)


def run(watch, rows, *arguments):
    process = watch(*arguments)
    process.write(*rows)
    return process.end(None), "".join(process.messages), process.results[-1]


@pytest.mark.parametrize(
    ("label", "options", "message"),
    [
        ({"id": "1"}, [], "a prediction has the id 1, and a label '1'"),
        ({"id": 1, "t": 1_600_000_001}, [], "give --clock event"),
        ({"id": 1}, ["--weight", "kg"], "no line has had the field 'kg'"),
    ],
)
def test_a_misread_input_is_an_error_that_names_the_cause(watch, label, options, message):
    rows = {"id": 1, "y_pred": 1, "t": label.get("t")}, label | {"y_true": 2}
    status, messages, _ = run(watch, rows, *options)
    assert (status, message in messages) == (1, True), messages


def test_rows_lost_to_a_limit_fail_a_gate(watch):
    rows = [{"y_true": y, "y_pred": 0, "key": key} for y, key in [(0.5, "a"), (9, "b")]]
    status, messages, _ = run(watch, rows, "--by", "key", "--max-groups", 1, "--require", "mae<1")
    assert (status, "2 of 4 rows were lost" in messages) == (3, True)


def test_two_fields_of_predictions_are_compared(watch, folder):
    rows = {"id": 1, "old": 1, "new": 3}, {"id": 1, "y_true": 4}
    state = "--state", folder / "state.json"
    assert (
        run(watch, rows, "--y-pred", "old", "--y-pred", "new", "--metrics", "mae", *state)[0] == 0
    )
    assert rs.load(folder / "state.json").result()["mae"][:2] == (3, 1)


def test_a_restart_with_other_options_keeps_the_pending_rows(watch, folder):
    common = "--state", folder / "state.json", "--by", "key"
    rows = [{"id": id, "y_pred": 1, "key": "a"} for id in range(3)]
    run(watch, [*rows, {"id": 0, "y_true": 2}], *common)
    limits = "--max-wait", "2h", "--max-pending", 50, "--max-groups", 9
    assert run(watch, [{"id": 1, "y_true": 4}], *common, *limits)[2]["total"]["mae"] == 2
    status, messages, last = run(watch, [{"id": 2, "y_true": 4}], *common, "--metrics", "mae,mape")
    assert (status, last["total"]["mape"] > 0, last["stats"]["matched"]) == (0, True, 3)
    (backup,) = folder.glob("*.old")
    assert (rs.load(backup).count, backup.name in messages) == (2, True)


@pytest.mark.parametrize(
    ("earlier", "later", "reason"),
    [
        ("--metrics wql:0.1:0.9", "--metrics wql:0.25:0.75", "have the levels (0.1, 0.9)"),
        ("--y-pred a --y-pred b", "--y-pred b --y-pred a", "have 'a' in place of 'b'"),
    ],
)
def test_a_restart_never_gives_pending_rows_another_meaning(watch, folder, earlier, later, reason):
    state = "--state", folder / "state.json"
    run(watch, [{"id": 1, "a": 1, "b": 2, "quantiles": [1, 2]}], *state, *earlier.split())
    process = watch(*state, *later.split())
    assert process.end(None) == 1
    assert reason in "".join(process.messages)


def test_it_scores_saves_and_stops_while_nobody_reads_its_output(watch, folder, wait_for):
    ours, theirs = os.pipe()
    state, options = folder / "state.json", ("--by", "key", "--alert", "mae>0")
    process = watch(
        "--state", state, "--checkpoint", "20ms", *options, stdout=theirs, stderr=theirs
    )
    for done in (3000, 6000):
        process.write(*({"y_true": 1, "y_pred": 0, "key": done + i} for i in range(3000)))
        wait_for(lambda done=done: state.exists() and rs.load(state).count == done)
    assert process.end() == 0
    os.close(ours)
    os.close(theirs)


def test_a_timeline_prints_only_what_changed_until_the_end(watch):
    process = watch("--every", "1h", "--clock", "event")
    for hour in range(3):
        process.write({"y_true": 1, "y_pred": 0, "t": 1_700_000_000 + 3600 * hour})
        process.wait_until_logged(2 * hour + 2)
    assert process.end(None) == 0
    *earlier, last = [len(result["groups"]) for result in process.results]
    assert (sum(earlier), last) == (3, 3)
