"""A classifier's figures against scikit-learn's, and the coverage of figures that are no means.

    python benchmarks/classification.py [--pin]

Needs the `fitting` and `test` extras. `--pin` writes the values that the tests hold to.
"""

import json
import os
import runpy
import sys
import tempfile
from pathlib import Path

import numpy as np
from sklearn.metrics import accuracy_score, precision_recall_fscore_support

from gradewell._stats.statistics import ClassRate, Quantile, Statistic, statistic_difference

TESTS = Path(__file__).parents[1] / "tests" / "reports"
KINDS = ("precision", "recall", "f1")
SEEDS, PINNED, SAMPLES = 30, 3, 1000


def reference(pairs: list[tuple[str, str]], labels: list[str] | None) -> dict[str, float]:
    truths, answers = zip(*pairs, strict=True)
    classes = sorted(set(truths))
    macro, each = (
        precision_recall_fscore_support(truths, answers, labels=these, average=how, zero_division=0)
        for these, how in ((labels, "macro"), (classes, None))
    )
    figures = {"accuracy": accuracy_score(truths, answers), **dict(zip(KINDS, macro, strict=False))}
    for kind, values in zip(KINDS, each, strict=False):
        figures |= {f"{name}.{kind}": value for name, value in zip(classes, values, strict=True)}
    return {f"classification.{key}": float(value) for key, value in figures.items()}


def against_scikit_learn() -> None:
    tests, cases, furthest = runpy.run_path(str(TESTS / "test_figures.py")), [], 0.0
    for seed in range(SEEDS):
        pairs = tests["drawn"](seed)
        for labels in (None, sorted({truth for truth, _ in pairs})):
            figures = reference(pairs, labels)
            ours = tests["classify"](pairs, {"labels": labels})["metrics"]
            furthest = max(furthest, *(abs(ours[key] - figures[key]) for key in figures))
            cases.append({"seed": seed, "labels": labels, "figures": figures})
    count = sum(len(case["figures"]) for case in cases)
    print(f"{count} figures of {len(cases)} runs differ by at most {furthest:.1e}")
    if "--pin" in sys.argv:
        lines = ",\n".join(map(json.dumps, cases[: 2 * PINNED]))
        (TESTS / "scikit_learn.json").write_text(f"[\n{lines}\n]\n", encoding="utf-8")


def two_alike(name: str, rows: int, rng: np.random.Generator) -> list[Statistic]:
    """Two runs of one system: log-normal latencies, or three uneven classes that are 80% right."""
    if name.startswith("p"):
        hardness = rng.normal(0, 0.5, (rows, 1))
        times = np.exp(hardness + rng.normal(0, 0.5, (2, rows, 1)))
        return [Quantile(each, int(name[1:]) / 100) for each in times]
    truths = rng.choice(3, (rows, 1), p=[0.6, 0.3, 0.1])
    shifts = rng.choice(3, (2, rows, 1), p=[0.8, 0.1, 0.1])
    only = None if name == "macro F1" else 1
    return [ClassRate(truths, (truths + each) % 3, "f1", only) for each in shifts]


def coverage() -> None:
    rng = np.random.default_rng(0)
    print("Coverage, and how often two runs of one system differed, at 20, 50 and 500 rows")
    for name in ("p50", "p95", "macro F1", "one class's F1"):
        truth, cells = two_alike(name, 500_000, rng)[0].value or 0, []
        for rows in (20, 50, 500):
            held = alarms = 0
            for _ in range(SAMPLES):
                one, other = two_alike(name, rows, rng)
                low, high, _ = one.interval(None)
                held += (low or 0) <= truth <= (high or 0)
                alarms += statistic_difference(one, other, None, 0.05).p_value < 0.05
            cells.append(f"{held / SAMPLES:.0%}, {alarms / SAMPLES:.0%}")
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["GRADEWELL_STORE"] = folder
        against_scikit_learn()
    coverage()
