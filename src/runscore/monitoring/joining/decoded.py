"""The work that is done for each line of JSON, once `Decoder` has made an object of it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from operator import attrgetter
from types import MemberDescriptorType
from typing import TYPE_CHECKING, Any

import cython
from cython import Py_ssize_t, bint, double, p_char, pointer
from cython.cimports.libc.stdint import int64_t
from cython.cimports.runscore.monitoring.joining.decoded import KEY, PyMemberDescrObject, field

from runscore.inputs.clock import END_SECOND, INVALID
from runscore.inputs.times import parse_iso

_FIELDS = "id", "y_true", "y_pred", "t", "t_ns", "w", "model", "shadow", "key"  # as in `Field`
_MOST_TIDIED = cython.declare(Py_ssize_t, 10_000)
_LONGEST_TIDIED = cython.declare(Py_ssize_t, 2000)  # the monitor refuses a longer key anyway


@cython.cclass
class LineReader:
    """Reads a line's fields from its slots, which is several times quicker than by name.

    `key_parts` are the attributes that make up the key, and `tidy` cleans those that are text.
    `inputs_of` gives a line's `y_pred` and its other inputs, if lines have any.
    """

    if TYPE_CHECKING:  # declared in the .pxd
        offsets: list[int]

    def __init__(self, key_parts: list[str], tidy: Callable[[str], Any]) -> None:
        self.read_parts = attrgetter(*key_parts) if key_parts else None
        self.absent = (None,) * len(key_parts) if key_parts[1:] else None
        self.tidy, self.kind = tidy, cython.cast(object, None)
        self.tidied: dict[str, Any] = {}
        self.inputs_of: Any = None

    def look_at(self, line: Any) -> cython.int:
        """Get ready for a line. Its class changes whenever the decoder learns a field."""
        if type(line) is not self.kind:
            for i, name in enumerate(_FIELDS):
                if type(slot := getattr(type(line), name)) is not MemberDescriptorType:
                    raise TypeError(f"a decoded line must have the slot {name}")
                self.offsets[i] = cython.cast(pointer[PyMemberDescrObject], slot).d_member.offset
            self.kind = type(line)
        return 0

    def key_of(self, line: Any) -> object:
        """From the fields of its parts; or from `key`, as a client sends it, if it has none."""
        if self.read_parts is None:
            return None
        key = self.read_parts(line)
        if key == self.absent and field(self, line, KEY) is not None:
            key = field(self, line, KEY)
        if type(key) in (tuple, list):
            return tuple([self.tidy_part(part) for part in key])
        return self.tidy_part(key)

    def tidy_part(self, part: Any) -> object:
        if type(part) is not str or len(part) >= _LONGEST_TIDIED:
            return part
        tidied = self.tidied.get(part, self)
        if tidied is self:
            if len(self.tidied) >= _MOST_TIDIED:
                self.tidied.clear()
            tidied = self.tidied[part] = self.tidy(part)
        return tidied


def count_lines(text: bytes) -> int:
    """As `text.count(b"\\n")`, which is many times slower."""
    letters: p_char = text
    total: Py_ssize_t = 0
    start: Py_ssize_t
    i: Py_ssize_t
    for start in range(0, len(text), 240):
        count: cython.uchar = 0  # a vector has many of these
        for i in range(start, min(start + 240, len(text))):
            count += letters[i] == 10
        total += count
    return int(total)


def check_nanoseconds(lines: list[Any]) -> None:
    """Mark each `t_ns` that is out of range as invalid."""
    invalid, end = int(INVALID), END_SECOND * 10**9
    for line in lines:
        if (time := line.t_ns) is not None and not invalid < time < end:
            line.t_ns = invalid


def read_usual_times(lines: list[Any], smallest: double, is_iso: bint) -> list[Any]:
    """Parse each `t` in ISO 8601, and pass plain seconds. Returns the lines with other times."""
    unusual, end = [], END_SECOND
    for line in lines:
        t = line.t
        if t is None or (type(t) in (float, int) and smallest <= t < end):
            continue
        if is_iso and type(t) is str and (moment := parse_iso(t)):
            line.t = moment
        else:
            unusual.append(line)
    return unusual


def stamp(lines: list[Any], timestamps: Iterator[tuple[int, int]]) -> None:
    """Give each line without a time that of its message: (whether known, milliseconds)."""
    latest: int64_t = -1
    time = None
    for line in lines:
        is_known, milliseconds = next(timestamps)
        if line is not None and line.t is None and line.t_ns is None and is_known:
            if latest != cython.cast(int64_t, milliseconds):
                latest = milliseconds
                time = latest * 1_000_000 if 0 <= latest < 1 << 43 else None
            line.t_ns = time
