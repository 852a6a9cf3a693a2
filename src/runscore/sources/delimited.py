"""CSV and its kin: finding the header, and making sure that every line is accounted for.

Arrow reads a block when each of its lines is one row with values of the declared types. Any other
block goes to the standard library's strict reader, which knows the line that each row is on.
"""

from __future__ import annotations

import io
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from runscore.sources.blocks import ENCODING_ADVICE, Block, parse_ahead
from runscore.sources.columns import plain
from runscore.sources.header import (
    JOINED_ADVICE,
    NUMBER,
    UNDECODED,
    Header,
    decode,
    find_header,
    uncommented,
)
from runscore.sources.job import Job, Piece
from runscore.sources.rows import MalformedRow
from runscore.sources.totals import Totals, may_have_labels, total_labels

HEADER_BYTES, HEADER_LINES = 1 << 20, 1000
_LABEL = pa.dictionary(pa.int32(), pa.string())
_EMPTY_ROW = re.compile(rb'\n[\s",;|]*\n')
_ESCAPE_ADVICE = "If \\ escapes a quote, as in Spark's CSV, give --escape '\\' (escape='\\\\')"
_ROW_NAMES_ADVICE = " (--row-names, or row_names=True, if each row starts with its name)"


class _Parsed(NamedTuple):
    piece: Piece
    total_labels: dict[int, str]
    is_last: bool


def read_delimited(
    blocks: Iterator[Block], origin: str, job: Job, optional: Collection[Any]
) -> Iterator[Piece]:
    first = next(blocks)
    lines = bytes(first.data[:HEADER_BYTES]).splitlines(keepends=True)[:HEADER_LINES]
    needed = {plain(name) for name in job.columns.of() if name not in optional}
    header = find_header(lines, needed, job.notation, origin)
    found = job.columns.find(header.names, origin, optional)
    places = {spelled: place for place, spelled in enumerate(header.names, header.has_row_names)}
    fields = {name: places[spelled] for name, spelled in found.items()}
    reader, totals = _Reader(f"{origin}, line", job, header, fields), Totals(job)
    body = chain([first.after(lines[: header.last_line])], blocks)
    for parsed in parse_ahead(reader.parse, body):
        yield parsed.piece if job.notation.keep_totals else totals.marked(*parsed)


@dataclass(frozen=True)
class _Reader:
    place: str
    job: Job
    header: Header
    fields: dict[Any, int]
    """Each wanted column's place in a row."""

    def parse(self, block: Block) -> _Parsed:
        piece, labels = self._read(block), {}
        is_strict = piece.as_written is None
        piece = replace(piece, text_of=partial(block.text_of, at_returns=is_strict))
        if not self.job.notation.keep_totals and may_have_labels(block):
            lines = pa.array(block.split(at_returns=is_strict), pa.binary())
            rows = lines.take(np.array(piece.numbers, np.intp) - block.lines.start)
            labels = total_labels(rows, self.header.dialect.delimiter)
        return _Parsed(piece, labels, block.is_last)

    def _read(self, block: Block) -> Piece:
        strictly = partial(self._read_strictly, block)
        if block.closed and not self._may_mislead_arrow(block):
            with suppress(pa.ArrowInvalid):
                table = self._read_typed(block.data)
                if len(table) == len(block.lines) and not _may_have_empty_row(table, block.data):
                    columns = {name: table[str(field)] for name, field in self.fields.items()}
                    return Piece(columns, self.place, block.lines, True, strictly)
        return strictly()

    def _may_mislead_arrow(self, block: Block) -> bool:
        """It reads on after a quote that was meant as escaped, and parts fields at each space."""
        delimiter, escape = self.header.dialect
        return (not escape and block.holds(r'\\"')) or (
            delimiter == " " and block.holds(r"(?m)^ |  | \r?$")
        )

    @cached_property
    def _numeric(self) -> list[int]:
        """The fields that are needed as numbers and as nothing else."""
        return [self.fields[name] for name in self.job.columns.numbers if name in self.fields]

    @cached_property
    def _types(self) -> dict[str, Any]:
        """By each field's number. One that is needed as more than a number stays text."""
        numbers, labels = set(self.job.columns.numbers), self.job.columns.labels
        types = {str(field): pa.float64() for field in self.fields.values()}
        for name, field in self.fields.items():
            if name not in numbers:
                types[str(field)] = _LABEL if name in labels else pa.string()
        return types

    def _read_typed(self, data: memoryview) -> Any:
        names = list(map(str, range(self.header.width)))
        delimiter, escape = self.header.dialect
        return pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(data) + 1, column_names=names
            ),
            pyarrow.csv.ParseOptions(delimiter=delimiter, escape_char=escape or False),
            pyarrow.csv.ConvertOptions(
                include_columns=list(self._types),
                column_types=self._types,
                decimal_point=self.job.notation.decimal,
            ),
        )

    def _read_strictly(self, block: Block) -> Piece:
        lines, flaws = list[int](), {}
        columns = {name: list[str]() for name in self.fields}
        targets = [(columns[name].append, field) for name, field in self.fields.items()]
        width = self.header.width
        for line, row in self._rows(block):
            if len(row) != width:
                flaws[len(lines)], row = self._misfit(len(row)), [""] * width
            lines.append(line)
            for append, field in targets:
                append(row[field])
        text = {name: self._as_text(name, cells, lines) for name, cells in columns.items()}
        return Piece(text, self.place, lines, is_text=True, flaws=flaws)

    def _misfit(self, fields: int) -> str:
        named = len(self.header.names)
        flaw = f"has {fields} fields, but the header has {named}"
        if self.header.has_row_names:
            return f"{flaw} after the row's name"
        return flaw + _ROW_NAMES_ADVICE if fields == named + 1 else flaw

    def _as_text(self, name: Any, cells: list[str], lines: list[int]) -> Any:
        try:
            return pa.array(cells, pa.string())
        except UnicodeEncodeError:
            row = next(row for row, cell in enumerate(cells) if UNDECODED.search(cell))
            message = f"{self.place} {lines[row]}: column {name!r} {ENCODING_ADVICE}"
            raise ValueError(message) from None

    def _rows(self, block: Block) -> Iterator[tuple[int, list[str]]]:
        """Each row of data, with its line. Empty rows and repeats of the header are not data."""
        text = io.StringIO(decode(bytes(block.data)), newline="").readlines()
        rows, start = self.header.dialect.read(text, strict=True), 0
        width, target = self.header.width, next(iter(self.fields.values()), 0)
        try:
            for row in rows:
                line = block.lines.start + start
                if rows.line_num > start + 1 or len(row) != width:
                    self._refuse_stray_quotes(text[start : rows.line_num], len(row), line)
                is_plain = len(row) == width and NUMBER.fullmatch(row[target])
                if is_plain or self._is_data(row, target, line):
                    yield line, row
                start = rows.line_num
        except MalformedRow as error:
            advice = f". {_ESCAPE_ADVICE}" if self._seems_escaped(text[start]) else ""
            raise ValueError(
                f"{self.place} {block.lines.start + start}: "
                f"a quote is not closed where it should be ({error}){advice}"
            ) from None

    @cached_property
    def _plain_names(self) -> list[str]:
        return _words(self.header.names)

    def _is_data(self, row: list[str], target: int, line: int) -> bool:
        words = _words(row)
        if not any(words) or words == self._plain_names:
            return False
        name = plain(self.header.names[target - self.header.has_row_names])
        if name and name in words:
            raise ValueError(
                f"{self.place} {line}: a second header, unlike the first. {JOINED_ADVICE}"
            )
        return True

    def _seems_escaped(self, line: str) -> bool:
        return not self.header.dialect.escape and '\\"' in line

    def _refuse_stray_quotes(self, spanned: list[str], fields: int, line: int) -> None:
        """Two stray quotes, such as ditto marks, make one valid cell of the rows between them."""
        if fields != self.header.width and self._seems_escaped(spanned[0]):
            raise ValueError(f"{self.place} {line}: a quote ends too soon. {_ESCAPE_ADVICE}")
        ends = (text.split(self.header.dialect.delimiter) for text in (spanned[0], spanned[-1]))
        if len(spanned) > 1 and all(
            len(row) == self.header.width
            and any(NUMBER.fullmatch(row[field].strip('"\r\n')) for field in self._numeric)
            for row in ends
        ):
            raise ValueError(
                f"{self.place} {line}: a quote is not closed until line {line + len(spanned) - 1}, "
                "and the lines that it takes in look like rows"
            )


def _words(row: list[str]) -> list[str]:
    """A row as it is compared with the header, which may be written as a comment."""
    first, *others = map(plain, row or [""])
    return others if first == "#" else [uncommented(first), *others]


def _may_have_empty_row(table: Any, data: memoryview) -> bool:
    """Arrow takes a spreadsheet's `,,` for a row of missing values."""
    numeric = [column for column in table.columns if column.type == pa.float64()]
    if not all(column.null_count for column in numeric):
        return False
    if numeric and not pc.any(reduce(pc.and_, map(pc.is_null, numeric))).as_py():
        return False
    return bool(_EMPTY_ROW.search(b"\n" + bytes(data).removesuffix(b"\n") + b"\n"))
