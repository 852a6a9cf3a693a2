"""Keeps text that came from the data from acting on a terminal or a spreadsheet."""

import re

# Control codes, what breaks or reorders a line, and what cannot be encoded.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]+)?")


def printable(text: str) -> str:
    r"""The text with its control characters spelled out.

    >>> print(printable("café\x1b[2J\n"))
    café\x1b[2J\n
    """
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def inert(text: str) -> str:
    """Printable text that a spreadsheet does not take for a formula.

    >>> inert("=1+1"), inert("-5")
    ("'=1+1", '-5')
    """
    text = printable(text)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
