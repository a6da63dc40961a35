"""From a caller's definition and rows to queued runs: the one way in for every API."""

from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

from gradewell._api.queueing import enqueue
from gradewell._api.running import planned
from gradewell._data.readers import Source
from gradewell._engine.definition import Definition
from gradewell._engine.job import earlier_run_in
from gradewell._engine.library import DATASET_PREFIX
from gradewell._engine.plan import Plan
from gradewell._server.context import Context
from gradewell._store.runs import Run


def submit(context: Context, asked: Definition, rows: Source | None) -> list[Run]:
    """Check it all, then queue a run for each target. It blocks, so call it off the loop.

    `asked.data` is what to call the rows. With no rows, it names a dataset or a run in the store.
    """
    with checked(context, asked, rows) as plans:
        return [enqueue(plan, context.store) for plan in plans]


def checked(
    context: Context, asked: Definition, rows: Source | None
) -> AbstractContextManager[list[Plan]]:
    """The plans that `submit` would queue."""
    data: dict[str, Any] = {"data": rows, "data_label": asked.data[:200]}
    if rows is None and (earlier := earlier_run_in(asked.data)):
        data = {"earlier_run": earlier}
    elif rows is None:
        data = {"dataset": asked.data.removeprefix(DATASET_PREFIX)}
    jobs = [replace(job, **data) for job in context.offer.jobs(asked, context.store)]
    return planned(jobs, context.store)
