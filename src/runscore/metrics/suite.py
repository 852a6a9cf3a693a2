"""Several metrics from one pass over the rows."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, Self

from runscore.core.accumulator import Accumulator, OnInvalid, blueprint_of
from runscore.core.blueprint import Blueprint
from runscore.core.settings import Spec, checked, template_spec
from runscore.core.view import View
from runscore.metrics.catalogue import MAE, MBE, MSE, R2, RMSE
from runscore.metrics.forecasts import AtLevel
from runscore.metrics.metric import Metric, default_key

MOST_MEMBERS = 1000
_RESERVED = re.compile(r"|time|skipped|unpredicted|key(_\d+)?|.*\..*", re.DOTALL)
_DEFAULT = tuple((default_key(kind), kind().blueprint.spec) for kind in (MAE, MBE, MSE, RMSE, R2))


class Suite(Accumulator[dict[str, float]]):
    """Several metrics that share their statistics and describe the same rows.

    Without members it has MAE, MBE, MSE, RMSE and R². A member passed by name gets that key.

    >>> Suite(MAE(), fit=R2())([1, 2, 3], [1, 2, 4])
    {'mae': 0.3333333333333333, 'fit': 0.5}
    """

    def __init__(
        self, /, *metrics: Metric | Suite, on_invalid: OnInvalid | None = None, **named: Metric
    ) -> None:
        super().__init__(*metrics, on_invalid=on_invalid, **named)  # type: ignore[arg-type]
        members = (spec for _, spec in self._spec.get("members"))
        levels = {spec.get("level") for spec in members if issubclass(spec.kind, AtLevel)}
        if len(levels) > 1:
            raise ValueError(
                f"a suite has one lower and one upper, which cannot have the levels "
                f"{sorted(levels)} at once: score each level on its own"
            )

    @classmethod
    def _settle(cls, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        named = dict(kwargs)
        on_invalid = named.pop("on_invalid")
        given = [(None, metric) for metric in args] + list(named.items())
        members: dict[str, Spec] = {}
        for name, metric in given:
            for key, spec in _members_of(name, metric):
                if key in members:
                    raise ValueError(
                        f"two members have the key {key!r}: name one, as in other={spec}"
                    )
                members[key] = spec.having(on_invalid="raise")
        settings = {metric.on_invalid for _, metric in given} or {"raise"}
        if on_invalid is None and len(settings) > 1:
            raise ValueError("the members differ in on_invalid: set it on the Suite, for them all")
        on_invalid = checked(
            "on_invalid", settings.pop() if on_invalid is None else on_invalid, OnInvalid
        )
        return {"members": tuple(members.items()) or _DEFAULT, "on_invalid": on_invalid}

    def _design(self) -> Blueprint:
        members = {}
        for key, spec in self._spec.get("members"):
            if _RESERVED.fullmatch(key) or (key == "count" and default_key(spec.kind) != key):
                raise ValueError(
                    f"{key!r} cannot be a member's key: tables and rules use it otherwise"
                )
            (members[key],) = blueprint_of(spec).view.members.values()
        if len(members) > MOST_MEMBERS:
            raise ValueError(f"a suite has at most {MOST_MEMBERS} members, not {len(members)}")
        return Blueprint(self._spec, View(members), is_suite=True)

    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> Self:
        members = settings.pop("members", ())
        if not members or len(dict(members)) < len(members):
            raise ValueError("a suite's members must each have a key of their own")
        # A subclass's constructor may take other arguments.
        settled = cls._settle((), {"on_invalid": None, **settings, **dict(members)})
        return cls.blank(Spec(cls, tuple(settled.items())))  # type: ignore[no-any-return]

    @classmethod
    def show_settings(cls, spec: Spec) -> Iterator[str]:
        named = False
        for key, member in () if spec.get("members") == _DEFAULT else spec.get("members"):
            named = named or key != default_key(member.kind)
            yield f"{key}={member}" if named else repr(member)
        if spec.get("on_invalid") == "skip":
            yield "on_invalid='skip'"


def _members_of(name: str | None, metric: object) -> list[tuple[str, Spec]]:
    if isinstance(metric, Metric):
        return [(default_key(type(metric)) if name is None else name, template_spec(metric))]
    if isinstance(metric, Suite) and name is None:
        return list(template_spec(metric).get("members"))
    if isinstance(metric, Accumulator):
        raise TypeError(
            f"a Suite holds metrics, not {metric.blueprint.spec}: put wrappers around the Suite"
        )
    raise TypeError(f"a Suite holds metrics, such as MAE(), not {metric!r:.80}")
