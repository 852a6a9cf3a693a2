"""Imports a library that only an extra installs."""

import importlib
from typing import Any


def require_extra(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f'{error.name} is not installed: run pip install ".[{extra}]" in runscore\'s folder',
            name=error.name,
        ) from None
