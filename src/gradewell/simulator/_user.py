"""A model that writes the user's side."""

import os
import random
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from gradewell._core.chat import ChatReply
from gradewell._core.errors import InputError, RowError
from gradewell._core.values import Fields
from gradewell._data.conversation import text_of
from gradewell._models.model import Model
from gradewell._models.replies import read_json_object, without_thinking
from gradewell._prompts.prompty import load_prompty

T = TypeVar("T")

PromptPath = str | os.PathLike[str]

_PROMPTS = Path(__file__).with_name("prompts")


class Writer:
    """One prompt, ours or the user's, with the model that answers it."""

    def __init__(
        self,
        model: Model,
        name: str,
        path: PromptPath | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self._model = model
        self._prompt = load_prompty(path or _PROMPTS / f"{name}.prompty", allow_gaps=True)
        self._inputs = dict(options or {})
        # An option that is none of the prompt's inputs is a parameter, such as the temperature.
        others = [key for key in self._inputs if key not in self._prompt.inputs]
        self._parameters = {key: self._inputs.pop(key) for key in others}

    def require(self, *offered: str) -> None:
        """Refuse, before any call, a prompt that needs more than it will be given."""
        for name, declared in self._prompt.inputs.items():
            if declared.required and name not in (*offered, *self._inputs):
                raise InputError(
                    f'{self._prompt.template.origin} needs "{name}", but is given only '
                    f"{', '.join(offered)}. Put it in the prompty's options."
                )

    async def write(self, values: Fields, seed: str | None, read: Callable[[ChatReply], T]) -> T:
        request = self._prompt.request(values | self._inputs)
        if seed is not None:
            request.parameters["seed"] = random.Random(seed).randrange(2**31)
        request.parameters.update(self._parameters)
        return (await self._model.ask(request, read))[0]

    async def next_message(self, task: str, messages: list[Fields], seed: str | None) -> str:
        said = [{"role": each["role"], "content": each["content"]} for each in messages]
        values = {"task": task, "conversation_history": text_of(said)}
        return await self.write(values, seed, read_message)


def read_message(reply: ChatReply) -> str:
    """Plain text, or the `content` of the JSON object that prompts for the SDK ask for."""
    text = without_thinking(reply.text).strip()
    if text.startswith(("{", "```")) and '"content"' in text:
        text = text_of(read_json_object(text, required=["content"])["content"]).strip()
    if not text:
        raise RowError("unreadable", "The reply has no message for the user to send.")
    return text
