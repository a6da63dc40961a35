"""What the pages of datasets and of evaluators share."""

from typing import Any

from fastapi import Request, Response

from gradewell._server.context import Context
from gradewell._server.portal.pages import go, link
from gradewell._store.library import Kind, Version

_MOST_USES = 20


def history_of(server: Context, kind: Kind, shown: Version) -> dict[str, Any]:
    """For the macros in library.html."""
    uses = server.store.library.uses(kind, shown.name, _MOST_USES + 1)
    return {
        "shown": shown,
        "versions": server.store.library.versions(kind, shown.name),
        "uses": uses[:_MOST_USES],
        "has_more_uses": len(uses) > _MOST_USES,
    }


def pair_of(server: Context, kind: Kind, name: str, old: int, new: int) -> tuple[Version, Version]:
    library = server.store.library
    return library.find(kind, f"{name}@{old}"), library.find(kind, f"{name}@{new}")


def go_to_added(request: Request, kind: Kind, version: Version, is_new: bool) -> Response:
    notice = f"Saved {version.name} as version {version.number}."
    if not is_new:
        notice = f"Version {version.number} of {version.name} is the same, so none was added."
    return go(request, link(f"{kind}s", version.name), notice)


def restore(request: Request, server: Context, kind: Kind, reference: str) -> Response:
    return go_to_added(request, kind, *server.store.library.restore(kind, reference))
