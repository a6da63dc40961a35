import threading
import time

import pytest

from gradewell import F1ScoreEvaluator, evaluate
from gradewell._api import worker
from gradewell._reports import preparing
from gradewell._reports.browsing.choosing import RowFilter, filtered_rows
from gradewell._reports.browsing.slices import slices_of
from gradewell._reports.comparisons.compared import compare_stored
from gradewell._reports.run import StoredRun
from gradewell._store import Store
from gradewell._store.caches import Derived


def make_run(count):
    rows = [
        {"query": f"Q{n}?", "topic": "ab"[n % 2], "response": "yes", "ground_truth": "yes"}
        for n in range(count)
    ]
    return evaluate(data=rows, evaluators={"f1": F1ScoreEvaluator()}, cluster_by="query").run_id


def test_an_idle_worker_leaves_a_large_runs_pages_nothing_to_work_out(any_store, monkeypatch):
    monkeypatch.setattr(preparing, "_LEAST_SIZE", 200)
    monkeypatch.setattr(worker, "_SECONDS_BETWEEN_PREPARATIONS", 0.01)
    ids = [make_run(count) for count in (200, 210, 5)]
    with Store() as store:
        for run in map(store.runs.find, ids):
            store.derived.forget(run)  # what `evaluate` kept to give its result
        stop = threading.Event()
        thread = threading.Thread(target=worker.Worker(store, 1).work_until, args=(stop,))
        thread.start()
        deadline = time.monotonic() + 60
        while any(preparing.preparations(store)) and time.monotonic() < deadline:
            time.sleep(0.05)
        stop.set()
        thread.join()

        *large, small = map(store.runs.find, ids)
        assert store.derived.find(small, "search/0") is None
        monkeypatch.setattr(Derived, "keep", lambda _, run, name, content: pytest.fail(name))
        report = StoredRun(store, large[0])
        assert filtered_rows(report, RowFilter(search="q17?")).tolist() == [17]
        assert [each.rows for each in slices_of(report, "topic").values()] == [100, 100]
        assert len(compare_stored(store, large)[0].runs.pairing.pairs) == 200
