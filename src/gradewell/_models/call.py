"""One call to a model: a request in the form that it accepts, signed, sent and read."""

import os
import re
import time
from contextlib import nullcontext

from msgspec.structs import replace
from yarl import URL

from gradewell._core.chat import GREETING, ChatReply, ChatRequest
from gradewell._core.secrets import hidden_in_error
from gradewell._core.step import USER_CALLS_AT_ONCE
from gradewell._core.stopwatch import timed_call
from gradewell._models.connection import Connection
from gradewell._models.credentials import TokenSource
from gradewell._models.dialect import JSON_SCHEMA, PLAIN_TEXT, Dialect, blames_format, format_level
from gradewell._models.limits.limiter import MAX_IN_FLIGHT, Limiter
from gradewell._models.limits.tokens import estimate_prompt_tokens, output_cap
from gradewell._models.problems import Problem
from gradewell._models.providers.base import Body, Provider, to_json
from gradewell._models.providers.function import ModelFunction
from gradewell._models.retries import MAX_TRIES, Call, Server, shared_server
from gradewell._models.scope import CallScope
from gradewell._models.transport import Response, Transport
from gradewell._models.truncation import CutGuard

_FAILURES_BEFORE_FALLBACK = 3  # some servers meet a format that they lack with a bare 500
_REFUSALS_BEFORE_CHECK = 8  # calls in a row; it doubles with each check, up to the next figure
_MOST_REFUSALS_BEFORE_CHECK = 64
_OF_THE_TASK = ("response_format", "tools", "tool_choice", "parallel_tool_calls")
_VARYING = re.compile(r"\S*\d\S*")  # a word such as a request's id, or an amount

# Connections that differ only in their key or prices share a quota.
_limiters: dict[tuple[int, str, str], Limiter] = {}


async def call_model(connection: Connection, request: ChatRequest, scope: CallScope) -> ChatReply:
    if connection.function:
        return await _call_function(connection.function, connection, request, scope)
    call = _ModelCall(shared_server(connection, _ModelServer), request, scope)
    most_in_flight = scope.concurrency or MAX_IN_FLIGHT
    return await call.reply(scope.slots, most_in_flight, _spacing(connection, request))


async def _call_function(
    function: ModelFunction, connection: Connection, request: ChatRequest, scope: CallScope
) -> ChatReply:
    """It is tried once, since only the function knows which of its errors will pass."""
    messages = Dialect(connection).body(request, PLAIN_TEXT)["messages"]
    limiter = _limiters.setdefault((os.getpid(), connection.url, function.fingerprint), Limiter())
    most, spacing = scope.concurrency or USER_CALLS_AT_ONCE, _spacing(connection, request)
    async with scope.slots or nullcontext(), limiter.turn(most, spacing, function) as turn:
        with timed_call() as watch:
            text = await function.text(messages, scope.timeout)
        limiter.replied(turn, time.monotonic(), scope.timeout)
    return ChatReply(text, "stop", connection.model, seconds=watch.seconds)


def _spacing(connection: Connection, request: ChatRequest) -> float:
    """A request's share, in seconds, of the limits that the user set."""
    options = connection.options
    spacing = 60 / options.requests_per_minute if options.requests_per_minute else 0.0
    if options.tokens_per_minute:
        tokens = estimate_prompt_tokens(request) + output_cap(request)
        spacing = max(spacing, 60 * tokens / options.tokens_per_minute)
    return spacing


class _ModelServer(Server):
    def __init__(self, connection: Connection) -> None:
        limiter = _limiters.setdefault((os.getpid(), connection.url, connection.model), Limiter())
        # yarl would undo the escape of a colon, and AWS signs a path as it is written.
        url = URL(connection.url, encoded="%3A" in connection.url and connection.url.isascii())
        transport = Transport(url, connection.options.ca_bundle)
        super().__init__(connection.label, transport, limiter)
        self.connection = connection
        self.dialect = Dialect(connection)
        self.guard = CutGuard(connection)
        self.refusals_before_check = _REFUSALS_BEFORE_CHECK
        _ = connection.prices  # loaded now, or the wait would count in some reply's latency
        self.tokens = None if connection.credential is None else TokenSource(connection.credential)


class _ModelCall(Call[ChatReply]):
    """Between tries, it changes the request's form or signs in again, where that may help."""

    _server: _ModelServer

    def __init__(self, server: _ModelServer, request: ChatRequest, scope: CallScope) -> None:
        super().__init__(server, scope.timeout)
        self._scope = scope
        self._request = request
        self._sent: Body = {}  # in the latest try
        self._format_limit = JSON_SCHEMA
        self._had_worked = server.last_success is not None
        self._has_signed_in_again = False

    async def _try(self) -> ChatReply | Problem:
        self._sent = self._server.dialect.body(self._request, self._format_limit)
        self._received: list[ChatReply] = []
        outcome = await self._server.guard.reply(self, self._sent, self._scope.is_target)
        for reply in self._received:
            if reply is not outcome:  # it was to a cut prompt, or only counted one
                self._scope.charge(self._server.connection, self._request, reply)
        return outcome

    async def look_up(self, url: str, body: Body | None) -> bytes | Problem:
        response = await self._send(to_json(body) if body else None, url)
        return response if isinstance(response, Problem) else response.body

    async def _send(self, payload: bytes | None, url: str | None) -> Response | Problem:
        server = self._server
        headers = await server.connection.provider.sign(server.connection, payload or b"")
        if token := server.tokens and await server.tokens.token():
            headers["authorization"] = f"Bearer {token}"
        for name, value in server.connection.options.extra_headers.items():
            headers[name.lower()] = value
        method = "POST" if payload else "GET"
        response = await server.transport.send(payload, headers, method, URL(url) if url else None)
        if not isinstance(response, Problem) and response.status == 401 and server.tokens and token:
            server.tokens.discard(token)
        return response

    async def exchange(
        self, provider: Provider, body: Body, url: str | None = None
    ) -> ChatReply | Problem:
        server = self._server
        response = await self._send(to_json(provider.encode(body)), url)
        if isinstance(response, Problem):
            return response
        if response.status < 300 and (reply := provider.decode(response.body)):
            # Server errors before any success may have been an outage, and not the format's fault.
            is_proof = self._had_worked or self._failures < _FAILURES_BEFORE_FALLBACK
            server.dialect.accepted(self._sent, self._format_limit if is_proof else JSON_SCHEMA)
            self._received.append(replace(reply, seconds=response.seconds))
            return self._received[-1]
        text = hidden_in_error(response.body.decode("utf-8", "replace"), server.connection.secrets)
        return provider.classify(
            response.status,
            response.headers,
            text,
            has_worked=server.last_success is not None,
            signs_in=server.connection.signs_in,
        )

    def _raise_if_stopped(self) -> None:
        super()._raise_if_stopped()
        if self._scope.is_target:  # this stops its own run, and no other user of the model
            dialect = self._server.dialect
            dialect.require_as_set(self._request, dialect.body(self._request, self._format_limit))

    async def _examine(self, problem: Problem) -> None:
        """After several refusals in a row, a bare greeting shows whether the rows are to blame."""
        server = self._server
        if not self._is_unexplained(problem):
            return
        server.setback.seconds(time.monotonic())
        server.refusals += self._refused_in is None
        self._refused_in = server.setback
        if server.refusals < server.refusals_before_check:
            return
        server.refusals_before_check = min(2 * server.refusals, _MOST_REFUSALS_BEFORE_CHECK)
        server.refusals = 0
        settings = {k: v for k, v in self._request.parameters.items() if k not in _OF_THE_TASK}
        greeting = ChatRequest(GREETING.messages, settings)
        outcome = await _ModelCall(server, greeting, self._scope)._timed_try()
        if not isinstance(outcome, Problem):
            self._scope.charge(server.connection, greeting, outcome)
            server.succeeded(time.monotonic())
        elif _VARYING.sub("", outcome.message) == _VARYING.sub("", problem.message):
            raise self._stop(
                f"{problem.message} It answers every request so, even a greeting. "
                "Check the account, the server and the model's parameters."
            )

    def _is_unexplained(self, problem: Problem) -> bool:
        is_last_try = problem.remedy == "retry" and self._failures + 1 >= MAX_TRIES
        is_refusal = problem.kind == "rejected" and problem.remedy in ("adapt", "fail")
        if not (is_refusal or (is_last_try and problem.kind == "server")):
            return False
        is_learned = problem.remedy != "fail" and self._server.dialect.learn(self._sent, problem)
        return not (is_learned or blames_format(self._sent, problem))

    def _recover(self, problem: Problem) -> float:
        server = self._server
        if problem.remedy in ("adapt", "retry") and self._adapt(problem):
            return 0.0
        token_worked = server.tokens and server.last_success  # so it may have expired early
        if problem.remedy == "sign_in" and token_worked and not self._has_signed_in_again:
            self._has_signed_in_again = True
            return 0.0
        return super()._recover(problem)

    def _adapt(self, problem: Problem) -> bool:
        dialect = self._server.dialect
        if dialect.learn(self._sent, problem):
            return True
        is_suspect = problem.remedy == "adapt" and dialect.format_is_untried(self._sent)
        if is_suspect or blames_format(self._sent, problem):
            self._format_limit = format_level(self._sent) - 1
            return True
        return False

    def _retry(self, problem: Problem) -> float:
        delay = super()._retry(problem)
        is_persistent = problem.kind == "server" and self._failures >= _FAILURES_BEFORE_FALLBACK
        if is_persistent and self._server.dialect.format_is_untried(self._sent):
            self._format_limit = format_level(self._sent) - 1
        return delay
