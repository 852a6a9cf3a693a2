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

from runscore import migration  # noqa: F401
from runscore.core.accumulator import Accumulator as Accumulator
from runscore.core.accumulator import merge as merge
from runscore.core.refusals import InvalidRow as InvalidRow
from runscore.inference.intervals import Compare as Compare
from runscore.inference.intervals import Comparison as Comparison
from runscore.inference.intervals import Estimate as Estimate
from runscore.inference.intervals import WithInterval as WithInterval
from runscore.inference.leaderboard import Leaderboard as Leaderboard
from runscore.inference.leaderboard import Ranking as Ranking
from runscore.metrics.catalogue import *  # noqa: F403
from runscore.metrics.forecasts import *  # noqa: F403
from runscore.metrics.metric import Metric as Metric
from runscore.metrics.suite import Suite as Suite
from runscore.storage import dumps as dumps
from runscore.storage import load as load
from runscore.storage import loads as loads
from runscore.storage import save as save
from runscore.stores.fields import StateError as StateError
from runscore.wrappers.groups import GroupBy as GroupBy
from runscore.wrappers.outputs import PerOutput as PerOutput
from runscore.wrappers.timeline import Timeline as Timeline
from runscore.wrappers.trace import trace as trace
from runscore.wrappers.windows import Decayed as Decayed
from runscore.wrappers.windows import Rolling as Rolling
from runscore.wrappers.windows import TimeRolling as TimeRolling

if TYPE_CHECKING:
    from runscore.explaining.explain import explain as explain
    from runscore.explaining.results import Explanation as Explanation
    from runscore.integrations.river import to_river as to_river
    from runscore.integrations.training import to_lightgbm as to_lightgbm
    from runscore.integrations.training import to_sklearn as to_sklearn
    from runscore.integrations.training import to_torchmetrics as to_torchmetrics
    from runscore.integrations.training import to_xgboost as to_xgboost
    from runscore.monitoring.alerts import Alert as Alert
    from runscore.monitoring.monitor import Monitor as Monitor
    from runscore.monitoring.sending.client import MonitorClient as MonitorClient
    from runscore.reporting.page import report as report
    from runscore.rules.checking import check as check
    from runscore.sources.score import score as score

# Imported at first use, so that `import runscore` loads NumPy and nothing else heavy.
_LAZY = {
    "Alert": "monitoring.alerts",
    "MonitorClient": "monitoring.sending.client",
    "Monitor": "monitoring.monitor",
    "report": "reporting.page",
    "to_river": "integrations.river",
    "to_lightgbm": "integrations.training",
    "to_sklearn": "integrations.training",
    "to_torchmetrics": "integrations.training",
    "to_xgboost": "integrations.training",
    "explain": "explaining.explain",
    "Explanation": "explaining.results",
    "check": "rules.checking",
    "score": "sources.score",
}


def _as_html(accumulator: "Accumulator[Any]") -> str:
    return str(import_module("runscore.reporting.notebook").as_html(accumulator))


# Notebooks look for this method. The drawing belongs to a layer above the accumulator's.
Accumulator._repr_html_ = _as_html  # type: ignore[attr-defined]


def __dir__() -> list[str]:
    return list(globals() | _LAZY)


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _LAZY:
            raise AttributeError(f"module 'runscore' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"runscore.{_LAZY[name]}"), name)
        return globals()[name]
