"""Finding a judge's verdict in its reply. Where there is doubt, there is no verdict."""

import json
import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, TypeVar

from gradewell._core.errors import RowError
from gradewell._core.values import as_text, to_json_value

T = TypeVar("T")

# Each false start may read to the end of the text, so a limit on them keeps the time linear.
_MAX_FALSE_STARTS = 200

# How models open and close their thinking, where the server leaves it in the reply.
_THINKING_TAGS = (
    (r"<(?:\w{1,8}:)?think(?:ing)?>", r"</(?:\w{1,8}:)?think(?:ing)?>"),  # most; <seed:think>
    (r"<thought>", r"</thought>"),  # EXAONE
    (r"<reasoning>", r"</reasoning>"),
    (r"\[think\]", r"\[/think\]"),  # Magistral
    (r"◁think▷", r"◁/think▷"),  # Kimi
    (r"<\|begin_of_thought\|>", r"<\|end_of_thought\|>"),
    (r"<\|start_thinking\|>", r"<\|end_thinking\|>"),  # Command
    (r"<\|channel>thought", r"<channel\|>"),  # Gemma
    (  # gpt-oss
        r"(?:<\|start\|>assistant)?<\|channel\|>analysis",
        r"<\|channel\|>final[\s\w]{0,9}(?:<\|constrain\|>\w{0,9})?<\|message\|>",
    ),
)
# These are ordinary words too, so they count only as a pair that opens the reply.
_THINKING_PHRASES = (
    (r"here(?:'s|\sis)\smy\sthought\sprocess:", r"here(?:'s|\sis)\smy\sresponse:"),  # Granite
    (r"analysis", r"assistantfinal"),  # gpt-oss, with its special tokens removed
)
_OPENING_TAG = "|".join(opening for opening, _ in _THINKING_TAGS)
# Apriel's thinking has only an end.
_CLOSING_TAG = "|".join([*(end for _, end in _THINKING_TAGS), r"\[begin\sfinal\sresponse\]"])
_TAG_PAIRS, _PHRASE_PAIRS = (
    [(re.compile(rf"\s*{opening}", re.I), re.compile(closing, re.I)) for opening, closing in pairs]
    for pairs in (_THINKING_TAGS, _THINKING_PHRASES)
)
_THINKING_START = re.compile(_OPENING_TAG, re.I)
_THINKING_END = re.compile(_CLOSING_TAG, re.I)
# A tag in quotes, or after a word and a space, is only mentioned.
_LONE_THINKING_END = re.compile(rf"""(?<![`"'])(?<![\w,]\ )(?:{_CLOSING_TAG})""", re.I)
_ANSWER_TAG = re.compile(
    r"<\|(?:(?:begin|end)_of_solution|(?:start|end)_(?:response|text)|return|end)\|>"
    r"|\[end\sfinal\sresponse\]",
    re.I,
)
_CODE_FENCE = re.compile(r"\A```\w*|```\Z")
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|[nrt])")
_NOT_TELLING = re.compile(r"[^\w:]+")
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

    start = end = 0  # in the reply, if it is an outermost one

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
    start = _end_of_thinking(text)
    if not start:  # the opening tag may have been in the chat template
        end = _LONE_THINKING_END.search(text)
        if not end or _THINKING_START.search(text, 0, end.start()):
            return text
        start = end.end()
    return _ANSWER_TAG.sub("", text[start:]).strip()


def after_thinking(text: str) -> str:
    """What a judge wrote last, after all its thinking. A judge has no cause to mention a tag."""
    return _THINKING_END.split(without_thinking(text))[-1]


def _end_of_thinking(text: str) -> int:
    """Where the thinking that opens a reply ends: with the reply, if it is never closed."""
    for opening, closing in _PHRASE_PAIRS:
        if opening.match(text) and (end := closing.search(text)):
            return end.end()
    position = 0
    while closing_of := [end for opening, end in _TAG_PAIRS if opening.match(text, position)]:
        end = closing_of[0].search(text, position)
        position = end.end() if end else len(text)
    return position


def read_own_verdict(text: str, graded: Iterable[Any], read: Callable[[str], T]) -> T:
    """What `read` finds in a judge's reply, unless that is only quoted from the graded values."""
    verdict = read(text)
    if (own := _without_quotes(text, graded)) == text:
        return verdict
    try:
        return read(own)
    except RowError:
        raise _unreadable("only quotes a verdict from the text that is graded", text) from None


def _without_quotes(text: str, graded: Iterable[Any]) -> str:
    """A reply that is one object and nothing else quotes nothing, whatever the object equals."""
    if _is_one_object(text):
        return text
    source = " ".join(as_text(to_json_value(value)) for value in graded)
    has_tag, source = _THINKING_END.search(source), _squeezed(source)
    ends = list(_THINKING_END.finditer(text, _end_of_thinking(text)))
    # What follows a quoted closing tag would pass for the answer after some thinking.
    if has_tag and ends and _squeezed(text[ends[-1].start() :]) in source:
        text = text[: ends[-1].start()]
    elif _is_one_object(after_thinking(text)):
        return text
    try:
        objects = _scan(text)[0]
    except (RowError, RecursionError):
        return text
    kept, position = [], 0
    for found in objects:
        pairs = (f"{key}:{as_text(to_json_value(value))}" for key, value in found.pairs)
        if _squeezed(text[found.start : found.end]) in source or all(
            _squeezed(pair) in source for pair in pairs
        ):
            kept.append(text[position : found.start])
            position = found.end
    return "...".join([*kept, text[position:]])


def _is_one_object(text: str) -> bool:
    try:
        return isinstance(_decoder.decode(_CODE_FENCE.sub("", text.strip()).strip()), dict)
    except (ValueError, RecursionError):
        return False


def _squeezed(text: str) -> str:
    """Without all that a quotation may change: case, spacing, quotes and their escapes."""
    text = _ESCAPE.sub(lambda found: chr(int(found[1] or "20", 16)), text)
    return _NOT_TELLING.sub("", text).casefold()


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
    position = _end_of_thinking(text)
    broken_until = false_starts = 0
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
                found.start, found.end = match.start(), position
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
