"""Talking to the target, be it the SDK's callback, a function of the query, or a Target."""

import copy
import inspect
from collections.abc import Callable
from typing import Any

from gradewell._core.errors import InputError, RowError
from gradewell._core.step import Step
from gradewell._core.user_code.calling import Parameters
from gradewell._core.values import Fields, to_json_value
from gradewell._data.binding import Binder
from gradewell._data.conversation import text_of
from gradewell._data.input_names import spellings_of
from gradewell._data.namespaces import BARE_OUTPUT
from gradewell._data.recorded import reply_messages, steps_in
from gradewell._data.transcripts import Transcript
from gradewell._data.transcripts.formats import Held, read_item, require_understood
from gradewell._data.transcripts.message import Omitted
from gradewell._flows.loaded import LoadedFlow
from gradewell._models.streams.generators import call_streaming

_OFFERED = ("query", "question", "context", "conversation", "chat_history")


class Application:
    def __init__(self, target: Any, *, callback_reads_context: bool = False) -> None:
        """Where a target may not look for a message's context, it is added to the message."""
        self._callback_reads_context = callback_reads_context
        self._target = target
        self._callback_key = None  # the parameter by which a callback takes the messages
        self._is_step = isinstance(target, Step) and not isinstance(target, LoadedFlow)
        if self._is_step:
            self._names = (*target.inputs, *target.optional_inputs)
            outline = dict.fromkeys(("query", "context", "conversation"))
            binder = Binder("A simulation", outline, False, lambda *_: "a target of the query.")
            self._binding = binder.bind_target(target, {}, {})
            return
        if inspect.isclass(target) or not callable(target):
            raise InputError(f"The target must be a function or a Target, but it is {target!r}.")
        self._parameters = parameters = Parameters(target)
        self._names = names = (*parameters.required, *parameters.optional)
        if not {"query", "question"} & set(names):
            if "messages" in names or (not names and parameters.takes_others):
                self._callback_key = "messages"
            elif "session_state" in names or parameters.takes_others:
                self._callback_key = names[0]
        known = (self._callback_key, "stream", "session_state", "context")
        known_names = known if self._callback_key else _OFFERED
        if (not names and not self._callback_key) or set(parameters.required) - set(known_names):
            raise InputError(
                f"A simulator cannot call a target that takes ({', '.join(names)}). Give one that "
                "takes (query), (query, context) or (messages, stream, session_state, context)."
            )

    async def reply(
        self, messages: list[Fields], labels: Fields, state: Any
    ) -> tuple[list[Fields], Any]:
        """The assistant's tool steps and reply, and the session's state for the next call."""
        messages = copy.deepcopy(messages)
        if not (self._callback_reads_context if self._callback_key else "context" in self._names):
            messages = [_with_document_inline(message) for message in messages]
        returned = await self._call(messages, labels, state)
        if isinstance(returned, dict):
            state = returned.get("session_state", state)
        return _messages_in(to_json_value(returned)), state

    async def _call(self, messages: list[Fields], labels: Fields, state: Any) -> Any:
        query, context = messages[-1]["content"], messages[-1].get("context")
        row = {"query": query, "context": context or "", "conversation": {"messages": messages}}
        if self._is_step:
            by_name = self._target.takes.form != "paths"
            if len(messages) > 1 and "conversation" in self._names and by_name:
                row["query"] = ""  # or a model would be asked it without the history
            return (await self._target.perform(self._binding.inputs(row, None))).output
        offered = row | {"question": query, "chat_history": spoken(messages[:-1])}
        if self._callback_key:
            request = {"messages": messages, "template_parameters": labels}
            offered = {"stream": False, "session_state": state, "context": context}
            offered[self._callback_key] = request
        elif not context and "context" not in self._parameters.required:
            del offered["context"]  # its default stands
        takes_all = self._callback_key and self._parameters.takes_others
        inputs = {key: value for key, value in offered.items() if takes_all or key in self._names}
        call: Callable[[], Any] = self._parameters.bind(self._target, inputs)
        return await call_streaming(call)


def _with_document_inline(message: Fields) -> Fields:
    if message.get("role") != "user" or not message.get("context"):
        return message
    return message | {"content": f"{message['content']}\n\n{text_of(message['context'])}"}


def spoken(messages: list[Fields]) -> list[Fields]:
    """The user's messages and the reply that ends each turn, without the tool steps between."""
    asking = [message.get("role") == "user" and _is_words(message) for message in messages]
    return [
        message
        for message, is_users, user_is_next in zip(
            messages, asking, [*asking[1:], True], strict=False
        )
        if (is_users or user_is_next) and _is_words(message)
    ]


def _is_words(message: Fields) -> bool:
    entries = Transcript.of(Held([message]).read()).entries
    return "content" in message and [getattr(each, "role", None) for each in entries] == [
        message.get("role")
    ]


def _messages_in(returned: Any) -> list[Fields]:
    """Tool steps stay as the target wrote them, so that it can read them again in the next turn."""
    fields = returned if isinstance(returned, dict) else {BARE_OUTPUT: returned}
    if isinstance(listed := fields.get("messages"), list):
        last = listed[-1] if listed and isinstance(listed[-1], dict) else {}
        if "content" in last and not read_item(last):  # a callback may leave the role out
            listed = [*listed[:-1], last | {"role": "assistant"}]
        steps = steps_in(listed)
        context = last.get("context")
    else:
        keys = (*spellings_of("response"), BARE_OUTPUT)
        response = next((fields[key] for key in keys if key in fields), None)
        steps = [] if response is None else reply_messages(response)
        context = fields.get("context")
    messages = Held(steps).read()
    require_understood(messages, "the target's reply")
    if not (messages and messages[-1].parts and messages[-1].role == "assistant"):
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
    return [*steps, reply | ({"context": context} if context else {})]
