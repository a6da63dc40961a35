"""A classifier's labels in the table, and the figures and the confusion matrix that they give."""

from collections.abc import Iterator

import numpy as np

from gradewell._reports.measures import CLASS_KINDS, Measure
from gradewell._reports.summary import Confusion
from gradewell._reports.table.blocks import Classes
from gradewell._stats.statistics import NO_CLASS, ClassRate, Indexes, Mask

MOST_CLASSES = 100  # that are listed; a gate may name any


class Labels:
    """A classifier's true and predicted labels, as numbers, with a cell for each row and repeat."""

    def __init__(self, cells: Classes, shape: tuple[int, int]) -> None:
        self.names = sorted({name for pair in cells for name in pair if name is not None})
        self._codes: dict[str | None, int] = {name: at for at, name in enumerate(self.names)}
        codes = [self._codes.get(name, NO_CLASS) for pair in cells for name in pair]
        self.truths, self.predictions = np.array(codes, np.intp).reshape(-1, 2).T.reshape(2, *shape)

    def rate(self, measure: Measure, rows: Indexes) -> ClassRate:
        """A row at a position below zero has no labels."""
        truths, predictions = (
            np.where(rows[:, None] < 0, NO_CLASS, each[rows])
            for each in (self.truths, self.predictions)
        )
        only = None if measure.of is None else self._codes.get(str(measure.of), len(self.names))
        if only is not None and not (truths == only).any():  # a prediction alone makes no class
            only = len(self.names)
        return ClassRate(truths, predictions, measure.kind, only)

    def involve(self, measure: Measure) -> Mask:
        """The cells that one class's precision, recall or F1 rests on."""
        code = self._codes.get(str(measure.of), len(self.names))
        is_true = (self.truths == code) & (measure.kind != "precision")
        return np.asarray(is_true | (self.predictions == code) & (measure.kind != "recall"))

    def _commonest(self, labels: Indexes) -> list[int]:
        counts = np.bincount(labels[labels != NO_CLASS], minlength=len(self.names))
        return [at for at in np.argsort(-counts, kind="stable").tolist() if counts[at]]

    def measures(self, accuracy: Measure) -> Iterator[Measure]:
        """Over all classes, and then for each of the commonest true ones."""
        classes = [self.names[at] for at in self._commonest(self.truths)[:MOST_CLASSES]]
        return (accuracy.figure(kind, name) for name in (None, *classes) for kind in CLASS_KINDS)

    def confusion(self, rows: Indexes) -> Confusion:
        truths, predictions = self.truths[rows], self.predictions[rows]
        order = [*dict.fromkeys(self._commonest(truths) + self._commonest(predictions))]
        order = order[:MOST_CLASSES]
        places = np.full(len(self.names) + 1, len(order))  # the last is that of NO_CLASS
        places[order] = range(len(order))
        is_scored, size = truths != NO_CLASS, len(order) + 1
        pairs = places[truths[is_scored]] * size + places[predictions[is_scored]]
        counts = np.bincount(pairs, minlength=size * size).reshape(size, size)
        return Confusion([self.names[at] for at in order], counts.tolist())
