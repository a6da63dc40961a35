import csv
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from gradewell._api.library import add_dataset, add_evaluator
from gradewell._reports.run import StoredRun
from gradewell._store import Store

QUESTIONS = [{"question": f"Where is dock {n}?", "answer": f"At gate {n}"} for n in range(4)]

FLOW = """
inputs: {question: {type: string}}
outputs: {said: {type: string, reference: "${reply.output}"}}
nodes: [{name: reply, use_variants: true}]
node_variants:
  reply:
    default_variant_id: right
    variants:
      right:
        node: {type: python, source: {type: code, path: reply.py},
               inputs: {question: "${inputs.question}", place: At gate}}
      wrong:
        node: {type: python, source: {type: code, path: reply.py},
               inputs: {question: "${inputs.question}", place: By door}}
"""
CHECK = """
inputs: {prediction: {type: string}, groundtruth: {type: string}}
outputs: {same: {type: int, reference: "${same.output}"}}
nodes:
- {name: same, type: python, source: {type: code, path: same.py},
   inputs: {a: "${inputs.prediction}", b: "${inputs.groundtruth}"}}
"""
TOOL = "from promptflow.core import tool\n@tool\n"
FILES = {
    "docks/flow.dag.yaml": FLOW,
    "docks/reply.py": TOOL + "def reply(question, place):\n    return f'{place} {question[-2]}'",
    "exact/flow.dag.yaml": CHECK,
    "exact/same.py": TOOL + "def same(a, b):\n    return int(a == b)",
    "app.py": "def ask(query):\n    return {'text': f'At gate {query[-2]}'}",
}


def press(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name, exact=True).click()


def press_enter(page):
    """The page must have loaded, or its script's history entry passes for the next navigation."""
    with page.expect_navigation():
        page.keyboard.press("Enter")


def choose(page, label, option):
    with page.expect_navigation():
        page.get_by_label(label, exact=True).select_option(label=option)


def upload(page, name, rows):
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    with page.expect_navigation():
        page.locator("[type=file]").set_input_files(name)


def expect_step(page, title):
    expect(page.locator("[aria-current=step]")).to_contain_text(title)


def download_and_run(page):
    with page.expect_download() as download:
        page.get_by_role("button", name="Download eval.yaml").click()
    download.value.save_as("eval.yaml")
    command = [sys.executable, "-m", "gradewell", "run", "eval.yaml", "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["metrics"]


@pytest.fixture
def finished(eventually):
    """A run, once it has completed, and its metrics."""

    def finished(reference):
        with Store() as store:
            eventually(lambda: not store.runs.find(reference).is_active)
            run = store.runs.find(reference)
            assert run.status == "completed", run.stop_reason
            return run, StoredRun(store, run).metrics()

    return finished


def start(page):
    press(page, "Start the evaluation")
    return re.search(r"/runs/([^/?]+)$", page.url)[1]


def test_a_spreadsheet_is_scored_with_no_model_and_nothing_typed_is_lost(
    serve, visit, markup, finished
):
    with Store() as store:
        add_dataset(store, "answers", QUESTIONS, None)
    server = serve()
    page = visit(server, "/new")
    page.get_by_label("Description").fill(markup)
    page.get_by_label("Tags").fill("team=support, draft")
    page.get_by_label("Name", exact=True).fill("1e3")
    press_enter(page)
    expect_step(page, "Data")
    press(page, "Next")
    expect(page.get_by_role("alert")).to_contain_text("Choose a file")
    upload(page, "answers.csv", [["a", "b"]])
    expect(page.get_by_role("alert")).to_contain_text("no rows in answers.csv")

    odd = "${v1.2} " + markup
    header = ["User Question", "Model.Output", odd]
    upload(page, "answers.csv", [header, [markup, "red fox", "red fox"], ["b", "red fox", "a hen"]])
    expect(page.get_by_role("heading", name="answers-2")).to_be_visible()
    press(page, "Next")
    page.go_back()  # the browser's own button shows a step again, and its form still works
    expect(page.get_by_role("cell", name=markup)).to_be_visible()
    press(page, "Next")

    expect(page.get_by_text("This server has no model yet")).to_be_visible()
    expect(page.get_by_role("button", name="Python")).to_have_count(0)
    page.get_by_role("checkbox", name="Text overlap").check()
    page.locator("#metrics-text summary").click()
    page.get_by_label("BLEU", exact=True).uncheck()
    page.get_by_label("ROUGE: Rouge type").select_option("rouge2")
    page.get_by_label("F1 score: Threshold").fill("high")
    press(page, "String check")
    press(page, "Next")
    expect(page.get_by_role("alert")).to_contain_text('must be a number, such as 0.5, not "high"')
    page.get_by_label("F1 score: Threshold").fill("0.9")
    press(page, "Next")
    page.go_back()  # to a page that was an error, and was typed in afterwards
    expect(page.get_by_label("F1 score: Threshold")).to_have_value("0.9")
    press(page, "Next")

    expect(page.get_by_label("Response", exact=True)).to_have_value("${data.Model.Output}")
    press(page, "Next")
    expect(page.get_by_role("alert")).to_contain_text("F1 score needs ground truth")
    press(page, "Drop GLEU")
    choose(page, "Ground truth", "Model.Output")
    press(page, "Next")
    expect(page.get_by_role("alert")).to_contain_text("Choose another column for response.")
    choose(page, "Ground truth", odd)
    press(page, "Target")
    expect(page.get_by_label("Description")).to_have_value(markup)
    press(page, "Review")
    expect(page.get_by_label("Estimate")).to_contain_text("0 model calls")

    expect(page.locator("main i, main img")).to_have_count(0)
    from_file = download_and_run(page)
    run, metrics = finished(start(page))

    assert metrics == from_file
    assert metrics["f1_score.f1_score"] == metrics["contains_answer.score"] == 0.5
    steps = {step.name: step for step in run.spec.evaluators}
    assert list(steps) == ["f1_score", "meteor", "rouge", "contains_answer"]
    assert steps["f1_score"].metrics[0].threshold == 0.9
    assert steps["rouge"].config["rouge_type"] == "rouge2"
    assert (run.name, run.description) == ("1e3", markup)
    assert run.tags == {"team": "support", "draft": ""}
    with Store() as store:
        assert len(store.library.versions("dataset", "answers")) == 1


def test_a_model_and_prompt_by_the_wizard_and_by_the_one_page_form(
    serve, visit, markup, offer_judge, finished
):
    questions = iter(["Is it far?", "Who pays the fee?", "When do docks open?", "Any helmets?"])

    def script(request):
        if "Bike hire" in request.text:
            return {"questions": [{"question": next(questions), "answer": "At nine"}]}
        if "polite or rude" in request.text:
            return {"reason": markup, "result": "polite"}
        return {"reason": markup, "score": 4} if "response_format" in request.body else "At nine"

    offer_judge.script = script
    with Store() as store:
        rows = [{"Question": f"Where is dock {n}?", "Expected": "At nine"} for n in range(250)]
        add_dataset(store, "docks", rows, None)
        add_dataset(store, "docks", QUESTIONS, None)
    server = serve()
    page = visit(server, "/new")
    page.get_by_role("radio", name="A model and prompt").check()
    page.get_by_role("radio", name="Simulate a user").wait_for()
    page.get_by_text("Prompt catalog").click()
    with page.expect_navigation():
        page.get_by_role("button", name="Short factual answer").click()
    for number, question in enumerate(["Dropped", "Open on Sundays?"]):
        press(page, "Add an example")
        page.get_by_label("The user says").nth(number).fill(question)
        page.get_by_label("The model should reply").nth(number).fill("Yes")
    press(page, "Remove example 1")
    page.get_by_label("User message").fill("Asked: {{query}}")
    page.get_by_label("Temperature").fill("3")
    press(page, "Next")
    expect(page.get_by_role("alert")).to_contain_text("Temperature must be a number from 0 to 2")
    page.get_by_label("Temperature").fill("0.3")
    page.get_by_label("Max response length").fill("50")
    press(page, "Next")

    with page.expect_navigation():
        page.get_by_role("radio", name="Generate questions").check()
    page.get_by_label("Number of questions").fill("2")
    page.get_by_label("Topic", exact=True).fill("Bike hire")
    press_enter(page)
    expect(page.get_by_role("cell", name="Is it far?")).to_be_visible()
    press(page, "Regenerate")
    expect(page.get_by_role("cell", name="Any helmets?")).to_be_visible()
    press(page, "Next")
    press(page, "Label model")
    press(page, "Skip to the review")
    # For each row: the target, four of the five usual judged metrics (no context), and the grader.
    expect(page.get_by_label("Estimate")).to_contain_text("12 model calls")
    press(page, "Try on 2 rows")
    expect(page.get_by_label("Trial")).to_contain_text(re.compile(r"Coherence\s+4"))
    expect(page.get_by_label("Trial")).to_contain_text(markup)
    assert page.request.get("/api/v1/runs").json()["data"] == []
    with Store() as store:
        assert [each.name for each in store.library.newest("dataset")] == ["docks"]

    run, metrics = finished(start(page))
    assert (metrics["coherence.coherence"], metrics["f1_score.f1_score"]) == (4, 1)
    assert metrics["tone.score"] == 1
    assert run.spec.versions["data"] == "bike-hire-questions@1"
    asked = next(each.body for each in offer_judge.requests if "Asked: Any helmets?" in each.text)
    system, *others = (message["content"] for message in asked["messages"])
    assert system.startswith("Reply with the answer alone")
    assert others == ["Open on Sundays?", "Yes", "Asked: Any helmets?"]
    assert (asked["temperature"], asked.get("max_tokens") or asked["max_completion_tokens"]) == (
        0.3,
        50,
    )

    page.goto("/new?model=team&dataset=docks@1&evaluator=fluency")
    press(page, "Review")
    expect(page.get_by_label("Estimate")).to_contain_text("500 model calls")
    expect(page.get_by_label("Estimate")).to_contain_text("Scaled up from 100 of the 250 rows")

    page.goto("/new/model?model=team")
    page.get_by_label("System message").fill("Be brief.")
    upload(page, "Mine (final).csv", [["Frage", "answer"], ["Wann?", "At nine"]])
    page.get_by_role("checkbox", name="AI-assisted quality").uncheck()
    press(page, "Start the evaluation")
    expect(page.get_by_role("alert")).to_contain_text("The target needs query")
    choose(page, "Query for the target", "Frage")
    run, metrics = finished(start(page))
    assert (run.name, metrics["f1_score.f1_score"]) == ("team on Mine-final", 1)
    assert "coherence.coherence" not in metrics
    assert offer_judge.requests[-1].text == "Be brief.\nWann?"


def test_a_flows_variants_a_batch_run_and_a_named_target(serve, visit, finished):
    for name, text in FILES.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    Path("gradewell.toml").write_text(
        '[flows]\ndocks = "docks"\nexact = "exact"\n[targets]\nbot = "app.py:ask"\n'
    )
    with Store() as store:
        add_dataset(store, "questions", QUESTIONS, None)
        add_evaluator(store, "strict", {"use": "f1_score", "threshold": 1}, None)
    server = serve()
    page = visit(server, "/new?flow=docks&custom=1", java_script_enabled=False)
    page.get_by_role("checkbox", name="right").check()
    page.get_by_role("checkbox", name="wrong").check()
    press(page, "Next")
    page.get_by_role("radio", name="Pick a dataset").check()
    page.get_by_label("Dataset", exact=True).select_option("questions")
    press(page, "Next")
    for name in ("exact", "strict", "Text overlap"):
        page.get_by_role("checkbox", name=name, exact=name == "exact").check()
    press(page, "Next")
    expect(page.get_by_label("question for the target")).to_have_value("${data.question}")
    expect(page.get_by_label("prediction")).to_have_value("${target.said}")
    press(page, "Next")
    press(page, "Start the evaluation")
    (right, good), (wrong, bad) = (finished(f"questions [reply.{v}]") for v in ("right", "wrong"))
    assert page.url.endswith(f"/compare?baseline={right.id}&run={wrong.id}")
    page.reload()
    expect(page.get_by_label("Verdict")).to_contain_text("4 rows")
    assert (good["exact.same"], good["strict.f1_score"], good["f1_score.f1_score"]) == (1, 1, 1)
    assert (bad["exact.same"], bad["f1_score.f1_score"]) == (0, pytest.approx(1 / 3))
    assert right.spec.versions["strict"] == "strict@1"

    page = visit(server, "/new?flow=docks&dataset=questions")
    press(page, "Metrics")
    press(page, "Nothing: only collect the responses")
    press(page, "Next")
    run, _ = finished(start(page))
    assert (run.rows_done, run.spec.evaluators) == (4, [])

    page.goto("/new?dataset=questions&evaluator=f1_score")
    page.get_by_role("radio", name="An application").check()
    press(page, "Mapping")
    page.get_by_label("Other outputs of the target").fill("text")
    press(page, "Add")
    choose(page, "Response", "Target: text")
    press(page, "Next")
    assert download_and_run(page)["f1_score.f1_score"] == 1
    assert finished(start(page))[1]["f1_score.f1_score"] == 1


def test_criteria_are_typed_in_and_name_their_metrics(offer_judge, serve, visit, finished):
    offer_judge.script = 1
    page = visit(serve(), "/new?evaluator=criterion")
    press(page, "Next")
    upload(page, "answers.csv", [["query", "response"], ["When?", "At noon [1]."]])
    press(page, "Next")
    page.get_by_label("What must be true").fill(
        "The answer cites a source\n\nIt is brief, and kind"
    )
    press(page, "Skip to the review")
    _, metrics = finished(start(page))
    assert metrics["answer_cites_a_source.criterion"] == 1
    assert metrics["it_is_brief_and_kind.criterion"] == 1
    assert sum("The answer cites a source" in each.text for each in offer_judge.requests) == 1
