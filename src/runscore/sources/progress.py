"""A job's progress: the accumulator so far, and why rows were skipped for as long as all were."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from itertools import chain
from typing import Any

from runscore.core.accumulator import Accumulator
from runscore.core.refusals import InvalidRow
from runscore.sources.job import Job, Piece

_SAMPLE_ROWS = 50


class Progress:
    def __init__(self, template: Accumulator) -> None:
        self.accumulator = template.fresh()
        self.has_scored = False
        self.reasons: Counter[str] = Counter()
        self.examples: dict[str, str] = {}

    @classmethod
    def of(cls, pieces: Iterable[Piece], job: Job) -> Progress:
        progress = cls(job.template)
        for piece in pieces:
            job.feed(progress.accumulator, piece)
            progress.has_scored = progress.has_scored or progress.accumulator.count > 0
            if piece.numbers and progress.accumulator.skipped and not progress.has_scored:
                progress.find_reasons(piece, job)
        return progress

    @classmethod
    def merged(cls, parts: Iterable[Progress]) -> Progress:
        """A new progress of one or more parts, which are left as they are."""
        others = iter(parts)
        first = next(others)
        total = cls(first.accumulator)
        for part in chain([first], others):
            total.accumulator.merge(part.accumulator)
            total.has_scored |= part.has_scored
            total.reasons += part.reasons
            total.examples = part.examples | total.examples
        return total

    def finish(self) -> Accumulator:
        """The filled accumulator, unless every row was skipped."""
        if self.has_scored or not self.accumulator.skipped:
            return self.accumulator
        message = f"every row is invalid ({self.accumulator.skipped:,} skipped)"
        for reason, _ in self.reasons.most_common(1):
            message += f", most often like {self.examples[reason]}"
        raise ValueError(message)

    def find_reasons(self, piece: Piece, job: Job) -> None:
        """Skipping gives no reasons, so a sample goes row by row to a twin that does not skip."""
        twin = job.template.blueprint.spec.having(on_invalid="raise").blank()
        arguments = job.arguments(piece)
        # An odd step does not fall in with rows that alternate.
        sample = range(0, len(piece.numbers), len(piece.numbers) // _SAMPLE_ROWS | 1)
        for row in sample:
            try:
                twin.update(**{role: _only(row, given) for role, given in arguments.items()})
            except InvalidRow as error:
                reason = piece.flaws.get(row) or f"{job.culprits(error)}: {error.reason}"
                self.reasons[reason] += sample.step
                if reason not in self.examples:
                    self.examples[reason] = job.explain(piece, row, error)


def _only(row: int, column: Any) -> Any:
    if isinstance(column, tuple):
        return tuple(_only(row, part) for part in column)
    return getattr(column, "iloc", column)[row : row + 1]
