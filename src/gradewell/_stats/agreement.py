"""How well a judge agrees with people, and they with each other. An undefined figure is None."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import permutations, product
from statistics import NormalDist

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike, NDArray

from gradewell._stats.intervals import t_quantile

Floats = NDArray[np.float64]
Weighted = Callable[[Floats, Floats, Floats], Floats]  # a value for each line of rows' weights

_FOLDS = 10
_DRAWS, _FEWEST_DRAWS = 2000, 200  # fewer on many rows, where the interval is narrow anyway
_MOST_WEIGHTS, _WEIGHTS_AT_ONCE = 5_000_000, 500_000
_UNSEEN_ROWS = 2  # on a table of two by two, this is Jeffreys' prior


class Bounds(Struct, frozen=True):
    """A 95% interval."""

    low: float
    high: float


class Confusion(Struct, frozen=True):
    """Counts of rows by the judge's verdict and that of most of the people who labelled them."""

    both_pass: int
    only_judge_passes: int
    only_people_pass: int
    both_fail: int
    tied_judge_passes: int = 0  # as many people passed these rows as failed them
    tied_judge_fails: int = 0

    @property
    def balanced_accuracy(self) -> float | None:
        """The mean of the judge's accuracy on rows that people pass, and on those they fail."""
        good = self.both_pass + self.only_people_pass
        bad = self.both_fail + self.only_judge_passes
        return (self.both_pass / good + self.both_fail / bad) / 2 if good and bad else None


class BestThreshold(Struct, frozen=True):
    threshold: float
    balanced_accuracy: float  # cross-validated: no row has a say in the line that it is tested on


def confusion(judge: Sequence[bool], people: Sequence[float]) -> Confusion:
    """`people` has, for each row, the share of them who pass it."""
    counts = Counter(zip(judge, np.sign(np.subtract(people, 0.5)).tolist(), strict=True))
    cells = (True, 1), (True, -1), (False, 1), (False, -1), (True, 0), (False, 0)
    return Confusion(*(counts[cell] for cell in cells))


class Statistic:
    """A measure of agreement between a judge's values and people's, with its 95% intervals.

    The intervals are from a seeded Bayesian bootstrap, which weighs rows, or whole clusters, at
    random. It cannot show a kind of row that no label met, so it is run again with two imagined
    rows spread over all kinds, and the interval spans both results.

    A row with several labels is given once for each, with `shares` that add up to the row's weight,
    and with `clusters` that keep them together.
    """

    def __init__(self, weighted: Weighted, *, needs_judge_to_vary: bool = False) -> None:
        self._weighted, self._needs_judge_to_vary = weighted, needs_judge_to_vary

    def __call__(
        self, judge: ArrayLike, people: ArrayLike, shares: ArrayLike | None = None
    ) -> float | None:
        first, second = np.asarray(judge, dtype=float), np.asarray(people, dtype=float)
        # With equal labels it would be 0 or 0/0, however good the judge.
        if not np.ptp(second) or (self._needs_judge_to_vary and not np.ptp(first)):
            return None
        weights = np.ones(len(first)) if shares is None else np.asarray(shares, dtype=float)
        [value] = self._weighted(first, second, weights[None] / weights.sum())
        return round(float(value), 12)  # so that a perfect result is exactly 1

    def interval(
        self,
        judge: ArrayLike,
        people: ArrayLike,
        clusters: ArrayLike | None = None,
        shares: ArrayLike | None = None,
    ) -> Bounds | None:
        """None if the statistic is undefined, or all rows are of one cluster."""
        if (value := self(judge, people, shares)) is None:
            return None
        return _bootstrap(self._weighted, (judge, people), clusters, shares, value)

    def difference(
        self,
        baseline: ArrayLike,
        judge: ArrayLike,
        people: ArrayLike,
        clusters: ArrayLike | None = None,
        shares: ArrayLike | None = None,
    ) -> Bounds | None:
        """The paired interval of a judge's statistic minus a baseline judge's, on the same rows."""
        before, after = self(baseline, people, shares), self(judge, people, shares)
        if before is None or after is None:
            return None

        def gain(first: Floats, second: Floats, labels: Floats, weights: Floats) -> Floats:
            return self._weighted(second, labels, weights) - self._weighted(first, labels, weights)

        return _bootstrap(gain, (baseline, judge, people), clusters, shares, after - before)


def _bootstrap(
    statistic: Callable[..., Floats],
    columns: Sequence[ArrayLike],
    clusters: ArrayLike | None,
    shares: ArrayLike | None,
    value: float,
) -> Bounds | None:
    rows = np.column_stack(columns).astype(float)
    parts = np.ones(len(rows)) if shares is None else np.asarray(shares, dtype=float)
    unseen = np.array(list(product(*(_low_and_high(each, parts) for each in rows.T))))
    if clusters is None:  # equal rows share one weight, which is the sum of theirs
        rows, shapes = np.unique(rows, axis=0, return_counts=True)
        unit_of, parts = np.arange(len(rows)), np.ones(len(rows))
        units, unit_size = float(shapes.sum()), 1.0
    else:
        _, unit_of = np.unique(clusters, return_inverse=True)
        sizes = np.bincount(unit_of, parts)
        if len(sizes) < 2:
            return None
        shapes, unit_size = np.ones_like(sizes), float((sizes**2).sum() / sizes.sum())
        units = max(sizes.sum() / unit_size, 2)  # Kish's effective number
    random = np.random.RandomState(0)
    plain, cautious = [], []
    for count in _batches(len(rows)):
        weights = random.standard_gamma(shapes, (count, len(shapes)))[:, unit_of] * parts
        imagined = random.standard_gamma(_UNSEEN_ROWS / len(unseen), (count, len(unseen)))
        both = np.hstack([weights, imagined * unit_size])
        plain.append(statistic(*rows.T, weights / weights.sum(1, keepdims=True)))
        cautious.append(statistic(*np.vstack([rows, unseen]).T, both / both.sum(1, keepdims=True)))
    # On few units a bootstrap is too narrow, so its tails are taken further out, as Student's are.
    tail = NormalDist().cdf(-t_quantile(units - 1) * ((units + 1) / (units - 1)) ** 0.5)
    ends = np.quantile([np.concatenate(plain), np.concatenate(cautious)], [tail, 1 - tail], axis=1)
    ends = ends.round(12)
    return Bounds(float(min(ends.min(), value)), float(max(ends.max(), value)))


def _low_and_high(values: Floats, weights: Floats) -> tuple[float, float]:
    """Typical values of each half. Of verdicts, they are 0 and 1."""
    if set(np.unique(values)) <= {0, 1}:
        return 0, 1
    is_high = values > np.average(values, weights=weights).round(12)
    if is_high.all() or not is_high.any():
        return values[0] - 1, values[0] + 1
    low, high = (np.average(values[half], weights=weights[half]) for half in (~is_high, is_high))
    return low, high


def _batches(rows: int) -> Iterator[int]:
    draws = min(max(_MOST_WEIGHTS // rows, _FEWEST_DRAWS), _DRAWS)
    size = max(_WEIGHTS_AT_ONCE // rows, 1)
    return (min(size, draws - start) for start in range(0, draws, size))


def _mean(values: Floats, weights: Floats) -> Floats:
    return np.asarray((values * weights).sum(1))


def _ranks(values: Floats, weights: Floats) -> Floats:
    """The weight below each value, and half of that which ties with it."""
    _, groups, counts = np.unique(values, return_inverse=True, return_counts=True)
    tied = np.add.reduceat(weights[:, np.argsort(values)], np.cumsum(counts) - counts, axis=1)
    return np.asarray((np.cumsum(tied, axis=1) - tied / 2)[:, groups])


def _spearman(judge: Floats, people: Floats, weights: Floats) -> Floats:
    first, second = _ranks(judge, weights) - 0.5, _ranks(people, weights) - 0.5
    spread = np.sqrt(_mean(first**2, weights) * _mean(second**2, weights))
    return np.asarray(np.clip(_mean(first * second, weights) / spread, -1, 1))


def _kappa(judge: Floats, people: Floats, weights: Floats) -> Floats:
    """Cohen's kappa with quadratic weights, which on two classes is the plain kappa.

    In this form it needs no categories, so a label may be a mean such as 3.67.
    """
    first, second = judge - people.mean(), people - people.mean()  # keeps the squares small
    chance = _mean(first**2 + second**2, weights)
    chance -= 2 * _mean(first, weights) * _mean(second, weights)
    return 1 - _mean((judge - people) ** 2, weights) / chance


def _auroc(scores: Floats, passed: Floats, weights: Floats) -> Floats:
    """The chance that a row which people pass scores above one that they fail. A tie is half."""
    good, bad = weights * passed, weights * (1 - passed)
    return np.asarray(np.clip(_mean(_ranks(scores, bad), good) / (good.sum(1) * bad.sum(1)), 0, 1))


spearman = Statistic(_spearman, needs_judge_to_vary=True)
kappa = Statistic(_kappa)
auroc = Statistic(_auroc)
balanced_accuracy = auroc  # the same figure, given the judge's verdicts in place of its scores


def krippendorff_alpha(
    rows: Sequence[Sequence[float]], clusters: Sequence[int] | None = None
) -> tuple[float | None, Bounds | None]:
    """How far the labels of each row agree, with its interval. A row with one label has no say.

    Differences are squared (the interval metric), which on verdicts is the nominal alpha. It is
    kappa over all ordered pairs of a row's labels, with a correction for their number.
    """
    pairs = [
        (first, second, clusters[at] if clusters else at, 1 / (len(labels) - 1))
        for at, labels in enumerate(rows)
        for first, second in permutations(labels, 2)
    ]
    if not pairs:
        return None, None
    firsts, seconds, units, shares = np.array(pairs, dtype=float).T
    if (value := kappa(firsts, seconds, shares)) is None:
        return None, None

    def alpha(of_pairs: float) -> float:
        return round(1 - (1 - of_pairs) * (1 - 1 / float(shares.sum())), 12)

    bounds = kappa.interval(firsts, seconds, units, shares)
    return alpha(value), bounds and Bounds(alpha(bounds.low), alpha(bounds.high))


def best_threshold(
    scores: Sequence[float],
    people: Sequence[float],
    *,
    higher_is_better: bool = True,
    present: float | None = None,
) -> BestThreshold | None:
    """The pass line with the best balanced accuracy. It needs two rows of each verdict.

    `people` has, for each row, the share of them who pass it. The `present` line wins a tie.
    """
    sign = 1 if higher_is_better else -1
    first = [] if present is None else [sign * present]
    values, passed = sign * np.asarray(scores, dtype=float), np.asarray(people, dtype=float)
    rarer = int(min((passed > 0).sum(), (passed < 1).sum()))
    if rarer < 2 or not np.ptp(values):
        return None
    shuffled = np.random.RandomState(0).permutation(len(values))
    by_verdict = shuffled[np.argsort(passed[shuffled], kind="stable")]
    held_out = np.empty_like(passed)
    folds = min(_FOLDS, len(values))
    for fold in range(folds):
        rows = by_verdict[fold::folds]
        held_out[rows] = values[rows] >= _best_line(
            np.delete(values, rows), np.delete(passed, rows), first
        )
    accuracy = (
        np.average(held_out, weights=passed) + np.average(1 - held_out, weights=1 - passed)
    ) / 2
    return BestThreshold(sign * _best_line(values, passed, first), float(accuracy))


def _best_line(values: Floats, passed: Floats, first: list[float]) -> float:
    lines, order = np.concatenate([first, np.unique(values)]), np.argsort(values)
    below = np.searchsorted(values[order], lines)
    good, bad = (np.append(0, np.cumsum(each[order])) for each in (passed, 1 - passed))
    # Balanced accuracy, scaled and rounded so that ties are exact.
    merit = (bad[below] * good[-1] - good[below] * bad[-1]).round(6)
    return float(lines[np.argmax(merit)])
