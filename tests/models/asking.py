"""A small judge, as an evaluator would build one."""

import asyncio

from gradewell._core.chat import ChatRequest, json_schema_format
from gradewell._core.errors import RowError
from gradewell._core.loops import run_blocking
from gradewell._models.connection import resolve_connection
from gradewell._models.model import Model
from gradewell._models.replies import read_json_object, read_number
from gradewell._models.scope import call_scope
from gradewell.testing import Fault

FORMAT = json_schema_format("verdict", {"score": {"type": "integer", "enum": [1, 2, 3, 4, 5]}})


def request(text="Grade this.", **parameters):
    messages = [{"role": "system", "content": "Be fair."}, {"role": "user", "content": text}]
    defaults = {"temperature": 0, "max_tokens": 800, "response_format": FORMAT}
    return ChatRequest(messages, defaults | parameters)


def read_score(reply):
    score = read_number(read_json_object(reply.text, required=["score"])["score"])
    if not 1 <= score <= 5:
        raise RowError("out_of_range", f"The score {score:g} is not from 1 to 5.")
    return score


def ask_all(config, requests, scope=None):
    """The score or the exception for each request, all asked at once."""
    model = Model(resolve_connection(config))

    async def gather():
        call_scope.set(scope)
        asked = (model.ask(each, read_score) for each in requests)
        return await asyncio.gather(*asked, return_exceptions=True)

    return [each if isinstance(each, Exception) else each[0] for each in run_blocking(gather())]


def ask(config, text="Grade this.", scope=None, **parameters):
    [outcome] = ask_all(config, [request(text, **parameters)], scope)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def completion(ending="stop", **fields):
    """A reply with the score 4, and this ending."""
    choice = {"message": {"content": '{"score": 4}'}, "finish_reason": ending}
    return Fault(body={"choices": [choice], **fields})


def complete(config, messages, **parameters):
    """The reply to these messages, as a target would get it."""
    model = Model(resolve_connection(config))
    return run_blocking(model.complete(ChatRequest(messages, parameters)))
