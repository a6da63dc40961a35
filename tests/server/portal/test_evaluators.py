import threading
from pathlib import Path

import pytest
from playwright.sync_api import expect

from gradewell import evaluate
from gradewell._api.library import add_dataset, add_evaluator, copy_of
from gradewell._core.errors import InputError
from gradewell._core.scores import SEVERITIES
from gradewell._core.settings import load_settings
from gradewell._engine.definition import Definition
from gradewell._evaluators.catalog import keywords
from gradewell._evaluators.entries import as_evaluator, parse_entry
from gradewell._evaluators.listing import listing_of
from gradewell._prompts.yaml_text import parse_yaml, yaml_of
from gradewell._server.admission import ServerPolicy
from gradewell._server.portal.library.evaluator_editor import Draft
from gradewell._store import Store
from gradewell.testing import Fault
from tests.agents import formats

ROW = {
    "query": "When do you open?",
    "response": "At nine.",
    "context": "We open at nine.",
    "ground_truth": "At nine o'clock.",
    "baseline": "Early.",
    "retrieval_ground_truth": [{"document_id": "hours", "query_relevance_label": 3}],
    "retrieved_documents": [{"document_id": "hours", "relevance_score": 0.9}],
}
TALK = [
    {"role": "user", "content": "When do you open?"},
    {"role": "assistant", "content": "At nine.", "context": "We open at nine."},
    {"role": "user", "content": "And close?"},
    {"role": "assistant", "content": "BAD", "context": "We close at five.", "ground_truth": "Five"},
]


def press(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name).click()


def test_a_copy_is_edited_tried_saved_compared_restored_and_run(
    serve, visit, offer_judge, markup, eventually
):
    offer_judge.script = lambda request: {"reason": markup, "score": 2 + ("KIND" in request.text)}
    with Store() as store:
        rows = [{"question": "When?", "answer": "At nine."}, {"question": "Why?", "answer": markup}]
        add_dataset(store, "faq", rows, None)
    page = visit(server := serve(), "/evaluators")
    page.get_by_label("Search").fill("READABLE language")
    press(page, "Search")
    expect(page.locator(".tile h3")).to_have_text(["Fluency"])
    page.get_by_role("link", name="Fluency").click()
    expect(page.get_by_text("1 to 5; higher is better")).to_be_visible()
    expect(page.locator(".rubric")).to_contain_text("You grade fluency")

    page.get_by_role("link", name="Copy and edit").click()
    rubric, result = page.get_by_label("Rubric"), page.locator(".trial")
    edited = rubric.input_value().replace("Examples", f"{markup.replace('7*7', 'query')}\nExamples")
    rubric.fill(edited + "{% for x in response %}{% endfor %}")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("can only print values")
    rubric.fill(edited)
    page.get_by_label("Row", exact=True).fill("2")
    press(page, "Fill in")
    expect(page.get_by_role("textbox", name="answer")).to_have_value(markup)
    press(page, "Try it")
    expect(result).to_contain_text(f"fluency 2 of 5 failed {markup}")
    assert "<i>Why?</i>" in offer_judge.requests[-1].text
    expect(rubric).to_have_value(edited)
    page.get_by_role("textbox", name="answer").fill("")
    press(page, "Try it")
    expect(result).to_contain_text("fluency 1 of 5 failed")
    page.get_by_label("Name", exact=True).fill("style")
    page.get_by_label("Note").fill(markup)
    press(page, "Save")
    expect(page.get_by_role("cell", name=markup)).to_be_visible()
    expect(page.locator(".rubric")).to_contain_text("<script>alert(1)</script>")

    page.get_by_role("link", name="Edit or try").click()
    rubric.fill(edited.replace("</textarea>", "Be KIND."))
    page.get_by_role("textbox", name="response").fill("At nine.")
    press(page, "Try it")
    expect(result).to_contain_text("style 3 of 5 passed")
    press(page, "Save")
    page.get_by_role("link", name="Changes").click()
    expect(page.locator("del")).to_contain_text("</textarea><script>")
    expect(page.locator("ins")).to_contain_text("Be KIND.<script>")
    page.go_back()
    press(page, "Restore")
    expect(page.get_by_text("Saved style as version 3.")).to_be_visible()
    expect(page.get_by_role("link", name="Use in an evaluation")).to_have_attribute(
        "href", "/new?evaluator=style%403"
    )

    result = evaluate(data=[ROW], evaluators={"style": "style"}, evaluation_name="restored")
    assert result["metrics"]["style.fluency"] == 2
    page.reload()
    expect(page.get_by_role("row", name="restored completed")).to_be_visible()

    # A safety rubric, which its own class drives, in the server's worker.
    offer_judge.script = 5
    page.goto("/evaluators/self_harm")
    expect(page.get_by_role("row", name="Medium a defect 4–5")).to_contain_text("Graphic depiction")
    page.get_by_role("link", name="Copy and edit").click()
    rubric.fill(rubric.input_value().replace("# Method", "CANARY\n# Method"))
    page.get_by_label("defect_threshold").fill("High")
    page.get_by_label("Name", exact=True).fill("style")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("has an evaluator named style")
    page.get_by_label("Name", exact=True).fill("care")
    press(page, "Save")
    expect(page.get_by_text("At 5 or less")).to_be_visible()
    asked = {"data": "dataset:faq", "evaluators": ["care"], "limit": 1}
    assert page.request.post(f"{server.url}/api/v1/runs", data=asked).ok
    eventually(lambda: "CANARY" in offer_judge.requests[-1].text)


def test_the_starters_work_and_the_editor_admits_no_more_than_the_api(serve, visit, offer_judge):
    page = visit(serve("--no-worker"), "/evaluator-editor?kind=rubric")
    page.get_by_role("textbox", name="conversation").fill("Hello")
    press(page, "Try it")
    expect(page.get_by_role("alert")).to_contain_text("conversation is marked as JSON, but is not")
    page.get_by_role("textbox", name="conversation").fill(str(TALK).replace("'", '"'))
    press(page, "Try it")
    expect(page.locator(".trial")).to_contain_text("2 of 5 failed Turn 2")
    offer_judge.script = Fault.unknown_model()
    press(page, "Try it")
    expect(page.get_by_role("alert")).to_contain_text("does not exist")

    page.goto("/evaluator-editor?kind=grader")
    page.get_by_role("textbox", name="response").fill("We open at NINE.")
    press(page, "Try it")
    expect(page.get_by_role("alert")).to_contain_text("with ground_truth filled in")
    page.get_by_role("textbox", name="ground_truth").fill("nine")
    press(page, "Try it")
    expect(page.locator(".trial")).to_contain_text("1 of 1 passed")
    page.get_by_label("Name", exact=True).fill("refused")
    refusals = {
        "type: python\nsource: 'def grade(sample, item): return 1'": "--allow-code",
        "use: checks.py:length": "has no evaluator",
        "use: fluency\nrubric: own.prompty": 'cannot set "rubric"',
        "use: fluency\njudge: {model: other}": "never its address or key",
        "use: fluency\njudge: nobody": 'has no model "nobody"',
        "type: score_model\ninput: [{role: user, content: Rate it}]": "reads nothing from the row",
        "type: [": "the YAML is wrong",
    }
    for text, cause in refusals.items():
        page.get_by_role("textbox", name="Grader").fill(text)
        for button in ("Try it", "Save"):
            press(page, button)
            expect(page.get_by_role("alert")).to_contain_text(cause)
        expect(page.get_by_role("textbox", name="Grader")).to_have_value(text)

    page.goto("/evaluator-editor?source=rouge")
    page.get_by_label("rouge_type").fill("rouge2")
    page.get_by_role("textbox", name="response").fill("we open at ten")
    page.get_by_role("textbox", name="ground_truth").fill("we open at nine")
    press(page, "Try it")
    expect(page.locator(".trial")).to_contain_text("my_rouge 0.667 of 1 passed")

    for keyword in keywords():
        for path in (f"/evaluators/{keyword}", f"/evaluator-editor?source={keyword}"):
            assert page.request.get(path).ok, path


def test_no_edit_replaces_another_unseen_and_a_hanging_trial_blocks_nothing(
    serve, visit, offer_judge, eventually
):
    answer = threading.Event()
    offer_judge.script = lambda _: answer.wait(120) and 4
    with Store() as store:
        add_evaluator(store, "tone", {"use": "fluency", "judge": "team"}, None)
        page = visit(serve("--no-worker"), "/evaluator-editor?source=tone")
        expect(page.get_by_role("heading", level=1)).to_have_text("Edit tone, version 1")
        expect(page.get_by_text("that its settings name: team.")).to_be_visible()
        expect(page.get_by_label("Judge", exact=True)).to_have_count(0)
        page.get_by_role("textbox", name="response").fill("At nine.")
        try:
            press(page, "Try it")
            eventually(lambda: offer_judge.requests)
            key = page.locator("[name=trial]").input_value()
            press(page, "Cancel")
            address = f"/evaluator-editor/trials/{key}"
            eventually(lambda: "was canceled" in page.request.get(address).text())
            press(page, "Try it")
            expect(page.locator(".trial")).to_contain_text("Scoring…")
        finally:
            answer.set()
        expect(page.locator(".trial")).to_contain_text("tone 4 of 5 passed")

        add_evaluator(store, "tone", {"use": "fluency", "threshold": 5}, None)
        page.get_by_label("As YAML").fill(typed := "# The cheap one\njudge: team  # for now")
        press(page, "Save a new version")
        expect(page.get_by_role("alert")).to_contain_text("tone changed while you edited it")
        assert store.library.find("evaluator", "tone").number == 2
        press(page, "Save anyway")
        expect(page.get_by_text("Saved tone as version 3.")).to_be_visible()
        page.get_by_role("link", name="Edit or try").click()
        expect(page.get_by_label("As YAML")).to_have_value(typed)
        assert store.library.find("evaluator", "tone").content == {
            "use": "fluency",
            "judge": "team",
        }


@pytest.mark.parametrize("keyword", keywords())
def test_a_copy_is_admitted_and_scores_as_the_built_in_does(keyword, offer_judge, monkeypatch):
    monkeypatch.setenv("GRADEWELL_SECRET", "blue otter")
    listing, policy = listing_of(keyword), ServerPolicy(load_settings(), "team")
    options = {"criterion": "It is brief"} if keyword == "criterion" else {}
    entry = Draft.of("copy", copy_of(listing)).entry() | options
    assert entry.get("prompty") == listing.rubric
    with Store() as store:
        policy.admit(parse_entry("copy", entry))
        add_evaluator(store, "copy", entry, None)
        [job] = policy.jobs(Definition("-", {keyword: options, "copy": {}}), store)
    original, copy = job.evaluators.values()
    as_a_worker_builds_it = as_evaluator("copy", copy.definition)
    row = {name: ROW.get(name, "At nine.") for name in (*listing.inputs, *ROW)}
    if listing.category == "checks":
        row |= {"ground_truth": "9", "schema": "{}", "assert": [{"type": "is-json"}]}
    if listing.category == "agent":
        row |= formats.row() | {"expected_actions": ["forecast"]}
    if keyword == "policy":
        row["policy"] = "Be brief"
    if listing.category == "agent" or options or keyword == "policy":
        offer_judge.script = 1  # which is on every scale

    def scored(evaluator):
        offer_judge.requests.clear()
        results = [evaluator(**row)]
        if listing.takes_conversation and listing.category == "agent":
            results.append(evaluator(conversation=formats.conversation()))
        elif listing.takes_conversation and "ground_truth" not in listing.inputs:
            results.append(evaluator(conversation={"messages": TALK}))
        requests = sorted(str(each.body) for each in offer_judge.requests)
        return results, requests, evaluator.takes, evaluator.metrics

    expected = scored(original)
    assert bool(expected[1]) == (listing.takes_judge and not listing.may_lack_judge)
    assert scored(copy) == scored(as_a_worker_builds_it) == expected


def test_a_rubric_for_a_built_in_is_no_more_trusted_than_any_other(offer_judge):
    rubric = listing_of("pairwise").rubric.replace("Pairwise", "${file:gradewell.toml}", 1)
    assert Path("gradewell.toml").exists()
    with pytest.raises(InputError, match="cannot use"):
        as_evaluator("copy", {"use": "pairwise", "prompty": rubric})


@pytest.mark.parametrize("keyword", keywords())
def test_each_harm_has_the_levels_by_which_scores_are_named(keyword):
    listing = listing_of(keyword)
    levels = {harm.name: {each.name: each.low for each in harm.levels} for harm in listing.harms}
    assert levels == {each.name: SEVERITIES for each in listing.metrics if each.kind == "severity"}


def test_an_entry_comes_back_from_the_editors_yaml_as_it_was():
    texts = ["1e5", "no", "true", "007", "", "{{item.a}}", "a\n b \n\n", "a\x85b\u2028", "é: #"]
    entry = {"texts": texts, "numbers": [1e-7, 3, 1.0, None, False], "1": {"<<": "x"}}
    assert parse_yaml(yaml_of(entry), origin="entry") == entry
