"""A dataset's values, as text to read in a table."""

from collections.abc import Iterator
from typing import Any

from gradewell._core.values import as_text

_MOST_CHARACTERS = 2000


def cell_text(value: Any) -> str:
    """A nested value becomes an outline. A long one is cut, and says so."""
    text = ""
    for line in () if value is None else _outline(value):
        text += line[: _MOST_CHARACTERS + 1] + "\n"
        if len(text) > _MOST_CHARACTERS + 1:
            return f"{text[:_MOST_CHARACTERS]}… (download the dataset for the rest)"
    return text[:-1]


def _outline(value: Any) -> Iterator[str]:
    if not _is_nested(value):
        yield as_text(value)
    elif isinstance(value, list):
        for item in value:
            for place, line in enumerate(_outline(item)):
                yield f"{'  ' if place else '• '}{line}"
    else:
        for key, item in value.items():
            if _is_nested(item):
                yield f"{key}:"
                yield from (f"  {line}" for line in _outline(item))
            else:
                yield f"{key}: {as_text(item)}"


def _is_nested(value: Any) -> bool:
    return isinstance(value, dict | list) and bool(value)
