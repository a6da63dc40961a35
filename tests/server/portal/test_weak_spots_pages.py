import pytest
from playwright.sync_api import expect

from gradewell import evaluate


@pytest.mark.parametrize("kind", [bool, float])
def test_a_weak_spot_opens_as_a_list_for_a_run_and_for_a_comparison(serve, visit, markup, kind):
    def check(response):
        return {"ok": kind(response == "fine")}

    rows = [{"query": f"q{n}", "tier": "a" if n % 4 else markup} for n in range(40)]
    for name, failing in (("old", None), ("new", markup)):
        data = [row | {"response": "no" if row["tier"] == failing else "fine"} for row in rows]
        evaluate(data=data, evaluators={"check": check}, evaluation_name=name)
    server = serve()
    answer = visit(server).request.get("/api/v1/runs/new/explanation?baseline=old").json()
    assert [(spot["column"], spot["value"]) for spot in answer["weak_spots"]] == [("tier", markup)]

    for path, listed in (("/runs/new", "tbody tr"), ("/compare?baseline=old&run=new", ".pair")):
        page = visit(server, path)
        page.get_by_role("link", name="Explain").click()
        expect(page.get_by_role("heading", level=3).first).to_have_text(f"tier = {markup}")
        page.get_by_role("link", name="10 of 10 rows").click()
        expect(page.locator(listed)).to_have_count(10)
