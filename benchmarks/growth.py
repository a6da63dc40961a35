"""Each way in which work can grow, at a usual size and at ten times that. Needs a POSIX system.

    python benchmarks/growth.py [--only turns answers] [--python OTHER/bin/python]

Each command is a fresh process. Its CPU time includes its children's and Python's start, and its
memory is the peak of the largest of them. The large answers need 3 GB of temporary disk space.
"""

import contextlib
import json
import os
import random
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import mock_provider
from harness import Cost, cost_of, parser_for

_WORDS = [f"word{number}" for number in range(3000)]
_APP = """
def answer(query):
    return f"{query} " + "All work and no play makes a long answer. " * 23_810
"""

Costs = Iterator[tuple[str, Cost]]


class Place(NamedTuple):
    """An empty folder, and the Python whose gradewell is measured there."""

    folder: Path
    python: str

    def write(self, rows: Iterable[object]) -> str:
        with (self.folder / "data.jsonl").open("w", encoding="utf-8") as file:
            file.writelines(json.dumps(row) + "\n" for row in rows)
        return "data.jsonl"

    def start(self, *arguments: str) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            [self.python, "-m", "gradewell", *arguments],
            cwd=self.folder,
            env=os.environ | {"GRADEWELL_STORE": str(self.folder / "store")},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )

    def gradewell(self, *arguments: str) -> Cost:
        return cost_of(self.start(*arguments))


def _text(seed: object, words: int) -> str:
    return " ".join(random.Random(str(seed)).choices(_WORDS, k=words))


def turns(place: Place, count: int) -> Costs:
    def conversation(number: int) -> object:
        roles = enumerate(("user", "assistant") * count)
        messages = [{"role": role, "content": _text((number, at), 25)} for at, role in roles]
        return {"conversation": {"messages": messages}}

    data = place.write(map(conversation, range(12)))
    with mock_provider.running(latency=0.2) as origin:
        judge = ("--judge", "mock", "--judge-url", f"{origin}/v1")
        yield "run", place.gradewell("run", data, "-e", "coherence", *judge)


def answers(place: Place, count: int) -> Costs:
    (place.folder / "app.py").write_text(_APP, encoding="utf-8")
    data = place.write({"query": f"Why {n}?", "ground_truth": "No play."} for n in range(count))
    scoring = ("-e", "f1_score", "--name")
    yield "run", place.gradewell("run", data, "--target", "app.py:answer", *scoring, "old")
    yield "run again", place.gradewell("run", "run:old", *scoring, "new")
    yield "export", place.gradewell("export", "old", "rows.jsonl")
    yield "show", place.gradewell("show", "old")
    yield "compare", place.gradewell("compare", "old", "new")


def columns(place: Place, count: int) -> Costs:
    pair = {"response": "Yes.", "ground_truth": "Yes."}
    rows = (pair | {f"column {n}": f"{row} {n}" for n in range(count)} for row in range(50))
    place.gradewell("run", place.write(rows), "-e", "f1_score")
    yield "export as HTML", place.gradewell("export", "latest", "report.html")


def keys(place: Place, count: int) -> Costs:
    pair = {"response": "Yes.", "ground_truth": "Yes."}
    rows = (pair | {"qrels": {f"doc-{row}-{n}": 1 for n in range(5)}} for row in range(count))
    place.gradewell("run", place.write(rows), "-e", "f1_score")
    yield "export as CSV", place.gradewell("export", "latest", "rows.csv")
    print(f"  a CSV of {(place.folder / 'rows.csv').stat().st_size / 1e6:.2f} MB", flush=True)


def grader(place: Place, kilobytes: int) -> Costs:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    texts = [_text(seed, kilobytes * 200)[: kilobytes * 1000] for seed in (1, 2)]
    rule = {"input": "{{sample.output_text}}", "reference": "{{item.truth}}", "name": "fuzzy"}
    body = {
        "grader": rule | {"type": "text_similarity", "evaluation_metric": "fuzzy_match"},
        "item": {"truth": texts[0]},
        "model_sample": texts[1],
    }
    address = f"http://127.0.0.1:{port}/v1/fine_tuning/alpha/graders/run"
    request = urllib.request.Request(
        address, json.dumps(body).encode(), {"content-type": "application/json"}
    )
    server = place.start("serve", "--port", str(port))
    try:
        while server.poll() is None:
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.1)
        with urllib.request.urlopen(request) as reply:
            print(f"  a reward of {json.load(reply)['reward']:.3f}", flush=True)
    finally:
        server.send_signal(signal.SIGINT)
    yield "graders/run", cost_of(server)


_CASES: dict[Callable[[Place, int], Costs], tuple[int, str]] = {
    turns: (30, "turns in each of 12 conversations"),
    answers: (50, "answers of 1 MB"),
    columns: (500, "columns in 50 rows"),
    keys: (300, "rows with five keys of their own"),
    grader: (45, "kB in each text of a fuzzy_match"),
}


def main() -> None:
    names = [case.__name__ for case in _CASES]
    parser = parser_for(__doc__)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--python", default=sys.executable, help="one with another gradewell")
    options = parser.parse_args()
    for case, (size, what) in _CASES.items():
        if case.__name__ not in options.only:
            continue
        print(f"{size:,} and {10 * size:,} {what}", flush=True)
        found = []
        for count in (size, 10 * size):
            with tempfile.TemporaryDirectory() as folder:
                found.append(dict(case(Place(Path(folder), options.python), count)))
        for name, usual in found[0].items():
            large = found[1][name]
            print(
                f"  {name}: {usual.seconds:.1f} and {large.seconds:.1f} s of CPU "
                f"(x{large.seconds / usual.seconds:.1f}), {usual.megabytes:.0f} and "
                f"{large.megabytes:.0f} MB (x{large.megabytes / usual.megabytes:.1f})",
                flush=True,
            )


if __name__ == "__main__":
    main()
