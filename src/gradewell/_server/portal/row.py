"""One row of a run."""

from collections.abc import Iterable
from typing import NamedTuple, Self

from fastapi import APIRouter, Request, Response

from gradewell._core.errors import NotFoundError
from gradewell._reports.rows.contents import Block, origins_in
from gradewell._reports.run import StoredRun
from gradewell._server.context import Server
from gradewell._server.portal.pages import render

router = APIRouter()

_MOST_ORIGINS = 10  # they go in a header


class ImageRules(NamedTuple):
    """How contents.html treats a page's images."""

    offered: list[str]  # the other hosts that the user may ask for
    allowed: list[str]
    is_veiled: bool

    @classmethod
    def of(cls, blocks: Iterable[Block], *, is_asked: bool, is_veiled: bool) -> Self:
        offered = origins_in(blocks)[:_MOST_ORIGINS]
        return cls(offered, offered if is_asked else [], is_veiled)


@router.get("/runs/{reference}/rows/{number}")
def row_page(
    request: Request, server: Server, reference: str, number: int, repeat: int = 1, images: str = ""
) -> Response:
    run = server.store.runs.find(reference)
    spec = run.spec
    if not 1 <= number <= spec.data.rows:
        raise NotFoundError(f"This run has rows 1 to {spec.data.rows:,}.")
    if not 1 <= repeat <= spec.repeats:
        raise NotFoundError(f"This row has repeats 1 to {spec.repeats:,}.")
    view = next(StoredRun(server.store, run).views([number - 1])).repeats[repeat - 1]
    shown = ImageRules.of(view.blocks, is_asked=images == "1", is_veiled=view.is_flagged)
    context = {"run": run, "number": number, "repeat": repeat, "view": view, "images": shown}
    return render(request, "row.html", status=200, image_origins=shown.allowed, **context)
