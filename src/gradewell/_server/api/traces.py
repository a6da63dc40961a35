"""The services whose traces have been received."""

from fastapi import APIRouter, Response

from gradewell._server.context import Server
from gradewell._server.errors import json_response

router = APIRouter(tags=["traces"])


@router.get("/traces")
def list_services(server: Server) -> Response:
    """Each service, with its counts, and its times in seconds since 1970."""
    days = server.policy.settings.traces.retention_days
    return json_response({"data": server.store.traces.services(), "retention_days": days})


@router.delete("/traces")
def delete_traces(
    server: Server,
    service: str | None = None,
    older_than_days: float | None = None,
    id: str | None = None,
) -> Response:
    """Those that meet every condition given. Age counts from receipt. Runs keep their rows."""
    count = server.store.traces.delete(
        service=service, older_than_days=older_than_days, trace_id=id
    )
    return json_response({"deleted": count})
