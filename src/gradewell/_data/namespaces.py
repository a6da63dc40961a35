"""A row as graders see it: the `item` that was given, and the `sample` that an app made of it."""

import contextlib
import re
from collections.abc import Iterable
from typing import Any

import msgspec

from gradewell._core.values import Fields, as_text
from gradewell._data.paths import MISSING, find_name, look_up
from gradewell._data.recorded import steps_in
from gradewell._data.transcripts import transcript_in
from gradewell._data.transcripts.openai_chat import written_call

BARE_OUTPUT = "output"  # the key of a returned value that is not a dict

TEXT, JSON, TOOLS, CHOICES = "output_text", "output_json", "output_tools", "choices"
# Where a target's output, or a row's own sample, may hold these.
TEXT_PLACES = ("response", TEXT, "answer", "choices[0].message.content", BARE_OUTPUT)
TOOL_PLACES = (TOOLS, "tool_calls", "choices[0].message.tool_calls")

_HEAD = re.compile(r"[^.\[]*")


def split(path: str) -> tuple[str, str, str]:
    """The namespace, the first name in it, and all that follows the namespace."""
    namespace, _, rest = path.partition(".")
    return namespace, _HEAD.findall(rest)[0], rest


def names_read(paths: Iterable[str], namespace: str) -> set[str]:
    """The first names of the paths into a namespace. The whole of it is ""."""
    return {head for within, head, _ in map(split, paths) if within == namespace}


def item_of(row: Fields) -> Fields:
    """The row, unwrapped if it is wrapped in `item`. Any other columns stay within reach."""
    item = row.get("item")
    if not isinstance(item, dict):
        return row
    return item if row.keys() <= {"item", "sample"} else row | item


def overlaid(values: Fields, mapped: Fields) -> Fields:
    """A mapped name that the row has no value for is missing, whatever else has that name."""
    if not mapped:
        return values
    hidden = {find_name(name, values) for name, value in mapped.items() if value is MISSING}
    merged = {name: value for name, value in values.items() if name not in hidden} | mapped
    return {name: value for name, value in merged.items() if value is not MISSING}


def sample_of(given: Any, mapped: Fields) -> Fields:
    """An app's output (text, a dict or a model's reply) with the standard names filled in."""
    own = given if isinstance(given, dict) else {}
    text = given if isinstance(given, str) else _first(own, (TEXT, *TEXT_PLACES))
    standard = {TEXT: text, TOOLS: _first(own, TOOL_PLACES)}
    sample = overlaid(own, standard | mapped)
    text = sample.pop(TEXT, None)
    written, steps = text, transcript_in(text, "response") if text else None
    if message := _message_in(own if text == [] else text):
        written = text = message.get("content")
        if message.get("tool_calls"):
            sample.setdefault(TOOLS, message["tool_calls"])
    elif steps and steps.is_answer:
        text = steps.reply
    if text is not None:
        sample[TEXT] = as_text(text)
        if sample.get(JSON) is None:
            sample.pop(JSON, None)
            for each in dict.fromkeys((as_text(written), sample[TEXT])):  # the reply's own wins
                with contextlib.suppress(msgspec.DecodeError, RecursionError):
                    sample[JSON] = msgspec.json.decode(each)
    if sample and TOOLS not in sample:
        if not steps and "messages" in own:
            steps = transcript_in(steps_in(own["messages"]), "messages")
        sample[TOOLS] = list(map(written_call, steps.calls)) if steps else []
    if (TEXT in sample or sample.get(TOOLS)) and sample.get(CHOICES) is None:
        said = {"role": "assistant", "content": sample.get(TEXT), "tool_calls": sample[TOOLS]}
        ending = sample.get("finish_reason")
        sample[CHOICES] = [{"index": 0, "message": said, "finish_reason": ending}]
    return sample


def text_in(value: Any) -> Any:
    """The text of a model's whole reply. Any other value, as it is."""
    return message.get("content") if (message := _message_in(value)) else value


def _message_in(value: Any) -> Fields | None:
    """The chat message that a chat completion, a Responses object or its `output` amounts to."""
    match value:
        case {"object": "chat.completion", "choices": [{"message": dict(message)}, *_]}:
            return message
        case {"object": "response", "output": list(items)}:
            pass
        case [*items] if any(map(_is_output_item, items)):
            pass
        case _:
            return None
    texts, calls = [], []
    for item in items:
        match item:
            case {"type": "message", "role": "assistant", "content": list(parts)}:
                texts += [_first(part, ("text", "refusal")) for part in parts]
            case {"type": "function_call", "name": name, "arguments": arguments}:
                function = {"name": name, "arguments": arguments}
                calls.append({"id": item.get("call_id"), "type": "function", "function": function})
    return {"content": "".join(t for t in texts if isinstance(t, str)), "tool_calls": calls}


def _is_output_item(item: Any) -> bool:
    """An application's own lists may have such types too, so the item's other keys must agree."""
    match item:
        case (
            {"type": "message", "role": "assistant", "content": list()}
            | {"type": "function_call", "call_id": _}
            | {"type": "reasoning", "summary": list()}
        ):
            return True
    return False


def _first(value: Fields, paths: Iterable[str]) -> Any:
    found = (look_up(value, path) for path in paths) if value else ()
    return next((each for each in found if each is not MISSING and each is not None), MISSING)


def response_name(item: Fields, paths: Iterable[str]) -> str | None:
    """The column that stands in for a sample's text. A grader's own reference is never it."""
    names = ["response"] if "answer" in names_read(paths, "item") else ["response", "answer"]
    return next(filter(None, (find_name(name, item) for name in (TEXT, *names))), None)


def namespaces_of(row: Fields, paths: Iterable[str]) -> Fields:
    """Both namespaces of a row that stands alone, with no target and no mapping."""
    item = item_of(row)
    given = row.get("sample", item.get("sample"))
    sample = sample_of(given, {})
    if TEXT not in sample and (name := response_name(item, paths)):
        sample = sample_of(given, {TEXT: item[name]})
    return {"item": item, "sample": sample}
