"""A dry run: the requests that a plan would send, found by scoring with no model behind it."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from gradewell._core.chat import ChatMessage, ChatRequest
from gradewell._core.errors import RowError
from gradewell._core.loops import run_blocking
from gradewell._core.scores import Usage
from gradewell._core.step import Step
from gradewell._core.values import Fields
from gradewell._engine.plan import Bound, Plan
from gradewell._evaluators.base import Evaluator
from gradewell._models.cache import cache_key, sample_key
from gradewell._models.connection import Connection
from gradewell._models.limits.tokens import estimate_prompt_tokens, output_cap
from gradewell._models.scope import CallScope, call_scope
from gradewell._store import Store

_TYPICAL_REPLY_TOKENS = 100
_KEYS_PER_LOOKUP = 500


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


def dry_run(plan: Plan, store: Store | None) -> Forecast:
    """What a plan would spend, given the replies that the store has cached."""
    forecast = Forecast(plan.spec.size)
    counted: set[int] = set()  # hashes of keys, which are smaller than the keys
    for bound in plan.steps:
        step = StepForecast(bound.name or "target", bound.step.runs_user_code)
        forecast.steps.append(step)
        if bound.step.connections:
            is_cached = plan.spec.limits.cache and bound is not plan.target
            cache = store if is_cached else None
            run_blocking(_StepDryRun(plan, bound, step, forecast, is_cached, cache, counted).run())
    return forecast


@dataclass
class _StepDryRun:
    plan: Plan
    bound: Bound[Step]
    step: StepForecast
    forecast: Forecast
    is_cached: bool
    store: Store | None
    counted: set[int]
    asked_for_row: Counter[str] = field(default_factory=Counter)
    requests: list[tuple[str, Connection, ChatRequest]] = field(default_factory=list)

    async def run(self) -> None:
        call_scope.set(CallScope(dry_run=self._note))
        for position, fields in enumerate(self.plan.dataset.rows()):
            self.asked_for_row.clear()
            inputs = self.bound.binding.inputs(fields, self._stand_in_output(position))
            with contextlib.suppress(RowError):
                await self.bound.step.perform(inputs)
            if len(self.requests) >= _KEYS_PER_LOOKUP:
                await self._count()
        await self._count()

    def _stand_in_output(self, position: int) -> Fields | None:
        if not self.plan.target or not isinstance(self.bound.step, Evaluator):
            return None
        binding = self.bound.binding
        expected = {*binding.from_target_only, "response"} & binding.sources.keys()
        return {
            path: f"(the target's {path} for row {position + 1})"
            for key in expected
            for path in binding.sources[key].outputs[:1]
        }

    def _note(self, connection: Connection, request: ChatRequest) -> None:
        if self.forecast.example is None:
            self.forecast.example_step, self.forecast.example = self.step.name, request.messages
        for repeat in range(self.plan.spec.repeats):
            key = sample_key(cache_key(connection, request, repeat), self.asked_for_row)
            self.requests.append((key, connection, request))

    async def _count(self) -> None:
        keys = [key for key, _, _ in self.requests]
        cached = await asyncio.to_thread(self.store.replies.find, keys) if self.store else {}
        for key, connection, request in self.requests:
            if key in cached or hash(key) in self.counted:
                self.step.usage.cached_calls += 1
                continue
            if self.is_cached:
                self.counted.add(hash(key))  # an identical row shares the call
            reply_tokens = min(_TYPICAL_REPLY_TOKENS, output_cap(request))
            tokens = estimate_prompt_tokens(request), reply_tokens
            self.step.usage.add(Usage(1, 0, *tokens, connection.cost(*tokens)))
        self.requests.clear()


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
    calls, cached, prompt, completion = (round(count * factor) for count in counts)
    return Usage(calls, cached, prompt, completion, usage.cost and usage.cost * factor)
