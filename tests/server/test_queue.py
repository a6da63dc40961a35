"""Queued runs, worked off by real processes that are killed on the way."""

import sys

import httpx2
import psutil
import pytest

from gradewell._core.settings import load_settings
from gradewell._engine.definition import Definition
from gradewell._reports.run import StoredRun
from gradewell._server.admission import ServerPolicy
from gradewell._server.context import Context
from gradewell._server.submission import submit
from gradewell._store import Store
from gradewell._store.runs import DISK_FULL
from gradewell.testing import Fault

ROWS = [{"response": f"Answer {number}."} for number in range(60)]
AT_ONCE = 4


@pytest.fixture
def store(any_store, offer_judge):
    offer_judge.latency = 0.05
    with Store() as opened:
        yield opened


def queue(store, rows=ROWS):
    asked = Definition("", ["fluency"], concurrency=AT_ONCE, cache=False)
    return submit(Context(store, ServerPolicy(load_settings(), "team")), asked, rows)[0]


def status(store, run):
    return store.runs.find(run.id).status


@pytest.mark.parametrize(
    ("any_store", "victim"),
    [("sqlite", "server"), ("sqlite", "its worker"), ("sqlite", "both"), ("postgres", "both")],
    indirect=["any_store"],
)
def test_a_run_outlives_whoever_works_on_it(store, judge, serve, eventually, victim):
    run = queue(store)
    server = psutil.Process(serve().process.pid)
    eventually(lambda: len(judge.requests) > 8)
    for process in {"server": [server], "its worker": server.children()}.get(
        victim, [server, *server.children()]
    ):
        process.kill()
    if victim != "its worker":
        serve()
    eventually(lambda: status(store, run) == "completed")
    rows = list(StoredRun(store, store.runs.find(run.id)).flat_rows())
    assert [row["outputs.fluency.fluency"] for row in rows] == [5] * len(ROWS)
    assert len(judge.requests) <= len(ROWS) + AT_ONCE


@pytest.mark.parametrize("any_store", ["sqlite"], indirect=True)
def test_a_worker_that_is_told_to_stop_hands_its_runs_back(store, judge, start, eventually):
    run = queue(store, ROWS * 20)
    worker = start("worker").process
    eventually(lambda: len(judge.requests) > 8)
    worker.terminate()
    assert worker.wait(30) == 0
    left = store.runs.find(run.id)
    assert (left.status, left.rows_done > 0) == ("queued", True)
    assert left.usage["fluency"].calls >= left.rows_done


def test_two_workers_never_share_a_run(store, judge, start, eventually):
    start("worker", "--runs", 1)
    start("worker", "--runs", 1)
    runs = [queue(store, ROWS[:10]) for _ in range(6)]
    eventually(lambda: all(status(store, run) == "completed" for run in runs))
    assert len(judge.requests) == 60


def test_a_canceled_run_stops_and_stays_canceled(store, judge, start, eventually):
    waiting, running = queue(store), queue(store, ROWS * 20)
    store.queue.cancel(waiting)
    worker = start("worker")
    eventually(lambda: len(judge.requests) > 8)
    store.queue.cancel(running)
    eventually(lambda: "was left" in worker.log.read_text("utf-8"))
    assert (status(store, waiting), status(store, running)) == ("canceled", "canceled")
    assert len(judge.requests) < len(ROWS) * 20


@pytest.mark.parametrize("any_store", ["sqlite"], indirect=True)
def test_a_run_that_cannot_work_fails_with_its_reason(store, judge, start, eventually):
    judge.script = Fault.unknown_model()
    run = queue(store)
    start("worker")
    eventually(lambda: status(store, run) == "failed")
    assert "404" in store.runs.find(run.id).stop_reason


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
@pytest.mark.parametrize("any_store", ["sqlite"], indirect=True)
def test_a_full_disk_is_the_runs_cause_though_nothing_can_be_stored(
    store, judge, start, eventually
):
    run, worker = queue(store), psutil.Process(start("worker").process.pid)
    room = worker.rlimit(psutil.RLIMIT_FSIZE)
    eventually(lambda: judge.requests)
    worker.rlimit(psutil.RLIMIT_FSIZE, (1000, room[1]))
    eventually(lambda: status(store, run) == "failed")
    assert store.runs.find(run.id).stop_reason == DISK_FULL

    worker.rlimit(psutil.RLIMIT_FSIZE, room)
    eventually(lambda: not list(store.folder.glob("disk-full-*")))
    failed = store.runs.find(run.id)
    assert (failed.status, failed.stop_reason) == ("failed", DISK_FULL)
    store.runs.requeue(failed, failed.spec.limits, retry_errors=False)
    eventually(lambda: status(store, run) == "completed")
    assert store.runs.find(run.id).rows_done == len(ROWS)


def test_a_queued_run_stops_early_and_is_resumed_for_the_rest(serve, eventually):
    url = serve().url
    rows = [{"response": "a" if n < 180 else "b", "ground_truth": "a"} for n in range(200)]
    body = {
        "data": rows,
        "evaluators": ["f1_score"],
        "gates": ["f1_score>=0.5"],
        "stop_early": True,
    }
    [run] = httpx2.post(f"{url}/api/v1/runs", json=body, timeout=60).json()["data"]
    address = f"{url}/api/v1/runs/{run['id']}"

    def completed():
        found = httpx2.get(address, timeout=60).json()
        return found["status"] == "completed" and found

    stopped = eventually(completed)
    assert stopped["early_stop"]["rows_scored"] == stopped["rows_done"] < 100
    assert stopped["gates"][0]["passed"]
    page = httpx2.get(run["url"], timeout=60).text
    assert stopped["stop_reason"] in page
    assert "It passed its gates" in page
    httpx2.post(f"{address}/resume", json={}, timeout=60).raise_for_status()
    whole = eventually(completed)
    assert (whole["early_stop"], whole["rows_done"]) == (None, 200)
    assert whole["metrics"]["f1_score.f1_score"] == 0.9
