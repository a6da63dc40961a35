"""How often the corrected interval covers the true mean, on simulated judges and labels.

python -m benchmarks.bias_correction
"""

import argparse
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from gradewell._stats.estimate import Estimate
from gradewell._stats.intervals import clustered_interval, mean_interval
from gradewell._stats.ppi import corrected_mean

Judge = Callable[[np.ndarray, "Truth", np.random.Generator], np.ndarray]


class Truth(NamedTuple):
    """What people would say."""

    values: tuple[int, ...]
    shares: tuple[float, ...]

    def draw(self, count: int, random: np.random.Generator) -> np.ndarray:
        return random.choice(self.values, count, p=self.shares)


class Result(NamedTuple):
    judge_covers: float
    labels_cover: float
    corrected_covers: float
    labels_width: float
    corrected_width: float


def _off_by_one(down: float, up: float) -> Judge:
    def judge(labels: np.ndarray, truth: Truth, random: np.random.Generator) -> np.ndarray:
        steps = random.choice([-1, 0, 1], len(labels), p=[down, 1 - down - up, up])
        return np.clip(labels + steps, truth.values[0], truth.values[-1])

    return judge


TRUTHS = {
    "1 to 5, mean 4.1": Truth((1, 2, 3, 4, 5), (0.05, 0.07, 0.13, 0.25, 0.5)),
    "1 to 5, mean 4.7": Truth((1, 2, 3, 4, 5), (0.04, 0.01, 0.02, 0.05, 0.88)),
    "rate 50%": Truth((0, 1), (0.5, 0.5)),
    "rate 80%": Truth((0, 1), (0.2, 0.8)),
    "rate 95%": Truth((0, 1), (0.05, 0.95)),
}
JUDGES: dict[str, Judge] = {
    "good": _off_by_one(0.04, 0.04),
    "lenient": _off_by_one(0, 0.5),
    "harsh": _off_by_one(0.3, 0),
    "useless": lambda labels, truth, random: random.choice(truth.values, len(labels)),
}
# Labels, rows, and rows in a cluster.
SIZES = [(50, 1000, 1), (50, 55, 1), (20, 1000, 1), (200, 5000, 1), (50, 300, 10)]


def simulate(
    truth: Truth, judge: Judge, labelled: int, rows: int, cluster_size: int, trials: int
) -> Result:
    random = np.random.default_rng(0)
    true_mean = float(np.dot(truth.values, truth.shares))
    scale = truth.values[0], truth.values[-1]
    clusters = np.arange(rows) // cluster_size
    found = []
    for _ in range(trials):
        people = truth.draw(rows, random)
        if cluster_size > 1:  # most rows take their cluster's label
            shared = truth.draw(rows, random)[clusters]
            people = np.where(random.random(rows) < 0.7, shared, people)
        scores = judge(people, truth, random)
        labels: list[float | None] = [None] * rows
        for row in random.choice(rows, labelled, replace=False):
            labels[row] = people[row]
        corrected, labels_only, _ = corrected_mean(
            scores, labels, scale, clusters.tolist() if cluster_size > 1 else None
        )
        own = mean_interval(rows, scores.mean(), scores.var(), *scale)
        if cluster_size > 1:
            sums = [(cluster_size, total) for total in np.bincount(clusters, scores)]
            own = clustered_interval(own, scores.mean(), sums, *scale)
        covered = [each.low <= true_mean <= each.high for each in (own, labels_only, corrected)]
        found.append([*covered, _width(labels_only), _width(corrected)])
    return Result(*np.mean(found, axis=0))


def _width(estimate: Estimate) -> float:
    return estimate.high - estimate.low


def _lines(trials: int) -> Iterator[str]:
    yield (
        "| Labels | Rows | Cluster | Truth | Judge | Judge's own covers | Labels only cover "
        "| Corrected covers | Labels-only width | Corrected width |"
    )
    yield "|---" * 10 + "|"
    for size in SIZES:
        for truth_name, truth in TRUTHS.items():
            for judge_name, judge in JUDGES.items():
                result = simulate(truth, judge, *size, trials)
                cells = [*size, truth_name, judge_name]
                cells += [f"{share:.1%}" for share in result[:3]]
                cells += [f"{width:.3f}" for width in result[3:]]
                yield f"| {' | '.join(map(str, cells))} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000, help="for each line of the table")
    for line in _lines(parser.parse_args().trials):
        print(line, flush=True)


if __name__ == "__main__":
    main()
