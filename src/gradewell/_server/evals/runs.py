"""The routes of runs and their output items."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Literal

import msgspec
from fastapi import APIRouter, Request, Response

from gradewell._core.errors import NotFoundError
from gradewell._core.scores import Usage
from gradewell._core.values import Fields
from gradewell._engine.definition import Definition
from gradewell._server.context import Server, run_url
from gradewell._server.errors import json_response
from gradewell._server.evals.criteria import evaluators_of
from gradewell._server.evals.data_sources import DataSource, ItemSchema
from gradewell._server.evals.output_items import (
    OutputItems,
    no_item,
    position_of,
    positions,
    tokens,
)
from gradewell._server.evals.tallies import Counts, counts_of, verdicts_of
from gradewell._server.evals.wire import Json, Named, Paging, listing, read
from gradewell._server.submission import submit
from gradewell._store import Store
from gradewell._store.evals import EvalRun
from gradewell._store.runs import Run

router = APIRouter(prefix="/evals/{eval_id}/runs")

Status = Literal["queued", "in_progress", "completed", "canceled", "failed"]

# Clients take any other word for an end. A run that is paused or interrupted waits for a person.
_STATUSES = {"running": "in_progress", "paused": "failed", "interrupted": "failed"}


@router.post("", status_code=201)
def create_eval_run(request: Request, server: Server, eval_id: str, body: Json) -> Response:
    """Takes data_source, name and metadata. Every row is checked before the run is queued."""
    store = server.store
    found = store.evals.find(eval_id)
    source = DataSource(body.pop("data_source", None))
    given = read(body, Named)
    target = source.target()
    schema = ItemSchema(found.config["schema"]["properties"]["item"])
    with source.rows(store, schema) as (label, rows):
        asked = Definition(
            label,
            evaluators_of(found.criteria, has_target=target is not None),
            target,
            name=given.name or found.name or None,
            tags={**(given.metadata or {})},
        )
        (run,) = submit(server, asked, rows)
    try:
        linked = store.eval_runs.link(eval_id, run, source.echo())
    except NotFoundError:  # the eval was deleted meanwhile
        remove(store, run)
        raise
    return json_response(_described(request, store, linked), 201)


@router.get("")
def list_eval_runs(
    request: Request, server: Server, eval_id: str, cursor: Paging, status: Status | None = None
) -> Response:
    store = server.store
    store.evals.find(eval_id)
    every = store.eval_runs.each(eval_id, cursor)
    found = (each for each in every if status in (None, _status(each.run)))
    return listing(found, cursor, lambda page: [_described(request, store, each) for each in page])


@router.get("/{run_id}")
def read_eval_run(request: Request, server: Server, eval_id: str, run_id: str) -> Response:
    linked = server.store.eval_runs.find(eval_id, run_id)
    return json_response(_described(request, server.store, linked))


@router.post("/{run_id}", include_in_schema=False)  # as OpenAI's specification has it
@router.post("/{run_id}/cancel")
def cancel_eval_run(request: Request, server: Server, eval_id: str, run_id: str) -> Response:
    """A run that has ended is left as it is."""
    server.store.queue.cancel(server.store.eval_runs.find(eval_id, run_id).run)
    return read_eval_run(request, server, eval_id, run_id)


@router.delete("/{run_id}")
def delete_eval_run(server: Server, eval_id: str, run_id: str) -> Response:
    linked = server.store.eval_runs.find(eval_id, run_id)
    remove(server.store, linked.run)
    return json_response({"object": "eval.run.deleted", "deleted": True, "run_id": linked.id})


def remove(store: Store, run: Run) -> None:
    store.queue.cancel(run)
    store.runs.delete(run)


@router.get("/{run_id}/output_items")
def list_output_items(
    server: Server,
    eval_id: str,
    run_id: str,
    cursor: Paging,
    status: Literal["pass", "fail", "failed", "error"] | None = None,
) -> Response:
    """The rows that are finished, in the order of the data."""
    linked = server.store.eval_runs.find(eval_id, run_id)
    verdicts = verdicts_of(server.store, linked)
    found = positions(linked, verdicts, cursor, "fail" if status == "failed" else status)
    return listing(found, cursor, OutputItems(server.store, linked).at)


@router.get("/{run_id}/output_items/{item_id}")
def read_output_item(server: Server, eval_id: str, run_id: str, item_id: str) -> Response:
    linked = server.store.eval_runs.find(eval_id, run_id)
    found = OutputItems(server.store, linked).at([position_of(linked, item_id)])
    if not found:
        raise no_item(linked, item_id)
    return json_response(found[0])


def _status(run: Run) -> str:
    return _STATUSES.get(run.status, run.status)


def _described(request: Request, store: Store, linked: EvalRun) -> Fields:
    run = linked.run
    rows, *criteria = counts_of(store, linked)
    reason = run.stop_reason or f"The run is {run.status}. `gradewell resume` finishes it."
    return {
        "id": linked.id,
        "object": "eval.run",
        "eval_id": linked.eval_id,
        "name": run.name or "",
        "created_at": int(run.created_at),
        "status": _status(run),
        "model": run.spec.target.config["model"]["model"] if run.spec.target else "",
        "metadata": run.tags,
        "data_source": msgspec.Raw(linked.data_source),
        "report_url": run_url(request, run.id),
        "error": {"code": run.status, "message": reason} if _status(run) == "failed" else None,
        "result_counts": {"total": sum(rows), **rows._asdict()},
        "per_testing_criteria_results": [
            _of_criterion(step.name, counts)
            for step, counts in zip(run.spec.evaluators, criteria, strict=True)
            if sum(rows) or run.finished_at
        ],
        "per_model_usage": _usage_by_model(run),
    }


def _of_criterion(name: str, counts: Counts) -> Fields:
    scored = counts.passed + counts.failed
    rate = counts.passed / scored if scored else None
    return {"testing_criteria": name, "name": name, **counts._asdict(), "pass_rate": rate}


def _usage_by_model(run: Run) -> list[Fields]:
    """Usage is kept by step, so a multi grader's models share an entry."""
    totals: dict[str, Usage] = defaultdict(Usage)
    for step in run.spec.steps:
        if (usage := run.usage.get(step.name)) and usage.calls:
            totals[", ".join(sorted(set(_models_in(step.config))))].add(usage)
    return [
        {"model_name": name, "invocation_count": usage.calls, **tokens(usage)}
        for name, usage in totals.items()
    ]


def _models_in(config: Any) -> Iterator[str]:
    match config:
        case {"url": _, "model": str(name)}:  # a connection's identity
            yield name
        case dict() | list():
            for part in config.values() if isinstance(config, dict) else config:
                if isinstance(part, dict | list):
                    yield from _models_in(part)
