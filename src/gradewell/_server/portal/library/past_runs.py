"""The runs in which a model or a flow took part."""

from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

from gradewell._core.spec import StepSpec
from gradewell._reports.listing import ListedRun, listed
from gradewell._store import Store
from gradewell._store.runs import Run

_MOST_SHOWN = 10
_MOST_READ = 500


class Part(NamedTuple):
    lines: list[ListedRun]  # the newest
    has_more: bool  # or may have, among runs too old to be read


class PastRuns(NamedTuple):
    as_target: Part
    as_evaluator: Part


def past_runs(store: Store, mention: str, is_it: Callable[[StepSpec], bool]) -> PastRuns:
    """`mention` is a value that the spec of each such run holds."""
    found = store.run_search.mentioning(mention)
    runs = list(islice(found, _MOST_READ))
    is_cut = next(found, None) is not None

    def part(chosen: list[Run]) -> Part:
        lines = [listed(store, run) for run in chosen[:_MOST_SHOWN]]
        return Part(lines, has_more=is_cut or len(chosen) > len(lines))

    return PastRuns(
        part([run for run in runs if run.spec.target and is_it(run.spec.target)]),
        part([run for run in runs if any(map(is_it, run.spec.evaluators))]),
    )
