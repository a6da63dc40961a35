"""Rows in the form that rows.js shows, and how many of them a file has room for."""

import random
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple

from gradewell._core.values import as_text, one_line
from gradewell._reports.comparisons.paired_runs import PairedRuns
from gradewell._reports.measures import Measure, step_title
from gradewell._reports.rows.excerpts import readable
from gradewell._reports.rows.view import Badge, Mark, RowView
from gradewell._reports.table.blocks import State

MOST_ROWS = 5_000
MOST_CHARACTERS = 15_000_000

_LEAST_TEXT = 200
_EXCERPT = 160


class Text(Struct, array_like=True):
    label: str
    text: str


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
    why: str = ""  # it failed
    has_failed: bool = False  # as `--where failed` has it

    def long_parts(self) -> Iterator[Text | Mark]:
        yield from self.inputs
        for panel in self.panels:
            yield from (*panel.texts, *panel.details)
            for score in panel.scores:
                yield from (score, *score.turns)


def panels_of(
    views: Sequence[RowView], measures: Sequence[Measure], title: str = ""
) -> list[Panel]:
    """One for each of these repeats of a row."""
    if len(views) == 1:
        return [_panel(views[0], measures, title)]
    start = f"{title}, repeat" if title else "Repeat"
    return [_panel(view, measures, f"{start} {view.repeat + 1}") for view in views]


def _panel(view: RowView, measures: Sequence[Measure], title: str) -> Panel:
    texts = [
        Text(key, readable(value)) for key, value in view.shown_output.items() if value is not None
    ]
    if view.target and view.target.failure:
        texts.append(Text("error", str(view.target.failure)))
    details = []
    for step in view.steps:
        others = step.others
        if failure := step.outcome and step.outcome.first_failure:
            is_told = any(measure.step == step.spec.name for measure in measures)
            others |= {"error": None if is_told else str(failure)}
            others |= {"raw_reply": None if failure.kind == "exception" else failure.raw}
        named = ((f"{step.spec.name}.{key}", value) for key, value in others.items())
        details += [
            Text(label, as_text(value)) for label, value in named if value not in (None, {})
        ]
    return Panel(title, texts, [view.score(measure).mark() for measure in measures], details)


def failures(views: Iterable[RowView], measures: Sequence[Measure]) -> list[Mark]:
    """The errors that no score shows: the target's, and those of evaluators with no numbers."""
    steps = dict.fromkeys(step for view in views for step in view.failures)
    scored = {measure.step for measure in measures}
    return [
        Mark(step_title(step) or "target", "error", "error") for step in steps if step not in scored
    ]


def moved(runs: PairedRuns, measure: Measure, index: int) -> Mark:
    """How one pair's deciding score changed."""
    sides = list(zip(runs.evidence(measure).columns, runs.pairing.pair(index), strict=True))
    old, new = (float(column.scores[position]) for column, position in sides)
    shown = " → ".join("none" if np.isnan(v) else measure.shown_score(v) for v in (old, new))
    if np.isnan(old + new):
        failed = any((column.step_states[at] != State.SCORED).any() for column, at in sides)
        return Mark(measure.title, shown, "error" if failed else "skipped")
    badge: Badge = "worse" if measure.wants_more is (new < old) else "better"
    if new == old or (badge == "better" and measure.higher_is_better is None):
        badge = "" if new == old else "changed"
    return Mark(measure.title, shown, badge, new - old)


def record(rank: int, marks: list[Mark], views: Sequence[RowView], panels: list[Panel]) -> Record:
    """`views` are those behind the panels. The last one's row stands for them all in the list."""
    outputs = {text.label for panel in panels for text in panel.texts}
    inputs = [
        [
            Text(f"{name} (in the data)" if name in outputs else name, readable(value))
            for name, value in view.fields.items()
            if value is not None
        ]
        for view in views
    ]
    common = set.intersection(*(set(map(astuple, own)) for own in inputs))
    shared = [text for text in inputs[0] if astuple(text) in common]
    for panel, own in zip(panels, inputs, strict=True):
        panel.texts[:0] = [text for text in own if astuple(text) not in common]
    view = views[-1].worst()
    texts = view.asked.text, view.reply, view.why()
    asked, response, why = (one_line(text, _EXCERPT) for text in texts)
    return Record(view.position + 1, rank, asked, response, marks, shared, panels, why)


class Selection:
    """Every row if they fit. Otherwise the worst fill up to half, and a random sample the rest."""

    def __init__(self, total: int, worst: Callable[[int], Iterable[int]], sharing: int = 1) -> None:
        """`worst(n)` gives the n worst rows in order. `sharing` lists of rows are in the file."""
        room = max(MOST_ROWS // sharing, 2)
        self.total = total
        self.kept = min(total, room)
        self.shortened = 0  # texts, so far
        self._characters = MOST_CHARACTERS // sharing
        ranked = dict.fromkeys(worst(room if total <= room else room // 2))
        self._ranks = {index: rank for rank, index in enumerate(ranked)}
        self.worst = len(ranked)
        rest = [index for index in range(total) if index not in ranked]
        self._sample = set(random.Random(0).sample(rest, self.kept - self.worst))

    @property
    def indexes(self) -> list[int]:
        return sorted({*self._ranks, *self._sample})

    def rank(self, index: int) -> int:
        return self._ranks.get(index, self.worst)

    def fitted(self, records: Iterable[Record]) -> Iterator[Record]:
        """Each row has an equal share of the characters, and what the rows before it left over."""
        spare = 0
        for each in records:
            spare += self._characters // self.kept
            parts = sorted(each.long_parts(), key=lambda part: len(part.text))
            for done, part in enumerate(parts):
                room = max(spare // (len(parts) - done), _LEAST_TEXT)
                spare -= min(len(part.text), room)
                if (extra := len(part.text) - room) > _LEAST_TEXT:
                    part.text = f"{part.text[:room]}… [shortened by {extra:,} characters]"
                    self.shortened += 1
            yield each
