"""A flow's inputs, and giving values the types that the flow declares."""

import json
import math
from collections.abc import Callable, Mapping
from typing import Any

from msgspec import UNSET, Struct

from gradewell._core.errors import RowError
from gradewell._core.values import Fields, as_text


class FlowInput(Struct):
    type: str | None = None
    default: Any = UNSET
    is_chat_input: bool = False
    is_chat_history: bool = False


def _double(value: Any) -> float:
    if isinstance(value, bool) or not math.isfinite(number := float(value)):
        raise ValueError
    return number


def _int(value: Any) -> int:
    if not _double(value).is_integer():
        raise ValueError
    try:
        return int(value)
    except ValueError:
        return int(float(value))  # "3.0", as a spreadsheet writes it


def _bool(value: Any) -> bool:
    return {"true": True, "1": True, "false": False, "0": False}[str(value).strip().lower()]


def _list(value: Any) -> list[Any]:
    value = json.loads(value) if isinstance(value, str) else value
    if not isinstance(value, list | tuple):
        raise ValueError
    return list(value)


def _object(value: Any) -> Any:
    """Any value will do, so text that is not JSON stays text."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except ValueError:
        return value


TYPES: dict[str, tuple[Callable[[Any], Any], str]] = {
    "string": (as_text, "text"),
    "int": (_int, "a whole number"),
    "double": (_double, "a number"),
    "bool": (_bool, "true or false"),
    "list": (_list, 'a list, written as JSON such as ["a", "b"]'),
    "object": (_object, "JSON"),
}
_ANNOTATIONS = {"str": "string", "float": "double", "dict": "object"}


def type_of(annotation: Any) -> str | None:
    """The flow type of a Python parameter, if it plainly has one."""
    written = getattr(annotation, "__name__", str(annotation))
    name = written.partition("[")[0].lower()
    name = _ANNOTATIONS.get(name, name)
    return name if name in TYPES and "|" not in written else None


def converted(name: str, value: Any, kind: str | None) -> Any:
    if value is None or kind is None:
        return value
    convert, expected = TYPES[kind]
    try:
        return convert(value)
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
        raise RowError("input", f"{name} must be {expected}, not {repr(value)[:80]}") from None


def typed_inputs(declared: Mapping[str, FlowInput], given: Fields) -> Fields:
    """Every declared input, in its type. A blank cell is no value, unless text is wanted."""
    values = {}
    for name, each in declared.items():
        value = given.get(name, UNSET)
        is_blank = isinstance(value, str) and not value.strip()
        if (is_blank and each.type not in ("string", None)) or (each.is_chat_history and not value):
            value = UNSET
        if value is not UNSET:
            values[name] = converted(name, value, each.type)
        elif each.default is not UNSET:
            values[name] = each.default
        else:
            raise RowError("input", f'the flow needs "{name}", which this row lacks')
    return values


def as_exchanges(history: list[Any], question: str, answer: str) -> list[Any]:
    """Chat history in a flow's own form, if it came as messages with roles."""
    if not all(isinstance(item, dict) and "role" in item for item in history):
        return history
    messages = [item for item in history if item["role"] not in ("system", "developer")]
    if [item["role"] for item in messages] != ["user", "assistant"] * (len(messages) // 2):
        raise RowError("input", "chat history must be pairs of a user's and an assistant's message")
    return [
        {"inputs": {question: asked.get("content")}, "outputs": {answer: said.get("content")}}
        for asked, said in zip(messages[::2], messages[1::2], strict=True)
    ]
