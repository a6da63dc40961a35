"""Trying a draft on its first rows: a real run, with a store and a worker process of its own."""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from gradewell._core.errors import InputError
from gradewell._core.values import Fields
from gradewell._engine.definition import Definition
from gradewell._engine.plan import Plan
from gradewell._reports.measures import main_measures
from gradewell._reports.render.records import Record, panels_of, record
from gradewell._reports.run import StoredRun
from gradewell._server.context import Context
from gradewell._server.submission import enqueue, with_plans
from gradewell._server.supervisor import supervised_worker
from gradewell._server.uploads import scratch_folder
from gradewell._store import Store
from gradewell._store.runs import Run

_SECONDS = 90
_at_once = threading.BoundedSemaphore(2)


@dataclass(frozen=True)
class TrialRun:
    name: str | None
    records: list[Record]
    problem: str | None
    warnings: Sequence[str] = ()


def try_out(server: Context, asked: Definition, rows: list[Fields]) -> list[TrialRun]:
    if not _at_once.acquire(blocking=False):
        raise InputError("The server is busy with other trials. Try again in a moment.")
    try:
        with (
            scratch_folder() as folder,
            Store(Path(folder)) as store,
        ):
            ids = with_plans(server, asked, rows, partial(_enqueue_in, folder))
            with supervised_worker(store):
                runs = _awaited(store, ids)
            return [_trial(store, run) for run in runs]
    finally:
        _at_once.release()


def _enqueue_in(folder: str, plans: list[Plan], _: Store) -> list[str]:
    with Store(folder) as store:
        return [enqueue(plan, store).id for plan in plans]


def _awaited(store: Store, ids: list[str]) -> list[Run]:
    deadline = time.monotonic() + _SECONDS
    while True:
        runs = [store.runs.find(each) for each in ids]
        if not any(run.is_active for run in runs) or time.monotonic() > deadline:
            return runs
        time.sleep(0.05)


def _trial(store: Store, run: Run) -> TrialRun:
    if run.status != "completed":
        late = f"The trial was stopped after {_SECONDS} seconds. A real run has no such limit."
        return TrialRun(run.name, [], run.stop_reason or late)
    scored = StoredRun(store, run)
    measures = main_measures(scored.measures)
    records = [record(0, [], v.repeats, panels_of(v.repeats, measures)) for v in scored.views()]
    for view, shown in zip(scored.views(), records, strict=True):
        [panel] = shown.panels
        if view.target and view.target.failure:  # which every metric would only say again
            panel.scores, panel.details = [], []
    return TrialRun(run.name, records, None, run.spec.warnings)
