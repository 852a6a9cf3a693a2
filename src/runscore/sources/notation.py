"""How a source writes its values, where that cannot be told from the values themselves."""

from dataclasses import dataclass
from string import punctuation

_ESCAPES = set(punctuation) - set('",;|')


@dataclass(frozen=True)
class Notation:
    decimal: str = "."
    thousands: str | None = None
    encoding: str = "utf-8"
    time_format: str | None = None
    escape: str | None = None
    row_names: bool = False
    keep_totals: bool = False

    def __post_init__(self) -> None:
        if self.decimal not in (".", ","):
            raise ValueError(f"decimal must be '.' or ',', not {self.decimal!r:.80}")
        marks = [mark for mark in ".,' " if mark != self.decimal]
        if self.thousands not in (None, *marks):
            raise ValueError(
                f"where decimal is {self.decimal!r}, thousands must be one of {marks}, "
                f"not {self.thousands!r:.80}"
            )
        if self.escape is not None and self.escape not in _ESCAPES:
            raise ValueError(f"escape must be one mark, such as \\, not {self.escape!r:.80}")
        try:
            "a".encode(self.encoding)
        except LookupError:
            raise ValueError(f"there is no text encoding {self.encoding!r:.80}") from None


PLAIN = Notation()
"""That of programs, whatever the language of their users."""


class BadCell(ValueError):
    """A cell that is refused even where invalid rows are skipped, since it may hold a value."""

    def __init__(self, row: int, reason: str) -> None:
        super().__init__(row, reason)
        self.row, self.reason = row, reason
