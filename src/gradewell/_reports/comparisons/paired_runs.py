"""Two runs' values, side by side for each pair of rows."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gradewell._core.errors import InputError
from gradewell._reports.comparisons.pairing import pair, ways_to_pair
from gradewell._reports.measures import Measure
from gradewell._reports.scored.cells import cells_of
from gradewell._reports.scored.run import ScoredRun
from gradewell._reports.scored.stored_rows import by_group, cluster_numbers
from gradewell._reports.table.score_table import Values
from gradewell._stats.paired import Difference, paired_difference

SIGNIFICANCE = 0.05


class PairedRuns:
    """Each array of values has one for each pair: NaN where there is no score."""

    def __init__(
        self,
        baseline: ScoredRun,
        candidate: ScoredRun,
        id_column: str | None = None,
        cluster_by: str | None = None,
    ) -> None:
        self.baseline = baseline
        self.candidate = candidate
        self.measures = _shared_measures(baseline, candidate)
        ways = ways_to_pair(baseline, candidate, id_column)
        cluster_keys = _cluster_keys(baseline, candidate, cluster_by)
        self.cells = cells_of(baseline), cells_of(candidate)
        sizes = len(self.cells[0].repeats), len(self.cells[1].repeats)
        self.pairing = pair(ways, baseline, candidate, sizes)
        left, right = np.array(self.pairing.pairs).T
        before, after = (side.means(self.measures) for side in self.cells)
        self.before = {key: means[left] for key, (means, _) in before.items()}
        self.after = {key: means[right] for key, (means, _) in after.items()}
        self._scored = {key: (before[key][1][left], after[key][1][right]) for key in before}
        self.clusters: NDArray[np.intp] | None = None
        for run, key, positions in zip(
            (baseline, candidate), cluster_keys, (left, right), strict=True
        ):
            if key:
                self.clusters = np.array(cluster_numbers(run.names(by_group(key))))[positions]

    def applicable(self, measure: Measure) -> NDArray[np.bool_]:
        """Every pair but those that both runs skipped."""
        before, after = self._scored[measure.key]
        return ~(np.isnan(before) & np.isnan(after))

    def lost(self, measure: Measure) -> Values:
        """For each pair, the share of the baseline's scored repeats that the candidate lacks."""
        before, after = map(np.nan_to_num, self._scored[measure.key])
        shortfall = np.maximum(before - after, 0)
        return np.asarray(shortfall / np.where(before > 0, before, 1))

    @cached_property
    def tests(self) -> list[tuple[Measure, list[str]]]:
        """The measures to test, with their keys. A pass rate that is the very mean is one test."""
        tests: list[tuple[Measure, list[str]]] = []
        for measure in self.measures:
            last = tests[-1][0] if tests else None
            is_sibling = last and (last.step, last.metric) == (measure.step, measure.metric)
            if last and is_sibling and self._are_equal(last, measure):
                tests[-1][1].extend(measure.keys)
            else:
                tests.append((measure, list(measure.keys)))
        return tests

    def _are_equal(self, first: Measure, second: Measure) -> bool:
        return all(
            np.array_equal(side[first.key], side[second.key], equal_nan=True)
            for side in (self.before, self.after)
        )

    def difference(self, measure: Measure, tests: int, after: Values | None = None) -> Difference:
        """`after` stands in for the candidate's values. `tests` is how many are made together."""
        before = self.before[measure.key]
        after = self.after[measure.key] if after is None else after
        both = ~np.isnan(before + after)
        return paired_difference(
            before[both],
            after[both],
            scale=measure.scale,
            clusters=None if self.clusters is None else self.clusters[both],
            significance=SIGNIFICANCE / tests,
        )


def _shared_measures(baseline: ScoredRun, candidate: ScoredRun) -> list[Measure]:
    """As the run that knows more defines them: a file does not say its scales."""
    defining, other = (baseline, candidate) if candidate.spec is None else (candidate, baseline)
    keys = {key for measure in other.measures for key in measure.keys}
    if other.spec is None:  # nor does it say which of its scores have a defect line
        defects = (m for m in defining.measures if m.kind == "defect_rate")
        keys |= {m.key for m in defects if f"{m.step}.{m.metric.name}" in keys}
    # One file's rows may show a direction that the other's do not.
    directed = {m.key: m for m in other.measures if m.higher_is_better is not None}
    shared = [
        directed.get(m.key, m) if defining.spec is None and m.higher_is_better is None else m
        for m in defining.measures
        if not keys.isdisjoint(m.keys) and not m.metric.is_part
    ]
    if not shared:
        raise InputError(
            f"{baseline.label} and {candidate.label} have no metric in common. "
            "Give their evaluators the same names."
        )
    return shared


def _cluster_keys(
    baseline: ScoredRun, candidate: ScoredRun, cluster_by: str | None
) -> tuple[str | None, str | None]:
    """The column that was asked for, or else the one that a run was made with."""
    if name := cluster_by or (candidate.spec and candidate.spec.cluster_by):
        return None, candidate.require_column(name, "to cluster by")
    if name := baseline.spec and baseline.spec.cluster_by:
        return baseline.require_column(name, "to cluster by"), None
    return None, None
