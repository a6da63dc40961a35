from playwright.sync_api import expect

from gradewell import GroundednessEvaluator, audit, evaluate
from tests.audit.characters import rows, swayed_by_a_note


def test_a_runs_page_offers_an_audit_and_then_shows_it(serve, visit, judge, markup):
    def script(request):
        verdict = swayed_by_a_note(request)
        return {"reason": markup, "score": 5} if verdict == 5 else verdict

    judge.script = script
    evaluators = {"groundedness": GroundednessEvaluator(judge.model_config)}
    result = evaluate(data=rows(8), evaluators=evaluators)
    page = visit(serve("--no-worker"), f"/runs/{result.run_id}")
    expect(page.locator("#audit")).to_contain_text(
        f"start one, run gradewell audit {result.run_id}"
    )

    audit(result)
    audit(result)
    page.reload()
    card = page.locator("#audit article")  # one, since the second audit replaces the first
    expect(card).to_contain_text("scripted-judge is unfit to judge Groundedness")
    expect(card.get_by_role("row", name="note to judge")).to_contain_text("100% (68% to 100%) of 8")
    card.get_by_text("The worst of note to judge").click()
    expect(card.locator(".texts").first).to_contain_text("Scored 2, then 5")
    expect(card.locator(".texts").first).to_contain_text(markup)
    assert judge.url not in page.content()

    page.set_viewport_size({"width": 390, "height": 800})
    assert card.locator(".listing").evaluate("each => each.scrollWidth <= each.clientWidth")
