"""Writes a file so that it is whole at every moment."""

import os
import secrets
import shutil
from contextlib import suppress
from functools import partial
from pathlib import Path


def write_atomically(path: str | os.PathLike[str], text: str) -> None:
    """Replace a file's content in one step, keeping its permissions and any link to it."""
    if Path(path).exists() and not Path(path).is_file():  # never replace a device or a pipe
        Path(path).write_text(text, "utf-8")
        return
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.tmp")
    try:
        # The draft of a private file must be private from its first moment.
        opener = partial(os.open, mode=0o600 if target.exists() else 0o666)
        with open(draft, "x", encoding="utf-8", opener=opener) as file:
            with suppress(FileNotFoundError):
                shutil.copymode(target, draft)
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        with suppress(OSError):
            draft.unlink()
    sync_folder(target.parent)


def sync_folder(path: Path) -> None:
    """A new name is durable only once its folder is. The file is in place, so this cannot fail."""
    with suppress(OSError):
        folder = os.open(path, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
