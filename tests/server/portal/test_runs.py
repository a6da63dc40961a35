from pathlib import Path

import httpx2
import pytest
from playwright.sync_api import expect

from gradewell import CoherenceEvaluator, F1ScoreEvaluator, evaluate
from gradewell._api.remote import push
from gradewell._core.spec import Limits
from gradewell._reports.listing import listed, measures_in, trend_of
from gradewell._reports.render.charts import trend_chart
from gradewell._store import Store
from gradewell._store.run_search import RunFilter
from gradewell.testing import Fault, ScriptedJudge

F1 = {"f1": F1ScoreEvaluator()}
REFUSED = Fault.filtered_prompt()


def answers(right, total=4):
    return [
        {"query": f"q{n}", "response": f"yes{n}" if n < right else "no", "ground_truth": f"yes{n}"}
        for n in range(total)
    ]


def coherence(judge):
    return {"coherence": CoherenceEvaluator(judge.model_config)}


def line(page, name):
    return page.get_by_role("row").filter(has=page.get_by_role("link", name=name, exact=True))


def open_menu(page, name):
    line(page, name).locator("summary").click()
    return line(page, name).locator(".menu .card")


def test_finding_comparing_and_following_runs(serve, visit, markup, write_rows):
    page = visit(serve("--no-worker"))
    expect(page.get_by_role("link", name="Start your first evaluation")).to_be_visible()
    assert page.url.endswith("/runs")

    for number in range(24):
        evaluate(data=answers(4), evaluators=F1, evaluation_name=f"filler {number}")
    nightly = {"kind": "nightly"}
    data = write_rows(answers(1), "Größe.jsonl")
    old = evaluate(data=data, evaluators=F1, evaluation_name="old", tags=nightly)["run_id"]
    new = evaluate(data=answers(3), evaluators=F1, evaluation_name="new", tags=nightly)["run_id"]
    evaluate(data=answers(2), evaluators=F1, evaluation_name=markup, tags={markup: markup})
    page.reload()
    expect(line(page, "old")).to_contain_text("0.250")
    expect(line(page, markup)).to_contain_text("0.500")
    page.get_by_role("link", name="Next").click()
    expect(page.get_by_role("status")).to_have_text("26–27 of 27")

    page.get_by_label("Search").fill("GRÖSSE")
    page.keyboard.press("Enter")
    expect(page.locator("tbody .name")).to_have_text(["old"])
    page.goto("/runs")
    line(page, markup).locator(".tags a").click()
    expect(page.locator("tbody .name")).to_have_text([markup])
    page.get_by_label("Tag").select_option("kind: nightly")
    expect(page.locator("tbody .name")).to_have_text(["new", "old"])

    page.get_by_role("link", name="Trend").click()
    expect(page.locator("tbody b")).to_have_text(["0.750", "0.250"])
    expect(page.locator("tbody tr").first).to_contain_text("Changed: data")
    points = page.locator(".trend a")
    assert [each.get_attribute("href") for each in points.all()] == [f"/runs/{old}", f"/runs/{new}"]
    page.go_back()
    page.get_by_label("Choose new").check()
    page.get_by_label("Choose old").check()
    with page.expect_request(f"**/compare?run={new}&run={old}"):
        page.get_by_role("button", name="Compare the ticked runs").click()
    page.wait_for_url("**/compare*")

    for odd in (
        "page=-1",
        "page=" + "9" * 5000,
        "page=%C2%B2",
        "q=%00&tag=%00",
        "status=x&metric=x",
    ):
        for path in ("/runs", "/trend"):
            assert page.goto(f"{path}?{odd}").ok
    page.goto("/runs?status=failed")
    expect(page.get_by_text("No run matches")).to_be_visible()
    page.set_viewport_size({"width": 390, "height": 800})
    for path in ("/runs", "/trend"):
        page.goto(path)
        assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_every_action(serve, visit, judge, write_rows):
    judge.script = lambda request: REFUSED if "q1" in request.text else 5
    data = write_rows(answers(4))
    with pytest.warns(match="failed on 1 of 4"):
        evaluate(data=data, evaluators=coherence(judge), evaluation_name="flawed", tags={"a": "b"})
    data.write_text("The stored rows are used, whatever has become of the file.")
    limits = {"token_budget": 250, "concurrency": 1, "cache": False}
    judge.script = 4
    with pytest.warns(match="paused"):
        evaluate(
            data=answers(6, 6), evaluators=coherence(judge), evaluation_name="capped", **limits
        )
    evaluate(data=answers(4), evaluators={"own": lambda response: 1}, evaluation_name="lambda")
    page = visit(serve())

    menu = open_menu(page, "lambda")
    expect(menu.get_by_role("button")).to_have_text(["Delete"])
    expect(menu).to_contain_text("Call evaluate() there again")
    menu.get_by_role("button", name="Delete").click()
    expect(page.locator("tbody .name")).to_have_text(["capped", "flawed"])

    calls = len(judge.requests)
    expect(line(page, "flawed")).to_contain_text("1 row with an error")
    open_menu(page, "flawed").get_by_role("button", name="Retry errors").click()
    expect(line(page, "flawed")).to_contain_text("4.75")
    expect(line(page, "flawed")).not_to_contain_text("1 row with an error")
    assert len(judge.requests) == calls + 1

    judge.script = Fault.hang()
    open_menu(page, "capped").get_by_role("link", name="Raise the cap and resume").click()
    page.get_by_label("Cap on tokens").fill("100")
    page.get_by_role("button", name="Resume").click()
    expect(page.get_by_role("alert")).to_contain_text("above the 220 that the run has spent")
    page.get_by_label("Cap on tokens").fill("5000")
    page.get_by_role("button", name="Resume").click()
    expect(page.get_by_text("goes on from where it stopped")).to_be_visible()
    page.goto("/runs")
    expect(line(page, "capped")).to_contain_text("running")
    open_menu(page, "capped").get_by_role("button", name="Cancel").click()
    expect(line(page, "capped")).to_contain_text("canceled")
    judge.script = 4
    open_menu(page, "capped").get_by_role("button", name="Resume").click()
    expect(line(page, "capped")).to_contain_text("completed")

    open_menu(page, "flawed").get_by_role("button", name="Run again").click()
    expect(page.get_by_text("This is a new run on the same rows.")).to_be_visible()
    page.goto("/runs?q=flawed")
    expect(page.locator("tbody b")).to_have_text(["4.75", "4.75"])
    with Store() as store:
        again, capped, first = store.runs.recent()
    assert (again.dataset_key, again.tags) == (first.dataset_key, {"a": "b"})
    assert again.spec.evaluators == first.spec.evaluators
    assert (capped.rows_done, capped.spec.limits.token_budget) == (6, 5000)


def test_a_retry_outlives_its_worker_and_the_server_builds_only_what_it_may(
    any_store, serve, start, judge, eventually
):
    judge.script = REFUSED
    with pytest.warns(match="SCORED NO ROW"):
        failed = evaluate(data=answers(2, 2), evaluators=coherence(judge))["run_id"]
    server = serve("--no-worker")

    def post(run, action, **caps):
        return httpx2.post(f"{server.url}/api/v1/runs/{run}/{action}", params=caps, timeout=60)

    def read(run):
        return httpx2.get(f"{server.url}/api/v1/runs/{run}", timeout=60).json()

    assert "nothing to resume" in post(failed, "resume").text
    assert post(failed, "retry", max_cost="nan").status_code == 400
    judge.script, calls = Fault.hang(), len(judge.requests)
    assert post(failed, "retry").json()["status"] == "queued"
    assert "already queued" in post(failed, "retry").text
    worker = start("worker").process
    eventually(lambda: len(judge.requests) > calls)
    worker.kill()
    judge.script = 3
    start("worker")
    eventually(lambda: read(failed)["status"] == "completed")
    estimate = read(failed)["summary"]["coherence.coherence"]
    assert (estimate["value"], estimate["n"], estimate["errors"]) == (3, 2, 0)

    pushed = evaluate(data=answers(1), evaluators=coherence(judge), store="laptop")["run_id"]
    push(pushed, server.url, store="laptop")
    grader = {"type": "python", "source": "def grade(sample, item):\n    return 1.0"}
    coded = evaluate(data=answers(1), evaluators={"code": grader})["run_id"]
    for action in ("resume", "retry", "again"):
        assert "cannot carry out" in post(pushed, action).text
        assert "--allow-code" in post(coded, action).text

    Path("own.py").write_text("def score(response):\n    return 1\n")
    edited = evaluate(data=answers(1), evaluators={"own_score": "own.py:score"})["run_id"]
    Path("own.py").write_text("def score(response):\n    return 1 + 1\n")
    assert "has changed" in post(edited, "retry").text
    assert read(edited)["status"] == "completed"
    assert post(edited, "again").status_code == 201


def test_a_large_run_that_has_not_been_added_up_is_listed_without_scores(any_store):
    for size in (4, 501):
        evaluate(data=answers(size, size), evaluators=F1, evaluation_name=f"{size}% done")
    with Store() as store:
        for run in store.runs.recent():
            store.queue.cancel(store.runs.requeue(run, Limits(), retry_errors=False))
        search = store.run_search
        large, small = search.load(search.matching(RunFilter("% DONE", status="canceled")).keys)
        assert listed(store, large).summary is None
        assert [estimate.value for _, estimate in listed(store, small).headlines] == [1]
        assert search.matching(RunFilter("4_")).keys == []
        assert len(list(search.mentioning("f1"))) == 2


def test_a_trend_says_where_its_points_stop_being_comparable(judge):
    with ScriptedJudge(2) as other:
        for evaluators in (coherence(judge), F1, coherence(judge), coherence(other)):
            evaluate(data=answers(4), evaluators=evaluators)
        evaluate(data=answers(3), evaluators=coherence(other))
    with Store() as store:
        lines = [listed(store, run) for run in store.runs.recent()]
    measure = next(iter(measures_in(lines).values()))
    points = trend_of(lines, measure)
    assert measure.label == "coherence"
    assert [(point.estimate.value, point.changes) for point in points] == [
        (5, []),
        (5, []),
        (2, ["judge"]),
        (2, ["data"]),
    ]
    chart = trend_chart(points, measure)
    heights = {label: y for y, label in chart.grid}
    assert [(mark.x, mark.y) for mark in chart.marks[1:3]] == [
        (37.5, heights["5"]),
        (62.5, heights["2"]),
    ]
    assert all(0 <= mark.top <= mark.y <= mark.bottom <= 100 for mark in chart.marks)
