"""A few runs of each of the simulations in `benchmarks.causes` that have a target."""

import numpy as np
import pytest

import runscore as rs
from benchmarks.causes import FOUND, TRIALS, comes_first


@pytest.mark.parametrize("trial", [each for each in TRIALS if each.target], ids=lambda t: t.label)
def test_causes_are_found_and_none_is_invented(trial):
    rate = trial.rate(rs.MAE(), 18)
    assert rate >= 0.95 if trial.target == FOUND else rate <= 0.06


@pytest.mark.parametrize("run", [7, 23, 41])
def test_a_noisy_tail_gives_a_range_no_false_end(run):
    assert comes_first(np.random.default_rng([77, run]), rs.R2(), shift="both")
