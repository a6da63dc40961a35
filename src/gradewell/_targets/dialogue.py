"""A conversation with the application, turn by turn: what it is given, and what it adds."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from itertools import count
from typing import Any
from uuid import uuid4

from msgspec import Struct, field

from gradewell._core.errors import RowError
from gradewell._core.values import Fields, as_text, is_blank
from gradewell._data.binding import Binding
from gradewell._data.conversation import text_of
from gradewell._data.input_names import HISTORIES, RETRIEVED, SPELLINGS, lists_ids, spellings_of
from gradewell._data.namespaces import TEXT_PLACES, TOOL_PLACES, names_read
from gradewell._data.paths import MISSING, look_up
from gradewell._data.recorded import reply_messages, steps_in
from gradewell._data.transcripts import Transcript, calls_in
from gradewell._data.transcripts.formats import Held, read_item, require_understood
from gradewell._data.transcripts.message import Omitted
from gradewell._data.transcripts.openai_chat import written_call
from gradewell._targets.base import EARLIER, Target


class Dialogue(Struct):
    """A conversation as far as it has got."""

    session_id: str = field(default_factory=lambda: str(uuid4()))
    messages: list[Fields] = []
    turns: int = 0  # that were answered

    async def play(
        self,
        opening: Sequence[Fields],
        user: Callable[[], Awaitable[str | None]],
        app: Callable[[], Awaitable[list[Fields]]],
        after_turn: Callable[[], Awaitable[object]],
    ) -> None:
        """The opening messages, and then the user's until it has none. An error names its turn."""
        for turn in count(self.turns + 1):
            try:
                said = opening[turn - 1] if turn <= len(opening) else {"content": await user()}
            except RowError as error:
                raise RowError("simulator", f"turn {turn}: {error}", error.raw) from None
            if said["content"] is None:
                return
            self.messages.append({"role": "user", **said})
            try:
                self.messages += await app()
            except RowError as error:
                raise RowError(error.kind, f"turn {turn}: {error.message}", error.raw) from None
            self.turns = turn
            await after_turn()


class TurnInputs:
    """What a target is given for a turn, by the names that it asks for."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._required = {*target.inputs, *names_read(target.inputs, "item")}
        self._takes_all = target.takes.form == "row" or "item" in target.inputs
        self._roles = {name: target.chat_inputs.get(name, name) for name in target.all_inputs}

    def takes(self, *roles: str) -> bool:
        return self._takes_all or not set(roles).isdisjoint(self._roles.values())

    @property
    def takes_history(self) -> bool:
        return self._target.reads_earlier or self.takes(*HISTORIES)

    def columns(self, outline: Mapping[str, Any]) -> Fields:
        """Those that a turn adds to the data's, for the target to be bound to."""
        offered = self.offered(Dialogue(messages=[{"role": "user", "content": ""}]))
        names = (n for n in offered if n in self._roles or n in ("history", "session_id"))
        return dict.fromkeys(n for n in names if outline.keys().isdisjoint(spellings_of(n)))

    def offered(self, dialogue: Dialogue) -> Fields:
        """The values for the user's last message. `history` ends before it; `messages`, with it."""
        context = dialogue.messages[-1].get("context")
        messages = dialogue.messages
        if not self.takes("context"):
            messages = list(map(with_document_inline, messages))
        values = {
            **dict.fromkeys(SPELLINGS["query"], messages[-1]["content"]),
            **dict.fromkeys(("history", "chat_history"), spoken(messages[:-1])),
            "messages": [{k: v for k, v in each.items() if k != "context"} for each in messages],
            "conversation": {"messages": list(messages)},
            "session_id": dialogue.session_id,
            **({"context": context} if context else {}),
        }
        return values | {name: values[role] for name, role in self._roles.items() if role in values}

    def of_turn(self, binding: Binding, row: Fields, offered: Fields) -> Fields:
        """The row's columns as they are bound, under the turn's own values."""
        if "context" in self._required and row.get("context") is None:
            row = row | {"context": ""}
        inputs = binding.inputs(row | offered, None)
        named = inputs["item"] if binding.form == "paths" else inputs
        named |= {name: offered[name] for name in self._roles if name in offered}
        return inputs | ({EARLIER: offered["history"]} if self._target.reads_earlier else {})


def with_document_inline(message: Fields) -> Fields:
    """For a target that may not look for a message's context."""
    if message.get("role") != "user" or not message.get("context"):
        return message
    return message | {"content": f"{message['content']}\n\n{text_of(message['context'])}"}


def spoken(messages: list[Fields]) -> list[Fields]:
    """The user's messages and the reply that ends each turn, without the tool steps between."""
    asking = [message.get("role") == "user" and _is_words(message) for message in messages]
    return [
        {"role": message["role"], "content": message["content"]}
        for message, is_users, user_is_next in zip(
            messages, asking, [*asking[1:], True], strict=False
        )
        if (is_users or user_is_next) and _is_words(message)
    ]


def _is_words(message: Fields) -> bool:
    entries = Transcript.of(Held([message]).read()).entries
    roles = [getattr(each, "role", None) for each in entries]
    return message.keys() >= {"role", "content"} and roles == [message["role"]]


def messages_added(output: Fields, turn: int, mapped: Mapping[str, str]) -> list[Fields]:
    """A turn's tool steps and reply. `mapped` has the paths of outputs that go by other names.

    Steps stay as the target wrote them, so that it can read them again in the next turn.
    """

    def found(name: str, *places: str) -> Any:
        values = (look_up(output, path) for path in (mapped.get(name), *places) if path)
        return next((each for each in values if each is not MISSING and each is not None), None)

    passages = (name for name in RETRIEVED if not lists_ids(name, output.get(name)))
    response, context = found("response", *TEXT_PLACES), found("context", "context", *passages)
    steps: list[Fields] = []
    if isinstance(listed := output.get("messages"), list):
        last = listed[-1] if listed and isinstance(listed[-1], dict) else {}
        if "content" in last and not read_item(last):  # a callback may leave the role out
            listed = [*listed[:-1], last | {"role": "assistant"}]
        steps, context = steps_in(listed), last.get("context") or context
    calls = found("tool_calls", *TOOL_PLACES)
    if not steps and (response is not None or calls):
        steps = reply_messages("" if response is None else response)
    messages = Held(steps).read()
    require_understood(messages, "the target's reply")
    if not (messages and messages[-1].role == "assistant"):
        raise RowError(
            "unreadable",
            'the target gave no reply. Return text, {"response": ...}, or {"messages": [...]} '
            "that ends with the assistant's",
        )
    *steps, reply = steps
    if isinstance(reply.get("content"), dict) and reply.get("role") == "assistant":
        reply = {key: reply[key] for key in ("role", "content", "tool_calls") if key in reply}
    elif all(isinstance(part, str | Omitted) for part in messages[-1].parts):
        reply = {"role": "assistant", "content": messages[-1].text}
    if not (is_blank(calls) or Transcript.of(messages).calls):
        steps += _tool_steps(calls, turn)
    return [*steps, reply | ({"context": context} if context else {})]


def _tool_steps(listed: Any, turn: int) -> list[Fields]:
    """Calls that a target lists beside its reply, and their results, as messages."""
    calls = calls_in(listed, "tool_calls")
    for number, call in enumerate(calls, 1):
        call.id = call.id or f"call_{turn}_{number}"
    results = [
        {"role": "tool", "tool_call_id": call.id, "content": as_text(call.result.value)}
        for call in calls
        if call.result
    ]
    made = {"role": "assistant", "content": None, "tool_calls": list(map(written_call, calls))}
    return [made, *results] if calls else []
