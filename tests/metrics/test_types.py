"""What a user's type checker infers."""

from pathlib import Path

from mypy import api

import runscore as rs

PROGRAM = """
from datetime import timedelta
from typing import Any, assert_type

import numpy as np

import runscore as rs

assert_type(rs.MAE().result(), float)
assert_type(rs.MAE()([1, 2], np.zeros(2)), float)
assert_type(rs.Rolling(rs.MAE(), 5).result(), float)
assert_type(rs.Decayed(rs.Suite(), timedelta(1)).result(), dict[str, float])
assert_type(rs.GroupBy(rs.Rolling(rs.MAE(), 5)).result(), dict[Any, float])
assert_type(rs.merge([rs.R2(), rs.R2()]), rs.R2)
rs.MAE().update(object(), 1.0)  # type: ignore[arg-type]
"""


def test_results_have_the_types_of_their_templates(tmp_path, monkeypatch):
    monkeypatch.setenv("MYPYPATH", str(Path(rs.__file__).parents[1]))
    monkeypatch.chdir(tmp_path)
    options = ["--warn-unused-ignores", "--follow-imports=silent", "--ignore-missing-imports"]
    report, _, status = api.run([*options, "-c", PROGRAM])
    assert status == 0, report
