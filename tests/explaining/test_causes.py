"""A few runs of each of the simulations in `benchmarks.causes` that have a target."""

import pytest

import runscore as rs
from benchmarks.causes import FOUND, TRIALS


@pytest.mark.parametrize("trial", [each for each in TRIALS if each.target], ids=lambda t: t.label)
def test_causes_are_found_and_none_is_invented(trial):
    rate = trial.rate(rs.MAE(), 18)
    assert rate >= 0.95 if trial.target == FOUND else rate <= 0.06
