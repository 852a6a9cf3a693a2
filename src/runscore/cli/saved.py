"""What a state file holds: an accumulator, or a monitor around one."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeAlias

from runscore.core.accumulator import Accumulator

if TYPE_CHECKING:
    from runscore.monitoring.monitor import Monitor

State: TypeAlias = "Accumulator | Monitor"


def results_of(state: State) -> Accumulator:
    accumulator: Accumulator = state if isinstance(state, Accumulator) else state.snapshot()
    return accumulator
