"""Keeps pickles of format 1 loadable. They name three functions by the modules they were in."""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

_HOMES = {
    "runscore.metrics.documents": "runscore.core.documents",
    "runscore.edges.monitoring.monitor": "runscore.monitoring.monitor",
    "runscore.edges.river": "runscore.integrations.river",
}
_PACKAGES = ("runscore.edges", "runscore.edges.monitoring")


class _Forwarder(ModuleType):
    """Stands for a module of format 1, and imports its successor only when a pickle asks."""

    def __getattr__(self, name: str) -> Any:
        if name not in ("restore", "to_river"):
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        return getattr(import_module(_HOMES[self.__name__]), name)


sys.modules.update({name: _Forwarder(name) for name in _HOMES})
# A pickle that is loaded before runscore is imported looks for their packages first.
sys.modules.update({name: ModuleType(name) for name in _PACKAGES})
