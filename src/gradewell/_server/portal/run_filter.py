"""The filters that the list of runs and the trend share, as the address holds them."""

from dataclasses import dataclass
from typing import get_args

from fastapi import Request

from gradewell._core.spec import RunStatus
from gradewell._server.context import Context
from gradewell._store.run_search import RunFilter

_MOST_TAGS = 200  # in the menu; any other is a link on its runs


@dataclass(frozen=True)
class Filtered:
    wanted: RunFilter
    keys: list[int]  # the newest first
    tags: list[str]
    statuses: tuple[str, ...] = get_args(RunStatus)


def filtered(request: Request, server: Context, status: str | None = None) -> Filtered:
    asked = request.query_params
    if status is None:
        status = asked["status"] if asked.get("status") in Filtered.statuses else ""
    wanted = RunFilter(asked.get("q", ""), asked.get("tag", ""), status)
    keys, tags = server.store.run_search.matching(wanted)
    offered = {tag for tag, _ in tags.most_common(_MOST_TAGS)} | {wanted.tag}
    return Filtered(wanted, keys, sorted(offered - {""}, key=str.casefold))
