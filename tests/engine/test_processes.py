"""Real processes: workers, signals and exits."""

import contextlib
import signal
import subprocess
import sys
import time

import psutil
import pytest

from gradewell import (
    BleuScoreEvaluator,
    F1ScoreEvaluator,
    MeteorScoreEvaluator,
    RougeScoreEvaluator,
    RunStoppedError,
    evaluate,
)
from gradewell._store import Store

ROWS = [
    {"n": n, "response": f"the cat {n % 7} sat down", "ground_truth": f"a cat {n % 5} sits down"}
    for n in range(800)
]

# Enough rows for a worker. The fourth never returns.
HANGING_RUN = """
import signal, threading
from gradewell import F1ScoreEvaluator, evaluate

def app(n):
    if n == 3:
        print("hanging", flush=True)
        threading.Event().wait()
    return {"response": "a"}

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
rows = [{"n": n, "ground_truth": "a"} for n in range(400)]
evaluate(data=rows, target=app, evaluators={"f1": F1ScoreEvaluator()}, concurrency=1)
"""


def workers_of(pid=None):
    children = psutil.Process(pid).children()
    return [c for c in children if is_alive(c) and "core.processes" in " ".join(c.cmdline())]


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.filterwarnings("ignore::gradewell.GradewellWarning")
def test_workers_give_the_same_results_as_this_process():
    rows = [{"n": -1, "ground_truth": "a row with no response"}, *ROWS]
    evaluators = {
        "f1": F1ScoreEvaluator(threshold=0.55),
        "bleu": BleuScoreEvaluator(tokenizer="azure"),
        "meteor": MeteorScoreEvaluator(),
        "rouge": RougeScoreEvaluator("rouge2"),
    }
    spread = evaluate(data=rows, evaluators=evaluators)["rows"]
    halves = [rows[:300], [rows[0], *rows[-300:]]]
    first, last = (evaluate(data=half, evaluators=evaluators)["rows"] for half in halves)

    def scores(rows):
        return [{k: v for k, v in row.items() if k.startswith("outputs.")} for row in rows]

    assert scores(spread[:300] + spread[-300:]) == scores(first + last[1:])
    assert not workers_of()


def test_a_killed_worker_stops_the_run():
    def app(n):
        if n == 5:
            for worker in workers_of():
                worker.kill()
        return {"response": "a cat"}

    with pytest.raises(RunStoppedError, match="worker process ended") as stopped:
        evaluate(data=ROWS, target=app, evaluators={"f1": F1ScoreEvaluator()}, concurrency=1)
    with Store() as store:
        run = store.runs.find(stopped.value.run_id)
    assert (run.status, run.rows_done) == ("failed", 5)


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_signal_keeps_the_results_and_leaves_no_process(name):
    with subprocess.Popen([sys.executable, "-c", HANGING_RUN], stdout=subprocess.PIPE) as child:
        try:
            assert child.stdout.readline() == b"hanging\n"
            (worker,) = workers_of(child.pid)
            with Store() as store:
                assert store.runs.find("latest").status == "running"
            child.send_signal(getattr(signal, name))
            child.wait(60)
        finally:
            child.kill()
    while is_alive(worker):  # the suite's time limit ends the wait for an orphan
        time.sleep(0.02)
    with Store() as store:
        run = store.runs.find("latest")
        kept = [row.position for row in store.results.rows(run) if "f1" in row.outcomes[0]]
    assert (run.status, kept) == ("interrupted", [0, 1, 2])
    assert (run.finished_at is not None) == (name == "SIGINT")


def test_the_process_exits_although_functions_still_hang():
    script = """
import asyncio, time
from gradewell import evaluate

async def blocks_its_loop(n):
    asyncio.get_running_loop().run_in_executor(None, time.sleep, 3600)
    time.sleep(3600)

evaluators = {"sync": lambda n: time.sleep(3600), "async": blocks_its_loop}
evaluate(data=[{"n": 1}], evaluators=evaluators, timeout=0.2)
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)
    with Store() as store:
        (outcomes,) = next(store.results.rows(store.runs.find("latest"))).outcomes
    assert [outcome.failure.kind for outcome in outcomes.values()] == ["timeout"] * 2
