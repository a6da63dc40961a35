"""The library's datasets: uploading, browsing, comparing and downloading them."""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse
from rapidfuzz.distance import Prefix
from starlette.background import BackgroundTask

from gradewell._api.library import (
    DatasetDiff,
    add_dataset,
    add_dataset_apart,
    dataset_diff,
    is_no_cell,
)
from gradewell._core.errors import InputError
from gradewell._core.values import Fields, as_text, digest
from gradewell._reports.render.exports import write_csv, write_jsonl
from gradewell._server.context import Context, Server
from gradewell._server.errors import problem_of
from gradewell._server.portal.forms import Form, Posted, file_name, suggested_name, uploaded
from gradewell._server.portal.library.versions import (
    delete,
    go_to_added,
    history_of,
    pair_of,
    restore,
    uses_of,
)
from gradewell._server.portal.pages import go, link, render
from gradewell._server.uploads import scratch_folder

router = APIRouter(prefix="/datasets")

_PAGE_SIZE = 25
_MOST_COLUMNS = 50
_DOWNLOADS = {"csv": (write_csv, "text/csv"), "jsonl": (write_jsonl, "application/x-ndjson")}

_MOST_CHARACTERS = 2000
_LEAD_IN = 200  # characters of a long text that are shown before its first change


@router.get("")
def list_datasets(request: Request, server: Server) -> Response:
    return _list(request, server)


@router.post("/uploads")
def upload_dataset(request: Request, server: Server, form: Posted) -> Response:
    """Only a name that was typed makes a new version: unrelated files often share theirs."""
    try:
        if name := form.text("name").strip():
            return _add(request, server, name, form)
        name, note = suggested_name(file_name(form)), form.text("note").strip() or None
        with uploaded(form) as file:
            version = add_dataset_apart(server.store, name, file, note)
        notice = f"These rows are {version.name}, version {version.number}."
        if version.name != name:
            notice += f" {name} is another dataset, and stays as it was."
        return go(request, link("datasets", version.reference), notice)
    except InputError as error:
        return _list(request, server, form, problem_of(error, server).message)


@router.get("/{reference}")
def show_rows(request: Request, server: Server, reference: str, page: int = 1) -> Response:
    version = server.store.library.find("dataset", reference)
    page = max(1, min(page, math.ceil(version.content["rows"] / _PAGE_SIZE)))
    columns = version.content["columns"][:_MOST_COLUMNS]
    stop = page * _PAGE_SIZE
    rows = server.store.datasets.rows(version.dataset_key or 0, stop - _PAGE_SIZE, stop)
    return render(
        request,
        "dataset.html",
        tab="rows",
        **history_of(server, "dataset", version),
        columns=columns,
        rows=[[cell_text(row.get(column)) for column in columns] for row in rows],
        page=page,
        size=_PAGE_SIZE,
    )


@router.get("/{reference}/versions")
def show_versions(request: Request, server: Server, reference: str) -> Response:
    return _versions(request, server, reference)


@router.post("/{name}/uploads")
def upload_version(request: Request, server: Server, name: str, form: Posted) -> Response:
    try:
        return _add(request, server, name, form)
    except InputError as error:
        return _versions(request, server, name, form, problem_of(error, server).message)


@router.get("/{reference}/runs")
def show_uses(request: Request, server: Server, reference: str, page: int = 1) -> Response:
    version = server.store.library.find("dataset", reference)
    history = history_of(server, "dataset", version) | uses_of(server, "dataset", version, page)
    return render(request, "dataset.html", tab="runs", **history)


@router.get("/{name}/changes")
def show_changes(
    request: Request, server: Server, name: str, old: int, new: int, page: int = 1
) -> Response:
    before, after = pair_of(server, "dataset", name, old, new)
    page = max(1, min(page, 2**31))
    diff = dataset_diff(
        server.store, before, after, range((page - 1) * _PAGE_SIZE, page * _PAGE_SIZE)
    )
    return render(
        request,
        "dataset_changes.html",
        versions=server.store.library.versions("dataset", name),
        old=before,
        new=after,
        diff=diff,
        changes=list(map(partial(_changed_cells, diff), diff.changed_from, diff.changed.examples)),
        cell_text=cell_text,
        most_columns=_MOST_COLUMNS,
        page=page,
        size=_PAGE_SIZE,
    )


@router.post("/{reference}/restore")
def restore_dataset(request: Request, server: Server, reference: str) -> Response:
    return restore(request, server, "dataset", reference)


@router.post("/{reference}/delete")
def delete_dataset(request: Request, server: Server, reference: str) -> Response:
    return delete(request, server, "dataset", reference)


@router.get("/{reference}/download/{ending}")
def download(server: Server, reference: str, ending: Literal["csv", "jsonl"]) -> Response:
    version = server.store.library.find("dataset", reference)
    write, kind = _DOWNLOADS[ending]
    folder = scratch_folder()
    path = Path(folder.name, "rows")
    with path.open("w", encoding="utf-8", newline="") as file:
        write(partial(server.store.datasets.rows, version.dataset_key or 0), file)
    name = f"{version.name}-v{version.number}.{ending}"
    return FileResponse(
        path, media_type=kind, filename=name, background=BackgroundTask(folder.cleanup)
    )


def _add(request: Request, server: Context, name: str, form: Form) -> Response:
    with uploaded(form) as file:
        added = add_dataset(server.store, name, file, form.text("note").strip() or None)
    return go_to_added(request, "dataset", *added)


def _list(
    request: Request, server: Context, form: Form | None = None, problem: str = ""
) -> Response:
    newest = sorted(server.store.library.newest("dataset"), key=lambda each: -each.created_at)
    status = 400 if problem else 200
    return render(
        request, "datasets.html", status=status, datasets=newest, form=form, problem=problem
    )


def _versions(
    request: Request, server: Context, reference: str, form: Form | None = None, problem: str = ""
) -> Response:
    history = history_of(server, "dataset", server.store.library.find("dataset", reference))
    status = 400 if problem else 200
    return render(
        request,
        "dataset.html",
        tab="versions",
        status=status,
        form=form,
        problem=problem,
        **history,
    )


def _changed_cells(
    diff: DatasetDiff, old: Fields, new: Fields
) -> tuple[str, list[tuple[str, str, str]]]:
    """The row's id, and each column that differs with its two values."""
    cells, unshared = [], {*diff.columns_added, *diff.columns_removed}
    for column in old | new:
        pair = old.get(column), new.get(column)
        is_empty = all(is_no_cell(value, column in unshared) for value in pair)
        if is_empty or digest(pair[0]) == digest(pair[1]):
            continue
        before, after = ("" if value is None else "\n".join(_outline(value)) for value in pair)
        if before == after:  # such as 1 and "1", which only JSON tells apart
            before, after = (as_text([value])[1:-1] for value in pair)
        if (same := Prefix.similarity(before, after)) > 2 * _LEAD_IN:
            before, after = (f"…{text[same - _LEAD_IN :]}" for text in (before, after))
        cells.append((column, cell_text(before), cell_text(after)))
    return cell_text(new.get(diff.matched_by or "")), cells[:_MOST_COLUMNS]


def cell_text(value: Any) -> str:
    """A nested value becomes an outline. A long one is cut, and says so."""
    text = ""
    for line in () if value is None else _outline(value):
        text += line[: _MOST_CHARACTERS + 1] + "\n"
        if len(text) > _MOST_CHARACTERS + 1:
            return f"{text[:_MOST_CHARACTERS]}… (download the dataset for the rest)"
    return text[:-1]


def _outline(value: Any) -> Iterator[str]:
    if not _is_nested(value):
        yield as_text(value)
    elif isinstance(value, list):
        for item in value:
            for place, line in enumerate(_outline(item)):
                yield f"{'  ' if place else '• '}{line}"
    else:
        for key, item in value.items():
            if _is_nested(item):
                yield f"{key}:"
                yield from (f"  {line}" for line in _outline(item))
            else:
                yield f"{key}: {as_text(item)}"


def _is_nested(value: Any) -> bool:
    return isinstance(value, dict | list) and bool(value)
