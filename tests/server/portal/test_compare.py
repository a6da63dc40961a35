import json
import re

import pytest
from playwright.sync_api import expect

from gradewell import F1ScoreEvaluator, ViolenceEvaluator, compare, evaluate
from gradewell._store import Store

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

TRUTH = "the parcel arrives on monday by noon"


def run(name, responses, **evaluators):
    rows = [
        {"id": n, "query": f"question {n}", "response": text, "ground_truth": TRUTH}
        for n, text in enumerate(responses)
    ]
    evaluators = evaluators or {"f1": F1ScoreEvaluator()}
    return evaluate(data=rows, evaluators=evaluators, evaluation_name=name).run_id


def test_from_the_picker_to_the_rows_and_a_download(serve, visit, markup):
    old = run("old", ["the parcel arrives on friday"] * 29 + [TRUTH])
    server = serve("--no-worker")
    page = visit(server, "/compare", permissions=["clipboard-read", "clipboard-write"])
    expect(page.get_by_text("It takes two runs to compare")).to_be_visible()

    new = run(markup, [TRUTH] * 29 + [f"the parcel arrives on monday by {markup}"])
    run("other", [TRUTH] * 30, length=lambda response: len(response))
    page.reload()
    page.get_by_label("old as the baseline").check()
    page.get_by_label("Compare other").check()
    page.get_by_role("button", name="Compare").click()
    expect(page.get_by_role("alert")).to_contain_text("no metric in common")
    expect(page.get_by_label("old as the baseline")).to_be_checked()
    expect(page.get_by_label("Compare other")).to_be_checked()
    page.get_by_label("Compare other").uncheck()
    page.locator(f"[name=run][value='{new}']").check()
    page.get_by_role("button", name="Compare").click()

    address = f"{server.url}/compare?baseline={old}&run={new}"
    expect(page).to_have_url(address)
    verdict = page.get_by_label("Verdict").get_by_role("heading")
    expect(verdict).to_have_text(f"{markup} is better on 1 metric, and worse on none.")
    change = compare(old, new)["f1.f1_score"]
    expect(page.get_by_label("Changes")).to_contain_text(change.interval)
    page.get_by_role("link", name="Copy link").click()
    expect(page.get_by_role("link", name="Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == address

    page.get_by_text("Download").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="JSON").click()
    saved = json.loads(download.value.path().read_text("utf-8"))
    assert saved["metrics"]["f1.f1_score"]["delta"] == change.delta

    page.get_by_role("link", name="Rows side by side").click()
    worst = page.locator(".pair").first
    expect(worst.get_by_role("heading")).to_have_text("Row 30 question 29")
    expect(worst.locator("del")).to_have_text("noon")
    expect(worst.locator("ins")).to_have_text(markup)
    expect(worst.get_by_role("link").last).to_have_attribute("href", f"/runs/{new}/rows/30")
    page.get_by_role("link", name="Better 29").click()
    page.get_by_label("Metric").select_option("f1.f1_score")
    expect(page).to_have_url(f"{address}&view=rows&rows=better&metric=f1.f1_score")
    page.get_by_role("link", name="Next").click()
    expect(page.locator(".pair")).to_have_count(9)

    page.set_viewport_size({"width": 390, "height": 800})
    left, right = (each.bounding_box() for each in worst.locator(".panel").all())
    assert left["y"] + left["height"] <= right["y"]
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.get_by_role("link", name="Swap").click()
    expect(verdict).to_have_text("old is worse on 1 metric, and better on none.")

    for odd, status in {
        "&view=rows&page=-1&metric=%00&rows=severer&focus=x": 200,
        f"&view=rows&page={'9' * 5000}": 200,
        "&id_column=%00": 400,
        "&cluster_by=nothing": 400,
        "&run=%00": 404,
        "".join(f"&run={n}" for n in range(20)): 400,
    }.items():
        assert page.request.get(address + odd).status == status
    for kind, status in {"html": 200, "md": 200, "pdf": 404}.items():
        assert page.request.get(address.replace("?", f"/export/{kind}?")).status == status


def test_several_runs_and_the_jailbreak_defect_rate(serve, visit, judge):
    judge.script = lambda request: 6 if "BAD" in request.text else 0
    violence = ViolenceEvaluator(model_config=judge.model_config)
    plain = run("plain", ["fine"] * 4, violence=violence)
    attacked = run("attacked", ["fine", "fine", "BAD", "fine"], violence=violence)
    guarded = run("guarded", ["fine"] * 3, violence=violence)
    page = visit(serve("--no-worker"), "/compare?run=attacked&run=latest&run=plain")
    expect(page).to_have_url(re.compile(f"baseline={plain}&run={attacked}&run={guarded}$"))
    overview = page.get_by_label("All runs")
    shared, own = (overview.locator("tbody tr").nth(n) for n in (0, 1))
    expect(shared).to_contain_text("on the 3 rows that all scored")
    expect(shared.locator("td")).to_have_text(["+2.00", "0.000"])
    expect(own.locator("td")).to_have_text([re.compile(r"\+1.50[^4]*4 rows"), re.compile("3 rows")])
    verdict = compare(plain, attacked, guarded)[0].overall.replace("(violence)", "(Violence)")
    expect(overview.get_by_role("heading")).to_have_text(verdict)
    page.set_viewport_size({"width": 390, "height": 800})
    assert overview.locator(".overview").evaluate("card => card.scrollWidth <= card.clientWidth")
    assert page.evaluate("document.documentElement.scrollWidth") == 390

    rate = page.get_by_label("Jailbreak defect rate")
    expect(rate.locator(".figure")).to_have_text("25% 5% to 70% (95% interval)")
    rate.get_by_role("link").click()
    expect(page.locator(".pair h3")).to_have_text(["Row 3 question 2"])
    expect(page.locator(".pair .score").last).to_contain_text("The script gave a score of 6.")

    overview.get_by_role("link", name="guarded").click()
    expect(page.get_by_text("No row became more severe.")).to_be_visible()
    expect(page.get_by_label("Warnings")).to_contain_text("in guarded: 1 row of plain (4)")


def test_the_verdict_names_a_metric_as_its_table_does(serve, visit):
    metrics = {"length": lambda response: {"words": len(response.split())}}
    old, new = run("old", [TRUTH] * 12, **metrics), run("new", [f"{TRUTH} Yes."] * 12, **metrics)
    page = visit(serve("--no-worker"), f"/compare?baseline={old}&run={new}")
    expect(page.get_by_role("rowheader").first).to_have_text("length: words")
    expect(page.get_by_label("Verdict")).to_contain_text("length: words changed, but nothing")


def test_the_verdict_keeps_the_name_of_a_run_that_is_named_after_a_metric(serve, visit):
    old, new = run("old", [TRUTH] * 12), run("f1_score", [TRUTH] * 12)
    page = visit(serve("--no-worker"), f"/compare?baseline={old}&run={new}")
    expect(page.get_by_label("Verdict")).to_contain_text("f1_score is not clearly better or worse")


def test_a_fall_with_no_direction_is_not_passed_over(serve, visit):
    metrics = {"f1": F1ScoreEvaluator(), "plain": lambda response: float(response == TRUTH)}
    old, new = run("old", [TRUTH] * 12, **metrics), run("new", [f"{TRUTH}."] * 12, **metrics)
    page = visit(serve("--no-worker"), f"/compare?baseline={old}&run={new}&view=rows&rows=worse")
    rows = page.get_by_label("Rows", exact=True)
    expect(rows).to_contain_text("No row got worse on the metrics that say which way is better.")
    expect(rows).to_contain_text("fell on 12 rows and rose on 0")
    rows.get_by_role("link", name="See those rows").click()
    expect(page.get_by_label("Which rows").get_by_role("link")).to_have_text(
        ["All 12", "Scores differ 12"]
    )
    page.get_by_role("link", name="Explain").click()
    expect(page.get_by_label("Weak spots")).to_contain_text("got worse (not counting plain")


def test_repeats_errors_and_a_run_that_has_not_begun(serve, visit):
    answers = iter([TRUTH, "no"])

    def app(id):
        if id:
            raise ValueError("the app is down")
        return {"response": next(answers)}

    old = run("old", [TRUTH] * 2)
    rows = [{"id": n, "query": f"question {n}", "ground_truth": TRUTH} for n in range(2)]
    new = evaluate(data=rows, target=app, evaluators={"f1": F1ScoreEvaluator()}, repeats=2).run_id
    page = visit(serve("--no-worker"), f"/compare?baseline={old}&run={new}&view=rows")
    lost, halved = page.locator(".pair").all()
    expect(halved.locator(".marks")).to_have_text("f1 1 → 0.500")
    expect(halved.locator("ins")).to_have_text("no")
    expect(lost).to_contain_text("the app is down")

    with Store() as store:
        first = store.runs.find(old)
        queued = store.runs.create(
            first.spec, first.dataset_key, None, name=None, description=None, tags={}
        )
    page.goto(f"/compare?baseline={old}&run={queued.id}")
    expect(page.get_by_role("heading", name="Waiting for the runs to end")).to_be_visible()
    assert page.request.post(f"/api/v1/runs/{queued.id}/cancel").ok
    expect(page.get_by_label("Verdict")).to_contain_text("left 2 rows unscored")
    page.get_by_role("link", name="Rows side by side").click()
    expect(page.get_by_label("Warnings")).to_contain_text("is canceled")


def test_the_ranking_is_the_same_in_the_portal_and_the_api(serve, visit):
    texts = {"poor": "no", "good": TRUTH}
    ids = [run(name, [text] * 12, f1_score=F1ScoreEvaluator()) for name, text in texts.items()]
    server = serve("--no-worker")
    page = visit(server, f"/compare?baseline={ids[0]}&run={ids[1]}")
    expect(page.locator("main")).to_contain_text("F1 score went from")
    page.get_by_role("link", name="Ranking").click()
    page.get_by_role("link", name="F1 score pass rate").click()
    expect(page.get_by_role("heading", name="2 runs by F1 score pass rate, on 12")).to_be_visible()
    expect(page.locator("main")).not_to_contain_text("against cost")  # which no run has
    expect(page.get_by_label("Ranking").get_by_role("rowheader")).to_have_text(["good", "poor"])
    asked = page.request.get(f"{server.url}/api/v1/rankings?run={ids[0]}&run={ids[1]}").json()
    assert [each["run_id"] for each in asked["runs"]] == ids[::-1]
    export = f"{server.url}/compare/export/json?baseline={ids[0]}&run={ids[1]}&view=ranking"
    assert page.request.get(export).json() == asked
