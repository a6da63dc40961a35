"""What comparison.html shows."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gradewell._core.values import Fields
from gradewell._reports.comparisons.comparison import Change, Comparison
from gradewell._reports.comparisons.jailbreak import JailbreakResult, Rises, rises_between
from gradewell._reports.comparisons.moves import Moves
from gradewell._reports.comparisons.paired_runs import PairedRuns
from gradewell._reports.html.charts import Histogram, Whisker, forest, histogram
from gradewell._reports.html.records import (
    Mark,
    PanelMaker,
    Record,
    State,
    failures,
    record,
    shown_measures,
    shown_value,
)
from gradewell._reports.html.selection import Selection
from gradewell._reports.measures import Measure
from gradewell._reports.scored.run import ScoredRun, mean_over

_MOST_UNMATCHED = 100  # of each run


class Findings(NamedTuple):
    """All but the rows. The portal shows the same."""

    comparison: Comparison
    lines: list[tuple[Change, Whisker | None]]
    distributions: list[tuple[Change, Histogram | None]]
    jailbreak: JailbreakResult | None


class ComparisonView(NamedTuple):
    findings: Findings
    most_unmatched: int
    selection: Selection
    records: Iterator[Record]


def findings_of(comparison: Comparison, runs: PairedRuns, rises: Rises | None) -> Findings:
    changes = list(comparison.values())
    return Findings(
        comparison,
        lines=list(zip(changes, forest(changes), strict=True)),
        distributions=[(c, _chart(runs, c.measure)) for c in changes if c.measure.kind == "mean"],
        jailbreak=rises.result() if rises else None,
    )


def comparison_view(comparison: Comparison, runs: PairedRuns, sharing: int) -> ComparisonView:
    worst = Moves(runs).ordered("worse")
    selection = Selection(len(runs.pairing.pairs), lambda count: worst[:count].tolist(), sharing)
    findings = findings_of(comparison, runs, rises_between(runs))
    records = selection.fitted(_records(runs, selection))
    return ComparisonView(findings, _MOST_UNMATCHED, selection, records)


def _chart(runs: PairedRuns, measure: Measure) -> Histogram | None:
    """Of the rows that both runs scored, like the means beside it."""
    before, after = runs.before[measure.key], runs.after[measure.key]
    both = ~np.isnan(before + after)
    return histogram([before[both], after[both]], measure.metric, is_rate=measure.is_rate)


def _records(runs: PairedRuns, selection: Selection) -> Iterator[Record]:
    pairing, measures = runs.pairing, shown_measures(runs.measures)
    old, new = panel_maker(runs.baseline), panel_maker(runs.candidate)
    kept = {right: (i, left) for i, (left, right) in enumerate(pairing.pairs) if i in selection}
    wanted = {left for _, left in kept.values()}

    def unmatched(position: int, repeats: list[Fields], maker: PanelMaker, side: str) -> Record:
        marks = [Mark(f"only in the {side.lower()}", "", "unmatched")]
        run, panels = runs.baseline if maker is old else runs.candidate, maker.panels(repeats, side)
        return record(position, selection.worst + 1, marks, repeats, panels, run.excerpts)

    baseline: dict[int, list[Fields]] = {}  # the kept rows only, since the orders may differ
    lone = set(pairing.only_in_baseline[:_MOST_UNMATCHED])
    for position, before in runs.baseline.cases_at(wanted | lone):
        if position in wanted:
            baseline[position] = before
        else:
            yield unmatched(position, before, old, "Baseline")
    lone = set(pairing.only_in_candidate[:_MOST_UNMATCHED])
    for position, after in runs.candidate.cases_at(kept.keys() | lone):
        if position in kept:
            index, left = kept[position]
            before = baseline.pop(left)
            rows = [*before, *after]
            marks = failures(rows, measures) + [moved(m, before, after) for m in measures]
            panels = [*old.panels(before, "Baseline"), *new.panels(after, "Candidate")]
            yield record(
                position, selection.rank(index), marks, rows, panels, runs.candidate.excerpts
            )
        else:
            yield unmatched(position, after, new, "Candidate")


def panel_maker(run: ScoredRun) -> PanelMaker:
    steps = [step.name for step in run.spec.evaluators] if run.spec else []
    return PanelMaker(run.measures, steps + [measure.step for measure in run.measures])


def moved(measure: Measure, before: Sequence[Fields], after: Sequence[Fields]) -> Mark:
    old, new = mean_over(measure, before), mean_over(measure, after)
    shown = " → ".join("none" if v is None else shown_value(measure, v) for v in (old, new))
    if old is None or new is None:
        failed = any(row.get(f"outputs.{measure.step}.error") for row in (*before, *after))
        return Mark(measure.name, shown, "error" if failed else "skipped")
    state: State = "better" if (new > old) == measure.higher_is_better else "worse"
    if new == old or measure.higher_is_better is None:
        state = "" if new == old else "changed"
    return Mark(measure.name, shown, state, new - old)
