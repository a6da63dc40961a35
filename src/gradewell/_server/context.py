"""What every route needs."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request

from gradewell._server.admission import ServerPolicy
from gradewell._server.children import Children
from gradewell._server.errands import Errands
from gradewell._store import Store
from gradewell._store.keys import Caller


@dataclass(frozen=True)
class Context:
    store: Store
    policy: ServerPolicy
    api_key: str | None = field(default=None, repr=False)
    children: Children = field(default_factory=Children)
    errands: Errands = field(default_factory=Errands)

    def labeller(self, claimed: str) -> str:
        """A named key labels as itself. Any other caller gives a name, but not that of a key."""
        own = self.store.author
        if own and claimed not in ("", own):
            raise HTTPException(403, f'This key labels as "{own}". Leave the labeller out.')
        if not own and claimed and any(key.name == claimed for key in self.store.keys.all()):
            raise HTTPException(403, f'Only the key "{claimed}" may label under that name.')
        return own or claimed

    def bound(self, work: Callable[["Context"], Any]) -> Callable[[], Any]:
        """The call `work(self)`, in a form that can be sent to a child process."""
        return partial(_in_a_child, self.store.location, self.store.author, self.policy, work)


def _in_a_child(
    location: str, author: str | None, policy: ServerPolicy, work: Callable[[Context], Any]
) -> Any:
    with Store(location) as store:
        return work(Context(store.used_by(author), policy))


def caller_of(request: Request) -> Caller | None:
    """Whose key or sign-in a request has. None on a server without keys, or before signing in."""
    return request.scope.get("caller")


async def _context(request: Request) -> Context:
    context: Context = request.app.state.context
    caller = caller_of(request)
    return replace(context, store=context.store.used_by(caller.name)) if caller else context


Server = Annotated[Context, Depends(_context)]


def run_url(request: Request, run_id: str) -> str:
    """A run's page, at the address by which the caller reached us."""
    return f"{request.base_url}runs/{run_id}"
