"""Conversations, their turns, and the text in the values that evaluators are given."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from typing import Any

import msgspec

from gradewell._core.errors import RowError
from gradewell._core.values import Fields, as_text, is_blank
from gradewell._data.images import Image, images_in
from gradewell._data.lists import alternatives, list_in
from gradewell._data.tools import ToolCall, content_text
from gradewell._data.transcripts import (
    Entry,
    Said,
    Transcript,
    calls_in,
    is_assistants,
    message_of,
    read_messages,
    said_by,
    transcript_in,
)

_NO_REPLY = "the conversation has no assistant reply to a user message"
_SPEAKERS = {"query": "user", "question": "user", "response": "assistant", "answer": "assistant"}
_SHAPE = 'a conversation must look like {"messages": [{"role": ..., "content": ...}, ...]}'


@dataclass(frozen=True)
class Turn:
    """What the assistant was given, and all that it said and did in answer.

    `Turn(row)` is a row's only turn, and `turns_of` gives those of a conversation.
    """

    values: Fields  # by input: query, response, context, ground_truth, history, and any others
    _given: Transcript | None = None  # None: read from the values when it is asked for
    _done: Transcript | None = None
    messages: Sequence[Fields] = field(default=(), compare=False)  # so far, as they are written

    def text(self, name: str) -> str:
        """One of its values, as a judge should read it."""
        value = self.values.get(name)
        if name == "ground_truth":
            return _truth_text(value, self.values.get("response"))
        return context_text(value) if name == "context" else text_of(value)

    def shown(self, names: Iterable[str], whole: Collection[str] = ()) -> Fields:
        """These values as text, without the blank ones. Those in `whole` keep their shape."""
        values = {n: self.values.get(n) if n in whole else self.text(n) for n in names}
        return {name: value for name, value in values.items() if not is_blank(value)}

    def images(self, names: Collection[str], *, of_tools: bool = False) -> list[Image]:
        """The images in these values, and in the conversation that they come from."""
        earlier = self.messages if "query" in names else self.messages[-1:]
        own = [{"role": _SPEAKERS.get(n, "context"), "content": self.values.get(n)} for n in names]
        return images_in([*earlier, *own], of_tools=of_tools)

    @property
    def given(self) -> Transcript:
        """All that came before the assistant's part, the user's query included."""
        return self._given or _transcript_of(self.values.get("query"), "query", "user")

    @property
    def done(self) -> Transcript:
        """The assistant's words and calls, with results. If it holds none, `tool_calls` count."""
        done = self._done or _transcript_of(self.values.get("response"), "response", "assistant")
        if done.calls:
            return done
        calls = self.values.get("tool_calls")
        # An agent that crashed must not pass for one that chose to call nothing.
        if not self._has_response and is_blank(calls):
            raise RowError("input", "response is missing, and there are no tool_calls")
        return Transcript([*calls_in(calls, "tool_calls"), *done.entries])

    @property
    def is_empty(self) -> bool:
        """Whether the assistant answered, but with no word and no call."""
        done = self.done
        return self._has_response and done.is_answer and not done.calls and is_blank(done.reply)

    @property
    def _has_response(self) -> bool:
        return self._done is not None or self.values.get("response") is not None

    @property
    def steps(self) -> Transcript:
        """As `done`, but with the calls of both places, and whatever can be read of broken ones."""
        response, listed = self.values.get("response"), self.values.get("tool_calls")
        steps = self._done or _transcript_of(response, "response", "assistant", strict=False)
        try:
            calls = calls_in(listed, "tool_calls")
        except RowError:
            calls = [ToolCall("", as_text(listed))]
        if not (self._has_response or calls) or not steps.is_answer:
            raise RowError("input", "response is missing, or holds only the user's words")
        made = {call.wording for call in steps.calls}
        return Transcript([*(call for call in calls if call.wording not in made), *steps.entries])


def _transcript_of(value: Any, name: str, role: str, *, strict: bool = True) -> Transcript:
    """A value that holds no messages is one message from `role`."""
    if found := transcript_in(value, name, strict=strict):
        return found
    text = text_of(value)
    return Transcript([Said(role, text)] if text.strip() else [])


@dataclass(frozen=True)
class Turns:
    """A conversation's turns. Each holds all that came before it, so it is made only when used."""

    count: int
    make: Callable[[int], Turn]

    def __post_init__(self) -> None:
        if not self.count:
            raise RowError("input", _NO_REPLY)

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> Turn:
        return self.make(range(self.count)[index])

    def __iter__(self) -> Iterator[Turn]:
        return map(self.make, range(self.count))


def turns_of(conversation: Any) -> Turns:
    """A turn for each reply to the user. An opening greeting is only history."""
    whole = _as_dict(conversation)
    entries = read_messages(whole["messages"]).entries
    found = [(*request, *reply) for request in _requests(entries) for reply in _replies(request[2])]

    def turn(index: int) -> Turn:
        at, asked, steps, place, reply = found[index]
        return _turn(whole, entries[:at], asked, steps[:place], reply, steps)

    return Turns(len(found), turn)


def whole_turns_of(conversation: Any) -> Turns:
    """The same turns, cut so that every word and call of the assistant's is done in one of them.

    A greeting, or a call that no reply follows, goes with the next reply, or else with the last.
    """
    whole = _as_dict(conversation)
    entries = read_messages(whole["messages"]).entries
    requests = list(_requests(entries))
    found = [(*request, *reply) for request in requests for reply in _replies(request[2])]
    if not found and requests and Transcript(entries).calls:
        found = [(*requests[-1], 0, Said("assistant", "", len(whole["messages"]) - 1))]
    cuts = [
        0,
        *(at + len(asked) + place + 1 for at, asked, _, place, _ in found[:-1]),
        len(entries),
    ]

    def turn(index: int) -> Turn:
        at, asked, _, _, reply = found[index]
        start, end = cuts[index : index + 2]
        earlier, first_step = entries[:at], at + len(asked)
        left = earlier[start:]
        before = [*earlier[:start], *(entry for entry in left if not is_assistants(entry))]
        done = [*filter(is_assistants, left), *entries[max(start, first_step) : end]]
        return _turn(whole, before, asked, entries[first_step:start], reply, done)

    return Turns(len(found), turn)


def _turn(
    whole: Fields,
    earlier: list[Entry],
    asked: list[Said],
    since: list[Entry],
    reply: Said,
    done: list[Entry],
) -> Turn:
    """`since` are the steps after the user's words that are history to this reply."""
    messages = whole["messages"]
    places = dict.fromkeys(said.at for said in (*asked, reply))
    values = {
        "query": text_of([said.text for said in asked]),
        "response": reply.text,
        "context": text_of([whole.get("context"), *(messages[at].get("context") for at in places)]),
        "ground_truth": _truth_text(messages[reply.at].get("ground_truth"), reply.text),
        "history": Transcript(earlier + since).text,
    }
    so_far = [{"role": "context", "content": whole.get("context")}, *messages[: reply.at + 1]]
    return Turn(values, Transcript([*earlier, *asked]), Transcript(done), so_far)


def agent_turns_of(conversation: Any, *, answered: bool) -> Turns:
    """A turn for each time that the user speaks, or only the `answered`. Broken messages raise."""
    whole = _as_dict(conversation)
    entries = read_messages(whole["messages"], "conversation").entries
    system = _transcript_of(text_of(whole.get("system")), "system", "system")  # Anthropic's place
    entries = system.entries + entries
    found = [request for request in _requests(entries) if request[2] or not answered]

    def turn(index: int) -> Turn:
        at, asked, steps = found[index]
        so_far = whole["messages"][: asked[-1].at + 1]
        return Turn({}, Transcript([*entries[:at], *asked]), Transcript(steps), so_far)

    return Turns(len(found), turn)


def last_turn(conversation: Any) -> Turn:
    """The turn of the user's last message. Its response is empty if nothing answers it yet."""
    whole = _as_dict(conversation)
    entries = read_messages(whole["messages"]).entries
    if entries and not said_by(entries[-1], "assistant"):
        whole["messages"].append({"role": "assistant"})
    return turns_of(whole)[-1]


def replies_in(messages: list[dict[str, Any]]) -> Iterator[tuple[int, int, int]]:
    """For each turn: where the user's run of messages starts and ends, and where the reply is."""
    for _, asked, steps in _requests(read_messages(messages).entries):
        for _, reply in _replies(steps):
            yield asked[0].at, asked[-1].at + 1, reply.at


def user_turns(conversation: Any) -> list[Any]:
    """What the user said, without the replies."""
    messages = messages_of(conversation)
    requests = _requests(read_messages(messages).entries)
    return [messages[said.at].get("content") for _, asked, _ in requests for said in asked]


def _requests(entries: list[Entry]) -> Iterator[tuple[int, list[Said], list[Entry]]]:
    """For each run of the user's messages: where it starts, the run, and the steps that follow."""
    runs = [list(run) for _, run in groupby(entries, lambda entry: said_by(entry, "user"))]
    start = 0
    for run, steps in pairwise([*runs, []]):
        if asked := [each for each in run if isinstance(each, Said) and each.role == "user"]:
            yield start, asked, steps
        start += len(run)


def _replies(steps: list[Entry]) -> Iterator[tuple[int, Said]]:
    for place, step in enumerate(steps):
        if isinstance(step, Said) and step.role == "assistant" and not _is_preamble(steps, place):
            yield place, step


def _is_preamble(steps: list[Entry], place: int) -> bool:
    """Whether the words only lead to tool calls, as "Let me check" does, and the reply follows."""
    after = place + 1
    while after < len(steps) and isinstance(steps[after], ToolCall):
        after += 1
    return place + 1 < after < len(steps) and said_by(steps[after], "assistant")


def messages_of(conversation: Any) -> list[dict[str, Any]]:
    """A conversation's messages, with each role in lower case."""
    return list(noted_in(conversation, "messages"))


def noted_in(conversation: Any, key: str) -> Any:
    """A value that the conversation holds beside its messages."""
    return _as_dict(conversation).get(key)


def _as_dict(conversation: Any) -> dict[str, Any]:
    if isinstance(conversation, str):  # a spreadsheet holds it as JSON in a cell
        try:
            conversation = msgspec.json.decode(conversation)
        except (msgspec.DecodeError, RecursionError) as error:
            raise RowError("input", f"the conversation is not valid JSON ({error})") from None
    if isinstance(conversation, list):
        conversation = {"messages": conversation}
    messages = conversation.get("messages") if isinstance(conversation, dict) else None
    if not isinstance(messages, list) or (messages and not _are_messages(messages)):
        raise RowError("input", _SHAPE)
    return {**conversation, "messages": [message_of(message) for message in messages]}


def _are_messages(items: list[Any]) -> bool:
    return all(map(message_of, items)) and any("role" in item for item in items)


def text_of(value: Any) -> str:
    """A value as a judge should read it: passages as paragraphs, messages as a transcript."""
    if isinstance(value, str):
        return value
    items = value if isinstance(value, list) else [value]
    if _are_messages(items):
        return read_messages(items).text
    return content_text([text_of(item) for item in value] if isinstance(value, list) else value)


def context_text(value: Any) -> str:
    """A table can hold a list of passages only as text in a cell. `[]` is then no context."""
    passages = list_in(value) if isinstance(value, str) else None
    return text_of(value if passages is None else passages)


def _truth_text(truth: Any, response: Any) -> str:
    listed = alternatives(truth, response)
    if listed is None or len(listed) < 2:
        return text_of(truth if listed is None else listed)
    lines = [f"Alternative {number}: {text}" for number, text in enumerate(listed, 1)]
    return "\n".join(["Any one of these alternatives is the whole right answer.", *lines])
