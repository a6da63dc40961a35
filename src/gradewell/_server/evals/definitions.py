"""The routes of evals."""

from typing import Annotated, Literal

from fastapi import APIRouter, Response
from msgspec import Meta, Struct

from gradewell._core.errors import InputError
from gradewell._core.values import Fields
from gradewell._server.context import Server
from gradewell._server.errors import json_response
from gradewell._server.evals.criteria import accepted
from gradewell._server.evals.data_sources import ItemSchema
from gradewell._server.evals.runs import remove
from gradewell._server.evals.wire import Json, Named, Paging, hosted, listing, read
from gradewell._store.evals import Cursor, Eval

router = APIRouter()

_HOSTED_CONFIGS = ("logs", "stored_completions", "azure_ai_source")
_SAMPLE_SCHEMA = {
    "type": "object",
    "properties": {
        "output_text": {"type": "string"},
        "output_json": {},
        "choices": {"type": "array", "items": {"type": "object"}},
        "output_tools": {"type": "array", "items": {"type": "object"}},
    },
}


class _Config(Struct):
    type: str
    item_schema: Fields | None = None
    include_sample_schema: bool | None = None


class _NewEval(Named, kw_only=True):
    data_source_config: _Config
    testing_criteria: Annotated[list[Fields], Meta(min_length=1, max_length=100)]


@router.post("/evals", status_code=201)
def create_eval(server: Server, body: Json) -> Response:
    """Takes data_source_config, testing_criteria, name and metadata."""
    given = read(body, _NewEval)
    config = _config(given.data_source_config)
    criteria = accepted(server, given.testing_criteria)
    created = server.store.evals.create(given.name or "", given.metadata or {}, config, criteria)
    return json_response(_described(created), 201)


def _config(given: _Config) -> Fields:
    cure = 'Give data_source_config the type "custom", and an item_schema.'
    if given.type in _HOSTED_CONFIGS:
        raise hosted(f'The data_source_config "{given.type}"', cure)
    if given.type != "custom" or given.item_schema is None:
        raise InputError(cure)
    ItemSchema(given.item_schema)
    sample = {"sample": _SAMPLE_SCHEMA} if given.include_sample_schema else {}
    parts = {"item": given.item_schema, **sample}
    schema = {"type": "object", "properties": parts, "required": list(parts)}
    return {"type": "custom", "schema": schema}


@router.get("/evals")
def list_evals(
    server: Server, cursor: Paging, order_by: Literal["created_at", "updated_at"] = "created_at"
) -> Response:
    found = server.store.evals.page(cursor, by_update=order_by == "updated_at")
    return listing(found, cursor, lambda page: map(_described, page))


@router.get("/evals/{eval_id}")
def read_eval(server: Server, eval_id: str) -> Response:
    return json_response(_described(server.store.evals.find(eval_id)))


@router.post("/evals/{eval_id}")
def update_eval(server: Server, eval_id: str, body: Json) -> Response:
    """Only its name and metadata can change."""
    given = read(body, Named)
    return json_response(_described(server.store.evals.update(eval_id, given.name, given.metadata)))


@router.delete("/evals/{eval_id}")
def delete_eval(server: Server, eval_id: str) -> Response:
    """Delete an eval with its runs."""
    store = server.store
    store.evals.find(eval_id)
    for linked in store.eval_runs.each(eval_id, Cursor(None, 100, descending=True)):
        remove(store, linked.run)
    store.evals.delete(eval_id)
    return json_response({"object": "eval.deleted", "deleted": True, "eval_id": eval_id})


def _described(found: Eval) -> Fields:
    return {
        "id": found.id,
        "object": "eval",
        "created_at": int(found.created_at),
        "name": found.name,
        "metadata": found.tags,
        "data_source_config": found.config,
        "testing_criteria": found.criteria,
    }
