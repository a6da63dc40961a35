"""The runs in which a model or a flow took part."""

from collections.abc import Callable
from typing import NamedTuple

from gradewell.core.spec import StepSpec
from gradewell.reports.listing import ListedRun, listed
from gradewell.store import Store

_MOST_SHOWN = 10


class Part(NamedTuple):
    lines: list[ListedRun]  # the newest
    total: int


class PastRuns(NamedTuple):
    as_target: Part
    as_evaluator: Part


def past_runs(store: Store, mention: str, is_it: Callable[[StepSpec], bool]) -> PastRuns:
    """`mention` is a value that the spec of each such run holds."""
    as_target, as_evaluator = [], []
    for run in store.run_search.mentioning(mention):
        if run.spec.target and is_it(run.spec.target):
            as_target.append(run.key)
        if any(map(is_it, run.spec.evaluators)):
            as_evaluator.append(run.key)
    return PastRuns(_part(store, as_target), _part(store, as_evaluator))


def _part(store: Store, keys: list[int]) -> Part:
    newest = store.run_search.load(keys[:_MOST_SHOWN])
    return Part([listed(store, run) for run in newest], len(keys))
