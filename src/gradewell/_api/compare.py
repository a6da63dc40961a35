"""compare()"""

from collections.abc import Sequence
from typing import Any

from gradewell._api.finding import RunFinder, RunLike
from gradewell._core.errors import InputError, warn
from gradewell._reports.comparisons.comparing import compare_runs
from gradewell._reports.comparisons.comparison import Comparison
from gradewell._reports.comparisons.paired_runs import PairedRuns
from gradewell._store import Location


def compare(
    baseline: RunLike,
    *candidates: RunLike | Sequence[RunLike],
    id_column: str | None = None,
    cluster_by: str | None = None,
    store: Location = None,
) -> Comparison | Any:  # a list of them for several candidates
    """Tell, for each metric, whether a run is better than the baseline, worse, or not clearly so.

    Args:
        baseline, candidates: Results, run ids or names, or exported .json files. Several
            candidates give a list of comparisons.
        id_column: The column to pair rows by. The default is `id`, or else the query.
        cluster_by: A column, such as a user or a document, whose rows are not independent.
        store: The store's folder, for runs that are named by id.
    """
    listed: list[Any] = [
        run for each in candidates for run in (each if isinstance(each, list | tuple) else [each])
    ]
    if not listed:
        raise InputError("compare() needs a baseline and at least one more run.")
    with RunFinder(store) as finder:
        first = finder.find(baseline)
        pairs = [PairedRuns(first, finder.find(each), id_column, cluster_by) for each in listed]
        comparisons = compare_runs(pairs)
    for warning in dict.fromkeys(text for each in comparisons for text in each.warnings):
        warn(warning)
    is_one = len(candidates) == 1 and not isinstance(candidates[0], list | tuple)
    return comparisons[0] if is_one else comparisons
