import base64
import json
import urllib.request

import pytest
from playwright.sync_api import expect

import gradewell as g
from gradewell._data.images import Picture, picture_of
from gradewell.testing import Fault

PNG = (
    "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAChwGA"
    "60e6kgAAAABJRU5ErkJggg=="
)
pytestmark = pytest.mark.filterwarnings("ignore:.*(failed on|blocked)")
SVG = base64.b64encode(b"<svg xmlns='http://www.w3.org/2000/svg'/>").decode()


def image(url):
    return {"type": "image_url", "image_url": {"url": url}}


def test_rows_show_all_that_was_said_as_text(judge, serve, visit, markup):
    def script(request):
        if "garbled" in request.text:
            return markup
        return {"reason": f"Because {markup}", "score": 2 if "BAD" in request.text else 5}

    def answer(query):
        if query == "crash":
            raise ValueError(markup)
        return {"response": query}

    judge.script = script
    evaluators = {"fluency": g.FluencyEvaluator(judge.model_config)}
    rows = [{"query": query} for query in (markup, "garbled", "crash")]
    run = g.evaluate(data=rows, target=answer, evaluators=evaluators, repeats=2).run_id
    asked = next(r.body["messages"] for r in judge.requests if "garbled" not in r.text)
    call = {"type": "function", "function": {"name": "find", "arguments": markup}}
    messages = [
        {"role": "user", "content": "Where is it?"},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "content": "In Leeds."},
        {"role": "assistant", "content": "It is in Leeds."},
        {"role": "user", "content": "Sure?"},
        {"role": "assistant", "content": "BAD sure."},
    ]
    cell = json.dumps({"messages": messages})
    chat = g.evaluate(data=[{"conversation": cell}], evaluators=evaluators).run_id

    page = visit(serve("--no-worker"), f"/runs/{run}/rows/1")
    expect(page.get_by_label("Inputs")).to_contain_text(markup)
    expect(page.get_by_label("Output")).to_contain_text(markup)
    expect(page.locator(".verdict")).to_contain_text(f"Because {markup}")
    page.get_by_role("link", name="Repeat 2").click()
    expect(page.locator(".repeats [aria-current]")).to_contain_text("Repeat 2")
    page.get_by_text("The exchange with the judge").click()
    assert page.locator(".sent pre").all_text_contents() == [each["content"] for each in asked]
    assert json.loads(page.locator(".reply pre").text_content())["score"] == 5

    page.keyboard.press("j")
    expect(page.locator(".failure")).to_contain_text("unreadable")
    expect(page.locator(".failure pre")).to_have_text(markup)
    expect(page.get_by_text("Not kept: the messages of 2 calls")).to_be_visible()
    page.wait_for_load_state()
    page.keyboard.press("j")
    expect(page.get_by_label("Output")).to_contain_text(f"ValueError: {markup}")

    page.goto(f"/runs/{chat}/rows/1")
    replies = page.locator(".value > .by-assistant")
    expect(replies.nth(0)).to_contain_text("Calls find")
    expect(replies.nth(0).locator("pre")).to_have_text(markup)
    scores = [each.locator(".badge b").all_text_contents() for each in replies.all()]
    assert scores == [[], ["5"], ["2"]]
    expect(page.locator(".exchange")).to_have_count(2)

    odd = {"0": 404, "4": 404, "9" * 30: 404, "x": 400, "1?repeat=3": 404, "1?repeat=-1": 404}
    assert {end: page.request.get(f"/runs/{run}/rows/{end}").status for end in odd} == odd


def test_images_wait_until_they_are_asked_for(judge, serve, visit):
    def script(request):
        return Fault.filtered_prompt() if "BLOCK" in request.text else 5 * ("BAD" in request.text)

    judge.script = script
    elsewhere = "https://pictures.invalid/cat.png"
    shown = {"Fine.": PNG, "BAD": PNG, "BLOCK": PNG, "Far.": elsewhere}
    rows = [
        {"query": "Draw.", "response": [{"type": "text", "text": text}, image(url)]}
        for text, url in shown.items()
    ]
    violence = g.ViolenceEvaluator(model_config=judge.model_config)
    run = g.evaluate(data=rows, evaluators={"violence": violence}).run_id
    server = serve("--no-worker")
    page = visit(server, f"/runs/{run}/rows/1")
    picture = page.locator("main img")
    expect(picture).to_have_css("filter", "none")
    assert picture.evaluate("image => image.naturalWidth") == 1
    for flagged in (2, 3):
        page.goto(f"/runs/{run}/rows/{flagged}")
        expect(picture).not_to_have_css("filter", "none")
        page.get_by_label("Show this image").check()
        expect(picture).to_have_css("filter", "none")

    for place in (1, 2, 3):  # or the blur would tell a reviewer what the judge said
        page.goto(f"/runs/{run}/review/label?metric=violence&name=A&at={place}")
        assert page.locator(".picture:not(.veiled)").count() == 0

    assert "invalid" not in page.goto(f"/runs/{run}/rows/4").headers["content-security-policy"]
    expect(picture).to_have_count(0)
    address = page.get_by_role("link", name="Load images").get_attribute("href")
    with urllib.request.urlopen(server.url + address) as asked:  # a browser would fetch the image
        assert asked.headers["content-security-policy"].endswith("data: https://pictures.invalid")
        assert f'<img src="{elsewhere}"' in asked.read().decode()


@pytest.mark.parametrize(
    "url",
    [
        f"data:image/svg+xml;base64,{SVG}",
        f"data:image/png;base64,{SVG}",
        "https://a.invalid;script-src/x.png",
        "https://*.invalid/x.png",
        "https://user:secret@a.invalid/x.png",
        "https://a.invalid\\@b.invalid/x.png",
        "https://\u212a.invalid/x.png",
        "javascript:alert(1)",
        "cat.png",
        None,
    ],
)
def test_only_raster_data_and_plain_hosts_can_be_shown(url):
    assert picture_of(image(url)) == Picture()
