"""string_check: equality, containment and wildcard patterns."""

import re
from collections.abc import Callable, Iterable

from gradewell._core.scores import Score
from gradewell._core.values import Fields
from gradewell._evaluators.graders.grader import Rule, Spec, choice, grader_metric, template
from gradewell._models.connection import Connect
from gradewell._prompts.item_template import Piece

_OPERATIONS = ("eq", "ne", "like", "ilike")
_TOKEN = re.compile(r"\\([%*_?\\])|([%*]+)|([_?])|([^%*_?\\]+|\\)")

Segment = list[str | None]  # literal texts, and None for any one character


class StringCheckSpec(Spec, kw_only=True):
    input: str
    reference: str
    operation: str
    pattern_from_data: bool = False


class StringCheck(Rule):
    spec_type = StringCheckSpec
    spec: StringCheckSpec
    is_pure = True

    def __init__(self, spec: StringCheckSpec, connect: Connect) -> None:
        operation = (
            "ne" if spec.operation == "neq" else spec.operation
        )  # OpenAI spells it both ways
        spec.operation = choice("operation", operation, _OPERATIONS)
        self.spec = spec
        self.metric = grader_metric(0, 1, 1)
        self._input = template("input", spec.input)
        self._reference = template("reference", spec.reference)
        self.paths = self._input.paths + self._reference.paths

    def compute(self, row: Fields) -> Score:
        return self.metric.score(self._holds(row))

    def _holds(self, row: Fields) -> bool:
        text, reference = self._input.operand(row), self._reference.operand(row)
        operation = self.spec.operation
        if operation in ("eq", "ne"):
            return (text == reference) == (operation == "eq")
        # Folding turns ß into two characters, so `_` also gets a try at the text in lower case.
        folds: list[Callable[[str], str]] = (
            [str] if operation == "like" else [str.casefold, str.lower]
        )
        if folds[0](reference) in folds[0](text):
            return True
        pieces = self._reference.pieces(row)
        if self.spec.pattern_from_data:
            pieces = [Piece(reference, is_data=False)]
        return any(
            _matches(fold(text), _segments(Piece(fold(p.text), p.is_data) for p in pieces))
            for fold in folds
        )


def _segments(pieces: Iterable[Piece]) -> list[Segment]:
    """A pattern, cut at each wildcard that stands for any run of characters."""
    segments: list[Segment] = [[]]
    for piece in pieces:
        if piece.is_data:
            segments[-1].append(piece.text)
            continue
        for escaped, run, one, literal in _TOKEN.findall(piece.text):
            if run:
                segments.append([])
            else:
                segments[-1].append(None if one else escaped or literal)
    return segments


def _matches(text: str, segments: list[Segment]) -> bool:
    """A segment has one length, so its leftmost place is the best, and none is tried twice."""
    first, last = segments[0], segments[-1]
    if len(segments) == 1:
        if None not in first:  # no wildcard is left, only escapes
            return "".join(filter(None, first)) in text
        return bool(_compiled(first).fullmatch(text))
    start, end = _length(first), len(text) - _length(last)
    if start > end or not _compiled(first).match(text) or not _compiled(last).match(text, end):
        return False
    for segment in segments[1:-1]:
        if not (found := _compiled(segment).search(text, start, end)):
            return False
        start = found.end()
    return True


def _length(segment: Segment) -> int:
    return sum(1 if part is None else len(part) for part in segment)


def _compiled(segment: Segment) -> re.Pattern[str]:
    return re.compile("".join("." if part is None else re.escape(part) for part in segment), re.S)
