"""JSON values: making them from anything, showing them as text, and hashing them."""

import base64
import dataclasses
import datetime
import enum
import hashlib
import math
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

import msgspec

from gradewell._core.secrets import masked

Fields = dict[str, Any]  # one row: strict JSON values by column name

# Escape sequences and direction overrides in a model's answer must not drive the terminal.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufffe\uffff]")
_VISIBLE = re.compile("[^\\s\u200b-\u200f\u2060\ufeff]")


def to_json_value(value: object, other: Callable[[object], str] = str) -> Any:
    """The strict JSON value nearest to any Python value. NaN and infinities become None.

    `other` gives the text of an object that is no data.
    """
    if (type(value) is str and value.isascii()) or value is None or isinstance(value, bool):
        return value
    if isinstance(value, enum.Enum):
        return to_json_value(value.value, other)
    if isinstance(value, str):
        return whole_text(value)
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {
            as_text(to_json_value(key)): to_json_value(_in_base64(key, item), other)
            for key, item in value.items()
        }
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return to_json_value(value._asdict(), other)
    if isinstance(value, list | tuple):
        return [to_json_value(item, other) for item in value]
    return to_json_value(_unwrap(value, other), other)


def _in_base64(key: object, value: object) -> object:
    """An image or a signature in an SDK's message, as the SDK's own JSON would hold it."""
    if isinstance(value, bytes) and key in ("data", "bytes", "thought_signature"):
        return base64.b64encode(value).decode()
    return value


def _unwrap(value: object, other: Callable[[object], str]) -> object:
    if isinstance(value, bytes) and value.startswith(b"[{"):  # Pydantic AI's all_messages_json()
        return value.decode(errors="replace")
    if type(value).__name__ in ("NAType", "NaTType"):  # pandas' marks for a missing value
        return None
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, type):
        return other(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.asdict(value)
    for method in ("model_dump", "tolist"):  # Pydantic; NumPy and its relatives
        if callable(convert := getattr(value, method, None)):
            return convert()
    return other(value)


def whole_text(text: str) -> str:
    """Text that UTF-8 can hold: half a surrogate pair, as left by a cut-off emoji, is U+FFFD."""
    if text.isascii():
        return str(text)
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def map_leaves(value: Any, change: Callable[[Any], Any]) -> Any:
    """A copy of nested dicts and lists, in which every other value is changed."""
    if isinstance(value, dict):
        return {key: map_leaves(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [map_leaves(item, change) for item in value]
    return change(value)


def as_text(value: Any) -> str:
    """A string as it is, and any other JSON value as JSON."""
    if isinstance(value, str):
        return value
    return msgspec.json.format(msgspec.json.encode(value), indent=0).decode()


def is_blank(value: Any) -> bool:
    """Whether a value is missing, or is a text in which there is nothing to see."""
    return value is None or (isinstance(value, str) and not _VISIBLE.search(value))


def compact_json(value: object) -> str:
    """A value as it is stored: JSON without spaces."""
    return msgspec.json.encode(value).decode()


def json_size(value: object) -> int:
    """The bytes that a value takes as JSON, which is how work in flight is weighed."""
    return len(msgspec.json.encode(value))


def digest(value: Any) -> str:
    """A stable hash of a JSON value. It has no watched secret, which a hash would give away."""
    return hashlib.sha256(msgspec.json.encode(masked(value), order="deterministic")).hexdigest()


def printable(text: str) -> str:
    """Users' text, made fit to show in a terminal or a log."""
    return _CONTROLS.sub("\ufffd", text.replace("\r\n", "\n"))


def search_terms(text: str) -> list[str]:
    """Each word, and each phrase in quotation marks, in lower case."""
    found = re.findall(r'["“]([^"“”]+)["”]|([^\s"“”]+)', text.casefold())
    terms = (" ".join((phrase or word).split()) for phrase, word in found)
    return list(dict.fromkeys(filter(None, terms)))


def one_line(text: str, most: int = 300) -> str:
    line = printable(" ".join(text[: 4 * most].split()))
    return line if len(line) <= most else f"{line[: most - 3]}..."
