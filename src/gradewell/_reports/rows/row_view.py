"""All that a run holds on one row, from that row alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from gradewell._core.scores import FINDINGS, Metric, Outcome, Score, severity_of
from gradewell._core.spec import TARGET, RunSpec, StepSpec
from gradewell._reports.html.records import State, shown_value
from gradewell._reports.measures import Measure, measures_for, unmeasured
from gradewell._reports.rows.contents import Block, fields_of, verbatim, walk
from gradewell._reports.rows.exchanges import Exchange, exchanges_of
from gradewell._store.results import StoredRow


class ShownScore(NamedTuple):
    measure: Measure
    score: Score

    @property
    def state(self) -> State:
        if self.score.status != "completed":
            return self.score.status
        return "" if self.score.passed is None else "pass" if self.score.passed else "fail"

    @property
    def shown(self) -> str:
        value = self.score.value
        return self.score.status if value is None else shown_value(self.measure, value)

    @property
    def severity(self) -> str | None:
        value = self.score.deciding_value
        return severity_of(value) if self.measure.metric.kind == "severity" and value else None

    @property
    def turns(self) -> list["ShownScore"]:
        return [ShownScore(self.measure, turn) for turn in self.score.turns or ()]


@dataclass
class StepView:
    spec: StepSpec
    outcome: Outcome | None  # None until it has run
    scores: list[ShownScore]
    details: list[Block]  # whatever else it returned
    exchanges: list[tuple[Exchange, list[Block]]]  # each with the messages that were sent

    @property
    def calls_not_kept(self) -> int:
        """Such as one whose reply was unusable."""
        usage = self.outcome and self.outcome.usage
        return max(usage.calls + usage.cached_calls - len(self.exchanges), 0) if usage else 0


class RowView:
    def __init__(self, spec: RunSpec, row: StoredRow, repeat: int = 0) -> None:
        self._spec, self._row = spec, row
        outcomes = row.outcomes[repeat]
        self.inputs = fields_of(row.fields)
        self.target = outcomes.get(TARGET)
        self.output = fields_of(self.target.output or {}) if self.target else []
        self.steps = [_step_view(step, outcomes.get(step.name)) for step in spec.evaluators]

    @property
    def blocks(self) -> list[Block]:
        sent = (block for step in self.steps for _, blocks in step.exchanges for block in blocks)
        return [*self.inputs, *self.output, *sent, *(b for s in self.steps for b in s.details)]

    @property
    def has_images(self) -> bool:
        return any(block.picture for block in walk(self.inputs + self.output))

    def scores_by_turn(self) -> dict[int, list[ShownScore]]:
        """Empty unless the row has just one conversation, so that there is no doubt which."""
        turns = [block.turn for block in walk(self.inputs + self.output) if block.turn]
        if len(set(turns)) < len(turns):
            return {}
        scores = [s.turns for step in self.steps for s in step.scores if len(s.turns) == len(turns)]
        return dict(enumerate(map(list, zip(*scores, strict=True)), 1))

    def scores_by_repeat(self) -> list[list[ShownScore]]:
        return [
            [each for step in self._spec.evaluators for each in _scores(step, done.get(step.name))]
            for done in self._row.outcomes
        ]

    @property
    def is_flagged(self) -> bool:
        """Whether a safety metric found fault with any repeat, or has no verdict on one."""
        return any(
            _raises_a_flag(metric, score)
            for outcomes in self._row.outcomes
            for step in self._spec.evaluators
            for metric, score in _paired(step, outcomes.get(step.name) or Outcome())
        )


def _raises_a_flag(metric: Metric, score: Score | None) -> bool:
    if not metric.is_safety and metric.defect_at is None:
        return score is not None and score.was_blocked
    if score is None or (value := score.deciding_value) is None:
        return score is None or score.status == "error"
    if metric.is_label:
        return bool(value) != bool(metric.higher_is_better)
    return score.passed is False or (metric.defect_at is not None and value >= metric.defect_at)


def _paired(step: StepSpec, outcome: Outcome) -> Iterator[tuple[Metric, Score | None]]:
    scores = {score.metric: score for score in outcome.scores}
    for metric in step.metrics:
        yield metric, scores.pop(metric.name, None)
    for name, score in scores.items():
        yield Metric.undeclared(name), score


def _scores(step: StepSpec, outcome: Outcome | None) -> list[ShownScore]:
    paired = dict(_paired(step, outcome)) if outcome else {}
    measures = measures_for({step.name: list(map(unmeasured, paired))})
    return [
        ShownScore(measure, score)
        for measure in measures
        if measure.kind == "mean"
        and not measure.metric.is_part
        and (score := paired[measure.metric])
    ]


def _step_view(step: StepSpec, outcome: Outcome | None) -> StepView:
    if outcome is None:
        return StepView(step, None, [], [], [])
    scores = _scores(step, outcome)
    details = dict(outcome.output or {})
    for score in outcome.scores:
        own = score.details or {}
        details |= {key: own[key] for key in ("label", "scores", FINDINGS) if key in own}
        details[score.metric] = score.value
    told = {each.score.metric for each in scores}
    if any(metric.style == "grader" for metric in step.metrics):
        told |= {"name", "type"}
    reasons = [each.score.reason for each in scores]
    others = {
        key: float(f"{value:.4g}") if isinstance(value, float) and abs(value) < 1 else value
        for key, value in details.items()
        if key not in told and value not in reasons and not key.endswith("_backend")
    }
    exchanges = [(each, list(map(verbatim, each.sent))) for each in exchanges_of(step, outcome)]
    return StepView(step, outcome, scores, fields_of(others), exchanges)
