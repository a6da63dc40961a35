"""The report in a real browser. Every test also fails on a console error or a network request."""

from pathlib import Path

import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

from gradewell import CoherenceEvaluator, F1ScoreEvaluator, evaluate
from gradewell._cli.commands import app
from gradewell._reports.render import records

MARKUP = '<!--<script></script><img src=x onerror="document.title=1"><i>{{ 7 * 7 }}</i>&amp;'

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def show(browser):
    page = browser.new_page()
    page.set_default_timeout(20_000)
    problems, requests, opened = [], [], []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("request", lambda request: requests.append(request.url))

    def show(name="report.html"):
        opened.append(Path(name).resolve().as_uri())
        page.goto(opened[-1])
        return page

    yield show
    page.close()
    assert not problems
    assert requests == opened


def questions(count, **responses):
    """Each is answered rightly, but for those given as r7="..." (row 7)."""
    return [
        {
            "id": n,
            "query": f"Question q{n}?",
            "response": responses.get(f"r{n}", "at nine sharp"),
            "ground_truth": "at nine sharp",
        }
        for n in range(1, count + 1)
    ]


def run(rows, evaluators=None, **options):
    evaluators = evaluators or {"f1": F1ScoreEvaluator()}
    return evaluate(data=rows, evaluators=evaluators, output_path="report.html", **options)


def compare(*runs):
    done = CliRunner().invoke(app, ["compare", *runs, "--output", "report.html"])
    assert done.exit_code == 0, done.output


def listed(page):
    return [int(text) for text in page.locator(".row .number").all_inner_texts()]


def open_first(page):
    page.locator("summary").first.press("Enter")
    opened = page.locator(".opened")
    opened.wait_for()
    return opened


def test_rows_come_worst_first_and_can_be_paged_searched_filtered_and_sorted(show, judge):
    def picky(query):
        return {"fine": 1 / ("q9?" not in query)}

    rows = questions(60, r40="BAD Straße", r50="at dusk then", r55="at nine")
    run(rows, {"f1": F1ScoreEvaluator(), "c": CoherenceEvaluator(judge.model_config), "p": picky})
    page = show()
    assert listed(page) == [40, 50, *[9, 1, 2, 3, 4, 5, 6, 7, 8], *range(10, 24)]
    expect(page.get_by_label("Warnings")).to_contain_text("p failed on 1 of 60 rows")
    expect(page.locator("article.card", has_text="p.fine")).to_contain_text("59 of 60, 1 error")
    expect(open_first(page)).to_contain_text("The script gave a score of 2.")

    page.get_by_role("button", name="Next").click()
    page.get_by_role("button", name="Next").click()
    expect(page.get_by_role("status")).to_have_text("51–60 of 60")
    expect(page.get_by_role("button", name="Next")).to_be_disabled()

    for words, rows in [("STRAßE bad", [40]), ("gave of 2. q40", [40]), (".*", []), ("q7?", [7])]:
        page.get_by_role("searchbox").fill(words)
        assert listed(page) == rows
    page.get_by_role("searchbox").fill("")
    page.select_option("[name=order]", label="f1, lowest first")
    assert listed(page)[:4] == [40, 50, 55, 1]
    page.select_option("[name=state]", label="Errors")
    assert listed(page) == [9]
    page.select_option("[name=state]", label="Failed")
    assert listed(page) == [40, 50]
    page.select_option("[name=metric]", "c")
    assert listed(page) == [40]


def test_a_row_that_the_app_crashed_on_is_listed_as_failed(show):
    def app(query):
        if "q2?" in query:
            raise RuntimeError("out of memory")
        return {"response": "never" if "q3?" in query else "at nine sharp"}

    run(questions(4), target=app)
    page = show()
    page.select_option("[name=state]", label="Failed")
    assert sorted(listed(page)) == [2, 3]


def test_markup_stays_text_wherever_it_comes_from(show, judge):
    judge.script = {"reason": MARKUP, "score": 1}
    rows = [{"query": MARKUP, "response": MARKUP, MARKUP: MARKUP}]
    evaluators = {"c": CoherenceEvaluator(judge.model_config), "own": lambda query: {MARKUP: 1}}
    run(rows, evaluators, evaluation_name=MARKUP, description=MARKUP, tags={MARKUP: MARKUP})
    page = show()
    opened = open_first(page)
    assert page.title() == f"{MARKUP} · gradewell"
    assert opened.locator("dd").all_inner_texts()[:3] == [MARKUP] * 3
    assert opened.locator(".score p").all_inner_texts() == [MARKUP]
    assert page.locator("img, i, [style]").count() == 0

    compare("latest", "latest")
    open_first(show())
    expect(page.locator("h1")).to_contain_text(MARKUP)
    assert page.locator("img, i, [style]").count() == 0


def test_a_conversation_shows_each_turn(show, judge):
    said = ["Hello?", "Hello.", "When?", "BAD"]
    roles = ["user", "assistant"] * 2
    messages = [{"role": role, "content": text} for role, text in zip(roles, said, strict=True)]
    run([{"conversation": {"messages": messages}}], {"c": CoherenceEvaluator(judge.model_config)})
    opened = open_first(show())
    expect(opened).to_contain_text("User: When? Assistant: BAD")
    expect(opened.locator(".score .score .title")).to_have_text(
        ["Turn 15 passed", "Turn 22 failed"]
    )


def test_a_target_shows_its_failures_repeats_and_latency(show):
    def target(query):
        return {"response": "at nine", "share": 1 / ("q2" not in query)}

    run(questions(3), target=target, repeats=2)
    page = show()
    assert listed(page) == [2, 1, 3]
    expect(page.locator("article.card", has_text="latency")).to_contain_text("4 answers")
    opened = open_first(page)
    expect(opened.locator("h3")).to_have_text(["Repeat 1", "Repeat 2"])
    expect(opened).to_contain_text("ZeroDivisionError")


def test_a_large_run_keeps_the_worst_rows_and_a_sample_and_says_so(show, monkeypatch):
    monkeypatch.setattr(records, "MOST_ROWS", 10)
    monkeypatch.setattr(records, "MOST_CHARACTERS", 10_000)
    run(questions(200, r150="no " * 20_000, r199="at dusk then"))
    page = show()
    assert listed(page)[:2] == [150, 199]
    assert len(listed(page)) == 10
    assert max(listed(page)[2:]) > 100
    notice = page.locator("[data-rows] .notice")
    expect(notice).to_contain_text("10 of the 200 rows: the 2 worst, and 8 picked at random")
    expect(notice).to_contain_text("1 long text is shortened")
    expect(open_first(page)).to_contain_text("[shortened by")
    expect(page.locator(".facts")).to_contain_text("200 of 200")


def test_a_comparison_puts_regressions_first_and_side_by_side(show):
    wrong = {f"r{n}": "no idea" for n in range(1, 21)}
    run(questions(31, **wrong), evaluation_name="old")
    run(questions(30, r25="at nine", r28="never")[::-1], evaluation_name="new")
    compare("old", "new")
    page = show()
    expect(page.locator(".forest .badge").first).to_have_text("better")
    assert float(page.locator(".whisker .range").first.get_attribute("x1").rstrip("%")) > 50
    expect(page.locator(".cards")).to_contain_text("f1 went from 0.333 to 0.960")
    assert listed(page)[:2] == [3, 6]  # the candidate's rows are in reverse
    opened = open_first(page)
    expect(opened.locator(".panel dd")).to_have_text(["at nine sharp", "never"])
    page.select_option("[name=state]", label="Got better")
    assert len(listed(page)) == 20
    page.select_option("[name=state]", label="Unmatched")
    assert listed(page) == [31]

    page.set_viewport_size({"width": 360, "height": 700})
    open_first(page)
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_each_candidate_has_its_own_rows_and_a_file_can_be_the_baseline(show):
    Path("old.json").write_text(
        '{"metrics": {"f1.f1_score": 1}, "rows": [{"inputs.id": 1, "outputs.f1.f1_score": 1}]}'
    )
    run(questions(1, r1="never"), evaluation_name="a")
    run(questions(1), evaluation_name="b")
    compare("old.json", "a", "b")
    page = show()
    expect(page.locator("h1")).to_have_text(
        ["2 runs against old.json", "a against old.json", "b against old.json"]
    )
    expect(page.locator(".marks b")).to_have_text(["1 → 0", "1 → 1"])
