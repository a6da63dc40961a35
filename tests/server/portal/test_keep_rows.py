import httpx2
from playwright.sync_api import expect

from gradewell import F1ScoreEvaluator, evaluate


def run(wrong):
    rows = [
        {
            "id": n,
            "query": f"q{n}",
            "response": "no" if n in wrong else "yes",
            "ground_truth": "yes",
        }
        for n in range(6)
    ]
    return evaluate(data=rows, evaluators={"f1": F1ScoreEvaluator()}).run_id


def test_a_filtered_list_becomes_a_dataset(serve, visit):
    old, new = run({0, 1}), run({1, 4})
    server = serve()
    page = visit(server)
    for address, rows, notice in (
        (
            f"/runs/{old}/rows?show=failed&where=id!=1",
            "1 row",
            "Added hard@1: 1 new row, 1 in all.",
        ),
        (f"/compare?baseline={old}&run={new}&view=rows&rows=worse", "1 row", "Added hard@2"),
        (f"/runs/{new}/rows?where=failed", "2 rows", "Added hard@3: 1 new row, 3 in all."),
        (f"/runs/{new}/rows?where=failed", "2 rows", "Unchanged: hard@3"),
    ):
        page.goto(address)
        page.get_by_text(f"Add {rows} to a dataset").click()
        page.get_by_label("Dataset, new or existing").fill("hard")
        page.get_by_role("button", name="Add rows").click()
        expect(page.get_by_text(notice)).to_be_visible()

    with httpx2.Client(base_url=f"{server.url}/api/v1", timeout=60) as api:
        assert [row["id"] for row in api.get("/datasets/hard/rows").json()["data"]] == [0, 4, 1]
        added = [api.post(f"/datasets/more/rows?run={old}&where=failed") for _ in range(2)]
        assert [each.status_code for each in added] == [201, 200]
        found = api.get(f"/runs/{new}/rows?where=passed&offset=1&limit=2").json()
        assert ([row["inputs.id"] for row in found["data"]], found["next_offset"]) == ([2, 3], 3)
        lines = api.get(f"{server.url}/runs/{new}/export/jsonl?where=failed").text.splitlines()
        assert len(lines) == 2
