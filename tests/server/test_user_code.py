"""On a server, each run has its code as it now is, and alone suffers what that code does."""

from pathlib import Path

import httpx2
import psutil
import pytest

APP = """
import os, re, threading, time
import wording

def ask(query):
    return wording.ANSWER

def check(response):
    return wording.SCORE

async def healthy(query):
    return "one"

async def blocks(query):
    time.sleep(600)

def exits(query):
    os._exit(0)

def lingers(query):
    threading.Thread(target=time.sleep, args=[600], daemon=False).start()
    return "one"

def spins(query):
    open("spinning", "w").write(str(os.getpid()))
    re.match("(a+)+b", "a" * 99)  # which holds the interpreter's lock
"""
ROWS = [{"query": "?", "ground_truth": "one"}] * 3


class Api:
    def __init__(self, url, eventually):
        self.client = httpx2.Client(base_url=f"{url}/api/v1", timeout=60)
        self._eventually = eventually

    def start(self, target, **more):
        asked = {"data": ROWS, "target": target, "evaluators": ["f1_score"], **more}
        return [run["id"] for run in self.client.post("/runs", json=asked).json()["data"]]

    def ended(self, run_id):
        def found():
            run = self.client.get(f"/runs/{run_id}").json()
            return run["status"] not in ("queued", "running") and run

        return self._eventually(found)


@pytest.fixture
def connect(serve, eventually, offer_judge):
    Path("app.py").write_text(APP)
    Path("wording.py").write_text("ANSWER, SCORE = 'one', 1")
    Path("check").mkdir()
    Path("check/flow.flex.yaml").write_text("entry: entry:grade")
    Path("check/entry.py").write_text(
        "import importlib\ndef grade(query): return {'n': importlib.import_module('wording').SCORE}"
    )
    names = ("ask", "healthy", "blocks", "exits", "lingers", "spins")
    with Path("gradewell.toml").open("a") as file:
        file.write('[flows]\ncheck = "check"\n[targets]\n')
        file.writelines(f'{name} = "app.py:{name}"\n' for name in names)
    apis = []

    def connect(*flags):
        apis.append(Api(serve(*flags).url, eventually))
        return apis[-1]

    yield connect
    for api in apis:
        api.client.close()


def test_each_run_uses_the_code_as_it_is_when_it_starts(connect, start):
    api, evaluators = connect("--no-worker"), ["f1_score", "check"]
    [first] = api.start("ask", evaluators=evaluators)
    Path("app.py").write_text(
        APP.replace("wording.ANSWER", "wording.ANSWER.lower()")
    )  # while queued
    start("worker")
    metrics = api.ended(first)["metrics"]
    assert (metrics["f1_score.f1_score"], metrics["check.n"]) == (1, 1)
    assert (
        api.client.post(f"/runs/{first}/retry").status_code == 200
    )  # the server sees the edit too

    api.ended(first)
    Path("wording.py").write_text("ANSWER, SCORE = 'two', 2")
    metrics = api.ended(*api.start("ask", evaluators=evaluators))["metrics"]
    assert (metrics["f1_score.f1_score"], metrics["check.n"]) == (0, 2)


def test_code_that_blocks_or_exits_harms_only_its_own_run(connect, eventually):
    api = connect()
    [blocked] = api.start("blocks", timeout=1)
    exited, lingering, healthy = api.start(["exits", "lingers", "healthy"])
    [spinning] = api.start("spins", limit=1)
    assert api.ended(blocked)["summary"]["f1_score.f1_score"]["errors"] == 3
    run = api.ended(exited)
    assert (run["status"], "ended with status 0" in run["stop_reason"]) == ("failed", True)
    for run_id in (lingering, healthy, *api.start("healthy")):
        assert api.ended(run_id)["metrics"]["f1_score.f1_score"] == 1
    pid = int(eventually(lambda: Path("spinning").exists() and Path("spinning").read_text()))
    api.client.post(f"/runs/{spinning}/cancel")
    eventually(lambda: not psutil.pid_exists(pid))


def test_a_cap_holds_for_all_the_runs_of_a_submission(connect, judge):
    api, judge.latency = connect(), 0.02
    target = {"model": "team", "temperature": [0, 0.1, 0.2, 0.3]}
    runs = [api.ended(each) for each in api.start(target, data=ROWS * 6, token_budget=3000)]
    assert [run["status"] for run in runs] == ["completed", "paused", "paused", "paused"]
    assert len(judge.requests) == 27  # of 110 tokens each


def test_a_flows_variables_reach_no_other_run(serve, eventually):
    code = "import os\ndef ask(query): return {'response': os.getenv('WORD', 'unset')}"
    for name, more in {"set": "environment_variables: {WORD: one}", "unset": ""}.items():
        Path(name).mkdir()
        Path(name, "app.py").write_text(code)
        Path(name, "flow.flex.yaml").write_text(f"entry: app:ask\n{more}")
    Path("gradewell.toml").write_text('[flows]\nset = "set"\nunset = "unset"\n')
    api = Api(serve().url, eventually)
    runs = [api.ended(*api.start(name)) for name in ("set", "unset")]
    assert [run["metrics"]["f1_score.f1_score"] for run in runs] == [1, 0]
    asked = {"data": ROWS, "evaluators": ["f1_score"]}
    target = {"flow": "unset", "environment_variables": {"WORD": "${env:HOME}"}}
    assert api.client.post("/runs", json=asked | {"target": target}).status_code == 400
