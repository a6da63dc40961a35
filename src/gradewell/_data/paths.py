"""Paths into nested values: `meta.tags[0]`, `docs[*].text` or `attributes["a.b"]`.

A name may hold spaces, dots and brackets without quotes too, so a path is read against a value.
"""

import functools
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from gradewell._core.errors import InputError

Path = tuple[str | int, ...]

MISSING: Any = object()
EVERY = "[*]"  # as a step into a list: all of its items

_BOUNDARY = re.compile(r"[.\[]")
_INDEX = re.compile(r"\[(-?\d{1,18})\]|(-?\d{1,18})(?=$|[.\[])")
_QUOTED = re.compile(
    r"""\[(?:("(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*+")|'([^']*+)')\]"""
)
_STEP = re.compile(rf"{_QUOTED.pattern}|\[(-?\d{{1,18}})\]|\[\*\]|[^.\[]+")
_SEPARATORS = re.compile(r"[\s_-]+")


def find_path(value: Any, text: str, *, in_outline: bool = False) -> Path | None:
    """The keys and indexes that `text` spells in a value, or in a dataset's outline."""
    if not text:
        return ()
    if isinstance(value, list) and text.startswith(EVERY):
        rest = text.removeprefix(EVERY).removeprefix(".")
        tails = (find_path(item, rest, in_outline=in_outline) for item in value)
        tail = next((each for each in tails if each is not None), None) if value else _steps(rest)
        return None if tail is None else (EVERY, *tail)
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
        if (quoted := _QUOTED.match(text)) and _key_in(quoted) in value:
            yield _key_in(quoted), text[quoted.end() :]
        ends = [len(text), *reversed([match.start() for match in _BOUNDARY.finditer(text)])]
        for end in ends:
            if (key := find_name(text[:end], value)) is not None:
                yield key, text[end:]


def _key_in(quoted: re.Match[str]) -> str:
    return json.loads(quoted[1]) if quoted[1] else quoted[2]


def _steps(text: str) -> Path:
    """A path as it is written, for the items of an empty list."""
    return tuple(
        int(step[3]) if step[3] else _key_in(step) if step.lastindex else step[0]
        for step in _STEP.finditer(text)
    )


def find_name(name: str, names: Iterable[str]) -> str | None:
    """The name itself, or else its only other spelling: "Ground Truth" for ground_truth."""
    if name in names:
        return name
    plain = _plain(name)
    spellings = [other for other in names if _plain(other) == plain]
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
    for depth, key in enumerate(path, 1):
        if key == EVERY and isinstance(value, list):
            return _in_every(value, path[depth:])
        if isinstance(value, str):  # which could be indexed, but is one value
            return MISSING
        try:
            value = value[key]
        except (LookupError, TypeError):
            return MISSING
    return value


def _in_every(items: list[Any], path: Path) -> Any:
    """One flat list of the values in those items that have one. MISSING if none of them has."""
    found = [value for item in items if (value := value_at(item, path)) is not MISSING]
    if items and not found:
        return MISSING
    return [value for each in found for value in _listed(each)] if EVERY in path else found


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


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
