"""JSON Lines: an object on each line.

Arrow reads a block when each of its lines is an object with values of the declared types. Any
other block goes to the standard library, line by line.
"""

from __future__ import annotations

import io
import json
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.json

from runscore.sources.blocks import ENCODING_ADVICE, Block, parse_ahead
from runscore.sources.columns import plain
from runscore.sources.job import SKIP_ADVICE, Job, Piece

_TYPES = {str: pa.string(), int: pa.int64(), bool: pa.bool_()}


def read_json_lines(
    first: Block, others: Iterator[Block], origin: str, job: Job, optional: Collection[Any]
) -> Iterator[Piece]:
    """Fields are looked for in the first block, since a row may leave some out."""
    needed = {plain(name) for name in job.columns.of() if name not in optional}
    examples: dict[str, Any] = {}
    for _, record in _records(first, origin, job):
        examples |= {field: value for field, value in record.items() if examples.get(field) is None}
        needed -= {plain(field) for field, value in record.items() if value is not None}
        if not needed:
            break
    fields = job.columns.find(examples, origin, optional)
    # Only a guess at the quick way: Arrow refuses a value of another type, and never converts it.
    types = {field: pa.float64() for field in fields.values()}
    for name in job.columns.of("key", "block", "t") & fields.keys():
        types[fields[name]] = _TYPES.get(type(examples[fields[name]]), pa.float64())
    for name in job.columns.labels & fields.keys():
        if types[fields[name]] == pa.float64():  # which would round a long integer among them
            types[fields[name]] = pa.int64()
    reader = _Reader(origin, job, fields, pa.schema(types), examples.keys())
    return parse_ahead(reader.parse, chain([first], others))


def _records(block: Block, origin: str, job: Job) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each object, with its line. A bad line that is to be skipped is an empty object."""
    for number, line in enumerate(io.BytesIO(block.data), block.lines.start):
        if not line.strip():
            continue
        try:
            record, problem = json.loads(line), "not an object"
        except UnicodeDecodeError:
            raise ValueError(f"{origin}, line {number} {ENCODING_ADVICE}") from None
        except (ValueError, RecursionError) as error:
            record, problem = None, f"not JSON ({getattr(error, 'msg', error)})"
        if not isinstance(record, dict) and not job.skips:
            text = line[:80].rstrip().decode(errors="replace")
            raise ValueError(f"{origin}, line {number}: {text!r} is {problem}. {SKIP_ADVICE}")
        yield number, record if isinstance(record, dict) else {}


def _may_be_respelled(table: Any, block: Block) -> bool:
    """Arrow takes a field in another letter case for one that is missing."""
    names = [f'"{name}"'.encode() for name in table.column_names if table[name].null_count]
    text = bytes(block.data) if names else b""
    return any(text.lower().count(name.lower()) > text.count(name) for name in names)


@dataclass(frozen=True)
class _Reader:
    origin: str
    job: Job
    fields: dict[Any, str]
    schema: Any
    known: Collection[str]
    """Fields that the first rows have, which are no other field's spelling."""

    def parse(self, block: Block) -> Piece:
        with suppress(pa.ArrowInvalid):
            table = pyarrow.json.read_json(
                pa.BufferReader(block.data),
                pyarrow.json.ReadOptions(use_threads=False, block_size=len(block.data) + 1),
                pyarrow.json.ParseOptions(self.schema, unexpected_field_behavior="ignore"),
            )
            table.validate(full=True)  # the reader lets text through that is not UTF-8
            if len(table) == len(block.lines) and not _may_be_respelled(table, block):
                columns = {name: table[field] for name, field in self.fields.items()}
                as_written = partial(self._read_each, block)
                return Piece(columns, f"{self.origin}, line", block.lines, True, as_written)
        return self._read_each(block)

    def _read_each(self, block: Block) -> Piece:
        numbered = list(_records(block, self.origin, self.job))
        columns = {
            name: [self._value(record, field) for _, record in numbered]
            for name, field in self.fields.items()
        }
        return Piece(columns, f"{self.origin}, line", [line for line, _ in numbered], is_text=True)

    def _value(self, record: dict[str, Any], field: str) -> Any:
        """Lines from different writers may give a field in different letter case."""
        if field in record:
            return record[field]
        others = (name for name in record if name not in self.known)
        return next((record[name] for name in others if plain(name) == plain(field)), None)
