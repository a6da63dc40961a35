"""A Prompty file as an evaluator, with no class written for it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from gradewell._core.errors import InputError, RowError
from gradewell._core.scores import Metric, Outcome, Score, reason_for
from gradewell._core.settings import refuse_unknown, validated
from gradewell._core.values import Fields
from gradewell._evaluators.base import Evaluator, over_turns
from gradewell._evaluators.judging.judged import JudgedEvaluator
from gradewell._evaluators.judging.verdicts import SCORE, Scale, read_verdict, value_on
from gradewell._flows.prompty import connection_for, names_a_model
from gradewell._models.connection import Connect, Connection, NoJudgeError
from gradewell._prompts.header import kind_of
from gradewell._prompts.prompty import Prompty, load_prompty
from gradewell._prompts.untrusted import parse_untrusted_prompty

_OPTIONS = ("judge", "threshold", "range", "higher_is_better", "weighted", "turns")
_OF_A_TURN = {"query", "response", "context", "ground_truth", "history"}


def build_prompty_evaluator(path: Path, options: dict[str, Any], connect: Connect) -> Evaluator:
    """`connect(None)` gives the run's judge. If one is set, it wins over the file's model."""
    refuse_unknown(options, _OPTIONS, path.name)
    prompt = load_prompty(path)
    scale = Scale.of(options, path.name).over(Scale.of(prompt.metadata, f"{path}: metadata"))
    try:
        judge, is_the_files = connect(options.get("judge")), False
    except NoJudgeError:
        if not names_a_model(prompt):
            raise
        judge, is_the_files = connection_for(prompt), True
    evaluator = PromptedEvaluator(prompt, judge, scale, options)
    entry = {"use": str(path.resolve()), **options, "judge": judge.definition()}
    if entry["judge"] is not None or is_the_files:  # the file can supply its secret again
        evaluator.definition = {key: value for key, value in entry.items() if value is not None}
    return evaluator


def build_shared_prompty_evaluator(name: str, entry: dict[str, Any], connect: Connect) -> Evaluator:
    """From `{prompty: TEXT}`, as the library holds a rubric and as a server is sent one."""
    options = {key: value for key, value in entry.items() if key != "prompty"}
    refuse_unknown(options, _OPTIONS, name)
    prompt = parse_untrusted_prompty(validated(entry["prompty"], str, "prompty"), origin=name)
    scale = Scale.of(options, name).over(Scale.of(prompt.metadata, f"{name}: metadata"))
    judge = connect(options.get("judge"))
    evaluator = PromptedEvaluator(prompt, judge, scale, options)
    if (named := judge.definition()) is not None:
        evaluator.definition = {**entry, "judge": named}
    return evaluator


class PromptedEvaluator(JudgedEvaluator):
    """The file gives the inputs, and each number in the reply is a metric.

    A scale applies to the main one, which the reply must then hold.
    """

    def __init__(self, prompt: Prompty, judge: Connection, scale: Scale, options: Fields) -> None:
        weighted = options.get("weighted", False)
        self._numbers = [
            name
            for name, declared in prompt.outputs.items()
            if kind_of(declared) in ("integer", "number")
        ]
        self._key = _main_key(prompt, self._numbers, scale)
        self.metric = scale.applied_to(
            Metric(scale.metric, higher_is_better=None, style="judged")
            if scale.metric
            else Metric.undeclared(self._key)
        )
        self._set_turn_rule(options.get("turns", "worst"))
        self.metrics = () if scale == Scale() else (self.metric,)
        self._use(prompt, judge)
        # A rubric of the built-in form is asked, and read, as a built-in one is.
        self._is_standard = bool(
            scale.metric and scale.range and prompt.outputs.keys() == {"reason", SCORE}
        )
        if self._is_standard:
            self._ask_for_score(
                whole=kind_of(prompt.outputs[SCORE]) == "integer", weighted=weighted
            )
            if "response_format" in prompt.parameters:
                self._schema = None
        elif weighted:
            raise InputError(
                f"{prompt.template.origin} cannot be weighted: that takes a metric and a range in "
                "its metadata, and the outputs reason and score. Start from: "
                "gradewell evaluators copy fluency"
            )
        reads_turns = (
            bool(self.inputs)
            and set(self.inputs) <= _OF_A_TURN
            and not self._kept_whole & _OF_A_TURN
            and "conversation" not in prompt.inputs
        )
        self.takes = replace(self.takes, form="turns" if reads_turns else "names")

    def _read(self, text: str) -> Outcome:
        if self._is_standard:
            return super()._read(text)
        required = [self._key] if self.metrics else []
        verdict = read_verdict(text, self._key, required=required)
        scores = []
        for key, written in verdict.items():
            metric = self.metric if key == self._key else Metric.undeclared(key)
            if key == self._key and (self.metrics or not isinstance(written, bool)):
                value = value_on(metric, written)
            elif isinstance(written, int | float):
                value = float(written)
            elif key in self._numbers:
                value = value_on(metric, written)
            else:
                continue
            if metric is self.metric or key != self.metric.name:
                scores.append(metric.score(value, reason_for(key, verdict)))
        if not scores:
            raise RowError("unreadable", f'The reply has no number, such as a "{self._key}".')
        scores.sort(key=lambda score: score.metric != self.metric.name)
        said = {key: value for key, value in verdict.items() if key != self._key}
        return Outcome(scores, said | _values(scores))

    def _over_turns(self, turns: list[Outcome]) -> Outcome:
        has_failed = any(turn.first_failure for turn in turns)
        if self._is_standard or has_failed:
            outcome = super()._over_turns(turns)
            return outcome if self.metrics else Outcome(failure=outcome.first_failure)
        by_name = [{score.metric: score for score in turn.scores} for turn in turns]
        scores = []
        for name in dict.fromkeys(name for found in by_name for name in found):
            metric = self.metric if name == self.metric.name else Metric.undeclared(name)
            absent = metric.skip("the judge did not give it")
            scores.append(over_turns(metric, [found.get(name, absent) for found in by_name]))
        reason = next((score.reason for score in scores if score.reason), None)
        return Outcome(scores, _values(scores) | {"reason": reason})


def _main_key(prompt: Prompty, numbers: list[str], scale: Scale) -> str:
    name = scale.metric
    if name and (name in prompt.outputs or f'"{name}":' in prompt.template.source):
        return name
    return numbers[0] if len(numbers) == 1 and SCORE not in prompt.outputs else SCORE


def _values(scores: list[Score]) -> Fields:
    return {score.metric: score.value for score in scores}
