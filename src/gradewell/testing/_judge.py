"""An OpenAI-compatible server that says what it is told to."""

import asyncio
import json
import math
import re
import socket
import string
import threading
import time
from collections.abc import Callable, Sequence
from email.utils import formatdate
from typing import Any, Self

import msgspec
from aiohttp import web

from gradewell._core.errors import GradewellError, InputError, require_positive
from gradewell.testing._script import Fault, Odds, ReceivedRequest, Script, Step, choice

_PATH = re.compile(r"(/v1|/openai/v1|/openai/deployments/[^/]+)/(chat/completions|embeddings)")

_used_ports: set[int] = set()

MODEL = "scripted-judge"

_USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
_PLAIN_VERDICT = {"type": "object", "properties": {"reason": {"type": "string"}, "score": {}}}

Embed = Callable[[str], Sequence[float]]


class ScriptedJudge:
    """Serves the chat API on a loopback port, for the length of a `with` block.

    `script` is a score, the reply's text, a dict to send as JSON, `Odds`, a `Fault`, a list of
    these (used in turn; the last repeats), or a function that picks one for each `ReceivedRequest`.
    It may be replaced while the judge runs. With `api_key`, any other key or token gets a 401. With
    `quota`, requests beyond that many a second get a 429 with a wait hint, and use up no step.

    A score fills whatever schema is asked for: each number is the score, true or false is whether
    it is other than 0, a choice is the first on offer, and a list is empty.

    Unless the script gives a `Fault`, a request for embeddings gets `embed(text)` for each text.
    By default that is how often each letter occurs.

    Pass `model_config`, `azure_model_config` or `url` to the code under test. Afterwards, look at
    `requests`, `peak_in_flight` and `throttled`, the number that `quota` refused. `latency` delays
    each reply with status 200 by that many seconds. A reply counts 100 prompt and 10 completion
    tokens. What a script's function raises is raised again when the block ends.
    """

    def __init__(
        self,
        script: Script = 5,
        *,
        latency: float = 0,
        api_key: str | None = None,
        quota: float | None = None,
        embed: Callable[[str], Sequence[float]] | None = None,
    ) -> None:
        require_positive("quota", quota)
        self.quota = quota
        self.embed = embed or _letter_counts
        self.throttled = 0
        self._refilled_at = 0.0  # when the quota will be whole again
        self.script = script
        self.latency = latency
        self.api_key = api_key
        self.requests: list[ReceivedRequest] = []
        self.peak_in_flight = 0
        self._in_flight = 0
        self._port: int | None = None
        self._script_error: BaseException | None = None

    @property
    def script(self) -> Script:
        return self._script

    @script.setter
    def script(self, script: Script) -> None:
        if isinstance(script, list | tuple) and not script:
            raise InputError("A script needs at least one step.")
        self._script = script
        self._turn = 0

    @property
    def url(self) -> str:
        return f"{self._origin}/v1"

    @property
    def model_config(self) -> dict[str, Any]:
        key = {"api_key": self.api_key} if self.api_key else {}
        return {"type": "openai", "base_url": self.url, "model": MODEL, **key}

    @property
    def azure_model_config(self) -> dict[str, Any]:
        return {
            "azure_endpoint": self._origin,
            "azure_deployment": MODEL,
            "api_key": self.api_key or "any-key",
            "api_version": "2024-10-21",
        }

    @property
    def _origin(self) -> str:
        if self._port is None:
            raise GradewellError("Start the judge first: `with ScriptedJudge() as judge:`.")
        return f"http://127.0.0.1:{self._port}"

    def __enter__(self) -> Self:
        listener = _listen()
        self._port = listener.getsockname()[1]
        self._loop = asyncio.new_event_loop()
        self._closing = asyncio.Event()
        self._thread = threading.Thread(target=self._run, args=[listener], name=MODEL, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()
        if self._script_error:  # such as a failed assert, which the client saw only as a 400
            raise self._script_error

    def _run(self, listener: socket.socket) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve(listener))

    async def _serve(self, listener: socket.socket) -> None:
        server = web.Server(self._handle, access_log=None, handler_cancellation=True)
        listening = await self._loop.create_server(server, sock=listener, backlog=1024)
        await self._closing.wait()
        listening.close()
        await asyncio.sleep(0)  # connections that were just accepted join the list
        for connection in server.connections:
            if connection.transport:
                connection.transport.abort()
        await asyncio.sleep(0)

    async def _handle(self, http: web.BaseRequest) -> web.Response:
        if http.method != "POST" or not _PATH.fullmatch(http.path):
            return response(Fault.error(404, f"Nothing is served at {http.path}."), MODEL)
        try:
            body = msgspec.json.decode(await http.content.read(), type=dict[str, Any])
        except msgspec.DecodeError as error:
            return response(Fault.error(400, f"The body is not a JSON object: {error}"), MODEL)
        request = ReceivedRequest(http.path_qs, http.headers, body)
        self.requests.append(request)
        self._in_flight += 1
        self.peak_in_flight = max(self.peak_in_flight, self._in_flight)
        try:
            answer = self._answer(request)
            if self.latency and answer.status == 200:  # providers refuse at once
                await asyncio.sleep(self.latency)
            if answer._silence == "hang":
                await self._closing.wait()
            if answer._silence and http.transport:
                http.transport.abort()
            return response(answer, body.get("model", MODEL))
        finally:
            self._in_flight -= 1

    def _answer(self, request: ReceivedRequest) -> Fault:
        bearer = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if self.api_key and self.api_key not in (bearer, request.headers.get("api-key")):
            return Fault.wrong_key()
        if wait := self._wait_for_quota():
            self.throttled += 1
            return Fault.throttle(wait + 0.001)  # the hint is rounded
        try:
            return answer_to(request, self._next_step(request), self.embed)
        except BaseException as error:  # pytest.fail is not an Exception
            self._script_error = self._script_error or error
            return Fault.error(400, f"The script raised {type(error).__name__}.")

    def _wait_for_quota(self) -> float:
        """A token bucket that holds one second's requests."""
        if not self.quota:
            return 0.0
        now, share = time.monotonic(), 1 / self.quota
        owed = max(0.0, self._refilled_at - now) + share
        wait = max(0.0, owed - max(1.0, share))
        if not wait:
            self._refilled_at = now + owed
        return wait

    def _next_step(self, request: ReceivedRequest) -> Step:
        script = self._script
        if callable(script):
            return script(request)
        if isinstance(script, int | float | str | dict | Odds | Fault):
            return script
        self._turn += 1
        return script[min(self._turn, len(script)) - 1]


def _letter_counts(text: str) -> list[float]:
    return [text.lower().count(letter) for letter in string.ascii_lowercase]


def _listen() -> socket.socket:
    """A port that no earlier judge had, since clients remember what they learn of an address."""
    for _ in range(100):
        listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        port = listener.getsockname()[1]
        if port not in _used_ports:
            _used_ports.add(port)
            return listener
        listener.close()
    _used_ports.clear()
    return _listen()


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
