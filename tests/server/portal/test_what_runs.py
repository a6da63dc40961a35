"""What the portal shows before a run or a save is what then happens."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from gradewell import evaluate
from gradewell._api.library import add_dataset, add_evaluator, dataset_diff
from gradewell._core.errors import InputError, NotFoundError
from gradewell._evaluators.catalog import keywords
from gradewell._evaluators.listing import listing_of
from gradewell._models.connection import resolve_connection
from gradewell._prompts.yaml_text import parse_yaml
from gradewell._reports.run import StoredRun
from gradewell._server.portal.library import evaluators
from gradewell._store import Store
from gradewell.testing import Fault
from tests.server.portal.test_new import choose, press, start
from tests.traffic import asked_in, chat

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
SEARCH = "def ask(query):\n    return {'response': 'It is 12.', 'retrieved_ids': ['fares']}"


@pytest.fixture
def store():
    with Store() as store:
        add_dataset(store, "rows", ROWS, None)
        yield store


@pytest.fixture
def get(store, offer_judge, serve, visit):
    """Starts the server, and opens a page of it."""
    Path("chat").mkdir()
    Path("chat/flow.dag.yaml").write_text(FLOW)
    Path("chat/chat.jinja2").write_text("# user:\n{{question}} {{city}}")
    Path("app.py").write_text(SEARCH)
    with Path("gradewell.toml").open("a") as file:
        file.write(f'[connections.other]\nbase_url = "{offer_judge.url}"\nmodel = "second"\n')
        file.write(f'[connections.bare]\nbase_url = "{offer_judge.url}"\n[flows]\nchat = "chat"\n')
        file.write('[targets]\nsearch = "app.py:ask"\n')
    return lambda address, *options: visit(serve(*options), address)


def shows(page, text):
    expect(page.locator("main")).to_contain_text(text, use_inner_text=True)


def tick(page, role, name):
    with page.expect_navigation():
        page.get_by_role(role, name=name).check()


def download(page):
    with page.expect_download() as file:
        page.get_by_role("button", name="Download eval.yaml").click()
    file.value.save_as("eval.yaml")
    return Path("eval.yaml")


def test_the_versions_judges_and_columns_that_were_shown_are_those_that_run(get, store):
    own = {"use": "fluency", "judge": "other", "map": {"response": "${data.ground_truth}"}}
    add_evaluator(store, "tone", own, None)
    page = get("/new?dataset=rows&evaluator=coherence", "--no-worker")
    press(page, "Metrics")
    page.get_by_role("checkbox", name="tone (version 1)").check()
    add_evaluator(store, "tone", {"use": "fluency", "threshold": 5}, None)
    add_dataset(store, "rows", ROWS[:1], None)
    press(page, "Review")
    shows(page, "rows version 1, 2 rows")
    shows(page, "tone (version 1) judged by other Coherence judged by team")
    shows(page, "tone's response ← ground_truth")
    expect(page.get_by_label("Estimate").get_by_role("rowheader")).to_have_text(
        ["Coherence", "tone (version 1)"]
    )
    shows(page, "Cost is not counted for")
    assert store.runs.find(start(page)).spec.versions == {"tone": "tone@1", "data": "rows@1"}

    page.goto("/new?dataset=rows&evaluator=tone@1")
    press(page, "Review")
    store.library.delete("evaluator", "tone@1")
    press(page, "Start the evaluation")
    shows(page, "The evaluator tone@1 was deleted")
    assert len(store.runs.recent(9)) == 1


def test_a_flows_default_is_told_at_the_review_and_on_the_run(get):
    warning = """got no "city" from a row, so it uses its default, 'Oslo'"""
    page = get("/new?flow=chat&dataset=rows&evaluator=f1_score")
    press(page, "Mapping")
    choose(page, "city for the target", "query")
    press(page, "Next")
    shows(page, "Ready to start")
    press(page, "Back")
    choose(page, "city for the target", "Its default")
    press(page, "Next")
    shows(page, f"Check this before you start The flow chat {warning}")
    start(page)
    expect(page.get_by_label("Warnings")).to_contain_text(warning)


def test_the_one_page_form_scores_something_and_tells_an_error_once(get, store, offer_judge):
    add_dataset(store, "asked", [{"query": "Dock?"}], None)
    page = get("/new/model?dataset=asked", "--no-worker")
    page.get_by_role("checkbox", name="AI-assisted quality").uncheck()
    press(page, "Start the evaluation")
    shows(page, "Nothing would be scored: F1 score needs ground truth")
    assert store.runs.recent(1) == []

    page.goto("/new/model?dataset=rows")
    offer_judge.script = Fault.error(400, "No such dock.")
    press(page, "Try on 2 rows")
    assert page.get_by_label("Trial").inner_text().count("No such dock.") == len(ROWS)

    fields = parse_yaml(download(page).read_text(), origin="eval.yaml")
    assert fields["judge"] == fields["target"]["model"] == "connection:team"
    Path("gradewell.toml").unlink()
    with pytest.raises(InputError, match="run this in the server's folder"):
        resolve_connection(fields["judge"])


def test_graders_must_read_the_row_and_outlive_only_collecting(get):
    page = get("/new?model=team&dataset=rows", "--no-worker")
    press(page, "Metrics")
    press(page, "String check")
    page.get_by_label("Text", exact=True).fill("response")
    page.get_by_label("Reference").fill("ground_truth")
    press(page, "Next")
    shows(page, "contains_answer cannot run. It reads nothing from the row")
    press(page, "Remove grader 1")
    press(page, "Score model")
    page.get_by_label("Lowest score").fill("")
    press(page, "Next")
    shows(page, "helpfulness cannot run. Fill in its lowest and its highest score.")
    page.get_by_label("Instructions for the judge").fill("Rate its wit.")
    press(page, "Nothing: only collect the responses")
    press(page, "Review")
    shows(page, "only collects the responses")
    press(page, "Change the metrics")
    expect(page.get_by_label("Instructions for the judge")).to_have_value("Rate its wit.")


def test_questions_of_each_kind_are_generated_and_never_outdated(get, store, offer_judge):
    words = iter(["ferries", "helmets", "winter", "payment", "luggage", "children"] * 9)

    def script(request):
        asked = f"What about {next(words)}?"
        written = {"question": asked, "opening": "Hi?", "follow_up": asked, "answer": "Nine"}
        return {"questions": [written], "answered": False, "reason": "It is not said."}

    offer_judge.script = script
    page = get("/new/model", "--no-worker")
    tick(page, "radio", "Generate questions")
    page.get_by_label("Topic", exact=True).fill("Docks")
    page.get_by_label("Number of questions").fill("3")
    page.get_by_text("Ask about a document").click()
    for kind in ("Unanswerable", "Follow-up"):
        page.get_by_role("checkbox", name=kind).check()
    press(page, "Generate")
    shows(page, "Those kinds of question need a document")
    Path("guide.md").write_text("The docks open at nine.")
    with page.expect_navigation():
        page.get_by_label("Add a document").set_input_files("guide.md")
    press(page, "Generate")
    page.get_by_label("Number of questions").fill("4")
    press(page, "Start the evaluation")
    shows(page, "written before your last change")
    assert store.runs.recent(1) == []
    page.get_by_label("Number of questions").fill("3")
    rows = list(store.datasets.rows(store.runs.find(start(page)).dataset_key))
    assert [row["kind"] for row in rows] == ["simple", "unanswerable", "follow-up"]
    assert {row["reference_context"] for row in rows} == {"The docks open at nine."}
    assert len(rows[2]["turns"]) == 2


@pytest.mark.parametrize("recorded", [{}, {"retrieved_ids": "hours"}])
def test_retrieval_is_scored_on_what_the_application_finds(get, store, recorded):
    add_dataset(store, "fares", [{"query": "How much?", "relevant_ids": "fares"} | recorded], None)
    page = get("/new?dataset=fares&custom=1", "--no-worker")
    page.get_by_role("radio", name="An application").check()
    press(page, "Metrics")
    page.locator("[name=groups][value=search]").check()
    press(page, "Skip to the review")
    press(page, "Try on 1 row")
    expect(page.locator(".tried .badge").first).to_have_text(re.compile(r"Recall\s+1"))
    expect(page.locator(".tried .badge.fail")).to_have_count(0)


def test_a_context_that_only_the_application_may_give_is_not_shown_as_none(get, store, offer_judge):
    add_dataset(store, "fares", [{"query": "How much?"}], None)
    page = get("/new?dataset=fares&evaluator=relevance&custom=1", "--no-worker")
    page.get_by_role("radio", name="An application").check()
    press(page, "Mapping")
    chosen = page.locator("[name='source.metrics.context'] option:checked")
    expect(chosen).to_have_text("None, unless the target returns it")


def test_conversations_and_traces_are_shown_as_they_will_run(get, store, offer_judge):
    add_dataset(store, "tasks", [{"task": "Find dock 7"}], None)
    store.traces.add([chat(0, at=1e9), chat(1), chat(2), chat(3)])
    page = get("/new?model=team&dataset=tasks&evaluator=fluency", "--no-worker")
    page.get_by_role("radio", name="Simulate a user").check()
    press(page, "Review")
    shows(page, "model calls at most")
    press(page, "Try on 1 row")
    expect(page.locator(".tried dl").first.locator("dt")).to_have_text(["task", "conversation"])

    said = [{"role": "user", "content": "Dock 8?"}, {"role": "assistant", "content": "Gate 8"}]
    add_dataset(store, "talks", [{"messages": said}], None)
    page.goto("/new?dataset=talks&evaluator=fluency")
    press(page, "Review")
    press(page, "Try on 1 row")
    shows(page, "asked Dock 8? response Gate 8")

    page.goto("/new")
    press(page, "Next")
    tick(page, "radio", "Use traces")
    choose(page, "Service", "bot, 4 traces")
    choose(page, "Window", "The last 24 hours")
    page.get_by_label("Sample").fill("2")
    press(page, "Skip to the review")
    shows(page, "bot traces, 2 rows The last 24 hours, sampled at random")
    assert asked_in(store, store.runs.find(start(page))) == [2, 3]


def test_a_run_starts_though_its_first_rows_lack_what_later_ones_have(get, store):
    rows = [ROWS[0]] * 5 + [ROWS[1] | {"meta": {"gate": "Gate"}}]
    add_dataset(store, "sparse", rows, None)
    add_evaluator(store, "has", CONTAINS | {"reference": "{{item.meta.gate}}"}, None)
    page = get("/new?dataset=sparse&evaluator=has", "--no-worker")
    press(page, "Review")
    assert store.runs.find(start(page)).spec.size == 6


@pytest.mark.filterwarnings("ignore:judged failed on")
def test_try_it_gives_the_verdict_of_a_run(get, store):
    asked = [{"role": "user", "content": "{{item.note}} {{item.context}} {{sample.output_text}}"}]
    add_evaluator(store, "has", CONTAINS, None)
    add_evaluator(store, "judged", {"type": "score_model", "range": [1, 5], "input": asked}, None)
    whole = {"response": "Gate", "context": "Docks", "note": None}
    cases = [
        ("has", [{"response": "", "answer": "Gate", "ground_truth": "Gate"}], "fail"),
        ("has", [{"item": {"ground_truth": "Gate"}, "sample": {"output_text": "Gate"}}], "pass"),
        ("has", [{"turn": {"response": "Gate 1"}, "ground_truth": "Gate"}], "pass"),
        ("has", [{"Bot answer": "Gate 9", "Expected answer": "Gate 1"}], "fail"),
        ("has", [{"response": "Gate\r\n1", "ground_truth": "Gate\n1"}], "fail"),
        ("judged", [whole], "pass"),
        ("judged", [{"response": "Gate", "context": "Docks"}, whole], "error"),
        ("judged", [{"response": "Gate", "note": "New"}, whole], "error"),
    ]
    page = get("/", "--no-worker")
    for name, rows, verdict in cases:
        add_dataset(store, "rows", rows, None)
        page.goto(f"/evaluator-editor?source={name}")
        press(page, "Fill in")
        press(page, "Try it")
        shown = ".problem" if verdict == "error" else f".badge.{verdict}"
        expect(page.locator(f"#trial {shown}")).to_be_visible()
        page.goto(f"/new?dataset=rows&evaluator={name}")
        press(page, "Review")
        file = download(page)
        run = StoredRun.find(store, evaluate(config=file).run_id)
        assert next(iter(run.views())).scores[0].state == verdict, rows


def test_the_editor_speaks_as_a_runs_pages_do_and_saves_no_slip(get, store, offer_judge):
    page = get("/evaluator-editor?source=content_safety", "--no-worker")
    press(page, "Fill in")
    press(page, "Try it")
    shows(page, "Self-harm 5 Medium failed")
    shows(page, "Content safety flagged failed")

    page.goto("/evaluator-editor?source=criterion")
    press(page, "Fill in")
    press(page, "Try it")
    expect(page.get_by_role("alert")).to_have_text(
        re.compile(r"which my_criterion needs.*with criterion filled in\.$", re.S)
    )

    page.goto("/evaluator-editor?kind=rubric")
    page.get_by_label("Name", exact=True).fill("tone")
    page.get_by_label("Rubric").fill(
        listing_of("fluency").rubric.replace("threshold:", "treshold:")
    )
    press(page, "Save to the library")
    shows(page, '"treshold", which has no effect. Did you mean "threshold"?')
    assert store.library.newest("evaluator") == []


def test_what_is_deleted_breaks_no_run_and_frees_no_number(get, store):
    add_evaluator(store, "data", CONTAINS, None)
    unused, _ = add_dataset(store, "rows", ROWS[:1], None)
    asked = {"data": "dataset:rows@1", "evaluators": {"data": "data"}, "evaluation_name": "kept"}
    run = evaluate(**asked).run_id
    page = get("/evaluators/data", "--no-worker")
    shows(page, "kept completed")
    press(page, "Delete")
    page.goto("/datasets/rows/versions")
    press(page, "Delete all versions")
    assert list(store.datasets.rows(unused.dataset_key)) == []
    page.goto(f"/runs/{run}/rows")
    shows(page, "Dock 1?")
    assert page.request.post(f"/api/v1/runs/{run}/again", data={}).ok
    assert add_dataset(store, "rows", [{"other": 1}], None)[0].number == 3
    assert add_evaluator(store, "data", {"use": "bleu"}, None, after=0)[0].number == 2
    with pytest.raises(NotFoundError, match="rows@1 was deleted"):
        store.library.find("dataset", "rows@1")
    assert page.request.delete("/api/v1/datasets/rows@3").ok
    assert store.library.newest("dataset") == []


def test_an_evaluator_that_a_monitor_needs_is_not_deleted(get, store, gradewell):
    for name in ("pinned", "newest"):
        for use in ("pii", "secret") if name == "pinned" else ("pii",):
            add_evaluator(store, name, {"use": use}, None)
    with Path("gradewell.toml").open("a") as file:
        file.write('[monitors.live]\nservice = "bot"\nevery = "1h"\n')
        file.write('evaluators = ["pinned@1", "newest"]\n')
    page = get("/evaluators/newest", "--no-worker")
    press(page, "Delete")
    shows(page, "The monitor live scores with newest@1, so it cannot be deleted.")
    assert page.request.delete("/api/v1/evaluators/pinned@1").status == 400
    assert gradewell("evaluators", "delete", "pinned").code == 2
    assert gradewell("evaluators", "delete", "pinned@2").code == 0
    assert [each.reference for each in store.library.newest("evaluator")] == [
        "newest@1",
        "pinned@1",
    ]


def test_a_datasets_changes_are_true_and_a_namesake_is_no_version(get, store):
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
    page = get("/datasets/faq/changes?old=1&new=2&page=2", "--no-worker")
    expect(page.locator("ins")).to_have_text([re.compile(f"new{n}$") for n in range(25, 30)])

    page.goto("/datasets")
    Path("faq.csv").write_text("query\nHi\n")
    page.locator("[type=file]").set_input_files("faq.csv")
    press(page, "Upload")
    shows(page, "These rows are faq-2, version 1.")
    assert store.library.find("dataset", "faq").number == 2


def test_a_model_is_not_said_to_work_unless_it_does(get, offer_judge):
    offer_judge.script = ""
    page = get("/models/team", "--no-worker")
    press(page, "Test")
    shows(page, "answered, but with no text")
    page.goto("/models/bare")
    expect(page.get_by_text("Try with your own data")).to_have_count(0)
    page.goto("/new")
    expect(page.locator("[name=model] option")).to_have_text(["team", "other"])


def test_evaluators_are_found_by_everyday_words(get):
    assert {*" ".join(evaluators._ALSO_CALLED.values()).split()} <= {*keywords()}
    page = get("/", "--no-worker")
    for word, found in (("Hallucinations", "groundedness"), ("toxic", "content_safety")):
        page.goto(f"/evaluators?q={word}")
        expect(page.locator(f'a[href="/evaluators/{found}"]')).to_be_visible()
