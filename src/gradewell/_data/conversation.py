"""Conversations, their turns, and the text in the values that evaluators are given."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby, pairwise
from typing import Any, NamedTuple

from gradewell._core.errors import RowError
from gradewell._core.values import Fields, as_text, is_blank
from gradewell._data.images import Image, images_in
from gradewell._data.input_names import MESSAGE_COLUMNS, SPELLINGS
from gradewell._data.lists import alternatives, list_in
from gradewell._data.tools import ToolCall, content_text, decoded, first, json_in
from gradewell._data.transcripts import (
    Entry,
    Said,
    Transcript,
    calls_in,
    is_assistants,
    openai_chat,
    said_by,
    transcript_in,
)
from gradewell._data.transcripts.formats import (
    INSTRUCTIONS,
    MESSAGE_KEYS,
    Held,
    are_surely_messages,
    held_in,
    is_message,
    messages_in,
    require_understood,
)
from gradewell._data.transcripts.message import Message, as_list, described, filled

_NO_REPLY = "the conversation has no assistant reply to a user message"
_SPEAKERS = {"query": "user", "question": "user", "response": "assistant", "answer": "assistant"}
_SPEAKER_KEYS = {"role", "speaker", "sender", "author", "from"}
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
    before_reply: Transcript | None = field(default=None, compare=False)  # in a conversation

    def text(self, name: str) -> str:
        """One of its values, as a judge should read it."""
        value = self.values.get(name)
        if name == "query":
            return query_text(value)
        if name == "ground_truth":
            return _truth_text(value, self.values.get("response"))
        return context_text(value) if name == "context" else text_of(value, name)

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
        if self._given:
            return self._given
        asked = _transcript_of(self.values.get("query"), "query", "user")
        history = self.values.get("history")  # a trace's is a list of messages
        earlier = Held([each for each in as_list(history) if isinstance(each, dict)]).read()
        return Transcript([*Transcript.of(earlier).entries, *asked.entries])

    @property
    def done(self) -> Transcript:
        """The assistant's words and calls, with results. If it holds none, `tool_calls` count."""
        done = self._done or _transcript_of(self.values.get("response"), "response", "assistant")
        if done.calls:
            return done
        calls = self.values.get("tool_calls")
        if self._done is None and calls is None:
            _refuse_unknown_format(self.values.get("response"))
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
    text = query_text(value) if name == "query" else text_of(value)
    return Transcript([Said(role, text)] if text.strip() else [])


def _refuse_unknown_format(response: Any) -> None:
    """Steps in a format that we lack must not pass for an answer with no calls."""
    items = held_in(value := decoded(response)).items
    if items == [value] or transcript_in(value, "response") is not None:
        return
    for number, item in enumerate(map(filled, items), 1):
        if item.keys() & _SPEAKER_KEYS or item.keys() >= {"type", "source", "content"}:
            raise RowError(
                "input",
                f"response: message {number} is in no format that can be read ({described(item)}). "
                "Write it as an OpenAI chat message. If it is the answer itself, give tool_calls",
            )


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


class _Request(NamedTuple):
    """A run of the user's messages and the steps that follow, as places among the entries."""

    start: int
    first_step: int
    end: int


class Conversation:
    """A conversation in any format, read once. Only a value that is none raises."""

    def __init__(self, value: Any) -> None:
        if isinstance(value, str):  # a spreadsheet holds it as JSON in a cell
            value = json_in(value, "the conversation")
        self.written = value
        self.held = held_in(value)
        self.notes: Fields = value if isinstance(value, dict) else {}  # all beside the messages
        self.messages = self.held.read()
        is_list = isinstance(value, list) or self.held.key == "messages"
        listed = [each for each in self.messages if each.at >= 0]
        if not (is_list or (self.held.key and listed)):
            raise RowError("input", _SHAPE)
        if listed and not _have_speakers(listed):
            found = described(listed[0].written)
            raise RowError("input", f"{_SHAPE}, but message 1 is in another form ({found})")

    @classmethod
    def understood(cls, value: Any) -> "Conversation":
        """For scoring: a message or a part that cannot be read raises too."""
        conversation = cls(value)
        require_understood(conversation.messages, "conversation")
        return conversation

    @cached_property
    def entries(self) -> list[Entry]:
        return Transcript.of(self.messages).entries

    @cached_property
    def requests(self) -> list[_Request]:
        runs = groupby(self.entries, lambda entry: said_by(entry, "user"))
        found, start = [], 0
        sizes = [(is_users, len(list(run))) for is_users, run in runs]
        for (is_users, size), (_, steps) in pairwise([*sizes, (False, 0)]):
            if is_users:
                found.append(_Request(start, start + size, start + size + steps))
            start += size
        return found

    @cached_property
    def replies(self) -> list[tuple[_Request, int, Said]]:
        """Each reply to the user, with its request and its place among the entries."""
        return [
            (request, place, step)
            for request in self.requests
            for place in range(request.first_step, request.end)
            if isinstance(step := self.entries[place], Said)
            and step.role == "assistant"
            and not self._is_preamble(place, request.end)
        ]

    @property
    def tool_definitions(self) -> Any:
        return first(self.notes, "tools", "toolConfig")  # the second is Bedrock's

    def asked(self, request: _Request) -> list[Said]:
        run = self.entries[request.start : request.first_step]
        return [each for each in run if isinstance(each, Said)]

    def chat(self, end: int | None = None) -> list[Fields]:
        """The messages, or the first so many, in OpenAI's chat format."""
        return [each for written in self._as_chat[:end] for each in written]

    @cached_property
    def _as_chat(self) -> list[list[Fields]]:
        return list(map(openai_chat.write, self.messages))

    def _is_preamble(self, place: int, end: int) -> bool:
        """Whether the words only lead to calls, as "Let me check" does, and the reply follows."""
        has_calls = False
        for after in range(place + 1, end):
            if isinstance(entry := self.entries[after], ToolCall):
                has_calls = True
            elif entry.role != "system":
                return has_calls and entry.role == "assistant"
        return False

    def turn(self, request: _Request, place: int, reply: Said) -> Turn:
        entries = self.entries
        since, done = entries[request.first_step : place], entries[request.first_step : request.end]
        return self._turn(entries[: request.start], self.asked(request), since, reply, done, place)

    def whole_turn(self, request: _Request, reply: Said, start: int, end: int) -> Turn:
        """The turn in which all of the assistant's entries from `start` to `end` are done."""
        entries = self.entries
        left = entries[start : request.start]
        before = entries[: min(start, request.start)]
        before += [entry for entry in left if not is_assistants(entry)]
        done = [*filter(is_assistants, left), *entries[max(start, request.first_step) : end]]
        since = entries[request.first_step : start]
        return self._turn(before, self.asked(request), since, reply, done, end)

    def agent_turn(self, request: _Request) -> Turn:
        given, done = (
            self.entries[: request.first_step],
            self.entries[request.first_step : request.end],
        )
        return Turn(
            {}, Transcript(given), Transcript(done), self.chat(self.asked(request)[-1].at + 1)
        )

    def _turn(
        self,
        earlier: list[Entry],
        asked: list[Said],
        since: list[Entry],
        reply: Said,
        done: list[Entry],
        place: int,
    ) -> Turn:
        """`since` are the steps after the user's words that are history to this reply."""
        own = [self.messages[at] for at in dict.fromkeys(said.at for said in (*asked, reply))]
        noted = [each.noted("context") or each.noted("retrieval_context") for each in own]
        values = {
            "query": text_of([said.text for said in asked]),
            "response": reply.text,
            "context": text_of([self.notes.get("context"), *noted]),
            "ground_truth": _truth_text(self.messages[reply.at].noted("ground_truth"), reply.text),
            "history": Transcript(earlier + since).text,
        }
        so_far = [
            {"role": "context", "content": self.notes.get("context")},
            *self.chat(reply.at + 1),
        ]
        given, before_reply = Transcript([*earlier, *asked]), Transcript(self.entries[:place])
        return Turn(values, given, Transcript(done), so_far, before_reply)


def _have_speakers(messages: list[Message]) -> bool:
    """Whether they are meant as a conversation, which a bare list of calls is not."""
    spoken = [each for each in messages if is_message(each) and not _is_bare_step(each)]
    return bool(spoken) and (all(map(is_message, messages)) or are_surely_messages(spoken))


def _is_bare_step(message: Message) -> bool:
    return not filled(message.written).keys() & {"content", *MESSAGE_KEYS - {"type"}, "data"}


def turns_of(conversation: Any) -> Turns:
    """A turn for each reply to the user. An opening greeting is only history."""
    return _reply_turns(Conversation.understood(conversation))


def _reply_turns(whole: Conversation) -> Turns:
    return Turns(len(whole.replies), lambda index: whole.turn(*whole.replies[index]))


def whole_turns_of(conversation: Any) -> Turns:
    """The same turns, cut so that every word and call of the assistant's is done in one of them.

    A greeting, or a call that no reply follows, goes with the next reply, or else with the last.
    """
    whole = Conversation.understood(conversation)
    replies = whole.replies
    if not replies and whole.requests and Transcript(whole.entries).calls:
        replies = [(whole.requests[-1], 0, Said("assistant", "", len(whole.messages) - 1))]
    cuts = [0, *(place + 1 for _, place, _ in replies[:-1]), len(whole.entries)]

    def turn(index: int) -> Turn:
        request, _, reply = replies[index]
        return whole.whole_turn(request, reply, cuts[index], cuts[index + 1])

    return Turns(len(replies), turn)


def agent_turns_of(conversation: Any, *, answered: bool) -> Turns:
    """A turn for each time that the user speaks, or only the `answered`. Broken messages raise."""
    whole = Conversation(conversation)
    whole.entries = Transcript.of(whole.messages, "conversation").entries
    requests = [each for each in whole.requests if each.first_step < each.end or not answered]
    return Turns(len(requests), lambda index: whole.agent_turn(requests[index]))


def last_turn(conversation: Any) -> Turn:
    """The turn of the user's last message. Its response is empty if nothing answers it yet."""
    whole = Conversation.understood(conversation)
    if whole.entries and not said_by(whole.entries[-1], "assistant"):
        whole.entries.append(Said("assistant", "", len(whole.messages)))
        whole.messages.append(Message("assistant", []))
    return _reply_turns(whole)[-1]


def user_turns(conversation: Any) -> list[str]:
    """What the user said, without the replies."""
    whole = Conversation(conversation)
    return [said.text for request in whole.requests for said in whole.asked(request)]


def messages_of(conversation: Any) -> list[Fields]:
    """A conversation's messages in OpenAI's chat format, with each role in lower case."""
    whole = Conversation(conversation)
    require_understood([each for each in whole.messages if not is_message(each)], "conversation")
    parts = (part for message in whole.messages for part in message.parts)
    for number, call in enumerate(part for part in parts if isinstance(part, ToolCall)):
        call.id = call.id or f"call_{number}"
    Transcript.of(whole.messages)  # which gives each result the id of its call
    messages: list[Fields] = []
    for message in whole.chat():
        calls = [each.get("tool_calls") for each in (*messages[-1:], message)]
        # Calls made side by side must share a message, which they do not in every format.
        if (
            messages
            and not message.get("content")
            and all(c and isinstance(c, list) for c in calls)
        ):
            messages[-1]["tool_calls"] = [call for each in calls for call in each or ()]
        else:
            messages.append(message)
    return messages


def noted_in(conversation: Any, key: str) -> Any:
    """A value that the conversation holds beside its messages."""
    return Conversation(conversation).notes.get(key)


def text_of(value: Any, name: str | None = None) -> str:
    """A value as a judge should read it: passages as paragraphs, messages as a transcript.

    With a `name` to blame, messages that are not understood raise.
    """
    if not isinstance(value, list | dict):
        return content_text(value)
    items = value if isinstance(value, list) else [value]
    messages = Held(items).read() if any(isinstance(item, dict) for item in items) else []
    if name and are_surely_messages(messages):
        require_understood(messages, name)
    if all(map(is_message, messages)) and any(
        not (each.is_doubtful or _is_bare_step(each)) for each in messages
    ):
        return Transcript.of(messages).text
    return content_text([text_of(item) for item in value] if isinstance(value, list) else value)


def query_text(value: Any) -> str:
    """Several texts are a user's turns, as in MT-Bench. Joined, they would be another question."""
    if are_user_turns(value):
        count = len(list_in(value) or ())
        raise RowError(
            "input",
            f"query is a list of {count} texts, which look like a user's turns. Map one of "
            "them, as in query=turns[0], or have them played, as the column turns",
        )
    return text_of(value, "query")


def are_user_turns(value: Any) -> bool:
    texts = list_in(value) or []
    return len(texts) > 1 and any(map(str.isalpha, "".join(texts)))  # numbers are a question's data


def message_columns(row: Fields) -> list[str]:
    """The columns that hold a conversation under another tool's name, or in an export."""
    exported = (f"inputs.{name}" for name in (*SPELLINGS["conversation"], *MESSAGE_COLUMNS))
    return [name for name in (*MESSAGE_COLUMNS, *exported) if _is_meant_as_messages(row.get(name))]


def _is_meant_as_messages(value: Any) -> bool:
    try:
        return messages_in(value, "") is not None
    except RowError:
        return True


def with_settings(conversation: Any, row: Fields) -> Any:
    """A list of messages with the `system` and `tools` that stand beside it in its row."""
    settings = {
        name: decoded(value) if "parts" in filled(decoded(value)) else value  # Gemini's, in a cell
        for name in INSTRUCTIONS
        if not is_blank(value := row.get(name))
    }
    tools = decoded(row.get("tools") or filled(decoded(row.get("toolConfig"))).get("tools"))
    has_tools = tools and isinstance(tools, list) and all(isinstance(t, dict) for t in tools)
    if not (settings or has_tools) or not isinstance(items := decoded(conversation), list):
        return conversation
    if any(each.role in ("system", "developer") for each in Held(items[:1]).read()):
        settings = {}
    return {"messages": items, **settings, **({"tools": tools} if has_tools else {})}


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
