"""A cap on what a command spends, which holds with hundreds of calls in flight."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from gradewell._core.chat import ChatRequest
from gradewell._core.errors import RunStoppedError
from gradewell._core.scores import Usage
from gradewell._models.connection import Connection
from gradewell._models.limits.tokens import estimate_prompt_tokens, output_cap


class BudgetReachedError(RunStoppedError):
    """The run pauses: its next call would probably pass the cap."""


@dataclass
class _Account:
    """One of the two caps."""

    cap: float
    spent: float
    description: str
    held: float = 0.0  # the most that the calls in flight may yet cost
    dearest: float = 0.0  # of the calls so far

    def has_room(self, held: float) -> bool:
        committed = self.spent + held
        return committed < self.cap and committed + self.dearest <= self.cap * (1 + 1e-9)


class Budget:
    """A call starts only if there is room for it, should all those in flight cost their most."""

    def __init__(
        self, max_cost: float | None, token_budget: int | None, own: Usage, others: Usage
    ) -> None:
        """What was spent before: by the run itself, and by the others that share its caps."""
        spent = Usage.total([own, others])
        self._accounts: dict[str, _Account] = {}
        if max_cost is not None:
            description = f"max_cost {max_cost:g}"
            self._accounts["cost"] = _Account(max_cost, spent.least_cost or 0, description)
        if token_budget is not None:
            description = f"token_budget {token_budget:,}"
            self._accounts["total_tokens"] = _Account(token_budget, spent.total_tokens, description)
        for account in self._accounts.values():
            account.dearest = account.spent / (spent.calls or 1)
        self._spenders = "With the runs that were started with it, it" if others.calls else "It"
        self._in_flight = 0
        self._queue = asyncio.Lock()
        self._call_ended = asyncio.Event()
        # Targets queue apart, or one that calls a model through us would wait for itself.
        self.target_reports: bool | None = None  # its own usage; unknown until it has answered
        self._targets = 0  # in flight
        self._target_queue = asyncio.Lock()
        self._target_ended = asyncio.Event()

    @asynccontextmanager
    async def room_for(self, connection: Connection, request: ChatRequest) -> AsyncIterator[None]:
        """Hold this while the call is made, and `charge` what it cost before letting go."""
        await self._wait_for_room()
        most = connection.expected_usage(2 * estimate_prompt_tokens(request), output_cap(request))
        if money := self._accounts.get("cost"):
            if connection.awaits_prices:
                most.cost = money.cap  # so that the call goes alone
            elif most.cost is None:
                raise RunStoppedError(no_prices(connection))
        holds = [(a, max(getattr(most, unit), a.dearest)) for unit, a in self._accounts.items()]
        self._in_flight += 1
        for account, amount in holds:
            account.held += amount
        try:
            yield
        finally:
            self._in_flight -= 1
            for account, amount in holds:
                account.held -= amount
            self._call_ended.set()

    @asynccontextmanager
    async def room_for_target(self) -> AsyncIterator[None]:
        """The same for a target that may report what it spent. Its first call goes alone."""
        async with self._target_queue:
            while self.target_reports is not False:
                self._raise_if_spent()
                fits = (
                    a.has_room(a.held + self._targets * a.dearest) for a in self._accounts.values()
                )
                if not self._targets or (self.target_reports and all(fits)):
                    break
                self._target_ended.clear()
                await self._target_ended.wait()
        self._targets += 1
        try:
            yield
        finally:
            self._targets -= 1
            self._target_ended.set()

    def charge(self, usage: Usage) -> None:
        for unit, account in self._accounts.items():
            amount = getattr(usage, unit) or 0  # with no price, the next call stops the run
            account.spent += amount
            account.dearest = max(account.dearest, amount)

    async def _wait_for_room(self) -> None:
        async with self._queue:
            while True:
                self._raise_if_spent()
                if not self._in_flight or all(a.has_room(a.held) for a in self._accounts.values()):
                    return
                self._call_ended.clear()
                await self._call_ended.wait()

    def _raise_if_spent(self) -> None:
        for account in self._accounts.values():
            if not account.has_room(0):
                raise BudgetReachedError(
                    f"{self._spenders} has spent {account.spent:,.10g} "
                    f"of its {account.description}."
                )


def no_prices(connection: Connection) -> str:
    return (
        f"max_cost needs the prices of {connection.label}. Give its input_price and output_price "
        "(for a million tokens) in model_config or gradewell.toml, or use token_budget."
    )
