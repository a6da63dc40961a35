"""An HTTP target's outputs, from a reply that came as a stream of events."""

from collections.abc import Iterator, Mapping
from typing import Any

from gradewell._core.errors import RowError
from gradewell._core.values import Fields, one_line
from gradewell._data.input_names import RETRIEVED
from gradewell._data.paths import MISSING, look_up
from gradewell._models.scope import current_scope
from gradewell._models.streams.chunks import (
    StreamedReply,
    Text,
    is_aside,
    joined,
    leaks_in,
    merged,
    names_text,
)
from gradewell._models.streams.events import END_MARKS, Event, parsed

FIRST_TEXT = "first_text_seconds"

_CURE = "Name its path, as in output: {response: PATH}"

_Chunks = list[tuple[Event, Any]]  # each event, with its data as text or as an object


def streamed_outputs(events: list[Event], paths: Mapping[str, str]) -> Fields:
    """`paths` are the target's `output`, and are looked up in every event."""
    if not events:
        raise RowError("connection", "the stream ended before its first event")
    reply = StreamedReply()
    reply.has_ended = events[-1].data.strip() in END_MARKS
    chunks = list(_chunks(events[:-1] if reply.has_ended else events))
    for event, chunk in chunks:
        reply.add(chunk, event.seconds, event.name)
    reply.require_end(of_any_provider=True)
    current_scope().note_streamed(reply.usage)
    outputs = {name: _found(name, path, chunks) for name, path in paths.items()}
    notes = {
        key: value for key, value in reply.notes().items() if not paths or key not in reply.others
    }
    if not any(map(names_text, outputs)):
        try:
            outputs["response"] = reply.text(_CURE) or ""
        except RowError:
            if not paths:
                raise
    texts = {name: value for name, value in outputs.items() if isinstance(value, Text)}
    outputs |= {name: each.text for name, each in texts.items()}
    timed = [each for name, each in texts.items() if names_text(name)] or texts.values()
    return notes | outputs | ({FIRST_TEXT: min(each.at for each in timed)} if timed else {})


def leaks_among(events: list[Event]) -> str:
    values = ((event.data, parsed(event.data)) for event in events)
    return leaks_in(value if isinstance(value, str | dict) else data for data, value in values)


def _chunks(events: list[Event]) -> Iterator[tuple[Event, Any]]:
    """A token such as `42`, `[1]` or `"so"` is text, though it is also JSON."""
    values = [(event, parsed(event.data)) for event in events]
    # By the name of their events: whether the texts are written as JSON, and any objects sent.
    unquoted = {e.name for e, value in values if e.data and not isinstance(value, str | dict)}
    with_objects = {event.name for event, value in values if value and isinstance(value, dict)}
    for event, value in values:
        if isinstance(value, dict) and (value or event.name not in unquoted):
            yield event, value
        elif isinstance(value, list) and event.name not in ("", "message", "token"):
            yield event, {event.name: value}  # as in `event: sources`
        elif isinstance(value, str) and event.name not in unquoted:
            yield event, value
        elif event.name in with_objects and event.data.startswith('{"'):
            fault = f"the stream has an event that is not valid JSON: {one_line(event.data, 80)}"
            raise RowError("unreadable", fault)
        else:
            yield event, event.data


def _found(name: str, path: str, chunks: _Chunks) -> Any:
    """What the events hold at a path: texts are joined, and lists and passages are added up."""
    objects = ((event, chunk) for event, chunk in chunks if isinstance(chunk, dict))
    found = [
        (value, event.seconds)
        for event, chunk in objects
        if (value := look_up(chunk, path)) is not MISSING
        and not (names_text(name) and is_aside(chunk, event.name))
    ]
    if not found:
        keys = dict.fromkeys(key for _, each in chunks if isinstance(each, dict) for key in each)
        has = one_line(", ".join(keys) or "only text", 200)
        raise RowError("missing_output", f'no event has "{path}". They have: {has}')
    given = [(value, at) for value, at in found if value is not None]
    if not given or not all(isinstance(value, str) for value, _ in given):
        whole = None
        for value, _ in given:
            whole = merged(whole, value)
        return whole
    texts = [Text(value, at) for value, at in given if value]
    distinct = list(dict.fromkeys(each.text for each in texts))
    if not names_text(name) and len(distinct) == 1:  # such as the model's name, in every event
        return texts[0]
    if name in ("context", "retrieved_ids", *RETRIEVED):
        return distinct
    return joined(texts) or ""
