"""How often the 95% intervals of the agreement figures hold the true value, by simulation.

python -m benchmarks.agreement_intervals [--trials N]
"""

import argparse
from itertools import product

import numpy as np

from gradewell._stats.agreement import Floats, Statistic, auroc, balanced_accuracy, kappa, spearman

_SAMPLES = ((15, 1), (50, 1), (200, 1), (100, 10))  # labels, and rows in a cluster
_NOISES = (0.15, 0.7, 3.0)  # of a judge that is nearly perfect, fair, and poor
_MEANS = (2.5, 3.7)  # people pass a half of the rows, or 85%


def _figures(
    random: np.random.Generator, rows: int, size: int, noise: float, mean: float
) -> dict[str, tuple[Statistic, Floats, Floats, Floats]]:
    """Grades from 1 to 5 by a judge, a noisier one and people. Clusters share half the variance."""
    quality, first, second = (
        np.repeat(random.normal(size=(3, rows // size)), size, axis=1)
        + random.normal(size=(3, rows))
    ) / 2**0.5
    truth = mean + 1.15 * quality
    grades = np.clip(np.round([truth + noise * first, truth + 1.5 * noise * second, truth]), 1, 5)
    passed = (grades >= 3).astype(float)
    return {
        "Spearman": (spearman, *grades),
        "AUROC": (auroc, grades[0], grades[1], passed[2]),
        "Kappa": (kappa, *passed),
        "Weighted kappa": (kappa, *grades),
        "Balanced accuracy": (balanced_accuracy, *passed),
    }


def _coverage(rows: int, size: int, noise: float, mean: float, trials: int) -> Floats:
    """For each figure, that of its own interval and that of the difference between the judges."""
    random = np.random.default_rng([rows, round(100 * noise), round(10 * mean)])
    truths = {
        name: (statistic(first, people) or 0, statistic(second, people) or 0)
        for name, (statistic, first, second, people) in _figures(
            random, 200_000, 1, noise, mean
        ).items()
    }
    clusters = np.arange(rows) // size if size > 1 else None
    held = np.full((trials, len(truths), 2), np.nan)
    for trial in range(trials):
        for at, (name, figure) in enumerate(_figures(random, rows, size, noise, mean).items()):
            (statistic, first, second, people), (before, after) = figure, truths[name]
            if own := statistic.interval(first, people, clusters):
                held[trial, at, 0] = own.low <= before <= own.high
            if gain := statistic.difference(first, second, people, clusters):
                held[trial, at, 1] = gain.low <= after - before <= gain.high
    return np.asarray(np.nanmean(held, axis=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", metavar="N", type=int, default=300, help="for each setting")
    trials = parser.parse_args().trials
    print("| Labels | Figures: mean | lowest | Differences: mean | lowest |\n|---|---|---|---|---|")
    for rows, size in _SAMPLES:
        found = np.array(
            [_coverage(rows, size, *each, trials) for each in product(_NOISES, _MEANS)]
        )
        cells = (f"{of(found[..., kind]):.0%}" for kind in (0, 1) for of in (np.mean, np.min))
        name = f"{rows}, in clusters of {size}" if size > 1 else rows
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
