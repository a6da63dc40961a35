"""Finding a judge's verdict in its reply. Where there is doubt, there is no verdict."""

import json
import math
import re
from collections.abc import Collection, Iterator
from typing import Any

from gradewell._core.errors import RowError
from gradewell._core.values import as_text, to_json_value

# Each false start may read to the end of the text, so a limit on them keeps the time linear.
_MAX_FALSE_STARTS = 200

_CLOSING_TAG = r"</think(?:ing)?>|\[/think\]"
_THINKING_END = re.compile(_CLOSING_TAG, re.I)
_OPENING_TAG = r"<think(?:ing)?>|\[think\]"
_THINKING_START = re.compile(_OPENING_TAG, re.I)
_LONE_THINKING_END = re.compile(rf"^(?:{_CLOSING_TAG})\r?$", re.I | re.MULTILINE)
_LANDMARK = re.compile(
    rf"""(?P<object>\{{(?=\s*["}}]))
    | (?P<opening>{_OPENING_TAG})
    | (?P<closing>{_CLOSING_TAG})
    | (?=["'](?P<key>\w{{1,64}})["']\s*:\s*["']?
        (?P<value>-?\d{{1,20}}(?:\.\d{{1,20}})?|true|false|(?<=["'])\w{{1,64}}(?=["'])))
    """,
    re.I | re.VERBOSE,
)
_SEPARATOR = re.compile(r"\s*[{:,]\s*")
_DECIMAL = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?", re.ASCII)


class _Object(dict[str, Any]):
    """A JSON object that remembers both values of a repeated key."""

    start = 0  # in the reply, if it is an outermost one

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.pairs = pairs


_decoder = json.JSONDecoder(object_pairs_hook=_Object, strict=False)  # allows raw line breaks


def read_json_object(text: str, *, required: Collection[str]) -> dict[str, Any]:
    """The JSON object with the required keys, alone or among prose, code fences and thinking."""
    try:
        objects, fragments = _scan(text)
        verdicts = [found for found in objects if all(key in found for key in required)]
        if not verdicts:
            keys = " and ".join(f'"{key}"' for key in required)
            raise _unreadable(f"has no JSON object{f' with {keys}' if keys else ''}", text)
        verdict = verdicts[-1]
        for key, value in _claims(objects, fragments):
            is_decisive = key in required if required else key in verdict
            if is_decisive and not _same(value, verdict[key]):
                raise _unreadable(f'gives more than one value for "{key}"', text)
        plain: dict[str, Any] = to_json_value(verdict)
    except RecursionError:
        raise _unreadable("is nested too deeply", text) from None
    return plain


def find_value(text: str, key: str) -> int | None:
    """Where the value of `key` starts, in the object that `read_json_object` would give."""
    try:
        verdicts = [found for found in _scan(text)[0] if key in found]
    except (RowError, RecursionError):
        return None
    if not verdicts:
        return None
    starts: list[int] = []  # of each key and each value in turn
    position = verdicts[-1].start
    while separator := _SEPARATOR.match(text, position):
        starts.append(separator.end())
        _, position = _decoder.raw_decode(text, separator.end())
    names = [name for name, _ in verdicts[-1].pairs]
    return starts[2 * names.index(key) + 1]


def without_thinking(text: str) -> str:
    """A free answer without the thinking that opens it. Tags that it only mentions stay."""
    if _THINKING_START.match(text.lstrip()):
        end = _THINKING_END.search(text)
        return text[end.end() :].lstrip() if end else ""
    end = _LONE_THINKING_END.search(text)  # the opening tag was in the chat template
    if end and not _THINKING_START.search(text, 0, end.start()):
        return text[end.end() :].lstrip()
    return text


def read_number(value: object) -> float:
    """A finite number, quoted or not."""
    number = _number(value)
    if number is None:
        shown = f'"{value}"' if isinstance(value, str) else as_text(to_json_value(value))
        raise RowError("unreadable", f"A number was expected, not {shown[:80]}.")
    return number


def _scan(text: str) -> tuple[list[_Object], list[tuple[str, Any]]]:
    """The outermost objects after the thinking, and any `"key": 4` left outside of them.

    Such a fragment is how a broken verdict shows, when it quotes a well-formed one.
    """
    objects: list[_Object] = []
    fragments: list[tuple[str, Any]] = []
    position = broken_until = false_starts = 0
    while match := _LANDMARK.search(text, position):
        position = max(match.end(), match.start() + 1)
        if match["opening"]:
            end = _THINKING_END.search(text, position)
            if end is None:
                raise _unreadable("ends inside its thinking", text)
            position = end.end()
        elif match["closing"]:  # the opening tag was in the chat template
            objects, fragments, broken_until = [], [], 0
        elif match["key"]:
            literal = match["value"]
            value = {"true": True, "false": False}.get(literal.lower(), literal)
            fragments.append((match["key"], value))
        elif match.start() >= broken_until:
            try:
                found, position = _decoder.raw_decode(text, match.start())
                found.start = match.start()
                objects.append(found)
            except ValueError as error:
                broken_until = getattr(error, "pos", len(text))
                false_starts += 1
                if false_starts > _MAX_FALSE_STARTS:
                    raise _unreadable("is full of broken JSON", text) from None
    return objects, fragments


def _claims(objects: list[_Object], fragments: list[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    for found in objects:
        yield from found.pairs
    yield from fragments


def _same(first: Any, second: Any) -> bool:
    if first is second:
        return True
    first_number, second_number = _number(first), _number(second)
    if first_number is None and second_number is None:
        return bool(first == second)
    return first_number == second_number


def _number(value: object) -> float | None:
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    if isinstance(value, str) and not _DECIMAL.fullmatch(value.strip()):
        return None
    try:
        number = float(value)
    except OverflowError:
        return None
    return number if math.isfinite(number) else None


def _unreadable(fault: str, text: str) -> RowError:
    return RowError("unreadable", f"The reply {fault}.", text)
