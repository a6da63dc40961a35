"""A list of rows says what each is about and why it failed, and its rows' pages agree with it."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from gradewell import ContentSafetyEvaluator, evaluate
from gradewell._reports.rows.excerpts import readable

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

    page = visit(serve("--no-worker"), '/runs?q="night shift"')
    expect(page.locator(".headlines div").first).to_contain_text("Content safety defect rate")
    page.locator("tbody .name").click()
    expect(page.get_by_role("link", name="chats@1").first).to_have_attribute(
        "href", "/datasets/chats@1"
    )
    card = page.locator(".cards article", has_text="Content safety: Violence")
    expect(card).to_contain_text("content_safety.violence")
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


def test_a_report_has_titles_and_the_means_that_detail_a_metric():
    labels = [{"document_id": "a", "query_relevance_label": 4}]
    found = ([{"document_id": name, "relevance_score": 1}] for name in "ab")
    rows = [{"retrieval_ground_truth": labels, "retrieved_documents": each} for each in found]
    evaluate(data=rows, evaluators={"document_retrieval": {}}, output_path="report.html")
    text = " ".join(re.sub("<[^>]+>", " ", Path("report.html").read_text("utf-8")).split())
    for expected in ("Document retrieval 0.500", "XDCG@3", "Fidelity 0.500", "Holes ratio 0.500"):
        assert expected in text
    assert "In a gate document_retrieval" in text
