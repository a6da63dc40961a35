"""What must hold of every page and form, including those that are added later."""

import html
import json
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
from starlette.testclient import TestClient

from gradewell._api.library import add_dataset, add_evaluator
from gradewell._core.settings import load_settings
from gradewell._server.admission import ServerPolicy
from gradewell._server.app import create_app
from gradewell._server.context import Context
from gradewell._store import Store
from gradewell.testing import ScriptedJudge

SECRET = "sk-canary-0123"
APP = """
def ask(query):
    if query.endswith("3"):
        open(__file__ + ".missing")
    return {"response": query + " At nine"}

def ask_again(query):
    return {"response": ask(query)["response"] + " or ten"}
"""
ODD = ("-1", "nan", "9" * 5000, "²", "\0", "../gradewell.toml")
FILTERS = ("q", "page", "min", "bar", "by", "metric", "sort", "severity", "repeat", "at", "to")


def client_of(store):
    app = create_app(Context(store, ServerPolicy(load_settings(), "team")))
    return TestClient(app, "http://127.0.0.1", headers={"accept": "text/html"})


@pytest.fixture
def client(offer_judge, markup, monkeypatch):
    """On a store with markup wherever a user or a model can put it."""
    offer_judge.script = {"reason": markup, "score": 2}
    monkeypatch.setenv("TEAM_KEY", SECRET)
    with Path("gradewell.toml").open("a") as file:
        file.write('api_key_env = "TEAM_KEY"\n')
    Path("app.py").write_text(APP)
    rows = [{"query": f"{markup} {n}", "ground_truth": "9", markup: n % 2} for n in range(4)]
    definition = {
        "data": "dataset:rows",
        "name": markup,
        "description": markup,
        "tags": {markup: markup},
        "target": ["app.py:ask", "app.py:ask_again"],
        "evaluators": ["f1_score", "coherence", "content_safety", "strict"],
    }
    Path("eval.yaml").write_text(json.dumps(definition))
    with Store() as store:
        for number in (1, 0):
            add_dataset(store, "rows", rows[number:], markup)
            add_evaluator(store, "strict", {"use": "f1_score", "threshold": number}, markup)
        command = [sys.executable, "-m", "gradewell", "run", "eval.yaml"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert len(store.runs.recent(5)) == 2, done.stderr
        with client_of(store) as client:
            client.runs = [run.id for run in store.runs.recent(2)]
            yield client


def pages_from(client, *starts):
    """Each kind of page that links lead to: one for each path's shape and set of parameters."""
    waiting, seen, pages = list(starts), set(), {}
    while waiting:
        address = urlsplit(text := waiting.pop(0))
        shape = re.sub(r"(?<=runs/)\w+|(?<=evaluators/)(?!strict|violence)\w+", "", address.path)
        kind = shape, frozenset(dict(parse_qsl(address.query)))
        if kind in seen or re.search("/(static|export|download)/|openapi", address.path):
            continue
        seen.add(kind)
        response = client.get(text)
        assert response.status_code == 200, text
        pages[text] = response
        waiting += map(html.unescape, re.findall(r'href="(/[^"#]*)', response.text))
    return pages


def forms_in(pages):
    """Where each form posts to, with its fields."""
    for address, page in pages.items():
        for tag, body in re.findall(
            r'(<form[^>]* method="post"[^>]*>)(.*?)</form>', page.text, re.S
        ):
            action = re.search(r'action="([^"#]*)', tag)
            fields = re.findall(r' name="([^"]+)"(?: value="([^"]*)")?', body)
            yield (
                html.unescape(action[1] if action else "") or address,
                {name: html.unescape(value) for name, value in fields},
            )


def test_every_page_and_form(client, markup):
    old, new = client.runs
    review = f"/runs/{old}/review/label?metric=coherence&{urlencode({'name': markup})}"
    sliced = f"/runs/{old}?{urlencode({'by': markup})}"
    pages = pages_from(client, "/", f"/compare?baseline={old}&run={new}", review, sliced)

    assert len(pages) > 50
    for address, page in pages.items():
        assert "default-src 'none'" in page.headers["content-security-policy"]
        for unwanted in ("<script>", "<img src onerror", "<i>", SECRET, str(Path.cwd())):
            assert unwanted not in page.text, (address, unwanted)
    assert "with a defect in any of these: Violence" in pages[sliced].text

    bases = {urlsplit(address).path: address for address in reversed(pages)}
    for path, address in bases.items():
        given = dict(parse_qsl(urlsplit(address).query))
        for odd in ODD:
            assert client.get(path, params=dict.fromkeys(FILTERS, odd) | given).status_code < 500

    forms = dict(forms_in(pages))
    assert len(forms) > 12
    for action in sorted(forms, key=lambda action: action.endswith("/delete")):
        fields = forms[action]
        for token in ({}, {"csrf_token": "guessed"}):
            without = {name: fields[name] for name in fields.keys() - {"csrf_token"}}
            assert client.post(action, data=without | token).status_code == 403, action
        for odd in (*ODD, markup):
            kept = {name: fields[name] for name in ("csrf_token", "draft") if name in fields}
            page = client.post(action, data=dict.fromkeys(fields, odd) | kept)
            assert page.status_code in (200, 400, 404), (action, odd)
            assert "<script>" not in page.text, action


def test_the_editor_reads_no_file_and_calls_no_other_address(offer_judge, monkeypatch):
    monkeypatch.setenv("PRIVATE", SECRET)
    Path("own.prompty").write_text(f"---\nname: own\n---\nuser:\n{SECRET} {{{{response}}}}")
    with ScriptedJudge() as other, Store() as store, client_of(store) as client:
        config = json.dumps(other.model_config)
        headers = (
            f"model: {{configuration: {config}}}",
            "inputs: {extra: {type: string, default: '${env:PRIVATE}'}}",
            "inputs: {extra: {type: string, default: '${file:own.prompty}'}}",
        )
        entries = [
            {"use": "f1_score"},
            {"use": "own.prompty"},
            {"use": "fluency", "rubric": "own.prompty"},
            {"use": "fluency", "judge": other.model_config},
            {"use": "fluency", "model_config": other.model_config},
            {"type": "score_model", "name": "a", "model": other.model_config, "input": []},
            *({"prompty": f"---\n{each}\n---\nuser:\n{{{{extra}}}}"} for each in headers),
        ]
        address = "/evaluator-editor?kind=grader"
        token = dict(forms_in({address: client.get(address)}))[address]["csrf_token"]
        form = {"csrf_token": token, "column": ["response", "ground_truth"], "value": ["a", "a"]}
        form |= {"if_blank": ["", ""], "action": "try"}
        pages = [client.post(address, data=form | {"settings": json.dumps(e)}) for e in entries]

    assert [page.status_code for page in pages] == [200] + [400] * 8
    assert not other.requests
    assert not any(SECRET in each.text for each in (*pages, *offer_judge.requests))
