"""Our own JSON API, under /api/v1."""

from fastapi import APIRouter

from gradewell._server.api import analysis, library, runs, traces

router = APIRouter(prefix="/api/v1")
for _part in (runs, analysis, library, traces):
    router.include_router(_part.router)
