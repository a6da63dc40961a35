"""The files that a user names as the data: by a path, a pattern, or a list of those."""

import glob
import os
import re
import sys
import tempfile
import zlib
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gradewell._core.errors import InputError, did_you_mean
from gradewell._data.readers import limits
from gradewell._data.readers.traces import Received

STANDARD_INPUT = "-"
CHUNK_SIZE = 2**18
GZIP_SIGNATURE = b"\x1f\x8b"

_WILDCARD = re.compile(r"[*?\[]")
_FILE_NAME = re.compile(r"\.\w+(#.+)?\Z|\*")


@dataclass(frozen=True)
class Files:
    """Several files, which are read one after another.

    Only `source_of` makes these. The readers take any list for rows, so that the list in a
    request to a server can never name its files.
    """

    paths: tuple[str, ...]
    label: str


Source = (
    str | os.PathLike[str] | Files | Received | Iterable[Any]
)  # a path, files, mappings or a DataFrame


def source_of(data: Source, folder: Path) -> Source:
    """What a local user's `data` stands for, with paths that are relative to `folder`."""
    names = [data] if isinstance(data, str | os.PathLike) else data
    if not isinstance(names, list | tuple) or not names:
        return data
    if not all(isinstance(name, str | os.PathLike) for name in names):
        return data
    texts = [os.fspath(name) for name in names]
    if names is data and not any(_FILE_NAME.search(n) or _exists(n, folder) for n in texts):
        return data  # such as bare questions, for which the reader has the better message
    found = (path for name in texts for path in _matches(name, folder))
    paths = tuple({os.path.realpath(path): path for path in found}.values())
    if len(paths) == 1:
        return paths[0]
    more = f" and {len(paths) - 1:,} more file{'s' * (len(paths) > 2)}"
    return Files(paths, paths[0] + more)


def _exists(name: str, folder: Path) -> bool:
    return os.path.exists(_beside(name, folder))  # noqa: PTH110 (pathlib raises on a long name)


def _beside(name: str, folder: Path) -> str:
    is_anchored = name == STANDARD_INPUT or name.startswith("~/") or folder == Path()
    return name if is_anchored else str(folder / name)


def _matches(name: str, folder: Path) -> list[str]:
    """A pattern's files in the order of their names, with part-2 before part-10."""
    pattern, sheet = split_sheet(name)
    if "\0" in name or not _WILDCARD.search(pattern) or _exists(pattern, folder):
        return [_beside(name, folder)]
    pattern = os.path.expanduser(pattern)  # noqa: PTH111
    found = glob.glob(pattern, root_dir=folder, recursive=True)  # noqa: PTH207 (it may be absolute)
    files = [folder / each for each in found]
    # Excel keeps "~$book.xlsx" beside a workbook that is open.
    paths = [str(file) for file in files if file.is_file() and not file.name.startswith("~$")]
    if not paths:
        raise InputError(f"No file matches {name}. The path is relative to {folder.resolve()}.")
    return [f"{path}#{sheet}" if sheet else path for path in sorted(paths, key=_natural_order)]


def _natural_order(path: str) -> tuple[str, str]:
    return re.sub(r"\d+", lambda number: number[0].zfill(30), path), path


def paths_of(source: object) -> list[Path]:
    """The files that a source is read from."""
    names = source.paths if isinstance(source, Files) else [source]
    paths = (os.fspath(name) for name in names if isinstance(name, str | os.PathLike))
    return [_path(split_sheet(path)[0]) for path in paths]


def split_sheet(name: str) -> tuple[str, str | None]:
    """The file and the sheet in "book.xlsx#Sheet"."""
    found = re.fullmatch(r"(.+\.(?:xls[xmb]?|ods))#([^/\\]+)", name, re.IGNORECASE)
    return (found[1], found[2]) if found and not Path(name).exists() else (name, None)


def _path(name: str) -> Path:
    return Path(os.path.expanduser(name))  # noqa: PTH111 (pathlib raises on "~$book.xlsx")


def chunks_of(name: str, label: str) -> Generator[bytes, None, None]:
    try:
        if name == STANDARD_INPUT:
            yield from iter(lambda: sys.stdin.buffer.read(CHUNK_SIZE), b"")
            return
        path = _path(name)
        if path.is_dir():
            raise InputError(
                f"{label or repr(label)} is a folder. Name a file in it, or a pattern such as "
                f'"{path / "*.jsonl"}".'
            )
        if "\0" in name or not path.exists():
            raise InputError(f"{label} does not exist.{_suggestion(path)}")
        with path.open("rb") as file:
            yield from iter(lambda: file.read(CHUNK_SIZE), b"")
    except OSError as error:
        raise InputError(
            f"{label[:200]} cannot be read: {error.strerror or error}. Check its path and "
            "permissions, and close it in any program that locks it."
        ) from None


def _suggestion(path: Path) -> str:
    with suppress(OSError, ValueError):
        if hint := did_you_mean(path.name, (other.name for other in path.parent.iterdir())):
            return hint
    return "" if path.is_absolute() else f" The path is relative to {Path.cwd()}."


@contextmanager
def on_disk(name: str, chunks: Iterator[bytes]) -> Iterator[Path]:
    """The file itself, or a copy of what comes through a pipe."""
    if name != STANDARD_INPUT and _path(name).is_file():
        yield _path(name).resolve()  # "/dev/stdin" is another file to a child process
        return
    with tempfile.TemporaryDirectory(prefix="gradewell-") as folder:
        with (copy := Path(folder, "copy")).open("wb") as file:
            file.writelines(chunks)
        yield copy


def unpacked(file: Path, label: str) -> Generator[bytes, None, None]:
    """A gzip file's content. It is measured first, which is far quicker than parsing it."""
    import gzip

    try:
        with gzip.GzipFile(file) as content:
            while content.read(CHUNK_SIZE):
                if content.tell() > limits.MAX_UNPACKED_SIZE:
                    raise InputError(f"{label} {limits.UNPACKS_TOO_LARGE} Unpack it first.")
            content.rewind()
            yield from iter(lambda: content.read(CHUNK_SIZE), b"")
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(
            f"{label} is a damaged or cut-off gzip file ({error}). Copy it again."
        ) from None
