"""Weighting a score by the probability that the judge gave to each level of the scale."""

import functools
import re
from collections import defaultdict
from typing import Any

from gradewell._core.chat import ChatReply
from gradewell._core.errors import InputError, warn
from gradewell._core.scores import Metric, Score
from gradewell._evaluators.judging.verdicts import SCORE, levels_of
from gradewell._models.connection import Connection
from gradewell._models.replies import find_value

_PLAIN = "plain_score"
_LEAST_ON_SCALE = 0.5  # of the probability; with less, the judge meant to write something else
_MOST_AMBIGUOUS = 0.01
_NUMBER = re.compile(r"\d+(?:\.\d+)?", re.ASCII)
_LEVEL = re.compile(r"""[\s"':]*(0|[1-9]\d{0,8})[\s"',}]*""", re.ASCII)


class _NoWeightsError(Exception):
    """Says why a reply's score cannot be weighted."""


class Weighting:
    """Changes a score's value, never whether it passes: a 3 with a little doubt is still a 3."""

    def __init__(self, metric: Metric, judge: Connection, *, whole: bool) -> None:
        levels = levels_of(metric)
        if not (whole and levels and levels.start >= 0):
            raise InputError(
                f"{metric.name} cannot be weighted: that takes whole scores, none below 0. "
                "Give the rubric such a range and an integer score, or leave out weighted."
            )
        self._metric = metric
        self._judge = judge
        self._levels = levels

    def apply(self, score: Score, reply: ChatReply) -> None:
        details: dict[str, Any] = {_PLAIN: score.value}
        try:
            odds = self._odds_of_levels(_odds_at_score(reply, score.value))
        except _NoWeightsError as cause:
            details |= {"weighted": False, "not_weighted_because": str(cause)}
            _warn_once(self._judge.url, self._judge.label, str(cause))
        else:
            total = sum(odds.values())
            shares = {level: odds[level] / total for level in sorted(odds)}
            expected = sum(level * share for level, share in shares.items())
            score.value = round(expected, 6)  # or float error could put it past the scale's end
            distribution = {str(level): round(share, 6) for level, share in shares.items()}
            details |= {"weighted": True, "distribution": distribution}
        score.details = (score.details or {}) | details

    def apply_over_turns(self, score: Score) -> None:
        """A conversation passes by its plain scores too."""
        turns = [
            turn.details or {_PLAIN: turn.value, "weighted": False}  # no judge was asked
            for turn in score.turns or ()
            if turn.value is not None
        ]
        if score.value is None:
            return
        plain = sum(turn[_PLAIN] for turn in turns) / len(turns)
        if self._metric.over_turns == "mean":
            score.passed = self._metric.passes(plain)
        is_weighted = all(turn["weighted"] for turn in turns)
        score.details = (score.details or {}) | {_PLAIN: plain, "weighted": is_weighted}
        score.details.pop("distribution", None)  # each turn has its own

    def _odds_of_levels(self, tokens: dict[str, float]) -> dict[int, float]:
        """Some servers list the alternatives from before the schema, so many are off the scale."""
        numbers: dict[int, float] = defaultdict(float)
        for token, probability in tokens.items():
            if match := _LEVEL.fullmatch(token):
                numbers[int(match[1])] += probability
        odds = {n: p for n, p in numbers.items() if n in self._levels and p > 0}
        if all(n < 10 for n in numbers):  # a tokenizer may spell 10 as 1, then 0
            ambiguous = sum(p for n, p in numbers.items() if n and 10 * n < self._levels.stop)
            if ambiguous > _MOST_AMBIGUOUS:
                raise _NoWeightsError("a digit may be the start of a longer score")
        if sum(odds.values()) < _LEAST_ON_SCALE:
            raise _NoWeightsError("the scale's levels held under half of the probability")
        return odds


def _odds_at_score(reply: ChatReply, stated: float | None) -> dict[str, float]:
    """The tokens that could have stood where the verdict's score does, with their probabilities."""
    if not reply.logprobs:
        raise _NoWeightsError("the server gave no token probabilities")
    # The tokens' own text is searched, since it may hold thinking that the reply's text does not.
    text = "".join(piece["text"] for piece in reply.logprobs)
    number = _score_in(text, is_bare=find_value(reply.text, SCORE) is None)
    if number and float(number[0]) == stated:
        start = 0
        for piece in reply.logprobs:
            end = start + len(piece["text"])
            if start <= number.start() and number.end() <= end and "odds" in piece:
                lead = text[start : number.start()]
                odds: dict[str, float] = defaultdict(float)
                for token, probability in piece["odds"].items():
                    odds[token.removeprefix(lead)] += probability
                return odds
            start = end
    raise _NoWeightsError("the score is not one token with alternatives")


def _score_in(text: str, *, is_bare: bool) -> re.Match[str] | None:
    if is_bare:
        return next(reversed(list(_NUMBER.finditer(text))), None)
    position = find_value(text, SCORE)
    return None if position is None else _NUMBER.search(text, position)


@functools.cache
def _warn_once(url: str, label: str, cause: str) -> None:
    """`url` tells apart two servers of one model."""
    warn(
        f"A score of {label} could not be weighted: {cause}. Such rows keep the plain score, "
        "and their properties say so."
    )
