"""Stored state: round trips, files, and each kind of bad file."""

import errno
import json
import math
import os
import pickle
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import runscore as rs
from runscore.expressions import e, mean
from tests.nestings import NESTINGS, START, feed, filled, pick, rows_for, skipping

every_nesting = pytest.mark.parametrize("template", NESTINGS.values(), ids=NESTINGS)
every_format = pytest.mark.parametrize("through", [rs, pickle], ids=["json", "pickle"])
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")


def fingerprint(accumulator):
    """Every bit of the state and of the results."""
    return rs.dumps(accumulator), repr({k: v.tolist() for k, v in accumulator.to_columns().items()})


@every_nesting
@every_format
@pytest.mark.parametrize("n", [0, 3, 200])
def test_a_round_trip_is_exact_and_continues_as_the_original(template, through, n):
    original = filled(skipping(template), n)
    feed(original, rows_for(template, 2) | {"w": -1}).result()
    restored = through.loads(through.dumps(original))
    assert type(restored) is type(original)
    assert fingerprint(restored) == fingerprint(original)
    rows, shard = rows_for(template, 90, 1, START + 6000), filled(skipping(template), 9, seed=2)
    for accumulator in original, restored:
        feed(feed(accumulator, pick(rows, 0)), rows).merge(shard)
    assert fingerprint(restored) == fingerprint(original)


@every_nesting
@pytest.mark.parametrize(("scale", "weight"), [(1e307, 1), (1e-320, 1), (1, 8e307), (1, 5e-324)])
def test_overflow_and_underflow_survive_in_strict_json(template, scale, weight):
    rows = rows_for(template, 9)
    rows["y_true"] *= scale * np.resize([1, -1], rows["y_true"].shape)
    rows["w"] *= weight
    original = feed(template.fresh(), rows)
    json.loads(rs.dumps(original), parse_constant=pytest.fail)
    assert fingerprint(rs.loads(rs.dumps(original))) == fingerprint(original)


def test_inf_reads_inf_after_a_round_trip():
    metric = rs.MSE()
    metric.update(1e200, 0)
    assert rs.loads(rs.dumps(metric).encode()).result() == math.inf


def test_json_may_be_reordered_respaced_and_have_whole_floats_as_integers():
    original = filled(NESTINGS["group_timeline"])
    document = json.loads(rs.dumps(original).replace(".0,", ","))
    text = json.dumps(document, indent=2, sort_keys=True)
    assert fingerprint(rs.loads(text.encode("utf-8-sig"))) == fingerprint(original)


def test_the_size_of_the_state_does_not_grow_with_the_rows():
    assert len(rs.dumps(filled(rs.Suite(), 10**5))) < 1000


class Cubed(rs.Metric):
    def formula(self):
        return mean(e**3)


@every_format
def test_a_users_own_metric(through):
    groups = filled(rs.GroupBy(rs.Suite(Cubed())))
    assert through.loads(through.dumps(groups)).result() == groups.result()


@pytest.mark.parametrize("kind", ["planted.Metric", "os.system", "eval", "Wrapper", "Metric"])
def test_loading_runs_nothing_that_the_file_names(kind, tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(rs.StateError):
        rs.loads(
            rs.dumps(rs.PerOutput(rs.MAE()))
            .replace("PerOutput", kind)
            .replace('"average":null,', "")
        )
    assert "planted" not in sys.modules


def test_every_truncation_says_so():
    text = rs.dumps(filled(NESTINGS["groups"], 3))
    for length in range(len(text)):
        with pytest.raises(rs.StateError, match="truncated"):
            rs.loads(text[:length])


@pytest.mark.parametrize(
    "text",
    ["[]", "null", "{}", '{"format": "other"}', "y,p\n1,2", b"\xff\x00", pickle.dumps(1), "NaN"],
)
def test_a_foreign_file_says_so(text):
    with pytest.raises(rs.StateError, match="this is not runscore state"):
        rs.loads(text)


@pytest.mark.parametrize("depth", [20, 500, 10**6])
@pytest.mark.parametrize(
    ("opening", "closing"), [("[", "]"), ('{"kind":"PerOutput","settings":{"metric":', "}}")]
)
def test_deep_nesting_says_so(depth, opening, closing):
    text = rs.dumps(rs.MAE()).replace('"raise"', opening * depth + "1" + closing * depth)
    with pytest.raises(rs.StateError, match="nested too deeply"):
        rs.loads(text)


def test_a_newer_file_says_so():
    with pytest.raises(rs.StateError, match=r"format version 3, newer .* upgrade"):
        rs.loads('{"format": "runscore", "version": 3, "anything": "else"}')
    with pytest.raises(rs.StateError, match="unknown kind 'Novel': upgrade"):
        rs.loads(rs.dumps(rs.MAE()).replace("MAE", "Novel"))


@pytest.mark.parametrize(
    ("name", "path", "value", "message"),
    [
        ("metric", "version", "1", "'version' must be"),
        ("metric", "extra", 1, "expected the fields"),
        ("metric", "skipped", -1, "'skipped' must be"),
        ("metric", "outputs", 2, "'outputs' must be"),
        ("metric", "keys", [], "'keys' must be null"),
        ("metric", "accumulator/kind", "MAE", "force_finite"),
        ("metric", "state/rows", [1.5], "whole numbers"),
        ("metric", "state/rows", [5], "exceeds the number of rows"),
        ("metric", "state/weight", [1.0], "a list of 2 numbers"),
        ("metric", "state/weight", [-1.0, 0.0], "negative"),
        ("metric", "state/weight", [0.0, 0.0], "rows and weights"),
        ("metric", "state/weight", [1.0, 1.0], "low part"),
        ("metric", "state/weight", ["1", 0], "must hold numbers"),
        ("metric", "state/comoment(y_true, y_true)", [-1.0, 0.0], "negative"),
        ("outputs", "outputs", 10**9, "'outputs' must be"),
        ("rolling", "accumulator/settings/size", 0, "size must be"),
        ("rolling", "state/lengths", [8], "'lengths' must"),
        ("rolling", "state/rows/0", "nan", "a row is invalid"),
        ("rolling", "state/rows/2", 0, "weight is invalid"),
        ("time_rolling", "state/clock", 0, "'buckets' must"),
        ("decayed_rows", "state/epochs", [0], "an epoch"),
        ("timeline", "state/buckets/0", 1, "no edge"),
        ("groups", "keys", [1, 2, 1], "a key comes twice"),
        ("groups", "keys", [1, 2], "a list of 2 numbers"),
        ("groups", "keys/0", [1, 2], "a part for each"),
        ("groups", "accumulator/settings/max_groups", 2, "max_groups=2"),
    ],
)
def test_an_inconsistent_file_says_how(name, path, value, message):
    document = place = json.loads(rs.dumps(filled(NESTINGS[name])))
    *parents, last = path.split("/")
    for parent in parents:
        place = place[parent]
    place[int(last) if last.isdigit() else last] = value
    with pytest.raises(rs.StateError, match=f"inconsistent: .*{message}"):
        rs.loads(json.dumps(document))


def test_a_short_file_cannot_ask_for_much_work():
    text = rs.dumps(rs.Compare(rs.PerOutput(rs.Suite(rs.KGE(), rs.Concordance()), "variance")))
    with pytest.raises(rs.StateError, match="'outputs' must be a whole number from 0 to 10000"):
        rs.loads(text.replace('"outputs":0', '"outputs":99999'))
    with pytest.raises(rs.StateError, match="'lengths' must be a list of 1 numbers"):
        rs.loads(text.replace('"outputs":0', '"outputs":9999').replace("[0]", "[0,0]"))


def test_dumps_takes_only_accumulators():
    with pytest.raises(TypeError, match="expected an accumulator, not dict"):
        rs.dumps(rs.Suite().result())


@pytest.mark.parametrize("name", ["state.json", "\N{PILE OF POO}" * 63])
def test_save_and_load(tmp_path, name):
    path, suite = tmp_path / name, filled(rs.Suite())
    rs.save(rs.MAE(), path)
    rs.save(suite, str(path))
    assert fingerprint(rs.load(path)) == fingerprint(suite)
    assert list(tmp_path.iterdir()) == [path]


def test_errors_name_the_file(tmp_path):
    path = tmp_path / "state.json"
    with pytest.raises(FileNotFoundError, match=r"state\.json'"):
        rs.save(rs.MAE(), tmp_path / "absent" / "state.json")
    path.touch()
    with pytest.raises(rs.StateError, match=r"state\.json: the state is empty"):
        rs.load(path)


@posix
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_save_keeps_permissions_and_links(tmp_path, mode):
    path, link = tmp_path / "state.json", tmp_path / "link"
    path.touch()
    path.chmod(mode)
    link.symlink_to(path)
    rs.save(filled(rs.MAE()), link)
    assert link.is_symlink()
    assert (path.stat().st_mode & 0o777, rs.load(path).count) == (mode, 20)


@posix
def test_save_syncs_the_content_before_the_rename_and_the_folder_after(tmp_path, monkeypatch):
    path, synced = tmp_path / "state.json", []
    monkeypatch.setattr(os, "fsync", lambda file: synced.append((os.fstat(file), path.exists())))
    rs.save(rs.MAE(), path)
    assert [(stat.st_ino, renamed) for stat, renamed in synced] == [
        (path.stat().st_ino, False),
        (tmp_path.stat().st_ino, True),
    ]
    assert synced[0][0].st_size == path.stat().st_size


@posix
def test_a_write_that_runs_out_of_room_leaves_the_old_file(tmp_path):
    import resource

    path, large = tmp_path / "state.json", filled(rs.Rolling(rs.MAE(), 1000), 1000)
    rs.save(filled(rs.MAE()), path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    assert signal.getsignal(signal.SIGXFSZ) == signal.SIG_IGN
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
    try:
        with pytest.raises(OSError, match=r"state\.json'"):
            rs.save(large, path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (rs.load(path).count, list(tmp_path.iterdir())) == (20, [path])


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_a_full_disk_or_ctrl_c_at_the_sync_leaves_the_old_file(tmp_path, monkeypatch, error):
    def fail(file):
        raise error

    path = tmp_path / "state.json"
    rs.save(filled(rs.MAE()), path)
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(error)):
        rs.save(rs.MAE(), path)
    assert (rs.load(path).count, list(tmp_path.iterdir())) == (20, [path])


@posix
def test_a_reader_never_sees_half_a_file(tmp_path):
    path = tmp_path / "state.json"
    states = [filled(rs.Rolling(rs.MAE(), 999), n) for n in (1, 999)]
    rs.save(states[0], path)
    with ThreadPoolExecutor(3) as pool:
        saves = [pool.submit(rs.save, state, path) for state in states * 10]
        while not saves[-1].done():
            assert rs.load(path).count in (1, 999)
    assert [save.result() for save in saves] == [None] * 20
