"""The files that paths, globs and folders stand for."""

from __future__ import annotations

import errno
import glob
import os
import re
from collections.abc import Iterable, Iterator
from itertools import filterfalse
from pathlib import Path
from typing import TypeAlias
from urllib.parse import unquote

from runscore.sources.streams import STANDARD_INPUT as STANDARD_INPUT
from runscore.sources.streams import is_empty
from runscore.sources.urls import is_url, without_secrets

StrPath: TypeAlias = str | os.PathLike[str]
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_TABLE_LOGS = {
    "_delta_log": "a Delta",
    ".hoodie": "a Hudi",
    "metadata/snap-*.avro": "an Iceberg",
}
_LEFTOVER = re.compile(
    r"_(SUCCESS|temporary|(common_|spark_)?metadata|(started|committed)_\w+)"
    r"|\.(.*\.crc|(spark|hive)-staging.*)"
)


def list_files(paths: Iterable[StrPath]) -> list[str]:
    """Every file, in the order given and then by name. One that comes twice is refused."""
    named = list(map(_as_text, paths))
    if len(named) > 1:  # as from a glob that the shell has expanded
        named = _without_leftovers(named)
        _refuse_versioned_parents(named)
    files = [file for path in named for file in _expand(path)]
    if not files:
        raise ValueError("no file was given")
    seen: dict[object, str] = {}
    for file in files:
        identity = _identity(file)
        if identity in seen:
            also = "" if seen[identity] == file else f", also as {seen[identity]}"
            raise ValueError(f"{file} is given twice{also}: its rows would count twice")
        seen[identity] = file
    return files


def _identity(file: str) -> object:
    """Hard links in different partitions are different rows, as tools that save space make them."""
    if file == STANDARD_INPUT or not (status := os.stat(file)).st_ino:
        return file
    return status.st_dev, status.st_ino, *partitions_of(os.path.realpath(file)).items()


def _as_text(given: StrPath) -> str:
    if not isinstance(given, str | os.PathLike):
        raise TypeError(f"score takes one table, or a list of paths, not of {type(given).__name__}")
    if is_url(path := os.fspath(given)):
        raise ValueError(
            f"{without_secrets(path, path)} is not a local path: in Python, pass it as a "
            "pyarrow.dataset or an Ibis table. A database's URL needs --table or --query"
        )
    return os.path.expanduser(path)


def _without_leftovers(paths: list[str]) -> list[str]:
    """Spark's and Hive's markers and drafts are no data, unless all the paths lie in them."""
    shared = set.intersection(*(set(Path(path).parts) for path in paths))
    return [
        path for path in paths if not any(map(_LEFTOVER.fullmatch, {*Path(path).parts} - shared))
    ]


def _expand(path: str) -> list[str]:
    if path == STANDARD_INPUT:
        return [path]
    if os.path.exists(path) and not os.path.isdir(path):
        return [path]
    matches = [path] if os.path.isdir(path) else sorted(glob.glob(path, recursive=True))
    written = set(Path(path).parts)
    shown = [each for each in matches if not any(map(_is_hidden, set(Path(each).parts) - written))]
    _refuse_versioned_parents(shown)
    files = dict.fromkeys(file for match in shown for file in _data_files(match))
    if not files:
        problem = "it holds no data files" if matches else os.strerror(errno.ENOENT)
        raise FileNotFoundError(errno.ENOENT, problem, path)
    return list(files)


def _is_hidden(name: str) -> bool:
    """Spark and Hive leave markers, checksums and drafts beside their output."""
    return name.startswith((".", "_")) and "=" not in name


def _refuse_versioned_parents(paths: list[str]) -> None:
    for folder in {parent for path in paths for parent in Path(os.path.abspath(path)).parents}:
        _refuse_versioned(folder)


def _refuse_versioned(folder: StrPath) -> None:
    for log, kind in _TABLE_LOGS.items():
        if glob.glob(log, root_dir=folder):
            raise ValueError(
                f"{folder} is {kind} table, whose files may hold deleted rows: "
                "in Python, open it with its own library, and pass the dataset or frame that gives"
            )


def _data_files(path: str) -> Iterator[str]:
    if os.path.isdir(path):
        _refuse_versioned(path)
        for child in filterfalse(_is_hidden, sorted(os.listdir(path))):
            yield from _data_files(os.path.join(path, child))
    elif not is_empty(path):
        yield path


def partitions_of(file: str) -> dict[str, str | None]:
    """The Hive partitions that a file lies in, such as `day=2026-01-31`, as text."""
    folders = (folder.partition("=") for folder in Path(file).parent.parts)
    return {
        unquote(name): None if value == _HIVE_NULL else unquote(value)
        for name, sign, value in folders
        if sign
    }
