"""Checks of a response's text: that it is the true one, ends in the true number, or has a form."""

import math
import re
from collections.abc import Iterable
from fractions import Fraction
from itertools import chain
from typing import Any, ClassVar

from gradewell._core.errors import InputError, RowError
from gradewell._core.scores import Outcome
from gradewell._core.step import Takes
from gradewell._core.values import Fields, as_text, is_blank
from gradewell._data.input_names import is_unanswerable
from gradewell._data.lists import alternatives, list_in
from gradewell._evaluators.answers import readings, said
from gradewell._evaluators.base import EMPTY
from gradewell._evaluators.matches.base import MatchEvaluator, check_each, listed, shown
from gradewell._text.equality import is_same_text
from gradewell._text.final_number import Number, final_number
from gradewell._text.numbers import is_same_number
from gradewell._text.patterns import compiled, is_found

_TRUTH_SLOT = "{{ground_truth}}"  # as Foundry spells it
_QUOTED_LIST = re.compile(r"""\s*\[\s*["']""")


def _true_answers(inputs: Fields, response: Any = None) -> list[str]:
    """None at all if the truth is missing. False and 0 are answers like any other."""
    truth = inputs.get("ground_truth")
    if is_blank(truth) or is_unanswerable(inputs):
        return []
    answers = alternatives(truth, response)
    return [as_text(said(inputs, "ground_truth"))] if answers is None else answers


class ExactMatchEvaluator(MatchEvaluator):
    """Whether the response is the true answer, case, outer space and final punctuation aside."""

    keyword = "exact_match"
    takes = Takes(no_answer=True)
    is_usual = True

    def compute(self, inputs: Fields) -> Outcome:
        if not (truths := _true_answers(inputs, inputs.get("response"))):
            return self._without_truth(inputs)
        response, written = as_text(said(inputs)), inputs["ground_truth"]
        if is_blank(response):
            return self._verdict(EMPTY)
        is_same = any(is_same_text(response, each) for each in chain(*readings(truths, written)))
        if isinstance(written, int | float):  # which has no spelling of its own, as "3.10" has
            is_same = is_same or is_same_number(response.strip().removesuffix("."), truths[0])
        expected = listed([shown(each) for each in truths], " or ")
        return self._verdict(None if is_same else f"Expected {expected}, not {shown(response)}.")


class NumberMatchEvaluator(MatchEvaluator):
    r"""Whether the final number in the response is the true one: 1 or 0.

    A true answer may be a worked solution. One with no number is the row's error.

    - `$1,234.50`, `1.234,50 €` and `1 234.5` are 1234.5. `1,234` is 1234, but `1.234` is not.
    - `$-5` and `$(5)` are -5, but `(5)` and `- 5` are 5.
    - `3/4`, `1½`, `\frac{3}{4}`, `1e3`, `1.5 million` and `$5M` have their exact values.
    - `50%` is 50 or 0.5, unless the other number is a percentage too.
    - Dates, times, number words, `GPT-4`, `m^2` and a citation such as `[1]` are passed over.
    - `10-20` and `2^5` are no one number, and score 0.
    """

    keyword = "number_match"
    takes = Takes(no_answer=True)
    option_help: ClassVar = {
        "tolerance": "How far the number may be from the true one.",
        "relative_tolerance": "The same, as a share of the true number: 0.01 is 1%.",
    }

    def __init__(
        self, *, tolerance: float = 0.0, relative_tolerance: float = 0.0, **unknown: object
    ) -> None:
        super().__init__(**unknown)
        given = {"tolerance": tolerance, "relative_tolerance": relative_tolerance}
        for name, value in given.items():
            is_number = isinstance(value, int | float) and not isinstance(value, bool)
            if not (is_number and 0 <= value < math.inf):
                raise InputError(f"{name} must be a number of 0 or more, not {value!r}.")
        # As typed, since the float 0.3 is a little less than 0.3.
        self._tolerances = [Fraction(str(value)) for value in given.values()]
        self._define(**{name: float(value) for name, value in given.items()})

    def compute(self, inputs: Fields) -> Outcome:
        if not (truths := list(map(_true_number, _true_answers(_rounded(inputs))))):
            return self._without_truth(inputs)
        response = as_text(said(_rounded(inputs)))
        if (found := final_number(response)) is None:
            return self._verdict(EMPTY if is_blank(response) else "The response has no number.")
        if any(found.is_near(truth, *self._tolerances) for truth in truths):
            return self._verdict(None)
        expected = listed([truth.written for truth in truths], " or ")
        return self._verdict(f"Expected {expected}, but the last number is {found.written[:80]}.")


def _rounded(inputs: Fields) -> Fields:
    """A computed float to the digits that it is sure of, so that 0.1 + 0.2 is 0.3."""
    floats = {key: value for key, value in inputs.items() if isinstance(value, float)}
    return inputs | {key: f"{value:.15g}" for key, value in floats.items() if value % 1}


def _true_number(truth: str) -> Number:
    number = final_number(truth)
    if number is None or number.value is None:
        raise RowError("input", f"ground_truth does not end in one number: {shown(truth)}")
    return number


class RegexMatchEvaluator(MatchEvaluator):
    """Whether a regular expression is found in the response: 1 or 0.

    Patterns have Python's syntax, with flags such as `(?i)`. A search that takes over a second is
    the row's error, not a 0.
    """

    keyword = "regex_match"
    text_options = ("patterns",)
    option_help: ClassVar = {
        "patterns": f"One, or a list of which any may match. {_TRUTH_SLOT} stands for the true "
        "answer. With none, each row's true answer is its pattern."
    }

    def __init__(self, patterns: str | list[str] | None = None, **unknown: object) -> None:
        super().__init__(**unknown)
        self._patterns = _patterns_in(patterns)
        if patterns is not None and not self._patterns:
            raise InputError("patterns is empty. Give a regular expression, or a list of them.")
        for pattern in self._patterns:
            compiled(pattern.replace(_TRUTH_SLOT, "(?:)"))
        self._reads_truth = not self._patterns or any(_TRUTH_SLOT in p for p in self._patterns)
        if not self._reads_truth:
            self.inputs = ("response",)
        self._define(patterns=self._patterns or None)

    def check_rows(self, rows: Iterable[Fields]) -> None:
        if not self._patterns:
            check_each(rows, lambda row: list(map(compiled, self._patterns_for(row))))

    def _patterns_for(self, inputs: Fields) -> list[str]:
        if not self._patterns:
            return _patterns_in(inputs.get("ground_truth"))
        if not self._reads_truth:
            return self._patterns
        truths = "|".join(map(re.escape, _true_answers(inputs)))
        return [p.replace(_TRUTH_SLOT, f"(?:{truths})") for p in self._patterns] if truths else []

    def compute(self, inputs: Fields) -> Outcome:
        if not (patterns := self._patterns_for(inputs)):
            return self._skip()
        response = as_text(said(inputs))
        if is_blank(response):
            return self._verdict(EMPTY)
        if any(is_found(pattern, response) for pattern in patterns):
            return self._verdict(None)
        return self._verdict(f"Nothing matches {listed(list(map(shown, patterns)), ' or ')}.")


def _patterns_in(value: Any) -> list[str]:
    """A text is a list only if its items are in quotes, since [123] is a pattern."""
    if is_blank(value):
        return []
    if isinstance(value, str):
        return (list_in(value) if _QUOTED_LIST.match(value) else None) or [value]
    patterns = list_in(list(value) if isinstance(value, list | tuple) else [value])
    if patterns is None:
        raise InputError(f"A pattern must be a text, not {shown(value)}.")
    return patterns
