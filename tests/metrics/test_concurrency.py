"""Threads, `fork` and Ctrl-C."""

import itertools
import multiprocessing
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import runscore as rs
from tests.nestings import HOUR, NESTINGS, START, feed, filled, rows_for, skipping

SUITE = rs.Suite(rs.MAE(), rs.MSE(), rs.R2(), rs.MedianAE())
SHARED = {
    "suite": rs.Suite(),
    "sketch": SUITE,
    "outputs": rs.PerOutput(SUITE),
    "interval": rs.WithInterval(rs.MAE()),
    "rolling": rs.Rolling(rs.Suite(), 10**7),
    "decayed": rs.Decayed(SUITE, HOUR),
    "group_windows": rs.GroupBy(rs.TimeRolling(SUITE, HOUR)),
    "group_timelines": rs.GroupBy(rs.Timeline(SUITE, HOUR / 100)),
}


@pytest.fixture
def eager_switching():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.usefixtures("eager_switching")
@pytest.mark.parametrize("template", SHARED.values(), ids=SHARED)
def test_eight_writers_lose_no_row_and_a_reader_sees_only_whole_calls(template):
    """Each batch has errors of 1 and 3 in equal numbers, and each lone row one of 2."""
    shared, blueprint = template.fresh(), template.blueprint
    sizes = [2, 50, 20_000, 4] * 3

    def write(writer):
        for turn, n in enumerate(sizes):
            more = {"t": START + 200 * turn} if blueprint.schema.timed else {}
            more |= {"key": writer * turn} if blueprint.schema.grouped else {}
            errors, shard = np.tile([[1.0], [3.0]], (n // 2, 1)), template.fresh()
            shared.update(errors, np.zeros((n, 1)), **more)
            shared.update(2.0, 0.0, **more)
            shard.update([[1], [3]], [[0], [0]], **more)
            shared.merge(shard)

    def read():
        shared.result()
        for accumulator in (
            shared,
            rs.loads(rs.dumps(shared)) if shared.count < 999 else shared.copy(),
        ):
            columns = accumulator.to_columns()
            maes = columns.get("mae", columns.get("mae.0", np.array([np.nan])))
            np.testing.assert_allclose(maes[columns["count"] > 0], 2, 1e-13)

    with ThreadPoolExecutor(8) as pool:
        writers = [pool.submit(write, writer) for writer in range(8)]
        while not all(writer.done() for writer in writers):
            read()
    assert [writer.result() for writer in writers] == [None] * 8
    read()
    assert shared.count == 8 * sum(n + 3 for n in sizes)


@pytest.mark.usefixtures("eager_switching")
def test_two_accumulators_can_merge_each_other_at_once():
    a, b = filled(NESTINGS["groups"], 3), filled(NESTINGS["groups"], 3)
    expected = a.total().result()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(rs.GroupBy.merge, [a, b] * 15, [b, a] * 15))
    assert a.total().result()["mae"] == pytest.approx(expected["mae"], rel=1e-13)


def add_many_rows(suite):
    suite.update(np.ones(2**20), np.zeros(2**20))
    return suite


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_works_after_a_fork_in_the_middle_of_a_batch():
    suite, endless = add_many_rows(rs.Suite()), np.broadcast_to(1.0, 2**26)
    with ThreadPoolExecutor(1) as threads:
        threads.submit(rs.Suite().update, endless, endless)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            child = pool.apply_async(add_many_rows, [suite]).get(timeout=60)
    assert (child.count, child.result()["mae"], suite.count) == (2**21, 1, 2**20)


def interrupted(call, line):
    """Run a call, raising KeyboardInterrupt at the given line of Python that it reaches."""
    lines = itertools.count()

    def tracer(frame, event, argument):
        if not frame.f_globals.get("__name__", "").startswith("runscore"):
            return None
        if event in ("line", "return") and next(lines) == line:
            raise KeyboardInterrupt
        return tracer

    previous = sys.gettrace()
    sys.settrace(tracer)
    try:
        call()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(previous)
    return False


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("name", ["suite", "decayed_time", "group_time_rolling", "group_timeline"])
def test_ctrl_c_at_any_line_leaves_all_of_a_batch_or_none(name):
    start = filled(skipping(NESTINGS[name]), 4)
    rows = rows_for(start, 6, seed=9, start=START + 10**5)
    rows["w"] = np.ma.array(rows["w"], mask=np.arange(6) == 0)
    states, outcomes = [rs.dumps(start), rs.dumps(feed(start.copy(), rows))], set()
    for line in itertools.count():
        accumulator = start.copy()
        was_interrupted = interrupted(lambda each=accumulator: feed(each, rows), line)
        outcomes.add(states.index(rs.dumps(accumulator)))
        if not was_interrupted:
            break
    assert outcomes == {0, 1}


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")
@pytest.mark.parametrize("dtype", ["f8", "f2"])
def test_ctrl_c_is_heard_inside_a_large_batch(dtype):
    suite, endless = filled(rs.Suite()), np.broadcast_to(np.ones(1, dtype), 10**11)
    before = rs.dumps(suite)
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        with pytest.raises(KeyboardInterrupt):
            suite.update(endless, endless)
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert rs.dumps(suite) == before
