"""A monitor agrees, after any history, with a slow and obvious join made of dicts."""

import pickle
from collections import Counter
from datetime import timedelta

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

import runscore as rs

WAIT = 10


class Model:
    def __init__(self, on_repeat, wait=WAIT):
        self.replaces, self.wait = on_repeat == "last", wait
        self.pending, self.matched, self.now = {}, {}, -np.inf
        self.counts, self.residuals = Counter(), []

    def log(self, side, id, value, t):
        self.counts["logged"] += 1
        if value is None:
            self.counts["invalid"] += 1
            return
        self.now = max(self.now, t)
        self.trim()
        held = self.pending.get(id)
        if id in self.matched:
            self.counts["duplicate"] += 1
        elif held is None:
            self.pending[id] = t, side, value
        elif held[0] - t > self.wait:
            self.counts["expired"] += 1
        elif held[1] == side:
            self.counts["duplicate"] += 1
            if self.replaces:
                del self.pending[id]
                self.pending[id] = t, side, value
        else:
            del self.pending[id]
            self.matched[id] = (self.now,)
            self.counts["matched"] += 1
            self.residuals.append((value - held[2]) * (1 if side == "label" else -1))
        self.trim()

    def trim(self):
        for rows in (self.pending, self.matched):
            for id in [id for id in rows if self.now - rows[id][0] > self.wait]:
                del rows[id]
                self.counts["expired"] += rows is self.pending

    def assert_agrees(self, monitor):
        stats = monitor.stats
        assert Counter(stats._asdict()) == self.counts + Counter(pending=len(self.pending))
        assert stats.logged == stats.matched + sum(stats[1:])
        assert monitor.count == len(self.residuals)
        assert not self.residuals or monitor.result() == pytest.approx(np.mean(self.residuals))


def new_monitor(on_repeat, wait=WAIT):
    return rs.Monitor(rs.MBE(), timedelta(seconds=wait), None, "label", "event", on_repeat)


sides = st.sampled_from(["prediction", "label"])
rows = st.tuples(st.integers(0, 7), st.none() | st.integers(-99, 99), st.integers(-12, 4))


class Histories(RuleBasedStateMachine):
    @initialize(on_repeat=st.sampled_from(["first", "last"]))
    def start(self, on_repeat):
        self.model, self.monitor = (
            Model(on_repeat),
            new_monitor(on_repeat),
        )
        self.time = 0

    def place(self, side, id, value, step):
        self.time += max(0, step) * (value is not None)  # so that the clock never leaps
        row = id, value, self.time + min(0, step)
        self.model.log(side, *row)
        return row

    @rule(side=sides, row=rows)
    def log_one(self, side, row):
        getattr(self.monitor, f"log_{side}")(*self.place(side, *row))

    @rule(side=sides, batch=st.lists(rows, min_size=1, max_size=6))
    def log_batch(self, side, batch):
        columns = zip(*[self.place(side, *row) for row in batch], strict=True)
        getattr(self.monitor, f"log_{side}")(*map(list, columns))

    @rule(as_json=st.booleans())
    def restart(self, as_json):
        before = rs.dumps(self.monitor)
        self.monitor = rs.loads(before) if as_json else pickle.loads(pickle.dumps(self.monitor))
        assert rs.dumps(self.monitor) == before

    @rule(side=sides, batch=st.lists(rows, max_size=6))
    def a_merge_adds_up(self, side, batch):
        other = new_monitor(self.monitor.settings.on_repeat)
        for id, value, step in batch:
            getattr(other, f"log_{side}")(id, value, self.time + step)
        stats = rs.merge([self.monitor, other]).stats
        assert stats.logged == self.monitor.stats.logged + len(batch)
        assert stats.logged == stats.matched + sum(stats[1:])

    @invariant()
    def agrees(self):
        self.model.assert_agrees(self.monitor)


TestHistories = Histories.TestCase
TestHistories.settings = settings(
    max_examples=40, stateful_step_count=30, derandomize=True, deadline=None, database=None
)


@pytest.mark.parametrize("on_repeat", ["first", "last"])
def test_a_long_disordered_history_through_a_deep_heap_and_a_growing_index(on_repeat):
    rng = np.random.default_rng(0)
    model, monitor = Model(on_repeat, 300), new_monitor(on_repeat, 300)
    for step, (is_label, id, lag) in enumerate(rng.integers(0, [2, 250, 330], (6000, 3)).tolist()):
        side, row = ["prediction", "label"][is_label], (id + step // 20, lag, step - lag)
        model.log(side, *row)
        getattr(monitor, f"log_{side}")(*row)
    model.assert_agrees(monitor)
    assert min(*monitor.stats[:4], monitor.stats.duplicate) > 50
