"""Talking to the target, be it the SDK's callback, a function of the query, or a Target."""

import inspect
from typing import Any

from gradewell._core.errors import InputError
from gradewell._core.step import Step
from gradewell._core.user_code.calling import Parameters
from gradewell._core.values import Fields, to_json_value
from gradewell._data.binding import Binder
from gradewell._data.input_names import HISTORIES, SPELLINGS
from gradewell._data.namespaces import BARE_OUTPUT
from gradewell._models.streams.generators import call_streaming
from gradewell._targets.catalog import as_target
from gradewell._targets.dialogue import Dialogue, TurnInputs, messages_added, with_document_inline

_OFFERED = (*SPELLINGS["query"], *HISTORIES, "context", "session_id")
_FOR_CALLBACKS = ("stream", "session_state", "context")


class Application:
    def __init__(self, target: Any, *, callback_reads_context: bool = False) -> None:
        """Where a target may not look for a message's context, it is added to the message."""
        self._callback_reads_context = callback_reads_context
        self._given = target
        self._callback_key = None if isinstance(target, Step) else _callback_key(target)
        if self._callback_key:
            self._parameters = Parameters(target)
            return
        self._target = as_target(target)
        self._inputs = TurnInputs(self._target)
        outline: Fields = {"query": None, "context": None}
        outline |= self._inputs.columns(outline)
        binder = Binder("A simulation", outline, False, lambda *_: "a target of the query.")
        self._binding = binder.bind_target(self._target, {}, {})

    async def reply(self, dialogue: Dialogue, labels: Fields, session: Fields) -> list[Fields]:
        """The assistant's tool steps and reply. A callback's state is kept in `session`."""
        if self._callback_key:
            output = await self._call_back(self._callback_key, dialogue.messages, labels, session)
        else:
            inputs = self._inputs.of_turn(self._binding, {}, self._inputs.offered(dialogue))
            output = (await self._target.perform(inputs)).output or {}
        return messages_added(output, dialogue.turns + 1, {})

    async def _call_back(
        self, key: str, messages: list[Fields], labels: Fields, session: Fields
    ) -> Fields:
        if not self._callback_reads_context:
            messages = list(map(with_document_inline, messages))
        offered = {
            key: {"messages": messages, "template_parameters": labels},
            "stream": False,
            "session_state": session.get("state"),
            "context": messages[-1].get("context"),
        }
        parameters = self._parameters
        names = offered if parameters.takes_others else (*parameters.required, *parameters.optional)
        inputs = {name: offered[name] for name in names if name in offered}
        returned = await call_streaming(parameters.bind(self._given, inputs))
        if not isinstance(returned, dict):
            return {BARE_OUTPUT: to_json_value(returned)}
        session["state"] = returned.get("session_state", session.get("state"))
        return dict(to_json_value(returned))


def _callback_key(target: Any) -> str | None:
    """The parameter by which a function takes the messages, if it is the SDK's callback."""
    if inspect.isclass(target) or not callable(target):
        raise InputError(f"The target must be a function or a Target, but it is {target!r}.")
    parameters = Parameters(target)
    names = (*parameters.required, *parameters.optional)
    key = None
    if not {"query", "question"} & set(names):
        if "messages" in names or (not names and parameters.takes_others):
            key = "messages"
        elif "session_state" in names or parameters.takes_others:
            key = names[0]
    known = (key, *_FOR_CALLBACKS) if key else _OFFERED
    if not (names or key) or set(parameters.required) - set(known):
        raise InputError(
            f"A simulator cannot call a target that takes ({', '.join(names)}). Give one that "
            "takes (query), (query, context) or (messages, stream, session_state, context)."
        )
    return key
