"""The health of a monitor's join: what became of the rows, and whether it sheds any."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from runscore.monitoring.monitor import Monitor
from runscore.reporting.wording import Finding, counted, duration, percent
from runscore.support.text import printable

NOTABLE = 0.05  # the share of the rows that may expire or be invalid without a word in the summary
LONGEST_FAULT = 600


class Fate(NamedTuple):
    name: str
    meaning: str
    rows: int
    share: float


class Join(NamedTuple):
    logged: int
    fates: list[Fate]
    last_error: str
    findings: list[Finding]


def join(monitor: Monitor, faults: Sequence[str]) -> Join:
    """`faults` are those that only the watcher around the monitor knows of."""
    stats, wait = monitor.stats, duration(monitor.settings.max_wait)
    counts = [
        ("matched", counted(stats.matched, "pair"), 2 * stats.matched + stats.further),
        ("pending", "wait for their other half", stats.pending),
        ("expired", f"waited {wait} in vain", stats.expired),
        ("shed", "made way under overload", stats.evicted),
        ("duplicate", "repeated an id", stats.duplicate),
        ("invalid", "had a bad value", stats.invalid),
    ]
    fates = {each[0]: Fate(*each, each[2] / (stats.logged or 1)) for each in counts}
    troubles = [("The watcher has a fault", f": {_bounded(fault)}.") for fault in faults]
    if monitor.sampled < 1:
        sample = f"a fair sample of {percent(monitor.sampled)} of the ids"
        troubles.append(("Overloaded, and shedding rows", f": the figures are those of {sample}."))
    elif stats.evicted:
        claim = f"Overload has shed {counted(stats.evicted, 'row')}"
        troubles.append((claim, ": the figures of that time are those of a fair sample."))
    if limited := monitor.lost - stats.evicted:
        claim = f"The limit on groups has kept out {counted(limited, 'row')}"
        troubles.append((claim, ", which the figures lack."))
    troubles += [
        (f"{percent(fate.share)} of the rows {fate.meaning}", ", and were not scored.")
        for fate in (fates["expired"], fates["invalid"])
        if fate.share > NOTABLE
    ]
    return Join(
        stats.logged,
        list(fates.values()),
        _bounded(monitor.last_error or ""),
        [Finding("The join", "join", *trouble, "warning") for trouble in troubles],
    )


def _bounded(message: object) -> str:
    return printable(str(message)[:LONGEST_FAULT])
