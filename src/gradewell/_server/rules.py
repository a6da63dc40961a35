"""Which role each route needs. A route that is not listed here is refused to everyone."""

import re
from collections.abc import Sequence
from typing import Literal

from fastapi.routing import iter_route_contexts
from starlette.routing import BaseRoute

from gradewell._store.keys import Role

Need = Role | Literal["anyone"]

# The Evals API is listed once, under /v1, for all its prefixes.
_ROUTES: dict[Need, str] = {
    "anyone": """
        GET /static/{name}
        GET /sign-in
        POST /sign-in
    """,
    "sender": """
        POST /v1/traces
        POST /v1/logs
        POST /v1/metrics
    """,
    # Nothing here may spend, run a user's code, or change what is stored.
    "viewer": """
        GET /openapi.json
        HEAD /openapi.json
        GET /api/v1/health
        GET /api/v1/runs
        GET /api/v1/runs/{run}
        GET /api/v1/runs/{run}/rows
        GET /api/v1/runs/{run}/archive
        GET /api/v1/runs/{run}/explanation
        GET /api/v1/runs/{run}/labels
        GET /api/v1/runs/{run}/calibration
        GET /api/v1/comparisons
        GET /api/v1/rankings
        GET /api/v1/traces
        GET /api/v1/datasets
        GET /api/v1/datasets/{name}
        GET /api/v1/datasets/{reference}/rows
        GET /api/v1/datasets/{reference}/diff
        GET /api/v1/evaluators
        GET /api/v1/evaluators/{name}
        GET /api/v1/evaluators/{reference}/diff

        GET /v1/evals
        GET /v1/evals/{eval_id}
        GET /v1/evals/{eval_id}/runs
        GET /v1/evals/{eval_id}/runs/{run_id}
        GET /v1/evals/{eval_id}/runs/{run_id}/output_items
        GET /v1/evals/{eval_id}/runs/{run_id}/output_items/{item_id}
        GET /v1/files
        GET /v1/files/{file_id}
        GET /v1/files/{file_id}/content

        GET /
        GET /docs
        GET /trend
        GET /runs
        GET /runs/{run}
        GET /runs/{run}/rows
        GET /runs/{reference}/rows/{number}
        GET /runs/{run}/explain
        GET /runs/{run}/export/{kind}
        GET /runs/{reference}/review
        GET /runs/{reference}/review/results
        GET /compare
        GET /compare/choose
        GET /compare/export/{kind}
        GET /datasets
        GET /datasets/{reference}
        GET /datasets/{reference}/versions
        GET /datasets/{reference}/runs
        GET /datasets/{reference}/download/{ending}
        GET /datasets/{name}/changes
        GET /evaluators
        GET /evaluators/{reference}
        GET /evaluators/{name}/changes
        GET /models
        GET /models/{name:path}
        GET /flows
        GET /flows/{name:path}
        POST /sign-out
    """,
    # The pages here lead only to changes, and some build evaluators or import a target.
    "editor": """
        POST /api/v1/runs
        POST /api/v1/runs/uploads
        POST /api/v1/runs/{run}/cancel
        POST /api/v1/runs/{run}/resume
        POST /api/v1/runs/{run}/retry
        POST /api/v1/runs/{run}/again
        POST /api/v1/runs/{run}/labels
        DELETE /api/v1/runs/{run}
        DELETE /api/v1/traces
        POST /api/v1/archives/uploads
        POST /api/v1/datasets/{name}/uploads
        POST /api/v1/datasets/{name}/rows
        POST /api/v1/datasets/{reference}/restore
        DELETE /api/v1/datasets/{reference}
        POST /api/v1/evaluators/{name}
        POST /api/v1/evaluators/{reference}/restore
        DELETE /api/v1/evaluators/{reference}

        POST /v1/evals
        POST /v1/evals/{eval_id}
        DELETE /v1/evals/{eval_id}
        POST /v1/evals/{eval_id}/runs
        POST /v1/evals/{eval_id}/runs/{run_id}
        POST /v1/evals/{eval_id}/runs/{run_id}/cancel
        DELETE /v1/evals/{eval_id}/runs/{run_id}
        POST /v1/files
        DELETE /v1/files/{file_id}
        POST /v1/fine_tuning/alpha/graders/validate
        POST /v1/fine_tuning/alpha/graders/run

        GET /new
        GET /new/model
        GET /new/uploads
        POST /new
        POST /new/uploads
        POST /runs/{run_id}/cancel
        GET /runs/{run_id}/resume
        POST /runs/{run_id}/resume
        POST /runs/{run_id}/retry
        POST /runs/{run_id}/again
        POST /runs/{run_id}/delete
        POST /runs/{run}/rows
        GET /runs/{run}/ask/{kind}
        POST /runs/{run}/ask/{kind}
        GET /runs/{reference}/review/label
        POST /runs/{reference}/review/label
        POST /runs/{reference}/review/forget
        POST /compare
        POST /datasets/uploads
        POST /datasets/{name}/uploads
        POST /datasets/{reference}/restore
        POST /datasets/{reference}/delete
        GET /evaluator-editor
        POST /evaluator-editor
        GET /evaluator-editor/trials/{key}
        POST /evaluators/{reference}/restore
        POST /evaluators/{reference}/delete
        POST /models
        POST /models/{name:path}
    """,
}

RULES = {
    line.strip(): need
    for need, text in _ROUTES.items()
    for line in text.strip().splitlines()
    if line
}

_EVALS_PREFIX = re.compile(r"^(/api/projects/\{project\})?/openai(/v1)?")


class Rules:
    """The rules of an application's routes, for use before a request is routed and read."""

    def __init__(self, routes: Sequence[BaseRoute]) -> None:
        self._routes = [
            (route.path_regex, route.methods, _EVALS_PREFIX.sub("/v1", route.path or ""))
            for route in iter_route_contexts(routes)
        ]

    def need(self, method: str, path: str) -> Need | None:
        """That of the first route to match, as the router chooses. None if it has no rule."""
        for pattern, methods, template in self._routes:
            if (not methods or method in methods) and pattern.match(path):
                return RULES.get(f"{method} {template}")
        return "viewer"  # to be told that there is no such route
