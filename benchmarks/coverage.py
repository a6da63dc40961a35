"""Seeded simulations of the intervals and the paired tests, where the truth is known.

python benchmarks/coverage.py [--trials N]
"""

import argparse
from collections.abc import Iterable, Iterator, Sequence
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from gradewell._stats.estimate import Estimate, Tally
from gradewell._stats.intervals import mean_interval
from gradewell._stats.paired import Difference, Scale, Values, holm, paired_difference

Random = np.random.Generator

SIZES = (20, 50, 500)
_HIGH = {  # the chances of the scores 1 to 5
    "mild": (0.05, 0.10, 0.20, 0.35, 0.30),
    "strong": (0.02, 0.03, 0.10, 0.25, 0.60),
    "extreme": (0.01, 0.01, 0.01, 0.04, 0.93),
    "never low": (0.00, 0.00, 0.02, 0.08, 0.90),
    "rare disaster": (0.05, 0.00, 0.00, 0.10, 0.85),
    "split": (0.20, 0.05, 0.05, 0.10, 0.60),
}
SCORES = _HIGH | {f"{name}, mirrored": chances[::-1] for name, chances in _HIGH.items()}
CLUSTERS = {
    "5 of 10 rows": [10] * 5,
    "10 of 1 to 40 rows": [1, 2, 2, 3, 5, 7, 10, 10, 20, 40],
    "1 of 50 rows, 25 of 2": [50] + [2] * 25,
    "50 of 10 rows": [10] * 50,
}
CHANGES: dict[str, tuple[Scale, dict[int, float]]] = {  # the chance of each change of a row
    "scores, noisy": ((1, 5), {-2: 0.05, -1: 0.15, 1: 0.25, 2: 0.10}),
    "scores, 5% fall by 1": ((1, 5), {-1: 0.05}),
    "scores, 25% fall by 1": ((1, 5), {-1: 0.25}),
    "scores, 3% fall by 4": ((1, 5), {-4: 0.03}),
    "scores, noisy and 3% fall by 4": ((1, 5), {-4: 0.03, -1: 0.10, 1: 0.10}),
    "scores, 95% rise by 1": ((1, 5), {1: 0.95}),
    "rates, noisy": ((0, 1), {-1: 0.10, 1: 0.20}),
    "rates, 3% fall": ((0, 1), {-1: 0.03}),
}


def estimate_of(values: Values, scale: Scale, clusters: Iterable[int] | None = None) -> Estimate:
    tally = Tally()
    for value, cluster in zip(values.tolist(), clusters or [None] * len(values), strict=True):
        tally.add(value, cluster)
    return tally.estimate(*scale, errors=0, skipped=0)


def covered(found: Sequence[Estimate] | Sequence[Difference], truth: float) -> float:
    return float(np.mean([each.low <= truth <= each.high for each in found]))


def of_scores(chances: Sequence[float], n: int, trials: int) -> tuple[float, float, float, float]:
    """The coverage and the mean width of our interval, then those of the t interval."""
    scores = np.arange(1, 6)
    counts = np.random.default_rng(n).multinomial(n, chances, trials)
    truth, means = scores @ chances, counts @ scores / n
    variances = (counts * (scores - means[:, None]) ** 2).sum(axis=1) / n
    seen = (tuple(scores[row > 0][[0, -1]].tolist()) for row in counts)
    samples = zip(means.tolist(), variances.tolist(), seen, strict=True)
    ours = [mean_interval(n, mean, variance, 1, 5, ends) for mean, variance, ends in samples]
    margins = stats.t.ppf(0.975, n - 1) * np.sqrt(variances / (n - 1))
    width = np.mean([each.high - each.low for each in ours])
    return covered(ours, truth), width, np.mean(abs(means - truth) <= margins), 2 * margins.mean()


def of_rates(n: int, rates: Values) -> Values:
    """The exact coverage at each true rate: a sum over every possible count, not a simulation."""
    counts = np.arange(n + 1)
    low, high = np.array([mean_interval(n, p, p * (1 - p), 0, 1)[:2] for p in counts / n]).T
    rates = rates[:, None]
    return (stats.binom.pmf(counts, n, rates) * ((low <= rates) & (rates <= high))).sum(axis=1)


def _alike(random: Random, clusters: NDArray[np.int64], correlation: float) -> Values:
    """Standard normal values that are correlated within a cluster."""
    shared = random.normal(size=clusters.max() + 1)[clusters]
    return correlation**0.5 * shared + (1 - correlation) ** 0.5 * random.normal(size=len(clusters))


def of_clusters(sizes: Sequence[int], correlation: float, trials: int) -> list[float]:
    """Coverage of a 90% rate without and with clusters, of an unbounded mean, of no difference."""
    random = np.random.default_rng(len(sizes))
    clusters = np.repeat(np.arange(len(sizes)), sizes)
    ignored, rates, means, differences = [], [], [], []
    line = stats.norm.ppf(0.9)
    for _ in range(trials):
        first, second = (_alike(random, clusters, correlation) for _ in range(2))
        before, after = (first < line) * 1.0, (second < line) * 1.0
        ignored.append(estimate_of(before, (0, 1)))
        rates.append(estimate_of(before, (0, 1), clusters.tolist()))
        means.append(estimate_of(first, (None, None), clusters.tolist()))
        differences.append(
            paired_difference(before, after, scale=(0, 1), clusters=clusters, significance=0.05)
        )
    return [covered(ignored, 0.9), covered(rates, 0.9), covered(means, 0), covered(differences, 0)]


def _compared(scale: Scale, chances: dict[int, float], n: int, trials: int) -> Iterator[Difference]:
    random = np.random.default_rng(n)
    shares = [*chances.values(), 1 - sum(chances.values())]
    for changes in random.choice([*chances, 0.0], (trials, n), p=shares):
        before = np.where(changes < 0, scale[1], scale[0])
        yield _difference(before, before + changes, scale)


def _difference(before: Values, after: Values, scale: Scale) -> Difference:
    return paired_difference(before, after, scale=scale, clusters=None, significance=0.05)


def of_differences(scale: Scale, chances: dict[int, float], n: int, trials: int) -> float:
    truth = sum(change * chance for change, chance in chances.items())
    return covered(list(_compared(scale, chances, n, trials)), truth)


def false_verdicts(n: int, trials: int) -> float:
    """How often any of six independent measures gets a verdict between two runs of one system."""
    random = np.random.default_rng(n)
    wrong = 0
    for _ in range(trials):
        runs = [
            *((random.choice(5, (2, n), p=SCORES[k]) + 1.0, (1, 5)) for k in ("mild", "strong")),
            (random.choice(5, (2, n), p=SCORES["extreme"]) + 1.0, (1, 5)),
            ((random.random((2, n)) < 0.8) * 1.0, (0, 1)),
            (random.beta(2, 5, (2, n)), (0, 1)),
            (random.lognormal(size=(2, n)), (None, None)),
        ]
        wrong += min(holm([_difference(*pair, scale).p_value for pair, scale in runs])) < 0.05
    return wrong / trials


def power(scale: Scale, churn: float, n: int, trials: int) -> tuple[float, float]:
    """The median `detectable` when this share of rows moves one step up or down by chance, and
    how often a true change of that size is then found."""
    noise = _compared(scale, {-1: churn / 2, 1: churn / 2}, n, 51)
    size = float(np.median([each.detectable for each in noise]))
    churn = max(churn, size)
    found = _compared(scale, {-1: (churn - size) / 2, 1: (churn + size) / 2}, n, trials)
    return size, float(np.mean([each.p_value < 0.05 for each in found]))


def _table(title: str, headings: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n{title}\n")
    for row in (headings, ["---"] * len(headings)):
        print("|", " | ".join(map(str, row)), "|")
    for row in rows:
        print("|", " | ".join(f"{c:.1%}" if isinstance(c, float) else str(c) for c in row), "|")


def _score_rows(trials: int) -> Iterator[Sequence[object]]:
    for n in SIZES:
        ours, width, t, t_width = np.array([of_scores(c, n, trials) for c in SCORES.values()]).T
        yield n, ours.min(), t.min(), f"{width.max():.2f}", f"{(width / t_width).max():.2f}"


def _rate_rows() -> Iterator[Sequence[object]]:
    rates = np.arange(1, 100) / 100
    for n in SIZES:
        found = of_rates(n, rates)
        dips = [f"{p:.0%} ({c:.1%})" for p, c in zip(rates[:50], found, strict=False) if c < 0.93]
        yield n, found.mean(), found.min(), ", ".join(dips) or "none"


def _power_rows(trials: int) -> Iterator[Sequence[object]]:
    for scale, churn in product([(0, 1), (1, 5)], (0.0, 0.2, 0.5)):
        found = (power(scale, churn, n, trials) for n in SIZES)
        yield "{} to {}".format(*scale), f"{churn:.0%}", *(f"{d:.3f}: {p:.0%}" for d, p in found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000, help="samples for each figure")
    trials = parser.parse_args().trials
    sizes = [f"{n} rows" for n in SIZES]
    _table(
        "Means of 1-to-5 scores: the worst of twelve shapes",
        ("Rows", "Coverage", "Coverage of t", "Mean width", "Width over t's"),
        _score_rows(10 * trials),
    )
    _table(
        "Rates: exact coverage at true rates of 1% to 99% (those over 50% mirror the others)",
        ("Rows", "Mean", "Least", "Rates with under 93%"),
        _rate_rows(),
    )
    _table(
        "Clusters: coverage",
        ("Clusters", "Correlation", "Rate, unclustered", "Rate", "Unbounded mean", "Difference"),
        (
            (name, str(correlation), *of_clusters(CLUSTERS[name], correlation, trials))
            for name, correlation in product(CLUSTERS, (0.3, 0.9))
        ),
    )
    _table(
        "Differences: coverage",
        ("True change", *sizes),
        ((k, *(of_differences(*CHANGES[k], n, trials) for n in SIZES)) for k in CHANGES),
    )
    _table("A system against itself", sizes, [[false_verdicts(n, 5 * trials) for n in SIZES]])
    _table("Detectable change: power", ("Scale", "Rows that move", *sizes), _power_rows(trials))


if __name__ == "__main__":
    main()
