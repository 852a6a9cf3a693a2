"""Numbers and keys from Arrow columns, which may hold them as text.

A cell that holds no value becomes null, and its row is then invalid. One that holds a value in
another notation is refused: skipping those would leave out just the large numbers.
"""

from __future__ import annotations

import json
import unicodedata
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from runscore.inputs.numbers import as_numbers
from runscore.sources.notation import PLAIN, BadCell, Notation

_EXPONENT = r"([eE][+-]?\d+)?"
NUMBER = rf"^[+-]?(\d+\.?\d*|\.\d+){_EXPONENT}$"
_OTHER_NUMBER = rf"^[^\pL\d\[{{]*\d+([.,'’\pZ]\d{{2,3}})*([.,]\d*)?{_EXPONENT}[^\pL\d]*$"
_UNTIDY = r"^$|^ | $|[^ -~]"
_SEPARATORS = {".": r"\.", ",": ",", "'": "['’]", " ": r"\pZ"}
_NUMBER_ADVICE = (
    "which is not a plain number: say how it is written with --decimal (decimal=) "
    "and --thousands (thousands=), put any sign in front, and leave out any unit"
)


def numbers(column: Any, notation: Notation | None) -> Any:
    """A column that NumPy converts quickly. Text is read only in a given notation."""
    if isinstance(column, list):  # from JSON, where only a string has a notation
        strings = [each if isinstance(each, str) else None for each in column]
        others = [None if isinstance(each, str) else each for each in column]
        return pc.coalesce(numbers(as_arrow(strings), notation), numbers(as_arrow(others), PLAIN))
    column = decoded(as_arrow(column))
    if pa.types.is_floating(column.type):
        return column
    if isinstance(column.type, pa.OpaqueType) and column.type.type_name.lower() == "numeric":
        column, notation = unwrapped(column), PLAIN
    if pa.types.is_decimal(column.type):  # the direct cast does not round correctly
        return column.cast(pa.string()).cast(pa.float64())
    if pa.types.is_boolean(column.type) or pa.types.is_null(column.type):
        return column.cast(pa.float64())
    if notation is None or not is_text(column):
        return column
    written = pc.utf8_trim_whitespace(column)
    text = pc.replace_substring(written, "−", "-")
    if notation.thousands:
        mark, point = _SEPARATORS[notation.thousands], _SEPARATORS[notation.decimal]
        grouped = pc.match_substring_regex(
            text, rf"^[+-]?\d+({mark}\d\d)*({mark}\d{{3}})+({point}|$)"
        )
        text = pc.if_else(grouped, pc.replace_substring_regex(text, mark, ""), text)
    if notation.decimal == ",":  # a point must then not pass for a decimal one
        text = pc.replace_substring(pc.replace_substring(text, ".", " "), ",", ".")
    for word, value in [("true", "1"), ("false", "0")]:
        text = pc.if_else(pc.equal(pc.ascii_lower(text), word), value, text)
    values = plain_numbers(text)
    refuse(pc.if_else(values.is_valid(), None, written), _OTHER_NUMBER, _NUMBER_ADVICE)
    return values


def vectors(column: Any, width: int) -> NDArray[Any]:
    """A column of lists as a table, with NaN for a missing list. A `width` of 0 takes any."""
    lists = decoded(as_arrow(pa.array(column) if isinstance(column, list) else column))
    if lists.null_count == len(lists):
        return np.full((len(lists), width or 2), np.nan)
    lengths = pc.list_value_length(lists)
    width = width or lengths.drop_null()[0].as_py()
    if (row := pc.index(pc.not_equal(lengths, width), True).as_py()) >= 0:
        raise BadCell(row, f"but each row needs a list of {width} numbers")
    flat = as_numbers(numbers(pc.list_flatten(lists), None), "a list")
    table = flat.reshape(len(lists) - lists.null_count, width)
    if not lists.null_count:
        return table
    padded = np.full((len(lists), width), np.nan)
    padded[np.asarray(lists.is_valid())] = table
    return padded


def labels(column: Any) -> Any:
    """Keys from text, without padding and with accents composed. An empty one is None."""
    if isinstance(column, list):
        return [_label(each) if isinstance(each, str) else each for each in column]
    if not (is_text(column) or pa.types.is_dictionary(column.type)):
        return column
    coded = column.dictionary_encode()
    coded = coded.combine_chunks() if isinstance(coded, pa.ChunkedArray) else coded
    distinct = coded.dictionary
    if not pc.any(pc.match_substring_regex(distinct, _UNTIDY)).as_py():
        return coded
    tidy = pa.array(labels(distinct.to_pylist()), pa.string())
    return pa.DictionaryArray.from_arrays(coded.indices, tidy)


def _label(text: str) -> str | None:
    return unicodedata.normalize("NFC", text.strip().rstrip("\0")) or None


def as_arrow(column: Any) -> Any:
    if isinstance(column, list):  # values from JSON, of any mixture of types
        text = [each if isinstance(each, str | None) else json.dumps(each) for each in column]
        return pa.array(text, pa.string())
    return (
        column
        if isinstance(column, pa.Array | pa.ChunkedArray)
        else pa.chunked_array(column if hasattr(column, "__arrow_c_stream__") else [column])
    )


def decoded(column: Any) -> Any:
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column


def unwrapped(column: Any) -> Any:
    """ADBC wraps the types that Arrow lacks. Inside, PostgreSQL's NUMERIC is text."""
    is_opaque = isinstance(column.type, pa.OpaqueType)
    return column.cast(column.type.storage_type) if is_opaque else column


def is_text(column: Any) -> bool:
    return column.type in (pa.string(), pa.large_string(), pa.string_view())


def refuse(text: Any, pattern: str, reason: str) -> None:
    if (row := pc.index(pc.match_substring_regex(text, pattern), True).as_py()) >= 0:
        raise BadCell(row, reason)


def plain_numbers(text: Any) -> Any:
    return pc.if_else(pc.match_substring_regex(text, NUMBER), text, None).cast(pa.float64())
