from functools import partial
from pathlib import Path

from playwright.sync_api import expect

import gradewell as gw
from tests.audit.characters import rows, sound
from tests.themes import failing_run, sorter

NAME = "<img src onerror=alert(1)> & {{7*7}}"


def test_themes_and_an_audit_are_started_once_after_their_cost(offer_judge, serve, visit):
    judge, run = offer_judge, failing_run().run_id
    judge.script = partial(sorter, refusals=NAME)
    page = visit(serve(), f"/runs/{run}/explain")
    page.get_by_role("link", name="Find themes…").click()
    expect(page.get_by_text("takes up to 7 calls to scripted")).to_be_visible()
    assert not judge.requests
    address = page.url
    form = page.evaluate("Object.fromEntries(new FormData(document.querySelector('.caps')))")
    assert page.request.post(f"{address}?judge=elsewhere", form=form).status == 400
    page.get_by_role("button", name="Start").click()
    card = page.get_by_role("article").filter(has=page.get_by_role("heading", name=NAME))
    card.get_by_role("link", name="2 rows").click()
    expect(page.locator("td.number")).to_have_text(["1", "5"])
    assert page.request.post(address, form=form).url.endswith("/explain")
    assert len(judge.requests) == gw.explain(run).theming.usage.calls == 7

    judge.script = sound
    evaluators = {"groundedness": gw.GroundednessEvaluator(judge.model_config)}
    page.goto(f"/runs/{gw.evaluate(data=rows()[:2], evaluators=evaluators).run_id}")
    page.get_by_role("link", name="Audit the judge…").click()
    expect(page.get_by_text("The audit takes up to")).to_be_visible()
    page.get_by_role("button", name="Start").click()
    expect(page.get_by_role("heading", name="Groundedness, judged by scripted")).to_be_visible()


def test_a_theme_filters_the_rows_of_a_report(judge, browser, gradewell):
    judge.script = partial(sorter, refusals=NAME)
    gw.explain(failing_run(), judge=judge.model_config)
    gradewell("export", "latest", "report.html")
    with browser.new_page() as page:
        page.goto(Path("report.html").resolve().as_uri())
        card = page.get_by_role("article").filter(has=page.get_by_role("heading", name=NAME))
        card.get_by_role("link", name="2 rows").click()
        expect(page.locator(".row .number")).to_have_text(["1", "5"])
        page.get_by_label("Theme", exact=False).last.select_option("")
        expect(page.locator(".row")).to_have_count(8)
