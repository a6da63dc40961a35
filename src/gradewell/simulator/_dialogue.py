"""Playing conversations between a user and the application, side by side."""

import asyncio
from collections.abc import Coroutine
from dataclasses import dataclass, field
from typing import Any, TypeVar

from gradewell._core.errors import InputError, RowError, RunStoppedError, require_positive, warn
from gradewell._core.loops import callers_loop, engine_loop, gather_all, run_on
from gradewell._core.values import Fields
from gradewell.simulator._application import Application
from gradewell.simulator._results import Conversation, Conversations
from gradewell.simulator._user import Writer, read_message

T = TypeVar("T")

_SCHEMA = "http://azureml/sdk-2-0/ChatConversation.json"  # a name, never fetched


@dataclass(frozen=True)
class Script:
    """What is settled before a conversation begins."""

    fields: Fields  # of its result
    opening: list[Fields] = field(default_factory=list)  # the user's first messages
    task: str = ""  # what the user is after, once those are used up


@dataclass(frozen=True, kw_only=True)
class Stage:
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
        """One that fails is kept as far as it got, with its `error`."""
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
                    reply, state = await self._reply(script, messages, state)
                    messages.append(reply)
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
    ) -> tuple[Fields, Any]:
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
