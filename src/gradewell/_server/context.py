"""What every route needs."""

from dataclasses import dataclass, field
from typing import Annotated

from fastapi import Depends, Request

from gradewell._server.admission import ServerPolicy
from gradewell._store import Store


@dataclass(frozen=True)
class Context:
    store: Store
    policy: ServerPolicy
    api_key: str | None = field(default=None, repr=False)


async def _context(request: Request) -> Context:
    context: Context = request.app.state.context
    return context


Server = Annotated[Context, Depends(_context)]


def run_url(request: Request, run_id: str) -> str:
    """A run's page, at the address by which the caller reached us."""
    return f"{request.base_url}runs/{run_id}"
