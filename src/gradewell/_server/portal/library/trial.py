"""Trying an evaluator: a run of one row in a store of its own, which a page awaits or stops."""

import asyncio
import secrets
import threading
from concurrent import futures
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from gradewell._api.running import planned
from gradewell._core.errors import InputError, NotFoundError
from gradewell._core.scores import Outcome
from gradewell._core.values import Fields
from gradewell._engine.definition import Definition
from gradewell._engine.runner import Runner
from gradewell._evaluators.base import Evaluator
from gradewell._reports.measures import measures_for
from gradewell._reports.rows.view import ShownScore
from gradewell._reports.run import StoredRun
from gradewell._server.context import Context
from gradewell._server.trials import tried
from gradewell._server.uploads import scratch_folder
from gradewell._store import Store

_MOST_AT_ONCE = 16
_MOST_KEPT = 200


@dataclass(frozen=True)
class RowResult:
    outcome: Outcome
    scores: list[ShownScore]


@dataclass
class RowTrial:
    key: str = field(default_factory=lambda: secrets.token_hex(12))
    result: futures.Future[RowResult] = field(default_factory=futures.Future)
    runner: Runner = field(default_factory=Runner)


_trials: dict[str, RowTrial] = {}  # the oldest first
_lock = threading.Lock()


def start(server: Context, asked: Definition, evaluator: Evaluator, row: Fields) -> RowTrial:
    """`evaluator` stands for the definition's only one."""
    trial = RowTrial()
    with _lock:
        if sum(not each.result.done() for each in _trials.values()) >= _MOST_AT_ONCE:
            raise InputError("The server is busy with other trials. Try again in a moment.")
        for key in [key for key, each in _trials.items() if each.result.done()][:-_MOST_KEPT]:
            del _trials[key]
        _trials[trial.key] = trial

    def work() -> None:
        try:
            score = partial(_scored, asked, row, trial.key)
            trial.result.set_result(tried(server, evaluator, row, score))
        except asyncio.CancelledError:
            trial.result.set_exception(InputError("The trial was canceled."))
        except Exception as error:
            trial.result.set_exception(error)

    threading.Thread(target=work, name="trial", daemon=True).start()
    return trial


def find(key: str) -> RowTrial:
    if trial := _trials.get(key):
        return trial
    raise NotFoundError("The server no longer has that trial. Try it again.")


def cancel(key: str) -> None:
    with suppress(NotFoundError):
        find(key).runner.interrupt()


def _scored(asked: Definition, row: Fields, key: str, server: Context) -> RowResult:
    runner = _trials.get(key, RowTrial()).runner  # a child process knows of no trial
    [job] = server.policy.jobs(asked, server.store)
    job = replace(job, data=[row], data_label="The row", suggest_mapping=_fill_in)
    with scratch_folder() as folder, Store(Path(folder)) as store, planned([job], store) as [plan]:
        [view] = StoredRun(store, runner.run(plan, store)).views()
    [step] = view.steps
    outcome, measures = step.outcome or Outcome(), measures_for(step.spec.name, step.metrics)
    means = {each.metric.name: each for each in measures if each.kind == "mean"}
    return RowResult(outcome, [ShownScore(means[score.metric], score) for score in outcome.scores])


def _fill_in(key: str, column: str) -> str:
    return f"again, with {key} filled in."
