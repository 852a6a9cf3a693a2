"""CSV and its kin: finding the header, and making sure that every line is accounted for.

Arrow reads a block when each of its lines is one row with values of the declared types. Any other
block goes to the standard library's strict reader, which knows the line that each row is on.
"""

from __future__ import annotations

import io
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from itertools import chain
from typing import Any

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
    looks_like_data,
)
from runscore.sources.job import SKIP_ADVICE, Job, Piece
from runscore.sources.rows import MalformedRow, read_rows

HEADER_BYTES = 1 << 20
FOOTER_BYTES = 1 << 14
_LABEL = pa.dictionary(pa.int32(), pa.string())
_EMPTY_ROW = re.compile(rb'\n[\s",;|]*\n')
_TOTALS = re.compile(r"\s*((?:grand )?totals?|sum):?\s*", re.IGNORECASE)


def read_delimited(
    first: Block, others: Iterator[Block], origin: str, job: Job, optional: Collection[Any]
) -> Iterator[Piece]:
    lines = bytes(first.data[:HEADER_BYTES]).splitlines(keepends=True)
    needed = {plain(name) for name in job.columns.of() if name not in optional}
    header = find_header(lines, needed, origin)
    found = job.columns.find(header.names, origin, optional)
    places = {name: header.names.index(spelled) for name, spelled in found.items()}
    reader = _Reader(f"{origin}, line", job, header, places)
    return parse_ahead(reader.parse, chain([first.after(lines[: header.last_line])], others))


def _totals_line(block: Block, delimiter: str) -> int | None:
    """The line of a spreadsheet's totals: the last with numbers, with a label that no other has."""
    end = len(block.data)
    footer = bytes(block.data[-FOOTER_BYTES:]) if block.is_last else b""
    for line in reversed(footer.splitlines(keepends=True)):
        end -= len(line)
        row = next(read_rows([decode(line)], delimiter=delimiter))
        if label := next(filter(None, map(_TOTALS.fullmatch, row)), None):
            above = bytes(block.data[:end])
            if any(map(NUMBER.fullmatch, row)) and above.strip() and label[1].encode() not in above:
                return block.lines.start + len(above.splitlines())
        if label or looks_like_data(row):
            break
    return None


@dataclass(frozen=True)
class _Reader:
    place: str
    job: Job
    header: Header
    fields: dict[Any, int]
    """Each wanted column's place in a row."""

    def parse(self, block: Block) -> Piece:
        strictly = partial(self._read_strictly, block)
        if block.closed and _totals_line(block, self.header.delimiter) is None:
            with suppress(pa.ArrowInvalid):
                table = self._read_typed(block.data)
                if len(table) == len(block.lines) and not _may_have_empty_row(table, block.data):
                    columns = {name: table[str(field)] for name, field in self.fields.items()}
                    return Piece(columns, self.place, block.lines, True, strictly)
        return strictly()

    @cached_property
    def _types(self) -> dict[str, Any]:
        """By each field's number. One that is needed as more than a number stays text."""
        numbers, labels = self.job.columns.numbers, self.job.columns.labels
        types = {str(field): pa.float64() for field in self.fields.values()}
        for name, field in self.fields.items():
            if name not in numbers:
                types[str(field)] = _LABEL if name in labels else pa.string()
        return types

    def _read_typed(self, data: memoryview) -> Any:
        names = list(map(str, range(len(self.header.names))))
        return pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(data) + 1, column_names=names
            ),
            pyarrow.csv.ParseOptions(delimiter=self.header.delimiter),
            pyarrow.csv.ConvertOptions(
                include_columns=list(self._types),
                column_types=self._types,
                decimal_point=self.job.notation.decimal,
            ),
        )

    def _read_strictly(self, block: Block) -> Piece:
        lines, columns = [], {name: list[str]() for name in self.fields}
        targets = [(columns[name].append, field) for name, field in self.fields.items()]
        for line, row in self._rows(block):
            lines.append(line)
            for append, field in targets:
                append(row[field])
        text = {name: self._as_text(name, cells, lines) for name, cells in columns.items()}
        return Piece(text, self.place, lines, is_text=True)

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
        rows = read_rows(text, delimiter=self.header.delimiter, strict=True)
        names, target = list(map(plain, self.header.names)), next(iter(self.fields.values()), 0)
        line, totals = block.lines.start, _totals_line(block, self.header.delimiter)
        try:
            for row in rows:
                if rows.line_num > (start := line - block.lines.start) + 1:
                    self._refuse_swallowed_rows(text[start : rows.line_num], line)
                if line == totals:
                    yield line, self._skipped(row, line, "looks like a row of totals")
                elif len(row) == len(names) and NUMBER.fullmatch(row[target]):
                    yield line, row
                elif any(words := list(map(plain, row))) and words != names:
                    if names[target] and names[target] in words:
                        raise ValueError(
                            f"{self.place} {line}: a second header, unlike the first. "
                            + JOINED_ADVICE
                        )
                    problem = f"has {len(row)} fields, but the header has {len(names)}"
                    yield line, row if len(row) == len(names) else self._skipped(row, line, problem)
                line = block.lines.start + rows.line_num
        except MalformedRow as error:
            raise ValueError(
                f"{self.place} {line}: a quote is not closed where it should be ({error})"
            ) from None

    def _refuse_swallowed_rows(self, spanned: list[str], line: int) -> None:
        """Two stray quotes, such as ditto marks, make one valid cell of the rows between them."""
        numbers = [self.fields[name] for name in self.job.columns.numbers if name in self.fields]
        ends = [text.split(self.header.delimiter) for text in (spanned[0], spanned[-1])]
        if all(
            len(row) == len(self.header.names)
            and any(NUMBER.fullmatch(row[field].strip('"\r\n')) for field in numbers)
            for row in ends
        ):
            raise ValueError(
                f"{self.place} {line}: a quote is not closed until line {line + len(spanned) - 1}, "
                "and the lines that it takes in look like rows"
            )

    def _skipped(self, row: list[str], line: int, problem: str) -> list[str]:
        """A row with no values, which is counted as invalid, in place of one that is unusable."""
        if not self.job.skips:
            written = self.header.delimiter.join(row)
            raise ValueError(f"{self.place} {line}: {written!r:.80} {problem}. {SKIP_ADVICE}")
        return [""] * len(self.header.names)


def _may_have_empty_row(table: Any, data: memoryview) -> bool:
    """Arrow takes a spreadsheet's `,,` for a row of missing values."""
    numeric = [column for column in table.columns if column.type == pa.float64()]
    if not all(column.null_count for column in numeric):
        return False
    if numeric and not pc.any(reduce(pc.and_, map(pc.is_null, numeric))).as_py():
        return False
    return bool(_EMPTY_ROW.search(b"\n" + bytes(data).removesuffix(b"\n") + b"\n"))
