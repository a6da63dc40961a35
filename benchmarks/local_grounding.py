"""Measure the local groundedness back end against people's labels, through the public evaluator.

python -m benchmarks.local_grounding --data FOLDER [--sets begin_wow] [--limit N] [--model NAME]

On the rows that the weights were fitted to, these figures flatter. For those rows,
scripts/fit_grounding.py prints out-of-fold figures.
"""

import argparse
import time
from itertools import islice
from pathlib import Path

from gradewell import GroundednessProEvaluator, evaluate
from gradewell._data.dataset import load_dataset
from gradewell._stats.agreement import confusion

SETS = ("begin_wow", "ragtruth_qa", "ragtruth_summary")
_INPUTS = ("query", "response", "context")


def measure(evaluator: GroundednessProEvaluator, path: Path, limit: int | None) -> str:
    with load_dataset(path) as data:
        rows = list(islice(data.rows(), limit))
    start = time.perf_counter()
    result = evaluate(
        data=[{key: row[key] for key in _INPUTS} for row in rows],
        evaluators={"local": evaluator},
        evaluation_name=f"{path.stem}.local_grounding",
    )
    speed = len(rows) / (time.perf_counter() - start)
    labels = [row.get("outputs.local.groundedness_pro_label") for row in result["rows"]]
    scored = [index for index, label in enumerate(labels) if label is not None]
    counts = confusion(
        [bool(labels[index]) for index in scored],
        [bool(rows[index]["label_grounded"]) for index in scored],
    )
    accuracy = "-" if counts.balanced_accuracy is None else f"{counts.balanced_accuracy:.3f}"
    return f"| {path.stem} | {len(scored)} of {len(rows)} | {accuracy} | {speed:.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--limit", type=int, help="the first N rows of each set")
    parser.add_argument("--model", help="another NLI model, from the hub or a folder")
    options = parser.parse_args()
    evaluator = GroundednessProEvaluator(backend="local", local_model=options.model)
    evaluator(query="Is it ready?", response="It is loaded.", context="It is loaded.")  # not timed
    lines = [measure(evaluator, options.data / f"{s}.jsonl", options.limit) for s in options.sets]
    print("| Set | Scored | Balanced accuracy | Rows a second |\n|---|---|---|---|")
    print("\n".join(lines))
    print("\nIf the weights were fitted to these rows, the accuracy flatters.")


if __name__ == "__main__":
    main()
