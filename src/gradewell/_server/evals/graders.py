"""The routes that check one grader, and try it on one sample."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from fastapi import APIRouter, Response
from msgspec import Struct

from gradewell._core.loops import run_blocking
from gradewell._core.scores import Failure, Outcome
from gradewell._core.secrets import hidden
from gradewell._core.values import Fields
from gradewell._data.namespaces import sample_of
from gradewell._evaluators.base import Evaluator, settle
from gradewell._evaluators.entries import BuildContext, build_evaluator, parse_entry
from gradewell._models.scope import CallScope, call_scope
from gradewell._server.context import Context, Server
from gradewell._server.errors import json_response
from gradewell._server.evals.criteria import grader_entry
from gradewell._server.evals.output_items import tokens
from gradewell._server.evals.wire import Json, read
from gradewell._server.trials import tried

router = APIRouter(prefix="/fine_tuning/alpha/graders")

# Not the threads that serve requests: graders that wait for a slow model would take them all.
_trials = ThreadPoolExecutor(16, thread_name_prefix="gradewell-grader")

_FLAGS = (
    *("formula_parse", "invalid_variable", "sample_parse", "truncated_observation"),
    *("unresponsive_reward", "other", "model_grader_parse", "model_grader_refusal"),
    *("model_grader_server", "python_grader_runtime", "python_grader_server"),
)
_MODEL_FLAGS = {
    **dict.fromkeys(("unreadable", "out_of_range", "cut_off"), "model_grader_parse"),
    **dict.fromkeys(("refusal", "content_filter"), "model_grader_refusal"),
    **dict.fromkeys(("timeout", "connection", "server", "rejected"), "model_grader_server"),
    "context_overflow": "truncated_observation",
}


class _Asked(Struct):
    grader: Fields


class _AskedToRun(_Asked):
    model_sample: str
    item: Fields | None = None


@router.post("/validate")
def validate_grader(server: Server, body: Json) -> Response:
    """Takes a grader. Nothing is run."""
    grader = read(body, _Asked).grader
    _built(server, grader)
    return json_response({"grader": grader})


@router.post("/run")
async def run_grader(server: Server, body: Json) -> Response:
    """Takes grader, model_sample and item. If the grader fails, the reward is null."""
    return await asyncio.wrap_future(_trials.submit(_tried, server, body))


def _tried(server: Context, body: Fields) -> Response:
    given = read(body, _AskedToRun)
    texts = {"item": given.item, "sample": given.model_sample}
    return json_response(
        tried(server, _built(server, given.grader), texts, partial(_graded, given))
    )


def _graded(given: _AskedToRun, server: Context) -> Fields:
    grader = _built(server, given.grader)
    row = {"item": given.item or {}, "sample": sample_of(given.model_sample, {})}
    scope, started = CallScope(), time.perf_counter()

    async def graded() -> Outcome:
        call_scope.set(scope)
        return await settle(grader.metrics, grader.perform(row))

    (score,) = hidden(run_blocking(graded())).scores
    kind = given.grader["type"]
    model = ", ".join(sorted({each.model for each in grader.connections})) or None
    parts = (score.details or {}).get("scores", {})
    metadata = {
        "name": given.grader.get("name") or kind,
        "type": kind,
        "execution_time": time.perf_counter() - started,
        "scores": parts,
        "token_usage": tokens(scope.usage) if model else None,
        "sampled_model_name": model,
        "errors": _errors(score.failure, kind, calls_model=model is not None),
    }
    return {
        "reward": score.value,
        "reason": str(score.failure) if score.failure else score.reason,
        "sub_rewards": parts,
        "model_grader_token_usage_per_model": {model: tokens(scope.usage)} if model else {},
        "metadata": metadata,
    }


def _built(server: Context, grader: Fields) -> Evaluator:
    name = str(grader.get("name") or "grader")
    entry = server.policy.admit(parse_entry(name, grader_entry(grader)))
    return build_evaluator(entry, BuildContext(connect=server.policy.connect))


def _errors(failure: Failure | None, kind: str, *, calls_model: bool) -> Fields:
    flag = message = None
    if failure:
        message = failure.message
        if failure.kind == "input":
            flag = "invalid_variable"
        elif kind == "python":
            flag = "python_grader_runtime"
        else:
            flag = _MODEL_FLAGS.get(failure.kind, "other") if calls_model else "other"
    return {f"{each}_error": each == flag for each in _FLAGS} | {
        "model_grader_server_error_details": message if flag == "model_grader_server" else None,
        "python_grader_runtime_error_details": message if flag == "python_grader_runtime" else None,
        "python_grader_server_error_type": None,
    }
