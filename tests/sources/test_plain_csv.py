"""The quick reader of plain CSV rounds as Python does, and gives up on all that is not plain."""

import math
from decimal import Decimal

import numpy as np
import pytest

from runscore.sources.plain_csv import read_plain


def read(text, width=1, fields=(0,), delimiter=",", point="."):
    data = memoryview(text.encode())
    return read_plain(data, text.count("\n"), width, fields, delimiter, point)


def test_numbers_are_rounded_correctly():
    rng = np.random.default_rng(0)
    values = (rng.normal(size=50_000) * 10.0 ** rng.integers(-8, 22, 50_000)).tolist()
    cells = list(map(repr, values))
    cells += [f"{value:.{places % 25}f}" for places, value in enumerate(values)]
    ties = [(Decimal(value) + Decimal(math.nextafter(value, math.inf))) / 2 for value in values]
    cells += [f"{tie:.{16 + place % 5}g}" for place, tie in enumerate(ties)]
    cells += ["-0", "007", "1.", "9007199254740993", "1e400", "5E-324", "0.9999999999999999999"]
    found = read("\n".join(cells) + "\n")[0]
    assert found.tobytes() == np.array(list(map(float, cells))).tobytes()


def test_other_fields_are_passed_over_and_an_empty_cell_is_missing():
    found = read("1,5;Łódź;2\r\n;;-3\r\n", 3, [0, 2], ";", ",")
    np.testing.assert_array_equal(found, [[1.5, np.nan], [2, -3]])


@pytest.mark.parametrize(
    "line",
    ["1", "1,a,b", ",a", "", "-,a", "1e,a", "1x,a", "0x10,a", " 1,a", "1.2.3,a", '1,"a"', "1,a\rb"],
)
def test_it_gives_up_on_anything_else(line):
    assert read("1,a\n2,b\n", 2) is not None
    assert read(f"1,a\n{line}\n", 2) is None
    assert read(f"1,a\n{line}1", 2) is None
