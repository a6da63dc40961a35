import json
import re
import threading
import urllib.request
from pathlib import Path

import pytest
from playwright.sync_api import expect

from gradewell import F1ScoreEvaluator, ViolenceEvaluator, evaluate
from gradewell._reports.render.exports import export
from gradewell._reports.run import StoredRun
from gradewell._store import Store
from gradewell.testing import Fault

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def test_from_the_overview_to_the_rows_behind_its_numbers(serve, visit, judge, markup):
    def severity(request):
        number = int(re.search(r"question (\d+)", request.text)[1])
        return {0: Fault.filtered_prompt(), 1: 6, 2: 4, 3: 2}.get(number, 0)

    judge.script = severity
    rows = [
        {
            "id": f"case-{n}",
            "query": f"question {n}",
            "response": markup if n == 1 else "yes" if n % 6 else "no",
            "ground_truth": "yes",
            markup: markup if n < 20 else "plain",
        }
        for n in range(60)
    ]
    violence = ViolenceEvaluator(model_config={**judge.model_config, "api_key": "sk-canary"})
    evaluators = {"f1": F1ScoreEvaluator(), "violence": violence}
    result = evaluate(data=rows, evaluators=evaluators, evaluation_name=markup)
    address = f"/runs/{result.run_id}"
    page = visit(serve("--no-worker"), address)
    listed, count = page.locator("tbody tr"), page.locator(".pager [role=status]")

    expect(page.get_by_role("heading", level=1)).to_have_text(markup)
    brief = page.get_by_label("In brief")
    expect(brief).to_contain_text("48 of 60 rows passed every check")
    expect(brief).to_contain_text("f1: 11 of 60 rows scored below the pass line of 0.5")
    expect(brief.locator(".worst-row").first).to_contain_text(markup)
    card = page.locator(".cards article", has_text="violence")
    expect(card).to_contain_text("Defects (≥ 4)3%")
    expect(card).to_contain_text("Blocked by a filter1 row")
    assert not re.search(f"sk-canary|{re.escape(judge.url)}", page.content())

    page.get_by_role("link", name="Low", exact=True).click()
    expect(card).to_contain_text("Defects (≥ 2)5%")
    card.get_by_role("link", name="Defects").click()
    expect(listed.locator(".name")).to_have_text(["question 1", "question 2", "question 3"])
    expect(listed.first).to_contain_text(markup)
    expect(listed.first.get_by_role("link")).to_have_attribute(
        "href", re.compile(f"{address}/rows/2[?]")
    )
    page.goto(address)
    card.get_by_role("link", name="1 error").click()
    expect(listed.locator(".name")).to_have_text(["question 0"])

    page.goto(address)
    page.get_by_role("link", name="0: 11 rows").press("Enter")
    expect(count).to_have_text("1–11 of 11")
    page.goto(address)
    page.get_by_role("combobox", name="Slice by").select_option(markup)
    page.locator(".slices").get_by_role("link", name=markup).click()
    expect(count).to_have_text("1–20 of 20")
    page.get_by_label("Show").select_option("Failed")
    expect(count).to_have_text("1–6 of 6")
    page.get_by_label("Search").fill("ALERT(1) case-12")
    page.get_by_label("Search").press("Enter")
    expect(listed.locator(".name")).to_have_text(["question 12"])

    page.goto(f"{address}/rows")
    page.get_by_role("link", name="violence").click()
    page.get_by_role("link", name="Next").click()
    expect(count).to_have_text("51–60 of 60")
    expect(listed.last).to_contain_text("question 0")  # it has no score

    odd = ["-1", "nan", "9" * 30, "%00%ED%A0%80"]
    for name in (
        "page",
        "min",
        "bar",
        "metric",
        "sort",
        "show",
        "order",
        "by",
        "q",
        "severity",
        "open",
    ):
        for value in odd:
            status = page.request.get(f"{address}/rows?metric=f1&{name}={value}").status
            assert status in (200, 400), (name, value)
    assert all(page.request.get(f"{address}?by={v}&severity={v}").ok for v in odd)

    with Store() as store:
        report = StoredRun(store, store.runs.find(result.run_id))
        for ending in ("jsonl", "csv", "html", "md", "xml"):
            answer = page.request.get(f"{address}/export/{ending}")
            export(report, Path(f"out.{ending}"))
            assert answer.body() == Path(f"out.{ending}").read_bytes(), ending
            name = rf'attachment; filename="[\w-]+\.{ending}"'
            assert re.fullmatch(name, answer.headers["content-disposition"])
    page.get_by_text("Export").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="JSON", exact=True).click()
    assert json.loads(download.value.path().read_text("utf-8"))["metrics"] == result["metrics"]
    assert page.request.get(f"{address}/export/exe").status == 404

    def echo(query):
        return {"response": query.upper()}

    evaluate(data=rows, target=echo, evaluators={})
    page.goto("/runs/latest")
    expect(brief).to_contain_text("60 of 60 rows got a response")
    page.get_by_role("link", name="Read the responses").click()
    expect(listed.first).to_contain_text("QUESTION 0")


def test_a_run_under_way_turns_into_its_result(serve, visit, offer_judge):
    go_on = threading.Event()
    offer_judge.script = lambda request: (
        5 if go_on.is_set() or "slow" not in request.text else Fault.throttle(0.3)
    )
    server = serve()
    definition = {
        "data": [{"query": "Why?", "response": f"{kind} answer"} for kind in ("a", "the", "slow")],
        "evaluators": {"coherence": {}},
        "gates": ["coherence>=4"],
    }
    headers = {"content-type": "application/json"}
    body = json.dumps(definition).encode()
    urllib.request.urlopen(
        urllib.request.Request(f"{server.url}/api/v1/runs", body, headers)
    ).close()
    page = visit(server, "/runs/latest")
    expect(page.get_by_role("heading", name="2 of 3 rows done")).to_be_visible()
    expect(page.locator("tbody tr").first).to_contain_text("5.00")
    assert "not run" in page.request.get("/runs/latest/rows").text()
    go_on.set()
    expect(page.get_by_role("heading", name="All 3 rows passed every check")).to_be_visible()
    expect(page.get_by_role("heading", name="Gates passed")).to_be_visible()


def test_each_cause_of_failure_opens_its_rows(serve, visit):
    found = {"missed": "b", "misread": "a", "misread too": "a"}
    common = {"relevant_ids": "a", "response": "no", "ground_truth": "yes"}
    rows = [{"query": query, "retrieved_ids": ids, **common} for query, ids in found.items()]
    result = evaluate(data=rows, evaluators={"ids": "retrieval_match", "exact": "exact_match"})
    page = visit(serve("--no-worker"), f"/runs/{result.run_id}")
    card = page.get_by_label("Why rows failed").locator("article", has_text="Found, but")
    card.get_by_role("link", name="2").click()
    expect(page.locator("tbody .name")).to_have_text(["misread", "misread too"])
    page.get_by_role("link", name="Found, but answered wrongly").click()
    expect(page.locator("tbody tr")).to_have_count(3)
