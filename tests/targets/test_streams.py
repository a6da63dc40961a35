"""Targets that stream: generators, the openai client's streams, and server-sent events."""

import asyncio
import itertools
import json
import re
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import openai
import pytest
from hypothesis import given, settings, strategies as st

from gradewell import F1ScoreEvaluator, HttpTarget, evaluate
from gradewell._core.errors import RowError
from gradewell._core.loops import run_blocking
from gradewell._models.scope import CallScope, call_scope
from gradewell._models.streams.events import EventReader
from gradewell._targets.base import FunctionTarget
from gradewell._targets.catalog import as_target
from gradewell._targets.http_stream import streamed_outputs

pytestmark = pytest.mark.filterwarnings("ignore::gradewell.GradewellWarning")

WORDS = ["At ", "the ", "café ", "at ", "12", "."]
TEXT = "".join(WORDS)
CALL = {"id": "c1", "type": "function", "function": {"name": "find", "arguments": '{"q": 1}'}}


def run(target, **options):
    data = [{"query": "Where?", "ground_truth": TEXT}]
    return evaluate(data=data, target=target, **options)["rows"][0]


def scored(target):
    row = run(target, evaluators={"f1": F1ScoreEvaluator()})
    return row.get("outputs.response", row.get("outputs.output")), row["outputs.f1.f1_score"]


def perform(target):
    async def call():
        call_scope.set(CallScope(is_target=True))
        return await target.perform({"query": "Where?"})

    return run_blocking(call())


def chat(content=None, finish=None, **delta):
    choice = {"index": 0, "delta": {"content": content, **delta}, "finish_reason": finish}
    return {"id": "1", "object": "chat.completion.chunk", "model": "m", "choices": [choice]}


def sse(*events, end="\n"):
    """Each event is its data, or its name and its data."""
    lines = []
    for event in events:
        name, data = event if isinstance(event, tuple) else ("", event)
        text = data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)
        lines += [f"event: {name}"] * bool(name) + [f"data: {part}" for part in text.split("\n")]
        lines.append("")
    return "".join(line + end for line in lines).encode()


def typed(kind, **fields):
    return kind, {"type": kind, **fields}


CHAT = [{"choices": []}, chat("", role="assistant"), *map(chat, WORDS), chat(finish="stop")]
ANTHROPIC = [
    typed("message_start", message={"role": "assistant", "content": []}),
    typed("content_block_delta", index=0, delta={"type": "thinking_delta", "thinking": "Hm."}),
    typed("content_block_start", index=1, content_block={"type": "text", "text": ""}),
    typed("ping"),
    *(
        typed("content_block_delta", index=1, delta={"type": "text_delta", "text": w})
        for w in WORDS
    ),
    typed("content_block_stop", index=1),
    typed("message_delta", delta={"stop_reason": "end_turn"}),
    typed("message_stop"),
]
RESPONSES = [
    typed("response.created", response={"error": None}),
    typed("response.reasoning_summary_text.delta", delta="Hm."),
    *(typed("response.output_text.delta", delta=word) for word in WORDS),
    typed("response.output_text.done", text=TEXT),
    typed("response.completed", response={"error": None}),
]


@pytest.fixture
def app(monkeypatch):
    """Sends its `packets` in chunks. A number is a pause, and None drops the connection."""
    monkeypatch.setattr("gradewell._models.retries.backoff", lambda failures: 0.001)
    app = SimpleNamespace(packets=[], kind="text/event-stream")
    closing = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.send_header("Content-Type", app.kind)
            self.send_header("Transfer-Encoding", "chunked")
            self.send_header("Connection", "close")
            self.end_headers()
            with suppress(OSError):
                for packet in [*app.packets, b""]:
                    if packet is None:
                        return
                    if isinstance(packet, bytes):
                        self.wfile.write(b"%x\r\n%s\r\n" % (len(packet), packet))
                    else:
                        closing.wait(packet)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        app.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield app
        closing.set()
        server.shutdown()


def words(query=None):
    yield from WORDS


async def words_async(query=None):
    for word in WORDS:
        await asyncio.sleep(0)
        yield word


async def returns_words(query):
    return {"response": words()}


@dataclass
class Answer:
    response: object


@pytest.mark.parametrize(
    "target",
    [
        words,
        words_async,
        returns_words,
        lambda query: {"response": words_async()},
        lambda query: Answer(words()),
        lambda query: iter([None, *WORDS]),
        lambda query: (bytes([byte]) for byte in TEXT.encode()),
        lambda query: itertools.accumulate(WORDS),
        lambda query: ({"answer": word} for word in WORDS),
        lambda query: (chunk for _, chunk in ANTHROPIC),
        lambda query: ({"type": "AIMessageChunk", "content": word} for word in WORDS),
    ],
)
def test_the_whole_text_of_a_generator_is_scored(target):
    assert scored(target) == (TEXT, 1)


@pytest.mark.parametrize("pieces", [["ha", "ha", "ha"], ["a", "an"], ["ha", "ha", "haha", "!"], []])
def test_pieces_that_look_alike_are_all_kept(pieces):
    assert run(lambda query: iter(pieces))["outputs.output"] == "".join(pieces)


def test_passages_stay_a_list_and_what_the_stream_fills_in_is_kept():
    def target(query):
        steps = []
        answer = (steps.append(word) or word for word in WORDS)
        return {"response": answer, "context": iter(["a", "b"]), "steps": steps}

    row = run(target)
    assert (row["outputs.context"], row["outputs.steps"]) == (["a", "b"], WORDS)


def breaks(query):
    yield "At "
    raise ConnectionError("reset")


@pytest.mark.parametrize(
    ("target", "error"),
    [
        (breaks, "ConnectionError: reset (test_streams.py"),
        (lambda query: {"response": breaks(query)}, "ConnectionError: reset"),
        (lambda query: iter([1, 2]), "a piece of type int"),
        (lambda query: {"response": iter([object()])}, "a piece of type object"),
        (lambda query: iter([{"piece": "At"}]), 'no text, only such as {"piece"'),
        (lambda query: iter([{"text": "At"}, {"error": "Busy"}]), "sent an error: Busy"),
        (lambda query: iter(CHAT[:-1]), "broke off"),
        (lambda query: itertools.repeat("x" * 2**20), "over 32 MB"),
    ],
)
def test_a_bad_stream_fails_its_row(target, error):
    assert error in run(target)["outputs.error"]


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.short_deadline
def test_the_timeout_covers_the_whole_stream_and_ends_it(is_async):
    closed = threading.Event()

    def drips(query):
        try:
            while not time.sleep(0.01):
                yield "."
        finally:
            closed.set()

    async def drips_async(query):
        try:
            while not await asyncio.sleep(0.01):
                yield "."
        finally:
            closed.set()

    row = run(drips_async if is_async else drips, timeout=2)  # time enough to begin
    assert "no result within 2 s" in row["outputs.error"]
    assert closed.wait(10)


def slow(query):
    yield ""
    time.sleep(0.05)
    yield "At "
    time.sleep(0.1)
    yield "noon."


@pytest.mark.short_deadline
def test_the_time_to_the_first_text_is_recorded_and_shown():
    outcome = perform(FunctionTarget(slow))
    assert 0.05 <= outcome.first_text_seconds <= outcome.seconds - 0.1
    assert perform(FunctionTarget(lambda query: "At noon.")).first_text_seconds is None
    run(slow, output_path="run.html")
    shown = re.findall(
        r"<b>([\d.,]+) ms</b> <span[^>]*>median( to the first text)?", Path("run.html").read_text()
    )
    whole, first = (float(number.replace(",", "")) for number, _ in shown)
    assert (bool(shown[1][1]), 50 <= first <= whole - 90) == (True, True)


@pytest.mark.parametrize("events", [[*CHAT, "[DONE]"], RESPONSES])
def test_the_openai_clients_streams_are_read(app, events):
    app.packets = [sse(*events)]

    def ask(kind):
        client = kind(base_url=app.url, api_key="dummy")
        if events is RESPONSES:
            return client.responses.create(model="m", input="?", stream=True)
        return client.chat.completions.create(model="m", messages=[], stream=True)

    assert scored(lambda query: {"response": ask(openai.OpenAI)}) == (TEXT, 1)
    assert scored(lambda query: ask(openai.AsyncOpenAI)) == (TEXT, 1)
    app.packets = [sse(*events[:4])]
    assert "broke off" in run(lambda query: ask(openai.OpenAI))["outputs.error"]


FLOWS = {
    "flow.flex.yaml": "entry: code:ask",
    "flow.dag.yaml": """
inputs: {query: {type: string}}
outputs: {response: {reference: "${ask.output%s}"}}
nodes:
- name: ask
  type: python
  source: {type: code, path: code.py}
  inputs: {query: "${inputs.query}"}
""",
}


@pytest.mark.parametrize("file", FLOWS)
@pytest.mark.parametrize(
    "body",
    [
        f"yield from {WORDS}",
        f"yield from {CHAT}",
        f"return iter({CHAT})",
        f"return {{'response': (w for w in {WORDS})}}",
    ],
)
def test_a_flow_may_stream(file, body):
    Path("flow").mkdir()
    Path("flow", file).write_text(FLOWS[file].replace("%s", ".response" * ("response" in body)))
    code = f"from promptflow.core import tool\n@tool\ndef ask(query):\n    {body}\n"
    Path("flow/code.py").write_text(code, encoding="utf-8")
    outcome = perform(as_target("flow"))
    assert list(outcome.output.values()) == [TEXT]
    assert 0 < outcome.first_text_seconds < outcome.seconds


@pytest.mark.parametrize(
    ("body", "kind", "output"),
    [
        (sse(*CHAT, "[DONE]"), None, None),
        (sse(*CHAT), "text/plain", None),
        (sse(*CHAT), None, {"response": "choices[0].delta.content"}),
        (b"\xef\xbb\xbf: hello\r\n\r\n" + sse(*ANTHROPIC, end="\r\n"), None, None),
        (sse(*RESPONSES), None, None),
        (b"id: 1\nretry: 9\nnovel: field\n" + sse(*WORDS), None, None),
        (
            sse({"type": "search_done", "content": "3 found"}, *({"content": w} for w in WORDS)),
            None,
            None,
        ),
        (sse(("status", "Looking"), *WORDS, ("done", "ok")), None, None),
        (sse(*map(json.dumps, WORDS)) + b"data: [DONE]", None, None),
        (
            sse({"type": "thinking", "text": "Hm."}, *({"text": w} for w in WORDS), {"text": TEXT}),
            None,
            None,
        ),
        (sse(*({"token": w} for w in WORDS), {"type": "done", "answer": TEXT}), None, None),
        (sse(*({"v": {"t": w}} for w in WORDS), {"n": 6}), None, {"response": "v.t"}),
        (sse(*({"answer": w} for w in itertools.accumulate(WORDS))), None, None),
        (
            "\n".join(
                json.dumps({"message": {"content": w}, "done": w == "."}) for w in WORDS
            ).encode(),
            "application/x-ndjson",
            None,
        ),
    ],
    ids=itertools.count(),
)
def test_the_whole_text_of_an_endpoints_events_is_scored(app, body, kind, output):
    cut = body.find("é".encode()) + 1 or 9
    app.packets, app.kind = [body[:cut], 0.01, body[cut:]], kind or app.kind
    assert scored(HttpTarget(app.url, output=output)) == (TEXT, 1)


def test_plain_events_keep_their_text_as_it_is(app):
    pieces = ["Say", ' "so"', '"so"', "\n", "1.50", "[1]", "{}", "null", "  x\u2028y"]
    app.packets = [sse(*pieces)]
    assert run(HttpTarget(app.url))["outputs.response"] == "".join(pieces)


def test_a_plain_answer_is_not_taken_for_events(app):
    app.packets, app.kind = [b"data: a plural.\nOr so I hear.\n\n"], "text/plain"
    assert run(HttpTarget(app.url))["outputs.response"] == "data: a plural.\nOr so I hear.\n\n"


def test_other_outputs_come_from_any_event(app):
    docs = [{"text": "a"}, {"text": "b"}]
    for found in ([("docs", docs)], [{"docs": docs[:1]}, {"docs": docs[1:]}]):
        app.packets = [sse(*found, *({"token": word} for word in WORDS))]
        row = run(HttpTarget(app.url, output={"context": "docs[*].text"}))
        assert (row["outputs.response"], row["outputs.context"]) == (TEXT, ["a", "b"])
    app.packets, app.kind = [json.dumps({"docs": docs}).encode()], "application/json"
    assert run(HttpTarget(app.url, output={"context": "docs[*].text"}))["outputs.context"] == [
        "a",
        "b",
    ]


@pytest.mark.parametrize(
    "events",
    [
        [
            chat(
                tool_calls=[
                    {"index": 0, "id": "c1", "function": {"name": "find", "arguments": '{"q"'}}
                ]
            ),
            chat(tool_calls=[{"index": 0, "function": {"arguments": ": 1}"}}], finish="length"),
        ],
        [
            typed(
                "content_block_start",
                index=0,
                content_block={"type": "tool_use", "id": "c1", "name": "find", "input": {}},
            ),
            typed("content_block_delta", index=0, delta={"partial_json": '{"q": 1}'}),
            typed("message_delta", delta={"stop_reason": "max_tokens"}),
        ],
        [
            typed(
                "response.output_item.done",
                item={"type": "function_call", "call_id": "c1", **CALL["function"]},
            ),
            typed(
                "response.incomplete",
                response={"incomplete_details": {"reason": "max_output_tokens"}},
            ),
        ],
    ],
)
def test_tool_calls_and_a_token_limit_are_kept(app, events):
    app.packets = [sse(*events)]
    chunks = [each[1] if isinstance(each, tuple) else each for each in events]
    for target in (
        HttpTarget(app.url),
        lambda query: iter(chunks),
        lambda query: {"response": iter(chunks)},
    ):
        row = run(target)
        assert [row[f"outputs.{key}"] for key in ("response", "tool_calls", "cut_off")] == [
            "",
            [CALL],
            True,
        ]


@pytest.mark.parametrize(
    ("packets", "error"),
    [
        ([sse(*WORDS), None], "dropped the connection"),
        ([sse(*CHAT[:3], {"choices": [{"finish_reason": "abort"}]})], 'the reason "abort"'),
        ([sse(*CHAT[:3], {"choices": [{"finish_reason": "RECITATION"}]})], "content filter"),
        ([sse(*CHAT[:-1])], "broke off before its last chunk"),
        ([sse(*ANTHROPIC[:-2])], "broke off before its last chunk"),
        ([sse(*WORDS) + b"data: an"], "broke off in the middle"),
        ([sse(*CHAT[:3], {"error": {"message": "Overloaded"}}, "[DONE]")], "error: Overloaded"),
        (
            [sse(*ANTHROPIC[:6], typed("error", error={"message": "Overloaded"}))],
            "error: Overloaded",
        ),
        ([sse(*WORDS, ("error", "Overloaded"))], "error: Overloaded"),
        ([sse(*CHAT[:3], '{"choices": [', *CHAT[3:])], "not valid JSON"),
        ([sse({"piece": "At"})], "output: {response: PATH}"),
        ([], "ended before its first event"),
        ([sse("."), 0.05] * 100, "did not answer within 0.3 s"),
    ],
)
def test_a_bad_stream_of_events_fails_its_row(app, packets, error):
    app.packets = packets
    row = run(HttpTarget(app.url), timeout=0.3 if "within" in error else 20)
    assert error in row["outputs.error"]
    assert "outputs.response" not in row


@pytest.mark.short_deadline
def test_an_endpoints_first_text_is_timed_and_its_end_is_not_waited_for(app):
    app.packets = [sse(*CHAT[:2]), 0.1, sse(CHAT[2]), 2, sse(*CHAT[3:], "[DONE]"), 600]
    outcome = perform(HttpTarget(app.url))
    assert outcome.output["response"] == TEXT
    assert 0.1 <= outcome.first_text_seconds == outcome.output["first_text_seconds"]
    assert outcome.first_text_seconds < outcome.output["latency_seconds"] - 0.1


def read(packets, paths=()):
    reader = EventReader()
    for packet in packets:
        reader.feed("text/event-stream", packet, 0.0)
    return streamed_outputs(reader.finish("text/event-stream"), dict(paths))


@settings(max_examples=100)
@given(
    st.lists(st.text(max_size=5), max_size=5),
    st.sampled_from(["\n", "\r", "\r\n"]),
    st.integers(1, 9),
)
def test_the_text_is_the_same_however_the_packets_are_cut(pieces, end, size):
    body = sse(*map(chat, pieces), chat(finish="stop"), end=end)
    assert read(body[at : at + size] for at in range(0, len(body), size))["response"] == "".join(
        pieces
    )


KEYS = "type choices delta content tool_calls function index item candidates parts done error text"
KINDS = "content_block_delta content_block_start response.output_item.done response.incomplete done"
VALUES = st.recursive(
    st.sampled_from([None, True, 0, "", "x", *KINDS.split()]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=3)
    ),
    max_leaves=6,
)
SCRAPS = st.sampled_from([b"data:", b"event: end", b"\n", b"\r", b":", b"\xc3", b"[" * 2000, b'"'])


@settings(max_examples=200)
@given(st.lists(VALUES.map(sse) | SCRAPS, max_size=5), st.sampled_from([{}, {"response": "delta"}]))
def test_any_stream_gives_outputs_or_our_own_error(packets, paths):
    with suppress(RowError):
        outputs = read(packets, paths)
        assert json.loads(json.dumps(outputs))["response"] == outputs["response"]
