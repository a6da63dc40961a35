"""One judged evaluator at 200 ms latency with 256 in flight, beside its peers.

    python benchmarks/judged.py [--rows 4000] [--repeats 3] [--azure-python PATH]

Imports are not timed. The Azure SDK needs its NLTK data in NLTK_DATA.
"""

import argparse
import asyncio
import json
import os
import subprocess
import tempfile
import time
import urllib.request
from pathlib import Path
from typing import Any, NamedTuple

import aiohttp
import mock_provider
from harness import add_azure, parser_for, spread

from gradewell import CoherenceEvaluator, evaluate

IN_FLIGHT = 256

_AZURE_PROGRAM = """
import json, sys, time
from azure.ai.evaluation import CoherenceEvaluator, evaluate
data, config, out = sys.argv[1:]
evaluators = {"coherence": CoherenceEvaluator(json.loads(config))}
start = time.perf_counter()
rows = evaluate(data=data, evaluators=evaluators)["rows"]
seconds = time.perf_counter() - start
with open(out, "w", encoding="utf-8") as file:
    json.dump([seconds, sum(row.get("outputs.coherence.coherence") == 4 for row in rows)], file)
"""


class Trial(NamedTuple):
    seconds: float
    scored: int
    requests: int
    bodies: list[str]  # of the requests that were answered

    @property
    def rate(self) -> float:
        return self.scored / self.seconds


def run_gradewell(origin: str, rows: int, concurrency: int | None) -> Trial:
    with tempfile.TemporaryDirectory() as folder:
        data, evaluator = _write_rows(folder, rows), CoherenceEvaluator(_config(origin))
        start = time.perf_counter()
        result = evaluate(
            data=data,
            evaluators={"coherence": evaluator},
            store=Path(folder, "store.db"),
            concurrency=concurrency,
            progress=False,
        )
        seconds = time.perf_counter() - start
        scored = sum(row.get("outputs.coherence.coherence") == 4 for row in result["rows"])
    return _trial(origin, seconds, scored)


def run_bare(origin: str, bodies: list[str]) -> Trial:
    """Workers that post, obey a wait hint each for itself, and store nothing."""
    waiting = iter(bodies)

    async def work(session: aiohttp.ClientSession) -> int:
        scored = 0
        for body in waiting:
            while True:
                async with session.post(f"{origin}/v1/chat/completions", data=body) as response:
                    reply = json.loads(await response.read())
                if response.status == 200:
                    break
                headers = response.headers
                await asyncio.sleep(float(headers.get("retry-after-ms", 1000)) / 1000)
            scored += json.loads(reply["choices"][0]["message"]["content"])["score"] == 4
        return scored

    async def run() -> int:
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
            return sum(await asyncio.gather(*(work(session) for _ in range(IN_FLIGHT))))

    start = time.perf_counter()
    scored = asyncio.run(run())
    return _trial(origin, time.perf_counter() - start, scored)


def run_azure(python: str, origin: str, rows: int, workers: int) -> Trial:
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "out.json")
        arguments = [_write_rows(folder, rows), json.dumps(_config(origin)), str(out)]
        done = subprocess.run(
            [python, "-c", _AZURE_PROGRAM, *arguments],
            env=os.environ | {"PF_WORKER_COUNT": str(workers), "NO_PROXY": "127.0.0.1"},
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode:
            raise SystemExit(f"The Azure SDK failed:\n{done.stderr[-2000:]}")
        return _trial(origin, *json.loads(out.read_text(encoding="utf-8")))


def warm_up() -> None:
    """gradewell imports its heavy packages on first use."""
    with mock_provider.running(latency=0) as origin:
        run_gradewell(origin, 2, None)


def judge_parser(description: str | None, rows: int) -> argparse.ArgumentParser:
    parser = parser_for(description)
    parser.add_argument("--rows", type=int, default=rows)
    parser.add_argument("--repeats", type=int, default=3)
    add_azure(parser)
    return parser


def _config(origin: str) -> dict[str, Any]:
    return {
        "azure_endpoint": origin,
        "azure_deployment": "mock",
        "api_key": "any-key",
        "api_version": "2024-10-21",
    }


def _write_rows(folder: str, rows: int) -> str:
    path = Path(folder, "rows.jsonl")
    with path.open("w", encoding="utf-8") as file:
        for i in range(rows):
            row = {"query": f"When does order {i} arrive?", "response": f"In {i % 9 + 2} days."}
            print(json.dumps(row), file=file)
    return str(path)


def _trial(origin: str, seconds: float, scored: int) -> Trial:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"{origin}/stats") as response:
        return Trial(seconds, scored, **json.load(response))


def main() -> None:
    parser = judge_parser(__doc__, rows=4000)
    parser.add_argument("--azure-rows", type=int, default=512)
    options = parser.parse_args()
    warm_up()
    ours: list[Trial] = []
    peers: dict[str, list[Trial]] = {}
    for _ in range(options.repeats):
        with mock_provider.running() as origin:
            ours.append(run_gradewell(origin, options.rows, IN_FLIGHT))
            peers.setdefault("bare aiohttp loop", []).append(run_bare(origin, ours[-1].bodies))
            if options.azure_python:
                trial = run_azure(options.azure_python, origin, options.azure_rows, IN_FLIGHT)
                peers.setdefault("Azure SDK", []).append(trial)
    print(f"{'gradewell':18} {spread((each.rate for each in ours), ',.0f')} rows/s")
    for name, trials in peers.items():
        rates = spread((each.rate for each in trials), ",.0f")
        ratios = spread((a.rate / b.rate for a, b in zip(ours, trials, strict=True)), ".2f")
        print(f"{name:18} {rates} rows/s; gradewell is {ratios} times that")


if __name__ == "__main__":
    main()
