"""A result's rows in the form that rows.js shows."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

from msgspec import Struct

from gradewell._core.outputs import PER_TURN, flat_outputs, passed_keys, value_keys
from gradewell._core.scores import Outcome
from gradewell._core.values import Fields, as_text
from gradewell._data.conversation import text_of
from gradewell._reports.excerpts import Excerpts
from gradewell._reports.measures import Measure
from gradewell._reports.wording import number

State = Literal["", "pass", "fail", "error", "skipped", "better", "worse", "changed", "unmatched"]

_EXCERPT = 160
_INPUTS, _OUTPUTS = "inputs.", "outputs."


class Text(Struct, array_like=True):
    label: str
    text: str


class Mark(Struct, omit_defaults=True):
    """A score, or a change in one."""

    name: str
    shown: str
    state: State = ""
    value: float | None = None  # to sort by
    text: str = ""  # the reason
    turns: list["Mark"] = []


class Panel(Struct, omit_defaults=True):
    """What one run, or one repeat of it, made of a row."""

    title: str
    texts: list[Text]
    scores: list[Mark]
    details: list[Text]  # whatever else its evaluators returned


class Record(Struct, omit_defaults=True):
    row: int  # counted from 1
    rank: int  # the worst row has the lowest
    asked: str
    response: str
    marks: list[Mark]
    inputs: list[Text]  # those that all panels share
    panels: list[Panel]

    def long_parts(self) -> Iterator[Text | Mark]:
        yield from self.inputs
        for panel in self.panels:
            yield from (*panel.texts, *panel.details)
            for score in panel.scores:
                yield from (score, *score.turns)


def shown_measures(measures: Sequence[Measure]) -> list[Measure]:
    return [each for each in measures if each.kind == "mean" and not each.metric.is_part]


def shown_value(measure: Measure, value: float) -> str:
    if measure.is_rate and value in (0, 1):
        return "true" if value else "false"
    return f"{value:,.0f}" if value.is_integer() and abs(value) < 1e12 else number(value)


class PanelMaker:
    """Sorts the keys of one run's rows into texts, scores and details."""

    def __init__(self, measures: Sequence[Measure], steps: Sequence[str]) -> None:
        self._measures = shown_measures(measures)
        self._steps = tuple(f"{_OUTPUTS}{step}." for step in steps)
        self._told: set[str] = set()  # the keys that a score says already
        for measure in self._measures:
            keys = flat_outputs([measure.metric], Outcome(), measure.step)
            self._told |= {f"{_OUTPUTS}{measure.step}.{key}" for key in (*keys, "error")}

    def panels(self, repeats: Sequence[Fields], title: str = "") -> list[Panel]:
        if len(repeats) == 1:
            return [self._panel(repeats[0], title)]
        start = f"{title}, repeat" if title else "Repeat"
        return [self._panel(row, f"{start} {n}") for n, row in enumerate(repeats, 1)]

    def _panel(self, row: Fields, title: str) -> Panel:
        scores = [_score(measure, row, measure.name) for measure in self._measures]
        reasons = {score.text for score in scores}
        outputs, details = [], []
        for key, value in row.items():
            if value is None or not key.startswith(_OUTPUTS) or f".{PER_TURN}." in key:
                continue
            label = key.removeprefix(_OUTPUTS)
            if not key.startswith(self._steps):
                outputs.append(Text(label, _readable(value)))
            elif key not in self._told or _has_raw_reply(value):
                text = number(value) if isinstance(value, float) else as_text(value)
                if text not in reasons:
                    details.append(Text(label, text))
        return Panel(title, outputs, scores, details)


def failures(repeats: Sequence[Fields], measures: Sequence[Measure]) -> list[Mark]:
    """The errors that no score shows: the target's, and those of evaluators with no numbers."""
    scored = {measure.step for measure in measures}
    steps = (
        key.removeprefix(_OUTPUTS).removesuffix("error").removesuffix(".")
        for row in repeats
        for key, value in row.items()
        if value and key.startswith(_OUTPUTS) and key.endswith(".error")
    )
    return [Mark(s or "target", "error", "error") for s in dict.fromkeys(steps) if s not in scored]


def record(
    position: int,
    rank: int,
    marks: list[Mark],
    rows: Sequence[Fields],
    panels: list[Panel],
    excerpts: Excerpts,
) -> Record:
    """`rows` are those behind the panels. The last one stands for them all in the list."""
    outputs = {text.label for panel in panels for text in panel.texts}
    inputs = [_inputs(row, outputs) for row in rows]
    shared = [text for text in inputs[0] if all(text in others for others in inputs[1:])]
    for panel, own in zip(panels, inputs, strict=True):
        panel.texts[:0] = [text for text in own if text not in shared]
    asked, response = map(_excerpt, (excerpts.asked_in(rows[-1]), excerpts.response_in(rows[-1])))
    return Record(position + 1, rank, asked, response, marks, shared, panels)


def _score(measure: Measure, row: Fields, name: str) -> Mark:
    prefix = f"{_OUTPUTS}{measure.step}."
    value, reason = measure.value_in(row), measure.reason_in(row) or ""
    if value is not None:
        passed = row.get(prefix + passed_keys(measure.metric)[-1])
        state: State = "pass" if passed is True else "fail" if passed is False else ""
        mark = Mark(name, shown_value(measure, value), state, text=reason)
    elif error := row.get(prefix + "error"):
        mark = Mark(name, "error", "error", text=as_text(error))
    else:
        mark = Mark(name, "skipped", "skipped", text=reason)
    per_turn = f"{prefix}{PER_TURN}."
    if isinstance(values := row.get(per_turn + value_keys(measure.metric)[0]), list):
        lists = {
            prefix + key.removeprefix(per_turn): turns
            for key, turns in row.items()
            if key.startswith(per_turn) and isinstance(turns, list) and len(turns) == len(values)
        }
        mark.turns = [
            _score(measure, {key: turns[i] for key, turns in lists.items()}, f"Turn {i + 1}")
            for i in range(len(values))
        ]
    return mark


def _has_raw_reply(value: Any) -> bool:
    return isinstance(value, dict) and "raw_reply" in value


def _inputs(row: Fields, outputs: set[str]) -> list[Text]:
    """A nested column is shown whole, and so not again leaf by leaf."""
    nested = tuple(f"{key}." for key, value in row.items() if isinstance(value, dict))
    columns = {
        key.removeprefix(_INPUTS): value
        for key, value in row.items()
        if key.startswith(_INPUTS) and not key.startswith(nested)
    }
    return [
        Text(f"{name} (in the data)" if name in outputs else name, _readable(value))
        for name, value in columns.items()
        if value is not None and name != "line_number"
    ]


def _readable(value: Any) -> str:
    """Messages as a transcript, lists as paragraphs, and an object's fields line by line."""
    if isinstance(value, list) and value:
        return "\n\n".join(map(_readable, value))
    if not isinstance(value, dict) or not value:
        return as_text(value)
    is_message = isinstance(value.get("role"), str)
    lines = [text_of(value)] if is_message else []
    for key, item in value.items():
        if not is_message or key not in ("role", "content"):
            lines.append(_readable(item) if key == "messages" else f"{key}: {_readable(item)}")
    return "\n".join(lines)


def _excerpt(text: str) -> str:
    line = " ".join(text[: 4 * _EXCERPT].split())
    return line if len(line) <= _EXCERPT else line[:_EXCERPT] + "…"
