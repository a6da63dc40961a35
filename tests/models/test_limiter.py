import asyncio
import socket
import threading

import pytest

from gradewell import CoherenceEvaluator, FluencyEvaluator, evaluate
from gradewell._core.errors import InputError, RunStoppedError
from gradewell._core.loops import run_blocking
from gradewell._models.limits.limiter import Headroom, Limiter
from gradewell._models.limits.pace import Sent, Stint
from gradewell._models.scope import CallScope
from gradewell.testing import Fault, ScriptedJudge
from tests.models.asking import ask, ask_all, request


def test_two_evaluators_share_a_quota_and_lose_no_row():
    rows = [{"query": f"Question {i}?", "response": f"Answer {i}."} for i in range(200)]
    with ScriptedJudge(4, latency=0.02, quota=150) as judge:
        config = judge.model_config
        evaluators = {"coherence": CoherenceEvaluator(config), "fluency": FluencyEvaluator(config)}
        result = evaluate(data=rows, evaluators=evaluators)
    for name in evaluators:
        assert [row[f"outputs.{name}.{name}"] for row in result["rows"]] == [4] * 200
    assert len(judge.requests) - judge.throttled == 400
    assert judge.throttled < 200


def test_a_judge_with_a_quota_refuses_the_excess():
    with ScriptedJudge(quota=5) as judge:
        assert ask_all(judge.model_config, [request()] * 7) == [5] * 7
    assert judge.throttled == len(judge.requests) - 7 > 0
    with pytest.raises(InputError, match="quota"):
        ScriptedJudge(quota=0)


@pytest.mark.parametrize("limit", [{"requests_per_minute": 1080}, {"tokens_per_minute": 880_000}])
def test_a_stated_limit_is_kept(limit):
    with ScriptedJudge(quota=20) as judge:
        assert ask_all(judge.model_config | limit, [request()] * 26) == [5] * 26
    assert judge.throttled == 0


def test_a_stop_ends_the_waits_of_other_calls():
    with ScriptedJudge([4, Fault.billing()]) as judge:
        outcomes = ask_all(judge.model_config | {"requests_per_minute": 600}, [request()] * 5000)
    assert sum(isinstance(each, RunStoppedError) for each in outcomes) == 4999


@pytest.mark.parametrize(("concurrency", "most"), [(None, 256), (300, 300)])
def test_the_most_in_flight(concurrency, most):
    async def crowd():
        limiter = Limiter()
        inside, full = [], asyncio.Event()

        async def enter():
            async with limiter.turn(concurrency or 256, 0, None) as sent:
                inside.append(sent.in_flight)
                limiter.pace.replied()
                limiter.headroom.replied(sent, sent.at + 0.001, timeout=300)
                if len(inside) == most:
                    full.set()
                await full.wait()

        await asyncio.gather(*(enter() for _ in range(400)))
        return max(inside)

    assert run_blocking(crowd()) == most


def test_cancelled_waiters_leak_nothing():
    async def cancel_then_enter():
        limiter = Limiter()

        async def hold(seconds):
            async with limiter.turn(1, 0, None) as sent:
                await asyncio.sleep(seconds)
                return sent.in_flight

        tasks = [asyncio.create_task(hold(3600)) for _ in range(20)]
        for task in tasks:  # some before their turn, some just as it is given
            await asyncio.sleep(0.002)
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        return await asyncio.wait_for(hold(0), 30)

    assert run_blocking(cancel_then_enter()) == 1


def test_headroom_follows_latency_and_timeouts():
    headroom = Headroom()
    headroom.replied(Sent(0, 1, Stint()), now=10, timeout=300)
    assert headroom.most_in_flight == pytest.approx(15)
    headroom.timed_out(Sent(10, 14, Stint()), now=310, timeout=300)
    assert headroom.most_in_flight == 7


@pytest.mark.short_deadline
def test_a_server_that_takes_one_at_a_time_is_not_swamped():
    def slowly(_):
        threading.Event().wait(0.05)  # holds the whole server
        return 4

    with ScriptedJudge(slowly) as judge:
        assert ask_all(judge.model_config, [request()] * 80, CallScope(timeout=1.5)) == [4] * 80
    # Sent all at once, 50 would time out. A stall of this machine can cost the 15 in flight.
    assert len(judge.requests) <= 80 + 15


@pytest.mark.usefixtures("_short_backoff")
def test_an_outage_costs_no_row(monkeypatch):
    with ScriptedJudge(4) as judge:
        assert ask(judge.model_config) == 4
    port = int(judge.url.split(":")[2].removesuffix("/v1"))
    monkeypatch.setattr(
        "gradewell.testing._judge._listen", lambda: socket.create_server(("127.0.0.1", port))
    )
    restart = threading.Timer(0.5, judge.__enter__)  # after far more than six tries
    restart.start()
    try:
        assert ask_all(judge.model_config, [request()] * 3) == [4] * 3
    finally:
        restart.join()
        judge.__exit__()
