"""Running on a server from another store, and pushing runs to it."""

import json
import subprocess
import sys
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import gradewell as g
from gradewell._store import Store
from gradewell._store.archive import archive_of
from gradewell.testing import ScriptedJudge

ROWS = [
    {"query": f"q{n}", "response": "BAD" if n % 3 else "Yes.", "truth": "Yes."} for n in range(9)
]
TRUTH = {"f1": {"column_mapping": {"ground_truth": "${data.truth}"}}}
RUBRIC = "---\nname: Tone\n---\nRate the tone in JSON: {{ response }}"


@pytest.fixture
def server(any_store, offer_judge, serve):
    Path("team_app.py").write_text("def ask(query):\n    return 'Yes.'\n")
    with Path("gradewell.toml").open("a") as settings:
        settings.write('[targets]\nsupport = "team_app.py:ask"\n')
    return serve()


def api(server, method, path, body=None):
    data = body if isinstance(body, bytes | None) else json.dumps(body).encode()
    kind = "application/octet-stream" if isinstance(body, bytes) else "application/json"
    request = urllib.request.Request(server.url + path, data, {"Content-Type": kind}, method=method)
    try:
        with urllib.request.urlopen(request) as response:
            text = response.read().decode()
            return json.loads(text) if "json" in response.headers["content-type"] else text
    except urllib.error.HTTPError as error:
        with error:
            return error.code, json.loads(error.read())["error"]["message"]


def gradewell(*arguments):
    command = [sys.executable, "-m", "gradewell", *map(str, arguments), "--store", "laptop"]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_remote_run_equals_a_local_one_and_both_can_be_compared_there(server):
    evaluators = {"f1": g.F1ScoreEvaluator(), "fluency": g.FluencyEvaluator("team")}
    options = {"data": ROWS, "evaluators": evaluators, "evaluator_config": TRUTH, "store": "laptop"}
    remote, local = g.evaluate(**options, server=server.url), g.evaluate(**options)
    assert (remote["rows"], remote["metrics"]) == (local["rows"], local["metrics"])
    assert remote.studio_url == f"{server.url}/runs/{remote.run_id}"
    assert "<h1>" in api(server, "GET", f"/runs/{remote.run_id}")
    assert api(server, "GET", "/api/v1/runs/latest/rows?offset=7")["data"] == local["rows"][7:]

    for _ in range(2):  # a second push changes nothing
        assert g.push(local, server.url, store="laptop").endswith(local.run_id)
    assert len(api(server, "GET", "/api/v1/runs")["data"]) == 2
    path = f"/api/v1/comparisons?baseline={remote.run_id}&run={local.run_id}"
    assert api(server, "GET", path)["data"][0]["metrics"]["f1.f1_score"]["delta"] == 0

    labels = f"/api/v1/runs/{local.run_id}/labels?metric=fluency"
    assert api(server, "POST", labels, [{"position": 0, "value": 9}])[0] == 400
    given = [{"position": n, "value": 2 if n % 3 else 5} for n in range(9)]
    assert len(api(server, "POST", labels, given)["data"]) == 9
    agreement = api(server, "GET", labels.replace("labels", "calibration"))["agreement"]
    assert agreement["spearman"] == pytest.approx(1)

    with pytest.raises(g.InputError, match=r"push\(\)"):
        g.evaluate(data=ROWS, evaluators={"own": lambda query: 1}, server=server.url)
    assert api(server, "DELETE", f"/api/v1/runs/{local.run_id}")["deleted"]
    assert api(server, "GET", f"/api/v1/runs/{local.run_id}")[0] == 404
    assert "/api/v1/comparisons" in api(server, "GET", "/docs")


def test_the_command_line_uses_the_servers_names_and_its_own_rubric(server, write_rows):
    Path("tone.prompty").write_text(RUBRIC)
    flags = ("-e", "f1_score", "--map", "ground_truth=truth", "--server", server.url, "--json")
    done = gradewell("run", write_rows(ROWS), *flags, "--target", "support", "-e", "tone.prompty")
    assert json.loads(done.stdout)["metrics"]["f1_score.f1_score"] == 1
    assert json.loads(done.stdout)["metrics"]["tone.score"] == 5

    table = b"response;truth\r\nYes.;Yes.\r\nNo.;Yes.\r\n"
    assert api(server, "POST", "/api/v1/datasets/faq/uploads", table)["version"] == 1
    done = gradewell("run", "dataset:faq", *flags, "--gate", "f1_score>=0.9")
    assert (done.returncode, json.loads(done.stdout)["metrics"]["f1_score.f1_score"]) == (1, 0.5)
    assert api(server, "GET", "/api/v1/runs/latest")["versions"] == {"data": "faq@1"}

    status, message = api(server, "POST", "/api/v1/datasets/faq/uploads", b"a,b\n1,2,3\n4,5\n")
    assert (status, message[:10]) == (400, "the upload")
    asked = {"data": str(Path("data.jsonl").resolve()), "evaluators": ["fluency"]}
    assert api(server, "POST", "/api/v1/runs", asked)[0] == 404  # a path is never a file to read


def test_a_prompt_in_a_file_is_sent_as_its_text(offer_judge, serve, write_rows):
    Path("prompt.txt").write_text("Be brief.\n")
    flags = ("--model", "team", "--system-file", "prompt.txt", "--server", serve().url)
    assert gradewell("run", write_rows(ROWS[:1]), *flags).returncode == 0
    assert offer_judge.requests[0].text == "Be brief.\nq0"


def test_a_pushed_run_cannot_be_made_to_run_and_a_failed_push_loses_nothing(server, write_rows):
    Path("own.py").write_text("def size(query):\n    return len(query)\n")
    gradewell("run", write_rows(ROWS), "-e", "own.py:size")
    assert gradewell("push", "--server", server.url + "/nowhere").returncode == 2
    assert gradewell("push", "--server", server.url).returncode == 0
    assert api(server, "GET", "/api/v1/runs/latest")["metrics"] == {"size.output": 2}
    with Store() as store:
        spec = store.runs.find("latest").spec
    assert (spec.data.path, spec.evaluators[0].definition) == (None, None)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_where_inline_rows_and_sliced_gates_work_there(serve, gradewell):
    url = serve().url
    rows = [
        {"query": f"q{n}", "response": "Yes.", "ground_truth": "Yes.", "odd": n % 2}
        for n in range(6)
    ]
    options = {"data": rows, "evaluators": {"f1_score": "f1_score"}}
    baseline = g.evaluate(**options)
    gates = "f1_score>=0.9 where query=q3"
    there = g.evaluate(**options, where="odd=1", gates=gates, baseline=baseline, server=url)
    assert [row["inputs.query"] for row in there["rows"]] == ["q1", "q3", "q5"]
    assert [(each.gate, each.passed) for each in there.gates] == [
        (gates, True),
        ("no-regression", True),
    ]

    rows[1]["skip"] = True  # a column that no row which is sent has
    Path("eval.yaml").write_text(json.dumps({**options, "where": "skip!=true"}))
    done = gradewell(
        "run", "eval.yaml", "--where", "odd=1", "--server", url, "--output", "out.json"
    )
    assert done.code == 0
    written = json.loads(Path("out.json").read_text())
    assert [row["inputs.query"] for row in written["rows"]] == ["q3", "q5"]
    assert "where skip!=true and odd=1" in " ".join(done.out.split())


def test_each_kind_of_step_runs_there_as_it_does_here(judge, serve, monkeypatch):
    """With a key on the server, a literal one for the model, and one store for both sides."""
    Path("flow").mkdir()
    Path("flow/flow.flex.yaml").write_text("entry: echoing:echo\n")
    Path("flow/echoing.py").write_text("def echo(query: str):\n    return {'response': query}\n")
    Path("kind_app.py").write_text("def ask(query):\n    return 'Yes.'\n")
    Path("gradewell.toml").write_text(
        f'judge = "team"\n[connections.team]\nbase_url = "{judge.url}"\nmodel = "scripted"\n'
        'api_key = "literal-secret"\n[targets]\nsupport = "kind_app.py:ask"\n'
        '[flows]\nechoing = "flow"\n'
    )
    url = serve(GRADEWELL_API_KEY="sesame").url
    with Store() as store:
        store.library.add("evaluator", "tone", {"prompty": RUBRIC})
    with pytest.raises(g.InputError, match="GRADEWELL_API_KEY"):
        g.evaluate(data=ROWS, evaluators={"fluency": "fluency"}, server=url)
    monkeypatch.setenv("GRADEWELL_API_KEY", "sesame")

    def both(**options):
        there, here = g.evaluate(**options, server=url), g.evaluate(**options)
        pairs = zip(there, here, strict=True) if isinstance(here, list) else [(there, here)]
        for remote, local in pairs:
            assert remote["metrics"] == local["metrics"] != {}
            assert [row["inputs.query"] for row in remote["rows"]] == [
                row["inputs.query"] for row in local["rows"]
            ]
        return there

    message = {"role": "user", "content": "{{item.response}}"}
    evaluators = {
        "scored": {"type": "score_model", "model": "team", "input": [message], "range": [1, 5]},
        "tone": "tone@1",
        "violence": g.ViolenceEvaluator(model_config="team"),
        "safety": "content_safety",
        "qa": g.QAEvaluator("team"),
        "rouge": g.RougeScoreEvaluator("rouge1"),
    }
    rows = [row | {"ground_truth": "Yes.", "context": "Yes."} for row in ROWS]
    both(data=rows, evaluators=evaluators, limit=6, sample=3)
    targets = ["support", "echoing", {"model": "team"}, g.ModelTarget("team", system="Be brief.")]
    runs = both(data=rows, evaluators={"f1": "f1_score"}, target=targets, limit=2)
    both(data=f"run:{runs[0].run_id}", evaluators={"fluency": "fluency"}, limit=1)
    with Store() as store:
        assert store.runs.find(runs[0].run_id).name == "support"
        assert "literal-secret" not in repr(store.runs.recent())
        for run in runs:
            sent = b"".join(archive_of(store, store.runs.find(run.run_id)))
            assert Path.cwd().name.encode() not in sent


def test_a_client_waits_while_the_server_restarts(offer_judge, serve, eventually):
    offer_judge.latency = 0.1
    server = serve()
    options = {"evaluators": {"f": "fluency"}, "concurrency": 1, "cache": False, "store": "laptop"}
    with ThreadPoolExecutor() as threads:
        result = threads.submit(g.evaluate, data=ROWS, **options, server=server.url, progress=True)
        eventually(lambda: len(offer_judge.requests) > 2)
        server.process.terminate()
        server.process.wait(30)
        serve("--port", server.url.rpartition(":")[2])
        assert [row["outputs.f.fluency"] for row in result.result(60)["rows"]] == [5, 2, 2] * 3


def test_a_server_is_reached_by_the_same_proxy_rules_as_a_model(server, monkeypatch):
    local = g.evaluate(data=ROWS, evaluators={"own": lambda query: 1}, store="laptop")
    monkeypatch.setattr("gradewell._models.transport._is_this_machine", lambda host: False)
    with ScriptedJudge() as proxy:
        monkeypatch.setenv("ALL_PROXY", proxy.url.removesuffix("/v1"))
        with pytest.raises(g.InputError, match="answered 404"):  # the proxy did
            g.push(local, server.url, store="laptop")
        monkeypatch.setenv("NO_PROXY", "127.0.0.0/8")
        assert g.push(local, server.url, store="laptop") == f"{server.url}/runs/{local.run_id}"
