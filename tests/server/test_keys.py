"""Keys, roles and sign-ins, on the real application."""

import json
import re
from html import unescape
from pathlib import Path

import pytest
import sqlalchemy as sa
from fastapi.routing import iter_route_contexts
from starlette.testclient import TestClient

from gradewell import F1ScoreEvaluator, evaluate
from gradewell._core.secrets import hidden, may_hold_secret, new_key
from gradewell._core.settings import load_settings
from gradewell._server.admission import ServerPolicy
from gradewell._server.app import create_app
from gradewell._server.context import Context
from gradewell._server.rules import RULES
from gradewell._store import Store, schema
from gradewell._store.archive import archive_of

ROWS = [
    {"id": n, "response": "at nine" if n % 2 else "no", "ground_truth": "at nine"} for n in range(4)
]
RUN = {"data": ROWS, "evaluators": ["f1_score"]}
EXACT = {"type": "string_check", "input": "{{item.response}}", "operation": "eq", "reference": "a"}
OTLP = {"POST /v1/traces", "POST /v1/logs", "POST /v1/metrics"}
PEOPLE = {"shop": "sender", "vic": "viewer", "eda": "editor"}


@pytest.fixture
def store():
    with Store() as store:
        yield store


def keys_of(store):
    return {role: store.keys.add(name, role) for name, role in PEOPLE.items()}


def app_of(store, api_key=None):
    return create_app(Context(store, ServerPolicy(load_settings()), api_key))


def client(app, key=None):
    headers = {"authorization": f"Bearer {key}"} if key else {}
    return TestClient(app, "http://localhost", headers=headers, follow_redirects=False)


def post_form(browser, path, **fields):
    browser.get("/sign-in")
    return browser.post(path, data={"csrf_token": browser.cookies["gradewell-csrf"], **fields})


def signed_in(app, key):
    browser = client(app)
    assert post_form(browser, "/sign-in", key=key).status_code == 303
    return browser


def status(caller):
    return caller.get("/api/v1/runs").status_code


def allowed(method, path):
    """Who should get through. It is worked out from what a route does, and not from its rule."""
    if path in ("/sign-in", "/static/{name}"):
        return {"nobody", "sender", "viewer", "editor"}
    if f"{method} {path}" in OTLP:
        return {"sender", "editor"}
    is_form = re.match(r"/new|/evaluator-editor|/runs/\S+/(ask/|resume|review/label)", path)
    only_reads = method in ("GET", "HEAD") and not is_form
    return {"viewer", "editor"} if only_reads or path == "/sign-out" else {"editor"}


def test_every_route_against_every_role(store):
    app, keys = app_of(store, "own-key"), keys_of(store)
    routes = [(m, each.path) for each in iter_route_contexts(app.routes) for m in each.methods]
    assert len(routes) > 150
    assert set(RULES) <= {f"{method} {path}" for method, path in routes}
    callers = [(role, client(app, key)) for role, key in keys.items()]
    callers += [("editor", client(app, "own-key")), ("nobody", client(app))]
    callers += [("nobody", client(app, new_key()))]
    for role, caller in callers:
        with caller:
            for method, path in routes:
                # A body's size is checked last, so 413 shows that the caller got through.
                address, large = re.sub(r"{.*?}", "1", path), {"content-length": str(2**40)}
                refusal = 401 if role == "nobody" else 403
                expected = 413 if role in allowed(method, path) else refusal
                answer = caller.request(method, address, headers=large)
                assert answer.status_code == expected, (role, method, path)


def test_a_route_with_no_rule_is_refused_even_without_keys(store):
    app = app_of(store)
    app.get("/api/v1/unruled")(lambda: "reached")
    answer = client(app).get("/api/v1/unruled")
    assert (answer.status_code, "no rule" in answer.text) == (403, True)


def test_keys_and_sign_ins_begin_and_end_at_once(any_store):
    with Store() as store, Store() as elsewhere:
        app = app_of(store)
        assert status(client(app)) == status(client(app, "unused")) == 200
        keys = keys_of(elsewhere)
        assert status(client(app)) == status(client(app, "unused")) == 401
        assert client(app).get("/runs", headers={"api-key": keys["viewer"]}).status_code == 200
        refusal = post_form(browser := client(app), "/sign-in", key=keys["sender"])
        assert browser.get(refusal.headers["location"]).status_code == 403

        here, there, copied = (signed_in(app, keys["viewer"]) for _ in range(3))
        copied.cookies = here.cookies
        assert status(copied) == 200
        assert here.get("/runs").headers["cache-control"] == "no-store"
        post_form(here, "/sign-out")
        assert (status(here), status(copied), status(there)) == (401, 401, 200)

        own = signed_in(app_of(store, "first-key"), "first-key")
        for api_key, expected in (("first-key", 200), ("second-key", 401), (None, 401)):
            restarted = client(app_of(store, api_key))
            restarted.cookies = own.cookies
            assert status(restarted) == expected

        stored = str([store._database.rows(t.select()) for t in (schema.keys, schema.sign_ins)])
        assert not any(each in stored for each in (*keys.values(), *there.cookies.values()))

        for name in PEOPLE:
            elsewhere.keys.revoke(name)
        assert status(there) == status(client(app, keys["editor"])) == 401
        assert status(client(app_of(store))) == 401
        again = signed_in(app, elsewhere.keys.add("vic", "viewer"))
        assert (status(again), status(there)) == (200, 401)
        store._database.execute(schema.sign_ins.update().values(expires_at=1))
        assert status(again) == 401


def test_a_store_that_cannot_be_read_lets_nobody_in(store):
    app = app_of(store)
    store._database.execute(sa.text("DROP TABLE server_keys"))
    answer = client(app).get("/api/v1/health")
    assert (answer.status_code, store.label in answer.text) == (503, False)


def test_what_is_made_bears_the_name_of_its_key(store, gradewell):
    evaluate(data=ROWS, evaluators={"f1": F1ScoreEvaluator()}, evaluation_name="local")
    app, keys = app_of(store, "own-key"), keys_of(store)
    eda, own = client(app, keys["editor"]), client(app, "own-key")
    assert eda.get("/api/v1/runs/local").json()["created_by"] is None
    for caller, name in ((eda, "eda"), (own, None)):
        assert caller.post("/api/v1/runs", json=RUN).json()["data"][0]["created_by"] == name
        lines = json.dumps({"query": str(name)})
        assert caller.post("/api/v1/datasets/d/uploads", content=lines).json()["created_by"] == name
    assert eda.post("/api/v1/datasets/d@1/restore").json()["created_by"] == "eda"
    assert eda.post("/api/v1/evaluators/exact", json=EXACT).json()["created_by"] == "eda"
    again = eda.post("/api/v1/runs/local/again").json()
    assert again["created_by"] == "eda"
    assert " by eda" in eda.get("/runs").text
    assert " by eda" in eda.get("/datasets/d/versions").text

    eda.delete(f"/api/v1/runs/{again['id']}")

    def label(caller, **claim):
        body = [{"position": 0, "value": 1, **claim}]
        return caller.post("/api/v1/runs/local/labels?metric=f1", json=body)

    assert label(eda, labeller="vic").status_code == label(own, labeller="eda").status_code == 403
    assert label(own, labeller="guest").status_code == 200
    assert [each["labeller"] for each in label(eda).json()["data"]] == ["guest", "eda"]
    page = eda.get("/runs/local/review/label?metric=f1&name=vic")
    assert "name=eda" in page.headers["location"]

    labels = [{"position": n, "value": n % 2} for n in range(4)]
    eda.post("/api/v1/runs/local/labels?metric=f1", json=labels)
    assert "Labelled by eda (4), guest (1)" in gradewell("calibrate", "local").out
    assert " by eda" in gradewell("datasets", "d").out
    assert [each["created_by"] for each in gradewell("runs", "--json").json] == [None, "eda", None]

    local = store.runs.find("local")
    archive = b"".join(archive_of(store, local))
    store.runs.delete(local)
    assert eda.post("/api/v1/archives/uploads", content=archive).json()["created_by"] == "eda"


def test_a_viewer_is_offered_nothing_that_is_refused(store):
    Path("ask.prompty").write_text("---\nname: ask\n---\nuser:\n{{query}}\n")
    Path("gradewell.toml").write_text(
        '[connections.team]\nbase_url = "http://127.0.0.1:9"\nmodel = "m"\n'
        '[flows]\nask = "ask.prompty"\n'
    )
    for name in ("old", "new"):
        evaluate(data=ROWS, evaluators={"f1": F1ScoreEvaluator()}, evaluation_name=name)
    app, keys = app_of(store), keys_of(store)
    eda, vic = client(app, keys["editor"]), signed_in(app, keys["viewer"])
    for number, operation in enumerate(("eq", "ne")):
        eda.post("/api/v1/datasets/d/uploads", content=json.dumps({"query": str(number)}))
        eda.post("/api/v1/evaluators/exact", json=EXACT | {"operation": operation})
    eda.post("/api/v1/runs/new/labels?metric=f1", json=[{"position": 0, "value": 1}])
    pages = """/runs /runs/new /runs/new/rows /runs/new/rows?show=failed /runs/new/rows/1
        /runs/new/explain /runs/new/review /runs/new/review/results?metric=f1 /datasets /datasets/d
        /datasets/d/versions /datasets/d/runs /evaluators /evaluators/exact /evaluators/coherence
        /models /models/team /flows /flows/ask /compare?baseline=old&run=new
        /compare?baseline=old&run=new&view=rows /compare?baseline=old&run=new&view=explain"""
    links = set()
    for path in pages.split():
        page = vic.get(path, follow_redirects=True)
        assert "Signed in as <b>vic</b>, viewer" in page.text, path
        posts = re.findall(r'<form[^>]*method="post"[^>]*>', page.text)
        assert posts == ['<form method="post" action="/sign-out">'], path
        links |= set(re.findall(r'(?:href|<form[^>]*action)="(/[^"?#]*)', page.text))
    with vic:
        for link in links - {"/sign-out"}:
            answer = vic.get(unescape(link), headers={"content-length": str(2**40)})
            assert answer.status_code == 413, link
    refused = vic.get("/new", headers={"accept": "text/html"})
    assert (refused.status_code, "may only read" in refused.text) == (403, True)


def test_the_command_prints_a_key_once(gradewell, store):
    added = gradewell("keys", "add", "ana", "--role", "viewer")
    key = added.out.removesuffix("\n")
    assert store.keys.holder(key) == ("ana", "viewer")
    assert "already" in gradewell("keys", "add", "ana", "--role", "editor").err
    assert "cannot name a key" in gradewell("keys", "add", "a b", "--role", "editor").err
    assert 'Did you mean "ana"' in gradewell("keys", "revoke", "anna").err
    assert "stays closed" in gradewell("keys", "revoke", "ana").err
    listed = gradewell("keys").out
    assert re.search(r"ana +viewer( +\S+ \d\d:\d\d){2}", listed)
    assert key not in listed + gradewell("keys", "list", "--json").out


def test_a_stored_key_in_the_servers_variable_keeps_its_role(store, serve, gradewell, monkeypatch):
    evaluate(data=ROWS, evaluators={"f1": F1ScoreEvaluator()})
    monkeypatch.setenv("GRADEWELL_API_KEY", store.keys.add("vic", "viewer"))
    push = ("push", "latest", "--server", serve("--no-worker", "--store", store.location).url)
    assert 'The key "vic" may only read' in gradewell(*push).err
    store.keys.revoke("vic")
    assert "or it has been revoked" in gradewell(*push).err


def test_our_keys_are_hidden_without_being_told_of():
    key = new_key()
    assert may_hold_secret(json.dumps([key]))
    assert hidden({"error": f"refused {key}."}) == {"error": "refused [hidden]."}
