"""The user's documents, cut into passages that a question can be asked about."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from gradewell._core.errors import InputError, warn
from gradewell._core.files import visible_files
from gradewell._data.readers import read_text

Documents = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

_SUFFIXES = (".txt", ".text", ".md", ".markdown", ".mdx", ".rst")
_LONGEST_PASSAGE = 2000  # characters
_SHORTEST_PASSAGE = 300  # unless the document is shorter
_NAMES_SHOWN = 5

# Where to end a passage, best first: at a heading, a paragraph, a sentence, a line, a word.
_BREAKS = [
    re.compile(pattern)
    for pattern in (r"\n\n(?=#{1,6} )", r"\n[ \t]*\n", r"[.?!]\s|[。！？।]", r"\n", r"\s")
]


def read_documents(given: Documents) -> dict[str, list[str]]:
    """The passages of each file, by its path. A file that cannot be used is named in a warning."""
    documents: dict[str, list[str]] = {}
    skipped: list[str] = []
    seen: set[Path] = set()
    for file in (file for path in _paths(given) for file in _files(Path(path).expanduser())):
        if (real := file.resolve()) in seen:
            continue
        seen.add(real)
        try:
            documents[file.as_posix()] = _passages_of(file)
        except InputError as error:
            skipped.append(str(error))
    notes = "".join(f"\n  {note}" for note in skipped[:_NAMES_SHOWN])
    if len(skipped) > _NAMES_SHOWN:
        notes += f"\n  ...and {len(skipped) - _NAMES_SHOWN:,} more."
    if not documents:
        raise InputError(f"There is no document to read. Give {', '.join(_SUFFIXES)} files.{notes}")
    if skipped:
        warn(f"Skipped {len(skipped):,} of {len(seen):,} files:{notes}")
    return documents


def _paths(documents: Documents) -> list[str | os.PathLike[str]]:
    is_many = isinstance(documents, Iterable) and not isinstance(documents, str)
    paths: list[Any] = list(documents) if is_many else [documents]  # type: ignore[arg-type]
    # An empty name would be the working folder, and send all of it to the model.
    if not all(isinstance(path, str | os.PathLike) and os.fspath(path) for path in paths):
        raise InputError("documents must be the paths of files or folders.")
    return paths


def _files(path: Path) -> Iterable[Path]:
    if not path.exists():
        raise InputError(f"{path} does not exist. Name a file or a folder of documents.")
    return visible_files(path) if path.is_dir() else [path]


def _passages_of(file: Path) -> list[str]:
    if file.suffix.lower() not in _SUFFIXES or not file.is_file():
        raise InputError(f"{file} is not a text or Markdown file.")
    if not (passages := split_passages(read_text(file))):
        raise InputError(f"{file} is empty.")
    return passages


def split_passages(text: str) -> list[str]:
    """Consecutive pieces of the text, as written, without the space around them."""
    passages, start = [], 0
    while len(text) - start > _LONGEST_PASSAGE:
        latest = min(start + _LONGEST_PASSAGE, len(text) - _SHORTEST_PASSAGE)
        end = _last_break(text, start + _SHORTEST_PASSAGE, latest)
        passages.append(text[start:end])
        start = end
    return [passage for piece in (*passages, text[start:]) if (passage := piece.strip())]


def _last_break(text: str, earliest: int, latest: int) -> int:
    for pattern in _BREAKS:
        if ends := [match.end() for match in pattern.finditer(text, earliest, latest)]:
            return ends[-1]
    return latest
