"""Receiving OTLP: what is acknowledged is stored, and every answer is one that exporters know."""

import base64
import copy
import gzip
import itertools
import json
import random
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import pytest
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTracePartialSuccess as Status,
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from starlette.testclient import TestClient
from typer.testing import CliRunner

from gradewell._cli.commands import app as commands
from gradewell._core.errors import InputError
from gradewell._core.settings import load_settings
from gradewell._data.traces import bodies
from gradewell._data.traces.span import Event, Span
from gradewell._server import traces as receiver
from gradewell._server.admission import ServerPolicy
from gradewell._server.app import create_app
from gradewell._server.context import Context
from gradewell._store import Store, traces as stored
from tests.stores import KINDS, empty_store

JSON, PROTOBUF = "application/json", "application/x-protobuf"
DAY = 86_400


def trace_id(number):
    return f"{number:032x}"


def span(trace=1, number=1, parent=0, **more):
    ids = {"traceId": trace_id(trace), "spanId": f"{number:016x}"}
    return ids | ({"parentSpanId": f"{parent:016x}"} if parent else {}) | more


def pairs(**values):
    return [{"key": key, "value": value} for key, value in values.items()]


def request(*spans, service="shop"):
    resource = {"attributes": [{"key": "service.name", "value": {"stringValue": service}}]}
    scope = {"scope": {"name": "tests"}, "spans": list(spans)}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [scope]}]}


def encoded(document, kind):
    if kind == JSON:
        return json.dumps(document).encode()
    document = copy.deepcopy(document)
    for each in document["resourceSpans"][0]["scopeSpans"][0]["spans"]:
        for key in each.keys() & {"traceId", "spanId", "parentSpanId"}:
            each[key] = base64.b64encode(bytes.fromhex(each[key])).decode()
    return ParseDict(document, ExportTraceServiceRequest(), True).SerializeToString()


def send(client, body, kind=JSON, encoding="identity", path="/v1/traces"):
    content = encoded(body, kind) if isinstance(body, dict) else body
    headers = {"Content-Type": kind, "Content-Encoding": encoding}
    return client.post(path, content=content, headers=headers)


def refusal(reply, kind=JSON):
    assert reply.headers["content-type"] == kind
    assert ("retry-after" in reply.headers) == (reply.status_code in (429, 503))
    if kind == JSON:
        return reply.status_code, reply.json()["message"]
    return reply.status_code, Status.FromString(reply.content).error_message


@pytest.fixture
def store(request):
    with empty_store(getattr(request, "param", "sqlite")) as location, Store(location) as opened:
        yield opened


@pytest.fixture
def client(store, monkeypatch):
    monkeypatch.setattr(receiver, "_SECONDS_FOR_A_TURN", 60)
    context = Context(store, ServerPolicy(load_settings(), None))
    with TestClient(create_app(context), "http://localhost") as client:
        yield client
    context.children.close()


in_each_store = pytest.mark.parametrize("store", KINDS, indirect=True)


@in_each_store
def test_every_encoding_gives_the_same_span(client, store):
    attributes = pairs(
        text={"stringValue": "九\0点"},
        count={"intValue": "-9007199254740993"},
        flag={"boolValue": False},
        odd={"arrayValue": {"values": [{"doubleValue": x} for x in ("NaN", "-Infinity", 0.5)]}},
        nested={"kvlistValue": {"values": pairs(raw={"bytesValue": "AP8="}, none={})}},
    )
    fields = {
        "name": "chat",
        "startTimeUnixNano": str(2**64 - 2),
        "endTimeUnixNano": 2**64 - 1,
        "status": {"code": 2, "message": "late"},
        "attributes": attributes,
        "events": [{"name": "e", "timeUnixNano": "7", "attributes": attributes[2:3]}],
        "droppedAttributesCount": 3,
        "fromTheFuture": {"a": 1},
    }
    packers = {"identity": bytes, "gzip": gzip.compress, "deflate": zlib.compress}
    for number, (kind, encoding) in enumerate(itertools.product((JSON, PROTOBUF), packers), 0xAB):
        sent = span(number, 2, 1, **fields) | {"traceId": trace_id(number).upper()}
        body = packers[encoding](encoded(request(sent, service="a\0b"), kind))
        reply = send(client, body, kind, encoding)
        assert (reply.status_code, reply.headers["content-type"]) == (200, kind)
        assert reply.content == (b"{}" if kind == JSON else b"")
        expected = Span(
            trace_id=trace_id(number),
            span_id="0000000000000002",
            parent_id="0000000000000001",
            name="chat",
            start_ns=2**64 - 2,
            end_ns=2**64 - 1,
            status=2,
            status_message="late",
            attributes={
                "text": "九\0点",
                "count": -9007199254740993,
                "flag": False,
                "odd": ["NaN", "-Infinity", 0.5],
                "nested": {"raw": "AP8=", "none": None},
            },
            events=[Event("e", 7, {"flag": False})],
            dropped_attributes=3,
            service="a\ufffdb",
            scope="tests",
        )
        assert store.traces.spans(trace_id(number)) == [expected]
    assert "2554-07-" in CliRunner().invoke(commands, ["traces", "--store", store.location]).stdout


def test_invalid_spans_are_counted_and_the_others_kept(client, store):
    mixed = request(span(1), span(0), span(2, 0), span(3) | {"spanId": "ab"})
    problem = "A span is invalid: its trace id must be 16 bytes, not all zero, and hex in JSON."
    answer = {"partialSuccess": {"rejectedSpans": "3", "errorMessage": problem}}
    assert send(client, mixed).json() == answer
    partial = ExportTraceServiceResponse.FromString(send(client, mixed, PROTOBUF).content)
    assert partial == ParseDict(answer, ExportTraceServiceResponse())
    assert [trace.id for trace in store.traces.find("shop")] == [trace_id(1)]


def test_what_cannot_be_decoded_is_refused_in_its_own_type(client, store):
    whole = gzip.compress(encoded(request(span()), JSON))
    for body, kind, encoding, problem in [
        (b"{", JSON, "identity", "not an OTLP request in JSON"),
        (b"[]", JSON, "identity", "where an object belongs"),
        (b"[" * 100_000, JSON, "identity", "not an OTLP request in JSON"),
        (b'{"resourceSpans": 1}', JSON, "identity", "resourceSpans has the wrong type"),
        (b"\xff\xff", PROTOBUF, "identity", "not an OTLP request in protobuf"),
        (b"plain", PROTOBUF, "gzip", "not valid gzip"),
        (whole[:-4], JSON, "gzip", "not valid gzip"),
        (zlib.compress(b"{}")[:-2], JSON, "deflate", "cut short"),
    ]:
        status, message = refusal(send(client, body, kind, encoding), kind)
        assert status == 400
        assert problem in message
    assert refusal(send(client, b"{}", "text/plain"))[0] == 415
    assert refusal(send(client, b"", PROTOBUF, "br"), PROTOBUF)[0] == 415
    assert send(client, b"", PROTOBUF).status_code == send(client, {}).status_code == 200
    assert store.traces.services() == []
    store.keys.add("shop", "sender")
    assert refusal(send(client, b"", PROTOBUF), PROTOBUF) == (401, receiver._KEY_WANTED)


def test_no_odd_value_costs_the_rest_of_a_batch(client, store):
    deep = {}
    for _ in range(100):
        deep = {"arrayValue": {"values": [deep]}}
    odd = [None, -1, 10**400, float("nan"), "²", "\ud83d", "1e999", [1], {"values": 1}, True]
    kinds = ("string", "int", "double", "bool", "bytes", "array", "kvlist")
    fields = ("name", "parentSpanId", "startTimeUnixNano", "status", "attributes", "events")
    changes = [{field: value} for field in fields for value in odd]
    changes += [{"status": {"code": value}} for value in odd]
    changes += [{"attributes": pairs(a={f"{k}Value": value})} for k in kinds for value in odd]
    changes += [{"attributes": pairs(a=deep)}, {"name": "cut \ud83d"}]
    reply = send(client, request(*(span(1, n, **each) for n, each in enumerate(changes, 1))))
    kept = store.traces.spans(trace_id(1))
    assert len(kept) + int(reply.json()["partialSuccess"]["rejectedSpans"]) == len(changes)
    assert {each.name for each in kept} == {"", "²", "\ufffd", "1e999", "cut \ufffd"}


def test_a_large_batch_is_taken_and_a_bomb_is_not(client, store, monkeypatch):
    text = "long " * 200_000
    assert send(client, request(span(attributes=pairs(a={"stringValue": text})))).json() == {}
    assert store.traces.spans(trace_id(1))[0].attributes == {"a": text}
    assert refusal(send(client, b"x" * 2**20))[0] == 400
    bomb = gzip.compress(bytes(2**20)) * 4000
    status, message = refusal(send(client, bomb, PROTOBUF, "gzip"), PROTOBUF)
    assert status == 413
    assert "64 MB unpacked" in message
    assert refusal(send(client, bytes(bodies.MOST_BYTES + 1))) == (413, message)


@in_each_store
def test_order_and_repeats_change_nothing(store):
    def made(trace, number, parent, service, second):
        ids = {"trace_id": trace_id(trace), "span_id": str(number), "parent_id": parent}
        return Span(**ids, service=service, start_ns=second * 10**9)

    chance = random.Random(0)
    for trace in range(1, 13):
        # The other service's clock is behind.
        spans = [made(trace, 2, "1", "db", 4), made(trace, 1, None, "shop", 5)]
        spans.append(made(trace, 3, "1", "shop", 6))
        arrivals = chance.sample(spans * 2, 6)
        for start in range(0, 6, size := chance.randint(1, 3)):
            store.traces.add(arrivals[start : start + size])
        assert store.traces.spans(trace_id(trace)) == spans
    found = list(store.traces.find("shop"))
    assert [(t.id, t.started_at, t.spans) for t in found] == [
        (trace_id(number), 5, 3) for number in range(1, 13)
    ]
    store.traces.add([made(1, 1, None, "other", 9), made(2, 4, "1", "db", 1)])
    found[1] = found[1]._replace(spans=4)
    assert list(store.traces.find("shop")) == found
    assert [(s.name, s.traces, s.spans) for s in store.traces.services()] == [("shop", 12, 37)]


@in_each_store
def test_traces_are_paged_and_deleted(client, store, monkeypatch):
    def delete(**conditions):
        return client.delete("/api/v1/traces", params=conditions).json()

    def run(*arguments):
        return CliRunner().invoke(commands, ["traces", *arguments, "--store", store.location])

    monkeypatch.setattr(stored, "_PAGE", 2)
    send(client, request(*(span(n, startTimeUnixNano=n // 3 * 10**9) for n in range(1, 10))))
    send(client, request(span(10), span(10, 2, 1), span(11), service="desk"))
    assert [t.id for t in store.traces.find("shop", 1, 3)] == [trace_id(n) for n in range(3, 9)]
    listed = client.get("/api/v1/traces").json()
    assert [(s["name"], s["traces"], s["spans"]) for s in listed["data"]] == [
        ("desk", 2, 3),
        ("shop", 9, 9),
    ]
    assert listed == {"data": json.loads(run("--json").stdout), "retention_days": 30}
    assert "Say which traces" in delete()["error"]["message"]
    assert "0 days or more" in delete(older_than_days="nan")["error"]["message"]
    assert delete(older_than_days=1) == delete(service="shop", id=trace_id(10)) == {"deleted": 0}
    assert delete(service="\0") == {"deleted": 0}
    assert delete(id=trace_id(10).upper()) == {"deleted": 1}
    assert store.traces.spans(trace_id(10)) == []
    assert "Deleted 9 traces" in run("delete", "--service", "shop").stderr
    assert "Deleted 1 trace\n" in run("delete", "--older-than-days", "0").stderr
    assert "no traces yet" in run().stderr


def test_a_server_deletes_what_is_past_its_retention(store, monkeypatch, eventually):
    now = time.time()
    for number, days in ((1, 8), (2, 6)):
        with monkeypatch.context() as patch:
            patch.setattr(stored.time, "time", lambda days=days: now - days * DAY)
            store.traces.add([Span(trace_id=trace_id(number), span_id="1", service="shop")])
    Path("gradewell.toml").write_text("[traces]\nretention_days = 7")
    with receiver.retention(store, load_settings().traces.retention_days):
        eventually(lambda: not store.traces.spans(trace_id(1)))
    assert [trace.id for trace in store.traces.find("shop")] == [trace_id(2)]
    Path("gradewell.toml").write_text("[traces]\nretention_days = 0")
    with pytest.raises(InputError, match=r"traces: retention_days must be a number > 0"):
        load_settings()


@in_each_store
def test_a_locked_store_asks_for_a_retry(client, store, monkeypatch):
    monkeypatch.setattr(stored, "_SECONDS_FOR_LOCK", 1)
    with store._database.write():
        assert refusal(send(client, request(span()), PROTOBUF), PROTOBUF)[0] == 503
    assert store.traces.services() == []
    assert send(client, request(span())).json() == {}


def test_any_failure_of_the_store_asks_for_a_retry(client, store, monkeypatch):
    monkeypatch.setattr(store.traces, "add", lambda spans: 1 / 0)
    assert refusal(send(client, request(span()))) == (503, "The server failed. Its log says why.")


def test_overload_asks_for_a_retry_and_holds_up_nothing_else(client, store, monkeypatch):
    add, working, released = store.traces.add, threading.Semaphore(0), threading.Event()

    def slowly(spans):
        working.release()
        released.wait(60)
        add(spans)

    monkeypatch.setattr(store.traces, "add", slowly)
    monkeypatch.setattr(stored, "_SECONDS_FOR_LOCK", 60)
    monkeypatch.setattr(receiver, "_MOST_BYTES_IN_FLIGHT", 1000)
    with ThreadPoolExecutor() as pool:
        held = [pool.submit(send, client, request(span(n))) for n in (1, 2)]
        assert all(working.acquire(timeout=60) for _ in held)
        assert refusal(send(client, b" " * 900))[0] == 429  # no room
        monkeypatch.setattr(receiver, "_SECONDS_FOR_A_TURN", 0.01)
        assert refusal(send(client, b"{}"))[0] == 429  # no turn
        assert client.get("/api/v1/traces").json()["data"] == []
        released.set()
        assert [each.result().status_code for each in held] == [200, 200]
    assert send(client, b"{}" + b" " * 998).status_code == 200


def test_logs_and_metrics_are_discarded_with_a_warning(client):
    warning = send(client, b"{}", path="/v1/logs").json()["partialSuccess"]["errorMessage"]
    assert "/v1/logs is discarded" in warning
    reply = send(client, b"", PROTOBUF, path="/v1/metrics")
    answer = ExportTraceServiceResponse.FromString(reply.content)
    assert "/v1/metrics is discarded" in answer.partial_success.error_message


@in_each_store
def test_a_kill_loses_no_acknowledged_span(store, serve, eventually):
    server = serve("--no-worker", "--store", store.location)
    numbers, acknowledged = itertools.count(1), []

    def export():
        with httpx2.Client(base_url=server.url, timeout=60) as exporter:
            for number in numbers:
                batch = request(*(span(number, n, n - 1) for n in range(1, 51)))
                try:
                    status = send(exporter, batch).status_code
                except httpx2.TransportError:
                    return
                assert status in (200, 429, 503)
                if status == 200:
                    acknowledged.append(number)

    with ThreadPoolExecutor() as pool:
        exporters = [pool.submit(export) for _ in range(4)]
        try:
            eventually(lambda: len(acknowledged) >= 30)
        finally:
            server.process.kill()
        for each in exporters:
            each.result()
    assert f"TRACES_ENDPOINT={server.url}/v1/traces (kept for 30 days)" in server.log.read_text()
    found = {trace.id: trace.spans for trace in store.traces.find("shop")}
    assert found.keys() >= set(map(trace_id, acknowledged))
    assert {(count, len(store.traces.spans(key))) for key, count in found.items()} == {(50, 50)}
