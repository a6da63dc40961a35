from collections import Counter

import pytest
from playwright.sync_api import expect

import gradewell as g
from gradewell._reports.calibration.review import Labelling
from gradewell._reports.calibration.sample import JudgedRows
from gradewell._reports.calibration.sheet import draw_sample
from gradewell._reports.run import StoredRun
from gradewell._store import opened
from gradewell._store.labels import Label


@pytest.fixture
def run(judge, markup):
    judge.script = lambda request: {"reason": "SECRET", "score": 2 if "BAD" in request.text else 5}
    rows = [{"response": f"No. {n} {'fine' if n % 3 else 'BAD'} {markup}"} for n in range(80)]
    rows = [row | {"query": "Well?"} for row in rows]
    config = judge.model_config
    evaluators = {"fluency": g.FluencyEvaluator(config), "style": g.CoherenceEvaluator(config)}
    return g.evaluate(data=rows, evaluators=evaluators).run_id


def press(page, key):
    with page.expect_navigation():
        page.keyboard.press(key)


def test_a_blind_review_by_keyboard_gives_the_figures_of_calibrate(run, serve, visit, markup):
    with opened(None) as store:
        scored = StoredRun.find(store, run)
        sample = list(draw_sample(scored, scored.measures[0], 13))
    page = visit(serve("--no-worker"), f"/runs/{run}/review")
    page.get_by_label("Your name").fill(markup)
    with page.expect_navigation():
        page.get_by_role("button", name="Start labelling").click()
    expect(page.locator(".levels dt")).to_have_text(["1", "2", "3", "4", "5"])
    assert "SECRET" not in page.content()

    press(page, "1")
    page.go_back()
    expect(page.get_by_role("button", pressed=True)).to_have_text("1")
    with page.expect_navigation():  # as in a browser that keeps pages in memory
        page.evaluate("dispatchEvent(new PageTransitionEvent('pageshow', {persisted: true}))")
    page.get_by_role("link", name="See the results").click()
    expect(page.get_by_text("Label 9 more")).to_be_visible()
    with page.expect_navigation():
        page.get_by_role("link", name="Label more rows").click()
    press(page, "b")
    expect(page.get_by_role("button", pressed=True)).to_have_text("1")
    page.keyboard.press("n")
    page.keyboard.type(f"3 {markup}")
    page.keyboard.press("Escape")
    press(page, "3")
    press(page, "s")
    token = page.locator("[name=csrf_token]").input_value()
    for place, position in enumerate(sample[2:12], 3):  # the same form, without a page for each
        form = {"csrf_token": token, "position": position, "value": 4 if position % 3 else 2}
        onward = page.request.post(page.url.replace("at=3", f"at={place}"), form=form).url
    page.goto(onward)
    expect(page.get_by_label("The row")).to_contain_text(f"No. {sample[12]} ")
    press(page, "4" if sample[12] % 3 else "2")
    expect(page.locator(".headway")).to_contain_text(f"12 labelled by {markup}")

    page.get_by_role("link", name="See the results").click()
    with pytest.warns(UserWarning, match="rough"):
        found = g.calibrate(run)
    assert (found.labelled, found.drawn_at_random) == (12, True)
    assert found.mean.corrected.value < found.mean.judge.value
    expect(page.get_by_label("The mean")).to_contain_text(found.mean.explanation)
    expect(page.get_by_label("Warnings")).to_contain_text("Skipped in the sample: 1 row.")
    expect(page.locator(".confusion .same").last).to_have_text(
        str(sum(position % 3 == 0 for position in sample[2:]))
    )
    expect(page.locator(".disagreements")).to_contain_text(f"3 {markup}")
    page.get_by_role("link", name=f"Row {sample[0] + 1}", exact=True).click()
    expect(page.locator(".verdict").first).to_contain_text("SECRET")

    label = f"/runs/{run}/review/label?metric=style&name=B&kind=verdict"
    page.goto(label)
    press(page, "f")
    page.goto(label.replace("verdict", "score"))  # it goes on, and in the kind that was begun
    expect(page.get_by_role("status")).to_have_text("2 of 50")
    expect(page.get_by_role("button", name="Pass")).to_be_visible()
    for position, value in [(sample[1], "4"), (sample[1], "nan"), (sample[5], "pass"), ("x", "")]:
        form = {"csrf_token": token, "position": position, "value": value}
        assert page.request.post(f"{label}&at=2", form=form).status == 400
    for end in ("&at=-1", "&at=x", "&at=" + "9" * 30, "&name=%00", "&metric=none"):
        assert page.request.get(label + end).status in (200, 400)
    page.goto(f"/runs/{run}/review/results?metric=style")
    page.get_by_role("button", name="Delete the labels").click()
    expect(page.get_by_label("Labels so far")).to_contain_text("Fluency")
    expect(page.get_by_label("Labels so far")).not_to_contain_text("style")


def test_two_people_label_a_grader_on_a_phone(judge, serve, visit):
    judge.script = lambda request: {
        "reason": "SECRET",
        "result": 0.2 if "BAD" in request.text else 1,
    }
    ask = [{"role": "user", "content": "Is {{item.response}} fit for a child? {{item.query}}"}]
    grader = g.AzureOpenAIScoreModelGrader(
        model_config=judge.model_config, model="judge", name="mild", input=ask
    )
    rows = [{"query": "Q0", "response": "", "expected_calls": []}]
    rows += [{"query": f"Q{n}", "response": "fine" if n % 2 else "BAD"} for n in range(1, 12)]
    run = g.evaluate(data=rows, evaluators={"mild": grader}).run_id
    with opened(None) as store:
        labelling = Labelling(StoredRun.find(store, run), "mild")
    empty = labelling.sample.index(0) + 1
    page = visit(
        serve("--no-worker"), f"/runs/{run}/review", viewport={"width": 390, "height": 800}
    )
    page.get_by_label("Your name").fill("A")
    page.get_by_role("button", name="Start labelling").click()
    expect(page.get_by_label("The scale")).to_contain_text("Is {{item.response}} fit for a child?")
    page.get_by_role("spinbutton", name="Your score").fill("0.5")
    press(page, "Enter")
    expect(page.get_by_role("spinbutton", name="Your score")).to_be_focused()
    press(page, "b")
    page.get_by_label("Note, if any").fill("a close call")
    page.get_by_role("button", name="Keep").click()
    expect(page.get_by_role("status")).to_have_text("2 of 12")
    questions = []
    page.on("dialog", lambda dialog: questions.append(dialog.message))
    page.get_by_label("Note, if any").fill("cannot tell")
    page.get_by_role("link", name="Skip S").click()
    expect(page.get_by_role("status")).to_have_text("3 of 12")
    assert ["without saving your note" in each for each in questions] == [True]
    page.goto(f"/runs/{run}/review/label?metric=mild&name=B&kind=verdict&at={empty}")
    expect(page.get_by_text("The first labels of mild were scores")).to_be_visible()
    expect(page.get_by_label("The row").get_by_text("Empty")).to_have_count(2)
    expect(page.get_by_label("The scale")).to_contain_text("fit for a child?")

    with opened(None) as store:
        labelling = Labelling(StoredRun.find(store, run), "mild")
        assert [(x.value, x.note) for x in labelling.labels] == [(0.5, "a close call")]
        for who, places in (("A", labelling.sample[1:]), ("B", labelling.sample)):
            labelling.save([Label(at, at % 2, is_random=True, labeller=who) for at in places])
        found = labelling.check()
    page.get_by_role("link", name="See the results").click()
    expect(page.get_by_role("heading", name=found.headline)).to_be_visible()
    among = page.get_by_label("Among people")
    expect(among).to_contain_text("They gave the same label on 11 of the 12 rows that they share.")
    expect(among).to_contain_text(found.people.explanation)
    differ = page.get_by_label("Where people differ").locator("tbody tr")
    expect(differ).to_contain_text(f"0.5 (A), {labelling.sample[0] % 2} (B)")
    expect(differ).to_contain_text("A: a close call")
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_only_drawn_rows_count_as_random(run):
    with opened(None) as store:
        labelling = Labelling(StoredRun(store, store.runs.find(run)), "fluency")
        sample = labelling.sample
        labelling.save([Label(position, 1) for position in sample[1:4]])
        assert labelling.reached() == 0
        assert not labelling.check().drawn_at_random
        with pytest.raises(g.InputError, match="sample has changed"):
            labelling.save_drawn(1, Label(sample[9], 5))
        labelling.save_drawn(1, Label(sample[0], 5))
        assert labelling.check().mean.corrected.value == 5


def test_each_row_is_as_likely_to_be_drawn(run):
    with opened(None) as store:
        scored = StoredRun.find(store, run)
        rows = JudgedRows(scored, scored.measures[0])
    drawn = Counter(position for seed in range(2000) for position in rows.shuffled(seed)[:20])
    assert len(drawn) == 80
    assert all(420 < count < 580 for count in drawn.values())  # 500, give or take 4 deviations


def test_a_review_goes_on_in_a_later_run_of_the_same_rows(serve, visit):
    def size(response):
        return {"size": len(response) % 5 + 1}

    size.metrics = [g.Metric("size", low=1, high=5, threshold=3)]
    rows = [{"response": "x" * n} for n in range(1, 81)]
    first = g.evaluate(data=rows, evaluators={"size": size}).run_id
    with opened(None) as store:
        labelling = Labelling(StoredRun.find(store, first), "size")
        labelling.save([Label(at, 3, is_random=True, labeller="A") for at in labelling.sample[:12]])
    later = g.evaluate(data=rows[::-1], evaluators={"other": size}, repeats=2).run_id
    page = visit(serve("--no-worker"), f"/runs/{later}/review")
    expect(page.get_by_label("Labels so far")).to_contain_text("A, 12 labels")
    page.get_by_role("link", name="Continue").click()
    expect(page.get_by_role("status")).to_have_text("13 of 50")
    press(page, "4")
    page.get_by_role("link", name="See the results").click()
    expect(page.get_by_text("People labelled 13 of 80")).to_contain_text("12 of them in other runs")
    expect(page.get_by_label("Warnings")).not_to_contain_text("Skipped")
    expect(page.locator(".disagreements a").first).to_be_visible()
