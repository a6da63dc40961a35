"""Nothing that a request makes the server import or score can stall or kill the server itself."""

import http.client
import json
import os
import random
import re
import select
import sys
from pathlib import Path

import httpx2
import psutil
import pytest
from fastapi.testclient import TestClient

from gradewell._api.library import add_dataset
from gradewell._core.settings import load_settings
from gradewell._engine.definition import Definition
from gradewell._server import submission, trials, uploads
from gradewell._server.admission import ServerPolicy
from gradewell._server.app import create_app
from gradewell._server.context import Context
from gradewell._store import Store

ROWS = [{"query": "?", "ground_truth": "one"}]
NOTES_ITS_PROCESS = (
    "import os\nwith open('importers', 'a') as file: print(os.getpid(), file=file)\n"
)
ASK = "def ask(query): return {'response': 'one', 'score': 1}\n"
HANGS = "import re; re.match('(a+)+b', 'a' * 99)\n"  # and holds the interpreter's lock
GRADER = "/v1/fine_tuning/alpha/graders/run"
FUZZY = {
    "type": "text_similarity",
    "evaluation_metric": "fuzzy_match",
    "input": "{{sample.output_text}}",
    "reference": "{{item.answer}}",
}


@pytest.fixture(autouse=True)
def code(isolated):
    Path("app.py").write_text(NOTES_ITS_PROCESS + ASK)
    Path("hangs.py").write_text(NOTES_ITS_PROCESS + HANGS)
    Path("check").mkdir()
    Path("check/flow.flex.yaml").write_text("entry: entry:ask")
    Path("check/entry.py").write_text(NOTES_ITS_PROCESS + ASK)
    Path("gradewell.toml").write_text(
        '[flows]\ncheck = "check"\n[targets]\napp = "app.py:ask"\nhangs = "hangs.py:ask"\n'
    )


@pytest.fixture
def context():
    with Store() as store:
        context = Context(store, ServerPolicy(load_settings()))
        yield context
        context.children.close()


@pytest.fixture
def client(context):
    return TestClient(create_app(context), "http://127.0.0.1")


def importers():
    file = Path("importers")
    return set(map(int, file.read_text().split())) if file.exists() else set()


def start_run(client, target="app", evaluator="f1_score"):
    asked = {"data": ROWS, "target": target, "evaluators": [evaluator]}
    return client.post("/api/v1/runs", json=asked)


def message(response):
    assert response.status_code == 400, response.text
    return response.json()["error"]["message"]


def grade(client, text, reference):
    return client.post(
        GRADER, json={"grader": FUZZY, "model_sample": text, "item": {"answer": reference}}
    )


def test_no_door_imports_the_operators_code_into_the_server(client, context):
    [run] = start_run(client, evaluator="check").json()["data"]
    client.post(f"/api/v1/runs/{run['id']}/cancel")
    assert client.post(f"/api/v1/runs/{run['id']}/resume").json()["status"] == "queued"
    assert client.post(f"/api/v1/runs/{run['id']}/again").json()["status"] == "queued"

    criterion = {"type": "azure_ai_evaluator", "name": "check", "evaluator_name": "check"}
    schema = {"type": "custom", "item_schema": {"type": "object"}}
    asked = {"data_source_config": schema, "testing_criteria": [criterion]}
    assert "has no pass line" in message(client.post("/v1/evals", json=asked))
    [streamed] = submission.submit(context, Definition("rows", ["check"]), iter(ROWS * 3))
    assert (streamed.spec.data.label, streamed.spec.data.rows) == ("rows", 3)

    add_dataset(context.store, "rows", ROWS, None)
    token = re.search(r'name="csrf_token" value="([^"]+)"', client.get("/new").text)[1]
    draft = {"source": "library", "dataset": "rows", "kind": "named", "named": "app"}
    form = {"csrf_token": token, "draft": json.dumps(draft | {"metrics": ["flow:check"]})}
    started = client.post("/new", data=form | {"action": "submit"}, follow_redirects=False)
    assert started.status_code == 303, started.text

    assert importers()
    assert psutil.Process().pid not in importers()


def test_code_that_exits_on_import_is_refused_until_it_is_mended(client):
    Path("app.py").write_text("import os; os._exit(7)")
    assert message(start_run(client)).startswith("Loading app ended its process, with status 7.")
    Path("app.py").write_text(ASK)
    assert start_run(client).json()["data"][0]["status"] == "queued"


def test_code_that_hangs_on_import_is_stopped_with_its_process(client, monkeypatch):
    monkeypatch.setattr(submission, "_SECONDS_TO_LOAD", 2)
    before = psutil.Process().children()
    assert message(start_run(client, "hangs")) == "Loading hangs was stopped at the limit of 2 s."
    assert set(psutil.Process().children()) <= set(before)


def test_many_requests_for_code_that_hangs_hold_up_no_other(serve, eventually):
    Path("hangs.py").write_text(NOTES_ITS_PROCESS + "import time; time.sleep(600)")
    url = serve("--no-worker").url
    body = json.dumps({"data": ROWS, "target": "hangs"})
    waiting = [http.client.HTTPConnection(url.removeprefix("http://")) for _ in range(50)]
    for each in waiting:  # more than the server has threads
        each.request("POST", "/api/v1/runs", body, {"content-type": "application/json"})
    eventually(importers)
    with httpx2.Client(base_url=url, timeout=None) as client:
        assert start_run(client).json()["data"][0]["status"] == "queued"
    assert not select.select([each.sock for each in waiting], [], [], 0)[0]  # none has its answer
    for each in waiting:
        each.close()


def test_a_grader_that_holds_the_interpreter_holds_up_no_other_request(serve, eventually):
    server = serve("--no-worker")
    text, answer = (random.Random(seed).randbytes(225_000).hex() for seed in (1, 2))
    body = json.dumps({"grader": FUZZY, "model_sample": text, "item": {"answer": answer}})
    slow = http.client.HTTPConnection(server.url.removeprefix("http://"))
    slow.request("POST", GRADER, body, {"content-type": "application/json"})
    eventually(psutil.Process(server.process.pid).children)
    with httpx2.Client(base_url=server.url, timeout=None) as client:
        assert grade(client, "abcd", "abce").json()["reward"] == 0.75
    assert not select.select([slow.sock], [], [], 0)[0]
    slow.close()


def test_a_run_that_holds_the_interpreter_holds_up_no_other_run(serve, eventually):
    with httpx2.Client(base_url=f"{serve().url}/api/v1", timeout=None) as client:

        def start(text, answer):
            rows = [{"response": text, "answer": answer}]
            asked = {"data": rows, "evaluators": {"alike": FUZZY}}
            return client.post("/runs", json=asked).json()["data"][0]["id"]

        slow = start(*(random.Random(seed).randbytes(10**6).hex() for seed in (1, 2)))
        eventually(lambda: client.get(f"/runs/{slow}").json()["status"] == "running")
        quick = start("abcd", "abce")
        metrics = eventually(lambda: client.get(f"/runs/{quick}").json().get("metrics"))
        assert metrics["alike.score"] == 0.75
        assert client.get(f"/runs/{slow}").json()["status"] == "running"


def test_a_trial_past_a_limit_is_refused(client, monkeypatch):
    assert "1,000,000 characters at most" in message(grade(client, "a" * 500_000, "b" * 500_000))
    monkeypatch.setattr(trials, "_MOST_SECONDS", 0.01)
    assert (
        message(grade(client, "a" * 450_000, "b" * 450_000))
        == "Scoring the row was stopped at the limit of 0.01 s."
    )


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_an_upload_does_not_outlive_a_killed_server(serve, eventually, tmp_path):
    folder = tmp_path / "temporary"
    folder.mkdir()
    server = serve("--no-worker", TMPDIR=str(folder))
    upload = http.client.HTTPConnection(server.url.removeprefix("http://"))
    upload.request("POST", "/api/v1/runs/uploads", b"x" * 100_000, {"content-length": "200000"})
    files = Path(f"/proc/{server.process.pid}/fd")
    eventually(lambda: any(str(folder) in os.path.realpath(each) for each in files.iterdir()))
    server.process.kill()
    server.process.wait()
    upload.close()
    assert list(folder.iterdir()) == []

    # One that was being read has a name, and the next server removes it.
    abandoned, in_use = (
        folder / f"{uploads._scratch_prefix()}{pid}-a" for pid in (server.process.pid, os.getpid())
    )
    for each in (abandoned, in_use):
        each.mkdir()
        (each / "upload").touch()
    serve("--no-worker", TMPDIR=str(folder))
    assert list(folder.iterdir()) == [in_use]
