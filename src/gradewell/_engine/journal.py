"""A run's traffic with the store, in batches and off the engine's loop."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import msgspec
from msgspec import structs

from gradewell._core.batching import Batcher
from gradewell._core.chat import ChatReply
from gradewell._core.scores import Usage
from gradewell._core.values import compact_json
from gradewell._store import Store
from gradewell._store.caches import StoredReply
from gradewell._store.results import StepResult
from gradewell._store.runs import Owner, Run

_Entry = Sequence[StepResult] | StoredReply

_decode_reply = msgspec.json.Decoder(ChatReply).decode


class Journal:
    def __init__(
        self,
        store: Store,
        run: Run,
        owner: Owner,
        on_failure: Callable[[Exception], None],
        warnings: Sequence[str],
    ) -> None:
        """`warnings` may grow. They and the count of rows are stored with the results."""
        self._warnings, self._warnings_kept = warnings, len(run.spec.warnings)
        self._done = 0
        self._lacking: dict[tuple[int, int], set[str]] = {}  # steps, by position and repeat
        self.usage = dict(run.usage)  # by step, over all attempts at the run
        self._on_failure = on_failure
        self._store = store
        self._run = run
        self._owner = owner
        self._writer = Batcher(self._write, max_size=2048)
        self._reader = Batcher(self._read, max_size=500)

    async def open(self) -> None:
        self._done = await asyncio.to_thread(self._store.results.recount, self._run, self._owner)

    def expect(self, position: int, repeat: int, steps: set[str]) -> None:
        """The row is done once these are saved. One that is only retried lacks none."""
        if steps:
            self._lacking[position, repeat] = steps

    def save(self, results: Sequence[StepResult]) -> asyncio.Future[None]:
        return self._writer.submit(results, sum(len(each.outcome) for each in results))

    def account(self, step: str, usage: Usage) -> None:
        self.usage.setdefault(step, Usage()).add(usage)

    def get(self, key: str) -> asyncio.Future[ChatReply | None]:
        return self._reader.submit(key)

    def put(self, key: str, reply: ChatReply) -> asyncio.Future[None]:
        return self._put(key, reply, None if self._run.spec.limits.cache else self._run.key)

    def keep(self, key: str, text: str) -> asyncio.Future[None]:
        """A step's unfinished work, for this run alone. `get` finds it as a reply's text."""
        return self._put(key, ChatReply(text), self._run.key)

    def _put(self, key: str, reply: ChatReply, only_for: int | None) -> asyncio.Future[None]:
        stored = StoredReply(key, only_for, compact_json(reply))
        written = self._writer.submit(stored, len(stored.reply))
        written.add_done_callback(lambda future: future.cancelled() or future.exception())
        return written  # nobody need await it: `on_failure` hears of a failure

    async def close(self) -> None:
        await self._reader.abandon()
        await self._writer.drain()

    async def _read(self, keys: list[str]) -> list[ChatReply | None]:
        found = await asyncio.to_thread(self._store.replies.find, keys)
        return [_decode_reply(found[key]) if key in found else None for key in keys]

    async def _write(self, entries: list[_Entry]) -> list[None]:
        replies = [entry for entry in entries if isinstance(entry, StoredReply)]
        results = [r for entry in entries if not isinstance(entry, StoredReply) for r in entry]
        done_before = self._done
        save = partial(self._store.results.save, **self._changes(results))
        try:
            await asyncio.to_thread(
                save, self._run, self._owner, results, replies, compact_json(self.usage)
            )
        except Exception as error:
            self._done = done_before  # a later batch may yet be stored
            self._on_failure(error)
            raise
        return [None] * len(entries)

    def _changes(self, results: Sequence[StepResult]) -> dict[str, Any]:
        """So that a run which is canceled or killed has the right count, and its warnings."""
        for position, repeat, step, _ in results:
            if steps := self._lacking.get((position, repeat)):
                steps.discard(step)
                if not steps:
                    del self._lacking[position, repeat]
                    self._done += 1
        changes: dict[str, Any] = {"rows_done": self._done}
        if len(warnings := list(self._warnings)) > self._warnings_kept:
            self._warnings_kept = len(warnings)
            changes["spec"] = compact_json(structs.replace(self._run.spec, warnings=warnings))
        return changes
