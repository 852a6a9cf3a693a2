"""A `strptime` format that names a time in full, and of which every part counts."""

import re
from contextlib import suppress
from datetime import date, datetime

_SHORTHANDS = {"c": "%a %b %d %H:%M:%S %Y", "x": "%m/%d/%y", "X": "%H:%M:%S"}
# What directives depend on: one directive from each string in the list.
_PARTS: dict[str, list[str]] = {
    "mbB": ["Yy"],
    "d": ["mbB"],
    "jUW": ["Yy"],
    "V": ["G"],
    "G": ["V"],
    "aAuw": ["djUWV"],
    "H": ["djaAuw"],
    "I": ["djaAuw", "p"],
    "p": ["I"],
    "M": ["HI"],
    "S": ["M"],
    "f": ["S"],
    "YyzZ": [],
}
# strptime would let one of these override the other.
_RIVALS = ["YyG", "mbBjUWV", "HI", "aAuw"]
_SAMPLE = datetime(2026, 11, 11)


class TimeFormat:
    """Gives dates if it has no time of day."""

    def __init__(self, written: str) -> None:
        pattern = re.sub("%(.)", lambda found: _SHORTHANDS.get(found[1], found[0]), written)
        directives = re.findall("%(.?)", pattern.replace("%%", ""))
        if problem := _problem(directives):
            raise ValueError(f"--time-format (time_format=) {written!r:.80} {problem}")
        used = set(directives)
        self.written = written
        self.gives_dates = used.isdisjoint("HIzZ")
        self._checks_zone = "Z" in used and "z" not in used
        self._weekday = next((f"%{letter}" for letter in used & set("aAuw")), None)
        # strptime ignores a week unless it is given a day of it.
        self._first_day = ""
        if used & set("UWV") and not self._weekday:
            self._first_day = " 0" if "U" in used else " 1"
        self._pattern = f"{pattern} %w" if self._first_day else pattern
        sample = _SAMPLE.strftime(pattern)
        self._width = len(sample) if sample.isdigit() and used.isdisjoint("fzZ") else 0

    def parse(self, text: str) -> date | None:
        """None for text that does not fit."""
        if self._width:
            # Digits that were once a number may have gained a ".0" and lost a leading zero.
            # strptime would take 1032026 for 10 March.
            text = text.removesuffix(".0").zfill(self._width)
        with suppress(ValueError):
            moment = datetime.strptime(text + self._first_day, self._pattern)
            if self._agrees(text, moment):
                return moment.date() if self.gives_dates else moment
        return None

    def _agrees(self, text: str, moment: datetime) -> bool:
        """strptime reads a weekday beside a date, and a zone's name, only to drop them."""
        if self._checks_zone and not re.search("UTC|GMT", text, re.IGNORECASE):
            return False
        return not self._weekday or moment.strftime(self._weekday).lower() in text.lower()


def _problem(directives: list[str]) -> str | None:
    needs = {letter: others for letters, others in _PARTS.items() for letter in letters}
    if not directives:
        return "must be s, ms, us, ns, days, or a format such as %d/%m/%Y"
    for letter in directives:
        if letter not in needs:
            return f"has %{letter}, which strptime does not know"
        for others in needs[letter]:
            if set(others).isdisjoint(directives):
                return f"has %{letter}, which needs {_either(others)}"
    for rivals in [*_RIVALS, *needs]:
        if len(clash := [letter for letter in directives if letter in rivals]) > 1:
            return f"has both %{clash[0]} and %{clash[1]}, of which only one would count"
    return f"needs a year: {_either('YyG')}" if set("YyG").isdisjoint(directives) else None


def _either(letters: str) -> str:
    return " or ".join(f"%{letter}" for letter in letters)
