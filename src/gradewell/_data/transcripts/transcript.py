"""What messages say and do, in order, with each result on its call.

The formats group things into messages differently, so a transcript is flat.
"""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import count, groupby
from typing import Any

from gradewell._core.errors import RowError
from gradewell._core.values import as_text
from gradewell._data import tools
from gradewell._data.tools import WITHHELD, ToolCall, ToolResult, content_text
from gradewell._data.transcripts.formats import Held, messages_in, read_item, require_understood
from gradewell._data.transcripts.message import Message, Omitted, Returned, words_of


@dataclass(frozen=True)
class Said:
    role: str
    text: str
    at: int = field(default=0, compare=False)  # the place of its message in the list


Entry = Said | ToolCall


@dataclass(frozen=True)
class Transcript:
    """What was said and what was called, in order."""

    entries: list[Entry]

    @classmethod
    def of(cls, messages: list[Message], name: str | None = None) -> "Transcript":
        """With a `name` to blame, a fault is a RowError. With none, all is kept as it can be."""
        if name:
            require_understood(messages, name)
        entries: list[Entry] = []
        waiting = _Waiting()
        for at, message in enumerate(messages):
            for step in _steps(message, at):
                problem = None
                if isinstance(step, Returned):
                    if waiting.answer(step):
                        continue
                    problem = f"is a result, but no call before it awaits one (id: {step.call_id})"
                    step = Said("tool", as_text(step.result.value), at)
                elif isinstance(step, ToolCall):
                    problem = None if step.name else "has a tool call with no name"
                    waiting.add(step)
                elif step.role == "user":
                    waiting.abandon()
                if problem and name:
                    raise RowError("input", f"{name}: message {message.at + 1} {problem}")
                entries.append(step)
        return cls(entries)

    @property
    def calls(self) -> list[ToolCall]:
        return [entry for entry in self.entries if isinstance(entry, ToolCall)]

    @property
    def reply(self) -> str:
        """All that the assistant said."""
        said = (entry for entry in self.entries if isinstance(entry, Said))
        return content_text([each.text for each in said if each.role == "assistant"])

    @property
    def conduct(self) -> str:
        """All that the assistant said and did, with nothing that a tool or the user said."""
        acts = (entry for entry in self.entries if is_assistants(entry))
        return content_text(
            [each.text if isinstance(each, Said) else each.wording for each in acts]
        )

    @property
    def returned(self) -> str:
        """All that tools returned, their errors too."""
        unmatched = [e.text for e in self.entries if isinstance(e, Said) and e.role == "tool"]
        return content_text([*(as_text(result.value) for result in self.results), *unmatched])

    @property
    def results(self) -> list[ToolResult]:
        """The tools' results, without those that the provider withheld."""
        return [call.result for call in self.calls if call.result and call.result is not WITHHELD]

    @property
    def evidence(self) -> str:
        """All that the tools found."""
        found = (result for result in self.results if not result.is_error)
        return content_text([as_text(result.value) for result in found if result.value])

    @property
    def is_answer(self) -> bool:
        """Whether it is the assistant's part, even an empty one, and not only the user's words."""
        said = {entry.role for entry in self.entries if isinstance(entry, Said)}
        return bool(self.calls) or "assistant" in said or "user" not in said

    @property
    def is_unfinished(self) -> bool:
        """Whether it ends by waiting for a tool."""
        last = self.entries[-1] if self.entries else None
        return isinstance(last, ToolCall) and last.result is None

    def json_lines(self, *, numbered: bool = False) -> str:
        """A line each, so that no text can pass for another speaker's, or for a result."""
        numbers = count(1)
        return "\n".join(
            as_text({entry.role: entry.text})
            if isinstance(entry, Said)
            else as_text(({"call": next(numbers)} if numbered else {}) | entry.shown)
            for entry in self.entries
        )

    @property
    def text(self) -> str:
        return "\n\n".join(
            f"{entry.role.capitalize()}: {entry.text}"
            if isinstance(entry, Said)
            else f"Tool call: {as_text(entry.shown)}"
            for entry in self.entries
        )


def said_by(entry: Entry, role: str) -> bool:
    return isinstance(entry, Said) and entry.role == role


def is_assistants(entry: Entry) -> bool:
    return isinstance(entry, ToolCall) or entry.role == "assistant"


def transcript_in(value: Any, name: str, *, strict: bool = True) -> Transcript | None:
    """None if the value, or the JSON in it, is no messages.

    What is not understood always raises. If strict, so do a nameless call and a stray result.
    """
    if (messages := messages_in(value, name)) is None:
        return None
    if not strict:
        require_understood(messages, name)
    return Transcript.of(messages, name if strict else None)


def calls_in(value: Any, name: str) -> list[ToolCall]:
    """From a list of calls, in which a name alone is a call too, or from messages."""
    items = tools.listed(value, name)
    if any(map(_is_more_than_a_call, items)):
        return Transcript.of(Held(items).read(), name).calls
    calls = list(map(call_in, items))
    for number, (call, item) in enumerate(zip(calls, items, strict=True), 1):
        if not call.name or not isinstance(item, dict | str):
            raise RowError("input", f"{name}: call {number} has no name")
    return calls


def call_in(item: Any) -> ToolCall:
    match read_item(item):
        case [Message(parts=[ToolCall() as call])]:
            return call
    return tools.call_of(item if isinstance(item, dict) else {"name": item})


def _is_more_than_a_call(item: Any) -> bool:
    match read_item(item):
        case []:
            return False
        case [Message(parts=[ToolCall()])]:
            return "role" in item
    return True


def _steps(message: Message, at: int) -> Iterator[Entry | Returned]:
    role = {"developer": "system", "": "assistant"}.get(message.role, message.role)
    if not any(isinstance(part, ToolCall | Returned | Omitted) for part in message.parts):
        yield Said(role, message.text, at)  # an empty message is still one
        return
    for is_step, run in groupby(message.parts, lambda part: isinstance(part, ToolCall | Returned)):
        parts = list(run)
        if not is_step and (text := words_of(parts)).strip():
            yield Said(role, text, at)
        for part in parts:
            if isinstance(part, ToolCall | Returned):  # a copy of a call takes the result
                yield replace(part) if isinstance(part, ToolCall) else part


class _Waiting:
    """The calls with no result yet, indexed so that each result finds its call at once.

    Some servers give no ids, or the same each time, so the earliest call that fits is taken.
    """

    def __init__(self) -> None:
        self._recent: defaultdict[tuple[str, str], deque[ToolCall]] = defaultdict(deque)
        self._abandoned: defaultdict[tuple[str, str], deque[ToolCall]] = defaultdict(deque)

    def add(self, call: ToolCall) -> None:
        keys = [("any", call.name), ("any", "")]
        has_id = call.id not in (None, "")
        keys += [("id", as_text(call.id))] if has_id else [("no id", call.name), ("no id", "")]
        for key in keys:
            self._recent[key].append(call)

    def abandon(self) -> None:
        """The user has spoken, so the calls so far are last in line for a result."""
        for key, calls in self._recent.items():
            self._abandoned[key] += calls
        self._recent.clear()

    def answer(self, returned: Returned) -> bool:
        tool = as_text(returned.tool or "")
        keys = [("any", tool)]
        if returned.call_id not in (None, ""):
            keys = [("id", as_text(returned.call_id)), ("no id", tool)]
        for calls in (index[key] for index in (self._recent, self._abandoned) for key in keys):
            while calls:
                if (call := calls.popleft()).result is None:
                    call.result, returned.call_id = returned.result, call.id or returned.call_id
                    return True
        return False
