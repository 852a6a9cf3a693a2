"""What all wrappers share: a template, and the order in which they nest."""

from __future__ import annotations

from dataclasses import KW_ONLY, replace
from typing import Any, ClassVar

from runscore.metrics.accumulator import Accumulator, OnInvalid, blueprint_of
from runscore.metrics.blueprint import Blueprint, Level

NESTING = (
    "from the outside in, wrappers nest as GroupBy; one of Rolling, TimeRolling, Decayed and "
    "Timeline; WithInterval or Compare; PerOutput; a suite or metric"
)


class Wrapper(Accumulator):
    """An accumulator around another, which serves as a template and is never updated."""

    metric: Accumulator
    _: KW_ONLY
    on_invalid: OnInvalid | None = None  # type: ignore[assignment]
    _level: ClassVar[Level]

    @classmethod
    def _settle(cls, settings: dict[str, Any]) -> dict[str, Any]:
        """The outermost accumulator holds `on_invalid`, wherever it was given."""
        template = settings["metric"]
        on_invalid = settings["on_invalid"] or template.get("on_invalid")
        return settings | {"metric": template.having(on_invalid="raise"), "on_invalid": on_invalid}

    def _design(self) -> Blueprint:
        if not hasattr(self, "_level"):
            return super()._design()
        inner = blueprint_of(self._spec.get("metric"))
        if inner.level >= self._level:
            raise ValueError(f"{type(self).__name__} cannot hold {inner.spec}: {NESTING}")
        return replace(inner, spec=self._spec, level=self._level, **self._changes(inner))

    def _template(self) -> Accumulator:
        """An empty copy of what is wrapped, which treats invalid rows as the wrapper does."""
        spec = self._spec.get("metric").having(on_invalid=self.on_invalid)
        return spec.kind._blank(spec)  # type: ignore[no-any-return]

    def _changes(self, inner: Blueprint) -> dict[str, Any]:
        """How the wrapper's blueprint differs from its template's."""
        raise NotImplementedError


def require_within(name: str, value: Any, low: Any, high: Any) -> None:
    if not low <= value <= high:
        raise ValueError(f"{name} must be from {low} to {high}, not {value}")
