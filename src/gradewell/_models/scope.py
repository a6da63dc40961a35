"""What a run lends to the model calls made for one of its steps.

It travels in a context variable, so it also reaches a judge that is called from inside the user's
own evaluator. A call made outside any run gets the defaults.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass, field

from msgspec.structs import replace

from gradewell._core.batching import Window
from gradewell._core.chat import ChatReply, ChatRequest
from gradewell._core.errors import RunStoppedError
from gradewell._core.scores import Usage
from gradewell._core.values import Fields
from gradewell._models.cache import StepCache
from gradewell._models.connection import Connection
from gradewell._models.limits.budget import Budget
from gradewell._models.limits.tokens import estimate_prompt_tokens, estimate_tokens

DEFAULT_TIMEOUT = 300.0


@dataclass(slots=True)
class Halt:
    """Shared by a run's scopes. Once it holds an error, no further model call starts."""

    error: Exception | None = None


@dataclass(slots=True)
class CallScope:
    timeout: float = DEFAULT_TIMEOUT  # seconds for one request, not counting its wait for a turn
    concurrency: int | None = None  # the run's cap on requests in flight
    slots: asyncio.Semaphore | None = None  # which this enforces
    turns: Window = field(default_factory=Window)  # conversations' turns in flight
    halt: Halt = field(default_factory=Halt)
    budget: Budget | None = None
    cache: StepCache | None = None
    is_target: bool = False  # the calls are those of the application under test
    # In a dry run, this is given each request in place of the model.
    dry_run: Callable[[Connection, ChatRequest], None] | None = None
    # In a cluster's worker, this has the coordinator make each call, within the run's limits.
    relay: Callable[[Connection, ChatRequest], Awaitable[ChatReply]] | None = None

    usage: Usage = field(default_factory=Usage)  # every reply that was paid for is added here
    cut_off: bool = False  # an answer of the target's model ended at its token limit
    # When each text that was streamed began to arrive, by the row's own time.
    first_text_at: dict[str, float] = field(default_factory=dict)
    streamed_usage: list[Fields] = field(default_factory=list)  # as each stream's chunks gave it
    reported: Usage | None = None  # by the target, in what it returned
    stopped: RunStoppedError | None = None  # kept, in case the user's code swallows it

    def charge(self, connection: Connection, request: ChatRequest, reply: ChatReply) -> None:
        """Count a reply that was paid for."""
        is_unreported = not (reply.prompt_tokens or reply.completion_tokens)
        if is_unreported:  # or a budget would never be reached
            read, written = estimate_prompt_tokens(request), estimate_tokens(reply.text)
            reply = replace(reply, prompt_tokens=read, completion_tokens=written)
        usage = connection.usage(reply)
        usage.estimated_calls = int(is_unreported)
        self.usage.add(usage)
        if self.budget:
            self.budget.charge(usage)

    def note_streamed(self, usage: Fields) -> None:
        if usage:
            self.streamed_usage.append(usage)

    def charge_reported(self, reported: Usage) -> None:
        """A target's own figures are for its whole row, with any calls that it made through us."""
        known = self.usage
        more = Usage(
            prompt_tokens=max(reported.prompt_tokens - known.prompt_tokens, 0),
            completion_tokens=max(reported.completion_tokens - known.completion_tokens, 0),
            cost=max((reported.cost or 0) - (known.least_cost or 0), 0),
        )
        if self.budget:
            self.budget.charge(more)
        if not known.calls:
            known.add(reported)
            return
        known.prompt_tokens += more.prompt_tokens
        known.completion_tokens += more.completion_tokens
        if reported.cost is not None:
            known.cost = max(reported.cost, known.least_cost or 0)
            known.partial_cost, known.unpriced = None, ()


call_scope: ContextVar[CallScope | None] = ContextVar("call_scope", default=None)
scope_outside_runs: Callable[[], CallScope] = CallScope  # a cluster's worker has its own


def current_scope() -> CallScope:
    return call_scope.get() or scope_outside_runs()
