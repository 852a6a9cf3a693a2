"""A quicker first try, for an engine that interprets its SQL and adds 64-bit integers exactly.

Each term is rounded to a whole number of small units, which takes one aggregate and not two. A
term that is too large for that makes the engine fail, and the usual sums then take over.
"""

from runscore.core.summaries import Floats, Integers
from runscore.engines.sums import ROOM_FOR_ROWS, Sums, Total

UNITS_IN_SIGMA = ROOM_FOR_ROWS * 2.0**48  # so a term may be 2¹⁵ times the typical one


class IntegerSums(Sums):
    most_surveys = 0

    def parts(self, total: Total) -> list[str]:
        writer = self._writer
        scale = f"({writer.number(UNITS_IN_SIGMA)} / {total.sigma})"
        units = f"SUM(CAST({writer.term(total.term)} * {scale} AS BIGINT))"
        return [f"CAST({units} AS {writer.dialect.double}) / {scale}"]

    def error(self, size: Floats, sigma: Floats, counts: Integers) -> Floats:
        return counts * (sigma / UNITS_IN_SIGMA / 2) / size
