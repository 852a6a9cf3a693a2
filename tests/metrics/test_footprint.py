"""What the library asks of its process: imports, memory, cores and instruction sets."""

import gc
import os
import platform
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import runscore as rs
from runscore.core.engine import state_of

ROWS = 5_000_000


def run(program, **environment):
    command = [sys.executable, "-c", program]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def output_of(program, **environment):
    process = run(program, **environment)
    assert process.returncode == 0, process.stderr
    return process.stdout.split()


def test_the_core_imports_numpy_and_no_other_package():
    program = """
import sys, numpy
before = set(sys.modules)
import runscore as rs
groups = rs.GroupBy(rs.Timeline(rs.Suite(), "day"))
groups.update([1, 2], [1, 3], key=["a", "b"], t=0)
repr(rs.loads(rs.dumps(groups))), groups.result()
print(*{name.partition(".")[0] for name in set(sys.modules) - before})
"""
    names = set(output_of(program)) - sys.stdlib_module_names - {"numpy"}
    assert {name for name in names if not re.match("_|cython_runtime", name)} == {"runscore"}


DIGESTS = """
import hashlib, pathlib, sys
from datetime import timedelta
import numpy as np
import runscore as rs

rng, n = np.random.default_rng(0), 1_200_003
y, p, w = rng.random(n) + 1e6, rng.random(n) + 1e6, rng.random(n)
p[::1001] = np.nan
many = rs.Suite(rs.Suite(), rs.Pearson(), rs.MAPE(), rs.Huber(), rs.MaxError(), rs.MedianAE())
for template, columns, more in [
    (rs.Suite(), (y, p), {}),
    (rs.Suite(), (y.astype("f4"), p.astype("f4")), {"w": w}),
    (many, (y, p), {"w": w}),
    (rs.Suite(rs.MSLE(), rs.LogCosh(), rs.D2Tweedie(1.5)), (y[:9999], p[:9999]), {}),
    (rs.WithInterval(rs.R2()), (y, p), {}),
    (rs.PerOutput(rs.R2()), (y[:, None], p[:, None]), {}),
    (rs.Decayed(rs.R2(), 10**5), (y, p), {}),
    (rs.GroupBy(rs.Suite()), (y, p), {"key": rng.integers(100, size=n)}),
    (rs.GroupBy(rs.MAE()), (y, p), {"key": rng.choice(list("abc"), n)}),
    (rs.Timeline(rs.Suite(), timedelta(seconds=0.01)), (y, p), {"t": np.sort(w)}),
]:
    accumulator = rs.loads(rs.dumps(template).replace('"raise"', '"skip"'))
    accumulator.update(*columns, **more)
    print(hashlib.sha256(rs.dumps(accumulator).encode()).hexdigest())
print(pathlib.Path(sys.modules["runscore.kernels.loops"].__file__).parent.name)
"""


@pytest.fixture(scope="module")
def one_thread():
    return output_of(DIGESTS, RUNSCORE_THREADS="1")


def test_the_number_of_cores_changes_no_bit(one_thread):
    assert output_of(DIGESTS, RUNSCORE_THREADS="4") == one_thread


@pytest.mark.parametrize(
    ("build", "features"),
    [("avx2", "AVX512_SKX X86_V4"), ("kernels", "AVX2 X86_V3 AVX512_SKX X86_V4")],
)
def test_the_instruction_set_changes_no_bit(one_thread, build, features):
    if one_thread[-1] == "kernels":
        pytest.skip("needs AVX2")
    # NumPy's names for the features depend on its version; it only warns of the others.
    assert output_of(DIGESTS, NPY_DISABLE_CPU_FEATURES=features) == [*one_thread[:-1], build]


def test_a_bad_number_of_threads_is_named():
    assert "RUNSCORE_THREADS must be" in run("import runscore", RUNSCORE_THREADS="0").stderr


def extra_megabytes(call):
    """How far the process's resident memory peaks above where it starts."""

    def peak():
        return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1000

    Path("/proc/self/clear_refs").write_text("5")
    before = peak()
    call()
    return peak() - before


def with_gaps(values):
    return np.ma.array(values, mask=values == 7)


COLUMNS = {
    **{
        dtype: lambda values, dtype=dtype: values.astype(dtype)
        for dtype in ["f8", "f4", "f2", ">f8", "g", "i8", "i4", "u8", "u1", "?"]
    },
    "strided": lambda values: values.astype(float)[::-1, None],
    "masked": with_gaps,
    "pandas": pd.Series,
    "pandas nullable": lambda values: pd.Series(pd.arrays.IntegerArray(values, values == 7)),
    "polars": pl.Series,
    "polars nulls": lambda values: pl.Series(pa.array(with_gaps(values))),
    "arrow": pa.array,
    "arrow chunks": lambda values: pa.chunked_array(np.split(values.astype(float), 50)),
}


@pytest.mark.skipif(platform.system() != "Linux", reason="reads /proc")
@pytest.mark.parametrize("make", COLUMNS.values(), ids=COLUMNS)
def test_a_batch_takes_under_16_megabytes_extra(make):
    suite, column = rs.Suite(on_invalid="skip"), make(np.arange(ROWS, dtype="i4") & 255)
    suite.update(column[:9], column[:9])  # whatever the column's library sets up at first use
    assert extra_megabytes(lambda: suite.update(column, column, w=column)) < 16
    assert suite.count > 0.99 * ROWS


def test_the_cycle_collector_cannot_free_a_kernel_before_its_sketches():
    table = state_of(rs.MedianAE()).store
    assert not gc.is_tracked(table)
    assert not gc.is_tracked(table.scratch)
