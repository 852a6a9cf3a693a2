"""Feeds a monitor from JSON Lines that arrive in pieces of any size."""

from __future__ import annotations

import codecs
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from typing import Any

from runscore.monitoring.monitor import Monitor
from runscore.support.extras import require_extra

LONGEST_LINE = 1 << 20
PIECE_BYTES = 1 << 16  # what to read at once; the decoded rows then stay in the cache

Complain = Callable[[str], None]


@dataclass(frozen=True)
class Schema:
    """The names of a line's fields. By default, those of `log_prediction`'s arguments."""

    id: str = "id"
    y_true: str = "y_true"
    y_pred: str = "y_pred"
    t: str = "t"
    w: str = "w"
    by: tuple[str, ...] = ()

    _attributes: dict[str, str] = field(default_factory=dict, init=False)
    """Each field of a line, and the attribute that it is decoded to."""

    def __post_init__(self) -> None:
        attributes = self._attributes
        for role in ("id", "y_true", "y_pred", "t", "w"):
            if attributes.setdefault(name := getattr(self, role), role) != role:
                raise ValueError(f"the field {name!r} cannot be both {attributes[name]} and {role}")
        for place, name in enumerate(self.by):
            attributes.setdefault(name, "key" if name == "key" else f"by_{place}")

    @cached_property
    def decoder(self) -> Any:
        msgspec = require_extra("msgspec", "watch")
        names = {attribute: name for name, attribute in self._attributes.items()}
        for own in ("key", "refused"):  # what a client sends besides
            names.setdefault(own, f"{own} " if own in self._attributes else own)
        numbers = "y_true", "y_pred", "w"
        fields = [(each, float | None if each in numbers else Any, None) for each in names]
        line = msgspec.defstruct("Line", fields, rename=names, gc=False)
        return msgspec.json.Decoder(line, strict=False)  # decimals often come quoted

    @cached_property
    def key_of(self) -> Callable[[Any], Any] | None:
        """Reads the `by` fields; or `key`, as a client sends it, from a line that has none."""
        if not self.by:
            return None
        read = attrgetter(*(self._attributes[name] for name in self.by))
        absent = None if len(self.by) == 1 else (None,) * len(self.by)
        return lambda line: key if (key := read(line)) != absent or line.key is None else line.key


class Feed:
    """One stream of lines. Each bad line is counted as invalid, and named to `complain`."""

    def __init__(self, monitor: Monitor, schema: Schema, name: str, complain: Complain) -> None:
        self._monitor, self._name, self._complain = monitor, name, complain
        self._decoder, self._key_of = schema.decoder, schema.key_of
        self._lines_done = 0
        self._partial: bytearray | None = bytearray()  # None while a long line is passed over

    def take(self, piece: bytes) -> None:
        """Take the stream's next bytes, at most `LONGEST_LINE` of them."""
        end = piece.find(b"\n")
        self._extend(piece if end < 0 else piece[:end])
        if end >= 0:
            last = piece.rfind(b"\n")
            self.end_line()
            self._log_many(piece[end + 1 : last + 1])
            self._extend(piece[last + 1 :])

    def end_line(self) -> None:
        """Also for the stream's end, since its last line may lack a line break."""
        line, self._partial = self._partial or b"", bytearray()
        self._log_one(line if self._lines_done else line.removeprefix(codecs.BOM_UTF8))

    def _extend(self, part: bytes) -> None:
        if self._partial is None:
            return
        if len(self._partial) + len(part) > LONGEST_LINE:
            self._partial = None
            self._refuse(f"it is longer than the limit of {LONGEST_LINE:,} bytes")
        else:
            self._partial += part

    def _log_many(self, text: bytes) -> None:
        try:
            lines = self._decoder.decode_lines(text)
        except (ValueError, RecursionError):
            lines = []
        if len(lines) == text.count(b"\n"):
            self._log(lines)
            self._lines_done += len(lines)
        else:
            for line in text.split(b"\n")[:-1]:
                self._log_one(line)

    def _log_one(self, text: bytes | bytearray) -> None:
        try:
            lines = [self._decoder.decode(text)] if text.strip() else []
        except RecursionError:
            self._refuse("it is nested too deeply")
        except ValueError as error:
            self._refuse(f"{error}: {text[:80].decode(errors='replace').strip()}")
        else:
            self._log(lines)
        self._lines_done += 1

    def _log(self, lines: list[Any]) -> None:
        for place, reason in self._monitor.log_lines(lines, self._key_of):
            self._report(place, reason)

    def _refuse(self, reason: str) -> None:
        self._monitor.refuse(1, reason)
        self._report(0, reason)

    def _report(self, place: int, reason: object) -> None:
        self._complain(f"{self._name}, line {self._lines_done + place + 1}: {reason!s:.400}")
