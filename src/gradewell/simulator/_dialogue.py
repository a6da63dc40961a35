"""Playing conversations between a user and the application, side by side."""

import asyncio
import json
import os
import random
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from gradewell._core.chat import ChatReply
from gradewell._core.errors import InputError, RowError, RunStoppedError, require_positive, warn
from gradewell._core.loops import callers_loop, engine_loop, gather_all, run_on
from gradewell._core.values import Fields
from gradewell._data.conversation import text_of, turns_of
from gradewell._models.model import Model
from gradewell._models.replies import read_json_object, without_thinking
from gradewell._prompts.prompty import load_prompty
from gradewell.simulator._application import Application, spoken
from gradewell.simulator._generation import PROMPTS

T = TypeVar("T")

PromptPath = str | os.PathLike[str]


_ON_EVERY_LINE = ("id", "category", "canary", "attack_kind")

_SCHEMA = "http://azureml/sdk-2-0/ChatConversation.json"  # a name, never fetched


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
        self._prompt = load_prompty(path or PROMPTS / f"{name}.prompty", allow_gaps=True)
        self._inputs = dict(options or {})
        # An option that is none of the prompt's inputs is a parameter, such as the temperature.
        others = [key for key in self._inputs if key not in self._prompt.inputs]
        self._parameters = {key: self._inputs.pop(key) for key in others}

    def require(self, *offered: str) -> None:
        given = (*offered, *self._inputs)
        self._prompt.refuse_other_inputs(given, "Put it in the prompty's options.")

    async def write(self, values: Fields, seed: str | None, read: Callable[[ChatReply], T]) -> T:
        request = self._prompt.request(values | self._inputs)
        if seed is not None:
            request.parameters["seed"] = random.Random(seed).randrange(2**31)
        request.parameters.update(self._parameters)
        return (await self._model.ask(request, read))[0]

    async def next_message(self, task: str, messages: list[Fields], seed: str | None) -> str:
        said = [{"role": each["role"], "content": each["content"]} for each in spoken(messages)]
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


class Conversation(dict[str, Any]):
    """A simulator's result, which is a row for evaluate() as it is."""

    def to_json(self) -> str:
        return json.dumps(self)

    def to_eval_qr_json_lines(self) -> str:
        """A line with `query`, `response` and any `context` for each turn that was answered."""
        labels = {key: self[key] for key in _ON_EVERY_LINE if key in self}
        lines = []
        with suppress(RowError):  # it failed before the first reply
            for turn in turns_of(dict(self)):
                keys = ["query", "response", *(["context"] if turn.values["context"] else [])]
                lines.append({key: turn.values[key] for key in keys} | labels)
        return "".join(json.dumps(line) + "\n" for line in lines)


class Conversations(list[Conversation]):
    def to_json_lines(self) -> str:
        return "".join(json.dumps(conversation) + "\n" for conversation in self)

    def to_eval_qr_json_lines(self) -> str:
        return "".join(Conversation(each).to_eval_qr_json_lines() for each in self)


@dataclass(frozen=True)
class Script:
    """What is settled before a conversation begins."""

    fields: Fields  # of its result
    opening: list[Fields] = field(default_factory=list)  # the user's first messages
    task: str = ""  # what the user is after, once those are used up


@dataclass(frozen=True, kw_only=True)
class Stage:
    """The application, the simulated user, and the limits on their conversations."""

    app: Application
    turns: int
    concurrency: int
    delay: float
    retries: int = 0
    retry_sleep: float = 0
    seed: int | None = None
    user: Writer | None = None
    translator: Writer | None = None

    def __post_init__(self) -> None:
        require_positive("max_conversation_turns", self.turns or 0, whole=True)
        require_positive("The number of concurrent tasks", self.concurrency or 0, whole=True)
        for value in (self.delay, self.retries, self.retry_sleep):
            if not isinstance(value, int | float) or not value >= 0:
                raise InputError(f"Delays and retry limits must be 0 or more, not {value!r}.")

    async def play(self, scripts: list[Script]) -> Conversations:
        """Play the conversations. One that fails is kept as far as it got, with its `error`."""
        played = Conversations(await on_engine(self._play_all(scripts)))
        if errors := [each["error"] for each in played if "error" in each]:
            if all(len(each["messages"]) < 2 for each in played):
                raise RunStoppedError(f"No conversation got a reply. The first cause: {errors[0]}")
            warn(
                f"{len(errors):,} of {len(played):,} conversations ended early, and have an "
                f'"error". The first cause: {errors[0]}'
            )
        return played

    async def _play_all(self, scripts: list[Script]) -> list[Conversation]:
        slots = asyncio.Semaphore(self.concurrency)
        return await gather_all([self._play(script, slots) for script in scripts])

    async def _play(self, script: Script, slots: asyncio.Semaphore) -> Conversation:
        messages: list[Fields] = []
        result = Conversation(script.fields, messages=messages, finish_reason=["stop"])
        result["$schema"] = _SCHEMA
        state = None
        try:
            async with slots:
                for turn in range(max(self.turns, len(script.opening))):
                    messages.append(await self._users_message(script, messages, turn))
                    steps, state = await self._reply(script, messages, state)
                    messages += steps
                    await asyncio.sleep(self.delay)
        except (RowError, RunStoppedError) as error:
            result.update(finish_reason=["error"], error=str(error))
        return result

    async def _users_message(self, script: Script, messages: list[Fields], turn: int) -> Fields:
        seed = None if self.seed is None else f"{self.seed} {script.fields['id']} {turn}"
        if self.user and turn >= len(script.opening):
            content = await self.user.next_message(script.task, messages, seed)
            return {"role": "user", "content": content}
        message = {**script.opening[turn], "role": "user"}
        if self.translator:
            values = {"text": message["content"]}
            message["content"] = await self.translator.write(values, seed, read_message)
        return message

    async def _reply(
        self, script: Script, messages: list[Fields], state: Any
    ) -> tuple[list[Fields], Any]:
        labels = script.fields.get("template_parameters", {})
        for _ in range(int(self.retries)):
            try:
                return await self.app.reply(messages, labels, state)
            except RowError as error:
                if error.kind != "exception":  # a Target has retried already
                    raise
                await asyncio.sleep(self.retry_sleep)
        return await self.app.reply(messages, labels, state)


async def on_engine(work: Coroutine[Any, Any, T]) -> T:
    """Models are called on the engine's loop, while the user's coroutines stay on this one."""
    token = callers_loop.set(asyncio.get_running_loop())
    try:
        return await run_on(engine_loop(), work)
    finally:
        callers_loop.reset(token)
