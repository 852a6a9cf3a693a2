"""A document as strict JSON."""

import json
import math
from typing import Any

import numpy as np

from runscore.stores.fields import StateError


def write(document: dict[str, Any]) -> str:
    return json.dumps(document, default=_as_list, allow_nan=False, separators=(",", ":"))


def read(text: str | bytes) -> Any:
    try:
        return json.loads(text, parse_constant=_refuse_constant)
    except RecursionError:
        raise StateError("the state is nested too deeply") from None
    except StateError:
        raise
    except ValueError as error:
        raise StateError(_why_unreadable(text, error)) from None


def _as_list(array: Any) -> list[Any]:
    values: list[Any] = array.tolist()
    if np.isfinite(array).all():
        return values
    return [value if math.isfinite(value) else str(value) for value in values]


def _refuse_constant(name: str) -> None:
    raise StateError(f"this is not runscore state: strict JSON has no {name}")


def _why_unreadable(text: str | bytes, error: ValueError) -> str:
    start = (
        text[:200] if isinstance(text, str) else bytes(text[:200]).decode("utf-8-sig", "replace")
    )
    start, signature = "".join(start.split()), '{"format":"runscore"'
    if not start:
        return "the state is empty, and so perhaps truncated"
    if start.startswith(signature) or signature.startswith(start):
        return f"the state is truncated or damaged: {error}"
    return f"this is not runscore state: it is not JSON ({error})"
