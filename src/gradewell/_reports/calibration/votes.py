"""The labels that several people gave one row. The row stays one unit of evidence."""

from collections import defaultdict
from collections.abc import Iterable
from statistics import mean
from typing import NamedTuple

from gradewell._core.scores import Metric
from gradewell._store.labels import Label

NO_NAME = "no name"  # stands for a labeller who gave none


class Votes(NamedTuple):
    """Each person's label of one row."""

    position: int
    labels: list[Label]

    @property
    def values(self) -> list[float]:
        return [label.value for label in self.labels]

    @property
    def mean(self) -> float:
        return float(mean(self.values))  # exact, so that three labels of 0.1 give 0.1

    def passes(self, line: Metric) -> list[bool]:
        return [bool(x.value if x.is_verdict else line.passes(x.value)) for x in self.labels]

    def share_passing(self, line: Metric) -> float:
        """Unlike a majority's verdict, this means the same however many people labelled the row."""
        return sum(self.passes(line)) / len(self.labels)

    @property
    def drawn(self) -> "Votes":
        """Without second opinions on a row that was picked by hand, say for its first label."""
        return self._replace(labels=[x for x in self.labels if x.is_random] or self.labels)

    @property
    def is_drawn(self) -> bool:
        return any(label.is_random for label in self.labels)

    @property
    def joint(self) -> float | str:
        """The mean of scores, or the majority's verdict."""
        if not self.labels[0].is_verdict:
            return self.mean
        return "tie" if self.mean == 0.5 else _verdict(self.mean)

    @property
    def by_person(self) -> dict[str, float | str]:
        return {x.labeller: _verdict(x.value) if x.is_verdict else x.value for x in self.labels}

    @property
    def note(self) -> str | None:
        if len(self.labels) == 1:
            return self.labels[0].note
        return (
            "\n".join(f"{x.labeller or NO_NAME}: {x.note}" for x in self.labels if x.note) or None
        )


def votes_of(labels: Iterable[Label]) -> dict[int, Votes]:
    """By position, in the order given. Of one person's labels for a row, the last counts."""
    rows: dict[int, dict[str, Label]] = defaultdict(dict)
    for label in labels:
        rows[label.position][label.labeller] = label
    return {at: Votes(at, [own[name] for name in sorted(own)]) for at, own in rows.items()}


def _verdict(share: float) -> str:
    return "pass" if share > 0.5 else "fail"
