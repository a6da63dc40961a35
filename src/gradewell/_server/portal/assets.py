"""Style sheets and scripts. An address holds its file's hash, so a browser may keep it for good."""

import hashlib
from functools import cache
from importlib.resources import files

from fastapi import APIRouter, Response
from starlette.exceptions import HTTPException

router = APIRouter()

_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


@cache
def _assets() -> dict[str, bytes]:
    folders = (files(each) / "static" for each in ("gradewell._reports.render", __package__))
    return {file.name: file.read_bytes() for folder in folders for file in folder.iterdir()}


@cache
def asset_url(name: str) -> str:
    return f"/static/{name}?v={hashlib.sha256(_assets()[name]).hexdigest()[:10]}"


@router.get("/static/{name}")
async def read_asset(name: str, v: str = "") -> Response:
    if name not in _assets():
        raise HTTPException(404)
    kept = "public, max-age=31536000, immutable" if v else "no-cache"
    kind = _TYPES[name.rpartition(".")[2]]
    return Response(_assets()[name], media_type=kind, headers={"cache-control": kept})
