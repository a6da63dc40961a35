"""From a script's step to the HTTP response. A good reply travels as a `Fault` of status 200."""

import json
import math
import time
from collections.abc import Callable, Sequence
from email.utils import formatdate
from typing import Any

from aiohttp import web

from gradewell._core.errors import InputError
from gradewell.testing._script import Fault, Odds, ReceivedRequest, Step, choice

MODEL = "scripted-judge"

_USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
_PLAIN_VERDICT = {"type": "object", "properties": {"reason": {"type": "string"}, "score": {}}}

Embed = Callable[[str], Sequence[float]]


def answer_to(request: ReceivedRequest, step: Step, embed: Embed) -> Fault:
    while isinstance(step, Fault) and step._only_if and not step._only_if(request):
        step = step._otherwise
    if isinstance(step, Fault):
        return step
    if "input" in request.body:
        return _embeddings(request.body, embed)
    if isinstance(step, Odds):
        return completion(_choice_with_odds(step, request))
    return completion(choice(_reply_text(step, request)))


def completion(chosen: dict[str, Any]) -> Fault:
    return Fault(_choice=chosen)


def _embeddings(body: dict[str, Any], embed: Embed) -> Fault:
    texts = [body["input"]] if isinstance(body["input"], str) else body["input"]
    data = [
        {"object": "embedding", "index": index, "embedding": list(embed(text))}
        for index, text in enumerate(texts)
    ]
    usage = dict.fromkeys(("prompt_tokens", "total_tokens"), _USAGE["prompt_tokens"])
    model = body.get("model", MODEL)
    return Fault(body={"object": "list", "model": model, "data": data, "usage": usage})


def _choice_with_odds(odds: Odds, request: ReceivedRequest) -> dict[str, Any]:
    ranked = sorted(odds.scores.items(), key=lambda item: -item[1])
    rivals = [_token(f" {score}", chance) for score, chance in ranked if chance > 0]
    opening = f'{{"reason": {json.dumps(odds.reason, ensure_ascii=False)}, "score":'
    score = rivals[0] | {"top_logprobs": rivals[: request.body.get("top_logprobs") or 0]}
    tokens = [_token(opening), score, _token("}")]
    reply = choice("".join(token["token"] for token in tokens))
    return reply | {"logprobs": {"content": tokens}} if request.body.get("logprobs") else reply


def _token(text: str, probability: float = 1.0) -> dict[str, Any]:
    return {"token": text, "logprob": math.log(probability), "bytes": list(text.encode())}


def _reply_text(step: object, request: ReceivedRequest) -> str:
    if isinstance(step, str):
        return step
    if isinstance(step, int | float):
        asked = (request.body.get("response_format") or {}).get("json_schema", {}).get("schema")
        return json.dumps(_filled(asked or _PLAIN_VERDICT, step))
    if isinstance(step, dict):
        return json.dumps(step, ensure_ascii=False)
    raise InputError(f"A script's step is a score, a str, a dict, Odds or a Fault, not {step!r}.")


def _filled(schema: dict[str, Any], score: float) -> Any:
    match schema.get("type"):
        case "object":
            return {key: _filled(each, score) for key, each in schema.get("properties", {}).items()}
        case "array":
            return []
        case "boolean":
            return bool(score)
        case "string":
            return schema.get("enum", [f"The script gave a score of {score}."])[0]
    return score


def response(answer: Fault, model: str) -> web.Response:
    body = answer.body
    if answer._choice:
        body = {
            "id": "chatcmpl-scripted",
            "object": "chat.completion",
            "created": 0,
            "model": model,
            "choices": [answer._choice],
            "usage": _USAGE,
        }
    headers = dict(answer.headers)
    if answer._retry_date_in is not None:
        moment = math.ceil(time.time() + answer._retry_date_in)
        headers["Retry-After"] = formatdate(moment, usegmt=True)
    if isinstance(body, dict):
        body = json.dumps(body)
        headers.setdefault("Content-Type", "application/json")
    content = body.encode() if isinstance(body, str) else body
    return web.Response(status=answer.status, body=content, headers=headers)
