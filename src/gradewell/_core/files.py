"""Writing a file so that it is either whole or as it was, and listing a folder's files."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from gradewell._core.errors import InputError, warn


@contextmanager
def replacing(path: Path) -> Iterator[TextIO]:
    """A UTF-8 text file that takes the path's place once it has been written to the end."""
    try:
        if path.exists() and not path.is_file():  # a pipe or a device must stay one
            with path.open("w", encoding="utf-8", newline="") as stream:
                yield stream
            return
        real = path.resolve()
        draft = _draft_path(real)
        try:
            with draft.open("x", encoding="utf-8", newline="") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if real.exists():
                draft.chmod(real.stat().st_mode)
            draft.replace(real)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise _unwritable(path, error) from error


def check_writable(path: Path) -> None:
    """Find out now, not after an hour's work. Missing folders are made."""
    if path.exists() and not path.is_file():
        return
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        probe = _draft_path(path)
        probe.touch()
        probe.unlink()
    except OSError as error:
        raise _unwritable(path, error) from error


def visible_files(root: Path) -> Iterator[Path]:
    """The files under a folder, in order. Hidden ones are stores, environments and secrets."""
    for folder, folders, names in os.walk(root, onerror=lambda error: warn(f"Skipped: {error}")):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(folder, name) for name in sorted(names) if not name.startswith("."))


def _draft_path(path: Path) -> Path:
    return path.with_name(f".{path.name[:100]}.{secrets.token_hex(4)}.part")


def _unwritable(path: Path, error: OSError) -> InputError:
    return InputError(f"{path} cannot be written: {error.strerror}. Choose another place.")
