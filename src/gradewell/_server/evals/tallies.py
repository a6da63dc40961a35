"""Each row's verdict and a run's counts. They are kept, since clients poll."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from gradewell._core.scores import Score
from gradewell._reports.live import watched
from gradewell._reports.table.blocks import State
from gradewell._reports.table.columns import Table
from gradewell._store import Store
from gradewell._store.evals import COUNTS, EvalRun
from gradewell._store.runs import Run

PENDING, PASS, FAIL, ERROR = range(4)

_Verdicts = list[NDArray[np.intp]]  # of the rows, and then of each criterion

# By a score's state. One with no verdict is an error: never a pass, and never a fail.
_VERDICTS = np.array([{State.PASSED: PASS, State.FAILED: FAIL}.get(s, ERROR) for s in State])


class Counts(NamedTuple):
    passed: int
    failed: int
    errored: int


_decode_counts = msgspec.json.Decoder(list[Counts]).decode


def verdict_of(score: Score) -> int:
    return int(_VERDICTS[State.of(score)])


def counts_of(store: Store, linked: EvalRun) -> list[Counts]:
    """Of the rows, and then of each criterion."""

    def count(verdicts: _Verdicts) -> bytes:
        tallies = (np.bincount(each, minlength=ERROR + 1) for each in verdicts)
        return msgspec.json.encode([each[PASS:].tolist() for each in tallies])

    return _decode_counts(linked.counts or _kept(store, linked.run, COUNTS, count))


def verdicts_of(store: Store, linked: EvalRun) -> bytes:
    """A byte for each row."""
    return _kept(store, linked.run, "evals/verdicts", lambda each: each[0].astype("u1").tobytes())


def _kept(store: Store, run: Run, name: str, pack: Callable[[_Verdicts], bytes]) -> bytes:
    """Worked out once for each reading of a run under way, and for good once it has ended."""
    scored = watched(store, run, is_poll=True)
    keep = scored.kept if run.is_active else partial(store.derived.kept, run)
    return keep(name, lambda: pack(_verdicts(scored.table, run)))


def _verdicts(table: Table, run: Run) -> _Verdicts:
    """A row has them once all its criteria are done."""
    is_done = ~table.rows_where(State.ABSENT)
    criteria = []
    for step in run.spec.evaluators:
        deciding = (table.columns[step.name, each.name] for each in step.metrics if each.decides)
        verdicts = [_VERDICTS[column.states[:, 0]] for column in deciding]
        criteria.append(np.where(is_done, np.max(verdicts, axis=0) if verdicts else ERROR, PENDING))
    return [np.max(criteria, axis=0), *criteria]
