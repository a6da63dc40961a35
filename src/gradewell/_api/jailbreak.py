"""jailbreak_defect_rate()"""

from gradewell._api.finding import RunFinder, RunLike
from gradewell._core.errors import warn
from gradewell._reports.comparisons.jailbreak import JailbreakResult, jailbreak_result
from gradewell._store import Location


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
