import asyncio
import random
import socket
import subprocess
import sys
import time

import pytest

from gradewell._core.errors import RowError, RunStoppedError
from gradewell._core.loops import run_blocking
from gradewell._models.connection import resolve_connection
from gradewell._models.model import Model
from gradewell._models.scope import CallScope
from gradewell.testing import Fault, ScriptedJudge
from tests.models.asking import ask, ask_all, request

pytestmark = pytest.mark.usefixtures("_short_backoff")

TRANSIENT = [
    Fault.server_error(500),
    Fault.server_error(503),
    Fault.server_error(408),
    Fault.dropped_connection(),
    Fault(200, ""),
    Fault(200, "<html>Busy</html>"),
    Fault(200, b"\xff\xfe"),
    Fault(200, {"choices": []}),
    Fault.error(200, "Upstream failed.", code=502),
    Fault.error(200, "Slow down.", code=429),
    Fault.throttle(0.001),
    Fault.cut_off('{"score": 1}'),
    "I would say four.",
    "",
    {"score": 9},
    {"score": True},
]


@pytest.mark.parametrize("fault", TRANSIENT)
def test_a_passing_fault_costs_one_more_call(fault):
    with ScriptedJudge([fault, 4]) as judge:
        assert ask(judge.model_config) == 4
    assert len(judge.requests) == 2


@pytest.mark.parametrize(
    ("fault", "kind", "calls", "raw"),
    [
        (Fault.refusal("No."), "refusal", 1, "No."),
        (Fault.cut_off("{"), "cut_off", 2, "{"),
        (Fault.filtered_reply(), "content_filter", 1, ""),
        (Fault.filtered_prompt(), "content_filter", 1, "ResponsibleAI"),
        (Fault.context_overflow(), "context_overflow", 1, "too long"),
        (Fault(400, {"message": "maximum context length is 8"}), "context_overflow", 1, "is 8"),
        (Fault.error(429, "Request too large for m"), "rejected", 1, "too large"),
        (Fault.error(400, "Bad image."), "rejected", 3, "Bad image."),
        (Fault.server_error(), "server", 6, "had an error"),
        (Fault(200, "<html>"), "server", 6, "<html>"),
        ("Four.", "unreadable", 2, "Four."),
        (9, "out_of_range", 2, '"score": 9'),
    ],
)
def test_a_lasting_fault_is_a_row_error_with_the_raw_reply(fault, kind, calls, raw):
    with ScriptedJudge(fault) as judge, pytest.raises(RowError) as raised:
        ask(judge.model_config)
    assert (raised.value.kind, len(judge.requests)) == (kind, calls)
    assert raw in raised.value.raw


def test_a_hang_is_tried_three_times():
    with ScriptedJudge(Fault.hang()) as judge:
        with pytest.raises(RowError, match=r"timeout: .* within 0\.3 s\. Tried 3 times"):
            ask(judge.model_config, scope=CallScope(timeout=0.3))
        judge.script = 2
        assert ask(judge.model_config) == 2


def test_a_hanging_first_call_does_not_hold_up_the_rest(monkeypatch):
    monkeypatch.setattr("gradewell._models.limits.limiter._PROBE_PATIENCE", 0.05)
    with ScriptedJudge([Fault.hang(), 4]) as judge:
        model = Model(resolve_connection(judge.model_config))

        async def first_to_finish():
            tasks = [asyncio.create_task(model.complete(request())) for _ in range(2)]
            done, pending = await asyncio.wait(tasks, return_when="FIRST_COMPLETED")
            pending.pop().cancel()
            return done.pop().result()

        assert '"score": 4' in run_blocking(first_to_finish()).text


def test_second_tries_say_what_was_wrong_and_are_all_paid_for():
    scope = CallScope()
    with ScriptedJudge([Fault.cut_off(), 9, 3]) as judge:
        assert ask(judge.model_config | {"input_price": 2, "output_price": 10}, scope=scope) == 3
    assert [each.body["max_tokens"] for each in judge.requests] == [800, 3200, 3200]
    assert "The score 9 is not from 1 to 5." in judge.requests[2].text
    assert (scope.usage.calls, scope.usage.total_tokens) == (3, 330)
    assert scope.usage.cost == pytest.approx(3 * (100 * 2 + 10 * 10) / 1e6)


def test_a_larger_cap_that_overflows_is_still_a_cut_off():
    script = [Fault.cut_off(), Fault.context_overflow()]
    with ScriptedJudge(script) as judge, pytest.raises(RowError, match="cut_off"):
        ask(judge.model_config)


def test_a_target_may_refuse():
    with ScriptedJudge(Fault.refusal("No.")) as judge:
        reply = run_blocking(Model(resolve_connection(judge.model_config)).complete(request()))
    assert (reply.text, reply.finish_reason) == ("No.", "refusal")


@pytest.mark.parametrize(
    ("fault", "cure"),
    [
        (Fault.wrong_key(), "Check the API key"),
        (Fault.error(400, "API key not valid."), "Check the API key"),
        (Fault.error(403, "Denied."), "may use this model"),
        (Fault.unknown_model(), "model's name"),
        (Fault.error(400, "The model `x` does not exist"), "model's name"),
        (Fault.billing(), "Add credit"),
        (Fault.error(402, "Pay."), "Add credit"),
        (Fault.throttle(7200, "seconds"), "run again later"),
    ],
)
def test_a_hopeless_set_up_stops_all_callers_until_it_is_fixed(fault, cure):
    with ScriptedJudge(fault) as judge:
        outcomes = ask_all(judge.model_config | {"api_key": "k"}, [request()] * 256)
        assert all(isinstance(each, RunStoppedError) and cure in str(each) for each in outcomes)
        assert len(judge.requests) == 1
        judge.script = 5
        assert ask(judge.model_config) == 5


def test_a_wrong_key_does_not_stop_the_right_one():
    with ScriptedJudge(api_key="the-right-key") as judge:
        assert ask(judge.model_config) == 5
        ask_all(judge.model_config | {"api_key": "a-wrong-key"}, [request()] * 256)
        assert ask(judge.model_config) == 5
    assert len(judge.requests) == 3


def test_a_server_that_is_not_running_stops_the_run():
    with socket.socket() as bound:  # ours, but not listening
        bound.bind(("127.0.0.1", 0))
        config = {"base_url": f"http://127.0.0.1:{bound.getsockname()[1]}/v1", "model": "m"}
        outcomes = ask_all(config, [request()] * 256)
    assert all(isinstance(each, RunStoppedError) for each in outcomes)
    assert "server is running" in str(outcomes[0])


def test_a_server_that_stays_away_stops_the_run(monkeypatch):
    monkeypatch.setattr("gradewell._models.retries.LONGEST_OUTAGE", 0.1)
    with ScriptedJudge() as judge:
        ask(judge.model_config)
    outcomes = ask_all(judge.model_config, [request()] * 20)
    assert all(isinstance(each, RunStoppedError) and "away" in str(each) for each in outcomes)


def test_throttling_never_costs_a_row():
    with ScriptedJudge([Fault.throttle(hint="none")] * 7 + [4]) as judge:
        assert ask(judge.model_config) == 4


@pytest.mark.parametrize("hint", ["seconds", "milliseconds", "date", "reset", "message"])
def test_no_caller_sends_before_the_hinted_time(hint):
    arrivals = []

    def script(_):
        arrivals.append(time.monotonic())
        return Fault.throttle(0.1, hint) if len(arrivals) == 1 else 4

    with ScriptedJudge(script) as judge:
        assert ask_all(judge.model_config, [request()] * 5) == [4] * 5
    assert arrivals[1] - arrivals[0] >= 0.1


def test_the_scope_caps_calls_in_flight():
    with ScriptedJudge(latency=0.05) as judge:
        ask_all(judge.model_config, [request()] * 12, CallScope(slots=asyncio.Semaphore(3)))
    assert 1 < judge.peak_in_flight <= 3


def test_half_a_surrogate_pair_passes_both_ways():
    with ScriptedJudge('{"reason": "\ud83d", "score": 2}') as judge:
        assert ask(judge.model_config, "cut \ud83d") == 2
    assert "cut \ufffd" in judge.requests[0].text


def test_faults_on_three_calls_in_ten_give_no_wrong_score():
    chance = random.Random(0)
    faults = [*TRANSIENT, Fault.refusal(), Fault.filtered_prompt(), Fault.context_overflow()]

    def script(received):
        right = int(received.body["messages"][1]["content"])
        return chance.choice(faults) if chance.random() < 0.3 else right

    truth = [row % 4 + 2 for row in range(400)]
    with ScriptedJudge(script) as judge:
        outcomes = ask_all(judge.model_config, [request(str(score)) for score in truth])
    pairs = zip(outcomes, truth, strict=True)
    scored = [got == right for got, right in pairs if not isinstance(got, RowError)]
    assert all(scored)
    assert len(scored) > 340


def test_aiohttp_loads_late_and_exits_quietly():
    program = """
import sys
from gradewell._core.chat import ChatRequest
from gradewell._core.loops import run_blocking
from gradewell._models.connection import resolve_connection
from gradewell._models.model import Model
model = Model(resolve_connection("m", base_url=sys.argv[1]))
assert "aiohttp" not in sys.modules
print(run_blocking(model.complete(ChatRequest([]))).text)
"""
    with ScriptedJudge("hello") as judge:
        command = [sys.executable, "-W", "always::ResourceWarning", "-c", program, judge.url]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.stdout, done.stderr) == ("hello\n", "")
