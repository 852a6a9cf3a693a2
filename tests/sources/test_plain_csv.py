"""The quick reader of plain CSV rounds as Python does, and gives up on all that is not plain."""

import csv
import io
import math
import random
from decimal import Decimal

import numpy as np
import pytest

from runscore.sources.plain_csv import read_plain
from runscore.sources.searches import count_byte, holds_letters


def read(text, width=1, numeric=(0,), textual=(), delimiter=",", point="."):
    data = memoryview(text.encode(errors="surrogateescape"))
    return read_plain(data, text.count("\n"), width, numeric, textual, delimiter, point)


def test_numbers_are_rounded_correctly():
    rng = np.random.default_rng(0)
    values = (rng.normal(size=50_000) * 10.0 ** rng.integers(-8, 22, 50_000)).tolist()
    cells = list(map(repr, values))
    cells += [f"{value:.{places % 25}f}" for places, value in enumerate(values)]
    ties = [(Decimal(value) + Decimal(math.nextafter(value, math.inf))) / 2 for value in values]
    cells += [f"{tie:.{16 + place % 5}g}" for place, tie in enumerate(ties)]
    cells += ["-0", "007", "1.", "9007199254740993", "1e400", "5E-324", "0.9999999999999999999"]
    found = read("\n".join(cells) + "\n")[0]
    assert found.to_numpy().tobytes() == np.array(list(map(float, cells))).tobytes()


def test_other_fields_are_passed_over_and_an_empty_cell_is_missing():
    found = read("1,5;Łódź;2\r\n;;-3\r\n", 3, [0, 2], [], ";", ",")
    np.testing.assert_array_equal([found[0], found[2]], [[1.5, np.nan], [2, -3]])


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_text_is_read_as_the_standard_library_writes_it(quoting):
    rng, file = random.Random(0), io.StringIO()
    words = ["".join(rng.choices("aa!#-,Ł¢ ", k=rng.randrange(20))) for _ in range(3000)]
    rows = [(rng.choice(words), row, rng.choice(words), words[row % 9]) for row in range(9000)]
    csv.writer(file, quoting=quoting).writerows(rows)
    found = read(file.getvalue(), 4, [1], [0, 3])
    for place, column in found.items():
        assert column.to_pylist() == [row[place] for row in rows]
    assert len(found[3].dictionary) == len(set(words[:9]))


@pytest.mark.parametrize(
    "line",
    [
        *["1", "1,a,b", ",a", "", "-,a", "1e,a", "1x,a", "0x10,a", " 1,a", "1.2.3,a", "1,a\rb"],
        *['1,"a', '1,a"', '1,"a"b', '1,"a""b"', '1,"a\\"', '1,"a\n2,b"', '"1,a', "1,\udcff"],
    ],
)
def test_it_gives_up_on_anything_else(line):
    assert read("1,a\n2,b\n", 2, [0], [1]) is not None
    assert read(f"1,a\n{line}\n", 2, [0], [1]) is None
    assert read(f"1,a\n{line}1", 2, [0], [1]) is None


def test_whatever_it_accepts_the_strict_reader_reads_alike():
    rng, accepted = random.Random(0), 0
    for _ in range(30_000):
        text = list('1.5,"a,b",c\r\n"2",,\n' * rng.choice([1, 7]))
        text[rng.randrange(len(text))] = rng.choice([*',"\r\n\t\\a1 ', "", '""'])
        if found := read(text := "".join(text), 3, [0], [1]):
            rows = list(csv.reader(io.StringIO(text, newline=""), strict=True))
            assert found[1].to_pylist() == [key for _, key, _ in rows]
            assert found[0].to_pylist() == [float(number) for number, _, _ in rows]
            accepted += 1
    assert accepted > 1000


@pytest.mark.parametrize("size", [0, 1, 191, 192, 193, 1000])
def test_searches_reach_the_last_byte(size):
    assert count_byte(b"\n" * size + b"a" * size, b"\n") == size
    assert holds_letters(b"s" * size + b"SuM", b"sum")
    assert not holds_letters(b"su" * size, b"sum")
