"""How a rule such as `rmse<3` is written. It is parsed, never run as code."""

import math
import operator
import re
from dataclasses import dataclass

LONGEST_RULE = 1000

COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
_UNSIGNED = r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_RULE = re.compile(
    rf"""(?P<subject>[^<>=!]+) (?P<comparison>[<>]=?|[=!]=) [ ]?
    (?: (?P<number>[-+]?{_UNSIGNED})
      | (?:(?P<before>[-+]?{_UNSIGNED}) [ ]?\*[ ]?)? baseline
        (?(before)|(?:[ ]?\*[ ]? (?P<after>[-+]?{_UNSIGNED}))?)
        (?:[ ]? (?P<offset>[-+][ ]?{_UNSIGNED}))?
    )""",
    re.VERBOSE,
)
_ABSOLUTE = re.compile(r"abs ?\((.+)\)")


@dataclass(frozen=True)
class Rule:
    """`name comparison factor * baseline + offset`. Without a baseline, `factor` is None."""

    text: str
    name: str
    absolute: bool
    comparison: str
    factor: float | None
    offset: float

    def __str__(self) -> str:
        return self.text

    @property
    def subject(self) -> str:
        return f"abs({self.name})" if self.absolute else self.name

    @property
    def uses_baseline(self) -> bool:
        return self.factor is not None


def parse(text: str) -> Rule:
    """Read `name < number`, or `name < factor * baseline + offset`.

    The comparisons are <, <=, >, >=, == and !=, and the name may stand inside `abs()`.

    >>> rule = parse("wape <= 1.02*baseline")
    >>> rule.name, rule.comparison, rule.factor
    ('wape', '<=', 1.02)
    """
    if not isinstance(text, str):
        raise TypeError(f"a rule is text, such as 'rmse<3', not {text!r:.80}")
    if len(text) > LONGEST_RULE:
        raise ValueError(f"a rule has at most {LONGEST_RULE} characters, not {len(text)}")
    text = " ".join(text.split())
    if not (text.isprintable() and (parts := _RULE.fullmatch(text))):
        raise ValueError(
            f"cannot read the rule {text!r:.80}: expected a name, one of {' '.join(COMPARISONS)}, "
            "and a limit, as in 'rmse<3', 'abs(mbe)<=0.5' or 'wape<=1.02*baseline'"
        )
    factor = float(parts["before"] or parts["after"] or 1)
    offset = float((parts["number"] or parts["offset"] or "0").replace(" ", ""))
    if math.isinf(factor) or math.isinf(offset):
        raise ValueError(f"the rule {text!r:.80} has a number that is too large")
    inside = _ABSOLUTE.fullmatch(parts["subject"].strip())
    name = (inside[1] if inside else parts["subject"]).strip()
    return Rule(
        text, name, bool(inside), parts["comparison"], None if parts["number"] else factor, offset
    )
