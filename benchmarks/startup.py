"""Start Python, import and score one F1, beside the Azure SDK's import alone.

python benchmarks/startup.py [--azure-python PATH] [--repeats 5]
"""

import statistics
import sys
import time

import harness

_CASES = {
    "one F1": """
from gradewell import F1ScoreEvaluator
assert F1ScoreEvaluator()(response="red fox", ground_truth="red hen")["f1_score"] == 0.5
""",
    "one F1 as a stored run": """
from gradewell import F1ScoreEvaluator, evaluate
data = [{"response": "red fox", "ground_truth": "red hen"}]
assert evaluate(data=data, evaluators={"f1": F1ScoreEvaluator()})["metrics"]["f1.f1_score"] == 0.5
""",
}


def _times(python: str, program: str, repeats: int) -> list[float]:
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        with harness.started(python, "-c", program):
            pass
        times.append(time.perf_counter() - start)
    return times[1:]  # the first compiles the bytecode


def main() -> None:
    parser = harness.parser_for(__doc__)
    harness.add_azure(parser)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    theirs = []
    if options.azure_python:
        theirs = _times(options.azure_python, "import azure.ai.evaluation", options.repeats)
        print(f"Azure SDK, the import alone: {harness.spread(theirs, '.3f')} s")
    for name, program in _CASES.items():
        ours = _times(sys.executable, program, options.repeats)
        line = f"gradewell, {name}: {harness.spread(ours, '.3f')} s"
        if theirs:
            line += f"; {statistics.median(theirs) / statistics.median(ours):.1f} times faster"
        print(line)


if __name__ == "__main__":
    main()
