"""The OpenAI Evals API, under each prefix that its clients use."""

from fastapi import APIRouter

from gradewell._server.evals import definitions, files, graders, runs

PREFIXES = ("/v1", "/openai", "/openai/v1", "/api/projects/{project}/openai/v1")

router = APIRouter(tags=["OpenAI Evals API"])
for _prefix in PREFIXES:
    for _part in (runs, definitions, files, graders):
        router.include_router(_part.router, prefix=_prefix, include_in_schema=_prefix == "/v1")
