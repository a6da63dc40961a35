"""explain(): where a run fails, or where it got worse."""

from collections.abc import Sequence

from gradewell._api.result import RunFinder, RunLike
from gradewell._core.errors import InputError
from gradewell._reports.comparisons.paired_runs import PairedRuns
from gradewell._reports.explaining.cases import Cases, failures_of, regressions_of
from gradewell._reports.explaining.explanation import explanation_of
from gradewell._reports.explaining.result import Explanation
from gradewell._reports.run import ScoredRun
from gradewell._store import Location


def explain(
    run: RunLike,
    candidate: RunLike | None = None,
    /,
    *,
    metric: str | None = None,
    id_column: str | None = None,
    cluster_by: str | None = None,
    store: Location = None,
) -> Explanation:
    """Find the groups of rows that fail more often than the rest.

    Args:
        run: A result, a run's id or name, or an exported .json file.
        candidate: With this, `run` is the baseline, and the rows that got worse are explained.
        metric: Look at this metric alone. The default is all of them.
        id_column: The column to pair two runs' rows by. The default is `id`, or else the query.
        cluster_by: A column, such as a user or a document, whose rows are not independent.
        store: The store's folder, for runs that are named by id.
    """
    with RunFinder(store) as finder:
        runs = [finder.find(each) for each in ([run] if candidate is None else [run, candidate])]
        return explanation_of(cases_of(runs, metric, id_column, cluster_by))


def cases_of(
    runs: Sequence[ScoredRun], metric: str | None, id_column: str | None, cluster_by: str | None
) -> Cases:
    """The failures of one run, or what got worse from the first of two to the second."""
    if len(runs) > 1:
        return regressions_of(PairedRuns(runs[0], runs[1], id_column, cluster_by), metric)
    if id_column:
        raise InputError(
            "An id column pairs the rows of two runs. Name a baseline, or leave it out."
        )
    return failures_of(runs[0], metric, cluster_by)
