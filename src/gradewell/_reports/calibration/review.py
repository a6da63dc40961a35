"""A stored run's labels, and giving them one row at a time without seeing what the judge said."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from msgspec import structs

from gradewell._core.errors import InputError
from gradewell._core.values import as_text
from gradewell._data.conversation import text_of
from gradewell._reports.calibration.carrying import RunLabels
from gradewell._reports.calibration.check import Check
from gradewell._reports.calibration.labels import check_new_labels
from gradewell._reports.calibration.result import Calibration
from gradewell._reports.calibration.sample import JudgedRows
from gradewell._reports.measures import find_measure, mean_of
from gradewell._reports.rows.contents import Block, fields_of
from gradewell._reports.rows.exchanges import instructions_for
from gradewell._reports.run import StoredRun
from gradewell._store.labels import Label

BATCH = 50  # rows that people are asked for at a time
FEWEST_LABELS = 10  # that are worth a look

_OPERATIONS = {
    "eq": "equal",
    "ne": "differ from",
    "like": "contain",
    "ilike": "contain, in any case,",
}


class Labelling:
    """One metric of a stored run. The sample is the one that `draw_sample` gives."""

    def __init__(self, scored: StoredRun, metric: str) -> None:
        self.run, self._store, self._scored = scored.record, scored.store, scored
        self.measure = mean_of(find_measure(metric, scored.measures), scored.measures)
        self._found = RunLabels(scored, self.measure)
        self.labels = self._found.latest()

    @cached_property
    def _rows(self) -> JudgedRows:
        return JudgedRows(self._scored, self.measure)

    @cached_property
    def sample(self) -> list[int]:
        """Every scored row's position, in the order in which they are labelled.

        The rows of a draw that is carried over come first, since the sample goes on from there.
        """
        drawn = {label.position for label in self._found.carried if label.is_random}
        return sorted(self._rows.shuffled().tolist(), key=lambda position: position not in drawn)

    def repeat_of(self, position: int) -> int:
        """The repeat that people see."""
        return int(self._rows.repeats[position])

    @property
    def levels(self) -> range | None:
        """The scale's whole numbers, if they are few enough to have a key each."""
        low, high = self.measure.scale
        if low is None or high is None or low % 1 or high % 1 or not 0 <= low < high - 1 < 10:
            return None
        return range(int(low), int(high) + 1)

    def takes_verdicts(self, wished: str) -> bool:
        """A metric's labels are all of one kind, which the first of them sets.

        Args:
            wished: "score", "verdict", or else whichever is quicker to give.
        """
        if self.labels:
            return self.labels[0].is_verdict
        return (
            self.measure.is_rate or wished == "verdict" or (wished != "score" and not self.levels)
        )

    def given_by(self, labeller: str) -> dict[int, Label]:
        return {label.position: label for label in self.labels if label.labeller == labeller}

    def counts(self) -> dict[str, int]:
        """How many labels each person has given."""
        return Counter(sorted(label.labeller for label in self.labels))

    def reached(self, labeller: str | None = None) -> int:
        """How far along the sample one person, or anyone, has come without leaving a long gap."""
        done = {x.position for x in self.labels if x.is_random and labeller in (None, x.labeller)}
        reached = 0
        for place, position in enumerate(self.sample, 1):
            if place > reached + BATCH:
                break
            if position in done:
                reached = place
        return reached

    def skipped(self) -> list[int]:
        """The places in the sample, from 1, that everyone passed over."""
        done = {label.position for label in self.labels}
        passed = enumerate(self.sample[: self.reached()], 1)
        return [place for place, position in passed if position not in done]

    @property
    def has_later_scores(self) -> bool:
        """Whether the run went on after labelling began. Rows scored since then look skipped."""
        return any(label.created_at < (self.run.finished_at or 0) for label in self._found.own)

    def blind_row(self, position: int) -> tuple[list[Block], str]:
        """The data and the target's output, and the judge's instructions or the grader's rule."""
        [view] = self._rows.views([position])
        step = next(each for each in view.steps if each.spec.name == self.measure.step)
        exchanges = [exchange for exchange, _ in step.exchanges]
        instructions = _criterion(step.spec.config) or instructions_for(
            self.measure.metric.name, exchanges
        )
        return fields_of(self._rows.blind(view)), instructions

    def save(self, new: Sequence[Label]) -> None:
        check_new_labels(new, self._found.own, self.measure, self.run.spec.data.rows)
        self._store.labels.save(self.run, self.measure.key, new)
        self._found = RunLabels(self._scored, self.measure)
        self.labels = self._found.latest()

    def forget(self) -> int:
        """Delete the labels of these rows, in whichever run they were given. Says how many."""
        return self._store.labels.remove(self._found.places)

    def save_drawn(self, place: int, label: Label) -> None:
        """The label of the sample's row at a place, counted from 1."""
        if place < 1 or self.sample[place - 1 : place] != [label.position]:
            raise InputError("The sample has changed since that page was shown. Reload it.")
        self.save([structs.replace(label, is_random=True)])

    def count_usable(self) -> int:
        """The rows with both a label and a score."""
        return len({label.position for label in self.labels}.intersection(self.sample))

    def check(self) -> Calibration:
        found = self._found
        carried = {x.position for x in found.carried} - {x.position for x in found.own}
        calibration = Check(self._scored, self.measure, self.labels).calibration(
            is_partial=found.is_partial, carried=len(carried.intersection(self.sample))
        )
        warnings = found.warnings(is_random=calibration.drawn_at_random)
        return structs.replace(calibration, warnings=[*warnings, *calibration.warnings])

    def check_usable(self, new: Sequence[Label]) -> None:
        """Refuses labels of which no report could be made."""
        Check(self._scored, self.measure, [*self._found.own, *new])


def _criterion(grader: Any) -> str:
    """What a grader's definition asks of a row. It is empty for any other evaluator."""
    match grader:
        case {"type": "label_model", "labels": labels, "passing_labels": passing}:
            verdicts = f"Of the labels {as_text(labels)}, these pass: {as_text(passing)}."
            return f"{_prompt(grader.get('input'))}\n\n{verdicts}"
        case {"type": "score_model", "input": messages}:
            return _prompt(messages)
        case {"type": "string_check", "input": text, "operation": how, "reference": reference}:
            return f'The text "{text}" must {_OPERATIONS.get(str(how))} "{reference}".'
        case {"type": "text_similarity", "input": text, "reference": reference}:
            return f"How alike are these?\nThe text: {text}\nThe reference: {reference}"
        case {"type": "python", "source": str(source)}:
            return source
        case {"type": "multi", "graders": dict(parts), "calculate_output": formula}:
            told = (f"{name}:\n{_criterion(part)}" for name, part in parts.items())
            return "\n\n".join([f"The score is {formula}.", *told])
    return ""


def _prompt(messages: Any) -> str:
    listed = messages if isinstance(messages, list) else []  # a pushed run's may be anything
    return "\n\n".join(text_of(each.get("content")) for each in listed if isinstance(each, dict))
