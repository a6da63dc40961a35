"""The real instrumentations send, by the real exporter, to a real server."""

import json
import subprocess
import sys
from pathlib import Path

from gradewell import evaluate
from gradewell._data.traces.rows import conversation_of, row_of
from gradewell._store import Store
from gradewell.testing import Fault, ScriptedJudge
from gradewell.testing._script import choice

APPS = Path(__file__).with_name("traced_apps.py")
SWITCHES = {
    "openinference": "OPENINFERENCE_HIDE_",
    "openllmetry": "TRACELOOP_TRACE_CONTENT=true",
    "pydantic_ai": "include_content=True",
}
FUNCTION = {"name": "weather", "arguments": '{"city": "Oslo"}'}
CALL = {"id": "c1", "type": "function", "function": FUNCTION}
QUESTION = {"role": "user", "content": "What is the weather in Oslo?"}
STEPS = [
    {"role": "assistant", "content": "", "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c1", "content": "Rain in Oslo"},
    {"role": "assistant", "content": "It rains."},
]
SYSTEM = {"role": "system", "content": "Answer briefly."}


def model(request):
    last = request.body["messages"][-1]
    reply = choice("It rains." if last["role"] == "tool" else "Take one.")
    if last == QUESTION:
        reply = choice(None, "tool_calls", tool_calls=[CALL])
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
    about = {"id": "r", "object": "chat.completion", "created": 1, "model": "m", "usage": usage}
    return Fault(200, about | {"choices": [reply]})


def test_each_instrumentation_gives_the_same_rows(serve):
    server = serve()
    with ScriptedJudge(model) as scripted:
        addresses = scripted.url, f"{server.url.rstrip('/')}/v1/traces"
        apps = [subprocess.Popen([sys.executable, APPS, name, *addresses]) for name in SWITCHES]
        assert [app.wait(150) for app in apps] == [0, 0, 0]

    def rows_of(service):
        with Store() as store:
            return [row_of(store.traces.spans(each.id)) for each in store.traces.find(service)]

    for name, switch in SWITCHES.items():
        loop, follow_up = rows = rows_of(name)
        assert (loop["query"], loop["response"]) == (QUESTION["content"], STEPS), name
        assert (loop["input_tokens"], loop["output_tokens"]) == (200, 20), name
        assert (loop["service"], loop["model"], loop["session_id"]) == (name, "m", "s1")
        assert loop["latency_seconds"] > 0
        assert (follow_up["query"], follow_up["response"]) == ("Do I need a coat?", "Take one.")
        assert follow_up["history"] == [SYSTEM, QUESTION, *STEPS], name
        assert conversation_of(rows)["conversation"]["messages"] == [
            *follow_up["history"],
            {"role": "user", "content": "Do I need a coat?"},
            {"role": "assistant", "content": "Take one."},
        ]
        [hidden] = rows_of(f"{name}-hidden")
        assert switch in hidden["trace_error"]
        assert (hidden["response"], hidden["input_tokens"]) == (None, 200)
        for ending, limit in (("cut", "VALUE_LENGTH_LIMIT"), ("dropped", "ATTRIBUTE_COUNT_LIMIT")):
            [row] = rows_of(f"{name}-{ending}")
            assert limit in row["trace_error"], name

        truths = {"ground_truth": "It rains.", "expected_tool_calls": [CALL]}
        result = evaluate(
            data=[loop | truths, hidden | truths],
            evaluators={name: name for name in ("f1_score", "tool_call_match")},
        )
        whole, lost = result["rows"]
        assert whole["outputs.f1_score.f1_score"] == 1
        assert whole["outputs.tool_call_match.tool_call_match"] == 1
        assert lost.get("outputs.f1_score.f1_score") is None
        assert switch in json.dumps({k: v for k, v in lost.items() if k.startswith("outputs.")})
