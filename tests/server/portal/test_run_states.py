"""What the pages say of a run in each state. The runs are carried out in this process."""

import contextlib
import re
import socket
import threading

import pytest
from msgspec import structs
from playwright.sync_api import expect

from gradewell import RunStoppedError, evaluate
from gradewell._core.spec import Limits
from gradewell._reports.calibration.review import Labelling
from gradewell._reports.run import StoredRun
from gradewell._store import Store
from gradewell._store.labels import Label
from gradewell._store.runs import Owner
from gradewell.testing import Fault

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ROWS = [{"response": f"No. {n}", "ground_truth": f"No. {n}" if n % 2 else "-"} for n in range(12)]


class App:
    """Fails on every fourth row until it is mended, and waits for ever at a chosen row."""

    def __init__(self):
        self.is_mended, self.stops_at = False, None
        self.released = threading.Event()

    def target(self):
        def answer(response):
            number = int(response.split()[1])
            if number == self.stops_at:
                self.released.wait(120)
            if number % 4 == 3 and not self.is_mended:
                raise ValueError("down")
            return {"response": response}

        return answer

    def run(self, **options):
        options |= {"target": self.target(), "concurrency": 12, "allow_changed_target": True}
        return evaluate(data=ROWS, evaluators={"exact_match": "exact_match"}, **options)

    @contextlib.contextmanager
    def stuck(self, row, **options):
        def run():
            with contextlib.suppress(RunStoppedError):  # it is canceled
                self.run(**options)

        self.stops_at, self.released = row, threading.Event()
        thread = threading.Thread(target=run)
        thread.start()
        try:
            yield
        finally:
            self.released.set()
            thread.join()


def test_every_count_is_true_in_every_state(serve, visit, eventually):
    app = App()
    page = visit(serve("--no-worker"), "/runs")

    def says(in_list, *on_its_page):
        page.goto("/runs")
        expect(page.locator("tbody tr").first).to_contain_text(in_list)
        page.goto("/runs/latest")
        for text in on_its_page:
            expect(page.locator("main")).to_contain_text(text)

    with Store() as store:

        def latest():
            return next(iter(store.runs.recent(1)), None)

        with app.stuck(5):
            eventually(lambda: latest() and latest().rows_done == 11)
            says("11 of 12 rows done", "11 of 12 rows done")
            store.queue.cancel(latest())
        headline = "2 of the 11 rows that ran passed every check"
        says("after 11 of 12 rows", "was canceled after 11 of 12 rows", headline)

        killed = Owner(socket.gethostname(), pid=2**30, token="of no process")
        store.runs.claim(latest(), killed, Limits())
        says("after 11 of 12 rows", "was interrupted after 11 of 12 rows", headline)
        for status, words in (("failed", "failed"), ("paused", "is paused")):
            with contextlib.closing(Owner.new()) as owner:
                store.runs.release(store.runs.claim(latest(), owner, Limits()), owner, status)
            says("after 11 of 12 rows", f"This run {words} after 11 of 12 rows", headline)
        store.runs.requeue(latest(), Limits(), retry_errors=False)
        says("11 of 12 rows done", "Waiting to go on, with 11 of 12 rows done")

        app.run(resume=latest().id)
        says("3 rows with an error", "3 of 12 rows passed every check", "3 rows had an error")
        store.runs.requeue(latest(), Limits(), retry_errors=True)
        says("Retrying its errors", "Waiting to retry its errors")

        app.is_mended = True
        with app.stuck(7, resume=latest().id, retry_errors=True):
            eventually(lambda: latest().status == "running")
            says("Retrying its errors", "Retrying its errors: 1 row still has one")
            store.queue.cancel(latest())
        ran = "in a retry, after all 12 rows had run"
        says(ran, f"was canceled {ran}", "5 of 12 rows passed every check")
        assert "partial" not in page.content()

        app.run(resume=latest().id, retry_errors=True)
        says("completed", "6 of 12 rows passed every check")

    exact = {"exact_match": "exact_match"}
    unused = {"other": {"column_mapping": {"response": "${data.response}"}}}
    evaluate(data=ROWS, evaluators=exact, gates=["exact_match>=0.9"], evaluator_config=unused)
    says("failed a gate", "It failed a gate", 'There is a mapping for "other"')
    evaluate(data=ROWS[1:2] * 400, evaluators=exact, gates=["exact_match>=0.5"], stop_early=True)
    with Store() as store:
        scored = store.runs.find("latest").spec.early_stop.rows_scored
    says(f"Stopped early after {scored} of 400 rows", f"All {scored} rows that ran passed every")


def test_counts_hold_under_repeats_and_for_a_run_that_release_0_1_stopped(
    serve, visit, judge, gradewell
):
    judge.script = lambda request: Fault.refusal() if "No. 3" in request.text else 5
    evaluators = {"exact_match": {}, "fluency": {"judge": judge.model_config}}
    options = {"data": ROWS, "evaluators": evaluators, "repeats": 3}
    page = visit(serve("--no-worker"), "/runs")

    def done_after(**more):
        with contextlib.suppress(RunStoppedError):
            evaluate(**options, **more)
        with Store() as store:
            run = store.runs.find("latest")
            repeats = [each for row in store.results.rows(run) for each in row.outcomes]
        assert run.rows_done == sum(len(each) == 2 for each in repeats)
        return run

    first = done_after(token_budget=2000)
    run = done_after(resume=first.id, token_budget=3000, retry_errors=True)
    assert 0 < first.rows_done < run.rows_done < 36
    page.goto("/runs/latest")
    brief = page.get_by_label("In brief").inner_text()
    passed, failed, waiting, both = (
        int(re.search(rf"(\d+) {words}", brief)[1])
        for words in ("of the", "rows failed", "rows? did not run", "of those that failed")
    )
    assert passed + failed + waiting - both + 1 == 12  # and one has an error

    with Store() as store, contextlib.closing(Owner.new()) as owner:
        steps = [structs.replace(step, reads=None) for step in run.spec.evaluators]
        old = {"spec": structs.replace(run.spec, evaluators=steps), "rows_done": 1}
        store.runs.release(store.runs.claim(run, owner, Limits()), owner, "canceled", **old)
    for address in ("/runs", "/runs/latest"):
        page.goto(address)
        expect(page.locator("main")).to_contain_text(f"after {run.rows_done} of 36 repeats")
    assert f"{run.rows_done // 3}/12" in gradewell("runs").out

    assert done_after(resume=run.id, token_budget=10**6).rows_done == 36
    judge.script = 5
    assert done_after(resume=run.id, retry_errors=True).rows_done == 36


def test_a_row_that_got_no_answer_has_failed_on_every_tab(serve, visit):
    rows = [row | {"ground_truth": row["response"]} for row in ROWS]
    evaluate(data=rows, target=App().target(), evaluators={"exact_match": {}})
    page = visit(serve("--no-worker"), "/runs/latest")
    expect(page.get_by_label("In brief")).to_contain_text("3 rows failed to get an answer")
    page.get_by_role("link", name="See where").click()
    expect(page.get_by_label("Weak spots")).to_contain_text("3 of 12 rows failed")


def test_a_retry_is_offered_only_if_it_can_help_and_is_no_skip_in_a_review(serve, visit, judge):
    rows = [{"query": "Why?", "response": f"No. {n}."} for n in range(30)]
    evaluate(
        data=[*rows, {"response": "No. 30."}],
        evaluators={"coherence": {"judge": judge.model_config}},
    )
    page = visit(serve("--no-worker"), "/runs/latest")
    expect(page.get_by_label("In brief")).to_contain_text("1 row had an error")
    assert not re.search("Retry errors|retry_errors", page.content())

    judge.script = lambda request: Fault.filtered_prompt() if "No. 1" in request.text else 4
    options = {"data": rows, "evaluators": {"fluency": {"judge": judge.model_config}}}
    run = evaluate(**options).run_id
    page.reload()
    assert re.search("Retry errors|retry_errors", page.content())
    with Store() as store:
        labelling = Labelling(StoredRun.find(store, run), "fluency")
        labelling.save([Label(at, 3 + at % 2, is_random=True) for at in labelling.sample[:12]])
    judge.script = 4
    evaluate(**options, resume=run, retry_errors=True)
    page.goto(f"/runs/{run}/review/results?metric=fluency")
    expect(page.get_by_label("Warnings")).to_contain_text("scored more rows after labelling began")
    expect(page.get_by_label("Warnings")).not_to_contain_text("Skipped")
