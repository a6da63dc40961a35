"""Code that changes what the process shares, on rows that run side by side."""

import asyncio
import io
import os
import sys
import threading
import time
from contextlib import redirect_stdout
from pathlib import Path

import pytest

from gradewell import GradewellWarning, evaluate, load_flow

ROWS = [{"x": f"row{n}"} for n in range(12)]
WANTED = [row["x"] for row in ROWS]
TOP = """
import asyncio, contextlib, io, os, random, sys, time
from contextlib import redirect_stdout as into
import helper
from promptflow.core import tool
"""
HELPER = """
import io, sys, time
class Capture:
    def __enter__(self):
        self.old, sys.stdout = sys.stdout, io.StringIO()
        return sys.stdout
    def __exit__(self, *_):
        sys.stdout = self.old
"""
PRINT = """as out:
        time.sleep(0.005); print(x, end='', file={}); time.sleep(0.005)
    return out.getvalue()"""
BODIES = {
    "stdout": "with contextlib.redirect_stdout(io.StringIO()) " + PRINT.format("None"),
    "stderr": "with contextlib.redirect_stderr(io.StringIO()) " + PRINT.format("sys.stderr"),
    "alias": "with into(io.StringIO()) " + PRINT.format("None"),
    "helper": "with helper.Capture() " + PRINT.format("None"),
    "folder": "os.mkdir(x)\n    with contextlib.chdir(x): "
    "time.sleep(0.01); return os.path.basename(os.getcwd())",
    "variable": "os.environ['ROW'] = x; time.sleep(0.01); return os.environ.pop('ROW')",
    "seed": "random.seed(x); time.sleep(0.01); "
    "return x * (random.random() == random.Random(x).random())",
}


@pytest.fixture
def flow_of(write_flow):
    def write(body):
        def node(name):
            source = {"type": "code", "path": f"{name}.py"}
            return {
                "name": name,
                "type": "python",
                "source": source,
                "inputs": {"x": "${inputs.x}"},
            }

        definition = {
            "inputs": {"x": {"type": "string"}},
            "outputs": {"response": {"reference": "${own.output}"}},
            "nodes": [node("noisy"), node("own")],
        }
        bodies = {"own.py": body, "noisy.py": "time.sleep(0.005); print('noise')"}
        files = {name: f"{TOP}\n@tool\ndef run(x):\n    {each}\n" for name, each in bodies.items()}
        return write_flow(definition, files | {"helper.py": HELPER})

    return write


def responses(target, **options):
    rows = evaluate(data=ROWS, target=target, **options)["rows"]
    return [row.get("outputs.response", row.get("outputs.output")) for row in rows]


@pytest.mark.parametrize("kind", BODIES)
def test_each_row_gets_its_own(flow_of, kind):
    before = sys.stdout, sys.stderr, Path.cwd()
    target = flow_of(BODIES[kind])
    assert responses(target, evaluators={"e": lambda response: print("noise") or 1}) == WANTED
    assert (sys.stdout, sys.stderr, Path.cwd()) == before


def test_so_does_a_flow_that_a_function_calls(flow_of):
    flow = load_flow(flow_of(BODIES["stdout"]))
    assert responses(lambda x: flow(x=x), timeout=20) == WANTED


def test_so_do_an_async_target_and_an_evaluator():
    async def target(x):
        with redirect_stdout(io.StringIO()) as out:
            await asyncio.sleep(0.005)
            print(x, end="")
        return out.getvalue()

    class Echo:
        def __call__(self, x, response):
            with redirect_stdout(io.StringIO()) as out:
                time.sleep(0.005)
                print(response, end="")
            return {"same": float(out.getvalue() == x)}

    assert evaluate(data=ROWS, target=target, evaluators={"e": Echo()})["metrics"]["e.same"] == 1


def test_other_code_still_runs_side_by_side(monkeypatch):
    monkeypatch.setenv("ROW", "")
    together = threading.Barrier(4, timeout=20)

    def target(x):
        os.environ["ROW"] = "the same for all"
        print(x, file=sys.stdout)
        return {"response": x, "place": together.wait()}

    assert responses(target) == WANTED


def test_a_capture_that_the_source_does_not_show_is_warned_of(flow_of):
    before = sys.stdout
    unseen = "with getattr(contextlib, 'redirect_' + 'stdout')(io.StringIO()) " + PRINT.format(
        "None"
    )
    with pytest.warns(GradewellWarning, match="captures what is printed .* Set concurrency to 1"):
        responses(flow_of(unseen.replace("0.005", "0.05")))
    assert sys.stdout is before


@pytest.mark.short_deadline
def test_a_capture_that_hangs_holds_up_no_other_row():
    before, released = sys.stdout, threading.Event()

    def target(x):
        old, sys.stdout = sys.stdout, (out := io.StringIO())
        if x == "row1":
            return released.wait()
        print(x, end="")
        sys.stdout = old
        return out.getvalue()

    assert responses(target, timeout=2) == ["row0", None, *WANTED[2:]]
    assert sys.stdout is before
    released.set()


def test_a_change_of_folder_that_the_source_does_not_show_is_warned_of(tmp_path_factory):
    folder, together = tmp_path_factory.mktemp("other"), threading.Barrier(2, timeout=20)

    def target(x):
        vars(os)["ch" + "dir"](folder)
        together.wait()
        time.sleep(0.02)  # longer than the pause between two looks
        return x

    with pytest.warns(GradewellWarning, match="changes the working folder"):
        evaluate(data=[{"x": "a"}, {"x": "b"}], target=target)
