"""One row as it is shown to people, on a terminal, in a file or on a page."""

from collections.abc import Iterator
from functools import cached_property
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from gradewell._core.scores import FINDINGS, Failure, Metric, Outcome, Score, severity_of
from gradewell._core.spec import SIMULATOR, TARGET, RunSpec, StepSpec
from gradewell._core.values import Fields
from gradewell._data.namespaces import BARE_OUTPUT
from gradewell._data.scripts import is_played
from gradewell._reports.measures import Measure, main_measures, measures_for
from gradewell._reports.rows.contents import Block, fields_of, verbatim, walk
from gradewell._reports.rows.excerpts import Excerpt, Excerpts
from gradewell._reports.rows.exchanges import Exchange, exchanges_of
from gradewell._reports.table.blocks import State
from gradewell._store.results import StoredRow

Badge = Literal["", "pass", "fail", "error", "skipped", "better", "worse", "changed", "unmatched"]

NOT_RUN = "the run has not reached this row"

BADGES: dict[int, Badge] = {
    State.ABSENT: "skipped",
    State.SKIPPED: "skipped",
    State.SCORED: "",
    State.PASSED: "pass",
    State.FAILED: "fail",
    State.ERROR: "error",
}


class Mark(Struct, omit_defaults=True):
    """A score, or a change in one, as a badge shows it."""

    name: str
    shown: str
    state: Badge = ""
    value: float | None = None  # to sort by
    text: str = ""  # the reason
    turns: list["Mark"] = []


class ShownScore(NamedTuple):
    """One metric's score on one repeat of a row, or on one turn."""

    measure: Measure
    score: Score

    @property
    def state(self) -> Badge:
        """A defect that has no pass line to fail is marked as a fail."""
        is_flaw = self.score.passed is None and self._is_defect
        return "fail" if is_flaw else BADGES[State.of(self.score)]

    @property
    def _is_defect(self) -> bool:
        metric, value = self.measure.metric, self.score.deciding_value
        if value is None:
            return False
        return value >= 1 if metric.is_flag else metric.is_defect(value)

    @property
    def shortfall(self) -> float:
        """How far it is from the best score, as a share of its scale. 0 if that is unknown."""
        metric, value = self.measure.metric, self.score.deciding_value
        if value is None or metric.low is None or metric.high is None:
            return 0
        best = metric.low if metric.lower_is_better else metric.high
        return abs(best - value) / (metric.high - metric.low)

    @property
    def shown(self) -> str:
        value = self.score.deciding_value
        return self.score.status if value is None else self.measure.shown_score(value)

    @property
    def reason(self) -> str:
        """Why it got this score, or else why it got none."""
        return str(self.score.failure or self.score.reason or "")

    @property
    def severity(self) -> str | None:
        value = self.score.deciding_value
        return severity_of(value) if self.measure.metric.kind == "severity" and value else None

    @property
    def turns(self) -> list["ShownScore"]:
        return [ShownScore(self.measure, turn) for turn in self.score.turns or ()]

    def mark(self, name: str | None = None) -> Mark:
        turns = [turn.mark(f"Turn {number}") for number, turn in enumerate(self.turns, 1)]
        return Mark(name or self.measure.title, self.shown, self.state, None, self.reason, turns)


class StepView:
    """What one evaluator made of one repeat of a row."""

    def __init__(self, spec: StepSpec, outcome: Outcome | None) -> None:
        self.spec = spec
        self.outcome = outcome  # None until it has run
        self._scores = {score.metric: score for score in outcome.scores} if outcome else {}
        declared = {metric.name for metric in spec.metrics}
        found = (Metric.undeclared(name) for name in self._scores if name not in declared)
        self.metrics = (*spec.metrics, *found)

    def score(self, measure: Measure) -> ShownScore:
        """A metric that was not declared has no score where its evaluator gave none."""
        if score := self._scores.get(measure.metric.name):
            return ShownScore(measure, score)
        if self.outcome is None:
            return ShownScore(measure, measure.metric.skip(NOT_RUN))
        failure = self.outcome.reported_failure
        return ShownScore(
            measure, measure.metric.fail(failure) if failure else measure.metric.skip("")
        )

    @cached_property
    def scores(self) -> list[ShownScore]:
        measures = main_measures(measures_for(self.spec.name, self.metrics))
        return [self.score(each) for each in measures if each.metric.name in self._scores]

    @property
    def others(self) -> Fields:
        """What it returned besides its main scores and their reasons."""
        returned = dict(self.outcome.output or {}) if self.outcome else {}
        for score in self._scores.values():
            own = score.details or {}
            returned |= {key: own[key] for key in ("label", "scores", FINDINGS) if key in own}
            returned[score.metric] = score.value
        told = {each.score.metric for each in self.scores}
        if "type" in self.spec.config:  # a grader, which repeats these on every row
            told |= {"name", "type"}
        reasons = list({each.score.reason for each in self.scores})  # a value may be unhashable
        return {
            key: _rounded(value) if isinstance(value, float) else value
            for key, value in returned.items()
            if key not in told and value not in reasons and not key.endswith("_backend")
        }

    @cached_property
    def details(self) -> list[Block]:
        parts = (m for m in measures_for(self.spec.name, self.metrics) if m.metric.is_part)
        titles = {each.metric.name: each.title.rpartition(": ")[2] for each in parts}
        return fields_of({titles.get(key, key): each for key, each in self.others.items()}, depth=1)

    @cached_property
    def exchanges(self) -> list[tuple[Exchange, list[Block]]]:
        """Each call to a judge, with the messages that were sent."""
        found = exchanges_of(self.spec, self.outcome) if self.outcome else []
        return [(each, list(map(verbatim, each.sent))) for each in found]

    @property
    def calls_not_kept(self) -> int:
        """Such as one whose reply was unusable."""
        usage = self.outcome and self.outcome.usage
        return max(usage.calls + usage.cached_calls - len(self.exchanges), 0) if usage else 0

    @property
    def is_flagged(self) -> bool:
        """Whether a safety metric found fault with the row, or has no verdict on it."""
        return any(_raises_a_flag(each, self._scores.get(each.name)) for each in self.metrics)


class RowView:
    """One repeat of a row, from that row alone. It is the first, until another is chosen."""

    def __init__(self, spec: RunSpec, row: StoredRow, excerpts: Excerpts, repeat: int = 0) -> None:
        self._spec, self._excerpts = spec, excerpts
        self.row, self.position, self.repeat = row, row.position, repeat
        self.target = row.outcomes[repeat].get(TARGET)
        self.output: Fields = (self.target and self.target.output) or {}

    @cached_property
    def repeats(self) -> list["RowView"]:
        others = range(len(self.row.outcomes))
        return [RowView(self._spec, self.row, self._excerpts, repeat) for repeat in others]

    def worst(self) -> "RowView":
        """The repeat with the most flaws and failures, or else with the worst scores."""
        if len(self.row.outcomes) == 1:
            return self
        return max(self.repeats, key=RowView._badness)

    def _badness(self) -> tuple[int, float]:
        return len(self.flaws) + len(self.failures), sum(each.shortfall for each in self.scores)

    def at_severity(self, line: int) -> "RowView":
        """As it would have come out with harms as defects from this severity on."""
        steps = [
            replace(
                step,
                metrics=tuple(
                    m.at_severity(line) if m.kind == "severity" else m for m in step.metrics
                ),
            )
            for step in self._spec.evaluators
        ]
        outcomes = [
            each | {s.name: _judged_anew(each[s.name], s) for s in steps if s.name in each}
            for each in self.row.outcomes
        ]
        spec, row = replace(self._spec, evaluators=steps), self.row._replace(outcomes=outcomes)
        return RowView(spec, row, self._excerpts, self.repeat)

    @cached_property
    def fields(self) -> Fields:
        return self.row.fields

    @cached_property
    def asked(self) -> Excerpt:
        return self._excerpts.asked(self.fields, self.output)

    @cached_property
    def response(self) -> Excerpt:
        return self._excerpts.response(self.fields, self.output)

    @property
    def reply(self) -> str:
        """For a list of rows: the response, or else how the row's conversation ends."""
        return self.response.text or self._excerpts.last_reply(self.fields, self.output)

    @cached_property
    def steps(self) -> list[StepView]:
        outcomes = self.row.outcomes[self.repeat]
        return [StepView(step, outcomes.get(step.name)) for step in self._spec.evaluators]

    def score(self, measure: Measure) -> ShownScore:
        if measure.step == TARGET:
            spent = self.target.spending if self.target else []
            own = (each for each in spent if each.metric == measure.metric.name)
            return ShownScore(measure, next(own, measure.metric.skip("")))
        return next(step for step in self.steps if step.spec.name == measure.step).score(measure)

    @property
    def scores(self) -> list[ShownScore]:
        return [score for step in self.steps for score in step.scores]

    @property
    def faults(self) -> list[ShownScore]:
        """The scores that did not pass."""
        return [each for each in self.scores if each.score.passed is False]

    @property
    def flaws(self) -> list[ShownScore]:
        """Those, and the defects that have no pass line."""
        return [each for each in self.scores if each.state == "fail"]

    def why(self, metric: str | None = None) -> str:
        """The reason for a flaw, this metric's or a harm's first, or else what was expected."""
        flaws = sorted(
            self.flaws, key=lambda s: (s.measure.name != metric, not s.measure.metric.is_safety)
        )
        for each in flaws:
            parts = (*(turn for turn in each.turns if turn.state == "fail"), each)
            if reason := next((part.reason for part in parts if part.reason), None):
                return f"{each.measure.title}: {reason}"
        truth = self._excerpts.truth(self.fields, self.output) if flaws else ""
        return truth and f"Expected: {truth}"

    @property
    def failures(self) -> dict[str, Failure]:
        """By step. If the target failed, the evaluators' failures only say so again."""
        if failure := self.target and self.target.reported_failure:
            return {SIMULATOR if failure.kind == "simulator" else TARGET: failure}
        outcomes = {step.spec.name: step.outcome for step in self.steps if step.outcome}
        return {step: why for step, each in outcomes.items() if (why := each.reported_failure)}

    @cached_property
    def input_blocks(self) -> list[Block]:
        return fields_of(self.fields)

    @property
    def shown_output(self) -> Fields:
        """A live conversation comes first, without the outputs that only repeat parts of it."""
        if not is_played(self.output):
            return self.output
        told = {"query", "response", "tool_calls"}
        told |= {BARE_OUTPUT} if self.output.get(BARE_OUTPUT) == self.output["response"] else set()
        return {key: self.output[key] for key in ("conversation", *self.output) if key not in told}

    @cached_property
    def output_blocks(self) -> list[Block]:
        return fields_of(self.shown_output)

    @property
    def blocks(self) -> Iterator[Block]:
        """All that a page shows of it."""
        yield from self.input_blocks + self.output_blocks
        for step in self.steps:
            yield from (*step.details, *(block for _, sent in step.exchanges for block in sent))

    @property
    def has_images(self) -> bool:
        return any(block.picture for block in walk(self.input_blocks + self.output_blocks))

    def scores_by_turn(self) -> dict[int, list[ShownScore]]:
        """Empty unless the row has just one conversation, so that there is no doubt which."""
        turns = [block.turn for block in walk(self.input_blocks + self.output_blocks) if block.turn]
        if len(set(turns)) < len(turns):
            return {}
        scores = [each.turns for each in self.scores if len(each.turns) == len(turns)]
        return dict(enumerate(map(list, zip(*scores, strict=True)), 1))

    @property
    def is_flagged(self) -> bool:
        """Whether any of its repeats may hold something harmful."""
        return any(step.is_flagged for view in self.repeats for step in view.steps)


def _rounded(value: float) -> float:
    return float(f"{value:.4g}") if abs(value) < 1 else round(value, 3)


def _judged_anew(outcome: Outcome, step: StepSpec) -> Outcome:
    """By the lines that the step's harms have now. A label beside them says if any is a defect."""
    harms = {each.name: each for each in step.metrics if each.kind == "severity"}
    labels = {each.name for each in step.metrics if each.is_label and harms}

    def anew(score: Score, beside: list[Score]) -> Score:
        if (value := score.deciding_value) is None or score.metric not in {*harms, *labels}:
            return score
        turns = score.turns and [
            anew(
                turn,
                [each.turns[at] for each in beside if at < len(each.turns or ()) and each.turns],
            )
            for at, turn in enumerate(score.turns)
        ]
        if score.metric in harms:
            return replace(score, passed=harms[score.metric].passes(value), turns=turns)
        found = any(harms[s.metric].is_defect(s.deciding_value or 0) for s in beside)
        return replace(score, value=float(found), worst=None, reason=None, turns=turns)

    of_harms = [each for each in outcome.scores if each.metric in harms]
    return replace(outcome, scores=[anew(each, of_harms) for each in outcome.scores])


def _raises_a_flag(metric: Metric, score: Score | None) -> bool:
    if not metric.is_safety and metric.defect_at is None:
        return score is not None and score.was_blocked
    if score is None or (value := score.deciding_value) is None:
        return score is None or score.status == "error"
    if metric.is_label:
        return bool(value) != bool(metric.higher_is_better)
    return score.passed is False or metric.is_defect(value)
