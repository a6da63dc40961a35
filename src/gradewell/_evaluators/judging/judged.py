"""The evaluator whose judge gives one score on a scale."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

from msgspec import structs

from gradewell._core.chat import Instructions
from gradewell._core.errors import InputError, RowError, warn_of_unknown_options
from gradewell._core.scores import TURN_RULES, About, Metric, Outcome, TurnRule, reason_for
from gradewell._core.values import Fields, to_json_value
from gradewell._data.conversation import Turn, context_text, text_of
from gradewell._data.images import Image
from gradewell._data.input_names import is_unanswerable
from gradewell._data.lists import items_in
from gradewell._data.transcripts import transcript_in
from gradewell._evaluators.base import EMPTY, one_of, over_turns
from gradewell._evaluators.judging.base import (
    NO_CONTEXT,
    RUBRICS,
    Rubric,
    TurnEvaluator,
    judge_connection,
    load_once,
)
from gradewell._evaluators.judging.judge import Judge, check_rubric
from gradewell._evaluators.judging.verdicts import (
    SCORE,
    TEXT,
    Scale,
    read_verdict,
    score_schema,
    value_on,
)
from gradewell._evaluators.judging.weighting import Weighting
from gradewell._models.connection import Connection, ModelConfig
from gradewell._prompts.header import kind_of
from gradewell._prompts.prompty import Prompty

UNFINISHED = "the response ends with a tool call that has no result yet"

_HISTORY = "history"  # supplied by us, from a conversation's earlier turns
_GRADED = ("query", "question", "response", "answer", "context", "ground_truth")


def judged_metric(name: str, about: About = "answer") -> Metric:
    return Metric(name, low=1, high=5, threshold=3, style="judged", over_turns="worst", about=about)


def passages_in(context: Any) -> list[str]:
    """The texts of a list of passages. There are none if it is no list."""
    return list(filter(str.strip, map(text_of, items_in(context) or [])))


def numbered(texts: list[str]) -> str:
    """Texts, such that a judge can tell where each one begins, and can name it."""
    return "\n\n".join(f"[{number}] {text}" for number, text in enumerate(texts, 1))


class JudgedEvaluator(TurnEvaluator):
    """A subclass names its metric, its inputs and its rubric file."""

    metric: Metric
    # The schemas of what the judge lists beside its score, where the rubric's outputs name them.
    findings: ClassVar[Fields] = {}
    answer_names: tuple[str, ...] = ("response", "answer")  # the first that it takes is graded
    when_empty = EMPTY

    judge: Judge
    _schema: Fields | None = None  # of the verdict; None leaves it to the rubric
    _weighting: Weighting | None = None
    _abstention: Judge | None = None  # asked in its place where the documents hold no answer

    def __init__(
        self,
        model_config: ModelConfig = None,
        *,
        threshold: float | None = None,
        rubric: Rubric = None,
        weighted: bool = False,
        turns: TurnRule = "worst",
        credential: Any = None,
        is_reasoning_model: bool = False,
        **unknown: object,
    ) -> None:
        warn_of_unknown_options(unknown, JudgedEvaluator.__init__, type(self).__name__)
        prompt = self._load_rubric(rubric)
        if rubric:  # which may have a scale of its own
            scale = Scale.of(prompt.metadata, f"{prompt.template.origin}: metadata")
            self.metric = Scale(threshold=threshold).over(scale).applied_to(self.metric)
        self._set_threshold(threshold)
        self._set_turn_rule(turns)
        self.metrics = (self.metric,)
        self._use(prompt, judge_connection(model_config, credential, is_reasoning_model))
        whole = kind_of(prompt.outputs.get(SCORE, {})) != "number"
        self._ask_for_score(whole=whole, weighted=weighted)
        self._define(
            threshold=self.metric.threshold,
            weighted=weighted or None,
            turns=None if turns == "worst" else turns,
        )

    def _set_threshold(self, threshold: float | None) -> None:
        self.metric = self.metric.with_threshold(threshold)

    def _set_turn_rule(self, turns: TurnRule) -> None:
        """With no pass line, there is nothing for a turn to decide."""
        one_of("turns", turns, TURN_RULES)
        if self.metric.threshold is not None:
            self.metric = structs.replace(self.metric, over_turns=turns)

    def _ask_for_score(self, *, whole: bool, weighted: bool) -> None:
        """The reason comes before the score, unless the rubric's outputs list it after."""
        outputs = list(self.prompt.outputs)
        found = {key: kind for key, kind in self.findings.items() if key in outputs}
        score = {SCORE: score_schema(self.metric, whole=whole)}
        leads = outputs[:2] == [SCORE, "reason"]
        self._schema = (score if leads else {}) | {"reason": TEXT, **found, **score}
        if not isinstance(weighted, bool):
            raise InputError(f"weighted must be true or false, not {weighted!r}.")
        if weighted:
            self._weighting = Weighting(self.metric, self.judge.connection, whole=whole)

    def _use(self, prompt: Prompty, connection: Connection) -> None:
        """Set up the judge, and take the inputs that its rubric shows."""
        self.prompt = prompt
        self._set_judge(Judge(connection, prompt))
        declared, template = prompt.inputs, prompt.template
        # Every other value is shown as text, whatever its shape.
        self._kept_whole = template.taken_apart | {
            name for name, input in declared.items() if input.kind not in ("string", None)
        }
        required = {name for name, input in declared.items() if input.required}
        shown = template.variables - ({_HISTORY} - self._kept_whole - required)
        if not shown:
            raise InputError(
                f"{template.origin} shows the judge nothing to grade. "
                'Add a line such as {{ response | fence("response") }}.'
            )
        check_rubric(prompt, needed=(), unlisted=template.variables - shown)
        order = [name for name in dict.fromkeys([*self.inputs, *declared]) if name in shown]
        # An example that a file gives as its default must not be graded in place of a row.
        needed = required | {name for name in declared.keys() & _GRADED if declared[name].default}
        self.inputs = tuple(name for name in order if name in needed)
        self.optional_inputs = tuple(name for name in order if name not in needed)
        self._answer = next((name for name in self.answer_names if name in self.all_inputs), "")
        if {"response", "context"} <= set(self.inputs) - self._kept_whole:
            self.takes = replace(self.takes, in_transcript=("context",))
        if prompt.metadata.get("abstention"):
            self._grade_abstention(connection)

    def _grade_abstention(self, connection: Connection) -> None:
        if (self.metric.low, self.metric.high, self.metric.higher_is_better) != (1, 5, True):
            raise InputError(
                f"{self.prompt.template.origin} has abstention in its metadata, which scores from "
                "1 up to 5. For another scale, remove that line."
            )
        self._abstention = Judge(connection, load_once(RUBRICS / "abstention.prompty"))
        self.takes = replace(self.takes, no_answer=True)

    def judge_instructions(self) -> Instructions:
        abstention = self._abstention.instructions if self._abstention else {}
        return super().judge_instructions() | abstention

    @property
    def config(self) -> dict[str, Any]:
        weighted = {"weighted": True} if self._weighting else {}
        abstention = {"abstention": self._abstention.config["rubric"]} if self._abstention else {}
        return {"metric": self.metric.config, **self.judge.config, **weighted, **abstention}

    def _over_turns(self, turns: list[Outcome]) -> Outcome:
        # A Prompty file may declare no metric, and its failed turn then has no score.
        scores = [t.scores[0] if t.failure is None else self.metric.fail(t.failure) for t in turns]
        score = over_turns(self.metric, scores)
        if self._weighting:
            self._weighting.apply_over_turns(score)
        return Outcome([score])

    def _inputs_of_call(self, given: Mapping[str, Any]) -> Fields:
        if self.takes.in_transcript and transcript_in(
            to_json_value(given.get("response")), "response"
        ):
            given = {**dict.fromkeys(self.takes.in_transcript), **given}
        return super()._inputs_of_call(given)

    def last_graded(self, inputs: Fields) -> Turn:
        turn = super().last_graded(inputs)
        return replace(turn, values=self._in_words(turn) or {})

    async def _score_turn(self, turn: Turn) -> Outcome:
        images = turn.images(self.all_inputs, of_tools="context" in self.inputs)
        if (values := self._in_words(turn)) is None:
            return Outcome([self.metric.skip(UNFINISHED)])
        return await self._ask(Turn(values), images)

    def _in_words(self, turn: Turn) -> Fields | None:
        """Of an agent's messages, its words are graded, and its tools' results are the context.

        None if the agent has yet to finish.
        """
        values = dict(turn.values)
        texts = set(self.all_inputs) - self._kept_whole
        asked, did, context = (
            transcript_in(values.get(name), name) if name in texts else None
            for name in ("query", "response", "context")
        )
        if asked:
            values["query"] = asked.text
        if context and context.calls:
            values["context"] = context.evidence
        if did and did.is_answer:
            if did.is_unfinished:
                return None
            values["response"] = did.reply
            if self.takes.in_transcript and not context_text(values.get("context")).strip():
                values["context"] = [asked and asked.evidence, did.evidence]
        if (
            turn.before_reply
            and self.takes.in_transcript
            and not context_text(values.get("context"))
        ):
            values["context"] = turn.before_reply.evidence
        return values

    def _lowest(self, reason: str) -> Outcome | None:
        """The score of an answer that is plainly bad, if the scale has a known bad end."""
        low = self.metric.low
        if low is None or not self.metric.higher_is_better:
            return None
        return Outcome([self.metric.score(low, reason)])

    async def _ask(self, turn: Turn, images: list[Image]) -> Outcome:
        values = turn.shown(self.all_inputs, whole=self._kept_whole)
        is_empty = turn.values.get(self._answer) is not None and self._answer not in values
        lacking = [n for n in self.inputs if n not in values and n not in ("context", _HISTORY)]
        if is_empty:
            lacking = [name for name in lacking if name != self._answer]
            # What a conversation would have supplied is not needed for the lowest score.
            if turn.values.keys().isdisjoint(lacking) and (lowest := self._lowest(self.when_empty)):
                return lowest
            values[self._answer] = ""
        if lacking:
            raise RowError("input", f"{lacking[0]} is missing or empty")
        if "context" in self.inputs and "context" not in values:
            return Outcome([self.metric.skip(NO_CONTEXT)])
        if not values:
            raise RowError("input", f"the row has none of: {', '.join(self.optional_inputs)}")
        if self.prompt.metadata.get("number_passages") and "context" in values:
            values["context"] = numbered(passages_in(turn.values["context"])) or values["context"]
        if _HISTORY not in self._kept_whole:
            values[_HISTORY] = turn.text(_HISTORY)
        judge = self._abstention if self._abstention and is_unanswerable(values) else self.judge
        outcome, exchange = await judge.ask(
            values, self._schema, self._read, images=images, logprobs=self._weighting is not None
        )
        exchange.record_in(outcome.scores[0])
        if self._weighting:
            self._weighting.apply(outcome.scores[0], exchange.reply)
        return outcome

    def _read(self, text: str) -> Outcome:
        verdict = read_verdict(text, SCORE, required=[SCORE])
        value = value_on(self.metric, verdict[SCORE])
        found = {key: verdict.get(key) for key in self.findings}
        return Outcome([self.metric.score(value, reason_for(SCORE, verdict), found or None)])
