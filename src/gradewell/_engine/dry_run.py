"""A dry run: the requests that a plan would send, found by scoring with no model behind it."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field

from gradewell._core.chat import ChatMessage, ChatRequest
from gradewell._core.errors import RowError
from gradewell._core.loops import run_blocking
from gradewell._core.scores import Usage
from gradewell._core.secrets import hidden
from gradewell._core.step import Step
from gradewell._core.values import Fields
from gradewell._data.binding import Binding
from gradewell._engine.plan import Bound, Plan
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
    return run_blocking(_forecast(plan, store))


async def _forecast(plan: Plan, store: Store | None) -> Forecast:
    forecast = Forecast(plan.spec.size)
    counted: set[int] = set()  # hashes of keys, which are smaller than the keys
    for bound in plan.steps:
        step = StepForecast(bound.name or "target", bound.step.runs_user_code)
        forecast.steps.append(step)
        is_cached = plan.spec.limits.cache and bound is not plan.target
        async for batch in _requests(plan, bound):
            keys = [key for key, _, _ in batch]
            found = await asyncio.to_thread(store.replies.find, keys) if store and is_cached else {}
            for key, connection, request in batch:
                if forecast.example is None:
                    forecast.example_step, forecast.example = step.name, hidden(request.messages)
                if key in found or hash(key) in counted:
                    step.usage.cached_calls += 1
                    continue
                if is_cached:
                    counted.add(hash(key))  # an identical row shares the call
                reply_tokens = min(_TYPICAL_REPLY_TOKENS, output_cap(request))
                tokens = estimate_prompt_tokens(request), reply_tokens
                step.usage.add(connection.expected_usage(*tokens))
    return forecast


async def _requests(
    plan: Plan, bound: Bound[Step]
) -> AsyncIterator[list[tuple[str, Connection, ChatRequest]]]:
    """The requests that a step would send, each with its key in the cache, in batches."""
    batch: list[tuple[str, Connection, ChatRequest]] = []
    asked_for_row: Counter[str] = Counter()

    def note(connection: Connection, request: ChatRequest) -> None:
        for repeat in range(plan.spec.repeats):
            key = sample_key(cache_key(connection, request, repeat), asked_for_row)
            batch.append((key, connection, request))

    call_scope.set(CallScope(dry_run=note))
    for position, fields in enumerate(plan.dataset.rows() if bound.step.connections else ()):
        asked_for_row.clear()
        has_output = plan.target and bound is not plan.target
        output = _stand_in_output(bound.binding, position) if has_output else None
        with contextlib.suppress(RowError):
            await bound.step.perform(bound.binding.inputs(fields, output))
        if len(batch) >= _KEYS_PER_LOOKUP or position + 1 == plan.dataset.row_count:
            yield batch
            batch.clear()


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
    calls, cached, prompt, completion = (round(count * factor) for count in counts)
    cost, partial = (each and each * factor for each in (usage.cost, usage.partial_cost))
    return Usage(calls, cached, prompt, completion, cost, 0, usage.unpriced, partial)
