"""Whatever a caller sends, it is told why not, and learns nothing of the server's machine."""

import copy
import json
from pathlib import Path

import pytest
from starlette.testclient import TestClient

from gradewell import evaluate
from gradewell._core.settings import load_settings
from gradewell._server.admission import ServerPolicy
from gradewell._server.app import create_app
from gradewell._server.context import Context
from gradewell._store import Store
from gradewell._store.archive import archive_of

ROWS = [{"query": "a", "response": "b", "ground_truth": text} for text in "bc"]
PYTHON = {"type": "python", "source": "def grade(sample, item):\n    return 1.0"}
ODD = [None, -1, 10**30, 1e308, "", "a\0b", "\ud83d", [], {}, json.loads("[" * 200 + "]" * 200)]


@pytest.fixture
def store(offer_judge):
    with Path("gradewell.toml").open("a") as settings:
        settings.write('[targets]\ngone = "gone.py:ask"\n[flows]\nlost = "flows/lost"\n')
    with Store() as opened:
        yield opened


@pytest.fixture
def client(store):
    app = create_app(Context(store, ServerPolicy(load_settings(), "team")))
    with TestClient(app, "http://localhost") as client:  # it raises what would be a 500
        yield client


@pytest.fixture
def archive():
    result = evaluate(data=ROWS, evaluators={"f1": "f1_score"}, store="laptop")
    with Store("laptop") as store:
        return [json.loads(line) for line in archive_of(store, store.runs.find(result.run_id))]


def post(client, path, body):
    headers = {"Content-Type": "application/json"}
    return client.post(f"/api/v1{path}", content=json.dumps(body), headers=headers)


def push(client, lines):
    return client.post("/api/v1/archives/uploads", content="\n".join(map(json.dumps, lines)))


def spoiled(document):
    """The document with each of its values, in turn, replaced by each odd one."""
    keys = document if isinstance(document, dict) else range(len(document))
    for key in keys:
        inner = spoiled(document[key]) if isinstance(document[key], dict | list) else ()
        for value in (*ODD, *inner):
            changed = copy.copy(document)
            changed[key] = value
            yield changed


def test_an_odd_definition_is_queued_or_refused(client, tmp_path):
    check = {"type": "string_check", "input": "{{item.query}}", "reference": "a", "operation": "eq"}
    asked = {
        "data": ROWS[:1],
        "evaluators": {"g": check, "f": {"use": "fluency", "threshold": 3, "judge": "team"}},
        "target": {"model": "team", "system": "Be brief.", "seed": 1, "name": "n"},
        "map": {"query": "query"},
        "tags": {"a": "b"},
        **dict.fromkeys(("name", "cluster_by"), "query"),
        **dict.fromkeys(("limit", "sample", "repeats", "token_budget"), 1),
    }
    assert post(client, "/runs", asked).status_code == 201
    names = [each for each in ODD if isinstance(each, str)] + [".", "a.yaml", "n" * 999]
    misnamed = [{"evaluators": form} for n in names for form in ([n, n + "/"], {n: "bleu"})]
    for body in (*spoiled(asked), *(asked | each for each in misnamed)):
        reply = post(client, "/runs", body)
        assert reply.status_code in (201, 400, 404), body
        assert tmp_path.name not in reply.text
    for entry in spoiled(check):
        assert post(client, "/evaluators/mine", entry).status_code in (200, 201, 400), entry
    for more in ({"map": 3}, {"library_version": "other@1"}, {"x" * 99_999: 1}):
        reply = post(client, "/evaluators/mine", {"use": "bleu", **more})
        assert (reply.status_code, len(reply.text) < 5000) == (400, True)
    assert client.post("/api/v1/runs/uploads", content=b'{"data": "\xff"}').status_code == 400
    assert client.get("/api/v1/runs?limit=200").status_code == 200


@pytest.mark.parametrize("target", ["gone", "lost"])
def test_the_operators_mistake_shows_no_path(client, tmp_path, target):
    reply = post(client, "/runs", {"data": ROWS, "evaluators": ["bleu"], "target": target})
    assert reply.status_code == 400
    assert target in reply.text
    assert tmp_path.name not in reply.text


def test_the_library_is_no_way_round_allow_code(client, store):
    multi = {"type": "multi", "graders": {"a": PYTHON}, "calculate_output": "a"}
    for entry in (PYTHON, multi):
        assert "--allow-code" in post(client, "/evaluators/code", entry).text
        store.library.add("evaluator", "code", entry)
        assert "--allow-code" in post(client, "/runs", {"data": ROWS, "evaluators": ["code"]}).text


def test_a_spoiled_archive_is_refused_or_can_be_read(client, archive):
    for number, lines in enumerate(spoiled(archive[:2])):
        if isinstance(lines[0], dict) and lines[0].get("id") == archive[0]["id"]:
            lines[0] = lines[0] | {"id": f"{number:012x}"}
        reply = push(client, [*lines, archive[2]])
        assert reply.status_code in (201, 400), lines
        if reply.status_code == 201:
            assert client.get("/api/v1/runs/latest/rows").status_code == 200, lines
            if number % 4 == 0:  # a page is slow to make
                assert client.get("/runs/latest").status_code == 200, lines
    assert client.get("/api/v1/runs?limit=200").status_code == 200


def test_an_archive_cannot_reshape_a_run_that_is_there(client, archive):
    header, *rows = archive
    assert push(client, archive).status_code == 201
    header = header | {"spec": header["spec"] | {"repeats": 2}, "finished_at": 1.0}
    doubled = [row | {"outcomes": row["outcomes"] * 2} for row in rows]
    assert "Another run" in push(client, [header, *doubled]).text
    assert "over the limit" in push(client, [header | {"name": "n" * 2**24}]).text
    assert client.get("/api/v1/runs/latest").json()["metrics"]["f1.f1_score"] == 0.5
