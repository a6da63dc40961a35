"""A dry run: the requests that a plan would send, found by scoring with no model behind it."""

import asyncio
import contextlib
import re
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count

from gradewell._core.chat import ChatMessage, ChatRequest
from gradewell._core.errors import RowError
from gradewell._core.loops import run_blocking
from gradewell._core.scores import Outcome, Usage
from gradewell._core.secrets import hidden
from gradewell._core.spec import SIMULATOR, TARGET
from gradewell._core.step import Step
from gradewell._core.values import Fields, as_text
from gradewell._data.binding import Binding
from gradewell._engine.plan import Bound, Plan
from gradewell._models.cache import cache_key, sample_key
from gradewell._models.connection import Connection
from gradewell._models.limits.tokens import estimate_prompt_tokens, estimate_tokens, output_cap
from gradewell._models.scope import CallScope, call_scope
from gradewell._store import Store

_TYPICAL_REPLY_TOKENS = 100
_KEYS_PER_LOOKUP = 500
_OF_A_TURN = ("response", "context")
_NOT_YET_WRITTEN = re.compile(r"\(the (target|user)'s [^()]{1,200} for row \d+(?:, turn \d+)?\)")

_Request = tuple[str, str, Connection, ChatRequest]  # first its step, and its key in the cache


@dataclass
class StepForecast:
    name: str
    runs_user_code: bool  # which a dry run does not call, so its own model calls are unknown
    usage: Usage = field(default_factory=Usage)


@dataclass
class Forecast:
    rows: int
    steps: list[StepForecast] = field(default_factory=list)
    example_step: str | None = None
    example: list[ChatMessage] | None = None
    is_at_most: bool = False  # a simulated user may stop before its last turn


def dry_run(plan: Plan, store: Store | None) -> Forecast:
    """What a plan would spend, given the replies that the store has cached."""
    return run_blocking(_forecast(plan, store))


async def _forecast(plan: Plan, store: Store | None) -> Forecast:
    forecast = Forecast(plan.spec.size, is_at_most=plan.spec.simulator is not None)
    steps = {b.name: StepForecast(b.name or "target", b.step.runs_user_code) for b in plan.steps}
    if plan.spec.simulator:
        steps[SIMULATOR] = StepForecast(SIMULATOR, runs_user_code=False)
    forecast.steps = list(steps.values())
    counted: set[int] = set()  # hashes of keys, which are smaller than the keys
    reply_tokens: dict[str, int] = {}  # by step
    for bound in plan.steps:
        async for batch in _requests(plan, bound):
            uses_cache = plan.spec.limits.cache
            keys = [key for name, key, _, _ in batch if uses_cache and name != TARGET]
            found = await asyncio.to_thread(store.replies.find, keys) if store and keys else {}
            for name, key, connection, request in batch:
                step = steps[name]
                if forecast.example is None:
                    forecast.example_step, forecast.example = step.name, hidden(request.messages)
                if uses_cache and name != TARGET:
                    if key in found or hash(key) in counted:
                        step.usage.cached_calls += 1
                        continue
                    counted.add(hash(key))  # an identical row shares the call
                reply_tokens[name] = min(_TYPICAL_REPLY_TOKENS, output_cap(request))
                tokens = _prompt_tokens(request, reply_tokens), reply_tokens[name]
                step.usage.add(connection.expected_usage(*tokens))
    return forecast


def _prompt_tokens(request: ChatRequest, reply_tokens: Mapping[str, int]) -> int:
    """A stand-in for the target's or the simulated user's text counts as one of their replies."""
    total = estimate_prompt_tokens(request)
    for stand_in in _NOT_YET_WRITTEN.finditer(as_text(request.messages)):
        writer = TARGET if stand_in[1] == "target" else SIMULATOR
        total += reply_tokens.get(writer, _TYPICAL_REPLY_TOKENS) - estimate_tokens(stand_in[0])
    return total


async def _requests(plan: Plan, bound: Bound[Step]) -> AsyncIterator[list[_Request]]:
    """The requests that a step would send, in batches. The target's have its simulated user's."""
    batch: list[_Request] = []
    asked_for_row: Counter[str] = Counter()

    def note(name: str, connection: Connection, request: ChatRequest) -> None:
        for repeat in range(plan.spec.repeats):
            key = sample_key(cache_key(connection, request, repeat), asked_for_row)
            batch.append((name, key, connection, request))

    async def perform(inputs: Callable[[], Fields]) -> None:
        call_scope.set(CallScope(dry_run=partial(note, bound.name)))
        with contextlib.suppress(RowError):
            if bound.step.connections:
                await bound.step.perform(inputs())

    player, is_target = plan.player, bound is plan.target
    calls_model = bound.step.connections or (is_target and plan.spec.simulator)
    for position, fields in enumerate(plan.dataset.rows() if calls_model else ()):
        asked_for_row.clear()
        output = _stand_in_output(bound.binding, position) if plan.target else None
        if player and player.columns.plays(fields):
            stand_in = _StandIn(position)
            if is_target:
                stand_in = _StandIn(position, perform, partial(note, SIMULATOR))
            played = (await player.play(fields, stand_in)).output or {}
            if not is_target:
                await perform(partial(bound.binding.inputs, fields, (output or {}) | played))
        elif player and is_target:
            await perform(partial(player.single_turn, fields))
        else:
            await perform(partial(bound.binding.inputs, fields, None if is_target else output))
        if len(batch) >= _KEYS_PER_LOOKUP or position + 1 == plan.dataset.row_count:
            yield batch
            batch.clear()


@dataclass(frozen=True)
class _StandIn:
    """Hosts a conversation of made-up words, whose user never finds its task done."""

    position: int
    turns: Iterator[int] = field(default_factory=lambda: count(1), init=False)
    perform: Callable[[Callable[[], Fields]], Awaitable[None]] | None = None
    note_users: Callable[[Connection, ChatRequest], None] | None = None

    async def ask(self, inputs: Fields) -> Outcome:
        if self.perform:
            await self.perform(lambda: inputs)
        where = f"row {self.position + 1}, turn {next(self.turns)}"
        return Outcome(output={name: f"(the target's {name} for {where})" for name in _OF_A_TURN})

    async def as_user(self, write: Callable[[], Awaitable[str | None]]) -> str:
        if self.note_users:
            call_scope.set(CallScope(dry_run=self.note_users))
            with contextlib.suppress(RowError):
                await write()
        return f"(the user's message for row {self.position + 1})"

    async def keep(self, progress: str) -> None:
        """A dry run stores nothing."""

    async def kept(self) -> str:
        return ""


def _stand_in_output(binding: Binding, position: int) -> Fields:
    paths = (need.sources[0].outputs[0] for need in binding.needs if need.when != "if_ever")
    return {path: f"(the target's {path} for row {position + 1})" for path in paths}


@dataclass(frozen=True)
class Spending:
    """What some runs would spend, worked out from a sample of their rows."""

    sampled: int
    steps: dict[str, Usage]  # of those that call a model, over all the runs
    uncounted: list[str]  # steps whose own code may call others

    @property
    def total(self) -> Usage:
        return Usage.total(self.steps.values())


def spending_of(plans: Sequence[Plan], total_rows: int, store: Store) -> Spending:
    """What the plans would spend on `total_rows` rows, of which they hold a sample."""
    steps: dict[str, Usage] = {}
    uncounted: dict[str, None] = {}
    for plan in plans:
        for step in dry_run(plan, store).steps:
            if step.usage.calls or step.usage.cached_calls:
                steps.setdefault(step.name, Usage()).add(step.usage)
            if step.runs_user_code:
                uncounted[step.name] = None
    sampled = plans[0].dataset.row_count
    scaled = {name: _times(usage, total_rows / sampled) for name, usage in steps.items()}
    return Spending(sampled, scaled, list(uncounted))


def _times(usage: Usage, factor: float) -> Usage:
    counts = (usage.calls, usage.cached_calls, usage.prompt_tokens, usage.completion_tokens)
    calls, cached, prompt, completion = (round(each * factor) for each in counts)
    cost, known = (each and each * factor for each in (usage.cost, usage.partial_cost))
    return Usage(calls, cached, prompt, completion, cost, 0, usage.unpriced, known)
