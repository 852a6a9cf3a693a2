"""JSON Lines: an object on each line.

Arrow reads a block when each of its lines is an object with values of the declared types. Any
other block goes to the standard library, line by line.
"""

from __future__ import annotations

import io
import json
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.json

from runscore.sources.blocks import ENCODING_ADVICE, Block, parse_ahead
from runscore.sources.columns import plain
from runscore.sources.job import Job, Piece

_TYPES = {str: pa.string(), int: pa.int64(), bool: pa.bool_()}
_MOST_SEARCHES = 16  # of a block, beyond which it is sooner read line by line


class _Line(NamedTuple):
    number: int
    record: dict[str, Any]
    flaw: str | None = None


def read_json_lines(
    blocks: Iterable[Block], origin: str, job: Job, optional: Collection[Any]
) -> Iterator[Piece]:
    """A piece lacks the columns that no row up to its end has, as Spark leaves out nulls."""

    def with_readers() -> Iterator[tuple[_Reader, Block]]:
        unseen = {plain(name) for name in job.columns.of() if name not in optional}
        examples: dict[str, Any] = {}
        reader = None
        for block in blocks:
            if unseen or reader is None:
                _take_examples(_lines(block, origin), examples, unseen)
                reader = _Reader.like(examples, origin, job)
            yield reader, block

    return parse_ahead(lambda pair: pair[0].parse(pair[1]), with_readers())


def _take_examples(lines: Iterable[_Line], examples: dict[str, Any], unseen: set[str]) -> None:
    """Notes a value of each field, until none is left unseen."""
    for line in lines:
        for field, value in line.record.items():
            if examples.get(field) is None:
                examples[field] = value
                if value is not None:
                    unseen.discard(plain(field))
        if not unseen:
            return


def _lines(block: Block, origin: str) -> Iterator[_Line]:
    for number, line in enumerate(io.BytesIO(block.data), block.lines.start):
        if not line.strip():
            continue
        try:
            record, flaw = json.loads(line), "is not an object"
        except UnicodeDecodeError:
            raise ValueError(f"{origin}, line {number} {ENCODING_ADVICE}") from None
        except (ValueError, RecursionError) as error:
            record, flaw = None, f"is not JSON ({getattr(error, 'msg', error)})"
        yield _Line(number, record) if isinstance(record, dict) else _Line(number, {}, flaw)


def _may_be_respelled(table: Any, block: Block) -> bool:
    """Arrow takes a field in another letter case for one that is missing."""
    names = [f'"{name}"'.encode() for name in table.column_names if table[name].null_count]
    if len(names) > _MOST_SEARCHES:
        return True
    text = bytes(block.data) if names else b""
    lowered = text.lower()
    return any(lowered.count(name.lower()) > text.count(name) for name in names)


@dataclass(frozen=True)
class _Reader:
    origin: str
    fields: dict[Any, str]
    """Each wanted column as the rows spell it."""
    schema: Any
    known: dict[str, None]
    """Fields that the first rows have, which are no other field's spelling."""

    @classmethod
    def like(cls, examples: dict[str, Any], origin: str, job: Job) -> _Reader:
        """Its types only guess at the quick way: Arrow refuses a value of another type."""
        fields = job.columns.find(examples, origin, optional=set(job.columns.of()))
        types = {field: pa.float64() for field in fields.values()}
        for name in {*job.columns.labels, *job.columns.of("t")} & fields.keys():
            types[fields[name]] = _TYPES.get(type(examples[fields[name]]), pa.float64())
        for name in job.columns.labels & fields.keys():
            if types[fields[name]] == pa.float64():  # which would round a long integer among them
                types[fields[name]] = pa.int64()
        return cls(origin, fields, pa.schema(types), dict.fromkeys(examples))

    def parse(self, block: Block) -> Piece:
        piece = Piece({}, f"{self.origin}, line", block.lines, True, fields=self.known)
        line_by_line = partial(self._read_each, block, piece)
        with suppress(pa.ArrowInvalid):
            table = pyarrow.json.read_json(
                pa.BufferReader(block.data),
                pyarrow.json.ReadOptions(use_threads=False, block_size=len(block.data) + 1),
                pyarrow.json.ParseOptions(self.schema, unexpected_field_behavior="ignore"),
            )
            table.validate(full=True)  # the reader lets text through that is not UTF-8
            if len(table) == len(block.lines) and not _may_be_respelled(table, block):
                columns = {name: table[field] for name, field in self.fields.items()}
                return replace(piece, columns=columns, as_written=line_by_line)
        return line_by_line()

    def _read_each(self, block: Block, piece: Piece) -> Piece:
        lines = list(_lines(block, self.origin))
        records = [self._respelled(line.record) for line in lines]
        return replace(
            piece,
            columns={
                name: [record.get(field) for record in records]
                for name, field in self.fields.items()
            },
            numbers=[line.number for line in lines],
            flaws={row: line.flaw for row, line in enumerate(lines) if line.flaw},
            text_of=block.text_of,
        )

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return {plain(field): field for field in self.fields.values()}

    def _respelled(self, record: dict[str, Any]) -> dict[str, Any]:
        """Lines from different writers may give a field in different letter case."""
        if all(field in record for field in self.fields.values()):
            return record
        others = (name for name in record if name not in self.known)
        return {self._spellings.get(plain(name), name): record[name] for name in others} | record
