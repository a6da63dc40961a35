"""Setting a judge's scores beside people's labels."""

import heapq
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec import structs

from gradewell._core.errors import InputError
from gradewell._core.scores import Metric
from gradewell._reports.calibration.result import (
    Agreement,
    AmongPeople,
    Calibration,
    Corrected,
    Disagreement,
)
from gradewell._reports.calibration.sample import JudgedRows
from gradewell._reports.calibration.votes import Votes, votes_of
from gradewell._reports.measures import Measure
from gradewell._reports.run import ScoredRun
from gradewell._reports.table.columns import Mask
from gradewell._reports.wording import counted
from gradewell._stats.agreement import (
    Statistic,
    auroc,
    balanced_accuracy,
    best_threshold,
    confusion,
    kappa,
    krippendorff_alpha,
    spearman,
)
from gradewell._stats.ppi import Floats, chance_of_missing, corrected_mean, stratified_mean
from gradewell._store.labels import Label

MOST_DISAGREEMENTS = 20
_ENOUGH_LABELS = 30
_PLAINLY_NOT_RANDOM = 0.01  # the chance that a random sample would look so


class _Pair(NamedTuple):
    """What the judge made of a row, and what people did."""

    score: float
    passed: bool | None
    votes: Votes


class Figure(NamedTuple):
    """A statistic, and the judge's and the people's values that it is taken of, label by label."""

    statistic: Statistic
    judge: Sequence[float]
    people: Sequence[float]


class Check:
    """A run's scores of one metric beside its labels.

    Every row has the same weight, which the people who labelled it share. So each figure tells of
    one person picked at random, whether one labelled a row or five, and a tie counts half each way.

    Args:
        measure: The metric's mean.
        beside: The check of another run's same rows, whose labels were in the order of these.
            People's scores then pass by its threshold.
    """

    def __init__(
        self,
        run: ScoredRun,
        measure: Measure,
        labels: Sequence[Label],
        beside: "Check | None" = None,
    ) -> None:
        self._run, self._measure, self._metric = run, measure, measure.metric
        self._labellers = Counter(sorted(label.labeller for label in labels if label.labeller))
        if measure.is_rate and self._metric.threshold is None:
            self._metric = self._metric.with_threshold(0.5)
        self._people_line: Metric = self._metric
        if beside and beside._people_line.threshold is not None:
            self._people_line = beside._people_line
        self._sign = -1 if self._metric.higher_is_better is False else 1
        rates = (m for m in run.measures if m.kind == "pass_rate")
        self._pass_rate = next(filter(measure.is_of_same_metric, rates), None)
        self._votes = votes_of(labels)
        if beside is None:
            self._votes = dict(sorted(self._votes.items()))
        counting = [label for votes in self._votes.values() for label in votes.labels]
        self._are_verdicts = _are_verdicts(counting, measure)
        self._rows = JudgedRows(run, measure)
        self._scores = self._rows.of(self._rows.column.deciding)
        self._passed = passed = self._verdicts()
        index_of = {position: at for at, position in enumerate(self._rows.positions.tolist())}
        self._pairs = [
            _Pair(float(self._scores[at]), None if passed is None else bool(passed[at]), votes)
            for position, votes in self._votes.items()
            if (at := index_of.get(position)) is not None
        ]
        if not self._pairs:
            raise InputError(
                f"No row of {run.label} has both a label and a score of {measure.name}. "
                "Draw scored rows to label with: gradewell calibrate --draw 50"
            )
        # Rows picked by hand would bias the correction, so it does without them if it can.
        paired = [pair.votes.drawn for pair in self._pairs]
        drawn = [votes for votes in paired if votes.is_drawn]
        is_census = len(paired) == len(self._scores)
        self._is_random = is_census or bool(drawn)
        self._sample = paired if is_census else drawn or paired

    def _verdicts(self) -> Floats | None:
        if self._metric.threshold is None:
            return None
        # The stored verdict comes first, since a weighted score passes by its plain one.
        passed = self._scores * np.nan
        if self._pass_rate:
            passed = self._rows.of(self._rows.column.cells(self._pass_rate))
        unknown = np.isnan(passed)
        passed[unknown] = [self._metric.passes(score) for score in self._scores[unknown].tolist()]
        return passed

    @cached_property
    def _strata(self) -> tuple[Mask, set[bool]]:
        """Which rows the judge passed, or ranked in the upper half; and which sorts have labels."""
        passed = (
            self._scores > np.median(self._scores) if self._passed is None else self._passed > 0
        )
        has_label = np.isin(self._rows.positions, [votes.position for votes in self._sample])
        return passed, set(passed[has_label].tolist())

    @cached_property
    def _is_one_sided(self) -> bool:
        """Whether people plainly picked their rows by the judge's verdict, and saw no others."""
        passed, labelled = self._strata
        if self._is_random or len(labelled) == 2:
            return False
        unseen = int((passed != next(iter(labelled))).sum())
        return chance_of_missing(unseen, passed.size, len(self._sample)) < _PLAINLY_NOT_RANDOM

    def calibration(self, *, is_partial: bool = False, carried: int = 0) -> Calibration:
        """`is_partial` says that the labels stand for only some rows, unless all have one."""
        agreement, mean, pass_rate = self.agreement(), None, None
        is_correctable = self._is_random or not (is_partial or self._is_one_sided)
        if is_correctable and not self._are_verdicts:
            values = {votes.position: votes.mean for votes in self._sample}
            mean = self._corrected(self._measure, self._scores, values)
        if is_correctable and (self._are_verdicts or self._pass_rate):
            pass_rate = self._corrected_pass_rate()
        return Calibration(
            run_id=self._run.id,
            metric=self._measure.name,
            threshold=self._measure.metric.threshold,
            higher_is_better=self._sign > 0,
            labelled=len(self._pairs),
            scored=len(self._scores),
            drawn_at_random=self._is_random,
            agreement=agreement,
            mean=mean,
            pass_rate=pass_rate,
            disagreements=self._described(self._worst(agreement)),
            warnings=list(self._warnings()),
            carried_over=carried,
            labellers=dict(self._labellers),
            people=self._among_people(),
        )

    @cached_property
    def figures(self) -> dict[str, Figure]:
        """Those that this metric and these labels allow, by their names in `Agreement`."""
        scores = [pair.score for pair in self._pairs for _ in pair.votes.labels]
        values = [value for pair in self._pairs for value in pair.votes.values]
        judge = [bool(pair.passed) for pair in self._pairs for _ in pair.votes.labels]
        people = [each for pair in self._pairs for each in pair.votes.passes(self._people_line)]
        ranked = [self._sign * score for score in scores]
        has_line = self._metric.threshold is not None
        figures = {"spearman": Figure(spearman, ranked if self._are_verdicts else scores, values)}
        if has_line or self._are_verdicts:
            figures["auroc"] = Figure(auroc, ranked, people)
        if has_line:
            figures["kappa"] = Figure(kappa, judge, people)
            figures["balanced_accuracy"] = Figure(balanced_accuracy, judge, people)
        if not self._are_verdicts:
            figures["weighted_kappa"] = Figure(kappa, scores, values)
        return figures

    @cached_property
    def shares(self) -> list[float] | None:
        """Each label's share of its row. None if no row has several."""
        counts = [len(pair.votes.labels) for pair in self._pairs]
        return [1 / n for n in counts for _ in range(n)] if max(counts) > 1 else None

    @property
    def has_clusters(self) -> bool:
        return self._run.clusters is not None

    @cached_property
    def units(self) -> list[int] | None:
        """What ties each label to others: its row's cluster, or else its row. None if nothing."""
        positions = [label.position for pair in self._pairs for label in pair.votes.labels]
        return self._clusters_of(positions) or (positions if self.shares else None)

    def _clusters_of(self, positions: list[int]) -> list[int] | None:
        return None if self._run.clusters is None else list(self._run.clusters[positions].tolist())

    def agreement(self) -> Agreement:
        scores = [pair.score for pair in self._pairs]
        judge = [bool(pair.passed) for pair in self._pairs]
        people = [pair.votes.share_passing(self._people_line) for pair in self._pairs]
        figures = {
            name: statistic(judged, labels, self.shares)
            for name, (statistic, judged, labels) in self.figures.items()
        }
        found = Agreement(
            spearman=figures.get("spearman"),
            auroc=figures.get("auroc"),
            kappa=figures.get("kappa"),
            weighted_kappa=figures.get("weighted_kappa"),
            balanced_accuracy=figures.get("balanced_accuracy"),
            intervals={
                name: bounds
                for name, (statistic, judged, labels) in self.figures.items()
                if (bounds := statistic.interval(judged, labels, self.units, self.shares))
            },
            confusion=confusion(judge, people) if "kappa" in figures else None,
            best_threshold=best_threshold(
                scores,
                people,
                higher_is_better=self._sign > 0,
                present=self._measure.metric.threshold,
            ),
            undefined={},
        )
        return structs.replace(found, undefined=self._why_undefined(found, scores, people))

    def _among_people(self) -> AmongPeople | None:
        shared = [pair for pair in self._pairs if len(pair.votes.labels) > 1]
        if not shared:
            return None
        clusters = self._clusters_of([pair.votes.position for pair in shared])
        alpha, bounds = krippendorff_alpha([pair.votes.values for pair in shared], clusters)
        split = [pair for pair in shared if len(set(pair.votes.values)) > 1]
        widest = heapq.nlargest(MOST_DISAGREEMENTS, split, key=lambda x: np.var(x.votes.values))
        return AmongPeople(
            labels=sum(len(pair.votes.labels) for pair in self._pairs),
            shared_rows=len(shared),
            unanimous_rows=len(shared) - len(split),
            alpha=alpha,
            interval=bounds,
            disagreements=self._described(widest),
        )

    def _why_undefined(
        self, found: Agreement, scores: list[float], people: list[float]
    ) -> dict[str, str]:
        values = self.figures["spearman"].people
        same_label = "people gave every row the same label"
        same_score = "the judge gave every labelled row the same score"
        no_line = f"{self._measure.name} has no threshold" if not found.confusion else None
        one_class = f"people {'passed' if people[0] else 'failed'} every row"
        too_few = "it needs two rows that people pass, and two that they fail"
        reasons = {
            "spearman": same_label if len(set(values)) == 1 else same_score,
            "auroc": one_class if "auroc" in self.figures else no_line or one_class,
            "kappa": no_line or one_class,
            "weighted_kappa": "the labels are verdicts" if self._are_verdicts else same_label,
            "balanced_accuracy": no_line or one_class,
            "best_threshold": (None if self._are_verdicts else no_line)
            or (same_score if len(set(scores)) == 1 else too_few),
        }
        return {key: reason for key, reason in reasons.items() if getattr(found, key) is None}

    def _corrected_pass_rate(self) -> Corrected:
        guesses = self._passed
        if guesses is None:  # the score itself, from 0 for the worst to 1 for the best
            scores = self._sign * self._scores
            guesses = (scores - scores.min()) / (np.ptp(scores) or 1)
        values = {votes.position: votes.share_passing(self._people_line) for votes in self._sample}
        return self._corrected(self._pass_rate, guesses, values)

    def _corrected(
        self, measure: Measure | None, guessed: Floats, values: dict[int, float]
    ) -> Corrected:
        """With no measure, it is a pass rate that the judge has none of."""
        positions = self._rows.positions
        guesses, labels = guessed.tolist(), list(map(values.get, positions.tolist()))
        clusters = None if self._run.clusters is None else self._run.clusters[positions].tolist()
        scale = measure.scale if measure else (0, 1)
        passed, labelled = self._strata
        corrected, labels_only, weight = (
            stratified_mean(guesses, labels, passed.tolist(), scale, clusters)
            if not self._is_random and len(labelled) == 2
            else corrected_mean(guesses, labels, scale, clusters)
        )
        own = self._run.estimates[measure.key] if measure else None
        column = self._rows.column
        if measure is self._measure and (abs(column.deciding - column.values) > 0).any():
            # People label the worst turn, so the run's mean over turns is not what they correct.
            own = corrected_mean(guesses, guesses, scale, clusters).labels_only
        name = "mean" if measure is self._measure else "pass rate"
        return Corrected(name, not measure or measure.is_rate, own, labels_only, corrected, weight)

    def _worst(self, agreement: Agreement) -> list[_Pair]:
        """The rows where the judge is furthest from people. A tie is with neither side."""
        line = self._metric
        if line.threshold is None and agreement.best_threshold:
            line = line.with_threshold(agreement.best_threshold.threshold)

        def differs(pair: _Pair) -> bool:
            if not self._are_verdicts:
                return pair.score != pair.votes.mean
            passed = line.passes(pair.score) if pair.passed is None else pair.passed
            return passed is not None and pair.votes.joint == ("fail" if passed else "pass")

        def gap(pair: _Pair) -> float:
            aim = (line.threshold or 0) if self._are_verdicts else pair.votes.mean
            return abs(pair.score - aim)

        return heapq.nlargest(MOST_DISAGREEMENTS, filter(differs, self._pairs), key=gap)

    def _described(self, pairs: list[_Pair]) -> list[Disagreement]:
        views = self._rows.views([pair.votes.position for pair in pairs])
        return [
            Disagreement(
                row=votes.position + 1,
                score=score,
                label=votes.joint,
                reason=view.score(self._measure).reason or None,
                note=votes.note,
                query=view.asked.text,
                query_label=view.asked.label,
                response=view.response.text,
                labels=votes.by_person,
            )
            for (score, _, votes), view in zip(pairs, views, strict=True)
        ]

    def _warnings(self) -> Iterator[str]:
        if self._is_one_sided:
            yield (
                "The labelled rows are all on one side of the judge's verdict, so they are no "
                "random sample, and no figure is corrected. Draw one with: gradewell calibrate "
                "--draw 50"
            )
        if self._run.status != "completed":
            yield f"The run is {self._run.status}, so its numbers are partial."
        if self._run.spec.early_stop:
            yield "The run stopped early, so its numbers are partial. Resume it for the rest."
        if unscored := len(self._votes) - len(self._pairs):
            yield f"Left out for want of a score: {counted(unscored, 'labelled row')}."
        given = sum(len(pair.votes.labels) for pair in self._pairs)
        if picked := given - sum(len(votes.labels) for votes in self._sample):
            yield f"The correction leaves out {counted(picked, 'label')} not drawn at random."
        if len(self._sample) < _ENOUGH_LABELS:
            labels = counted(len(self._sample), "labelled row" if self.shares else "label")
            yield f"With {labels}, these figures are rough. 50 or more give a fair picture."
        if self._are_verdicts and self._metric.higher_is_better is None:
            yield f"{self._measure.name} does not say which way is better, so higher was assumed."


def _are_verdicts(labels: Sequence[Label], measure: Measure) -> bool:
    kinds = {label.is_verdict: label.position + 1 for label in labels}
    if len(kinds) > 1:
        raise InputError(
            f"The labels of {measure.name} would mix scores (row {kinds[False]}) with verdicts "
            f"(row {kinds[True]}). Use one kind, or remove the stored ones with --forget."
        )
    return True in kinds
