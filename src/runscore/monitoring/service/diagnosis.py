"""Says why a watcher scores nothing, or not what was asked."""

from __future__ import annotations

from typing import Any

from runscore.monitoring.monitor import Monitor
from runscore.monitoring.service.decoding import Decoder

MOST_SAMPLED = 10_000  # lines
ROWS_TO_DIAGNOSE = 1000


class Diagnosis:
    def __init__(self, monitor: Monitor, decoder: Decoder) -> None:
        self._monitor, self._decoder, self._room = monitor, decoder, MOST_SAMPLED
        self._predicted: dict[str, Any] = {}  # the first ids of each side, by their text
        self._labelled: dict[str, Any] = {}
        self._race = (
            monitor.metric["race"].blueprint.schema.models if "race" in monitor.views else ()
        )
        self._entered: set[str] = set()  # the race's models with a prediction that awaits its label
        self._has_complete_rows = False

    def look_at(self, lines: list[Any]) -> None:
        for line in filter(None, lines) if len(self._entered) < len(self._race) else ():
            if type(line.y_pred) is dict:
                self._entered.update(line.y_pred.keys() & self._race)
            elif line.model in self._race and line.y_true is None:
                self._entered.add(line.model)
            elif line.model in self._race:
                self._has_complete_rows = True
        for line in lines[: self._room]:
            if line is not None and isinstance(line.id, str | int):
                side = self._predicted if line.y_true is None else self._labelled
                if len(str(line.id)) < 200:
                    side[str(line.id).strip()] = line.id
        self._room = max(0, self._room - len(lines))

    def faults(self) -> dict[str, str]:
        """What is amiss, by its kind, once enough rows have come to tell."""
        if self._monitor.stats.logged < ROWS_TO_DIAGNOSE:
            return {}
        found = {"fields": self.missing_fields(), "matches": self.no_matches()}
        return {kind: fault for kind, fault in found.items() if fault}

    def missing_fields(self) -> str | None:
        if not (missing := self._decoder.missing()):
            return None
        seen = ", ".join(self._decoder.seen())
        return f"no line has had the field {missing[0]!r}: they have {seen:.500}"

    def no_matches(self) -> str | None:
        """None if something has matched, or if it is too early to tell."""
        stats = self._monitor.stats
        if stats.matched:
            return self._empty_race()
        predicted, labelled = self._predicted.copy(), self._labelled.copy()
        common = next((text for text in predicted if text in labelled), None)
        if common is not None and predicted[common] != labelled[common]:
            cause = (
                f"a prediction has the id {predicted[common]!r}, and a label {labelled[common]!r}"
            )
        elif stats.expired and self._monitor.settings.clock == "wall":
            cause = "rows expire. For old rows give --clock event, and for slow labels --max-wait"
        elif stats.expired:
            cause = "rows expire. Give them in order of time, or a longer --max-wait"
        elif stats.invalid and stats.invalid >= stats.pending:
            cause = f"rows are invalid: {self._monitor.last_error}"
        elif predicted and labelled and common is None:
            examples = (next(iter(side.values())) for side in (predicted, labelled))
            cause = "predictions have ids such as {!r}, and labels such as {!r}".format(*examples)
        else:
            return None
        return f"nothing matches: {cause}"

    def _empty_race(self) -> str | None:
        absent = [model for model in self._race if model not in self._entered]
        if not absent or self._room == MOST_SAMPLED or self._monitor.snapshot("race").count:
            return None
        cause = f"no prediction has had the model {absent[0]!r}"
        if self._has_complete_rows:
            cause = (
                "a complete row is scored alone, whatever its id. Send y_true on a line of its "
                "own, or give each model a field and name those with --y-pred"
            )
        return f"nothing matches in the race: {cause}"
