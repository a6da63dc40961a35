"""Measure a judge against people's labels on public sets, beside baselines that need no model.

python -m benchmarks.judge_accuracy --judge MODEL --data FOLDER [--sets stsb summeval] [--limit N]

Runs are kept in the store: `gradewell show` has their rows, and a rerun is answered from the cache.
"""

import argparse
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks.labelled import SETS, LabelledSet
from gradewell import GradewellError, calibrate, evaluate
from gradewell._core.scores import Metric
from gradewell._core.values import Fields
from gradewell._data.dataset import load_dataset
from gradewell._evaluators.catalog import evaluator_class
from gradewell._models.connection import resolve_connection
from gradewell._reports.wording import percent
from gradewell._stats.agreement import best_threshold, spearman

_LABEL = "label"
_INPUTS = ("query", "context", "response", "ground_truth")
_HEADINGS = (
    "Set",
    "Scored",
    "Errors",
    "Skipped",
    "Spearman",
    "Kappa",
    "Balanced accuracy",
    "At the best threshold",
    "Word overlap",
    "Length",
    "Published",
)


def read_set(
    labelled: LabelledSet, folder: Path, limit: int | None, metric: Metric
) -> list[Fields]:
    """The rows that have a label, which is stretched to the metric's scale if it has its own."""
    with load_dataset(folder / f"{labelled.file}.jsonl") as data:
        if labelled.column not in data.columns:
            sys.exit(f"{data.label} has no column {labelled.column}.")
        known = [row for row in data.rows() if row.get(labelled.column) is not None][:limit]
    rows = []
    for row in known:
        label = row[labelled.column]
        if labelled.scale:
            low, high = labelled.scale
            label = metric.low + (label - low) / (high - low) * (metric.high - metric.low)
        inputs = {key: row[key] for key in _INPUTS if key in row}
        rows.append(
            ({"query": labelled.query} if labelled.query else {}) | inputs | {_LABEL: label}
        )
    return rows


def measure(labelled: LabelledSet, judge: Any, folder: Path, limit: int | None) -> list[str]:
    evaluator = evaluator_class(labelled.evaluator)(model_config=judge)
    metric = evaluator.metrics[0]
    rows = read_set(labelled, folder, limit, metric)
    result = evaluate(
        data=rows, evaluators={labelled.evaluator: evaluator}, evaluation_name=labelled.name
    )
    key = f"{labelled.evaluator}.{metric.name}"
    counts = result.summary[key]
    figures = ["-"] * 6
    if counts.n:
        found = calibrate(result, key, labels=_LABEL, one_means=labelled.one_means).agreement
        outputs = (row[f"outputs.{key}"] for row in result["rows"])
        scored = [row for row, value in zip(rows, outputs, strict=True) if value is not None]
        figures = [
            _coefficient(found.spearman),
            _coefficient(found.kappa),
            percent(found.balanced_accuracy),
            percent(found.best_threshold.balanced_accuracy if found.best_threshold else None),
            *_baselines(labelled, scored, metric),
        ]
    tallies = map(str, (counts.n, counts.errors, counts.skipped))
    return [labelled.name, *tallies, *figures, labelled.published]


def _baselines(labelled: LabelledSet, rows: list[Fields], metric: Metric) -> list[str]:
    """Each one's Spearman and cross-validated balanced accuracy, on the rows the judge scored."""
    labels = [row[_LABEL] for row in rows]
    if labelled.one_means == "score":
        passed = [bool(metric.passes(label)) for label in labels]
    else:
        labels = passed = [bool(label) == (labelled.one_means == "pass") for label in labels]
    texts = [_words(row[labelled.judged]) for row in rows]
    references = [set(_words(row.get(labelled.reference, ""))) for row in rows]
    overlaps = [
        sum(word in known for word in words) / max(len(words), 1)
        for words, known in zip(texts, references, strict=True)
    ]
    cells = []
    for values in (overlaps, [len(words) for words in texts]):
        correlation = spearman(values, labels)
        best = best_threshold(values, passed, higher_is_better=(spearman(values, passed) or 0) >= 0)
        cells.append(f"{_coefficient(correlation)}, {percent(best and best.balanced_accuracy)}")
    return cells


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())


def _coefficient(value: float | None) -> str:
    return "-" if value is None else f"{value:z.2f}"


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    names = sorted({name for each in SETS for name in (each.file, each.evaluator, each.name)})
    parser.add_argument("--judge", metavar="MODEL", required=True)
    parser.add_argument("--judge-url", metavar="URL")
    parser.add_argument("--data", metavar="FOLDER", type=Path, required=True, help="of SET.jsonl")
    parser.add_argument("--sets", metavar="NAME", nargs="+", choices=names, help=", ".join(names))
    parser.add_argument("--limit", metavar="N", type=int, help="rows of each set")
    options = parser.parse_args(arguments)
    wanted = set(options.sets or names)
    chosen = [each for each in SETS if wanted & {each.file, each.evaluator, each.name}]
    if options.limit is not None and options.limit < 1:
        parser.error("--limit must be 1 or more")
    files = dict.fromkeys(f"{each.file}.jsonl" for each in chosen)
    if missing := [name for name in files if not (options.data / name).is_file()]:
        parser.error(f"{options.data} lacks {', '.join(missing)}. Choose the others with --sets")
    try:
        judge = resolve_connection(options.judge, base_url=options.judge_url)
        print(f"| {' | '.join(_HEADINGS)} |\n{'|---' * len(_HEADINGS)}|")
        for labelled in chosen:
            cells = measure(labelled, judge, options.data, options.limit)
            print(f"| {' | '.join(cells)} |", flush=True)
    except GradewellError as error:
        sys.exit(f"Error: {error}")
    print("\nBaselines give Spearman, then balanced accuracy at their best threshold.")
    print("Published figures come from other rows and methods, and are only a guide.")


if __name__ == "__main__":
    main()
