"""Whether groups of rows hold more than their share of the bad ones: Fisher's one-sided test."""

from collections.abc import Sequence
from math import log

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import gammaln, ndtri, stdtrit

from gradewell._stats.statistics import Indexes, Mask

Numbers = NDArray[np.float64]


def log_tail(hits: ArrayLike, size: ArrayLike, bad: ArrayLike, total: ArrayLike) -> Numbers:
    """The log of the chance that `size` of `total` rows hold `hits` or more of the `bad` ones.

    Counts may be fractions. With no more hits than expected, the chance is given as 1.
    """
    counts = np.array(np.broadcast_arrays(hits, size, bad, total), float)
    found = np.zeros(counts.shape[1])
    above = counts[0] * counts[3] > counts[1] * counts[2] * (1 + 1e-12)
    k, n, m, whole = counts[:, above]
    first = _log_choose(m, k) + _log_choose(whole - m, n - k) - _log_choose(whole, n)
    term, tail = np.ones((2, k.size))
    while (term > 1e-12).any():  # above the mean, each term is less than the one before
        term *= (n - k).clip(0) * (m - k).clip(0) / ((k + 1) * (whole - n - m + k + 1))
        tail += term
        k = k + 1
    found[above] = np.minimum(first + np.log(tail), 0)
    return found


def _log_choose(n: Numbers, k: Numbers) -> Numbers:
    return np.asarray(gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1))


def family_size(sizes: Indexes, bad: int, total: int, significance: float) -> int:
    """What Bonferroni's correction must divide by, after Tarone.

    A group that could not be significant even if all of it were bad cannot be a false alarm.
    """
    least = np.sort(log_tail(np.minimum(sizes, bad), sizes, bad, total))
    counts = np.arange(1, sizes.size + 2)
    able = np.searchsorted(least, log(significance) - np.log(counts), side="right")
    return int(counts[able <= counts][0]) if able[0] else 0


class Enrichment:
    """Tests groups within some rows. Rows of one cluster may be alike, and then count for less."""

    def __init__(self, within: Mask, bad: Mask, clusterings: Sequence[Indexes], level: float):
        self._within, self._bad, self._level = within, bad & within, level
        self._total, self._bad_rows = int(within.sum()), int(self._bad.sum())
        self._clusterings = []
        for clusters in clusterings:
            codes = np.unique(clusters, return_inverse=True)[1]
            sizes, hits = np.bincount(codes, within), np.bincount(codes, self._bad)
            if (count := int(np.count_nonzero(sizes))) < self._total:
                inside = (hits * (sizes - hits) / sizes.clip(1)).sum() / (self._total - count)
                # With few clusters their likeness is itself uncertain, as in Student's test.
                caution = (stdtrit(max(count - 2, 1), level) / ndtri(level)) ** 2
                self._clusterings.append((codes, sizes, float(inside), float(caution)))

    def log_p_values(self, groups: Sequence[Indexes]) -> Numbers:
        """Each group is its rows' positions. A value above the level may be too low."""
        sizes = np.array([np.count_nonzero(self._within[rows]) for rows in groups])
        hits = np.array([np.count_nonzero(self._bad[rows]) for rows in groups])
        found = log_tail(hits, sizes, self._bad_rows, self._total)
        if self._clusterings and (low := np.flatnonzero(found <= log(self._level))).size:
            effects = np.array([self._design_effect(groups[at], hits[at]) for at in low.tolist()])
            counts = hits[low], sizes[low], self._bad_rows, self._total
            found[low] = log_tail(*(each / effects for each in counts))
        return found

    def _design_effect(self, rows: Indexes, hits: int) -> float:
        """How many of the rows are worth one independent row, as in Rao and Scott's correction.

        Rows of a cluster are correlated as far as they vary less than those of the group, or of
        the rest, do. With five copies of every row this gives about 5.
        """
        rows = rows[self._within[rows]]
        size, rest, others = rows.size, self._total - rows.size, self._bad_rows - hits
        variance = (hits * (1 - hits / size) + others * (1 - others / rest)) / self._total
        share, effect = size / self._total, 1.0
        for codes, sizes, inside, caution in self._clusterings:
            correlation = max(1 - inside / variance, 0) if variance else 1
            excess = np.bincount(codes[rows], minlength=sizes.size) - share * sizes
            lumping = float(np.square(excess).sum()) / (size * (1 - share))
            effect = max(effect, 1 + correlation * (lumping - 1) * caution)
        return effect
