"""A model that plays the user of the application."""

import os
import random
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from gradewell._core.chat import ChatReply, json_schema_format
from gradewell._core.errors import InputError, RowError, require_positive
from gradewell._core.spec import SIMULATOR, StepSpec
from gradewell._core.values import Fields, digest
from gradewell._data.conversation import text_of
from gradewell._models.connection import Connection
from gradewell._models.model import Model
from gradewell._models.replies import read_json_object, without_thinking
from gradewell._prompts.prompty import load_prompty

T = TypeVar("T")

PromptPath = str | os.PathLike[str]

USER_PROMPT = Path(__file__).parent / "prompts" / "user.prompty"
DEFAULT_TURNS = 8
_MOST_TURNS = 200

_TEXT = {"type": "string"}
_FIRST_MOVE = {"content": _TEXT}
_LATER_MOVE = {"received": _TEXT, "missing": _TEXT, "task_done": {"type": "boolean"}} | _FIRST_MOVE


class Writer:
    """One prompt, ours or the user's, with the model that answers it."""

    def __init__(
        self, model: Model, path: PromptPath, options: Mapping[str, Any] | None = None
    ) -> None:
        self._model = model
        self._prompt = load_prompty(path, allow_gaps=True)
        self._inputs = dict(options or {})
        # An option that is none of the prompt's inputs is a parameter, such as the temperature.
        others = [key for key in self._inputs if key not in self._prompt.inputs]
        self._parameters = {key: self._inputs.pop(key) for key in others}

    def require(self, *offered: str) -> None:
        given = (*offered, *self._inputs)
        self._prompt.refuse_other_inputs(given, "Put it in the prompty's options.")

    async def write(
        self, values: Fields, seed: str | None, read: Callable[[ChatReply], T], **parameters: Any
    ) -> T:
        request = self._prompt.request(values | self._inputs)
        if seed is not None:
            request.parameters["seed"] = random.Random(seed).randrange(2**31)
        request.parameters.update(parameters | self._parameters)
        return (await self._model.ask(request, read))[0]

    async def next_message(self, task: str, heard: list[Fields], seed: str | None) -> str:
        values = {"task": task, "conversation_history": text_of(heard)}
        return await self.write(values, seed, read_message)


class SimulatedUser:
    """The user of a run's conversations, who pursues a row's task until it is done."""

    def __init__(self, connection: Connection, max_turns: int | None) -> None:
        require_positive("max_turns", max_turns, whole=True)
        self.max_turns = max_turns or DEFAULT_TURNS
        if self.max_turns > _MOST_TURNS:
            raise InputError(f"max_turns may be at most {_MOST_TURNS}.")
        self.connection = connection
        self._writer = Writer(Model(connection), USER_PROMPT)

    @property
    def spec(self) -> StepSpec:
        limit, prompt = {"max_turns": self.max_turns}, digest(USER_PROMPT.read_text("utf-8"))[:16]
        config = {"model": self.connection.identity, "rubric": prompt, **limit}
        stored = self.connection.definition()
        definition = {"model": stored, **limit} if stored else None
        return StepSpec(SIMULATOR, digest(config)[:16], config, "", definition)

    async def next_message(self, task: str, persona: str, heard: list[Fields]) -> str | None:
        """None once the task is done."""
        values = {"task": task, "persona": persona, "conversation_history": text_of(heard)}
        return await self._writer.write(
            values | {"may_stop": True},
            None,
            _read_move if heard else read_message,
            response_format=json_schema_format("user", _LATER_MOVE if heard else _FIRST_MOVE),
        )


def read_message(reply: ChatReply) -> str:
    """Plain text, or the `content` of a JSON object."""
    text = without_thinking(reply.text).strip()
    if text.startswith(("{", "```")) and ('"content"' in text or '"task_done"' in text):
        text = text_of(read_json_object(text, required=["content"])["content"]).strip()
    if not text:
        raise RowError("unreadable", "The reply has no message for the user to send.")
    return text


def _read_move(reply: ChatReply) -> str | None:
    text = without_thinking(reply.text)
    if '"task_done"' not in text:
        return read_message(reply)
    move = read_json_object(text, required=["task_done"])
    if str(move["task_done"]).lower() == "true":
        return None
    if message := text_of(move.get("content")).strip():
        return message
    raise RowError("unreadable", 'The task is not done, but "content" has no message to send.')
