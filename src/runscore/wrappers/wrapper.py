"""What all wrappers share: a template, and the order in which they nest."""

from __future__ import annotations

from dataclasses import KW_ONLY, replace
from typing import Any, ClassVar

from runscore.core.accumulator import Accumulator, OnInvalid, Result_co, blueprint_of
from runscore.core.blueprint import Blueprint, Level

NESTING = (
    "from the outside in, wrappers nest as GroupBy; one of Rolling, TimeRolling, Decayed and "
    "Timeline; WithInterval, Compare or Leaderboard; PerOutput; a suite or metric"
)


class Wrapper(Accumulator[Result_co]):
    """An accumulator around another, which serves as a template and is never updated."""

    metric: Accumulator[Any]
    _: KW_ONLY
    on_invalid: OnInvalid | None = None  # type: ignore[assignment]
    _level: ClassVar[Level]

    @classmethod
    def _settle(cls, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """The outermost accumulator holds `on_invalid`, wherever it was given."""
        settings = super()._settle(args, kwargs)
        template = settings["metric"]
        on_invalid = settings["on_invalid"] or template.get("on_invalid")
        return settings | {"metric": template.having(on_invalid="raise"), "on_invalid": on_invalid}

    def _design(self) -> Blueprint:
        if not hasattr(self, "_level"):
            return super()._design()
        inner = blueprint_of(self._spec.get("metric"))
        if inner.level >= self._level:
            raise ValueError(f"{type(self).__name__} cannot hold {inner.spec}: {NESTING}")
        changes = self._changes(inner)
        axes = {name: changes.pop(name) for name in list(changes) if hasattr(inner.axes, name)}
        changes |= {"spec": self._spec, "level": self._level, "axes": replace(inner.axes, **axes)}
        return replace(inner, **changes)

    def _template(self) -> Any:
        """An empty copy of what is wrapped, which treats invalid rows as the wrapper does."""
        return self._spec.get("metric").having(on_invalid=self.on_invalid).blank()

    def _changes(self, inner: Blueprint) -> dict[str, Any]:
        """How the wrapper's blueprint and schema differ from its template's."""
        raise NotImplementedError


def require_within(name: str, value: Any, low: Any, high: Any) -> None:
    if not low <= value <= high:
        raise ValueError(f"{name} must be from {low} to {high}, not {value}")
