"""A job's progress: the accumulator so far, and why rows were skipped for as long as all were."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from itertools import chain
from typing import Any

from runscore.metrics.accumulator import Accumulator
from runscore.metrics.intake import InvalidRow
from runscore.sources.job import Job, Piece

_SAMPLE_ROWS = 50


class Tally:
    def __init__(self, template: Accumulator) -> None:
        self._accumulator = template.fresh()
        self._has_scored = False
        self._reasons: Counter[str] = Counter()
        self._examples: dict[str, str] = {}

    @classmethod
    def of(cls, pieces: Iterable[Piece], job: Job) -> Tally:
        tally = cls(job.template)
        for piece in pieces:
            job.feed(tally._accumulator, piece)
            tally._has_scored = tally._has_scored or tally._accumulator.count > 0
            if piece.numbers and tally._accumulator.skipped and not tally._has_scored:
                tally._find_reasons(piece, job)
        return tally

    @classmethod
    def merged(cls, parts: Iterable[Tally]) -> Tally:
        """A new tally of one or more parts, which are left as they are."""
        others = iter(parts)
        first = next(others)
        total = cls(first._accumulator)
        for part in chain([first], others):
            total._accumulator.merge(part._accumulator)
            total._has_scored |= part._has_scored
            total._reasons += part._reasons
            total._examples = part._examples | total._examples
        return total

    def finish(self) -> Accumulator:
        """The filled accumulator, unless every row was skipped."""
        if self._has_scored or not self._accumulator.skipped:
            return self._accumulator
        message = f"every row is invalid ({self._accumulator.skipped:,} skipped)"
        for reason, _ in self._reasons.most_common(1):
            message += f", most often like {self._examples[reason]}"
        raise ValueError(message)

    def _find_reasons(self, piece: Piece, job: Job) -> None:
        """Skipping gives no reasons, so a sample goes row by row to a twin that does not skip."""
        spec = job.template._spec.having(on_invalid="raise")
        twin, arguments = spec.kind._blank(spec), job.arguments(piece)
        # An odd step does not fall in with rows that alternate.
        sample = range(0, len(piece.numbers), len(piece.numbers) // _SAMPLE_ROWS | 1)
        for row in sample:
            try:
                job.update(twin, {role: _only(row, given) for role, given in arguments.items()})
            except InvalidRow as error:
                reason = piece.flaws.get(row) or f"{job.culprits(error)}: {error.reason}"
                self._reasons[reason] += sample.step
                if reason not in self._examples:
                    self._examples[reason] = job.explain(piece, row, error)


def _only(row: int, column: Any) -> Any:
    if isinstance(column, tuple):
        return tuple(_only(row, part) for part in column)
    return getattr(column, "iloc", column)[row : row + 1]
