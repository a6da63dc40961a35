"""One tiny call, to learn whether a connection works."""

import asyncio

from gradewell._core.chat import ChatReply, ChatRequest
from gradewell._core.errors import RowError
from gradewell._core.loops import run_blocking
from gradewell._models.connection import Connection
from gradewell._models.model import Model

DEADLINE_SECONDS = 15.0

_REQUEST = ChatRequest([{"role": "user", "content": "Say OK."}], {"max_tokens": 16})


def try_connection(connection: Connection, seconds: float = DEADLINE_SECONDS) -> ChatReply:
    """The deadline covers every retry and wait, which in a run may go on for minutes."""

    async def call() -> ChatReply:
        try:
            async with asyncio.timeout(seconds):
                return await Model(connection).complete(_REQUEST)
        except TimeoutError:
            raise RowError(
                "timeout",
                f"{connection.label} gave no answer within {seconds:g} s. "
                "It may be down, still loading, or out of quota.",
            ) from None

    return run_blocking(call())
