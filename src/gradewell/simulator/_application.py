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

    async def reply(self, messages: list[Fields], labels: Fields, state: Any) -> tuple[Fields, Any]:
        """The assistant's next message, and the session's state for the next call."""
        messages = copy.deepcopy(messages)
        if not (self._callback_reads_context if self._callback_key else "context" in self._names):
            messages = [_with_document_inline(message) for message in messages]
        returned = await self._call(messages, labels, state)
        if isinstance(returned, dict):
            state = returned.get("session_state", state)
        return _message_in(to_json_value(returned)), state

    async def _call(self, messages: list[Fields], labels: Fields, state: Any) -> Any:
        query, context = messages[-1]["content"], messages[-1].get("context")
        row = {"query": query, "context": context or "", "conversation": {"messages": messages}}
        if self._is_step:
            by_name = self._target.takes.form != "paths"
            if len(messages) > 1 and "conversation" in self._names and by_name:
                row["query"] = ""  # or a model would be asked it without the history
            return (await self._target.perform(self._binding.inputs(row, None))).output
        offered = row | {"question": query, "chat_history": messages[:-1]}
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
    if message["role"] != "user" or not message.get("context"):
        return message
    return message | {"content": f"{message['content']}\n\n{text_of(message['context'])}"}


def _message_in(returned: Any) -> Fields:
    fields = returned if isinstance(returned, dict) else {BARE_OUTPUT: returned}
    context = fields.get("context")
    if isinstance(messages := fields.get("messages"), list):
        last = messages[-1] if messages and isinstance(messages[-1], dict) else {"role": None}
        content = last.get("content") if last.get("role", "assistant") == "assistant" else None
        context = last.get("context")
    else:
        keys = (*spellings_of("response"), BARE_OUTPUT)
        content = next((fields[key] for key in keys if key in fields), None)
    if content is None:
        raise RowError(
            "unreadable",
            'the target gave no reply. Return text, {"response": ...}, or {"messages": [...]} '
            "that ends with the assistant's",
        )
    return {"role": "assistant", "content": content} | ({"context": context} if context else {})
