"""How well a judge agrees with people. A statistic that the data leaves undefined is None."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike, NDArray

_FOLDS = 10


class Confusion(Struct, frozen=True):
    """Counts of rows by the judge's verdict and the people's."""

    both_pass: int
    only_judge_passes: int
    only_people_pass: int
    both_fail: int

    @property
    def balanced_accuracy(self) -> float | None:
        """The mean of the judge's accuracy on rows that people pass, and on those they fail."""
        good = self.both_pass + self.only_people_pass
        bad = self.both_fail + self.only_judge_passes
        return (self.both_pass / good + self.both_fail / bad) / 2 if good and bad else None


class BestThreshold(Struct, frozen=True):
    threshold: float
    balanced_accuracy: float  # cross-validated: no row has a say in the line that it is tested on


def confusion(judge: Sequence[bool], people: Sequence[bool]) -> Confusion:
    counts = Counter(zip(judge, people, strict=True))
    return Confusion(
        counts[True, True], counts[True, False], counts[False, True], counts[False, False]
    )


def spearman(judge: ArrayLike, people: ArrayLike) -> float | None:
    first, second = _ranks(judge), _ranks(people)
    if not np.ptp(first) or not np.ptp(second):
        return None
    return float(np.corrcoef(first, second)[0, 1])


def kappa(judge: ArrayLike, people: ArrayLike) -> float | None:
    """Cohen's kappa with quadratic weights, which on two classes is the plain kappa.

    In this form it needs no categories, so a label may be a mean such as 3.67.
    """
    first, second = np.asarray(judge, dtype=float), np.asarray(people, dtype=float)
    if not np.ptp(second):  # it would be 0 or 0/0, however good the judge
        return None
    by_chance = first.var() + second.var() + (first.mean() - second.mean()) ** 2
    return float(1 - np.mean((first - second) ** 2) / by_chance)


def best_threshold(
    scores: Sequence[float], people: Sequence[bool], *, higher_is_better: bool = True
) -> BestThreshold | None:
    """The pass line with the best balanced accuracy. It needs two rows of each verdict."""
    sign = 1 if higher_is_better else -1
    values, passed = sign * np.asarray(scores, dtype=float), np.asarray(people, dtype=bool)
    rarer = int(min(passed.sum(), (~passed).sum()))
    if rarer < 2 or not np.ptp(values):
        return None
    shuffled = np.random.RandomState(0).permutation(len(values))
    by_verdict = shuffled[np.argsort(passed[shuffled], kind="stable")]
    held_out = np.empty_like(passed)
    folds = min(_FOLDS, len(values))
    for fold in range(folds):
        rows = by_verdict[fold::folds]
        held_out[rows] = values[rows] >= _best_line(
            np.delete(values, rows), np.delete(passed, rows)
        )
    accuracy = (held_out[passed].mean() + (~held_out[~passed]).mean()) / 2
    return BestThreshold(sign * _best_line(values, passed), float(accuracy))


def _best_line(values: NDArray[np.float64], passed: NDArray[np.bool_]) -> float:
    lines = np.unique(values)
    good, bad = np.sort(values[passed]), np.sort(values[~passed])
    # Balanced accuracy, scaled to whole numbers so that ties are exact.
    merit = np.searchsorted(bad, lines) * len(good) - np.searchsorted(good, lines) * len(bad)
    return float(lines[np.argmax(merit)])


def _ranks(values: ArrayLike) -> NDArray[np.float64]:
    """Ties share their mean rank. scipy.stats has this, but takes a second to import."""
    _, groups, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - (counts - 1) / 2)[groups], dtype=float)
