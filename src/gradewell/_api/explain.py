"""explain(): where a run fails, or where it got worse."""

import sys
from collections.abc import Sequence

from gradewell._api.result import RunFinder, RunLike
from gradewell._api.themes import MOST_ROWS, ThemeFinder, in_store, judge_for
from gradewell._core.errors import InputError
from gradewell._core.spec import Limits
from gradewell._models.connection import ModelConfig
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
    judge: ModelConfig = None,
    themes: bool = False,
    max_rows: int = MOST_ROWS,
    max_cost: float | None = None,
    token_budget: int | None = None,
    progress: bool | None = None,
    store: Location = None,
) -> Explanation:
    """Find the groups of rows that fail more often than the rest.

    Args:
        run: A result, a run's id or name, or an exported .json file.
        candidate: With this, `run` is the baseline, and the rows that got worse are explained.
        metric: Look at this metric alone. The default is all of them.
        id_column: The column to pair two runs' rows by. The default is `id`, or else the query.
        cluster_by: A column, such as a user or a document, whose rows are not independent.
        judge: A model that sorts the bad rows into themes, which are then stored with the run.
        themes: Have the run's judge, or the default one, do so. With neither, no model is called.
        max_rows, max_cost, token_budget: Limits on that. Rows beyond them are "unassigned".
        progress: Whether to state the cost first, and show progress. By default, on a terminal.
        store: The store's folder, for runs that are named by id.
    """
    with RunFinder(store) as finder:
        runs = [finder.find(each) for each in ([run] if candidate is None else [run, candidate])]
        if judge is None and not themes:
            return explanation_of(cases_of(runs, metric, id_column, cluster_by))
        cases = cases_of(in_store(finder, runs), metric, id_column, cluster_by)
        limits = Limits(max_cost=max_cost, token_budget=token_budget)
        theme_finder = ThemeFinder(cases, judge_for(cases.run, judge), limits, max_rows)
        if progress is None:
            progress = sys.stderr is not None and sys.stderr.isatty()
        if progress:
            print(theme_finder.statement(theme_finder.forecast()), file=sys.stderr)
        theme_finder.find(progress=progress)
        return explanation_of(cases)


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
