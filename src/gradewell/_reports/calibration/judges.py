"""Two judges, or two rubrics, side by side on the same labels."""

from collections.abc import Iterator, Sequence

from msgspec import Struct, structs

from gradewell._core.errors import InputError
from gradewell._reports.calibration.carrying import contents_of
from gradewell._reports.calibration.check import Check
from gradewell._reports.calibration.result import FIGURES, Agreement
from gradewell._reports.calibration.votes import votes_of
from gradewell._reports.measures import Measure
from gradewell._reports.run import ScoredRun
from gradewell._reports.wording import counted
from gradewell._store.contents import RowFinder
from gradewell._store.labels import Label


class Judged(Struct, frozen=True):
    """One of the two runs."""

    run_id: str | None
    name: str
    metric: str
    agreement: Agreement


class Gain(Struct, frozen=True):
    """The second judge's figure minus the first's, with its paired 95% interval."""

    value: float
    low: float | None
    high: float | None


class JudgeComparison(Struct, frozen=True):
    """How far each of two runs' judges agrees with people, on the rows that both scored."""

    labelled: int
    baseline: Judged
    candidate: Judged
    differences: dict[str, Gain]  # of the figures that both have, by their names in `agreement`
    warnings: list[str]

    @property
    def title(self) -> str:
        labels = counted(self.labelled, "label")
        return f"{self.baseline.metric}: two judges against the same {labels}"

    def statistics(self) -> Iterator[tuple[str, str, str, str]]:
        """Each one's name, its value for each judge, and their difference."""
        for key, (name, _) in FIGURES.items():
            shown = [each.agreement.shown(key) for each in (self.baseline, self.candidate)]
            if set(shown) != {"undefined"}:
                yield name, shown[0], shown[1], self._difference(key)

    def _difference(self, key: str) -> str:
        if (gain := self.differences.get(key)) is None:
            return "-"
        factor, form, unit = (
            (100, "+z.0f", " pp") if key == "balanced_accuracy" else (1, "+z.2f", "")
        )
        text = f"{factor * gain.value:{form}}{unit}"
        if gain.low is None or gain.high is None:
            return text
        return f"{text} ({factor * gain.low:{form}} to {factor * gain.high:{form}})"

    @property
    def conclusions(self) -> list[str]:
        """One on the order of the scores, and one on the verdicts at each run's threshold."""
        ranking = "spearman" if "weighted_kappa" in self.differences else "auroc"
        tasks = {ranking: "ranks rows", "balanced_accuracy": "passes and fails rows"}
        found = []
        for key, task in tasks.items():
            gain = self.differences.get(key)
            if gain is None or gain.low is None or gain.high is None:
                continue
            if gain.low <= 0 <= gain.high:
                found.append(f"These labels cannot tell which judge {task} more as people do.")
            else:
                better = self.candidate if gain.value > 0 else self.baseline
                found.append(f"The judge of {better.name} {task} more as people do.")
        return found or ["These labels are too few or too alike to tell the judges apart."]

    def __str__(self) -> str:
        lines = [f"{self.title}: {self.baseline.name}, then {self.candidate.name}"]
        lines += [f"  {name} {a}, {b}: difference {gain}" for name, a, b, gain in self.statistics()]
        return "\n".join([*lines, *self.conclusions, *(f"Warning: {x}" for x in self.warnings)])


def compare_judges(
    runs: Sequence[ScoredRun], measures: Sequence[Measure], labels: Sequence[Label]
) -> JudgeComparison:
    """`labels` are at the first run's positions."""
    first, second = map(contents_of, runs, measures)
    votes = votes_of(labels)
    are_scores = not any(label.is_verdict for label in labels)
    if are_scores and first.subject.scale != second.subject.scale:
        raise InputError(
            f"The labels are scores, but {runs[0].label} and {runs[1].label} have different "
            "scales. Label the rows with pass and fail."
        )
    pairs = RowFinder(second.rows).pair(first.rows, (a for a in votes if first.rows[a].is_scored))
    pairs = {a: b for a, b in sorted(pairs.items()) if second.rows[b].is_scored}
    if not pairs:
        raise InputError(
            f"No labelled row was scored in both {runs[0].label} and {runs[1].label}. Judges are "
            "compared on the same inputs and responses: score one run's rows with each."
        )
    kept = [label for a in pairs for label in votes[a].labels]
    moved = [structs.replace(label, position=pairs[label.position]) for label in kept]
    before = Check(runs[0], measures[0], kept)
    after = Check(runs[1], measures[1], moved, beside=before)
    units, shares = (before if before.has_clusters else after).units, before.shares
    differences = {}
    for name, (statistic, old, people) in before.figures.items():
        new = after.figures[name].judge if name in after.figures else None
        values = statistic(old, people, shares), statistic(new, people, shares) if new else None
        if new and values[0] is not None and values[1] is not None:
            bounds = statistic.difference(old, new, people, units, shares)
            ends = (bounds.low, bounds.high) if bounds else (None, None)
            differences[name] = Gain(values[1] - values[0], *ends)
    warnings = [f"{run.label} is {run.status}." for run in runs if run.status != "completed"]
    if left_out := len(votes) - len(pairs):
        warnings.append(
            f"Left out, since only one run scored it: {counted(left_out, 'labelled row')}."
        )
    if are_scores and measures[0].metric.threshold != measures[1].metric.threshold:
        warnings.append(
            f"The thresholds differ. People's scores pass or fail by that of {runs[0].label}."
        )
    is_named_alike = runs[0].label == runs[1].label
    baseline, candidate = (
        Judged(run.id, f"run {run.id}" if is_named_alike else run.label, m.name, c.agreement())
        for run, m, c in zip(runs, measures, (before, after), strict=True)
    )
    return JudgeComparison(len(pairs), baseline, candidate, differences, warnings)
