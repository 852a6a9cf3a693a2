"""CSV and its kin: finding the header, and making sure that every line is accounted for.

Arrow reads a block when each of its lines is one row with values of the declared types. Any other
block goes to the standard library's strict reader, which knows the line that each row is on.
"""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import chain, islice
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from runscore.edges.scoring import cells
from runscore.edges.scoring.blocks import ENCODING_ADVICE, LONGEST_ROW, Block, parse_ahead
from runscore.edges.scoring.columns import plain
from runscore.edges.scoring.job import SKIP_ADVICE, Job, Piece

DELIMITERS = ",;\t|"
MOST_TITLE_ROWS = 100
HEADER_BYTES = 1 << 20
_EMPTY_ROW = re.compile(rb'\n[\s",;|]*\n')
_UNDECODED = re.compile("[\0\udc80-\udcff]")
_NUMBER = re.compile(r"\s*[+-]?\d+([.,]\d+)?([eE][+-]?\d+)?\s*")


class Header(NamedTuple):
    names: list[str]
    delimiter: str
    last_line: int


def read_delimited(
    first: Block, others: Iterator[Block], origin: str, job: Job, optional: Collection[Any]
) -> Iterator[Piece]:
    if csv.field_size_limit() < LONGEST_ROW:
        csv.field_size_limit(LONGEST_ROW)
    lines = first.data[:HEADER_BYTES].splitlines(keepends=True)
    needed = {plain(name) for name in job.columns.of() if name not in optional}
    header = _find_header(lines, needed, origin)
    found = job.columns.find(header.names, origin, optional)
    places = {name: header.names.index(spelled) for name, spelled in found.items()}
    reader = _Reader(origin, job, header, places)
    return parse_ahead(reader.parse, chain([first.after(lines[: header.last_line])], others))


def _decode(data: bytes) -> str:
    """Bytes that are not UTF-8 are kept: they do no harm in a column that is not read."""
    return data.decode("utf-8", "surrogateescape")


def _find_header(lines: list[bytes], needed: set[str], origin: str) -> Header:
    """The first row that holds the needed names, or else the one that comes closest."""
    seen = []
    for delimiter in DELIMITERS:
        rows = csv.reader(map(_decode, lines), delimiter=delimiter, skipinitialspace=True)
        data_line = 0
        for row in islice(rows, MOST_TITLE_ROWS + 1):
            seen.append(Header(row, delimiter, rows.line_num))
            if needed <= set(map(plain, row)):
                if data_line:
                    raise ValueError(
                        f"{origin}, line {data_line}: there are numbers above line "
                        f"{rows.line_num}, the first to name all the columns. "
                        "Are two files joined? Score them as two"
                    )
                return seen[-1]
            if not data_line and sum(map(bool, map(_NUMBER.fullmatch, row))) > 1:
                data_line = rows.line_num

    def likeness(header: Header) -> tuple[int, int]:
        names = set(map(plain, header.names))
        return len(needed & names), sum(bool(name) and not name[0].isdigit() for name in names)

    closest = max(seen, key=likeness, default=Header([], ",", 0))
    if _UNDECODED.search("".join(closest.names)):
        raise ValueError(f"{origin} {ENCODING_ADVICE}")
    return closest


@dataclass(frozen=True)
class _Reader:
    origin: str
    job: Job
    header: Header
    places: dict[Any, int]
    """Each wanted column's place in a row."""

    def parse(self, block: Block) -> Piece:
        if block.closed:
            with suppress(pa.ArrowInvalid):
                table = self._read_typed(block.data)
                if len(table) == len(block.lines) and not self._may_have_empty_row(table, block):
                    columns = {name: table[str(place)] for name, place in self.places.items()}
                    piece = self._piece(columns, block.lines)
                    return replace(piece, as_written=partial(self._read_strictly, block))
        return self._read_strictly(block)

    def _piece(self, columns: dict[Any, Any], lines: Any) -> Piece:
        keys = {
            name: cells.labels(columns[name]) for name in self.job.columns.labels & columns.keys()
        }
        return Piece(columns | keys, f"{self.origin}, line", lines, is_text=True)

    def _read_typed(self, data: bytes) -> Any:
        wanted = self.job.columns
        kinds = dict.fromkeys(wanted.numbers, pa.float64()) | dict.fromkeys(
            wanted.labels, cells.LABEL
        )
        types: dict[str, Any] = {}
        for name, place in self.places.items():
            kind = kinds.get(name, pa.string())
            types[str(place)] = kind if types.get(str(place), kind) == kind else pa.string()
        return pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(
                use_threads=False,
                block_size=len(data) + 1,
                column_names=list(map(str, range(len(self.header.names)))),
            ),
            pyarrow.csv.ParseOptions(delimiter=self.header.delimiter),
            pyarrow.csv.ConvertOptions(
                include_columns=list(types), column_types=types, decimal_point=self.job.decimal
            ),
        )

    @staticmethod
    def _may_have_empty_row(table: Any, block: Block) -> bool:
        """Arrow takes a spreadsheet's `,,` for a row of missing values."""
        numeric = [column for column in table.columns if column.type == pa.float64()]
        if not all(column.null_count for column in numeric):
            return False
        if numeric and not pc.any(reduce(pc.and_, map(pc.is_null, numeric))).as_py():
            return False
        return bool(_EMPTY_ROW.search(b"\n" + block.data + b"\n" * (block.data[-1:] != b"\n")))

    def _read_strictly(self, block: Block) -> Piece:
        numbered = list(self._rows(block))
        lines, columns = [line for line, _ in numbered], {}
        for name, place in self.places.items():
            values = [row[place] for _, row in numbered]
            try:
                columns[name] = pa.array(values, pa.string())
            except UnicodeEncodeError:
                line = next(line for line, row in numbered if _UNDECODED.search(row[place]))
                raise ValueError(
                    f"{self.origin}, line {line}: column {name!r} {ENCODING_ADVICE}"
                ) from None
        return self._piece(columns, lines)

    def _rows(self, block: Block) -> Iterator[tuple[int, list[str]]]:
        """Each row of data, with its line. A misshapen one that is to be skipped has no values."""
        text = io.StringIO(_decode(block.data), newline="")
        rows = csv.reader(text, delimiter=self.header.delimiter, strict=True)
        names = list(map(plain, self.header.names))
        wanted = {names[place] for place in self.places.values()}
        numeric, line = next(iter(self.places.values()), 0), block.lines.start
        try:
            for row in rows:
                if (
                    len(row) == len(names)
                    and row[numeric][-1:].isdigit()
                    and not row[numeric][0].isalpha()
                ):
                    yield line, row
                elif any(spelled := list(map(plain, row))) and spelled != names:
                    yield line, self._checked(row, line, wanted <= set(spelled))
                line = block.lines.start + rows.line_num
        except csv.Error as error:
            raise ValueError(
                f"{self.origin}, line {line}: a quote is not closed where it should be ({error})"
            ) from None

    def _checked(self, row: list[str], line: int, is_header: bool) -> list[str]:
        width = len(self.header.names)
        if is_header:
            raise ValueError(
                f"{self.origin}, line {line}: a second header, unlike the first. "
                "Are two files joined? Score them as two"
            )
        if len(row) != width and not self.job.skips:
            raise ValueError(
                f"{self.origin}, line {line}: {self.header.delimiter.join(row)!r:.80} has "
                f"{len(row)} fields, but the header has {width}. {SKIP_ADVICE}"
            )
        return row if len(row) == width else [""] * width
