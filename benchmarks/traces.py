"""Spans a second that `gradewell serve` stores, beside a server that only parses them.

Each is sent a tenth of the spans and then the rest, to show whether its memory grows.
Set GRADEWELL_STORE to an empty PostgreSQL database to measure that.
"""

import contextlib
import http.client
import multiprocessing
import os
import random
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import psutil
from harness import parser_for
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from gradewell._store import Store

BATCH, SPANS_A_TRACE, EXPORTERS = 512, 4, 4
MARK = b"\xfe" * 8  # the part of each trace id that differs between batches


def template(characters: int) -> bytes:
    request, chance = ExportTraceServiceRequest(), random.Random(0)
    spans = request.resource_spans.add().scope_spans.add().spans
    for number in range(BATCH):
        trace, place = divmod(number, SPANS_A_TRACE)
        span = spans.add(name="chat", span_id=(place + 1).to_bytes(8))
        span.trace_id = MARK + trace.to_bytes(8)
        span.parent_span_id = place.to_bytes(8) if place else b""
        span.start_time_unix_nano = span.end_time_unix_nano = time.time_ns()
        span.attributes.add(key="input.value").value.string_value = "x" * characters
        for key in range(9):
            span.attributes.add(key=f"llm.detail.{key}").value.int_value = chance.randrange(1000)
    return request.SerializeToString()


def only_parse(listener: socket.socket) -> None:
    import uvicorn
    from starlette.applications import Starlette
    from starlette.responses import Response
    from starlette.routing import Route

    async def parse(request):
        ExportTraceServiceRequest.FromString(await request.body())
        return Response()

    app = Starlette(routes=[Route("/v1/traces", parse, methods=["POST"])])
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


@contextlib.contextmanager
def bare_server() -> Iterator[tuple[int, int]]:
    """Its port and process id."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        process = multiprocessing.Process(target=only_parse, args=[listener])
        process.start()
        try:
            yield listener.getsockname()[1], process.pid
        finally:
            process.kill()


@contextlib.contextmanager
def our_server(store: str) -> Iterator[tuple[int, int]]:
    options = ["--port", "0", "--no-worker", "--store", store]
    command = [sys.executable, "-m", "gradewell", "serve", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield int(process.stderr.readline().rpartition(":")[2]), process.pid
        finally:
            process.terminate()


def export(port: int, body: bytes, number: int) -> None:
    body = body.replace(MARK, random.Random(number).randbytes(8))
    while True:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            connection.request("POST", "/v1/traces", body, {"Content-Type": "application/protobuf"})
            status = connection.getresponse().status
        if status == 200:
            return
        assert status in (429, 503), status


def measure(name: str, port: int, pid: int, body: bytes, batches: int) -> float:
    server, sizes = psutil.Process(pid), []
    with ThreadPoolExecutor(EXPORTERS) as pool:
        for numbers in (range(batches // 10), range(batches // 10, batches)):
            start, peak = time.perf_counter(), 0
            for _ in pool.map(partial(export, port, body), numbers):
                peak = max(peak, sum(p.memory_info().rss for p in (server, *server.children())))
            rate = len(numbers) * BATCH / (time.perf_counter() - start)
            sizes.append(f"{peak / 1e6:.0f} MB up to {numbers.stop * BATCH:,} spans")
    print(f"{name}: {rate:,.0f} spans/s; {', '.join(sizes)}")
    return rate


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--batches", type=int, default=400, help=f"of {BATCH} spans")
    parser.add_argument("--characters", type=int, default=500, help="of text in each span")
    options = parser.parse_args()
    body = template(options.characters)
    with bare_server() as server:
        bare = measure("Only parsing", *server, body, options.batches)
    with tempfile.TemporaryDirectory() as folder:
        location = os.environ.get("GRADEWELL_STORE", folder)
        with our_server(location) as server:
            ours = measure("gradewell", *server, body, options.batches)
        with Store(location) as store:
            assert sum(each.spans for each in store.traces.services()) == options.batches * BATCH
    print(f"Ratio: {ours / bare:.3f}")


if __name__ == "__main__":
    main()
