"""Any sequence of operations, against a plain list of rows and exact arithmetic."""

import math
import pickle
from datetime import UTC, datetime, timedelta
from fractions import Fraction
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test

import runscore as rs

SUITE = rs.Suite(rs.MAE(), rs.MBE(), rs.MSE(), rs.R2(), on_invalid="skip")
SECOND = timedelta(seconds=1)


class Row(NamedTuple):
    y: float
    p: float
    w: float
    t: int
    key: object


def halvings(age, half_life):
    return Fraction(1, 2 ** (age // half_life)) * Fraction(2 ** -(age % half_life / half_life))


def decayed(rows, ages, half_life):
    return [
        row._replace(w=Fraction(row.w) * halvings(age, half_life))
        for row, age in zip(rows, ages, strict=True)
    ]


def in_time_window(t, clock):
    return t * 4 // 10 > clock * 4 // 10 - 4


def by_bucket(rows):
    starts = sorted({row.t // 5 * 5 for row in rows})
    return {datetime.fromtimestamp(s, UTC): [r for r in rows if 0 <= r.t - s < 5] for s in starts}


# Each wrapper, and the rows behind its result given all the valid rows and the clock.
WINDOWS = {
    "plain": (SUITE, lambda rows, clock: rows),
    "rolling": (rs.Rolling(SUITE, 5), lambda rows, clock: rows[-5:]),
    "time_rolling": (
        rs.TimeRolling(SUITE, 10 * SECOND, 4),
        lambda rows, clock: [row for row in rows if in_time_window(row.t, clock)],
    ),
    "decayed_rows": (
        rs.Decayed(SUITE, 3),
        lambda rows, clock: decayed(rows, range(len(rows))[::-1], 3),
    ),
    "decayed_time": (
        rs.Decayed(SUITE, 3 * SECOND),
        lambda rows, clock: decayed(rows, [clock - row.t for row in rows], 3),
    ),
    "timeline": (rs.Timeline(SUITE, 5 * SECOND), lambda rows, clock: by_bucket(rows)),
}

values = st.sampled_from([0.0, 0.1, 1.0, -2.5, 7.0, 1e9, 1e-9, 1e15 - 1, 1e15, 1e15 + 1, math.nan])
weights = st.sampled_from([1.0, 1.0, 0.3, 2.0, 1e-20, 1e20, 0.0, -1.0])
times = st.integers(-15, 25)
rows = st.builds(Row, values, values, weights, times, st.sampled_from([0, "a", None]))
shards = st.integers(0, 1)


def assert_exact(result, rows):
    """Hold a suite's result, or a timeline of them, to the accuracy bound."""
    if isinstance(rows, dict):
        assert list(result) == list(rows)
        for start in rows:
            assert_exact(result[start], rows[start])
        return
    if not rows:
        assert all(map(math.isnan, result.values()))
        return
    exact = [(Fraction(row.y), Fraction(row.y - row.p), Fraction(row.w)) for row in rows]
    total = sum(w for _, _, w in exact)

    def mean(term):
        return sum(w * term(y, e) for y, e, w in exact) / total

    mae, mse, centre = mean(lambda y, e: abs(e)), mean(lambda y, e: e * e), mean(lambda y, e: y)
    spread = mean(lambda y, e: (y - centre) ** 2)
    assert abs(result["mae"] - mae) <= 1e-13 * mae
    assert abs(result["mbe"] - mean(lambda y, e: e)) <= 1e-13 * mae
    assert abs(result["mse"] - mse) <= 1e-13 * mse
    if spread:
        assert abs(result["r2"] - (1 - mse / spread)) <= 1e-13 * max(1, mse / spread)
    else:
        assert math.isnan(result["r2"])


class Shard:
    """An accumulator, and what it should know."""

    def __init__(self, template):
        self.accumulator, self.rows = template.fresh(), []
        self.skipped, self.late, self.clock = 0, 0, -100

    def note(self, row):
        if row.w < 0 or (row.w and math.isnan(row.y + row.p)):
            self.skipped += 1
        elif row.w:
            self.rows.append(row)
            self.clock = max(self.clock, row.t)
            self.late += not in_time_window(row.t, self.clock)


class Machine(RuleBasedStateMachine):
    def __init__(self, window, grouped):
        super().__init__()
        template, self.behind = WINDOWS[window]
        self.template = rs.GroupBy(template) if grouped else template
        self.grouped, self.has_clock = grouped, window == "time_rolling"
        self.shards = [Shard(self.template), Shard(self.template)]

    def update(self, shard, y, p, w, t, key):
        more = {"t": t} if self.template.blueprint.schema.timed else {}
        shard.accumulator.update(y, p, w=w, **more, **({"key": key} if self.grouped else {}))

    @rule(i=shards, batch=st.lists(rows, min_size=1, max_size=12), by_row=st.booleans())
    def take(self, i, batch, by_row):
        for arguments in batch if by_row else [map(list, zip(*batch, strict=True))]:
            self.update(self.shards[i], *arguments)
        for row in batch:
            self.shards[i].note(row)

    @rule(i=shards, j=shards)
    def merge(self, i, j):
        shard, other = self.shards[i], self.shards[j]
        if len(shard.rows + other.rows) <= 100:
            shard.accumulator.merge(other.accumulator)
            shard.rows, shard.clock = shard.rows + other.rows, max(shard.clock, other.clock)
            shard.skipped, shard.late = shard.skipped + other.skipped, shard.late + other.late

    @rule(i=shards, t=times)
    def advance(self, i, t):
        if self.has_clock:
            self.shards[i].accumulator.advance(t)
            self.shards[i].clock = max(self.shards[i].clock, t)

    @rule(i=shards, through=st.sampled_from([rs, pickle]))
    def store(self, i, through):
        self.shards[i].accumulator = through.loads(through.dumps(self.shards[i].accumulator))

    @rule(i=shards)
    def reset(self, i):
        self.read(i)
        accumulator, self.shards[i] = self.shards[i].accumulator, Shard(self.template)
        accumulator.reset()
        self.shards[i].accumulator = accumulator

    @rule(i=shards)
    def read(self, i):
        """A rule and no invariant, since reads fill caches: any steps may lie between two."""
        shard = self.shards[i]
        results, groups = shard.accumulator.result(), {}
        for row in shard.rows:
            groups.setdefault(row.key, []).append(row)
        if not self.grouped:
            results, groups = {0: results}, {0: shard.rows}
        behind = {key: self.behind(rows, shard.clock) for key, rows in groups.items()}
        assert_exact(results, behind)
        assert (shard.accumulator.count, shard.accumulator.skipped) == (size(behind), shard.skipped)
        assert not self.has_clock or shard.accumulator.late == shard.late

    def teardown(self):
        self.read(0)
        self.read(1)


def size(rows):
    return sum(map(size, rows.values())) if isinstance(rows, dict) else len(rows)


@pytest.mark.parametrize("grouped", [False, True], ids=["alone", "grouped"])
@pytest.mark.parametrize("window", WINDOWS)
def test_any_sequence_of_operations(window, grouped):
    run_state_machine_as_test(
        lambda: Machine(window, grouped),
        settings=settings(
            max_examples=12,
            stateful_step_count=25,
            derandomize=True,
            deadline=None,
            suppress_health_check=list(HealthCheck),
        ),
    )
