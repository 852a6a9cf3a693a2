"""Finds the header of a delimited file, and with it the delimiter."""

from __future__ import annotations

import csv
import re
from itertools import islice
from typing import NamedTuple

from runscore.edges.scoring.blocks import ENCODING_ADVICE
from runscore.edges.scoring.columns import plain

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


def find_header(lines: list[bytes], needed: set[str], origin: str) -> Header:
    """The first row that holds the needed names, or else the one that comes closest."""
    seen = []
    for delimiter in DELIMITERS:
        rows = csv.reader(map(decode, lines), delimiter=delimiter, skipinitialspace=True)
        data_line = 0
        for row in islice(rows, MOST_TITLE_ROWS + 1):
            seen.append(Header(row, delimiter, rows.line_num))
            if needed <= set(map(plain, row)):
                if data_line:
                    raise ValueError(
                        f"{origin}, line {data_line}: there are numbers above line "
                        f"{rows.line_num}, the first to name all the columns. {JOINED_ADVICE}"
                    )
                return seen[-1]
            if not data_line and sum(map(bool, map(NUMBER.fullmatch, row))) > 1:
                data_line = rows.line_num

    def likeness(header: Header) -> tuple[int, int]:
        names = set(map(plain, header.names))
        return len(needed & names), sum(bool(name) and not name[0].isdigit() for name in names)

    closest = max(seen, key=likeness, default=Header([], ",", 0))
    if UNDECODED.search("".join(closest.names)):
        raise ValueError(f"{origin} {ENCODING_ADVICE}")
    return closest
