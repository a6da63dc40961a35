"""What the portal shows before a run or a save is what then happens. No browser is needed."""

import html
import re
from html.parser import HTMLParser
from pathlib import Path

import pytest
from starlette.testclient import TestClient

from gradewell import evaluate
from gradewell._api.library import add_dataset, add_evaluator, dataset_diff
from gradewell._core.errors import InputError, NotFoundError
from gradewell._core.settings import load_settings
from gradewell._evaluators.catalog import keywords
from gradewell._evaluators.listing import listing_of
from gradewell._models.connection import resolve_connection
from gradewell._prompts.yaml_text import parse_yaml
from gradewell._reports.set_up import set_up_of
from gradewell._server.admission import ServerPolicy
from gradewell._server.app import create_app
from gradewell._server.context import Context
from gradewell._server.portal.library import evaluator_editor, evaluators
from gradewell._store import Store
from gradewell.testing import Fault

ROWS = [{"query": f"Dock {n}?", "response": "Gate", "ground_truth": "Gate"} for n in range(2)]
CONTAINS = {
    "type": "string_check",
    "input": "{{sample.output_text}}",
    "operation": "like",
    "reference": "{{item.ground_truth}}",
}
FLOW = """
inputs: {question: {type: string}, city: {type: string, default: Oslo}}
outputs: {answer: {type: string, reference: "${chat.output}"}}
nodes:
- {name: chat, type: llm, api: chat, connection: team, source: {type: code, path: chat.jinja2},
   inputs: {question: "${inputs.question}", city: "${inputs.city}"}}
"""
UNSENT = ("checkbox", "radio", "file")


class Page(HTMLParser):
    """A page whose last form is sent as a browser would send it."""

    def __init__(self, client, response):
        super().__init__()
        self.client, self.response, self.html = client, response, response.text
        self.text = " ".join(html.unescape(re.sub("<[^>]*>", " ", self.html)).split())
        self.fields, self.name, self.tag = {}, None, None
        self.feed(self.html.partition("</main>")[0])

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        self.tag, self.name = tag, given.get("name", self.name)
        if tag == "form":
            self.address, self.fields = given.get("action"), {}
        elif tag in ("select", "textarea"):
            self.fields.setdefault(self.name, []).append(None if tag == "select" else "")
        elif tag == "option" and ("selected" in given or self.fields[self.name] == [None]):
            self.fields[self.name] = [given.get("value", "")]
        elif tag == "input" and ("checked" in given or given.get("type") not in UNSENT):
            self.fields.setdefault(self.name, []).append(given.get("value", ""))

    def handle_data(self, data):
        if self.tag == "textarea":
            self.fields[self.name][-1] = data.removeprefix("\n")

    def handle_endtag(self, tag):
        self.tag = None

    def press(self, action, files=None, **typed):
        data = self.fields | typed | {"action": action}
        return Page(self.client, self.client.post(self.address, data=data, files=files))


@pytest.fixture
def store():
    with Store() as store:
        add_dataset(store, "rows", ROWS, None)
        yield store


@pytest.fixture
def get(store, offer_judge, monkeypatch):
    monkeypatch.setattr(evaluator_editor, "_SECONDS_TO_WAIT", 90)
    Path("chat").mkdir()
    Path("chat/flow.dag.yaml").write_text(FLOW)
    Path("chat/chat.jinja2").write_text("# user:\n{{question}} {{city}}")
    with Path("gradewell.toml").open("a") as file:
        file.write(f'[connections.other]\nbase_url = "{offer_judge.url}"\nmodel = "second"\n')
        file.write(f'[connections.bare]\nbase_url = "{offer_judge.url}"\n[flows]\nchat = "chat"\n')
    app = create_app(Context(store, ServerPolicy(load_settings(), "team")))
    with TestClient(app, "http://127.0.0.1", headers={"accept": "text/html"}) as client:
        yield lambda address: Page(client, client.get(address))


def test_the_versions_and_judges_that_were_shown_are_those_that_run(get, store):
    add_evaluator(store, "tone", {"use": "fluency", "judge": "other"}, None)
    page = get("/new").press("next").press("next", source="library", dataset="rows")
    add_evaluator(store, "tone", {"use": "fluency", "threshold": 5}, None)
    add_dataset(store, "rows", ROWS[:1], None)
    page = page.press("go:review", metrics=["library:tone@1", "coherence"], groups=["quality"])
    assert "rows version 1, 2 rows" in page.text
    assert "tone (version 1) judged by other Coherence judged by team" in page.text
    page.press("submit")
    assert store.runs.find("latest").spec.versions == {"tone": "tone@1", "data": "rows@1"}

    store.library.delete("evaluator", "tone@1")
    assert "The evaluator tone@1 was deleted" in page.press("submit", name="again").text
    assert len(store.runs.recent(9)) == 1


def test_the_review_warns_of_a_flows_default(get):
    page = get("/new?flow=chat&dataset=rows&evaluator=f1_score").press("go:review")
    assert """got no "city" from a row, so it uses its default, 'Oslo'""" in page.text
    assert "Ready to start" not in page.text
    page = page.press("go:mapping").press("next", **{"source.target.city": "${data.query}"})
    assert "Ready to start" in page.text


def test_nothing_starts_that_would_score_nothing(get, store):
    add_dataset(store, "asked", [{"query": "Dock?"}], None)
    page = get("/new/model?dataset=asked").press("submit", categories=["text"])
    assert "Nothing would be scored: F1 score needs ground truth" in page.text
    assert store.runs.recent(1) == []


def test_only_collecting_keeps_the_graders(get):
    page = get("/new?model=team&dataset=rows").press("go:metrics").press("add-grader:score_model")
    page = page.press("next", **{"grader.0.low": ""})
    assert "helpfulness cannot run. Fill in its lowest and its highest score." in page.text
    page = page.press("batch", **{"grader.0.instructions": "Rate its wit."}).press("go:review")
    assert "only collects the responses" in page.text
    assert "Rate its wit." in page.press("go:metrics").text


def test_a_trial_tells_a_targets_error_once(get, offer_judge):
    offer_judge.script = Fault.error(400, "No such dock.")
    assert get("/new/model?dataset=rows").press("try").text.count("No such dock.") == len(ROWS)


def test_questions_of_each_kind_are_generated_and_never_outdated(get, store, offer_judge):
    words = iter(["ferries", "helmets", "winter", "payment", "luggage", "children"] * 9)

    def script(request):
        asked = f"What about {next(words)}?"
        written = {"question": asked, "opening": "Hi?", "follow_up": asked, "answer": "Nine"}
        return {"questions": [written], "answered": False, "reason": "It is not said."}

    offer_judge.script = script
    page = get("/new/model").press("", source="generate")
    kinds = ["unanswerable", "follow-up"]
    page = page.press("generate", topic="Docks", count="3", kinds=kinds)
    assert "Those kinds of question need a document" in page.text
    page = page.press("", files={"file": ("guide.md", b"The docks open at nine.")})
    page = page.press("generate")
    assert "written before your last change" in page.press("submit", count="4").text
    assert store.runs.recent(1) == []
    page.press("submit")
    rows = list(store.datasets.rows(store.runs.find("latest").dataset_key))
    assert [row["kind"] for row in rows] == ["simple", *kinds]
    assert {row["reference_context"] for row in rows} == {"The docks open at nine."}
    assert len(rows[2]["turns"]) == 2


def test_a_downloaded_definition_names_the_servers_folder_elsewhere(get):
    file = get("/new/model?dataset=rows").press("download").response.text
    fields = parse_yaml(file, origin="eval.yaml")
    assert fields["judge"] == fields["target"]["model"] == "connection:team"
    Path("gradewell.toml").unlink()
    with pytest.raises(InputError, match="run this in the server's folder"):
        resolve_connection(fields["judge"])


@pytest.mark.parametrize(
    ("row", "verdict"),
    [
        ({"response": "", "answer": "Gate", "ground_truth": "Gate"}, "0 of 1 failed"),
        ({"item": {"ground_truth": "Gate"}, "sample": {"output_text": "Gate"}}, "1 of 1 passed"),
        ({"turn": {"response": "Gate 1"}, "ground_truth": "Gate"}, "1 of 1 passed"),
        ({"Bot answer": "Gate 9", "Expected answer": "Gate 1"}, "0 of 1 failed"),
    ],
)
def test_try_it_binds_a_row_as_a_new_evaluation_does(get, store, row, verdict):
    add_dataset(store, "one", [row], None)
    add_evaluator(store, "has", CONTAINS, None)
    page = get("/evaluator-editor?source=has").press("fill", dataset="one").press("try")
    assert verdict in page.text
    tried = get("/new?dataset=one&evaluator=has").press("go:review").press("try")
    assert re.findall(r'"badge (pass|fail)">', tried.html) == [verdict[-6:-2]]


def test_a_mistyped_field_of_a_rubric_is_not_saved(get, store):
    rubric = listing_of("fluency").rubric.replace("threshold:", "treshold:")
    page = get("/evaluator-editor?kind=rubric")
    with pytest.warns(UserWarning, match="treshold"):
        page = page.press("save", name="tone", rubric=rubric)
    assert '"treshold", which has no effect. Did you mean "threshold"?' in page.text
    assert store.library.newest("evaluator") == []


def test_what_is_deleted_breaks_no_run_and_frees_no_number(get, store):
    add_evaluator(store, "data", CONTAINS, None)
    unused, _ = add_dataset(store, "rows", ROWS[:1], None)
    run = evaluate(
        data="dataset:rows@1", evaluators={"data": "data"}, evaluation_name="kept"
    ).run_id
    assert "kept completed" in get("/evaluators/data").text
    assert ("Library version", "data@1") in set_up_of(store.runs.find(run).spec)[1][1]
    client = get("/").client
    for address in ("datasets/rows", "evaluators/data"):
        assert client.delete(f"/api/v1/{address}").status_code == 200
    assert list(store.datasets.rows(unused.dataset_key)) == []
    assert "Dock 1?" in get(f"/runs/{run}/rows").text
    assert client.post(f"/api/v1/runs/{run}/again", json={}).is_success
    assert add_dataset(store, "rows", [{"other": 1}], None)[0].number == 3
    assert add_evaluator(store, "data", {"use": "bleu"}, None, after=0)[0].number == 2
    with pytest.raises(NotFoundError, match="rows@1 was deleted"):
        store.library.find("dataset", "rows@1")


def test_a_datasets_changes_are_true_and_all_can_be_seen(get, store):
    long = "word " * 900
    blank = [{"id": "", "text": text} for text in "abc"]
    old = [*blank, *({"id": n, "text": f"{long}old{n}"} for n in range(40))]
    new = [*blank[1:], *({"id": n, "text": f"{long}new{n}"} for n in range(30)), *old[33:]]
    versions = [
        add_dataset(store, "faq", rows, None)[0] for rows in (old, [r | {"note": ""} for r in new])
    ]
    diff = dataset_diff(store, *versions)
    assert (diff.removed.examples, diff.added.count) == (blank[:1], 0)
    assert (diff.changed.count, diff.unchanged) == (30, 12)
    page = get("/datasets/faq/changes?old=1&new=2&page=2")
    assert re.findall(r"(new\d+)</ins>", page.html) == [f"new{n}" for n in range(25, 30)]


def test_a_model_is_not_said_to_work_unless_it_does(get, offer_judge):
    offer_judge.script = ""
    assert "answered, but with no text" in get("/models/team").press("").text
    assert "Try with your own data" not in get("/models/bare").text
    assert re.findall(r'<option value="(\w+)"', get("/new").html) == ["team", "other", "chat"]


def test_evaluators_are_found_by_everyday_words(get):
    assert {*" ".join(evaluators._ALSO_CALLED.values()).split()} <= {*keywords()}
    for word, found in (("Hallucinations", "groundedness"), ("toxic", "content_safety")):
        assert f'"/evaluators/{found}"' in get(f"/evaluators?q={word}").html
