"""A form is carried out once, and what was typed into it is not lost."""

import re
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect
from starlette.testclient import TestClient

from gradewell import F1ScoreEvaluator, evaluate
from gradewell._core.settings import load_settings
from gradewell._server.admission import ServerPolicy
from gradewell._server.app import create_app
from gradewell._server.context import Context
from gradewell._store import Store, posts, schema
from gradewell._store.database import StoreError

ROWS = [{"response": f"At {n}.", "ground_truth": "At 9."} for n in range(3)]
EDITOR = "/evaluator-editor?kind=grader"


def scored():
    return evaluate(data=ROWS, evaluators={"f1": F1ScoreEvaluator()}).run_id


def browser_of(store, key=None, cookies=None):
    """Each has a server of its own, on the one store."""
    app = create_app(Context(store, ServerPolicy(load_settings())))
    headers = {"accept": "text/html"} | ({"api-key": key} if key else {})
    client = TestClient(app, "http://localhost", headers=headers, follow_redirects=False)
    client.cookies = cookies
    client.get("/docs")
    return client


def post(client, address, token="one", files=None, **fields):
    tokens = {"csrf_token": client.cookies["gradewell-csrf"], "form_token": token}
    return client.post(address, data=tokens | fields, files=files)


def test_posts_to_two_servers_at_once_start_one_run(any_store):
    address = f"/runs/{scored()}/again"
    with Store() as store, ThreadPoolExecutor(4) as pool:
        one = browser_of(store)
        two = browser_of(store, cookies=one.cookies)
        answers = list(pool.map(lambda client: post(client, address), (one, two, one, two)))
        new, _ = store.runs.recent(9)
        assert {each.headers["location"] for each in answers} == {f"/runs/{new.id}"}
        assert all("new%20run" in each.headers["set-cookie"] for each in answers)

        post(one, address, token="another")
        assert len(store.runs.recent(9)) == 3


def test_only_the_latest_content_is_a_repeat():
    with Store() as store:
        client = browser_of(store)
        for text in "aabba":
            files = {"file": ("faq.csv", f"query\n{text}\n")}
            post(client, "/datasets/uploads", files=files, name="faq")
        assert len(store._database.rows(schema.form_posts.select())) == 3
        assert store.library.find("dataset", "faq").number == 3


def test_a_kept_page_is_its_senders_alone_and_for_a_while(monkeypatch):
    with Store() as store:
        ann, bob = (store.keys.add(name, "editor") for name in ("ann", "bob"))
        client = browser_of(store, ann)

        def refused(token):
            answer = post(client, EDITOR, token, action="save", settings="typed-canary: [")
            assert answer.status_code == 303
            return answer.headers["location"]

        page = client.get(address := refused("one"))
        assert re.fullmatch(re.escape(EDITOR) + r"&kept=\w+", address)
        assert (page.status_code, "typed-canary" in page.text) == (400, True)
        assert "default-src 'none'" in page.headers["content-security-policy"]
        assert page.headers["cache-control"] == "no-store"
        (stored,) = store._database.rows(schema.form_posts.select())
        with pytest.raises(zlib.error):
            zlib.decompress(stored.answer)
        for other in (browser_of(store, ann), browser_of(store, bob, client.cookies)):
            assert other.get(address).status_code == 404
        assert client.get("/runs?kept=%00").status_code == 404

        monkeypatch.setattr(posts, "MOST_POSTS", 2)
        addresses = [address, refused("one"), refused("two")]  # a failure may be tried again
        assert [client.get(each).status_code for each in addresses] == [404, 400, 400]
        store._database.execute(schema.form_posts.update().values(created_at=1))
        assert client.get(addresses[-1]).status_code == 404
        refused("three")
        assert len(store._database.rows(schema.form_posts.select())) == 1
        post(client, "/sign-out")
        assert not store._database.rows(schema.form_posts.select())


def test_a_post_that_was_never_answered_is_carried_out_again_only_after_a_word(monkeypatch):
    address = f"/runs/{scored()}/again"
    with Store() as store:
        post(client := browser_of(store), address)
        killed = schema.form_posts.update().values(answer=None, created_at=time.time() - 3600)
        store._database.execute(killed)
        answer = post(client, address)
        answer = client.get(answer.headers["location"])
        assert (answer.status_code, "server stopped before" in answer.text) == (409, True)
        assert len(store.runs.recent(9)) == 2
        post(client, address)
        assert len(store.runs.recent(9)) == 3

        def fail(*_):
            raise StoreError("It is read-only.")

        monkeypatch.setattr(posts.Posts, "claim", fail)
        assert post(client, EDITOR, action="save").status_code == 400


def test_a_slow_post_keeps_its_claim(monkeypatch, eventually):
    address = f"/runs/{scored()}/again"
    with Store() as store:

        def slowly(server, run):
            store._database.execute(schema.form_posts.update().values(created_at=1))
            eventually(lambda: store._database.rows(schema.form_posts.select())[0].created_at > 1)
            return run

        monkeypatch.setattr("gradewell._server.portal.posts._RENEWAL_SECONDS", 0.01)
        monkeypatch.setattr("gradewell._server.submission.run_again", slowly)
        assert post(browser_of(store), address).headers["location"] + "/again" == address


def press(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name).click()


def sign_in(page):
    page.get_by_label("API key").fill("right-key")
    press(page, "Sign in")


def test_text_outlives_reload_back_stop_and_the_sign_in(serve, visit, offer_judge, eventually):
    may_answer = threading.Event()
    offer_judge.script = lambda request: may_answer.wait(90) and 4
    page = visit(serve("--no-worker", GRADEWELL_API_KEY="right-key"), "/new/model")
    sign_in(page)
    system, quality = page.get_by_label("System message"), page.locator("[name=categories]").first
    system.fill("Be brief.")
    quality.set_checked(is_ticked := not quality.is_checked())
    page.reload()
    page.get_by_role("link", name="Flows").click()
    page.wait_for_url("/flows")
    page.go_back()
    expect(system).to_have_value("Be brief.")
    expect(quality).to_be_checked(checked=is_ticked)

    page.goto("/evaluator-editor?source=fluency")
    name = page.get_by_label("Name", exact=True)
    name.fill("mine")
    page.get_by_label("response", exact=True).fill("At nine.")
    devtools = page.context.new_cdp_session(page)
    page.get_by_role("button", name="Try it").click(no_wait_after=True)
    eventually(lambda: offer_judge.requests)
    devtools.send("Page.stopLoading")
    expect(page.get_by_role("button", name="Try it")).to_be_visible()
    page.reload()
    may_answer.set()
    press(page, "Try it")
    page.reload()
    expect(page.locator(".trial")).to_contain_text("4")
    page.go_back()
    press(page, "Try it")
    expect(page.locator(".notice.done")).to_contain_text("the same page as before")
    assert len(offer_judge.requests) == 1

    name.fill("ours")
    page.context.clear_cookies(name=re.compile("session"))
    press(page, "Save to the library")
    expect(page.get_by_role("status")).to_contain_text("nothing was saved or started")
    sign_in(page)
    expect(page.locator(".notice.done")).to_contain_text("Nothing was saved or started yet")
    expect(name).to_have_value("ours")
    press(page, "Save to the library")
    saved = page.url
    page.go_back()
    press(page, "Save to the library")
    assert page.url == saved
    with Store() as store:
        assert [str(each.reference) for each in store.library.newest("evaluator")] == ["ours@1"]

    page.go_back()
    kept = page.url
    expect(page.locator(".trial")).to_be_visible()
    page.goto("/new/model")
    expect(system).not_to_have_value("Be brief.")
    press(page, "Sign out")
    assert page.evaluate("JSON.stringify(sessionStorage)") == "{}"
    page.go_back()
    expect(page.get_by_role("heading")).to_have_text("Sign in")
    page.goto(kept)
    sign_in(page)
    expect(page.get_by_role("heading")).to_have_text("Not found")


def test_text_is_kept_in_forms_that_only_ask_and_for_its_typist_alone(serve, visit):
    run, _ = scored(), scored()
    with Store() as store:
        other = store.keys.add("other", "editor")
    page = visit(serve("--no-worker", GRADEWELL_API_KEY="right-key"), f"/runs/{run}/review")
    sign_in(page)
    page.get_by_label("Your name").fill("first")
    page.reload()
    expect(page.get_by_label("Your name")).to_have_value("first")

    page.goto("/compare")
    page.get_by_text("How rows are matched").click()
    page.get_by_label("Id column").fill("ticket")
    page.reload()
    expect(page.get_by_label("Id column")).to_have_value("ticket")

    page.context.clear_cookies(name=re.compile("session"))
    page.reload()
    page.get_by_label("API key").fill(other)
    press(page, "Sign in")
    expect(page.get_by_label("Id column")).to_have_value("")
    assert "ticket" not in page.evaluate("JSON.stringify(sessionStorage)")


def test_a_download_a_phone_and_a_double_click(serve, visit):
    first = scored()
    server = serve("--no-worker", GRADEWELL_API_KEY="right-key")
    page = visit(server, f"/runs/{first}/export/csv", viewport={"width": 360, "height": 700})
    page.get_by_label("API key").fill("right-key")
    with page.expect_download() as download:
        page.keyboard.press("Enter")
    assert "At 2." in download.value.path().read_text("utf-8")
    expect(page.get_by_role("heading")).to_contain_text("your download is starting")
    for each in page.locator(".masthead :is(a, button)").all():
        expect(each).to_be_in_viewport(ratio=0.99)
    expect(page.locator(".masthead").get_by_role("button")).to_have_text("Sign out")

    page.goto(f"/runs/{first}")
    for notice in ("This is a new run", "carried out only the first time"):
        with page.expect_navigation():
            page.locator("[action$='/again']").evaluate("form => form.requestSubmit()")
        expect(page.locator(".notice.done")).to_contain_text(notice)
        page.go_back()
    with Store() as store:
        assert len(store.runs.recent(9)) == 2

    is_sent = "button => button.dispatchEvent(new MouseEvent('click', %s))"
    second_click = "{detail: 2, bubbles: true, cancelable: true}"
    assert not page.get_by_role("button", name="Sign out").evaluate(is_sent % second_click)


def test_ticks_outlive_paging_back_and_a_search(serve, visit):
    oldest, *_, searched, newest = (scored() for _ in range(26))
    page = visit(serve("--no-worker"), "/runs")

    def tick(run):
        page.locator(f"[type=checkbox][value='{run}']").check()

    def turn():
        page.get_by_role("link", name="Next").click()
        page.wait_for_url("/runs?page=2")

    tick(newest)
    turn()
    page.get_by_role("button", name="Untick 1").click()
    page.go_back()
    expect(page.get_by_role("checkbox", checked=True)).to_have_count(0)

    tick(newest)
    turn()
    tick(oldest)
    page.go_back()
    page.get_by_label("Search").fill(searched)
    with page.expect_navigation():
        page.keyboard.press("Enter")
    tick(searched)
    press(page, "Compare the ticked runs")
    expect(page).to_have_url(f"/compare?baseline={oldest}&run={newest}&run={searched}")


def test_a_live_page_tells_of_a_server_that_is_down_and_a_run_that_is_gone(serve, browser):
    server = serve("--no-worker")
    with browser.new_context(base_url=server.url) as context:
        page = context.new_page()  # `visit` allows no failed request
        run = page.request.post(f"/api/v1/runs/{scored()}/again").json()["id"]
        page.goto(f"/runs/{run}")
        warning = page.get_by_text("The server does not answer")
        context.set_offline(True)
        expect(warning).to_be_visible()
        context.set_offline(False)
        expect(warning).to_be_hidden()
        with Store() as store:
            store.runs.delete(store.runs.find(run))
        expect(page.get_by_role("heading", level=1)).to_have_text("Not found")
