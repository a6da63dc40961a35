import asyncio
import threading

import pytest

from gradewell import (
    CoherenceEvaluator,
    FluencyEvaluator,
    RunStoppedError,
    aevaluate,
    evaluate,
)
from gradewell._store import Store
from gradewell.testing import Fault

ROWS = [{"query": "Why?", "response": f"Reason {n}."} for n in range(20)]


@pytest.mark.parametrize("cap", [1, 3])
def test_one_cap_covers_every_judge_even_inside_a_function(judge, cap):
    judge.latency = 0.02
    fluency = FluencyEvaluator(judge.model_config)
    evaluators = {
        "coherence": CoherenceEvaluator(judge.model_config),
        "wrapped": lambda response: fluency(response=response),
    }
    result = evaluate(data=ROWS, evaluators=evaluators, concurrency=cap)
    assert (judge.peak_in_flight, len(judge.requests)) == (cap, 40)
    assert [result.usage[name].calls for name in evaluators] == [20, 20]


@pytest.mark.parametrize(("concurrency", "expected"), [(None, 10), (4, 4), (20, 20)])
def test_a_function_gets_as_many_calls_at_once_as_asked(concurrency, expected):
    barrier = threading.Barrier(expected, timeout=30)
    slots = threading.Semaphore(expected)

    def check(response):
        assert slots.acquire(blocking=False)
        barrier.wait()
        slots.release()
        return 1

    evaluators = {"check": check}
    result = evaluate(
        data=ROWS, evaluators=evaluators, concurrency=concurrency, fail_on_evaluator_errors=True
    )
    assert len(result["rows"]) == 20


def test_a_fatal_reply_stops_the_run_and_keeps_what_was_paid_for(judge):
    judge.script = [5, 5, 5, Fault.billing()]
    evaluators = {"fluency": FluencyEvaluator(judge.model_config)}
    with pytest.raises(RunStoppedError) as stopped:
        evaluate(data=ROWS, evaluators=evaluators, concurrency=2)
    with Store() as store:
        run = store.runs.find(stopped.value.run_id)
        kept = sum(bool(row.outcomes[0]) for row in store.results.rows(run))
    assert (run.status, kept) == ("failed", 3)
    assert len(judge.requests) <= 5


def test_cancelling_aevaluate_keeps_results_and_cancels_the_calls():
    async def main():
        reached, cancelled = asyncio.Event(), asyncio.Event()

        async def check(n):
            if n == 3:
                reached.set()
                try:
                    await asyncio.Event().wait()
                finally:
                    cancelled.set()
            return n

        rows = [{"n": n} for n in range(10)]
        task = asyncio.create_task(aevaluate(data=rows, evaluators={"c": check}, concurrency=1))
        await reached.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        await asyncio.wait_for(cancelled.wait(), 30)

    asyncio.run(main())
    with Store() as store:
        run = store.runs.find("latest")
        kept = [row.position for row in store.results.rows(run) if row.outcomes[0]]
    assert (run.status, run.rows_done, kept) == ("interrupted", 3, [0, 1, 2])
