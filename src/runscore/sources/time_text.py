"""Dates, datetimes and counts from text.

A cell that holds no time becomes null, and its row is then invalid. One that holds a time in
another notation is refused: skipping those would leave out just the dates after the 12th.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import date, datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from runscore.inputs.times import ISO_DATE_LENGTH, ISO_SHAPE, parse_iso
from runscore.sources.cells import NUMBER, as_arrow, refuse
from runscore.sources.notation import BadCell
from runscore.sources.time_formats import TimeFormat

_NUMBER = re.compile(NUMBER)
_OTHER_DATE = r"\d[/.-](\d+|\pL{3,})[/.-]\d|\d,? \pL{3,}\.?,? \d|\pL{3,}\.? \d+,? \d|^\d+[/-]\d+$"
_INSTANT, _NAIVE = pa.timestamp("us", "UTC"), pa.timestamp("us")
_DATE, _COUNT = pa.date32(), pa.float64()
_NOT_ISO = (
    "which is not an ISO 8601 time: say how it is written with --time-format (time_format=), "
    "such as %d/%m/%Y or %m/%d/%Y"
)


def parse(column: Any, form: TimeFormat | None, dates_differ: bool) -> Any:
    """An Arrow column of one type, or else an array of objects.

    Without `form`, the text is ISO 8601 or numbers. Unless `dates_differ` from midnights in UTC,
    the two may be merged.
    """
    if isinstance(column, pa.DictionaryArray) and 2 * len(column.dictionary) < len(column):
        with suppress(BadCell):  # the whole column is then read, to find the row
            if isinstance(values := parse(column.dictionary, form, dates_differ), pa.Array):
                return values.take(column.indices)
    text = _as_text(column)
    if form:
        values, unread = _parse_each(text, form.parse)
        refuse(unread, _OTHER_DATE, f"which does not fit the time format {form.written}")
        return values
    for kind in _likely_types(text, dates_differ):
        with suppress(pa.ArrowInvalid):
            text[:1].cast(kind)  # a cast that fails is slow, as it goes on to the end
            return text.cast(kind)
    values, unread = _parse_each(text, _parse_plain)
    is_iso = pc.match_substring_regex(unread, ISO_SHAPE)
    refuse(pc.if_else(is_iso, None, unread), _OTHER_DATE, _NOT_ISO)
    return values


def _as_text(column: Any) -> Any:
    if str(getattr(column, "dtype", "")) == "object":  # Arrow refuses objects of mixed types
        column = column.astype("string")
    column = as_arrow(column)
    if pa.types.is_dictionary(column.type):  # Arrow cannot decode Polars' views of strings
        column = column.cast(pa.dictionary(column.type.index_type, pa.string()))
    if pa.types.is_floating(column.type):
        with suppress(pa.ArrowInvalid):  # long floats would be spelled with an exponent
            column = column.cast(pa.int64())
    text = pc.utf8_trim_whitespace(column.cast(pa.string()))
    return pc.if_else(pc.equal(text, ""), None, text)


def _likely_types(text: Any, dates_differ: bool) -> Iterator[Any]:
    """The types that Arrow can read the whole column as, if it is all in one notation."""
    shortest, longest = pc.min_max(pc.binary_length(text)).as_py().values()
    if longest == ISO_DATE_LENGTH:
        yield _DATE
    yield _COUNT
    if shortest != ISO_DATE_LENGTH or not dates_differ:
        yield from (_NAIVE, _INSTANT, pa.timestamp("ns"), pa.timestamp("ns", "UTC"))


def _parse_plain(text: str) -> date | float | None:
    return float(text) if _NUMBER.match(text) else parse_iso(text)


def _parse_each(text: Any, read: Callable[[str], date | float | None]) -> tuple[Any, Any]:
    """The slow way, once for each distinct cell. Gives the values, and the text that had none."""
    coded = pc.dictionary_encode(text, null_encoding="encode")
    coded = coded.combine_chunks() if isinstance(coded, pa.ChunkedArray) else coded
    distinct = [cell and read(cell) for cell in coded.dictionary.to_pylist()]
    is_read = pa.array([value is not None for value in distinct]).take(coded.indices)
    unread = pc.if_else(is_read, None, text)
    samples = {(type(value), getattr(value, "tzinfo", None)): value for value in distinct}
    kinds = {_arrow_type(value) for value in samples.values() if value is not None}
    if len(kinds) == 1:
        return pa.array(distinct, kinds.pop()).take(coded.indices), unread
    return np.array(distinct, object)[coded.indices.to_numpy()], unread


def _arrow_type(value: object) -> Any:
    if isinstance(value, datetime):
        return _INSTANT if value.tzinfo else _NAIVE
    return _DATE if isinstance(value, date) else _COUNT
