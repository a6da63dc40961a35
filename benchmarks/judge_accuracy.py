"""Measure a judge against people's labels, beside the Azure SDK and baselines with no model.

python -m benchmarks.judge_accuracy --judge MODEL --data FOLDER [--sets stsb summeval] [--limit N]

Runs are kept in the store: `gradewell show` has their rows, and a rerun is answered from the cache.
The SDK's replies are kept in the file azure-replies.
"""

import argparse
import json
import re
import shelve
import statistics
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from benchmarks.harness import add_azure
from benchmarks.labelled import SETS, LabelledSet
from gradewell import GradewellError, Metric, calibrate, evaluate
from gradewell._core.values import Fields, digest
from gradewell._data.dataset import load_dataset
from gradewell._evaluators.catalog import evaluator_class
from gradewell._models.connection import Connection, resolve_connection
from gradewell._reports.wording import percent

_LABEL = "label"
_INPUTS = ("query", "context", "response", "ground_truth")
_FIGURES = {"AUROC": "auroc", "Balanced accuracy": "balanced_accuracy", "Spearman": "spearman"}
_HEADINGS = ("Set", "Scorer", "Rows", "Unscored", *_FIGURES, "At the best line", "Prompt tokens")
_TIMEOUT = 1800  # a small model on a laptop is slow, and the rows wait for each other

# For each line of [evaluator's name, model_config, inputs], it prints the result.
_AZURE_PROGRAM = """
import json, sys
import azure.ai.evaluation as sdk

for line in sys.stdin:
    name, config, inputs = json.loads(line)
    try:
        result = getattr(sdk, name.title() + "Evaluator")(config)(**inputs)
    except Exception as error:
        result = {"error": repr(error)}
    print("RESULT", json.dumps(result, default=str), flush=True)
"""


def read_set(labelled: LabelledSet, folder: Path, part: slice) -> list[Fields]:
    """The rows that have a label, which is stretched to the metric's scale if it has its own."""
    metric = evaluator_class(labelled.evaluator).metric
    with load_dataset(folder / f"{labelled.file}.jsonl") as data:
        if labelled.column not in data.columns:
            sys.exit(f"{data.label} has no column {labelled.column}.")
        known = [row for row in data.rows() if row.get(labelled.column) is not None][part]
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


class AzureSdk(ExitStack):
    """The SDK's evaluators on the same judge, in processes of their own Python."""

    def __init__(self, python: str, judge: Connection) -> None:
        super().__init__()
        self._python, self._lock, self._own = python, threading.Lock(), threading.local()
        self._replies = self.enter_context(shelve.open("azure-replies"))  # noqa: SIM115
        address = judge.options.base_url or ""
        self._config = {"type": "openai", "model": judge.model, "base_url": address}
        self._config["api_key"] = judge.api_key or "none"

    def score(self, name: str, inputs: Fields) -> Fields:
        key = digest([name, self._config["model"], inputs])
        with self._lock:
            result = self._replies.get(key)
        if result is None and "error" not in (result := self._ask(name, inputs)):
            with self._lock:
                self._replies[key] = result
                self._replies.sync()
        return result

    def _ask(self, name: str, inputs: Fields) -> Fields:
        if not hasattr(self._own, "process"):
            command, pipe = [self._python, "-c", _AZURE_PROGRAM], subprocess.PIPE
            started = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)
            self._own.process = self.enter_context(started)
        process = self._own.process
        print(json.dumps([name, self._config, inputs]), file=process.stdin, flush=True)
        line = next(line for line in process.stdout if line.startswith("RESULT "))
        return json.loads(line.removeprefix("RESULT "))


def scorers(
    labelled: LabelledSet, judge: Connection, sdk: AzureSdk | None, *, weighted: bool
) -> Iterator[tuple[str, Any]]:
    name, ours = labelled.evaluator, evaluator_class(labelled.evaluator)(model_config=judge)
    metric = ours.metrics[0]
    yield "gradewell", ours
    if weighted:
        yield "gradewell, weighted", evaluator_class(name)(model_config=judge, weighted=True)

    def azure(**row: Any) -> Fields:
        taken = (*ours.inputs, "query") if name == "groundedness" else ours.inputs
        result = sdk.score(name, {key: row[key] for key in taken if key in row})
        return {key: result[key] for key in (name, f"{name}_properties", "error") if key in result}

    def overlap(**row: Any) -> float:
        words, known = _words(row[labelled.judged]), set(_words(row.get(labelled.reference, "")))
        share = sum(word in known for word in words) / max(len(words), 1)
        return metric.low + share * (metric.high - metric.low)

    def shortness(**row: Any) -> float:
        return metric.low + (metric.high - metric.low) / max(len(_words(row[labelled.judged])), 1)

    others: dict[str, Callable[..., Any]] = {"Azure SDK": azure} if sdk else {}
    for title, function in (others | {"Word overlap": overlap, "Shortness": shortness}).items():
        function.metric = Metric(name, metric.low, metric.high, threshold=metric.threshold)
        yield title, function


def measure(
    labelled: LabelledSet, rows: list[Fields], title: str, scorer: Any, concurrency: int | None
) -> list[str]:
    """One scorer has a run to itself, since a server reuses the start that prompts share."""
    name = labelled.evaluator
    result = evaluate(
        data=rows,
        evaluators={name: scorer},
        evaluation_name=f"{labelled.name} [{title}]",
        concurrency=concurrency,
        timeout=_TIMEOUT,
    )
    key, figures = f"{name}.{name}", ["-"] * 4
    if scored := result.summary[key].n if key in result.summary else 0:
        found = calibrate(result, key, labels=_LABEL, one_means=labelled.one_means).agreement
        best = found.best_threshold and found.best_threshold.balanced_accuracy
        figures = [*map(found.shown, _FIGURES.values()), percent(best)]
    details = (row.get(f"outputs.{key}_properties") or {} for row in result["rows"])
    tokens = [each["prompt_tokens"] for each in details if each.get("prompt_tokens")]
    used = f"{statistics.mean(tokens):,.0f}" if tokens else "-"
    return [labelled.name, title, str(scored), str(len(rows) - scored), *figures, used]


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())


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
    parser.add_argument("--skip", metavar="N", type=int, default=0, help="first rows to leave out")
    parser.add_argument("--concurrency", metavar="N", type=int)
    parser.add_argument("--weighted", action="store_true", help="also weight scores by logprobs")
    add_azure(parser)
    options = parser.parse_args(arguments)
    wanted = set(options.sets or names)
    chosen = [each for each in SETS if wanted & {each.file, each.evaluator, each.name}]
    if options.limit is not None and options.limit < 1:
        parser.error("--limit must be 1 or more")
    files = dict.fromkeys(f"{each.file}.jsonl" for each in chosen)
    if missing := [name for name in files if not (options.data / name).is_file()]:
        parser.error(f"{options.data} lacks {', '.join(missing)}. Choose the others with --sets")
    part = slice(options.skip, options.limit and options.skip + options.limit)
    try:
        judge = resolve_connection(options.judge, base_url=options.judge_url)
        print(f"| {' | '.join(_HEADINGS)} |\n{'|---' * len(_HEADINGS)}|")
        with ExitStack() as stack:
            python = options.azure_python
            sdk = stack.enter_context(AzureSdk(python, judge)) if python else None
            for labelled in chosen:
                rows = read_set(labelled, options.data, part)
                for title, scorer in scorers(labelled, judge, sdk, weighted=options.weighted):
                    cells = measure(labelled, rows, title, scorer, options.concurrency)
                    print(f"| {' | '.join(cells)} |", flush=True)
    except GradewellError as error:
        sys.exit(f"Error: {error}")
    print("\nIntervals are 95%. The best line is cross-validated.")
    for each in (each for each in chosen if each.published):
        print(f"Published for {each.name}, on other rows: {each.published}.")


if __name__ == "__main__":
    main()
