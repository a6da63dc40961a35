"""What every route needs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Any

from fastapi import Depends, Request

from gradewell._server.admission import ServerPolicy
from gradewell._server.children import Children
from gradewell._server.errands import Errands
from gradewell._store import Store


@dataclass(frozen=True)
class Context:
    store: Store
    policy: ServerPolicy
    api_key: str | None = field(default=None, repr=False)
    children: Children = field(default_factory=Children)
    errands: Errands = field(default_factory=Errands)

    def bound(self, work: Callable[["Context"], Any]) -> Callable[[], Any]:
        """The call `work(self)`, in a form that can be sent to a child process."""
        return partial(_in_a_child, self.store.location, self.policy, work)


def _in_a_child(location: str, policy: ServerPolicy, work: Callable[[Context], Any]) -> Any:
    with Store(location) as store:
        return work(Context(store, policy))


async def _context(request: Request) -> Context:
    context: Context = request.app.state.context
    return context


Server = Annotated[Context, Depends(_context)]


def run_url(request: Request, run_id: str) -> str:
    """A run's page, at the address by which the caller reached us."""
    return f"{request.base_url}runs/{run_id}"
