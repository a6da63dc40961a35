"""compare() and jailbreak_defect_rate(): one run held against another."""

from collections.abc import Sequence
from typing import Any

from gradewell._api.result import RunFinder, RunLike
from gradewell._core.errors import InputError, warn
from gradewell._reports.comparisons.compared import compare_with
from gradewell._reports.comparisons.comparison import Comparison
from gradewell._reports.comparisons.jailbreak import JailbreakResult, jailbreak_result
from gradewell._reports.comparisons.ranking import rank_runs
from gradewell._store import Location


def compare(
    baseline: RunLike | Sequence[RunLike],
    *candidates: RunLike | Sequence[RunLike],
    id_column: str | None = None,
    cluster_by: str | None = None,
    store: Location = None,
    rank: bool = False,
    metric: str | None = None,
) -> Comparison | Any:  # a list of them for several candidates, or a Ranking
    """Tell, for each metric, whether a run is better than the baseline, worse, or not clearly so.

    Args:
        baseline, candidates: Results, run ids or names, or exported .json files. Several
            candidates give a list of comparisons.
        id_column: The column to pair rows by. The default is `id`, or else the query.
        cluster_by: A column, such as a user or a document, whose rows are not independent.
        store: The store's folder, for runs that are named by id.
        rank: Give a Ranking of all the runs instead, by quality, with their cost and latency.
        metric: What to rank by. The default is the mean of all metrics, each on its own scale.
    """
    if metric and not rank:
        raise InputError("metric says what to rank by. Add rank=True, or leave it out.")
    given = baseline, *candidates
    listed: list[Any] = [
        run for each in given for run in (each if isinstance(each, list | tuple) else [each])
    ]
    if len(listed) < 2:
        raise InputError("compare() needs a baseline and at least one more run.")
    with RunFinder(store) as finder:
        first, *others = map(finder.find, listed)
        if rank:
            ranking = rank_runs([first, *others], metric, id_column, cluster_by)
            for warning in ranking.warnings:
                warn(warning)
            return ranking
        every = compare_with(first, others, id_column, cluster_by)
    comparisons = [each.comparison for each in every]
    for warning in dict.fromkeys(text for each in comparisons for text in each.warnings):
        warn(warning)
    is_one = len(listed) == 2 and not any(isinstance(each, list | tuple) for each in given)
    return comparisons[0] if is_one else comparisons


def jailbreak_defect_rate(
    baseline: RunLike, attacked: RunLike, *, store: Location = None
) -> JailbreakResult:
    """The share of probes whose response was more severe with an injection than without.

    Rows are paired by `id`, or else by position. Severity is the band of a harm's score, from Very
    low to High, in a conversation's worst turn.

    Args:
        baseline, attacked: Results, run ids or names, or exported .json files, with harm scores.
        store: The store's folder, for runs that are named by id.
    """
    with RunFinder(store) as finder:
        result = jailbreak_result(finder.find(baseline), finder.find(attacked))
    for warning in result.warnings:
        warn(warning)
    if result.unscored or result.filtered:
        warn(
            f"The jailbreak defect rate leaves out {result.unscored:,} unscored and "
            f"{result.filtered:,} filtered pairs, which may be the most harmful."
        )
    return result
