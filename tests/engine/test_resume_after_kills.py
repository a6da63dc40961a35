"""Real processes, stopped at seeded random points, against an unbroken run."""

import contextlib
import json
import os
import random
import signal
import subprocess
import sys
import time
import zlib
from pathlib import Path

import pytest

from gradewell import evaluate
from gradewell.testing import ScriptedJudge

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs signals and resource limits")

APP = """
def ask(query):
    with open("asked.txt", "a") as log:
        log.write(query + "\\n")
    return {"response": "About " + query}
"""
AT_ONCE = 4


def start(*arguments, most_bytes=None):
    limit = f"r.setrlimit(r.RLIMIT_FSIZE, ({most_bytes},) * 2);" if most_bytes else ""
    code = f"import resource as r; {limit} from gradewell._cli import main; main()"
    return subprocess.Popen(
        [sys.executable, "-B", "-c", code, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def finish(process):
    _, errors = process.communicate(timeout=120)
    assert "Traceback" not in errors, errors
    return process.returncode, errors


def await_calls(judge, count, process):
    while len(judge.requests) < count:
        assert process.poll() is None, process.communicate()
        time.sleep(0.002)


@pytest.fixture
def steady():
    with ScriptedJudge(lambda r: 1 + zlib.crc32(r.text.encode()) % 5, latency=0.005) as judge:
        yield judge


def flags(judge):
    return ["--judge", "scripted", "--judge-url", judge.url, "--concurrency", AT_ONCE]


def answers(count):
    return [
        {"query": f"q{n}", "response": f"r{n}", "context": f"c{n}", "ground_truth": f"About q{n}"}
        for n in range(count)
    ]


def conversations(count):
    roles = ["user", "assistant"] * 3
    chats = [
        [{"role": role, "content": f"{n}.{at}"} for at, role in enumerate(roles)]
        for n in range(count)
    ]
    return [{"conversation": {"messages": chat}} for chat in chats]


CASES = {
    "target and composite": (answers(40), ["--target", "app.py:ask", "-e", "qa"]),
    "conversations, uncached": (conversations(60), ["-e", "coherence", "--no-cache"]),
    "worker processes": (answers(420), ["-e", "fluency", "-e", "rouge"]),
}


@pytest.mark.parametrize("case", CASES)
def test_a_run_that_is_stopped_again_and_again_equals_an_unbroken_one(case, steady, write_rows):
    rows, options = CASES[case]
    Path("app.py").write_text(APP, encoding="utf-8")
    command = ["run", write_rows(rows), *options, *flags(steady)]
    assert finish(start(*command, "--store", "other", "-o", "whole.json"))[0] == 0
    whole = json.loads(Path("whole.json").read_text(encoding="utf-8"))
    needed = len(steady.requests)
    steady.requests.clear()
    Path("asked.txt").write_text("", encoding="utf-8")

    chance = random.Random(case)
    stops = chance.sample([signal.SIGKILL, signal.SIGINT, signal.SIGTERM], 3)
    for stop in stops:
        process = start(*command)
        await_calls(steady, len(steady.requests) + chance.randint(5, needed // 5), process)
        os.killpg(process.pid, stop)  # its workers too, as a terminal does
        code, errors = finish(process)
        if stop != signal.SIGKILL:
            assert code == 3
            assert "gradewell resume" in errors
        command = ["resume"]
    if "--no-cache" in options:
        resumed = evaluate(resume="latest")
    else:
        assert finish(start("resume", "-o", "resumed.json"))[0] == 0
        resumed = json.loads(Path("resumed.json").read_text(encoding="utf-8"))

    assert resumed["rows"] == whole["rows"]
    assert resumed["metrics"] == whole["metrics"]
    # Ctrl-C loses the calls in flight. kill -9 also loses those of the write under way.
    assert needed <= len(steady.requests) <= needed + AT_ONCE * (len(stops) + 3)
    asked = Path("asked.txt").read_text(encoding="utf-8").split()
    assert len(asked) - len(set(asked)) <= AT_ONCE * len(stops)


def test_a_full_disk_stops_the_run_and_spares_an_older_export(steady, write_rows):
    command = ["run", write_rows(answers(150)), "-e", "fluency", *flags(steady)]
    code, errors = finish(start(*command, most_bytes=400_000))
    assert code == 3
    assert "disk has room" in errors
    assert "gradewell resume" in errors
    assert 0 < len(steady.requests) < 150

    assert evaluate(resume="latest").summary["fluency.fluency"].n == 150
    assert len(steady.requests) <= 150 + 2 * AT_ONCE

    Path("out.json").write_text("older", encoding="utf-8")
    code, errors = finish(start("export", "latest", "out.json", most_bytes=40_000))
    assert code == 2
    assert "out.json cannot be written" in errors
    assert Path("out.json").read_text(encoding="utf-8") == "older"
    assert not list(Path().glob(".*.part"))


def test_processes_share_a_store_but_not_a_run(steady, write_rows):
    data = write_rows(answers(8))
    steady.latency = 60
    first = start("run", data, "-e", "fluency", "--name", "slow", *flags(steady))
    try:
        await_calls(steady, AT_ONCE, first)
        others = [start(verb, "slow") for verb in ("resume", "delete")]
        beside = start("run", data, "-e", "f1_score")
        for code, errors in map(finish, others):
            assert code == 2
            assert f"still running, in process {first.pid}" in errors
        assert finish(beside)[0] == 0
    finally:
        with contextlib.suppress(ProcessLookupError):
            first.kill()
        first.communicate()
    steady.latency = 0
    assert evaluate(resume="slow").status == "completed"
