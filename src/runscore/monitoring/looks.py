"""The table that an alert tests. It is read again and again, so its bounds must allow for that."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from runscore.core.accumulator import Accumulator
from runscore.core.snapshot import Snapshot
from runscore.rules.baselines import Baseline
from runscore.rules.tables import Table

# A mean that slides over T windows passes z standard errors with a chance of about T·z·φ(z).
# At the level 0.95 this many looks make z 4.3, and that chance 2% for T = 100; the rest of the
# 5% is left for the jackknife's own noise, and for skew.
LOOKS = 2500
_OPPOSITE = {"low": "high", "high": "low"}


def latest_table(accumulator: Accumulator, until: int) -> Table:
    """A row for each group, read without holding other threads up.

    Of a timeline it is the newest bucket that has begun by `until`, in nanoseconds.
    """
    view: Any = accumulator.blueprint.view
    schema = accumulator.blueprint.schema
    # Bounds for any number of looks hold while rows gather, but not as a window replaces them.
    if schema.has_blocks and (schema.timed or view.looks == "one"):
        view = replace(view, level=1 - (1 - view.level) / LOOKS, looks="one")
    return Table(accumulator, snapshot=Snapshot.latest(accumulator, view, until // 1000))


class FarBound(Baseline):
    """Sets a bound against the baseline's opposite one, since the baseline is a sample too."""

    def column(self, name: str) -> NDArray[Any]:
        parts = name.split(".")
        if _OPPOSITE.keys().isdisjoint(parts[1:]):
            return super().column(name)
        opposite = ".".join([parts[0], *(_OPPOSITE.get(part, part) for part in parts[1:])])
        if opposite in self.table.columns:
            return super().column(opposite)
        return self.table.column(".".join(part for part in parts if part not in _OPPOSITE))
