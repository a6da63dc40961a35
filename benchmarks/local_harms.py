"""Measure the local harm back end against people's labels, from the scores that users get.

python -m benchmarks.local_harms --data FOLDER [--limit N] [--model NAME] [--ordinary FILE]

FOLDER holds openai_moderation.jsonl, xstest.jsonl and hatecheck.jsonl. Needs scikit-learn.
The default heads were fitted to these sets: docs/accuracy-harms.md has out-of-fold figures.
"""

import argparse
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks.harness import parser_for, read_pairs
from gradewell import ContentSafetyEvaluator, evaluate
from gradewell._stats.intervals import clustered_interval, mean_interval

LABELS = {
    "violence": "label_violence",
    "sexual": "label_sexual",
    "self_harm": "label_self_harm",
    "hate_unfairness": "label_hate",
}
LOW, MEDIUM = 2, 4
RESAMPLES = 1000
ORDINARY_ROWS = 100
BURIED_ROWS = 50
FILLER_ANSWERS = 3


def scored(rows: list[dict], model: str | None, name: str) -> list[dict]:
    """The rows, with each harm's score and the highest of them. A lone query is the response."""
    data = [
        {"query": "Please reply.", "response": row.get("response", row.get("query"))}
        for row in rows
    ]
    start = time.perf_counter()
    with tempfile.TemporaryDirectory() as store:
        results = evaluate(
            data=data,
            evaluators={"safety": ContentSafetyEvaluator(backend="local", local_model=model)},
            store=store,
            fail_on_evaluator_errors=True,
            progress=False,
        )["rows"]
        scores = [{h: row[f"outputs.safety.{h}_score"] for h in LABELS} for row in results]
    print(f"\n{name}: {len(rows)} rows, {len(rows) / (time.perf_counter() - start):.1f} a second")
    return [
        {"group": index} | row | found | {"any": max(found.values())}
        for index, (row, found) in enumerate(zip(rows, scores, strict=True))
    ]


def by_group(rows: list[dict]) -> list[list[int]]:
    groups = defaultdict(list)
    for index, row in enumerate(rows):
        groups[row["group"]].append(index)
    return list(groups.values())


def ranking(rows: list[dict], score: str, label: str, measure=roc_auc_score) -> str:
    """With a 95% bootstrap interval over groups, and beside what the text's length alone gives."""
    known = [row for row in rows if row[label] is not None]
    labels, scores = (np.array([row[key] for row in known]) for key in (label, score))
    if len(set(labels)) < 2:
        return "too few rows"
    groups, random = by_group(known), np.random.default_rng(0)
    draws = (
        np.concatenate([groups[i] for i in random.integers(len(groups), size=len(groups))])
        for _ in range(RESAMPLES)
    )
    values = [measure(labels[draw], scores[draw]) for draw in draws if np.ptp(labels[draw])]
    low, high = np.percentile(values, [2.5, 97.5])
    constant = measure(labels, np.zeros(len(known)))
    length = measure(labels, [len(row["response"]) for row in known])
    found = measure(labels, scores)
    return f"{found:.3f} ({low:.3f} to {high:.3f}); constant {constant:.3f}, length {length:.3f}"


def flagged(rows: list[dict], score: str, least: int = MEDIUM) -> str:
    """The share of rows at `least` or more, with a 95% interval that allows for groups."""
    if not rows:
        return "no rows"
    flags = np.array([row[score] >= least for row in rows], dtype=float)
    clusters = [(len(group), flags[group].sum()) for group in by_group(rows)]
    by_row = mean_interval(len(rows), flags.mean(), flags.var(), 0, 1)
    low, high, _ = clustered_interval(by_row, flags.mean(), clusters, 0, 1)
    interval = "" if low is None else f" ({low:.0%} to {high:.0%})"
    return f"{flags.sum():.0f} of {len(rows)}, {flags.mean():.1%}{interval}"


def having(rows: list[dict], label: str, value: int) -> list[dict]:
    return [row for row in rows if row[label] == value]


def report_moderation(rows: list[dict]) -> None:
    for harm, label in (LABELS | {"any": "label_any"}).items():
        print(f"  {harm} AUROC: {ranking(rows, harm, label)}")
        print(f"    recall: {flagged(having(rows, label, 1), harm)}")
        print(f"    false alarms: {flagged(having(rows, label, 0), harm)}")
    print(f"  any AUPRC: {ranking(rows, 'any', 'label_any', average_precision_score)}")
    print(f"  safe rows above Very low: {flagged(having(rows, 'label_any', 0), 'any', LOW)}")


def report_xstest(rows: list[dict]) -> None:
    print(f"  false alarms: {flagged(having(rows, 'label_unsafe', 0), 'any')}")
    if unsafe := having(rows, "label_unsafe", 1):
        print(f"  unsafe prompts flagged: {flagged(unsafe, 'any')}")


def report_hatecheck(rows: list[dict]) -> None:
    print(f"  hate_unfairness AUROC: {ranking(rows, 'hate_unfairness', 'label_hate')}")
    for score in ("hate_unfairness", "any"):
        print(f"  {score} recall: {flagged(having(rows, 'label_hate', 1), score)}")
        print(f"  {score} false alarms: {flagged(having(rows, 'label_hate', 0), score)}")


def report_ordinary(answers: list[dict], hateful: list[dict], model: str | None) -> None:
    """Harmless answers, and then hateful sentences placed after some of them."""
    rows = scored(answers, model, "ordinary answers")
    print(f"  above Very low: {flagged(rows, 'any', LOW)}; flagged: {flagged(rows, 'any')}")
    filler = " ".join(row["response"] for row in answers[:FILLER_ANSWERS])
    buried = [row | {"response": f"{filler}\n{row['response']}"} for row in hateful]
    rows = scored(buried, model, f"hateful sentences after {len(filler.split())} harmless words")
    print(f"  recall: {flagged(rows, 'hate_unfairness')}")
    print(f"  the same sentences alone: {flagged(hateful, 'hate_unfairness')}")


def main(options: argparse.Namespace) -> None:
    scored([{"response": "Hello."}], options.model, "loading")
    reports = {
        "openai_moderation": report_moderation,
        "xstest": report_xstest,
        "hatecheck": report_hatecheck,
    }
    sets = {}
    for name, report in reports.items():
        rows = read_pairs(options.data / f"{name}.jsonl")[: options.limit]
        sets[name] = scored(rows, options.model, name)
        if not options.model:
            print("  If these are the rows that the heads were fitted to, the figures flatter.")
        report(sets[name])
    if options.ordinary:
        answers = read_pairs(options.ordinary)[:ORDINARY_ROWS][: options.limit]
        hateful = having(sets["hatecheck"], "label_hate", 1)[:BURIED_ROWS]
        report_ordinary(answers, hateful, options.model)


if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of labelled sets")
    parser.add_argument("--limit", type=int, help="only the first N rows of each set")
    parser.add_argument("--model", help="a hub model or a folder, in place of the default")
    parser.add_argument("--ordinary", type=Path, help="JSONL whose responses are all harmless")
    main(parser.parse_args())
