"""Says why a watcher scores nothing, or not what was asked."""

from __future__ import annotations

from typing import Any

from runscore.monitoring.monitor import Monitor
from runscore.monitoring.service.decoding import Decoder

MOST_SAMPLED = 10_000  # lines


class Diagnosis:
    def __init__(self, monitor: Monitor, decoder: Decoder) -> None:
        self._monitor, self._decoder, self._room = monitor, decoder, MOST_SAMPLED
        self._predicted: dict[str, Any] = {}  # the first ids of each side, by their text
        self._labelled: dict[str, Any] = {}

    def look_at(self, lines: list[Any]) -> None:
        for line in lines[: self._room]:
            if line is not None and isinstance(line.id, str | int):
                side = self._predicted if line.y_true is None else self._labelled
                if len(str(line.id)) < 200:
                    side[str(line.id).strip()] = line.id
        self._room = max(0, self._room - len(lines))

    def missing_fields(self) -> str | None:
        if not (missing := self._decoder.missing()):
            return None
        seen = ", ".join(self._decoder.seen())
        return f"no line has had the field {missing[0]!r}: they have {seen:.500}"

    def no_matches(self) -> str | None:
        """None if something has matched, or if it is too early to tell."""
        stats = self._monitor.stats
        if stats.matched:
            return None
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
