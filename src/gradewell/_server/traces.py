"""The OTLP/HTTP receiver, and the retention of what it receives."""

import asyncio
import contextlib
import functools
import logging
import threading
from collections.abc import AsyncIterator, Mapping

import msgspec
from fastapi import APIRouter, HTTPException, Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gradewell._core.errors import InputError
from gradewell._core.loops import in_background
from gradewell._data.traces.bodies import ENCODINGS, MOST_BYTES, MOST_SPANS, Body, TooLargeError
from gradewell._data.traces.otlp import Batch, UndecodableError
from gradewell._server.children import Task
from gradewell._server.context import Context, Server
from gradewell._server.errors import json_response
from gradewell._store import Store

_PATHS = ("/v1/traces", "/v1/logs", "/v1/metrics")
_JSON, _PROTOBUF = "application/json", "application/x-protobuf"
_MOST_BYTES_IN_FLIGHT = 2 * MOST_BYTES
_MOST_BYTES_DECODED_HERE = 2**19  # more could stall the server or fill its memory
_MOST_AT_WORK = 2  # one is decoded while another is written
_SECONDS_FOR_A_TURN = 4  # with the wait for the store, within an exporter's 10
_SECONDS_TO_SEND = _SECONDS_TO_DECODE = 120
_SECONDS_BETWEEN_SWEEPS = 60
_RETRY_AFTER = {"Retry-After": "1"}
_ADVICE = {401: {"WWW-Authenticate": "Bearer"}, 429: _RETRY_AFTER, 503: _RETRY_AFTER}
_BUSY = "The server is taking all the spans that it can. Send these again."
_KEY_WANTED = "Send a sender's key: OTEL_EXPORTER_OTLP_HEADERS=api-key=KEY."
_TOO_LARGE = (
    f"A request may hold {MOST_BYTES // 2**20} MB unpacked, and {MOST_SPANS:,} spans. "
    "Send fewer at a time: lower OTEL_BSP_MAX_EXPORT_BATCH_SIZE."
)

_log = logging.getLogger("gradewell.server")

router = APIRouter(tags=["OTLP"])


class Intake:
    """Bounds the bytes that have arrived and are not yet stored, and the work on them."""

    def __init__(self) -> None:
        self._bytes = 0
        self._turns = asyncio.Semaphore(_MOST_AT_WORK)

    @contextlib.asynccontextmanager
    async def body(self, request: Request) -> AsyncIterator[bytes]:
        """A request's body, once it is its turn."""
        chunks, size = [], 0
        try:
            try:
                async with asyncio.timeout(_SECONDS_TO_SEND):
                    async for chunk in request.stream():
                        chunks.append(chunk)
                        size += len(chunk)
                        self._bytes += len(chunk)
                        if self._bytes > _MOST_BYTES_IN_FLIGHT:
                            raise HTTPException(429, _BUSY)
                async with asyncio.timeout(_SECONDS_FOR_A_TURN):
                    await self._turns.acquire()
            except (TimeoutError, ClientDisconnect):
                raise HTTPException(429, _BUSY) from None
            try:
                chunks[:] = [b"".join(chunks)]
                yield chunks[0]
            finally:
                self._turns.release()
        finally:
            self._bytes -= size


@router.post("/v1/traces")
async def receive_traces(server: Server, request: Request) -> Response:
    """OTLP over HTTP, in protobuf or JSON. It is answered once its spans are stored."""
    kind = _media_type(request.headers)
    encoding = request.headers.get("content-encoding", "").lower() or "identity"
    if kind not in (_JSON, _PROTOBUF):
        raise HTTPException(415, f"Send OTLP with a Content-Type of {_PROTOBUF} or {_JSON}.")
    if encoding not in ENCODINGS:
        raise HTTPException(415, "Send OTLP uncompressed, or with a Content-Encoding of gzip.")
    intake: Intake = request.app.state.intake
    async with intake.body(request) as content:
        batch = await run_in_threadpool(_stored, server, Body(content, kind == _JSON, encoding))
    return _success(request.headers, batch.problem, batch.rejected)


@router.post("/v1/logs")
@router.post("/v1/metrics")
async def discard_other_signals(request: Request) -> Response:
    """For an app that exports everything to one address. Nothing is kept."""
    warning = (
        f"Only traces are kept, so what comes to {request['path']} is discarded. "
        "To send traces alone, set OTEL_EXPORTER_OTLP_TRACES_ENDPOINT."
    )
    _warn_once(warning)
    return _success(request.headers, warning)


def _stored(server: Context, body: Body) -> Batch:
    try:
        batch = body.decoded(_MOST_BYTES_DECODED_HERE)
    except TooLargeError:
        batch = _decoded_apart(server, body)
    server.store.traces.add(batch.spans)
    if batch.problem:
        _warn_once(f"Not all that came to /v1/traces was kept. {batch.problem}")
    return batch


def _decoded_apart(server: Context, body: Body) -> Batch:
    task = Task(body.decoded_in_a_child, _SECONDS_TO_DECODE)
    try:
        return msgspec.json.decode(server.children.do("Decoding spans", task), type=Batch)
    except UndecodableError:
        raise
    except TooLargeError:
        raise HTTPException(413) from None
    except InputError as error:  # the child was held up or killed, which may not happen again
        raise HTTPException(503, str(error)) from None


@functools.lru_cache(maxsize=100)
def _warn_once(message: str) -> None:
    """Most exporters do not show the warning in an answer."""
    _log.warning("%s", message)


class OtlpErrors:
    """Middleware. Gives every failure on an OTLP path, a refused key too, the protocol's form."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("path") not in _PATHS:
            return await self._app(scope, receive, send)
        sent: list[Message] = []

        async def hold(message: Message) -> None:
            sent.append(message)

        try:
            await self._app(scope, receive, hold)
            status = sent[0]["status"]
            if status < 400:
                for each in sent:
                    await send(each)
                return None
            problem = msgspec.json.decode(sent[1]["body"])["error"]["message"]
        except Exception:  # after a 500, the exporter would drop its batch
            _log.exception("A request to %s failed.", scope["path"])
            status, problem = 503, "The server failed. Its log says why."
        problem = {401: _KEY_WANTED, 413: _TOO_LARGE}.get(status, problem)
        return await _failure(Headers(scope=scope), status, problem)(scope, receive, send)


def _media_type(headers: Mapping[str, str]) -> str:
    kind = headers.get("content-type", "").partition(";")[0].strip().lower()
    return _PROTOBUF if kind == "application/protobuf" else kind


def _success(headers: Headers, warning: str, rejected: int = 0) -> Response:
    """Logs and metrics have an answer of the same form."""
    if _media_type(headers) != _PROTOBUF:
        partial = {"rejectedSpans": str(rejected)} if rejected else {}
        partial["errorMessage"] = warning
        return json_response({"partialSuccess": partial} if warning else {})
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

    answer = ExportTraceServiceResponse()
    if warning:
        answer.partial_success.rejected_spans = rejected
        answer.partial_success.error_message = warning
    return Response(answer.SerializeToString(), media_type=_PROTOBUF)


def _failure(headers: Headers, status: int, message: str) -> Response:
    """A google.rpc.Status."""
    advice = _ADVICE.get(status)
    if _media_type(headers) != _PROTOBUF:
        return json_response({"message": message}, status, advice)
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTracePartialSuccess

    # On the wire it is a Status, whose own class would need another package.
    content = ExportTracePartialSuccess(error_message=message).SerializeToString()
    return Response(content, status, advice, _PROTOBUF)


def retention(store: Store, days: float) -> contextlib.AbstractContextManager[None]:
    """Keep deleting the traces that were received longer ago than that."""

    def sweep(ended: threading.Event) -> None:
        while not ended.is_set():
            try:
                store.traces.delete(older_than_days=days)
            except Exception as error:  # the next sweep makes up for it
                _log.warning("Old traces could not be deleted. %s", error)
            ended.wait(_SECONDS_BETWEEN_SWEEPS)

    return in_background(sweep, "retention", patience=1)
