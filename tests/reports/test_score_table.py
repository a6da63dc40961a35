import random
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import msgspec
import numpy as np
import pytest

from gradewell import F1ScoreEvaluator, evaluate
from gradewell._core.scores import Failure, Outcome, Score
from gradewell._reports import live
from gradewell._reports.run import StoredRun
from gradewell._reports.table import blocks
from gradewell._reports.table.blocks import State
from gradewell._store import Store
from gradewell._store.results import Results, StepResult
from gradewell._store.runs import Owner

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def test_the_table_holds_the_rows_scores_and_is_remade_after_a_resume(any_store, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 70)
    mended = threading.Event()  # a change to plain data would be a new set-up

    def late(id):
        if id == 3 and not mended.is_set():
            raise ValueError("not this one")
        return {"size": id} if id == 3 or id >= 140 else {}

    rows = [{"id": n, "response": "a b"[: 1 + n % 3], "ground_truth": "a b"} for n in range(150)]
    job = {"data": rows, "evaluators": {"f1": F1ScoreEvaluator(), "late": late}, "repeats": 2}
    result = evaluate(**job)
    with Store() as store:
        run = store.runs.find(result.run_id)
        assert store.derived.find(run, "table/140")
        table = StoredRun(store, run).table
        f1 = table.columns["f1", "f1_score"]
        assert f1.values.ravel().tolist() == [row["outputs.f1.f1_score"] for row in result["rows"]]
        passed = [row["outputs.f1.f1_score_passed"] for row in result["rows"]]
        assert (f1.states.ravel() == State.PASSED).tolist() == passed
        sizes = table.columns["late", "size"].scores
        assert np.isnan(sizes[:140]).all()
        assert sizes[140:].tolist() == list(range(140, 150))
        assert np.argwhere(table.steps["late"] == State.ERROR).tolist() == [[3, 0], [3, 1]]

        mended.set()
        evaluate(**job, resume=run.id, retry_errors=True)
        assert (
            StoredRun(store, store.runs.find(run.id)).table.columns["late", "size"].scores[3] == 3
        )
        store.runs.delete(run)
        assert store.derived.find(run, "table/0") is None


@pytest.fixture
def under_way(any_store, monkeypatch):
    """A run of 300 rows that the test itself scores, and the positions that are read of it."""
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 70)
    rows = [{"id": n} for n in range(300)]
    like = evaluate(data=rows, evaluators={"own": lambda id: {"size": id}}, repeats=2).run_id
    read, outcomes = [], Results.outcomes

    def noting(self, run, positions):
        read.extend(positions)
        return outcomes(self, run, positions)

    monkeypatch.setattr(Results, "outcomes", noting)
    with Store() as store:
        like, owner = store.runs.find(like), Owner.new()
        run = store.runs.create(
            like.spec, like.dataset_key, owner, name=None, description=None, tags={}
        )

        def save(positions, value, repeats=(0, 1)):
            skipped = Score("part", "skipped", reason="no context")
            outcome = Outcome([skipped], failure=Failure("exception", "not yet"))
            if value is not None:
                outcome = Outcome(scores=[Score("size", value=value), Score("part", value=1)])
            text = msgspec.json.encode(outcome).decode()
            batch = [StepResult(at, repeat, "own", text) for at in positions for repeat in repeats]
            store.results.save(run, owner, batch)

        def report(is_poll=False):
            read.clear()
            return live.watched(store, store.runs.find(run.id), is_poll=is_poll)

        yield save, report, read, owner
        owner.close()


def test_of_a_run_under_way_only_rows_that_may_have_changed_are_read_again(under_way):
    save, report, read, _ = under_way
    save(range(100), 1)
    save([100], None)
    save([101], 1, repeats=[0])
    assert np.nansum(report().table.columns["own", "size"].values) == 201
    save([100, 101, 150], 2)
    now = report()
    table = now.table
    assert read == list(range(100, 151))
    assert now.summary.errors == 0
    at_rest = StoredRun(now.store, replace(now.record, status="canceled"))
    assert now.summary == at_rest.summary
    whole = at_rest.table
    assert np.array_equal(table.steps["own"], whole.steps["own"])
    for part in ("values", "deciding", "states"):
        sides = (getattr(each.columns["own", "size"], part) for each in (table, whole))
        assert np.array_equal(*sides, equal_nan=True)


def test_polls_at_once_during_retries_count_each_outcome_once(under_way, monkeypatch):
    save, report, _, _ = under_way
    monkeypatch.setattr(live, "_FRESH_SECONDS", 0)
    monkeypatch.setattr(live, "_OUTCOMES_AT_ONCE", 80)
    monkeypatch.setattr(live, "_FAILED_ROWS_AT_ONCE", 7)
    chance = random.Random(0)
    cells = [(position, repeat) for position in range(100) for repeat in (0, 1)]
    failed = chance.sample(cells, 60)
    writes = [(cell, None if cell in failed else 1) for cell in chance.sample(cells, 200)]
    writes += [(cell, chance.choice([None, 2])) for cell in failed]
    with ThreadPoolExecutor(4) as pool:
        polls = []
        for (position, repeat), value in writes:
            save([position], value, [repeat])
            polls.append(pool.submit(lambda: report(is_poll=True).summary))
        assert all(poll.result().evaluators[0].attempts <= 200 for poll in polls)
    now = report()
    [step] = now.summary.evaluators
    left = sum(value is None for _, value in writes[200:])
    assert (step.attempts, step.causes[0].count, step.skips) == (200, left, {"no context": left})
    at_rest = StoredRun(now.store, replace(now.record, status="canceled")).summary
    assert now.summary.errors == at_rest.errors


def test_a_run_is_no_longer_held_in_memory_once_it_has_stopped(under_way):
    save, report, _, owner = under_way
    save([0], 1)
    now = report()
    assert (now.store, now.id) in live._watches
    owner.close()
    stopped = report()
    assert (now.store, now.id) not in live._watches
    assert next(stopped.views([1])).score(stopped.measures[0]).reason.endswith("reached this row")


def test_a_poll_reads_a_piece_of_a_large_run(under_way, monkeypatch):
    save, report, _, _ = under_way
    monkeypatch.setattr(live, "_OUTCOMES_AT_ONCE", 240)
    save(range(299), 1)
    save([299], None)
    polls = [report(is_poll=True).summary.evaluators[0] for _ in range(3)]
    assert [(each.rows, each.errors) for each in polls] == [(120, 0), (240, 0), (300, 1)]
    assert polls[-1].metrics[0].mean.n == 299


def test_a_run_whose_process_died_is_read_once_unless_it_wakes_up(under_way):
    save, report, read, owner = under_way
    owner.close()
    for rows in (100, 120):
        save(range(rows), 1)
        first = report()
        assert first.status == "interrupted"
        assert first.summary.evaluators[0].attempts == 2 * rows
        again = report()
        assert again.summary == first.summary
        assert np.nansum(again.table.columns["own", "size"].values) == 2 * rows
        assert not read
