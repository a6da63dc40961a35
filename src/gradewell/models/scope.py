"""What a run lends to the model calls made for one of its steps.

It travels in a context variable, so it also reaches a judge that is called from inside the user's
own evaluator. A call made outside any run gets the defaults.
"""

import asyncio
from contextvars import ContextVar
from dataclasses import dataclass, field

from gradewell.core.scores import Usage

DEFAULT_TIMEOUT = 300.0


@dataclass(slots=True)
class CallScope:
    timeout: float = DEFAULT_TIMEOUT  # seconds for one request, not counting its wait for a turn
    slots: asyncio.Semaphore | None = None  # the run's cap on requests in flight
    repeat: int = 0
    usage: Usage = field(default_factory=Usage)  # every reply that was paid for is added here


call_scope: ContextVar[CallScope | None] = ContextVar("call_scope", default=None)


def current_scope() -> CallScope:
    return call_scope.get() or CallScope()
