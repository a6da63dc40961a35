import asyncio

import pytest

from gradewell import evaluate, load_flow
from gradewell._core.errors import InputError
from gradewell._flows.loaded import unwrapped
from gradewell.testing import ScriptedJudge

MARKER = {
    "marker.py": """
        from __future__ import annotations
        from dataclasses import dataclass
        from pathlib import Path
        from promptflow.core import AzureOpenAIModelConfiguration, Prompty
        from promptflow.tracing import trace

        @dataclass
        class Mark:
            stars: int

        class Marker:
            def __init__(self, config: AzureOpenAIModelConfiguration, bonus: int = 0):
                source = Path(__file__).with_name("mark.prompty")
                self.prompty = Prompty.load(source=source, model={"configuration": config})
                self.bonus = bonus

            @trace
            def __call__(self, text: str) -> Mark:
                return Mark(int(self.prompty(text=text)) + self.bonus)

            def __aggregate__(self, line_results):
                return {"best": max(each.stars for each in line_results)}
    """,
    "mark.prompty": "---\nname: mark\ninputs:\n  text:\n    type: string\n---\nuser:\n{{text}}",
}


def test_a_function_gives_the_signature(write_flow):
    code = "async def repeat(text: str, times: int = 2):\n    return text * times"
    flow = load_flow(write_flow({"entry": "app.main:repeat"}, {"app/main.py": code}))
    assert flow(text="a") == "aa"
    assert asyncio.run(flow.acall(text="a", times="1")) == "a"
    result = evaluate(data=[{"text": "b", "times": "3"}], target=flow)
    assert result["rows"][0]["outputs.output"] == "bbb"


def test_a_class_takes_init_and_aggregates(write_flow, write_rows):
    folder = write_flow({"entry": "marker:Marker"}, MARKER)
    init = {"config": {"connection": "main", "azure_deployment": "any"}, "bonus": "10"}
    with ScriptedJudge(lambda request: request.text) as judge:
        flow = load_flow(folder, init=init, connections={"main": judge.model_config})
        result = evaluate(data=write_rows([{"text": "1"}, {"text": "4"}]), evaluators={"e": flow})
        assert (result["metrics"]["e.stars"], result["metrics"]["e.best"]) == (12.5, 14)
        assert evaluate(resume=result.run_id)["metrics"] == result["metrics"]


def test_a_key_in_init_is_not_recorded(write_flow, judge):
    config = {**judge.model_config, "api_key": "hunter2"}
    flow = load_flow(write_flow({"entry": "marker:Marker"}, MARKER), init={"config": config})
    assert unwrapped(flow).definition is None
    assert "hunter2" not in str(flow.config)


@pytest.mark.parametrize(
    ("entry", "init", "message"),
    [
        ("marker", None, "module:name"),
        ("marker:Markr", None, 'Did you mean "Marker"'),
        ("marker:Marker", {"bonsu": 1}, 'takes no "bonsu"'),
        ("marker:Mark", None, 'needs "stars"'),
        ("azure_user:run", None, "no stand-in for promptflow.azure"),
    ],
)
def test_a_wrong_entry_is_refused(write_flow, entry, init, message):
    folder = write_flow({"entry": entry}, {**MARKER, "azure_user.py": "import promptflow.azure"})
    with pytest.raises(InputError, match=message):
        load_flow(folder, init=init)
