"""Finds the rows of a spreadsheet that sum other rows, and would count them twice."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from runscore.sources.blocks import Block
from runscore.sources.job import Job, Piece
from runscore.sources.searches import holds_letters

_FLAW = "looks like a row of totals (--keep-totals, or keep_totals=True, scores such rows)"
_NEVER_DATA = re.compile(r"(sub[ -]?|grand )totals?:?", re.IGNORECASE)
_BARE = re.compile(r"(total|sum)s?:?", re.IGNORECASE)
# A spreadsheet saves numbers as it shows them, so its sums are a little off.
_LABELLED_TOLERANCE, _UNLABELLED_TOLERANCE = 1e-2, 1e-4
_FEWEST_TERMS = 3  # of a sum with no label: 1, 2, 3 is data


def may_have_labels(block: Block) -> bool:
    """The search for a word is slow, so one for three of its letters comes first."""
    words = {b"tal": r"(?i)totals?\b", b"sum": r"(?i)sums?\b"}
    return any(holds_letters(block.data, part) and block.holds(words[part]) for part in words)


def total_labels(lines: Any, delimiter: str) -> dict[int, str]:
    """For each row that has one, the cell with the word "total" or "sum" in it."""
    rest = f'[^"{re.escape(delimiter)}]*'
    pattern = rf"(?i)(?P<label>{rest}\b(?:(?:sub)?total|sum)s?\b{rest})"
    rows = pc.indices_nonzero(pc.match_substring_regex(lines, "(?i)total|sum"))
    cells = pc.extract_regex(lines.take(rows), pattern)
    rows, labels = rows.filter(cells.is_valid()), cells.drop_null().field("label")
    return {
        row: label.decode(errors="replace").strip()
        for row, label in zip(rows.to_pylist(), labels.to_pylist(), strict=True)
    }


class Totals:
    """Takes one file's pieces in order, and keeps the sums of a target and a prediction.

    "Subtotal" says enough. "Total" and "Oslo Total" may be keys, so the numbers decide.
    """

    def __init__(self, job: Job) -> None:
        self._job = job
        self._names = [names[0] for names in job.columns.values[:2]]
        self._whole = self._since_label = np.zeros((len(self._names), 1))
        self._terms = 0
        self._labels_seen: set[str] = set()

    def marked(self, piece: Piece, labels: dict[int, str], is_last: bool) -> Piece:
        """The piece, with each row of totals among its flaws."""
        if not (piece.numbers and self._names and piece.columns.keys() >= {*self._names}):
            return piece
        columns = [self._job.numbers(name, piece) for name in self._names]
        if not (labels or is_last) and self._took_whole(columns):
            return piece
        values = np.stack(columns)
        complete = np.isfinite(values).all(axis=0)
        totals = [row for row, label in labels.items() if _NEVER_DATA.fullmatch(label)]
        labels = {row: label for row, label in labels.items() if complete[row]}
        rows = np.fromiter(labels, np.intp)
        terms = np.where(complete, values, 0)
        terms[:, rows] = 0
        self._terms += int(np.count_nonzero(terms[0]))
        with np.errstate(all="ignore"):  # a sum that overflows is equal to no row
            totals += self._adding_up(rows, values[:, rows], terms)
            if is_last and complete.any():
                last = int(np.flatnonzero(complete)[-1])
                if self._is_footer(last, values[:, [last]], labels):
                    totals.append(last)
        self._labels_seen.update(filter(_BARE.fullmatch, set(labels.values())))
        return replace(piece, flaws={**piece.flaws, **dict.fromkeys(totals, _FLAW)})

    def _took_whole(self, columns: list[NDArray[Any]]) -> bool:
        """Most pieces have no labels and no gaps, and only add to the sums."""
        with np.errstate(all="ignore"):
            sums = np.array([[column.sum(dtype=float)] for column in columns])
            if self._terms <= _FEWEST_TERMS or not np.isfinite(sums).all():
                return False
            self._whole, self._since_label = self._whole + sums, self._since_label + sums
        return True

    def _adding_up(
        self, rows: NDArray[np.intp], values: NDArray[Any], terms: NDArray[Any]
    ) -> list[int]:
        """The labelled rows that sum the rows since the label before, or all the rows above."""
        runs = np.add.reduceat(terms, [0, *rows], axis=1)
        above = self._whole + runs.cumsum(axis=1)
        runs[:, :1] += self._since_label
        self._whole, self._since_label = above[:, -1:], runs[:, -1:]
        adds_up = _equal(values, runs[:, :-1], _LABELLED_TOLERANCE)
        adds_up |= _equal(values, above[:, :-1], _LABELLED_TOLERANCE)
        # A store called "Total Wine" may repeat the one row above it, or now and then add up.
        is_chance = self._terms < 2 or 2 * adds_up.sum() < values.any(axis=0).sum()
        return [] if is_chance else rows[adds_up].tolist()

    def _is_footer(self, row: int, values: NDArray[Any], labels: dict[int, str]) -> bool:
        """A last row is one if no other has its "Total", or if it is the sum of all the others."""
        if (label := labels.get(row)) is not None:
            is_alone = label not in self._labels_seen and list(labels.values()).count(label) == 1
            return bool(_BARE.fullmatch(label) and is_alone and self._terms)
        is_sum = _equal(values, self._whole - values, _UNLABELLED_TOLERANCE).item()
        # In a lone column, such as the labels' or a history's, that may well be chance.
        return bool(is_sum and len(values) > 1 and values.all() and self._terms > _FEWEST_TERMS)


def _equal(values: NDArray[Any], sums: NDArray[Any], tolerance: float) -> NDArray[np.bool_]:
    """For each row, whether both its values are the sums. Zeros prove nothing."""
    equal: NDArray[np.bool_] = np.isclose(sums, values, tolerance, 0).all(axis=0) & values.any(0)
    return equal
