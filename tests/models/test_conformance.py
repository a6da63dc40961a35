"""What every provider must do, each against its vendor's mock on a real socket."""

import json
import time
from pathlib import Path

import pytest

from gradewell import CoherenceEvaluator, ModelTarget, evaluate
from gradewell._core.errors import RowError, RunStoppedError
from gradewell._core.secrets import hidden
from gradewell._models.connection import resolve_connection
from tests.models.asking import ask, complete
from tests.models.vendors import KEY, OUTPUT, PROMPT, WAIT, Says

HELLO = [{"role": "user", "content": "Hello"}]
IMAGE = "data:image/png;base64,iVBORw0KGgo="
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": "By city.", "parameters": CITY}}
    for name in ("weather", "clock")
]
ROWS = [{"query": f"Question {n}?", "response": f"Answer {n}."} for n in range(3)]


def test_a_judge_is_asked_in_the_vendors_format_and_its_thinking_is_no_verdict(vendor):
    assert ask(vendor.name) == 4
    [asked] = vendor.asked
    assert (asked.system, asked.turns) == ("Be fair.", [("user", "text", "Grade this.")])
    assert asked.temperature == 0
    assert asked.cap >= 800
    assert asked.schema["properties"]["score"]["enum"] == [1, 2, 3, 4, 5]


def test_a_reply_has_its_text_its_ending_and_true_token_counts(vendor):
    vendor.script = [Says("Grüß dich 👋")]
    reply = complete(vendor.name, HELLO)
    assert (reply.text, reply.finish_reason, reply.tool_calls) == ("Grüß dich 👋", "stop", None)
    assert (reply.prompt_tokens, reply.completion_tokens) == (PROMPT, OUTPUT)
    assert (reply.cache_read_tokens, reply.cache_write_tokens) == vendor.cached


def test_the_vendors_key_goes_to_its_own_address_and_no_other(vendor):
    if not vendor.key_variable:
        pytest.skip("takes no key")
    ask(vendor.name)
    name, value = vendor.key_header
    assert vendor.received[0].headers[name] == value
    assert hidden(f"my {KEY}") == "my [hidden]"
    with type(vendor)() as other:
        config = {"type": vendor.type, "model": vendor.model, "base_url": other.url}
        if vendor.type != "azure_openai":
            assert ask(config) == 4
            assert KEY not in str(other.received[0].headers)
        assert ask(config | {"api_key": "its-own-key"}) == 4
        assert other.received[-1].headers[name] == value.replace(KEY, "its-own-key")


def test_a_connection_is_rebuilt_from_what_a_run_stores_and_from_gradewell_toml(vendor):
    connection = resolve_connection(vendor.name)
    stored = json.dumps(connection.definition())
    assert KEY not in stored
    assert resolve_connection(json.loads(stored)).identity == connection.identity
    assert ask(json.loads(stored)) == 4
    toml = f'[connections.mine]\ntype = "{vendor.type}"\nmodel = "{vendor.model}"\n'
    Path("gradewell.toml").write_text(toml)
    assert resolve_connection("mine").identity == connection.identity


def test_images_arrive_in_their_place(vendor):
    parts = [{"type": "text", "text": "What?"}, {"type": "image_url", "image_url": {"url": IMAGE}}]
    complete(vendor.name, [{"role": "user", "content": parts}])
    assert vendor.asked[0].turns == [("user", "text", "What?"), ("user", "image", IMAGE)]


def test_tools_are_called_and_answered(vendor):
    wanted = [("weather", {"city": "Köln"}), ("clock", {"city": "Oslo"})]
    vendor.script = [Says("", calls=wanted), Says("Rain, at noon.")]
    reply = complete(vendor.name, HELLO, tools=TOOLS)
    functions = [call["function"] for call in reply.tool_calls]
    assert [(each["name"], json.loads(each["arguments"])) for each in functions] == wanted
    assert reply.finish_reason == "tool_calls"
    assert vendor.asked[0].tools == {"weather": CITY, "clock": CITY}

    called = {"role": "assistant", "content": None, "tool_calls": reply.tool_calls}
    results = [
        {"role": "tool", "tool_call_id": call["id"], "content": text}
        for call, text in zip(reply.tool_calls, ["rain", "noon"], strict=True)
    ]
    assert complete(vendor.name, [*HELLO, called, *results], tools=TOOLS).text == "Rain, at noon."
    assert vendor.asked[1].turns[1:] == [
        *(("assistant", "call", each) for each in wanted),
        ("user", "result", ("weather", "rain")),
        ("user", "result", ("clock", "noon")),
    ]


def test_an_ending_that_is_not_known_is_no_verdict(vendor):
    vendor.script = [Says(ending="new_ending")]
    with pytest.raises(RowError, match="new_ending"):
        ask(vendor.name)


def test_a_cut_off_verdict_is_never_read(vendor):
    vendor.script = [Says('{"score": 1}', "length"), Says()]
    assert ask(vendor.name, max_tokens=OUTPUT) == 4
    assert vendor.asked[1].cap == 4 * vendor.asked[0].cap


def test_a_blocked_reply_is_no_verdict(vendor):
    if not {"filtered", "refused"} & vendor.endings.keys():
        pytest.skip("has no filter")
    is_filter = "filtered" in vendor.endings
    vendor.script = [Says(ending="filtered" if is_filter else "refused")]
    with pytest.raises(RowError) as raised:
        ask(vendor.name)
    assert raised.value.kind == ("content_filter" if is_filter else "refusal")


def test_a_refused_temperature_is_left_out_from_then_on(vendor):
    if "no_temperature" not in vendor.errors:
        pytest.skip("takes any temperature")
    vendor.script = [lambda asked: Says() if asked.temperature is None else "no_temperature"]
    assert [ask(vendor.name), ask(vendor.name)] == [4, 4]
    assert [each.temperature for each in vendor.asked] == [0, None, None]
    assert all(each.schema for each in vendor.asked)


def test_a_refused_schema_moves_into_the_prompt(vendor):
    vendor.script = [lambda asked: "no_schema" if asked.schema else Says()]
    assert [ask(vendor.name), ask(vendor.name)] == [4, 4]
    assert [bool(each.schema) for each in vendor.asked] == [True, False, False]
    assert vendor.asked[-1].system.count("JSON object") == 1
    assert '"score"' in vendor.asked[-1].system


def test_a_weighted_score_without_logprobs_is_the_plain_one(vendor):
    result = CoherenceEvaluator(vendor.name, weighted=True)(query="Why?", response="Because.")
    assert result["coherence"] == 4
    assert len(vendor.received) == 1


@pytest.mark.parametrize(
    ("error", "cure"),
    [("wrong_key", "API key"), ("no_model", "Check the.* name"), ("spent", "raise its limit")],
)
def test_what_no_request_can_pass_stops_the_run_at_once(vendor, error, cure):
    if error not in vendor.errors:
        pytest.skip("has no such error")
    vendor.script = [error]
    with pytest.raises(RunStoppedError, match=cure) as raised:
        ask(vendor.name)
    assert KEY not in str(raised.value)
    assert len(vendor.received) == 1


def test_a_long_prompt_fails_its_row_with_the_vendors_words(vendor):
    vendor.script = ["too_long"]
    with pytest.raises(RowError) as raised:
        ask(vendor.name)
    assert raised.value.kind == "context_overflow"
    assert json.loads(raised.value.raw) == vendor.errors["too_long"][1]


def test_a_passing_failure_or_an_empty_body_is_tried_again(vendor):
    vendor.script = ["broken", (200, {}, {}), Says()]
    assert ask(vendor.name) == 4
    assert [bool(each.schema) for each in vendor.asked] == [True] * 3


def test_a_throttled_call_waits_as_it_is_told(vendor):
    if "throttled" not in vendor.errors:
        pytest.skip("has no quota")
    status, body, headers = vendor.errors["throttled"]
    problem = resolve_connection(vendor.name).provider.classify(
        status,
        {name: str(value) for name, value in headers.items()},
        json.dumps(body),
        has_worked=True,
        signs_in=True,
    )
    assert (problem.remedy, problem.wait) == ("wait", WAIT)
    vendor.script = ["throttled", Says()]
    started = time.monotonic()
    assert ask(vendor.name) == 4
    assert time.monotonic() - started >= WAIT


def test_it_is_a_target_and_a_judge_in_one_run(vendor):
    vendor.script = [lambda asked: Says() if asked.schema else Says(f"Re: {asked.turns[0][2]}")]
    result = evaluate(
        data=[{"query": row["query"]} for row in ROWS],
        target=ModelTarget(vendor.name),
        evaluators={"coherence": CoherenceEvaluator(vendor.name)},
    )
    assert [row["outputs.response"] for row in result["rows"]] == [
        f"Re: {r['query']}" for r in ROWS
    ]
    assert result["metrics"]["coherence.coherence"] == 4


def test_a_run_that_a_spent_account_stopped_is_resumed(vendor, gradewell, write_rows):
    vendor.script = [Says(), "spent" if "spent" in vendor.errors else "no_model"]
    run = ("run", write_rows(ROWS), "-e", "coherence", "--judge", vendor.name, "--name", "first")
    assert gradewell(*run).code == 3
    vendor.script, vendor.received = [Says()], []
    assert gradewell("resume", "first").code == 0
    assert len(vendor.received) == 2


def test_a_prompty_file_names_it(vendor, gradewell, write_rows):
    provider = vendor.type.removesuffix("_openai")
    header = f"model:\n  id: '{vendor.model}'\n  provider: {provider}\n"
    Path("ask.prompty").write_text(
        f"---\n{header}---\nsystem:\nBe brief.\n\nuser:\n{{{{query}}}}\n"
    )
    rows = write_rows([{"query": "Why?", "ground_truth": "Because."}])
    vendor.script = [Says("Because.")]
    done = gradewell("run", rows, "--target", "ask.prompty", "-e", "f1_score", "--json")
    assert done.code == 0, done.err
    assert [(each.system, each.turns) for each in vendor.asked] == [
        ("Be brief.", [("user", "text", "Why?")])
    ]


def test_a_flows_node_calls_it(vendor, gradewell, write_rows):
    Path("gradewell.toml").write_text(f'[connections.chat]\ntype = "{vendor.type}"\n')
    inputs = {"model": vendor.model, "query": "${inputs.query}"}
    node = {"name": "ask", "type": "llm", "connection": "chat", "api": "chat", "inputs": inputs}
    flow = {
        "inputs": {"query": {"type": "string"}},
        "outputs": {"response": {"reference": "${ask.output}"}},
        "nodes": [node | {"source": {"type": "code", "path": "ask.jinja2"}}],
    }
    Path("flow").mkdir()
    Path("flow/flow.dag.yaml").write_text(json.dumps(flow))
    Path("flow/ask.jinja2").write_text("# user:\n{{query}}")
    vendor.script = [Says("Because.")]
    rows = write_rows([{"query": "Why?", "ground_truth": "Because."}])
    done = gradewell("run", rows, "--target", "flow", "-e", "f1_score")
    assert done.code == 0, done.err
    assert [each.turns for each in vendor.asked] == [[("user", "text", "Why?")]]
