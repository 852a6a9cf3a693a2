"""Scoring files, one after another, with the columns that their folders give them."""

from __future__ import annotations

import os
from collections.abc import Generator, Iterable
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from runscore.sources.columns import plain
from runscore.sources.errors import reading
from runscore.sources.formats import read_pieces
from runscore.sources.job import Job, OnProgress, Piece
from runscore.sources.keys import join_spellings
from runscore.sources.paths import StrPath, list_files, partitions_of
from runscore.sources.progress import Progress
from runscore.sources.streams import STANDARD_INPUT, opened


def score_files(paths: Iterable[StrPath], job: Job, on_progress: OnProgress | None = None) -> Any:
    with closing(read_files(paths, job, on_progress)) as pieces:
        return join_spellings(Progress.of(pieces, job).finish())


def read_files(
    paths: Iterable[StrPath], job: Job, on_progress: OnProgress | None
) -> Generator[Piece, None, None]:
    files = list_files(paths)
    sizes = [os.path.getsize(file) if os.path.isfile(file) else 0 for file in files]
    rows, done, whole = 0, 0, sum(sizes) if all(sizes) else 0
    unseen, fields = set(job.columns.of()), dict[str, None]()
    for file, size in zip(files, sizes, strict=True):
        with closing(_read_file(file, job)) as pieces:
            for piece, share in pieces:
                yield piece
                rows += len(piece.numbers)
                unseen.intersection_update(piece.absent)
                fields |= dict.fromkeys(piece.fields)
                if on_progress:
                    on_progress(rows, (done + share * size) / whole if whole else None)
        done += size
    if fields:  # JSON may leave a field out of any row, but one that no row has is a wrong name
        origin = _origin(files[0]) if len(files) == 1 else f"each of the {len(files)} files"
        job.columns.find(fields, origin, optional=set(job.columns.of()) - unseen)


def _origin(file: str) -> str:
    return "standard input" if file == STANDARD_INPUT else file


def _read_file(file: str, job: Job) -> Generator[tuple[Piece, float], None, None]:
    """Each piece, with the share of the file that has been read."""
    names = job.columns.of()
    folders = {plain(name): value for name, value in partitions_of(file).items()}
    constants = {name: folders[plain(name)] for name in names if plain(name) in folders}
    with opened(file) as stream, reading(_origin(file)):
        for piece, share in read_pieces(
            stream, _origin(file), job, {*constants, *job.columns.optional}
        ):
            added = {
                name: _repeated(constants.get(name), len(piece.numbers))
                for name in names
                if name not in piece.columns
            }
            completed = replace(
                piece,
                columns=piece.columns | added,
                partitions=added.keys() & constants.keys(),
                absent=added.keys() - constants.keys(),
            )
            yield completed, share


def _repeated(value: str | None, rows: int) -> Any:
    return pa.DictionaryArray.from_arrays(np.zeros(rows, np.int8), pa.array([value], pa.string()))
