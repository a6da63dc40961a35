"""Lists that a table holds as text, and true answers that are a list of alternatives."""

import ast
import re
from typing import Any

import msgspec

from gradewell._core.values import as_text, is_blank, whole_text

_ESCAPE = r"""\\[\\'"nrtxuU]"""
_ITEM = rf"""'(?:[^'\\\n]|{_ESCAPE})*+'|"(?:[^"\\\n]|{_ESCAPE})*+"|-?\d++(?:\.\d++)?+"""
# As Python prints a list, or as NumPy does, with no commas.
_PRINTED = re.compile(rf"\[\s*+(?:(?:{_ITEM})(?:\s*+,\s*+|\s++|(?=\])))*+\]")
_ITEMS = re.compile(_ITEM)


def items_in(value: Any) -> list[Any] | None:
    """The items of a list, which a cell may spell as JSON or as Python does."""
    if isinstance(value, str):
        value = _parsed(value.strip()) if value.lstrip().startswith("[") else None
    return value if isinstance(value, list) else None


def list_in(value: Any) -> list[str] | None:
    """The texts in a list of texts or numbers, however it is spelled."""
    items = items_in(value)
    if items is None or any(isinstance(item, list | dict) for item in items):
        return None
    return [as_text(item) for item in items if not is_blank(item)]


def _parsed(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):
        if not _PRINTED.fullmatch(text):
            return None
    try:
        items = [ast.literal_eval(each) for each in _ITEMS.findall(text)]
    except (SyntaxError, ValueError):
        return None
    return [whole_text(each) if isinstance(each, str) else each for each in items]


def alternatives(truth: Any, response: Any) -> list[str] | None:
    """The answers that a true answer lists, any of which is right. None if it is one answer.

    Where the response is a list too, a list was asked for, and the whole of it is the answer.
    """
    listed = list_in(truth)
    return None if listed is None or list_in(response) is not None else listed
