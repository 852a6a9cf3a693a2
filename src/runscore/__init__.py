"""Exact, mergeable regression metrics for streams and shards.

>>> import runscore as rs
>>> r2 = rs.R2()
>>> r2.update(1.0, 1.0)
>>> r2.update([2, 3], [2, 4])
>>> r2.result()
0.5
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from runscore.edges.state import dumps as dumps
from runscore.edges.state import load as load
from runscore.edges.state import loads as loads
from runscore.edges.state import save as save
from runscore.metrics.accumulator import Accumulator as Accumulator
from runscore.metrics.accumulator import merge as merge
from runscore.metrics.catalogue import *  # noqa: F403
from runscore.metrics.metric import Metric as Metric
from runscore.metrics.suite import Suite as Suite
from runscore.statistics.fields import StateError as StateError
from runscore.wrappers.groups import GroupBy as GroupBy
from runscore.wrappers.intervals import Compare as Compare
from runscore.wrappers.intervals import Comparison as Comparison
from runscore.wrappers.intervals import Estimate as Estimate
from runscore.wrappers.intervals import WithInterval as WithInterval
from runscore.wrappers.outputs import PerOutput as PerOutput
from runscore.wrappers.timeline import Timeline as Timeline
from runscore.wrappers.trace import trace as trace
from runscore.wrappers.windows import Decayed as Decayed
from runscore.wrappers.windows import Rolling as Rolling
from runscore.wrappers.windows import TimeRolling as TimeRolling

if TYPE_CHECKING:
    from runscore.edges.monitoring.alerts import Alert as Alert
    from runscore.edges.monitoring.client import MonitorClient as MonitorClient
    from runscore.edges.monitoring.monitor import Monitor as Monitor
    from runscore.edges.reporting.page import report as report
    from runscore.edges.river import to_river as to_river
    from runscore.edges.rules import check as check
    from runscore.edges.scoring.score import score as score

# Imported at first use, so that `import runscore` loads NumPy and nothing else heavy.
_EDGES = {
    "Alert": "monitoring.alerts",
    "MonitorClient": "monitoring.client",
    "Monitor": "monitoring.monitor",
    "report": "reporting.page",
    "to_river": "river",
    "check": "rules",
    "score": "scoring.score",
}


def __dir__() -> list[str]:
    return [*globals(), *_EDGES]


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _EDGES:
            raise AttributeError(f"module 'runscore' has no attribute {name!r}")
        return getattr(import_module(f"runscore.edges.{_EDGES[name]}"), name)
