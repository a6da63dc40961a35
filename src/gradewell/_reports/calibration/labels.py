"""Reading labels as people type them: scores on the metric's scale, or verdicts."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, get_args

from gradewell._core.errors import InputError
from gradewell._core.values import as_text
from gradewell._reports.measures import Measure
from gradewell._reports.run import ScoredRun, value_in
from gradewell._store.labels import Label

OneMeans = Literal["score", "pass", "fail"]

_VERDICTS = {"pass": 1.0, "passed": 1.0, "fail": 0.0, "failed": 0.0}
_ANSWERS = {"yes": 1.0, "y": 1.0, "true": 1.0, "no": 0.0, "n": 0.0, "false": 0.0}
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|\.\d+)(e[+-]?\d+)?")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")  # or three decimals: nobody can tell


class _Cell(NamedTuple):
    position: int
    name: str  # of its row, in a message
    text: str
    kind: Literal["verdict", "answer", "number"]
    value: float

    def __str__(self) -> str:
        return f'{self.name} has "{self.text}"'


def column_labels(
    run: ScoredRun, column: str, measure: Measure, one_means: OneMeans | None
) -> list[Label]:
    path = run.require_column(column, "to take labels from")
    cells = {position: value_in(fields, path) for position, fields in enumerate(run.data())}
    return read_labels(cells, measure, f'Column "{column}"', one_means)


def read_labels(
    values: dict[int, object],
    measure: Measure,
    source: str,
    one_means: OneMeans | None = None,
    names: Mapping[int, str] | None = None,
) -> list[Label]:
    """`values` are by position, and a blank one is no label. `source` starts each message."""
    if one_means not in (None, *get_args(OneMeans)):
        raise InputError(f"A label of 1 can mean score, pass or fail, not {one_means!r}.")
    texts = {at: as_text(value).strip() for at, value in values.items() if value is not None}
    cells = [
        _cell(at, names[at] if names else f"row {at + 1}", text, measure, source)
        for at, text in texts.items()
        if text
    ]
    if not cells:
        raise InputError(f"{source} has no labels yet. Fill some in, and save it.")
    meaning = one_means or _meaning_of_one(cells, measure, source)
    if meaning == "score":
        return [_score(cell, measure, source) for cell in cells]
    return [_verdict(cell, meaning, source) for cell in cells]


def check_new_labels(
    new: Sequence[Label], stored: Sequence[Label], measure: Measure, rows: int
) -> None:
    """Refuses what would leave a metric with labels that cannot be used."""
    for label in new:
        if label.position >= rows:
            raise InputError(f"The run has no row at position {label.position}.")
        if not label.is_verdict and not measure.holds(label.value):
            raise InputError(
                f"{label.value:g} is off the scale of {measure.name}. "
                f"Give {accepted_labels(measure)}."
            )
    latest = {(label.position, label.labeller): label for label in (*stored, *new)}
    if len({label.is_verdict for label in latest.values()}) > 1:
        raise InputError(
            f"The labels of {measure.name} would mix scores with pass and fail. Use one kind."
        )


def _cell(position: int, name: str, text: str, measure: Measure, source: str) -> _Cell:
    word = text.casefold()
    if word in _VERDICTS:
        return _Cell(position, name, text, "verdict", _VERDICTS[word])
    if word in _ANSWERS:
        return _Cell(position, name, text, "answer", _ANSWERS[word])
    if _NUMBER.fullmatch(word) and not _THOUSANDS.fullmatch(word):
        return _Cell(position, name, text, "number", float(word.replace(",", ".")))
    raise InputError(
        f'{source}: {name} has "{text[:60]}", which is not a label. '
        f"Write {accepted_labels(measure)}, or leave it blank."
    )


def accepted_labels(measure: Measure) -> str:
    if measure.is_rate:
        return "true or false"
    scale = "" if measure.scale == (None, None) else f" {measure.metric.scale}"
    return f"a number{scale}, or pass or fail"


def _meaning_of_one(cells: Sequence[_Cell], measure: Measure, source: str) -> OneMeans:
    metric = measure.metric
    has_verdicts = any(cell.kind == "verdict" for cell in cells)
    others = [cell for cell in cells if cell.kind != "verdict"]
    if not others:
        return "pass"
    if measure.is_rate and not has_verdicts:
        return "score"
    if any(cell.value not in (0, 1) for cell in others):
        return "score"
    numbers = [cell.value for cell in others if cell.kind == "number"]
    off_scale = not numbers or not all(map(metric.holds, numbers))
    is_lower = metric.higher_is_better is False
    if not is_lower and (off_scale or measure.scale == (0, 1)):
        return "pass"
    doubt = "mean that the row is fine or that it is at fault" if is_lower else "be a verdict"
    doubt += "" if off_scale else f", or be a score of {measure.name}"
    raise InputError(
        f"{source}: {others[0]}, which could {doubt}. Write pass and fail, or say what 1, yes "
        "and true mean: --one-means pass, fail or score."
    )


def _score(cell: _Cell, measure: Measure, source: str) -> Label:
    if cell.kind == "verdict" or (cell.kind == "answer" and not measure.is_rate):
        raise InputError(f"{source}: {cell} among scores. Give all rows a score, or all a verdict.")
    if not measure.holds(cell.value):
        raise InputError(
            f"{source}: {cell}, which is off the scale of {measure.name}. "
            f"Write {accepted_labels(measure)}."
        )
    return Label(cell.position, cell.value)


def _verdict(cell: _Cell, meaning: OneMeans, source: str) -> Label:
    if cell.value not in (0, 1):
        raise InputError(f"{source}: {cell} among verdicts. Write pass or fail.")
    flipped = meaning == "fail" and cell.kind != "verdict"
    return Label(cell.position, 1 - cell.value if flipped else cell.value, is_verdict=True)
