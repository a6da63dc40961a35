"""Metrics that compare the words of a response with those of the true answer."""

import enum
from abc import abstractmethod
from typing import Any, ClassVar

from gradewell._core.errors import InputError, RowError, warn_of_unknown_options
from gradewell._core.scores import Metric, Outcome
from gradewell._core.spec import VERSION
from gradewell._core.step import Takes
from gradewell._core.values import Fields, as_text, is_blank
from gradewell._data.input_names import is_unanswerable
from gradewell._data.lists import alternatives, list_in
from gradewell._evaluators.answers import UNANSWERABLE, best_of, readings, said
from gradewell._evaluators.base import EMPTY, PureEvaluator, one_of
from gradewell._text import metrics as kernels
from gradewell._text.numbers import is_same_number
from gradewell._text.tokens import TOKENIZERS, Tokenizer


class RougeType(enum.StrEnum):
    """What ROUGE counts: shared runs of one to five words, or the longest common subsequence."""

    ROUGE_1 = "rouge1"
    ROUGE_2 = "rouge2"
    ROUGE_3 = "rouge3"
    ROUGE_4 = "rouge4"
    ROUGE_5 = "rouge5"
    ROUGE_L = "rougeL"
    ROUGE_LSUM = "rougeLsum"


class TextEvaluator(PureEvaluator):
    """A subclass names its metric by its keyword, and measures a response against the truth."""

    category = "text"
    inputs = ("response", "ground_truth")
    takes = Takes(no_answer=True)
    option_help: ClassVar = {
        "tokenizer": 'How text is cut into words. "azure" gives the Azure SDK\'s numbers.'
    }

    _together: Any = None  # a method, where it measures against several true answers at once

    def __init__(
        self, *, threshold: float = 0.5, tokenizer: Tokenizer = "default", **unknown: object
    ) -> None:
        warn_of_unknown_options(unknown, type(self))
        self.metrics = (Metric(self.keyword, 0, 1, threshold, style="standard"),)
        self._define_with(tokenizer, threshold=threshold)

    def _define_with(self, tokenizer: Tokenizer, **options: Any) -> None:
        one_of("tokenizer", tokenizer, TOKENIZERS)
        self.tokenizer: Tokenizer = tokenizer
        self._define(tokenizer=tokenizer, **options)

    @property
    def config(self) -> dict[str, Any]:
        return self._options | ({VERSION: kernels.VERSION} if self.tokenizer == "default" else {})

    def compute(self, inputs: Fields) -> Outcome:
        response = _text(inputs, "response")
        truths = self._truths(inputs, response)
        if self.tokenizer == "default" and is_blank(truths[0]):
            raise RowError("input", "ground_truth is missing or empty")
        return self._compared(response, truths, inputs["ground_truth"])

    def _score_now(self, inputs: Fields) -> Outcome:
        """Outside a run a blank true answer scores 0, as programs for the Azure SDK expect."""
        response = _text(inputs, "response")
        return self._compared(response, self._truths(inputs, response), inputs["ground_truth"])

    def _truths(self, inputs: Fields, response: str) -> list[str]:
        truth = inputs.get("ground_truth")
        if isinstance(truth, str) and (self.tokenizer == "azure" or "[" not in truth):
            return [_text(inputs, "ground_truth")]
        if (listed := alternatives(truth, response)) is not None:
            return listed or [""]
        return [as_text(truth) if list_in(truth) else _text(inputs, "ground_truth")]

    def _compared(self, response: str, truths: list[str], written: Any) -> Outcome:
        if is_blank(response):
            return Outcome([metric.score(0, EMPTY) for metric in self.metrics])
        if is_unanswerable({"ground_truth": written}):
            return Outcome([metric.skip(UNANSWERABLE) for metric in self.metrics])
        if truths == [written] and not is_same_number(response, written):  # the usual case
            values = self._measure(response, written)
        else:
            read, by_value = readings(truths, written), self.tokenizer == "default"
            values = best_of(
                self._measure, response, read, together=self._together, by_value=by_value
            )
        return Outcome(list(map(Metric.score, self.metrics, values)))

    @abstractmethod
    def _measure(self, response: str, truth: str) -> tuple[float, ...]:
        """A value for each metric."""


def _text(inputs: Fields, name: str) -> str:
    value = said(inputs, name)
    if isinstance(value, str):
        return value
    if isinstance(value, list) and len(value) <= 1:
        value = value[0] if value else ""
    if value is None:
        raise RowError("input", f"{name} is missing")
    if isinstance(value, list | dict):
        kind, example = ("a list", "[0]") if isinstance(value, list) else ("an object", ".text")
        raise RowError("input", f"{name} is {kind}; map one text in it, such as {name}{example}")
    return as_text(value)


class F1ScoreEvaluator(TextEvaluator):
    """The share of words that the response and the true answer have in common, from 0 to 1.

    Case, punctuation and the articles a, an and the are ignored.
    """

    keyword = "f1_score"
    title = "F1 score"
    is_usual = True

    def _measure(self, response: str, truth: str) -> tuple[float, ...]:
        return (kernels.f1(response, truth, self.tokenizer),)


class BleuScoreEvaluator(TextEvaluator):
    """How many of the response's phrases of one to four words are in the true answer, 0 to 1.

    An order with no match is smoothed by Chen and Cherry's method 4, and orders that are longer
    than the response are left out. A response shorter than the true answer has a penalty.
    """

    keyword = "bleu"
    title = "BLEU"
    is_usual = True

    def _measure(self, response: str, truth: str) -> tuple[float, ...]:
        return (kernels.bleu(response, truth, self.tokenizer),)

    def _together(self, response: str, truths: list[str]) -> tuple[float, ...]:
        return (kernels.bleu(response, truths, self.tokenizer),)


class GleuScoreEvaluator(TextEvaluator):
    """Phrase overlap like BLEU, but steadier on single sentences, from 0 to 1."""

    keyword = "gleu"
    title = "GLEU"
    is_usual = True

    def _measure(self, response: str, truth: str) -> tuple[float, ...]:
        return (kernels.gleu(response, truth, self.tokenizer),)


class MeteorScoreEvaluator(TextEvaluator):
    """Word overlap that accepts stems and synonyms and rewards the same order, from 0 to 1.

    Words pair when equal, then by Porter stem, then as WordNet synonyms. As in NLTK, synonyms are
    sought between stems, so `car` matches `auto` but `big` misses `large`.

    With m pairs in c unbroken runs, the score is `PR / (alpha P + (1 - alpha) R) * (1 - gamma
    (c/m)^beta)`. So identical texts score just under 1, unless they have under four tokens.
    """

    keyword = "meteor"
    title = "METEOR"
    is_usual = True
    option_help: ClassVar = {
        "alpha": "How much more recall counts than precision.",
        "beta": "How steeply the penalty for words out of order grows.",
        "gamma": "The most that the penalty can take off.",
    }

    def __init__(
        self,
        alpha: float = 0.9,
        beta: float = 3.0,
        gamma: float = 0.5,
        *,
        threshold: float = 0.5,
        tokenizer: Tokenizer = "default",
        **unknown: object,
    ) -> None:
        super().__init__(threshold=threshold, tokenizer=tokenizer, **unknown)
        self._weights = {"alpha": alpha, "beta": beta, "gamma": gamma}
        if not (0 <= alpha <= 1 and beta >= 0 and 0 <= gamma <= 1):  # or a score could pass 0 or 1
            raise InputError(
                "METEOR needs alpha and gamma from 0 to 1 and a beta of 0 or more, "
                f"but got alpha={alpha}, beta={beta}, gamma={gamma}."
            )
        self._define_with(tokenizer, threshold=threshold, **self._weights)

    def _measure(self, response: str, truth: str) -> tuple[float, ...]:
        return (kernels.meteor(response, truth, self.tokenizer, **self._weights),)


class RougeScoreEvaluator(TextEvaluator):
    """Overlap of n-grams, or of the longest common subsequence (the default), from 0 to 1.

    It gives precision, recall and F1, of words that are not stemmed. If both texts are shorter than
    n, n is the longer one's length. `rougeLsum` goes line by line: it holds each line of the true
    answer against all of the response's lines together.
    """

    keyword = "rouge"
    title = "ROUGE"
    is_usual = True
    text_options = ("rouge_type",)
    option_help: ClassVar = {
        "rouge_type": "rouge1 to rouge5 count shared runs of words; rougeL, the longest sequence."
    }

    def __init__(
        self,
        rouge_type: RougeType | str = RougeType.ROUGE_L,
        *,
        precision_threshold: float = 0.5,
        recall_threshold: float = 0.5,
        f1_score_threshold: float = 0.5,
        threshold: float | None = None,
        tokenizer: Tokenizer = "default",
        **unknown: object,
    ) -> None:
        warn_of_unknown_options(unknown, type(self))
        self.rouge_type = one_of("rouge_type", rouge_type, list(RougeType))
        threshold = f1_score_threshold if threshold is None else threshold
        self.metrics = (
            Metric("rouge", 0, 1, threshold, style="rouge"),
            Metric("rouge_precision", 0, 1, precision_threshold, style="part", kind="part"),
            Metric("rouge_recall", 0, 1, recall_threshold, style="part", kind="part"),
        )
        self._define_with(
            tokenizer,
            rouge_type=self.rouge_type,
            precision_threshold=precision_threshold,
            recall_threshold=recall_threshold,
            f1_score_threshold=threshold,
        )

    def _measure(self, response: str, truth: str) -> tuple[float, ...]:
        precision, recall, f1 = kernels.rouge(response, truth, self.rouge_type, self.tokenizer)
        return f1, precision, recall
