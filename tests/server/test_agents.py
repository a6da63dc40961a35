"""The agent evaluators through each door, none of which has code for them."""

import json
from urllib.request import Request, urlopen

import openai
import pytest

from tests.agents.formats import FORMATS, row

JUDGED = [
    *("intent_resolution", "task_adherence", "response_completeness"),
    *("tool_call_accuracy", "tool_call_success", "tool_output_utilization"),
]
ALL = [*JUDGED, "tool_call_match"]
ROWS = [row(f) | {"ground_truth": "Rain.", "expected_tool_calls": ["forecast"]} for f in FORMATS]


def fetch(url, body=None):
    data = body and json.dumps(body).encode()
    with urlopen(Request(url, data, {"Content-Type": "application/json"})) as response:
        return response.read().decode()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_every_door(offer_judge, serve, start, eventually, write_rows):
    offer_judge.script = 1
    url = serve().url
    listing = start("evaluators")
    running = start("run", write_rows(ROWS), *(word for name in ALL for word in ("-e", name)))
    for command in (listing, running):
        assert command.process.wait() == 0, command.log.read_text("utf-8")
        assert all(name in command.log.read_text("utf-8") for name in ALL)
    for page in ("api/v1/evaluators", "evaluators"):
        text = fetch(f"{url}/{page}")
        assert all(name in text for name in ALL)

    evaluators = {name: {} for name in JUDGED} | {"tool_call_match": {"matching_mode": "any_order"}}
    made = json.loads(fetch(f"{url}/api/v1/runs", {"data": ROWS, "evaluators": evaluators}))
    path = f"runs/{made['data'][0]['id']}"
    eventually(lambda: json.loads(fetch(f"{url}/api/v1/{path}"))["status"] == "completed")
    rows = json.loads(fetch(f"{url}/api/v1/{path}/rows"))["data"]
    assert [each[f"outputs.{name}.{name}"] for each in rows for name in ALL] == [1] * 28
    assert "Agents" in fetch(f"{url}/{path}")

    client = openai.OpenAI(base_url=f"{url}/v1", api_key="unused")
    mapping = {key: f"{{{{item.{key}}}}}" for key in ("query", "response", "tool_definitions")}
    criteria = [
        {"type": "azure_ai_evaluator", "name": name, "evaluator_name": f"builtin.{name}"}
        | {"initialization_parameters": {"deployment_name": "team"}, "data_mapping": mapping}
        for name in ALL
    ]
    config = {"type": "custom", "item_schema": {}}
    found = client.evals.create(data_source_config=config, testing_criteria=criteria)
    source = {"type": "file_content", "content": [{"item": each} for each in ROWS]}
    run = client.evals.runs.create(found.id, data_source={"type": "jsonl", "source": source})
    eventually(lambda: client.evals.runs.retrieve(run.id, eval_id=found.id).status == "completed")
    items = client.evals.runs.output_items.list(run.id, eval_id=found.id)
    assert [result.score for item in items for result in item.results] == [1] * 28


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_foundrys_other_criteria_and_a_sentence(offer_judge, serve, eventually):
    offer_judge.script = 1  # which a safety rubric reads as a finding
    client = openai.OpenAI(base_url=f"{serve().url}/v1", api_key="unused")
    usual = {key: f"{{{{item.{key}}}}}" for key in ("query", "tool_definitions")}
    usual["response"] = "{{item.steps}}"
    path = {"actions": "{{item.steps}}", "expected_actions": "{{item.path}}"}
    asked = {
        **dict.fromkeys(("task_completion", "tool_selection", "tool_input_accuracy"), (usual, {})),
        "task_navigation_efficiency": (path, {"matching_mode": "in_order_match"}),
        "criterion": (usual, {"criterion": "It is kind"}),
        **dict.fromkeys(("prohibited_actions", "sensitive_data_leakage"), (usual, {})),
    }
    criteria = [
        {"type": "azure_ai_evaluator", "name": name, "evaluator_name": f"builtin.{name}"}
        | {"initialization_parameters": {"model": "team", **options}, "data_mapping": mapping}
        for name, (mapping, options) in asked.items()
    ]
    config = {"type": "custom", "item_schema": {}}
    found = client.evals.create(data_source_config=config, testing_criteria=criteria)
    item = row() | {"steps": row()["response"], "response": "Rain.", "path": ["forecast"]}
    source = {"type": "file_content", "content": [{"item": item}]}
    run = client.evals.runs.create(found.id, data_source={"type": "jsonl", "source": source})
    eventually(lambda: client.evals.runs.retrieve(run.id, eval_id=found.id).status == "completed")
    [scored] = client.evals.runs.output_items.list(run.id, eval_id=found.id)
    assert [(each.score, each.passed) for each in scored.results] == [(1, True)] * 5 + [
        (1, False)
    ] * 2
