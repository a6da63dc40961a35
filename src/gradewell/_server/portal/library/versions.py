"""What the pages of datasets and of evaluators share."""

import math
from typing import Any

from fastapi import Request, Response

from gradewell._api.library import delete_versions
from gradewell._server.context import Context
from gradewell._server.portal.pages import go, link
from gradewell._store.library import Kind, Version

_USES_ON_A_PAGE = 20


def history_of(server: Context, kind: Kind, shown: Version) -> dict[str, Any]:
    """For the macros in library.html."""
    return {"shown": shown, "versions": server.store.library.versions(kind, shown.name)}


def uses_of(server: Context, kind: Kind, shown: Version, page: int) -> dict[str, Any]:
    """For the macro `use_table`: a page of the runs that used a version."""
    runs, size = server.store.library.uses(kind, shown), _USES_ON_A_PAGE
    page = max(1, min(page, math.ceil(len(runs) / size)))
    return {"uses": runs[(page - 1) * size : page * size], "use_page": (page, size, len(runs))}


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


def delete(request: Request, server: Context, kind: Kind, reference: str) -> Response:
    name = delete_versions(server.store, kind, reference, server.policy.settings)[0].name
    is_left = any(each.name == name for each in server.store.library.newest(kind))
    address = link(f"{kind}s", name) if is_left else link(f"{kind}s")
    return go(request, address, f"Deleted {reference}.")
