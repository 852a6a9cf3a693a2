"""Finds the header of a delimited file, and with it the delimiter."""

from __future__ import annotations

import heapq
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from runscore.sources.blocks import ENCODING_ADVICE
from runscore.sources.columns import plain
from runscore.sources.notation import Notation
from runscore.sources.rows import Dialect

DELIMITERS = ",;\t|"
MOST_TITLE_ROWS = 100
JOINED_ADVICE = "Are two files joined? Score them as two"
UNDECODED = re.compile("[\0\udc80-\udcff]")
NUMBER = re.compile(r"\s*[+-]?\d+([.,]\d+)?([eE][+-]?\d+)?\s*")
_COMMENT_MARK = re.compile(r"^#+ *")
_SAMPLE_ROWS = 20


class Header(NamedTuple):
    names: list[str]
    dialect: Dialect
    last_line: int
    has_row_names: bool = False
    """Whether each row starts with a field that the header does not name."""

    @property
    def width(self) -> int:
        return len(self.names) + self.has_row_names


def decode(data: bytes) -> str:
    """Bytes that are not UTF-8 are kept: they do no harm in a column that is not read."""
    return data.decode("utf-8", "surrogateescape")


def uncommented(line: str) -> str:
    return _COMMENT_MARK.sub("", line)


def find_header(head: list[bytes], needed: set[str], notation: Notation, origin: str) -> Header:
    """The first row that holds the needed names, or else the one that comes closest."""
    lines = list(map(decode, head))
    header = _first_with(needed, lines, notation.escape, origin)
    if notation.row_names or _has_names_of_r(header, lines):
        return header._replace(has_row_names=True)
    return header


def _first_with(needed: set[str], lines: list[str], escape: str | None, origin: str) -> Header:
    seen = []
    # Any comment or title may mention the columns, so those are the last places to look.
    bare = list(map(uncommented, lines))
    for text, delimiters in (lines, DELIMITERS), (bare, DELIMITERS), (bare, " "):
        data_line = 0
        readings = (_candidates(text, Dialect(delimiter, escape)) for delimiter in delimiters)
        # Line by line, or rows with one delimiter would pass for the title of a table with another.
        for header in heapq.merge(*readings, key=lambda header: header.last_line):
            if not data_line and _looks_like_data(header) and lines[header.last_line - 1][0] != "#":
                data_line = header.last_line
            if delimiters == " " and not _heads_numbers(header, text):
                continue
            if needed <= set(map(plain, header.names)):
                if 0 < data_line < header.last_line:
                    raise ValueError(
                        f"{origin}, line {data_line}: there are numbers above line "
                        f"{header.last_line}, the first to name all the columns. {JOINED_ADVICE}"
                    )
                return header
            seen.append(header)

    def likeness(header: Header) -> tuple[int, int]:
        names = set(map(plain, header.names))
        return len(needed & names), sum(bool(name) and not name[0].isdigit() for name in names)

    closest = max(seen, key=likeness, default=Header([], Dialect(",", escape), 0))
    if UNDECODED.search("".join(closest.names)):
        raise ValueError(f"{origin} {ENCODING_ADVICE}")
    return closest


def _candidates(lines: list[str], dialect: Dialect) -> Iterator[Header]:
    rows = dialect.read(lines, skipinitialspace=True)
    return (Header(row, dialect, rows.line_num) for row in islice(rows, MOST_TITLE_ROWS + 1))


def _looks_like_data(row: Header) -> bool:
    fewest = max(2, len(row.names) - 1) if row.dialect.delimiter == " " else 2  # not "Q1 2026 v 2"
    return sum(map(bool, map(NUMBER.fullmatch, row.names))) >= fewest


def _rows_below(header: Header, lines: list[str]) -> Iterator[list[str]]:
    return filter(any, header.dialect.read(islice(lines, header.last_line, None)))


def _heads_numbers(header: Header, lines: list[str]) -> bool:
    """Spaces part the words of a title too, but a title has no row of its width below it."""
    row = next(_rows_below(header, lines), None)
    if row is None:
        return True
    return len(row) - len(header.names) in (0, 1) and any(map(NUMBER.fullmatch, row))


def _has_names_of_r(header: Header, lines: list[str]) -> bool:
    """R quotes the header, and starts each row with a quoted name that no other has."""
    quoted = lines[header.last_line - 1 : header.last_line + 1]
    if [line[0] for line in quoted] != ['"', '"']:
        return False
    rows = list(islice(_rows_below(header, lines), _SAMPLE_ROWS))
    return (
        all(len(row) == len(header.names) + 1 for row in rows)
        and any(row[-1] for row in rows)  # or each merely ends in a delimiter
        and len({row[0] for row in rows}) == len(rows)
    )
