import threading
import time
from collections import deque
from dataclasses import replace
from queue import SimpleQueue

import pytest

from gradewell import ClassificationEvaluator, F1ScoreEvaluator, evaluate
from gradewell._engine import settling
from gradewell._reports import checkpoint, live
from gradewell._reports.browsing.part import RunPart
from gradewell._reports.checkpoint import Checkpoint, CheckpointKeeper
from gradewell._reports.run import StoredRun
from gradewell._reports.table import blocks
from gradewell._store import Store
from gradewell._store.database import StoreError
from gradewell._store.results import Results
from gradewell._store.runs import Owner

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ROWS = [{"id": n, "query": f"q{n}", "ground_truth": "a b", "topic": n % 7} for n in range(60)]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 20)
    monkeypatch.setattr(checkpoint, "_LEAST_NEW_ROWS", 1)
    monkeypatch.setattr(checkpoint, "_BYTES_A_NEW_ROW", 10**9)
    monkeypatch.setattr(settling, "_SECONDS_BETWEEN_LOOKS", 0.01)


def wait_for_checkpoint(rows):
    deadline = time.monotonic() + 30
    with Store() as store:
        while Checkpoint.of(store, store.runs.find("latest")).rows < rows:
            assert time.monotonic() < deadline
            time.sleep(0.01)


def reading(store, run):
    scored = StoredRun(store, replace(run, summary=None, settled_at=None, status="running"))
    return scored.summary, [scored.block(start) for start in blocks.block_starts(run.spec)]


def app(query):
    if query == "q11":
        raise ValueError("not this one")
    return {"response": "a b c"[: 1 + int(query[1:]) % 5]}


def own(id):
    if id % 9 == 0:
        raise ValueError("not this one")
    return {"third": id / 3, "is_late": True} if id > 25 else {"third": id / 3}


@pytest.mark.parametrize("options", [{}, {"repeats": 2, "cluster_by": "topic"}])
def test_going_on_from_any_checkpoint_gives_a_full_readings_figures(any_store, options):
    evaluators = {"f1": F1ScoreEvaluator(), "own": own, "class": ClassificationEvaluator()}
    result = evaluate(data=ROWS, target=app, evaluators=evaluators, **options)
    with Store() as store:
        run, owner = store.runs.find(result.run_id), Owner.new()
        run = store.runs.claim(run, owner, run.spec.limits)
        whole, keep = reading(store, run), CheckpointKeeper(store, run, owner)
        for rows in (7, 20, 45, 60):
            while keep(rows):
                pass
            assert Checkpoint.of(store, run).rows == rows
            assert reading(store, run) == whole
            watched = live.watched(store, run)
            assert watched.metrics() == StoredRun(store, run).metrics()
            part = RunPart(StoredRun(store, run), ["topic=3"])
            assert part.metrics()["own.third"] == pytest.approx(234 / 8 / 3)  # but for row 45
            assert part.table.named("own.third").scores[1] == 10 / 3
        store.queue.cancel(run)
        with pytest.raises(StoreError, match="canceled"):
            CheckpointKeeper(store, run, owner)(10)
        owner.close()


def test_a_run_under_way_is_read_from_its_checkpoint_and_a_retry_starts_anew(monkeypatch):
    is_mended, outcomes = threading.Event(), Results.outcomes
    seen, read = SimpleQueue(), deque()  # a change to a plain list would be a new set-up

    def noting(self, run, positions):
        if threading.current_thread().name != "gradewell-follower":
            read.extend(positions)
        return outcomes(self, run, positions)

    def slow(id):
        if id == 50:
            wait_for_checkpoint(50)
            read.clear()
            now = live.watched(store, store.runs.find("latest"))
            seen.put((min(read, default=50), int(now.table.steps["slow"][3, 0])))
        if id in (3, 50) and not is_mended.is_set():
            raise ValueError("not yet")
        return {"size": id}

    monkeypatch.setattr(Results, "outcomes", noting)
    with Store() as store:
        first = evaluate(data=ROWS, evaluators={"slow": slow})
        is_mended.set()
        again = evaluate(
            data=ROWS, evaluators={"slow": slow}, resume=first.run_id, retry_errors=True
        )
    assert [seen.get(), seen.get()] == [(50, blocks.State.ERROR), (50, blocks.State.SCORED)]
    assert (first.summary["slow.size"].n, again.summary["slow.size"].n) == (58, 60)


def test_rows_that_are_withdrawn_at_the_end_leave_the_checkpoint():
    def late(query):
        if query == "q59":
            wait_for_checkpoint(59)
            return {"response": "a b", "context": "its own"}
        return {"response": "a b"}

    rows = [row | {"context": "the data's"} for row in ROWS]
    result = evaluate(data=rows, target=late, evaluators={"own": lambda context: {"size": 1}})
    assert (result.summary["own.size"].n, result.summary["own.size"].errors) == (1, 59)


def test_a_worker_that_takes_a_run_over_drops_its_checkpoint(any_store):
    result = evaluate(data=ROWS, evaluators={"own": own})
    with Store() as store:
        run, first, second = store.runs.find(result.run_id), Owner.new(), Owner.new()
        store.runs.requeue(run, run.spec.limits, retry_errors=True)
        run = store.queue.take(first)
        CheckpointKeeper(store, run, first)(20)
        assert Checkpoint.of(store, run).rows == 20
        first.close()
        assert Checkpoint.of(store, store.queue.take(second)).rows == 0
        assert store.derived.find(run, "table/0") is None
        second.close()
