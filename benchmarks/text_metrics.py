"""F1, BLEU, GLEU, METEOR and ROUGE-L through evaluate(), beside the Azure SDK and an nltk loop.

    python benchmarks/text_metrics.py [--data FILE] [--azure-python PATH] [--large-rows N]

Each trial is a fresh process with an empty store. Imports are not timed; starting workers, loading
WordNet, storing the run and building the result are. The peers need their data in NLTK_DATA.
They score every row too: they take seconds to start, so a sample would understate their rates.
"""

import json
import statistics
import sys
import tempfile
from pathlib import Path

import harness

_EVALUATE = """
import json, sys, time
from {package} import (
    BleuScoreEvaluator, F1ScoreEvaluator, GleuScoreEvaluator, MeteorScoreEvaluator,
    RougeScoreEvaluator, RougeType, evaluate,
)
start = time.perf_counter()
evaluators = dict(
    f1_score=F1ScoreEvaluator(), bleu=BleuScoreEvaluator(), gleu=GleuScoreEvaluator(),
    meteor=MeteorScoreEvaluator(), rouge=RougeScoreEvaluator(RougeType.ROUGE_L),
)
rows = evaluate(data=sys.argv[1], evaluators=evaluators)["rows"]
seconds = time.perf_counter() - start
keys = [f"outputs.{{name}}.{{name}}" for name in evaluators]
scored = sum(all(0 <= row[key] <= 1 for key in keys) for row in rows)
"""

_NLTK_LOOP = """
import json, sys, time
from collections import Counter
from azure.ai.evaluation._vendor.rouge_score.rouge_scorer import RougeScorer
from nltk import word_tokenize
from nltk.translate import bleu_score, gleu_score, meteor_score
start = time.perf_counter()
rouge, smoothing = RougeScorer(["rougeL"]), bleu_score.SmoothingFunction().method4
scores = []
with open(sys.argv[1], encoding="utf-8") as file:
    for row in map(json.loads, file):
        ours, theirs = word_tokenize(row["response"]), word_tokenize(row["ground_truth"])
        shared = (Counter(ours) & Counter(theirs)).total()
        scores.append((
            shared and 2 * shared / (len(ours) + len(theirs)),
            bleu_score.sentence_bleu([theirs], ours, smoothing_function=smoothing),
            gleu_score.sentence_gleu([theirs], ours),
            meteor_score.meteor_score([theirs], ours),
            rouge.score(row["ground_truth"], row["response"]),
        ))
seconds = time.perf_counter() - start
scored = len(scores)
"""

_REPORT = """
with open(sys.argv[2], "w", encoding="utf-8") as file:
    json.dump([seconds, scored], file)
"""

_GRADEWELL = _EVALUATE.format(package="gradewell")
_PEERS = {"Azure SDK": _EVALUATE.format(package="azure.ai.evaluation"), "nltk loop": _NLTK_LOOP}


def _seconds(python: str, program: str, pairs: list[harness.Pair]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        data, report = harness.write_pairs(Path(folder, "pairs.jsonl"), pairs), Path(folder, "out")
        with harness.started(python, "-c", program + _REPORT, data, report):
            pass
        seconds, scored = json.loads(report.read_text(encoding="utf-8"))
    if scored != len(pairs):
        sys.exit(f"Only {scored:,} of {len(pairs):,} rows were scored.")
    return float(seconds)


def main() -> None:
    parser = harness.parser_for(__doc__)
    harness.add_data(parser)
    harness.add_azure(parser)
    parser.add_argument("--large-rows", type=int, default=20_000)
    parser.add_argument("--repeats", type=int, default=3, help="of gradewell; a peer runs once")
    options = parser.parse_args()
    pairs = harness.read_pairs(options.data)

    _seconds(sys.executable, _GRADEWELL, pairs)  # compiles the bytecode
    for rows in (pairs, list(harness.distinct_pairs(pairs, options.large_rows))):
        rates = [
            len(rows) / _seconds(sys.executable, _GRADEWELL, rows) for _ in range(options.repeats)
        ]
        rate = statistics.median(rates)
        print(f"{'gradewell':10} {len(rows):7,} rows: {harness.spread(rates, ',.0f')} rows/s")
        for name, program in _PEERS.items() if options.azure_python else ():
            other = len(rows) / _seconds(options.azure_python, program, rows)
            ratio = f"gradewell is {rate / other:.1f} times that"
            print(f"{name:10} {len(rows):7,} rows: {other:,.0f} rows/s; {ratio}")

    seconds = _seconds(sys.executable, _GRADEWELL, [harness.long_pair(pairs, 50_000)])
    print(f"gradewell, two texts of 50,000 words: {seconds:.2f} s")


if __name__ == "__main__":
    main()
