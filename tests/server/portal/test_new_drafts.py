"""Drafts posted without a browser."""

import json
import os
import re
from pathlib import Path

import pytest
from starlette.testclient import TestClient

from gradewell import GradewellWarning, ModelTarget, evaluate
from gradewell._api.library import add_dataset, add_evaluator
from gradewell._core.settings import load_settings
from gradewell._prompts.yaml_text import parse_yaml
from gradewell._server.admission import ServerPolicy
from gradewell._server.app import create_app
from gradewell._server.context import Context
from gradewell._store import Store
from gradewell.testing import Fault
from tests.traffic import asked_in, chat

ROWS = [{"question": f"Dock {n}?", "answer": f"Gate {n}", "context": "A map"} for n in range(4)]
CODE = [{"type": "python", "source": "def grade(sample, item): return 1"}]
CHAT_FLOW = """
inputs: {question: {type: string}}
outputs: {answer: {type: string, reference: "${chat.output}"}}
nodes:
- {name: chat, type: llm, api: chat, connection: team, source: {type: code, path: chat.jinja2},
   inputs: {question: "${inputs.question}"}}
"""


@pytest.fixture
def store():
    with Store() as store:
        add_dataset(store, "rows", ROWS, None)
        yield store


@pytest.fixture
def client(store, offer_judge):
    Path("chat").mkdir()
    Path("chat/flow.dag.yaml").write_text(CHAT_FLOW)
    Path("chat/chat.jinja2").write_text("# user:\n{{question}}")
    with Path("gradewell.toml").open("a") as file:
        file.write('[flows]\nchat = "chat"\n')
    with client_of(store, "team") as client:
        yield client


def client_of(store, judge):
    app = create_app(Context(store, ServerPolicy(load_settings(), judge)))
    return TestClient(app, "http://127.0.0.1", headers={"accept": "text/html"})


@pytest.fixture
def post(client):
    return poster(client)


def poster(client):
    token = re.search(r'name="csrf_token" value="([^"]+)"', client.get("/new").text)[1]

    def post(action, **draft):
        text = json.dumps({"source": "library", "dataset": "rows", **draft})
        return client.post("/new", data={"csrf_token": token, "draft": text, "action": action})

    return post


def test_odd_drafts_are_refused_without_a_fault(client, post, offer_judge):
    assert "--allow-code" in post("submit", graders=CODE).text
    for draft in (
        {"step": "nowhere"},
        {"step": "review", "dataset": "gone"},
        {"step": "mapping", "kind": "flow", "flow": "\0"},
        {"kind": "named", "named": "app.py:ask"},
        {"kind": "model", "model": "unknown"},
        {"kind": "model", "model": "team", "max_tokens": "nan"},
        {"kind": "model", "model": "team", "prompt": "{{item.x", "is_one_page": True},
        {"kind": "model", "model": "team", "source": "generate", "generated": [{}]},
        {"metrics": ["unknown"]},
        {"metrics": ["fluency"], "options": {"fluency.threshold": "1e999"}},
        {"graders": [{"type": "multi"}]},
    ):
        assert post("submit", **draft).status_code == 400, draft
        assert post("go:odd", **draft).status_code < 500, draft
    for query in ("model=x", "flow=x", "dataset=%00", "evaluator=x"):
        assert client.get(f"/new?{query}").status_code in (400, 404)
    assert offer_judge.requests == []


@pytest.mark.parametrize(
    ("draft", "calls"),
    [
        ({"categories": ["safety"]}, 4 * 6),
        ({"categories": ["quality", "text"]}, 4 * 4),  # with no truth, no similarity
        ({"kind": "flow", "flow": "chat", "metrics": ["coherence"]}, 4 * 2),
        ({"dataset": "talks", "categories": ["quality"], "metrics": []}, 3),
    ],
)
def test_the_review_counts_the_calls_and_makes_none(post, store, offer_judge, draft, calls):
    said = [{"role": "user", "content": "Open?"}, {"role": "assistant", "content": "Yes."}]
    add_dataset(store, "talks", [{"conversation": {"messages": said}}], None)
    page = post("go:review", **draft).text
    assert re.search(r"<b>(\d+)</b> <span class=\"muted\">model call", page)[1] == str(calls)
    assert offer_judge.requests == []


def test_a_column_that_is_turned_down_is_not_sent_to_the_judge(post, offer_judge):
    page = post("try", metrics=["relevance"], sources={"metrics.context": ""}).text
    assert page.count("Relevance <b>5</b>") == len(offer_judge.requests) == 3
    assert not any("A map" in request.text for request in offer_judge.requests)


def test_settings_and_versions_reach_the_definition(client, post, store):
    for threshold in (1, 2):
        add_evaluator(store, "default", {"use": "fluency", "threshold": threshold}, None)
    assert "[&#34;library:default@1&#34;]" in client.get("/new?evaluator=default@1").text
    options = {"violence.threshold": "3", "violence.defect_threshold": "High"}
    metrics = ["violence", "library:default@1"]
    file = post("download", metrics=metrics, options=options).text
    assert parse_yaml(file, origin="eval.yaml")["evaluators"] == {
        "violence": {"defect_threshold": "High"},
        "default_2": {"use": "default@1"},
    }


def test_a_trial_runs_the_operators_code_in_another_process(store):
    Path("app.py").write_text("import os\ndef ask(question):\n    return f'process {os.getpid()}.'")
    Path("gradewell.toml").write_text('[targets]\nbot = "app.py:ask"\n')
    with client_of(store, None) as client:
        page = poster(client)("try", kind="named", named="bot").text
    processes = re.findall(r"process (\d+)\.", page)
    assert len(processes) == 3
    assert str(os.getpid()) not in processes


def test_a_prompty_file_under_flows_is_a_target(store, offer_judge):
    offer_judge.script = "Gate 0"
    Path("ask.prompty").write_text(
        "---\nmodel: team\ninputs: {query: {type: string}}\n---\nuser:\nSay {{query}}"
    )
    with Path("gradewell.toml").open("a") as file:
        file.write('[flows]\nask = "ask.prompty"\n')
    with client_of(store, "team") as client:
        assert "/new?flow=ask" in client.get("/flows/ask").text
        tried = poster(client)("try", kind="flow", flow="ask", metrics=["f1_score"]).text
    assert "F1 score <b>1</b>" in tried
    assert "Say Dock 0?" in [request.text for request in offer_judge.requests]


def test_a_missing_input_is_explained_without_flags_or_python(store):
    Path("app.py").write_text("def ask(question):\n    return {'text': 'Gate 1'}")
    Path("gradewell.toml").write_text('[targets]\nbot = "app.py:ask"\n')
    graders = [{"type": "string_check", "reference": "{{item.meta.truth}}"}]
    with client_of(store, None) as client:
        post = poster(client)
        tried = post("try", kind="named", named="bot", metrics=["f1_score"]).text
        reviewed = post("go:review", graders=graders).text
    assert "It returns: text." in tried
    for page in (tried, reviewed):
        assert "choose another under Mapping" in page
        assert not re.search("--map|evaluator_config", page)


def test_a_judge_never_stands_in_for_the_target(client, post, offer_judge):
    Path("chat/flow.dag.yaml").write_text(CHAT_FLOW.replace("team", "absent"))
    for draft, message in [
        ({"kind": "flow", "flow": "chat"}, "absent&#34; is not set up"),
        ({"kind": "model", "model": ""}, "The target names no model"),
    ]:
        page = post("submit", judge="team", metrics=["coherence"], **draft)
        assert (page.status_code, message in page.text) == (400, True)
    assert offer_judge.requests == []


def test_the_true_passage_is_neither_sent_nor_judged_in_place_of_the_targets(store, offer_judge):
    add_dataset(store, "made", [{"query": "Dock?", "reference_context": "TRUE"}], None)
    Path("app.py").write_text(
        "def ask(query, context='BAD'):\n    return {'answer': '1', 'retrieved_contexts': context}"
    )
    with Path("gradewell.toml").open("a") as file:
        file.write('[targets]\nbot = "app.py:ask"\n')
    with client_of(store, "team") as client:
        draft = {"dataset": "made", "kind": "named", "named": "bot", "metrics": ["retrieval"]}
        assert "Retrieval <b>2</b>" in poster(client)("try", **draft).text


def test_a_reply_that_was_cut_off_shows_on_the_pages(client, offer_judge):
    offer_judge.script = lambda request: Fault.cut_off() if "Dock 1" in request.text else "Gate"
    with pytest.warns(GradewellWarning, match="cut off"):
        path = f"/runs/{evaluate(data=ROWS, target=ModelTarget('team')).run_id}"
    assert "1 row cut off" in client.get(path).text
    marked = ["Cut off at" in client.get(f"{path}/rows/{n}").text for n in (1, 2)]
    assert marked == [False, True]


@pytest.mark.parametrize("column", ["turns", "user_input"])
def test_another_tools_conversation_needs_no_mapping(client, store, offer_judge, column):
    turns = [{"role": "user", "content": "Dock 7?"}, {"role": "assistant", "content": "Gate 7"}]
    add_dataset(store, "chats", [{column: turns}], None)
    with pytest.warns(GradewellWarning, match=f'conversation from "{column}"'):
        poster(client)("try", dataset="chats", metrics=["coherence"])
    assert re.search(r"<response-\w+>\nGate 7\n", offer_judge.requests[0].text)


def test_a_simulated_user_needs_only_a_task(client, store, offer_judge):
    offer_judge.script = ["Dock 7?", "Gate 7", {"task_done": True}]
    add_dataset(store, "tasks", [{"task": "Find the gate"}], None)
    assert 'name="user" value="simulated"' in client.get("/new").text
    poster(client)("try", dataset="tasks", kind="flow", flow="chat", user="simulated")
    first, asked, last = (each.text for each in offer_judge.requests)
    assert ("Find the gate" in first, asked, "Gate 7" in last) == (True, "Dock 7?", True)


def test_turns_are_played_with_no_mapping(client, store, offer_judge):
    add_dataset(store, "talks", [{"turns": ["Dock 7?", "And dock 8?"]}], None)
    draft = {"dataset": "talks", "kind": "flow", "flow": "chat", "metrics": ["coherence"]}
    poster(client)("try", **draft)
    assert [each.text for each in offer_judge.requests[:2]] == ["Dock 7?", "And dock 8?"]
    assert len(offer_judge.requests) == 4


def test_each_service_is_offered_with_its_count_and_a_window(post, store):
    assert "Use traces" not in post("update", step="data").text
    store.traces.add([chat(0, at=1e9), chat(1), chat(2), chat(3), chat(4, service="old", at=1e9)])
    page = post("update", step="data", source="traces", service="old", since="24h").text
    assert ">bot, 4 traces<" in page
    assert "No trace is in the window of traces:old?since=24h." in page
    draft = {"source": "traces", "service": "bot", "since": "24h", "metrics": ["relevance"]}
    assert "traces, 3 rows" in post("go:review", **draft).text
    assert parse_yaml(post("download", **draft).text, origin="")["data"] == "traces:bot?since=24h"
    post("submit", **draft, sample="2")
    assert asked_in(store, store.runs.find("latest")) == [2, 3]
