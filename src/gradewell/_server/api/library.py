"""Datasets and evaluators by name. A reference is NAME for the newest version, or NAME@VERSION."""

from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Body, Query, Response

from gradewell._api.library import (
    add_dataset,
    add_evaluator,
    add_run_rows,
    append_dataset,
    dataset_diff,
    delete_versions,
    evaluator_diff,
)
from gradewell._evaluators.catalog import keywords
from gradewell._evaluators.entries import parse_entry
from gradewell._evaluators.listing import listing_of, listings
from gradewell._reports.browsing.choosing import rows_where
from gradewell._reports.run import StoredRun
from gradewell._server.context import Server
from gradewell._server.errors import json_response
from gradewell._server.uploads import Upload, called, plain_definition
from gradewell._store.library import Version

router = APIRouter(tags=["datasets and evaluators"])

Note = Annotated[str | None, Query(max_length=10_000)]


def _listed(versions: list[Version], **more: object) -> Response:
    return json_response({"data": [version.described for version in versions], **more})


def _added(version: Version, is_new: bool) -> Response:
    return json_response(version.described, 201 if is_new else 200)


@router.get("/datasets")
def list_datasets(server: Server) -> Response:
    """The newest version of each."""
    return _listed(server.store.library.newest("dataset"))


@router.post("/datasets/{name}/uploads", status_code=201)
def upload_dataset(
    server: Server, name: str, upload: Upload, note: Note = None, append: bool = False
) -> Response:
    """The body is a data file of any format. The same rows again make no new version."""
    with called(upload, "the upload"):
        if append:
            added = append_dataset(server.store, name, upload, note)
            return _added(added.version, added.rows > 0)
        return _added(*add_dataset(server.store, name, upload, note))


@router.post("/datasets/{name}/rows", status_code=201)
def add_rows_of_run(
    server: Server,
    name: str,
    run: str,
    where: Annotated[list[str] | None, Query()] = None,
    note: Note = None,
) -> Response:
    """Append the inputs of a run's rows, each once. `where` is a filter such as "failed"."""
    scored, filters = StoredRun.find(server.store, run), where or []
    added = add_run_rows(
        scored, rows_where(scored, filters), name, " and ".join(filters), note=note
    )
    return _added(added.version, added.rows > 0)


@router.get("/datasets/{name}")
def list_dataset_versions(server: Server, name: str) -> Response:
    """The newest first."""
    return _listed(server.store.library.versions("dataset", name))


@router.get("/datasets/{reference}/rows")
def read_dataset_rows(
    server: Server,
    reference: str,
    offset: Annotated[int, Query(ge=0, lt=2**30)] = 0,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> Response:
    """A page of a version's rows."""
    version = server.store.library.find("dataset", reference)
    lines = server.store.datasets.lines(version.dataset_key or 0, offset, offset + limit)
    end = offset + len(lines)
    more = {"next_offset": end if end < version.content["rows"] else None}
    return json_response({"data": list(map(msgspec.Raw, lines)), **more})


@router.get("/datasets/{reference}/diff")
def diff_datasets(server: Server, reference: str, to: str) -> Response:
    """The rows that were added, removed and changed."""
    old, new = (server.store.library.find("dataset", each) for each in (reference, to))
    return json_response(dataset_diff(server.store, old, new))


@router.post("/datasets/{reference}/restore", status_code=201)
def restore_dataset(server: Server, reference: str) -> Response:
    """Add an earlier version again, as the newest."""
    return _added(*server.store.library.restore("dataset", reference))


@router.delete("/datasets/{reference}")
def delete_dataset(server: Server, reference: str) -> Response:
    """One version as NAME@VERSION, or all as NAME. Runs keep their own copy."""
    return _listed(server.store.library.delete("dataset", reference))


@router.get("/evaluators")
def list_evaluators(server: Server) -> Response:
    """The library's newest versions, and the built-in ones with their inputs, scale and rubric."""
    return _listed(server.store.library.newest("evaluator"), built_in=listings())


@router.get("/evaluators/{name}")
def list_evaluator_versions(server: Server, name: str) -> Response:
    """A library evaluator's versions, the newest first, or a built-in one's description."""
    if name in keywords():
        return _listed([], built_in=[listing_of(name)])
    return _listed(server.store.library.versions("evaluator", name))


@router.post("/evaluators/{name}", status_code=201)
def save_evaluator(
    server: Server, name: str, entry: Annotated[dict[str, Any], Body()], note: Note = None
) -> Response:
    """The body is a grader, a built-in one with its options, or {"prompty": TEXT}."""
    entry = plain_definition(entry)
    server.policy.admit(parse_entry(name, entry))
    return _added(*add_evaluator(server.store, name, entry, note))


@router.get("/evaluators/{reference}/diff")
def diff_evaluators(server: Server, reference: str, to: str) -> Response:
    """The changes between two versions, as a unified diff."""
    old, new = (server.store.library.find("evaluator", each) for each in (reference, to))
    return json_response({"diff": evaluator_diff(old, new)})


@router.delete("/evaluators/{reference}")
def delete_evaluator(server: Server, reference: str) -> Response:
    """One version as NAME@VERSION, or all as NAME. Runs keep their own copy."""
    return _listed(delete_versions(server.store, "evaluator", reference, server.policy.settings))


@router.post("/evaluators/{reference}/restore", status_code=201)
def restore_evaluator(server: Server, reference: str) -> Response:
    """Add an earlier version again, as the newest."""
    return _added(*server.store.library.restore("evaluator", reference))
