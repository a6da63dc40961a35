"""Playing conversations between a user and the application, side by side."""

import asyncio
import json
from collections.abc import Coroutine
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from gradewell._core.errors import InputError, RowError, RunStoppedError, require_positive, warn
from gradewell._core.loops import callers_loop, engine_loop, gather_all, run_on
from gradewell._core.values import Fields
from gradewell._data.conversation import turns_of
from gradewell._targets.dialogue import Dialogue, spoken
from gradewell._targets.simulated_user import Writer, read_message
from gradewell.simulator._application import Application

T = TypeVar("T")

_ON_EVERY_LINE = ("id", "category", "canary", "attack_kind")

_SCHEMA = "http://azureml/sdk-2-0/ChatConversation.json"  # a name, never fetched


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
        dialogue = Dialogue()
        session: Fields = {}
        result = Conversation(script.fields, messages=dialogue.messages, finish_reason=["stop"])
        result["$schema"] = _SCHEMA

        async def user() -> str | None:
            if not self.user or dialogue.turns >= self.turns:
                return None
            seed = self._seed(script, dialogue.turns)
            return await self.user.next_message(script.task, spoken(dialogue.messages), seed)

        try:
            async with slots:
                await dialogue.play(
                    [await self._translated(script, turn) for turn in range(len(script.opening))],
                    user,
                    lambda: self._reply(script, dialogue, session),
                    lambda: asyncio.sleep(self.delay),
                )
        except (RowError, RunStoppedError) as error:
            result.update(finish_reason=["error"], error=str(error))
        return result

    def _seed(self, script: Script, turn: int) -> str | None:
        return None if self.seed is None else f"{self.seed} {script.fields['id']} {turn}"

    async def _translated(self, script: Script, turn: int) -> Fields:
        message = script.opening[turn]
        if not self.translator:
            return message
        values, seed = {"text": message["content"]}, self._seed(script, turn)
        return message | {"content": await self.translator.write(values, seed, read_message)}

    async def _reply(self, script: Script, dialogue: Dialogue, session: Fields) -> list[Fields]:
        labels = script.fields.get("template_parameters", {})
        for _ in range(int(self.retries)):
            try:
                return await self.app.reply(dialogue, labels, session)
            except RowError as error:
                if error.kind != "exception":  # a Target has retried already
                    raise
                await asyncio.sleep(self.retry_sleep)
        return await self.app.reply(dialogue, labels, session)


async def on_engine(work: Coroutine[Any, Any, T]) -> T:
    """Models are called on the engine's loop, while the user's coroutines stay on this one."""
    token = callers_loop.set(asyncio.get_running_loop())
    try:
        return await run_on(engine_loop(), work)
    finally:
        callers_loop.reset(token)
