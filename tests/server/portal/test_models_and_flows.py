import json
from pathlib import Path

import pytest
from playwright.sync_api import expect

from gradewell import evaluate
from gradewell._core.errors import InputError, RowError
from gradewell._flows.outline import Parameter, outline_of
from gradewell._models.connection import resolve_connection
from gradewell._models.model import try_connection
from gradewell.testing import Fault, ScriptedJudge
from tests.models.vendors import KEY, Anthropic, Bedrock, Gemini

ROWS = [{"query": "Why?", "response": "So.", "ground_truth": "Why?", "tone": "warm"}]
DAG = """
inputs:
  query: {type: string}
  tone: {type: string, default: calm}
outputs:
  response: {reference: "${reply.output}"}
nodes:
  - {name: reply, use_variants: true}
  - {name: look_up, type: python, source: {path: echo.py}, inputs: {text: "${inputs.query}"}}
node_variants:
  reply:
    default_variant_id: short
    variants:
      short: &echo
        node: {type: python, source: {path: echo.py}, inputs: {text: "${look_up.output}"}}
      long: *echo
"""
ECHO = "from promptflow.core import tool\n\n@tool\ndef echo(text):\n    return text\n"
PROMPTY = "---\nname: a\ninputs:\n  query: {type: string}\n---\nuser:\n{{query}}"
FLEX = """
open("ran", "w").close()

class Bot:
    def __call__(self, query: str, *, turns: int = 1): ...
"""


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text, encoding="utf-8")


def test_models_are_listed_tested_and_traced_without_a_secret_showing(serve, visit, judge, markup):
    with ScriptedJudge(Fault.error(401, "The key canary-key is wrong.")) as refusing:
        Path("gradewell.toml").write_text(f"""
            judge = "team/main"
            [connections."team/main"]
            base_url = "{judge.url}?code=canary-query"
            model = "scripted"
            extra_headers = {{ x-route = "canary-header" }}
            input_price = 2.5
            output_price = 10
            requests_per_minute = 6000
            [connections.{json.dumps(markup)}]
            base_url = "{refusing.url}"
            model = "scripted"
            api_key = "canary-key"
            [connections.pasted]
            base_url = "{judge.url.replace("//", "//me:canary-password@")}"
            model = "other"
        """)
        f1 = {"f1": "f1_score"}
        evaluate(data=ROWS, target={"model": "team/main"}, evaluators=f1, evaluation_name="asked")
        evaluate(data=ROWS, evaluators={"qa": "fluency"}, evaluation_name="judged")
        page = visit(serve("--no-worker"), "/models")

        def tested(name):
            card = page.get_by_role("article", name=name)
            card.get_by_role("button", name="Test").click()
            expect(card.locator(".notice")).to_be_visible()
            assert "canary" not in page.content()
            return card

        calls = len(judge.requests)
        expect(tested("team/main")).to_contain_text("It works. It answered in")
        assert len(judge.requests) == calls + 1
        expect(page.get_by_text("2.5 in, 10 out")).to_be_visible()
        expect(page.get_by_text("6,000 requests")).to_be_visible()
        expect(tested("pasted")).to_contain_text("holds a user name or password")
        expect(tested(markup).get_by_role("alert")).to_contain_text("401")

    page.get_by_role("link", name=markup).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(markup)
    expect(page.get_by_role("table")).to_have_count(0)  # the same model's name, at another address
    page.goto("/models")
    page.get_by_role("link", name="team/main").click()
    page.get_by_role("button", name="Test").click()
    expect(page.get_by_role("status")).to_contain_text("It works.")
    for title, name in (("How its answers scored", "asked"), ("Runs that it judged", "judged")):
        expect(page.get_by_role("region", name=title).locator(".name")).to_have_text([name])
    own_data = page.get_by_role("link", name="Try with your own data")
    expect(own_data).to_have_attribute("href", "/new/model?model=team%2Fmain")
    assert "canary" not in page.content()
    assert page.goto("/models/scripted%00").status == 404
    page.goto("/flows")
    expect(page.locator("pre")).to_contain_text("[flows]")


def test_vendors_models_are_listed_tested_and_run_by_the_server(serve, visit, monkeypatch):
    with Anthropic() as claude, Gemini() as gemini, Bedrock() as bedrock:
        for vendor in (claude, gemini, bedrock):
            vendor.set_variables(monkeypatch)
        Path("gradewell.toml").write_text(f"""
            judge = "{bedrock.name}"
            connections.claude = {{ type = "anthropic", model = "{claude.model}" }}
            connections.flash = {{ model = "{gemini.name}" }}
        """)
        server = serve()
        page = visit(server, "/models")
        for name, kind in (("claude", "Anthropic"), ("flash", "Gemini"), (bedrock.name, "Bedrock")):
            card = page.get_by_role("article", name=name)
            card.get_by_role("button", name="Test").click()
            expect(card).to_contain_text("It works.")
            expect(card).to_contain_text(kind)
        expect(page.get_by_text(gemini.model, exact=True)).to_be_visible()
        page.get_by_role("link", name=bedrock.name).click()
        expect(page.get_by_role("heading", level=1)).to_have_text(bedrock.name)
        assert KEY not in page.content()

        scored = evaluate(
            data=ROWS, target={"model": "claude"}, evaluators={"qa": "fluency"}, server=server.url
        )
        assert scored["metrics"]["qa.fluency"] == 4
        assert [len(each.received) for each in (claude, gemini, bedrock)] == [2, 1, 2]


def test_a_trial_gives_up_on_a_model_that_does_not_answer():
    with ScriptedJudge(Fault.hang()) as silent, pytest.raises(RowError, match="no answer"):
        try_connection(resolve_connection(silent.model_config), seconds=0.2)


def test_flows_are_shown_without_running_their_code(serve, visit, markup, tmp_path):
    names = f'chat = "chat"\nbot = "bot"\n{json.dumps(markup)} = "broken"\ngone = "nowhere"'
    write(
        {
            "gradewell.toml": f'[flows]\n{names}\nask = "a.prompty"',
            "a.prompty": PROMPTY,
            "chat/flow.dag.yaml": DAG,
            "chat/echo.py": ECHO,
            "bot/flow.flex.yaml": "entry: app:Bot",
            "bot/app.py": FLEX,
            "broken/flow.dag.yaml": DAG.replace("look_up.output", "look_op.output"),
        }
    )
    evaluate(data=ROWS, target="chat", evaluators={"f1": "f1_score"}, evaluation_name="of chat")
    page = visit(serve("--no-worker"), "/flows")
    expect(page.get_by_role("article", name=markup)).to_contain_text('there is no node "look_op"')
    expect(page.get_by_role("article", name="gone")).to_contain_text("There is no flow at nowhere")
    expect(page.get_by_role("article", name="bot")).to_contain_text("query, turns")
    assert str(tmp_path) not in page.content()

    page.get_by_role("link", name="chat", exact=True).click()
    nodes = page.get_by_role("region", name="Nodes")
    expect(nodes.get_by_role("rowheader")).to_have_text(["look_up", "reply"])
    expect(nodes.get_by_role("cell").last.locator("p")).to_have_text(["short (default)", "long"])
    expect(page.get_by_role("article", name="Inputs")).to_contain_text("string, optional")
    past = page.get_by_role("region", name="How its outputs scored")
    expect(past.locator("tbody tr")).to_contain_text(["chat (reply.short)"])
    for name, address in (("Automated", "/new?flow=chat"), ("Custom", "/new?flow=chat&custom=1")):
        expect(page.get_by_role("link", name=f"{name} evaluation")).to_have_attribute(
            "href", address
        )
    for name, status in (("bot", 200), ("ask", 200), ("gone", 200), ("broken", 404)):
        assert page.goto(f"/flows/{name}").status == status
    assert not Path("ran").exists()
    page.goto("/models")
    expect(page.locator("pre")).to_contain_text("[connections.team]")


def test_the_outlines_of_flex_flows_and_prompty_files():
    write({"bot/flow.flex.yaml": "entry: app:Bot", "bot/app.py": FLEX})
    expected = {"query": Parameter("string", True), "turns": Parameter("int", False)}
    assert outline_of(Path("bot")).inputs == expected
    write({"bot/app.py": "from elsewhere import Bot"})
    assert outline_of(Path("bot")).inputs is None
    write({"bot/app.py": "def ("})
    with pytest.raises(InputError, match=r"app\.py cannot be read"):
        outline_of(Path("bot"))
    write({"a.prompty": PROMPTY})
    assert outline_of(Path("a.prompty")).inputs == {"query": Parameter("string", True)}
