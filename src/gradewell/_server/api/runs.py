"""Starting, reading and carrying runs."""

import shutil
from collections.abc import Iterator
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Body, Query, Request, Response
from fastapi.responses import StreamingResponse

from gradewell import __version__
from gradewell._api.gating import verdict_on
from gradewell._core.batching import batches
from gradewell._core.errors import InputError
from gradewell._core.scores import Usage
from gradewell._core.settings import validated
from gradewell._core.spec import Limits, RunSpec
from gradewell._data.readers import Source
from gradewell._engine.definition import definition_of
from gradewell._reports.browsing.choosing import RowFilter, filtered_rows
from gradewell._reports.measures import measures_of
from gradewell._reports.run import StoredRun
from gradewell._reports.summary import RunTally, Summary
from gradewell._server.access import MOST_JSON_BYTES
from gradewell._server.context import Context, Server, run_url
from gradewell._server.errors import json_response, without_paths
from gradewell._server.submission import resume, run_again, submit
from gradewell._server.uploads import Upload, called, plain_definition
from gradewell._store.archive import archive_of, restore
from gradewell._store.results import StoredRow
from gradewell._store.runs import Run

router = APIRouter(tags=["runs"])

_LINES_IN_A_CHUNK = 500

_Cost = Annotated[float | None, Query(gt=0, lt=1e15)]
_Tokens = Annotated[int | None, Query(gt=0, lt=10**15)]


@router.get("/health")
async def health(server: Server) -> Response:
    """The server's version, and the names of the models, targets and flows that it offers."""
    policy = server.policy
    named = {"targets": list(policy.settings.targets), "flows": list(policy.settings.flows)}
    return json_response(
        {"version": __version__, "judge": policy.judge, "models": policy.models, **named}
    )


@router.get("/runs")
def list_runs(
    request: Request,
    server: Server,
    limit: Annotated[int, Query(ge=1, le=200)] = 20,
    after: str | None = None,
) -> Response:
    """The newest first. `after` is the id of the last run of the page before."""
    before = server.store.runs.find(after) if after else None
    found = server.store.runs.recent(limit + 1, before)
    data = [_described(request, server, run) for run in found[:limit]]
    return json_response({"data": data, "has_more": len(found) > limit})


@router.post("/runs", status_code=201)
def start_runs(
    request: Request, server: Server, body: Annotated[dict[str, Any], Body()]
) -> Response:
    """Queue a run for each target. The body has the fields of eval.yaml.

    Its `data` is a list of rows, "dataset:NAME", "run:ID" or "traces:SERVICE".
    """
    rows = body.get("data")
    if isinstance(rows, list):
        return _started(request, server, {**body, "data": "the request"}, rows)
    return _started(request, server, body, None)


@router.post("/runs/uploads", status_code=201)
def upload_and_start_runs(request: Request, server: Server, upload: Upload) -> Response:
    """Start runs on many rows. The body is JSON lines: the definition, and then each row.

    The definition's `picked_by` records the conditions that the sender has already applied.
    """
    rows = upload.with_name("rows.jsonl")
    with upload.open("rb") as file, rows.open("wb") as rest:
        try:
            body = msgspec.json.decode(file.readline(MOST_JSON_BYTES), type=dict[str, Any])
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise InputError(f"The first line must be the run's definition: {error}") from None
        shutil.copyfileobj(file, rest)
    with called(rows, "the upload"):
        return _started(request, server, body, rows if rows.stat().st_size else None)


def _started(
    request: Request, server: Context, body: dict[str, Any], rows: Source | None
) -> Response:
    picked_by = validated(body.pop("picked_by", []), list[str], "picked_by")
    runs = submit(server, definition_of(plain_definition(body), "The run"), rows, picked_by)
    return json_response({"data": [_described(request, server, run) for run in runs]}, 201)


@router.get("/runs/{run}")
def read_run(request: Request, server: Server, run: str) -> Response:
    """By its id, the start of one, its name, or "latest". It has metrics once it has ended.

    Once it is completed, `gates` has the verdict of each of its gates. Lists leave that out.
    """
    found = server.store.runs.find(run)
    is_completed = found.status == "completed"
    gates = verdict_on(StoredRun(server.store, found)).results if is_completed else None
    return json_response(_described(request, server, found) | {"gates": gates})


@router.get("/runs/{run}/rows")
def read_rows(
    server: Server,
    run: str,
    offset: Annotated[int, Query(ge=0, lt=2**30)] = 0,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    where: Annotated[list[str] | None, Query()] = None,
) -> Response:
    """Rows as in the result of evaluate(), once the run has ended. Any page is as quick as any.

    `where` is a filter such as "failed" or "tier=a", and `offset` then counts the rows that match.
    """
    found = server.store.runs.find(run)
    if found.is_active:
        raise InputError(
            f"Run {found.id} is still {found.status}. Its rows come when it has ended."
        )
    scored, total = StoredRun(server.store, found), found.spec.data.rows
    if where:
        positions = filtered_rows(scored, RowFilter(where=where, order="data"))
        wanted = positions[offset : offset + max(1, limit // found.spec.repeats)].tolist()
        page, total = next(server.store.results.pages(found, wanted), []), positions.size
    else:
        page = server.store.results.page(found, offset, limit)
    rows = list(scored.flat_rows(page))
    end = offset + len(page)
    return json_response({"data": rows, "next_offset": end if end < total else None})


@router.post("/runs/{run}/cancel")
def cancel_run(request: Request, server: Server, run: str) -> Response:
    """What it has stored is kept. A run that has ended is left as it is."""
    found = server.store.runs.find(run)
    server.store.queue.cancel(found)
    return read_run(request, server, found.id)


@router.post("/runs/{run}/resume")
def resume_run(
    request: Request, server: Server, run: str, max_cost: _Cost = None, token_budget: _Tokens = None
) -> Response:
    """Queue the rest of a run that stopped. It keeps its caps, unless others are given."""
    caps = Limits(max_cost=max_cost, token_budget=token_budget)
    queued = resume(server, server.store.runs.find(run), caps)
    return json_response(_described(request, server, queued))


@router.post("/runs/{run}/retry")
def retry_errors(
    request: Request, server: Server, run: str, max_cost: _Cost = None, token_budget: _Tokens = None
) -> Response:
    """Resume a run, even a completed one, and run the steps that failed again."""
    caps = Limits(max_cost=max_cost, token_budget=token_budget)
    queued = resume(server, server.store.runs.find(run), caps, retry_errors=True)
    return json_response(_described(request, server, queued))


@router.post("/runs/{run}/again", status_code=201)
def repeat_run(request: Request, server: Server, run: str) -> Response:
    """Queue a new run of the same definition, on the same rows."""
    queued = run_again(server, server.store.runs.find(run))
    return json_response(_described(request, server, queued), 201)


@router.delete("/runs/{run}")
def delete_run(server: Server, run: str) -> Response:
    """By its whole id. One that is running is canceled first."""
    found = server.store.runs.find(run)
    if found.id != run:
        raise InputError(f"Delete a run by its whole id: {found.id}.")
    server.store.queue.cancel(found)
    server.store.runs.delete(found)
    return json_response({"id": found.id, "deleted": True})


@router.get("/runs/{run}/archive")
def download_run(server: Server, run: str) -> Response:
    """The whole run as JSON lines, which `gradewell pull` stores."""
    lines = archive_of(server.store, server.store.runs.find(run))
    chunks = map(b"".join, batches(lines, len, _LINES_IN_A_CHUNK))
    return StreamingResponse(chunks, media_type="application/x-ndjson")


@router.post("/archives/uploads", status_code=201)
def upload_run(request: Request, server: Server, upload: Upload) -> Response:
    """Store a run that was made elsewhere, as `gradewell push` sends it. None of it is executed."""
    with upload.open("rb") as file:
        run = restore(server.store, file, _check_it_adds_up)
    return json_response(_described(request, server, run), 201)


def _check_it_adds_up(spec: RunSpec, usage: dict[str, Usage], rows: Iterator[StoredRow]) -> None:
    """A run whose summary cannot be made, or read back, would break every list of runs."""
    try:
        tally = RunTally.of(spec)
        for row in rows:
            tally.add(row)
        summary = msgspec.json.decode(msgspec.json.encode(tally.summary(usage, {})), type=Summary)
        measures_of(summary)
    except (ArithmeticError, LookupError, TypeError, ValueError, msgspec.DecodeError) as error:
        raise InputError(f"The run's results cannot be added up: {error}") from None


def _described(request: Request, server: Context, run: Run) -> dict[str, Any]:
    scored = StoredRun(server.store, run)
    has_ended = run.finished_at is not None  # its summary is then worked out once, and kept
    return {
        "id": run.id,
        "name": run.name,
        "description": run.description,
        "tags": run.tags,
        "status": run.status,
        "stop_reason": run.stop_reason and without_paths(run.stop_reason, server),
        "early_stop": run.spec.early_stop,
        "url": run_url(request, run.id),
        "created_at": run.created_at,
        "created_by": run.created_by,
        "finished_at": run.finished_at,
        "data": run.spec.data.label,
        "versions": run.spec.versions,
        "rows_total": run.spec.size,
        "rows_done": run.rows_done,
        "usage": {name or "target": usage for name, usage in run.usage.items()},
        "metrics": scored.metrics() if has_ended else None,
        "summary": dict(scored.estimates) if has_ended else None,
        "confusion": scored.summary.confusions if has_ended else None,
        "failure_split": split.counts if has_ended and (split := scored.failure_split) else None,
    }
