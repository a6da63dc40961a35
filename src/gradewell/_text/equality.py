"""Whether two short texts, or two JSON values, are the same answer."""

import re
import unicodedata
from collections.abc import Iterator
from typing import Any

import msgspec

NO_JSON: Any = object()  # since null is JSON

_FINAL_MARKS = ".,;:!?…。，、；：！？؟।"
_FENCE_END = re.compile(r"```[ \t\r]*+$", re.MULTILINE)
_FENCED = re.compile(rf"```[A-Za-z]*+(.*?){_FENCE_END.pattern}", re.DOTALL | re.MULTILINE)

Path = tuple[str, ...]


def is_same_text(first: str, second: str) -> bool:
    """Case, outer space and final punctuation aside."""
    return plain_text(first) == plain_text(second)


def plain_text(text: str) -> str:
    text = unicodedata.normalize("NFC", text.strip().replace("\r\n", "\n").casefold())
    return text.rstrip(f"{_FINAL_MARKS} \xa0\u202f") or text


def json_of(text: str) -> Any:
    """The value of a text that is JSON and nothing else, or NO_JSON."""
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return NO_JSON


def json_in(text: str) -> Any:
    """The value of a text, or else of its last code fence that holds JSON, or NO_JSON."""
    value = json_of(text.strip())
    # Cut at the last closing fence, so that no search for one fails and starts again.
    ends = [end.end() for end in _FENCE_END.finditer(text)] if value is NO_JSON else []
    fenced = _FENCED.findall(text, 0, ends[-1]) if ends else []
    return next((each for each in map(json_of, reversed(fenced)) if each is not NO_JSON), value)


def is_same_json(one: Any, other: Any) -> bool:
    """As in JSON, where the order of keys is free, and 1 is 1.0 but is not true."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(is_same_json(one[k], other[k]) for k in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(is_same_json, one, other))
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


def fields_of(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """The innermost fields of an object, with their values. A list is one value."""
    if isinstance(value, dict) and value:
        for key, item in value.items():
            yield from fields_of(item, (*path, key))
    elif path:
        yield path, value
