"""Paths into nested values, such as `meta.tags[0]`, where names may hold spaces and dots."""

import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from gradewell._core.errors import InputError

Path = tuple[str | int, ...]

MISSING: Any = object()

_BOUNDARY = re.compile(r"[.\[]")
_INDEX = re.compile(r"\[(-?\d+)\]|(-?\d+)(?=$|[.\[])")
_SEPARATORS = re.compile(r"[\s_-]+")


def find_path(value: Any, text: str, *, in_outline: bool = False) -> Path | None:
    """The keys and indexes that `text` spells in a value, or in a dataset's outline."""
    if not text:
        return ()
    for key, rest in _first_steps(value, text):
        child = value[0] if in_outline and isinstance(key, int) else value_at(value, (key,))
        if child is not MISSING:
            tail = find_path(child, rest.removeprefix("."), in_outline=in_outline)
            if tail is not None:
                return (key, *tail)
    return None


def _first_steps(value: Any, text: str) -> Iterator[tuple[str | int, str]]:
    if isinstance(value, list) and value and (index := _INDEX.match(text)):
        yield int(index[1] or index[2]), text[index.end() :]
    elif isinstance(value, dict):
        ends = [len(text), *reversed([match.start() for match in _BOUNDARY.finditer(text)])]
        for end in ends:
            if (key := find_name(text[:end], value)) is not None:
                yield key, text[end:]


def find_name(name: str, names: Iterable[str]) -> str | None:
    """The name itself, or else its only other spelling: "Ground Truth" for ground_truth."""
    if name in names:
        return name
    spellings = [other for other in names if _plain(other) == _plain(name)]
    return spellings[0] if len(spellings) == 1 else None


def require_name(name: str, columns: Sequence[str], owner: str, purpose: str) -> str:
    """The column with this name or a spelling of it."""
    column = find_name(name, columns)
    if column is None:
        raise InputError(
            f'{owner} has no column "{name}" {purpose}. Its columns are: {", ".join(columns)}.'
        )
    return column


@functools.lru_cache(maxsize=1024)  # every reply of a target is searched for the same few names
def _plain(name: str) -> str:
    return _SEPARATORS.sub("", name).casefold()


def value_at(value: Any, path: Path) -> Any:
    """The value at the end of a path, or MISSING."""
    for key in path:
        if isinstance(value, str):  # which could be indexed, but is one value
            return MISSING
        try:
            value = value[key]
        except (LookupError, TypeError):
            return MISSING
    return value


def look_up(value: Any, text: str) -> Any:
    """The value that `text` spells a path to, or MISSING."""
    if text and isinstance(value, dict) and text in value:
        return value[text]
    path = find_path(value, text)
    return MISSING if path is None else value_at(value, path)


def leaves(value: dict[str, Any], prefix: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Every value in nested dicts that is not itself a dict, with its path."""
    for key, item in value.items():
        if isinstance(item, dict):
            yield from leaves(item, (*prefix, key))
        else:
            yield (*prefix, key), item
