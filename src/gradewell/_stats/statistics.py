"""Figures that are no mean of rows: a quantile, and a classifier's precision, recall and F1.

Each is a function of a few sums over the rows, so a bootstrap draws sums and never reads the rows.
"""

import heapq
import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gradewell._stats.intervals import Interval, Z, clustered_interval, mean_interval, t_quantile
from gradewell._stats.paired import POWER, Difference, Values, row_changes

Indexes = NDArray[np.intp]
Mask = NDArray[np.bool_]

NO_CLASS = -1

_DRAWS = 1000
_DRAWS_AT_ONCE = 50  # since an answer in free text may make a class of every row
_MOST_GROUPS = 1000  # more rows or clusters are pooled at random, which keeps a sum's variance
# Distances from a quantile's level, close together where its draws will fall.
_LEVELS = np.sinh(np.linspace(-9, 9, 601)) / np.sinh(9)


class Terms(NamedTuple):
    """What rows add to a statistic's sums: each weight goes from a row to a sum."""

    rows: Indexes
    sums: Indexes
    weights: Values


class Statistic(ABC):
    """One figure of some rows. A row counts once, however often it was repeated."""

    @property
    @abstractmethod
    def value(self) -> float | None:
        """None if no row says anything of it."""

    @property
    @abstractmethod
    def parts(self) -> Values:
        """Some numbers for each row, which change if what it adds to the figure does."""

    @abstractmethod
    def interval(self, clusters: Indexes | None) -> Interval:
        """The 95% interval. `clusters` names each row's cluster."""

    @abstractmethod
    def at_worst(self, lost: Mask, wants_more: bool) -> Self | None:
        """With these empty cells as bad as they could be. None if it could then be anything."""

    @abstractmethod
    def _unseen(self, clusters: Indexes | None) -> float:
        """How far it could be moved by rows of a kind that the sample happened to miss."""

    @property
    @abstractmethod
    def _terms(self) -> Terms: ...

    @abstractmethod
    def _of_sums(self, sums: Values) -> Values:
        """The figure for each line of sums."""

    def draws(self, groups: Indexes) -> Values:
        """The figure on groups of rows drawn with replacement. The draws are always the same."""
        from scipy.sparse import csr_array

        rows, sums, weights = self._terms
        count = int(groups.max()) + 1
        totals = csr_array((weights, (sums, groups[rows])), shape=(sums.max() + 1, count))
        batches = np.split(_times_drawn(count), _DRAWS // _DRAWS_AT_ONCE)
        return np.concatenate([self._of_sums(np.asarray(totals @ each.T).T) for each in batches])


@dataclass(frozen=True)
class Quantile(Statistic):
    """Of values from 0 up. Every repeat is a value, since a mean would hide the slow ones."""

    cells: Values  # a line for each row, and NaN for no value
    level: float

    @cached_property
    def _sorted(self) -> Values:
        return np.sort(self.cells[~np.isnan(self.cells)])

    @property
    def value(self) -> float | None:
        return float(np.quantile(self._sorted, self.level)) if self._sorted.size else None

    @property
    def parts(self) -> Values:
        return np.asarray(np.nan_to_num(self.cells).mean(axis=1, keepdims=True))

    def interval(self, clusters: Indexes | None) -> Interval:
        """The order statistics between which it lies, by the binomial distribution."""
        from scipy.special import betaincinv

        values, level, n = self._sorted, self.level, self._independent(clusters)
        if n < 2:
            return Interval(None, None, "none")
        # The exact bounds of a share, as levels at which the sample is then read.
        lower = float(betaincinv(n * level, n * (1 - level) + 1, 0.025))
        upper = float(betaincinv(n * level + 1, n * (1 - level), 0.975))
        low = float(np.quantile(values, min(lower, level), method="lower"))
        high = float(np.quantile(values, max(upper, level), method="higher"))
        method, reached = "order statistics", 0.025 ** (1 / n)
        if reached < level:  # it may lie beyond all that was seen: assume Pareto's heavy tail
            tail = values[(values.size - 1) // 2 :]
            weight = float(np.log(tail[1:] / tail[0]).mean()) if tail[0] else 1.0
            high *= ((1 - reached) / (1 - level)) ** weight
            method += ", assumed tail"
        low = 0.0 if reached < 1 - level else low
        return Interval(low, high, method + _if_clustered(clusters))

    def _independent(self, clusters: Indexes | None) -> float:
        """How many values these are worth, if those of a row or a cluster tend to agree."""
        return _effective(np.count_nonzero(~np.isnan(self.cells), axis=1), clusters)

    def at_worst(self, lost: Mask, wants_more: bool) -> Self | None:
        values = self._sorted
        last = math.ceil((values.size + int(lost.sum()) - 1) * self.level)
        if not values.size or (not wants_more and last >= values.size):
            return None
        return replace(self, cells=np.where(lost, 0 if wants_more else values[-1], self.cells))

    def _unseen(self, clusters: Indexes | None) -> float:
        return (self.value or 0) * _missed_share(self._independent(clusters))

    @cached_property
    def _grid(self) -> Values:
        levels = np.clip(self.level + _LEVELS, 0, 1)
        return np.unique(np.quantile(self._sorted, levels, method="higher"))

    @property
    def _terms(self) -> Terms:
        rows, repeats = np.nonzero(~np.isnan(self.cells))
        places = np.searchsorted(self._grid[:-1], self.cells[rows, repeats])
        return Terms(rows, places, np.ones(rows.size))

    def _of_sums(self, sums: Values) -> Values:
        below = sums.cumsum(axis=1)
        return np.asarray(self._grid[(below < self.level * below[:, -1:]).sum(axis=1)])


@dataclass(frozen=True)
class ClassRate(Statistic):
    """Precision, recall or F1: of one class, or the mean over all the classes that occur.

    Each is a class's hits over its chances. Recall has a chance in every true label, precision in
    every predicted one, and F1 in both. With no chance it is 0, as in scikit-learn.
    """

    truths: Indexes  # a line for each row, and NO_CLASS in a cell that was not scored
    predictions: Indexes  # NO_CLASS also for an answer that names no class
    kind: str
    only: int | None = None
    lost: Mask | None = None  # cells that count against it
    wants_more: bool = True

    @property
    def _sides(self) -> int:
        return 2 if self.kind == "f1" else 1

    @cached_property
    def _scored(self) -> Terms:
        """Three sums for each class: its hits, its chances, and how often it occurs at all."""
        found = []
        for labels, ignores in ((self.truths, "precision"), (self.predictions, "recall")):
            rows, cells = np.nonzero(labels >= 0 if self.only is None else labels == self.only)
            first = 3 * labels[rows, cells] * (self.only is None)
            weights = 1 / np.count_nonzero(self._counts(rows), axis=1)
            found.append((rows, first + 2, weights))
            if self.kind != ignores:
                is_hit = self.truths[rows, cells] == self.predictions[rows, cells]
                found += [(rows, first, weights * is_hit), (rows, first + 1, weights)]
        return Terms(*map(np.concatenate, zip(*found, strict=True)))

    def _counts(self, rows: Indexes) -> Mask:
        """The cells that share these rows' weight."""
        is_scored = self.truths[rows] != NO_CLASS
        return np.asarray(is_scored if self.lost is None else is_scored | self.lost[rows])

    @cached_property
    def _terms(self) -> Terms:
        if self.lost is None or not self._scored.rows.size:
            return self._scored
        rows = np.nonzero(self.lost)[0]
        weights = 1 / np.count_nonzero(self._counts(rows), axis=1)
        # A lost row's truth is unknown too. Of several classes, F1 loses a chance in two.
        sides = self._sides if self.only is None or not self.wants_more else 1
        rows, weights = np.repeat(rows, sides), np.repeat(weights, sides)
        first = 3 * _costliest(_totals(self._scored), weights, self.wants_more)
        hits = weights * (not self.wants_more)
        found = [self._scored, (rows, first, hits), (rows, first + 1, weights)]
        return Terms(*map(np.concatenate, zip(*found, strict=True)))

    def _of_sums(self, sums: Values) -> Values:
        hits, chances, occurs = (sums[:, start::3] for start in range(3))
        rates = np.divide(hits, chances, out=np.zeros(hits.shape), where=chances > 0)
        classes = np.count_nonzero(occurs, axis=1)
        return np.asarray(rates.sum(axis=1) / np.where(classes, classes, np.nan))

    @cached_property
    def value(self) -> float | None:
        if not self._terms.rows.size:
            return None
        return float(self._of_sums(_totals(self._terms)[None])[0])

    @cached_property
    def parts(self) -> Values:
        rows, sums, weights = self._terms
        of_rows = (np.bincount(rows, weights * (sums % 3 == at), len(self.truths)) for at in (0, 1))
        return np.column_stack(list(of_rows)).astype(float)

    def interval(self, clusters: Indexes | None) -> Interval:
        if (value := self.value) is None:
            return Interval(None, None, "none")
        if self.only is not None:
            return self._of_one_class(clusters)
        if (count := _effective((self.truths != NO_CLASS).any(axis=1), clusters)) <= 1:
            return Interval(None, None, "none")
        groups = _groups(len(self.truths), clusters)
        error, n = _error(self.draws(groups), count), self._independent(clusters)
        low, high, _ = mean_interval(n, value, error * error * n, 0, 1)
        margin = t_quantile(max(count - 1, 1)) * error
        low, high = min(low or 0, value - margin), max(high or 0, value + margin)
        return Interval(max(low, 0), min(high, 1), "bootstrap" + _if_clustered(clusters))

    def _of_one_class(self, clusters: Indexes | None) -> Interval:
        """Wilson's. F1 is 2J / (1 + J), where J is the share of hits among the class's rows."""
        hits, chances = self.parts[:, 0] / self._sides, self.parts[:, 1]
        chances = chances - hits * (self._sides - 1)
        if not (total := float(chances.sum())):
            return Interval(0.0, 1.0, "wilson")
        share = min(float(hits.sum()) / total, 1.0)
        found = mean_interval(_effective(chances, None), share, share * (1 - share), 0, 1)
        if clusters is not None:
            has = chances > 0
            codes = np.unique(clusters[has], return_inverse=True)[1]
            sums: list[Any] = [np.bincount(codes, each[has]).tolist() for each in (chances, hits)]
            if len(sums[0]) < codes.size:
                found = clustered_interval(found, share, list(zip(*sums, strict=True)), 0, 1)
        if self.kind != "f1" or found.low is None or found.high is None:
            return found
        low, high = (2 * end / (1 + end) for end in (found.low, found.high))
        return Interval(low, high, found.method)

    def _independent(self, clusters: Indexes | None) -> float:
        """How many rows it is worth. In a mean over classes, the rarest ones decide that."""
        chances = _totals(self._terms)[1::3] / self._sides
        if not (chances := chances[chances > 0]).size:
            return 1.0
        balanced = chances.size**2 / float((1 / chances).sum())
        return min(balanced, _effective(self.parts[:, 1], clusters))

    def at_worst(self, lost: Mask, wants_more: bool) -> Self | None:
        return replace(self, lost=lost, wants_more=wants_more)

    def _unseen(self, clusters: Indexes | None) -> float:
        return _missed_share(self._independent(clusters))


def statistic_difference(
    before: Statistic, after: Statistic, clusters: Indexes | None, significance: float
) -> Difference:
    """A paired bootstrap: both figures are of the same rows, and of the same draws of them."""
    from scipy.special import stdtr

    if before.value is None or after.value is None:
        return Difference(None, None, None, 1.0, "none", None)
    delta = float(row_changes(np.array([before.value]), np.array([after.value]))[0])
    method = "paired bootstrap" + _if_clustered(clusters)
    old, new = before.parts, after.parts
    matters = (old != 0).any(axis=1) | (new != 0).any(axis=1)
    if (count := _effective(matters, clusters)) < 2:
        return Difference(delta, None, None, 1.0, method, None)
    groups = _groups(len(old), clusters)
    error = _error(after.draws(groups) - before.draws(groups), count)
    changed = np.unique(groups[(row_changes(old, new) != 0).any(axis=1)]).size
    ratio = abs(delta) / error if error else math.inf if delta else 0.0
    # However alike k changes are, k tosses of a coin all agree with the chance 2 ** (1 - k).
    p_value = max(2 * float(stdtr(count - 1, -ratio)), min(2.0 ** (1 - changed), 1.0))
    margin, unseen = t_quantile(count - 1) * error, before._unseen(clusters)
    low, high = delta - margin, delta + margin
    if p_value >= 0.05:  # the allowance does not take back what the test has shown
        low, high = min(low, delta - unseen, 0.0), max(high, delta + unseen, 0.0)
    detectable = None
    if count > 1 - math.log2(significance):
        errors = t_quantile(count - 1, 1 - significance / 2) + t_quantile(count - 1, POWER)
        detectable = max(errors * error, 2 * unseen)
    return Difference(delta, low, high, p_value, method, detectable)


def _if_clustered(clusters: Indexes | None) -> str:
    return "" if clusters is None else ", clustered"


def _totals(terms: Terms) -> Values:
    return np.bincount(terms.sums, terms.weights).astype(float)


def _costliest(totals: Values, weights: Values, wants_more: bool) -> Indexes:
    """For each further miss, or else hit, the class whose rate it would move most."""
    hits, chances = totals[0::3], totals[1::3]
    stakes = (hits if wants_more else chances - hits).tolist()

    def entry(at: int, count: float) -> tuple[float, int, float]:
        return -stakes[at] / (count * (count + 1)) if count else -float(not wants_more), at, count

    heap = sorted(entry(at, chances[at]) for at in np.flatnonzero(totals[2::3]).tolist())
    chosen = []
    for weight in weights.tolist():
        _, at, count = heap[0]
        heapq.heapreplace(heap, entry(at, count + weight))
        chosen.append(at)
    return np.array(chosen, np.intp)


def _effective(weights: NDArray[Any], clusters: Indexes | None) -> float:
    """Kish's number of equal rows, or clusters, that rows of these weights are worth."""
    if clusters is not None:
        weights = np.bincount(np.unique(clusters, return_inverse=True)[1], weights)
    total = float(weights.sum())
    return total * total / float(np.square(weights, dtype=float).sum()) if total else 0.0


def _missed_share(n: float) -> float:
    """Wilson's bound on the share of a kind of row that n rows do not show."""
    return Z * Z / (n + Z * Z)


def _groups(rows: int, clusters: Indexes | None) -> Indexes:
    """For each row, the group with which it is drawn."""
    units = np.arange(rows) if clusters is None else np.unique(clusters, return_inverse=True)[1]
    return np.asarray(np.random.default_rng(0).permutation(units.max() + 1)[units] % _MOST_GROUPS)


@lru_cache(maxsize=2)
def _times_drawn(groups: int) -> Values:
    chances = np.full(groups, 1 / groups)
    return np.random.default_rng(0).multinomial(groups, chances, _DRAWS).astype(float)


def _error(draws: Values, count: float) -> float:
    """The standard error. Draws from few rows or clusters vary too little, which is made up for."""
    return float(np.nanstd(draws)) * math.sqrt(count / max(count - 1, 0.5))
