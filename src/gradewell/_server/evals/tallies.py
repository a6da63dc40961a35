"""Each row's verdict and a run's counts. Once it has ended they are kept, since clients poll."""

from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from gradewell._core.scores import Score
from gradewell._reports.live import watched
from gradewell._reports.table.blocks import State
from gradewell._store import Store
from gradewell._store.evals import COUNTS, EvalRun
from gradewell._store.runs import Run

PENDING, PASS, FAIL, ERROR = range(4)

# By a score's state. One with no verdict is an error: never a pass, and never a fail.
_VERDICTS = np.array([{State.PASSED: PASS, State.FAILED: FAIL}.get(s, ERROR) for s in State])


class Counts(NamedTuple):
    passed: int
    failed: int
    errored: int


def verdict_of(score: Score) -> int:
    return int(_VERDICTS[State.of(score)])


def counts_of(store: Store, linked: EvalRun) -> list[Counts]:
    """Of the rows, and then of each criterion."""

    def count() -> bytes:
        tallies = (np.bincount(each, minlength=ERROR + 1) for each in _verdicts(store, linked.run))
        return msgspec.json.encode([each[PASS:].tolist() for each in tallies])

    kept = linked.counts or store.derived.kept(linked.run, COUNTS, count)
    return msgspec.json.decode(kept, type=list[Counts])


def verdicts_of(store: Store, linked: EvalRun) -> bytes:
    """A byte for each row."""
    run = linked.run
    return store.derived.kept(
        run, "evals/verdicts", lambda: _verdicts(store, run)[0].astype("u1").tobytes()
    )


def _verdicts(store: Store, run: Run) -> list[NDArray[np.intp]]:
    """Of the rows, and then of each criterion. A row has them once all its criteria are done."""
    table = watched(store, run, is_poll=True).table
    is_done = ~table.rows_where(State.ABSENT)
    criteria = []
    for step in run.spec.evaluators:
        deciding = (table.columns[step.name, each.name] for each in step.metrics if each.decides)
        verdicts = [_VERDICTS[column.states[:, 0]] for column in deciding]
        criteria.append(np.where(is_done, np.max(verdicts, axis=0) if verdicts else ERROR, PENDING))
    return [np.max(criteria, axis=0), *criteria]
