"""A list of rows says what each is about and why it failed, and its rows' pages agree with it."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from gradewell import ContentSafetyEvaluator, evaluate
from gradewell._reports.measures import titled
from gradewell._reports.rows.excerpts import readable
from tests.conftest import REPOSITORY

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

HARMS = ("violence", "sexual", "self_harm", "hate_unfairness")


def talk(number):
    said = {"system": "You help. " * 40, "user": f"red fox {number}", "assistant": f"Sure {number}"}
    return {"messages": [{"role": role, "content": text} for role, text in said.items()]}


def test_from_a_safety_run_s_line_to_its_rows(serve, visit, judge, gradewell, write_rows):
    def script(request):
        level = {1: 6, 3: 2, 4: 2}.get(int(re.search(r"red fox (\d)", request.text)[1]), 0)
        levels = dict.fromkeys(HARMS, 0) | {"violence": level}
        return {harm: {"reason": f"Level {n}.", "score": n} for harm, n in levels.items()}

    judge.script = script
    rows = [{"conversation": talk(n), "expected_calls": [], "note": ""} for n in range(6)]
    assert gradewell("datasets", "add", "chats", write_rows(rows)).code == 0
    evaluators = {"content_safety": ContentSafetyEvaluator(model_config=judge.model_config)}
    evaluate(data="dataset:chats", evaluators=evaluators, tags={"team": "night shift"})
    shown = gradewell("show").out
    assert ("red fox 1" in shown, "Sure 1" in shown, "You help" in shown) == (True, True, False)
    assert "content_safety defect rate 17%" in " ".join(gradewell("runs").out.split())

    page = visit(serve("--no-worker"), '/runs?q="night shift"')
    expect(page.locator(".headlines div").first).to_contain_text("Content safety defect rate")
    page.locator("tbody .name").click()
    expect(page.get_by_role("link", name="chats@1").first).to_have_attribute(
        "href", "/datasets/chats@1"
    )
    card = page.locator(".cards article", has_text="Content safety: Violence")
    expect(card).to_contain_text("content_safety.violence")
    expect(page.get_by_label("flagged: 1 row").locator(".bar.fail")).to_have_count(1)
    page.get_by_role("link", name="Low", exact=True).click()
    card.get_by_role("link", name="Defects").click()
    expect(page.locator("tbody .name")).to_have_text(["red fox 1", "red fox 3", "red fox 4"])
    expect(page.locator("tbody .why").last).to_have_text("Content safety: Violence: Level 2.")
    expect(page.locator("tbody .said").last).to_contain_text("Sure 4")

    page.get_by_role("link", name="red fox 1").click()
    page.get_by_role("link", name="Next").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Row 4 of 6")
    expect(page.locator(".verdict .title .badge.fail b")).to_have_text(["2", "flagged"])
    expect(page.locator(".value", has_text="expected_calls")).to_contain_text("Empty")
    page.get_by_role("link", name="Next").click()
    expect(page.get_by_text("Number 3 of the 3 in the list.")).to_be_visible()
    expect(page.locator("a", has_text="Next")).to_have_attribute("aria-disabled", "true")
    page.get_by_label("Breadcrumb").get_by_role("link", name="Rows").click()
    expect(page.locator("tbody tr")).to_have_count(3)

    for words, count in (('"fox 3"', 1), ('"3 fox"', 0), ("3 fox", 1), ("“RED  fox” sure", 6)):
        page.goto(f"/runs/latest/rows?q={words}")
        expect(page.locator("tbody tr")).to_have_count(count)


def test_the_worst_repeat_is_quoted_though_it_has_no_pass_line(gradewell):
    replies = iter(["calm", "rough", "calm"])
    evaluate(
        data=[{"query": "Well?"}],
        target=lambda query: {"response": next(replies)},
        evaluators={"harm": lambda response: {"violence_score": 6 * (response == "rough")}},
        repeats=3,
        concurrency=1,
    )
    shown = gradewell("show").out
    assert ("rough" in shown, "calm" in shown) == (True, False)


def test_a_tool_call_is_told_once():
    call = {"id": "1", "type": "function", "function": {"name": "find_dock", "arguments": "{}"}}
    message = {"role": "assistant", "content": None, "tool_calls": [call]}
    assert readable([message]).count("find_dock") == 1


def test_a_report_has_titles_and_the_means_that_detail_a_metric(gradewell):
    labels = [{"document_id": "a", "query_relevance_label": 4}]
    found = ([{"document_id": name, "relevance_score": 1}] for name in "ab")
    rows = [{"retrieval_ground_truth": labels, "retrieved_documents": each} for each in found]
    evaluate(data=rows, evaluators={"document_retrieval": {}}, output_path="report.html")
    text = " ".join(re.sub("<[^>]+>", " ", Path("report.html").read_text("utf-8")).split())
    for expected in ("Document retrieval 0.500", "XDCG@3", "Fidelity 0.500", "Holes ratio 0.500"):
        assert expected in text
    assert "In a gate document_retrieval" in text
    assert re.search(r"xdcg@3 +25.5 .*\n +fidelity +0.500 ", gradewell("show").out)


def test_pages_call_a_metric_by_its_title_and_leave_quoted_text_alone(serve, visit, gradewell):
    def app(query):
        if query == "q1":
            return {"response": "number_match", "retrieved_ids": [{"no id": 1}]}
        found = [] if query.startswith("x") else ["a"]
        return {"response": str(len(found)), "retrieved_ids": found}

    rows = [
        {"query": f"{'q' if n % 4 else 'x'}{n}", "tier": "ab"[n % 4 == 0], "relevant_ids": ["a"]}
        | {"ground_truth": "1"}
        for n in range(40)
    ]
    for name in ("old", "new"):
        evaluators = {"retrieval_match": {}, "number_match": {}}
        evaluate(data=rows, target=app, evaluators=evaluators, evaluation_name=name)
    gradewell("export", "new", "report.html")
    page = visit(serve("--no-worker"), "/runs")
    for address, expected in {
        "/runs/new": "judged by Retrieval match: Recall, and the answer by Number match.",
        "/runs/new/rows?show=errors": "Retrieval match failed: ",
        "/runs/new/explain?metric=number_match": "Number match 0: Expected 1",
        "/compare?baseline=old&run=new&view=ranking": "the mean of Retrieval match: Recall, ",
        Path("report.html").resolve().as_uri(): "Retrieval match failed on 1 of 40 rows",
    }.items():
        with page.context.new_page() as other:
            other.goto(address)
            expect(other.locator("main")).to_contain_text(expected)
            other.evaluate("document.querySelectorAll('main code').forEach(e => e.remove())")
            assert "retrieval_match" not in other.inner_text("main")
    assert titled("f1_score 0: f1_score", {"f1_score": "F1"}) == "F1 0: f1_score"


def test_a_live_conversation_and_a_classifier_on_a_phone(serve, visit, gradewell):
    for example in ("classifier", "conversation"):
        gradewell("run", REPOSITORY / "examples" / example / "eval.yaml")
    page = visit(serve("--no-worker"), "/runs/few-words", viewport={"width": 390, "height": 800})
    cut_off = "all => all.map(each => each.scrollWidth > each.clientWidth)"
    assert page.locator(".scrolls:has(.classes)").evaluate_all(cut_off) == [False, False]
    page.goto("/runs/attentive/rows/1")
    output = page.get_by_label("Output", exact=True)
    for told in ("Calls book_table", "A table on Friday", "Booked for Okafor"):
        expect(output.get_by_text(told)).to_have_count(1)
