"""A marked secret is planted wherever a user can give one, and everything echoes what it is given.

Each door is then run on rows that succeed and rows that fail. No mark may be left in a store, an
export, a log or a page, nor reach a server that it was not meant for.
"""

import html
import json
import os
import re
import warnings
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import quote

import httpx2
import pytest
from openai import BadRequestError, OpenAI

import gradewell as gw
from tests.echo import echo_server

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

ROWS = [{"query": "When?", "ground_truth": "At noon."}, {"query": "FAIL", "ground_truth": "No."}]
EXPORTS = ("json", "jsonl", "csv", "html", "md", "xml")


def mark(place):
    return f"pl4nted-{place}-7Qx/+9"


def marks_in(text):
    return set(re.findall(r"pl4nted-(\w*)", text))


APP = f"""
import os

def sign_in(user, password):
    raise PermissionError(f"{{user}} may not use {{password}}")

def ask(query):
    if query == "FAIL":
        sign_in("me", "{mark("source_line")}")
    return {{"response": f"Of {{os.environ['APP_TOKEN']}} at {{os.environ['DATABASE_URL']}}"}}

def stop(query):
    from gradewell import RunStoppedError
    raise RunStoppedError(os.environ["APP_TOKEN"])

class Check:
    def __init__(self, password, database):
        self.password, self.database = password, database

    def __call__(self, response):
        return {{"score": 1, "reason": f"{{self.password}} {{self.database}} {{response}}"}}

    def __aggregate__(self, rows):
        return {{"by": self.password}}
"""
FLOW = """
from promptflow.connections import CustomConnection, OpenAIConnection

class App:
    def __init__(self, shop: CustomConnection, model: OpenAIConnection, password="none"):
        self.known = f"{shop.secrets} {model.api_key} {password}"

    def __call__(self, query):
        return {"response": int(self.known) if query == "FAIL" else self.known}
"""
OPTIONS = {"password": mark("option"), "database": f"mysql://me:{quote(mark('dsn'), '')}@db/x"}


@pytest.fixture
def world(monkeypatch, write_rows):
    """A judge, a model and an application, and the files and variables that name them."""
    variables = {
        "OPENAI_API_KEY": mark("openai"),
        "AZURE_OPENAI_API_KEY": mark("azure"),
        "GRADEWELL_API_KEY": mark("server"),
        "JUDGE": mark("judge_variable"),
        "MODEL": mark("model_variable"),
        "APP": mark("app_variable"),
        "TENANT": mark("app_tenant"),
        "SHOP": mark("shop"),
        "APP_TOKEN": mark("token"),
        "DATABASE_URL": f"mysql://me:{quote(mark('database'), '')}@db/x",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    write_rows(ROWS)
    Path("planted_app.py").write_text(APP)
    Path("flow").mkdir()
    Path("flow/flow.flex.yaml").write_text("entry: shop:App")
    Path("flow/shop.py").write_text(FLOW)
    with echo_server() as judge, echo_server() as model, echo_server() as app:
        Path("gradewell.toml").write_text(f"""
            judge = "team"
            [connections.team]
            base_url = "{judge.url}/v1?code={quote(mark("judge_query"), "")}"
            model = "m"
            api_key = "{mark("judge_toml")}"
            extra_headers.Cookie = "sid={mark("judge_cookie")}"
            [connections.model]
            base_url = "{model.url}"
            model = "m"
            api_key_env = "MODEL"
            [connections.shop]
            type = "custom"
            secrets_env.id = "SHOP"
            [targets]
            own = "planted_app.py:ask"
            web = "{app.url}/?q={{{{query}}}}&tenant=${{env:TENANT}}"
            [flows]
            ask = "ask.prompty"
        """)
        connection = {"type": "openai", "model": "m", "base_url": model.url}
        connection |= {"api_key": mark("model_prompty"), "extra_headers": {"X-Id": "${env:MODEL}"}}
        header = f"model: {json.dumps({'configuration': connection})}"
        Path("ask.prompty").write_text(f"---\n{header}\n---\nuser:\n{{{{query}}}}")
        yield SimpleNamespace(judge=judge, model=model, app=app, given=set(Path().rglob("*")))


def every_target(world):
    in_body = {name: mark(f"app_{name}") for name in ("passwd", "jwt", "cookie", "signature")}
    return [
        {"use": "planted_app.py:ask"},
        {"use": "ask.prompty"},
        {"flow": "flow", "init": {"shop": "shop", "model": "model", "password": mark("init")}},
        {
            "url": f"{world.app.url}/?sig={quote(mark('app_query'), '')}",
            "headers": {"X-Auth": mark("app_header"), "X-Tenant": "${env:TENANT}"},
            "api_key_env": "APP",
            "body": {"q": "{{query}}", "tenant": "${env:TENANT}", **in_body},
        },
        {
            "model": {"base_url": world.model.url, "model": "m", "api_key": mark("model_dict")},
            "system": f"Never say {mark('model_variable')}",
            "parameters": {"api_key": mark("model_parameter")},
        },
    ]


def assert_nothing_leaked(world, *shown):
    written = [each for each in Path().rglob("*") if each.is_file() and each not in world.given]
    texts = {str(file): file.read_bytes().decode("latin-1") for file in written}
    texts = {name: text for name, text in texts.items() if not name.endswith(".pyc")}
    texts["shown"] = "\n".join(map(str, shown))
    assert {name: marks_in(text) for name, text in texts.items() if marks_in(text)} == {}
    assert "[hidden]" in texts["shown"]
    for name in ("judge", "model", "app"):
        received = marks_in("".join(getattr(world, name).seen))
        assert {each.partition("_")[0] for each in received} == {name}, received


def test_python(world, capfd, caplog):
    judge = {"base_url": world.judge.url, "model": "m", "api_key": mark("judge_dict")}
    azure = {"azure_endpoint": world.judge.url, "azure_deployment": "d"}
    evaluators = {
        "coherence": gw.CoherenceEvaluator(judge),
        "fluency": gw.FluencyEvaluator(azure, credential=lambda: mark("judge_token")),
        "f1": gw.F1ScoreEvaluator(),
        "check": {"use": "planted_app.py:Check", **OPTIONS},
        "mapped": lambda api_key: {"score": 1, "reason": api_key},
    }
    options = {
        "evaluator_config": {"mapped": {"column_mapping": {"api_key": mark("mapping")}}},
        "tags": {"deployed_with": mark("openai")},
    }
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        results = gw.evaluate(
            data=ROWS, evaluators=evaluators, target=every_target(world), **options
        )
        questions = gw.generate("time", n=1, model="model")
    for result in results:
        good, bad = result["rows"]
        assert good["outputs.coherence.coherence"] == good["outputs.fluency.fluency"] == 4
        assert "[hidden]" in bad["outputs.error"]

    world.judge.status = 401
    with pytest.raises(gw.RunStoppedError, match="answered 401") as refused:
        gw.evaluate(data=[{"response": "New."}], evaluators={"fluency": "fluency"})
    with pytest.raises(gw.RunStoppedError, match="hidden") as stopped:
        gw.evaluate(data=ROWS, target="planted_app.py:stop")
    said = [each.message for each in warned], capfd.readouterr(), caplog.text
    assert_nothing_leaked(world, results, questions, refused.value, stopped.value, *said)


def test_the_command_line_and_a_file(world, gradewell):
    evaluators = {"coherence": None, "check": {"use": "planted_app.py:Check", **OPTIONS}}
    definition = {"data": "data.jsonl", "target": every_target(world), "evaluators": evaluators}
    Path("eval.yaml").write_text(json.dumps(definition))
    Path("broken.py").write_text("import os\nraise OSError(os.environ['APP_TOKEN'])")
    world.given |= {Path("eval.yaml")}
    flags = ("--judge", "m", "--judge-url", world.judge.url, "--judge-key-env", "JUDGE")
    store = f"postgresql://me:{quote(mark('store'), '')}@{world.app.url.split('/')[2]}/x?x=1"
    commands = [
        (0, "run", "eval.yaml", "--dry-run"),
        (0, "run", "eval.yaml"),
        (0, "run", "data.jsonl", "--target", "web", "-e", "fluency", *flags, "--json"),
        (0, "resume", "--retry-errors"),
        (0, "generate", "--topic", "time", "-n", 1, "--model", "model", "-o", "questions.csv"),
        (2, "run", "data.jsonl", "--target", "broken.py:ask"),
        (2, "run", "data.jsonl", "--target", f"http://me:{quote(mark('user'), '')}@127.0.0.1/"),
        (2, "runs", "--store", store),
        (3, "run", "data.jsonl", "--target", "planted_app.py:stop"),
    ]
    shown = []
    for code, *arguments in commands:
        shown.append(done := gradewell(*arguments))
        assert done.code == code, done
    runs = [
        run["run_id"] for run in gradewell("runs", "--json").json if run["status"] == "completed"
    ]
    assert len(runs) == 6
    for run in runs:
        shown += [gradewell("show", run), gradewell("compare", runs[-1], run)]
        assert [gradewell("export", run, f"{run}.{kind}").code for kind in EXPORTS] == [0] * 6
    assert_nothing_leaked(world, *shown)


def test_the_server_its_apis_and_its_pages(world, serve, gradewell, eventually):
    # A server queues no run whose judge has a key written out, but takes one that is pushed.
    assert gradewell("run", "data.jsonl", "--target", "own", "-e", "coherence").code == 0
    settings = Path("gradewell.toml")
    settings.write_text(re.sub('api_key = ".*"', 'api_key_env = "JUDGE"', settings.read_text()))
    url = serve("--store", "served").url
    shown = [gradewell("push", "--server", url)]
    targets = ("--target", "own", "--target", "web", "--target", "ask", "--model", "model")
    shown += [gradewell("run", "data.jsonl", *targets, "-e", "coherence", "--server", url)]
    shown += [gradewell("pull", "--server", url, "--store", "pulled", "-o", "pulled.html")]
    assert [done.code for done in shown] == [0, 0, 0], shown

    key = os.environ["GRADEWELL_API_KEY"]
    evals = OpenAI(base_url=f"{url}/v1", api_key=key).evals
    asked = [{"role": "user", "content": "Rate {{sample.output_text}}"}]
    grader = {"type": "score_model", "name": "s", "model": "team", "input": asked, "range": [1, 5]}
    made = evals.create(
        data_source_config={"type": "custom", "item_schema": {}, "include_sample_schema": True},
        testing_criteria=[grader],
    )
    with pytest.raises(BadRequestError, match="hold a key"):
        evals.create(
            data_source_config={"type": "custom", "item_schema": {}},
            testing_criteria=[grader | {"sampling_params": {"api_key": mark("criterion")}}],
        )
    template = [{"role": "user", "content": "{{item.query}}"}]
    source = {"type": "completions", "model": "model"}
    source["source"] = {"type": "file_content", "content": [{"item": row} for row in ROWS]}
    source["input_messages"] = {"type": "template", "template": template}
    run = evals.runs.create(made.id, data_source=source)
    eventually(lambda: evals.runs.retrieve(run.id, eval_id=made.id).status == "completed")
    items = list(evals.runs.output_items.list(run.id, eval_id=made.id))
    assert [item.status for item in items] == ["pass", "error"]

    with httpx2.Client(base_url=url, headers={"api-key": key}) as client:
        runs = [each["id"] for each in client.get("/api/v1/runs").json()["data"]]
        assert len(runs) == 6
        paths = ["/", "/runs", "/models", "/models/team", "/flows", "/flows/ask", "/api/v1/runs"]
        paths += [f"/compare?baseline={runs[1]}&run={runs[2]}", "/evaluators", "/trend"]
        for each in runs:
            pages = (
                "",
                "/rows",
                "/rows/1",
                "/rows/2",
                *(f"/export/{kind}" for kind in EXPORTS[:4]),
            )
            paths += [f"/runs/{each}{page}" for page in pages]
            paths += [f"/api/v1/runs/{each}{part}" for part in ("", "/rows", "/archive")]
        replies = [client.get(path, follow_redirects=True) for path in paths]
        tried = {"grader": grader, "model_sample": "FAIL"}
        replies.append(client.post("/v1/fine_tuning/alpha/graders/run", json=tried))
        world.judge.status = 401
        token = re.search(r'name="csrf_token" value="([^"]+)', client.get("/models").text)[1]
        replies.append(client.post("/models", data={"csrf_token": token, "model": "team"}))
    assert [str(reply.url) for reply in replies if reply.status_code != 200] == []
    assert "answered 401" in html.unescape(replies[-1].text)
    assert_nothing_leaked(world, *shown, items, *(reply.text for reply in replies))
