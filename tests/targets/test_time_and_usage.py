"""A target's time is its own, and what it reports of its tokens and cost is counted."""

import asyncio
import contextvars
import json
import math
import threading
import time
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from openai.types import CompletionUsage

from gradewell import HttpTarget, InputError, ModelTarget, compare, evaluate, load_flow
from gradewell._core import stopwatch
from gradewell._core.scores import Usage
from gradewell._core.stopwatch import timed_call
from gradewell.testing import Fault, ScriptedJudge

pytestmark = pytest.mark.filterwarnings("ignore::gradewell.GradewellWarning")

PAUSE = 0.01
ROWS = [{"query": f"q{n}", "ground_truth": "yes"} for n in range(20)]
FLOW = """
inputs: {query: {type: string}}
outputs: {response: {reference: "${ask.output}"}}
nodes:
- {name: ask, type: python, source: {type: code, path: ask.py}, inputs: {query: "${inputs.query}"}}
"""


@pytest.fixture
def endpoint():
    reply = {"data": {"text": "yes"}, "usage": {"prompt_tokens": 7}, "meta": {"usd": 0.5}}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            time.sleep(PAUSE)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        yield HttpTarget(url, output={"response": "data.text", "cost": "meta.usd"})
        server.shutdown()


def slow(query):
    time.sleep(PAUSE)
    return "yes"


async def slow_async(query):
    await asyncio.sleep(2 * PAUSE)  # a loop's timer may fire a little early
    return "yes"


def prompty(model):
    Path("ask.prompty").write_text("---\nname: ask\n---\nuser:\n{{query}}\n", encoding="utf-8")
    return load_flow("ask.prompty", model={"configuration": model.model_config})


def flow():
    Path("flow").mkdir()
    Path("flow/flow.dag.yaml").write_text(FLOW, encoding="utf-8")
    code = "import time\nfrom promptflow import tool\n"
    code += f"@tool\ndef ask(query):\n    time.sleep({PAUSE})\n    return 'yes'\n"
    Path("flow/ask.py").write_text(code, encoding="utf-8")
    return load_flow("flow")


@pytest.mark.parametrize("kind", ["sync", "async", "flow", "prompty", "model", "python", "http"])
def test_waiting_for_a_turn_is_not_the_apps_time(kind, endpoint):
    """One at a time, the rows' own times cannot overlap, so they fit into the run's."""
    with ScriptedJudge("yes", latency=2 * PAUSE) as model:
        target = {
            "sync": lambda: slow,
            "async": lambda: slow_async,
            "flow": flow,
            "prompty": lambda: prompty(model),
            "model": lambda: ModelTarget(model.model_config),
            "python": lambda: ModelTarget(slow),
            "http": lambda: endpoint,
        }[kind]()
        started = time.perf_counter()
        result = evaluate(data=ROWS, target=target, concurrency=1)
        whole = time.perf_counter() - started
    rows, seconds = result["rows"], result["run"]["spent"]["latency"]
    assert min(seconds) >= PAUSE
    assert sum(seconds) <= whole
    if kind in ("model", "python", "http"):
        assert seconds == pytest.approx([row["outputs.latency_seconds"] for row in rows])


def test_a_quotas_wait_inside_a_function_is_left_out():
    took = []
    with ScriptedJudge([Fault.throttle(0.3), "yes"], latency=2 * PAUSE) as model:
        ask = prompty(model)

        def app(query):
            started = time.perf_counter()
            answer = ask(query=query)
            took.append(time.perf_counter() - started)
            return answer

        started = time.perf_counter()
        [seconds] = evaluate(data=ROWS[:1], target=app)["run"]["spent"]["latency"]
        whole = time.perf_counter() - started
    assert took[0] >= 0.3
    assert PAUSE <= seconds <= whole - 0.29


def test_calls_in_a_row_add_up_and_of_calls_side_by_side_the_longest_counts(monkeypatch):
    clock = SimpleNamespace(now=0.0, perf_counter=lambda: clock.now)
    monkeypatch.setattr(stopwatch, "time", clock)
    with timed_call() as row, row.running():
        clock.now += 1  # the app's own code
        calls = [(contextvars.copy_context(), timed_call()) for _ in range(2)]
        watches = [context.run(call.__enter__) for context, call in calls]
        for (context, call), watch, seconds in zip(calls, watches, (4, 2), strict=True):
            clock.now += 100 + seconds  # they take turns, after a wait
            watch.took(seconds)
            context.run(call.__exit__, None, None, None)
        with timed_call() as watch:
            clock.now += 100
            watch.took(8)
        clock.now += 16
    assert row.seconds == 1 + 4 + 8 + 16


def usage_of(returned):
    result = evaluate(data=ROWS[:1], target=lambda query: returned)
    usage = result.usage["target"]
    return result["rows"][0].get("outputs.error"), (
        usage.prompt_tokens,
        usage.completion_tokens,
        usage.cost,
    )


OPENAI = CompletionUsage(prompt_tokens=9, completion_tokens=4, total_tokens=13)
ANTHROPIC = SimpleNamespace(input_tokens=2, output_tokens=4, cache_read_input_tokens=7)
GEMINI = {"prompt_token_count": 9, "candidates_token_count": 1, "total_token_count": 13}


@pytest.mark.parametrize(
    ("reported", "expected"),
    [
        ({"usage": OPENAI}, (9, 4, None)),
        ({"usage": ANTHROPIC, "cost": Decimal("0.5")}, (9, 4, 0.5)),
        ({"usage_metadata": GEMINI}, (9, 4, None)),
        ({"usage": {"input_tokens": 9, "cost": 0}}, (9, 0, 0)),
        ({"prompt_tokens": 9, "completion_tokens": 4}, (9, 4, None)),
        ({"cost": 0.25}, (0, 0, 0.25)),
        ({"usage": "twice a day", "cost": "$5"}, (0, 0, None)),
    ],
)
def test_a_function_reports_its_usage(reported, expected):
    assert usage_of({"response": "yes", **reported}) == (None, expected)


def test_an_extracted_cost_is_data():
    assert usage_of({"item": "refund", "cost": -12}) == (None, (0, 0, None))


def test_a_streams_last_chunk_reports_its_usage():
    text = {"choices": [{"delta": {"content": "yes"}, "finish_reason": "stop"}]}
    assert usage_of(iter([text, {"choices": [], "usage": OPENAI}])) == (None, (9, 4, None))


def test_a_reply_with_no_answer_was_still_paid_for():
    error, usage = usage_of({"error": "busy", "usage": OPENAI})
    assert (error, usage) == ("exception: the target returned an error: busy", (9, 4, None))


@pytest.mark.parametrize("figure", [-1, math.nan, math.inf, True, "many", 10**400], ids=type)
@pytest.mark.parametrize("name", ["cost", "output_tokens"])
def test_nonsense_is_unknown(name, figure):
    usage = {"input_tokens": 9, "cost": 2, name: figure}
    expected = (9, 0, None) if name == "cost" else (0, 0, 2)
    assert usage_of({"response": "yes", "usage": usage}) == (None, expected)


def test_a_price_quote_is_scored_and_kept():
    quotes = [499, -12.5, "on request", 1e15, True, {"net": 3}, None]
    result = evaluate(
        data=ROWS[: len(quotes)],
        target=lambda query: {"response": "yes", "cost": quotes[int(query[1:])]},
        evaluators={"f1": "f1_score"},
        gates=["cost<=1000"],
    )
    assert (result.status, result.summary["f1.f1_score"].n) == ("completed", len(quotes))
    assert [row["outputs.cost"] for row in result["rows"]] == quotes
    assert not result.gates[0].passed  # most rows' cost is unknown


def test_a_result_keeps_each_rows_cost_when_rows_are_sorted_or_taken_out():
    def app(query):
        return {"response": "yes", "usage": {"cost": int(query[1:])}}

    job = {"data": ROWS[:4], "target": app, "evaluators": {"f1": "f1_score"}, "repeats": 2}
    whole, part = evaluate(**job), evaluate(**job)
    assert whole["rows"] == part["rows"]
    part["rows"] = part["rows"][6:] + part["rows"][2:4]
    cost = compare(whole, json.loads(json.dumps(part)))["cost"]
    assert (cost.baseline, cost.candidate, cost.rows_up, cost.rows_down) == (2, 2, 0, 0)


def test_an_endpoint_reports_its_usage(endpoint):
    assert evaluate(data=ROWS[:2], target=endpoint).usage["target"] == Usage(2, 0, 14, 0, 1.0)


def test_a_call_through_us_that_is_also_reported_counts_once():
    with ScriptedJudge("yes") as model:
        ask = prompty(model)
        counted = evaluate(data=ROWS[:1], target=ask).usage["target"]
        tokens = {"input_tokens": counted.prompt_tokens, "output_tokens": counted.completion_tokens}
        result = evaluate(
            data=ROWS[:1],
            target=lambda query: {"response": ask(query=query), "usage": tokens, "cost": 2},
            token_budget=10_000,
        )
    assert result.usage["target"] == Usage(1, 0, *tokens.values(), 2)


@pytest.mark.parametrize("cap", [{"max_cost": 3.2}, {"token_budget": 64}])
def test_what_is_reported_counts_towards_the_caps(cap):
    def app(query):
        return {"response": slow(query), "usage": {"total_tokens": 10}, "cost": 0.5}

    paused = evaluate(data=ROWS, target=app, **cap)
    assert (paused.status, paused.usage["target"].cost) == ("paused", 3)
    raised = {name: 10 * amount for name, amount in cap.items()}
    whole = evaluate(resume=paused.run_id, target=app, **raised)
    assert (whole.status, whole.usage["target"].cost) == ("completed", 10)


def test_answers_that_are_scored_again_keep_their_time_and_cost():
    first = evaluate(data=ROWS[:2], target=lambda query: {"response": slow(query), "cost": 0.5})
    again = evaluate(data=first, evaluators={"f1": "f1_score"})
    assert again["run"]["spent"] == first["run"]["spent"]
    assert again["run"]["spent"]["cost"] == [0.5, 0.5]
    assert again.usage["target"] == Usage()  # the new run spent nothing

    again["run"]["spent"]["latency"][0] = -1
    with pytest.raises(InputError, match=r"damaged.*spent\.latency"):
        compare(again, again)
