"""Finds the header of a delimited file, and with it the delimiter."""

from __future__ import annotations

import heapq
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from runscore.sources.blocks import ENCODING_ADVICE
from runscore.sources.columns import plain
from runscore.sources.rows import read_rows

DELIMITERS = ",;\t|"
MOST_TITLE_ROWS = 100
JOINED_ADVICE = "Are two files joined? Score them as two"
UNDECODED = re.compile("[\0\udc80-\udcff]")
NUMBER = re.compile(r"\s*[+-]?\d+([.,]\d+)?([eE][+-]?\d+)?\s*")


class Header(NamedTuple):
    names: list[str]
    delimiter: str
    last_line: int


def decode(data: bytes) -> str:
    """Bytes that are not UTF-8 are kept: they do no harm in a column that is not read."""
    return data.decode("utf-8", "surrogateescape")


def looks_like_data(row: list[str]) -> bool:
    return sum(map(bool, map(NUMBER.fullmatch, row))) > 1


def _candidates(lines: list[bytes], delimiter: str) -> Iterator[Header]:
    rows = read_rows(map(decode, lines), delimiter=delimiter, skipinitialspace=True)
    return (Header(row, delimiter, rows.line_num) for row in islice(rows, MOST_TITLE_ROWS + 1))


def find_header(lines: list[bytes], needed: set[str], origin: str) -> Header:
    """The first row that holds the needed names, or else the one that comes closest."""
    seen, data_line = [], 0
    readings = (_candidates(lines, delimiter) for delimiter in DELIMITERS)
    # Line by line, or rows with one delimiter would pass for the title of a table with another.
    for header in heapq.merge(*readings, key=lambda header: header.last_line):
        if needed <= set(map(plain, header.names)):
            if 0 < data_line < header.last_line:
                raise ValueError(
                    f"{origin}, line {data_line}: there are numbers above line "
                    f"{header.last_line}, the first to name all the columns. {JOINED_ADVICE}"
                )
            return header
        if not data_line and looks_like_data(header.names):
            data_line = header.last_line
        seen.append(header)

    def likeness(header: Header) -> tuple[int, int]:
        names = set(map(plain, header.names))
        return len(needed & names), sum(bool(name) and not name[0].isdigit() for name in names)

    closest = max(seen, key=likeness, default=Header([], ",", 0))
    if UNDECODED.search("".join(closest.names)):
        raise ValueError(f"{origin} {ENCODING_ADVICE}")
    return closest
