"""The coordinator's CPU time for each row of a run on Ray: python benchmarks/ray_coordinator.py

The actors and the judge are other processes, so their time is not counted. Each kind of work is
run at two sizes, and the difference leaves the cost of starting out.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

from gradewell import CoherenceEvaluator, evaluate
from gradewell._engine.ray.cluster import joined

JUDGE = """\
import sys
from gradewell.testing import ScriptedJudge
with ScriptedJudge() as judge:
    print(judge.url, flush=True)
    sys.stdin.read()
"""
FEW = 100


def cpu_seconds(evaluators: dict[str, Any], count: int) -> float:
    rows = [
        {"query": f"Question {n}?", "response": f"It is {n}.", "ground_truth": f"It was {n}."}
        for n in range(count)
    ]
    with tempfile.TemporaryDirectory() as store:
        started = time.process_time()
        result = evaluate(data=rows, evaluators=evaluators, store=store, executor="ray")
        seconds = time.process_time() - started
        assert not any(each.errors for each in result.summary.values())
    return seconds


def judging(url: str) -> Callable[[str, str], object]:
    judge = CoherenceEvaluator({"type": "openai", "base_url": url, "model": "scripted"})
    return lambda query, response: judge(query=query, response=response)["coherence"]


def main() -> None:
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", JUDGE], **pipes) as server, joined():
        assert server.stdout is not None
        cases = {
            "a text metric": ({"f1": "f1_score"}, 10_000),
            "a function": ({"length": lambda response: len(response)}, 3_000),
            "a function that calls a judge": (
                {"j": judging(server.stdout.readline().strip())},
                600,
            ),
        }
        cpu_seconds({name: step for steps, _ in cases.values() for name, step in steps.items()}, 5)
        for name, (evaluators, count) in cases.items():
            each = (cpu_seconds(evaluators, FEW + count) - cpu_seconds(evaluators, FEW)) / count
            print(f"{name}: {each * 1000:.2f} ms a row, {1 / each:,.0f} rows a second", flush=True)


if __name__ == "__main__":
    main()
