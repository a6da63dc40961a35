import json

import pytest
from hypothesis import HealthCheck, given, settings, strategies as st
from openai.types.chat import ChatCompletionMessage
from openai.types.responses import ResponseOutputItem
from pydantic import TypeAdapter

import gradewell as g
from gradewell._data.conversation import turns_of, user_turns
from gradewell._data.tools import Tool, ToolCall, ToolResult, tools_of
from gradewell._data.transcripts import Said, transcript_in
from tests.agents.formats import FORMATS, ROUNDS, SCHEMA, chat, definitions, responses

WORDS = st.text(min_size=1, max_size=12).filter(str.strip)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=4,
)
OBJECTS = st.dictionaries(WORDS, VALUES, max_size=3)
CALLS = st.tuples(st.sampled_from("ab"), OBJECTS, OBJECTS | WORDS | st.integers(0, 9))
STORIES = st.tuples(
    st.lists(
        st.tuples(st.just("") | WORDS, st.lists(CALLS, min_size=1, max_size=3)),
        min_size=1,
        max_size=3,
    ),
    WORDS,
).map(lambda story: [*story[0], (story[1], [])])
USER = {"role": "user", "content": "Rain?"}


def read(value):
    return transcript_in(value, "response")


@settings(max_examples=40, suppress_health_check=list(HealthCheck))
@given(STORIES)
def test_every_format_gives_one_form_and_one_request(judge, rounds):
    judge.requests.clear()
    evaluator = g.ToolCallAccuracyEvaluator(judge.model_config)
    forms, turns = [], []
    for write in FORMATS:
        messages = list(write(rounds))
        forms += [read(messages), read(json.dumps(messages))]
        turns.append(list(turns_of([USER, *messages])))
        evaluator(query=[USER], response=messages, tool_definitions=definitions(write, "ab"))
    assert all(form == forms[0] for form in forms)
    made = [call for _, calls in rounds for call in calls]
    assert [(c.name, c.arguments) for c in forms[0].calls] == [call[:2] for call in made]
    for call, (_, _, result) in zip(forms[0].calls, made, strict=True):
        assert call.result.value == result or not isinstance(result, dict)
    assert all(each == turns[0] for each in turns)
    assert [request.body for request in judge.requests] == [judge.requests[0].body] * 4


def test_the_test_formats_are_those_of_openais_own_types():
    messages = list(chat(ROUNDS))
    items = [each for each in responses(ROUNDS) if each["type"] != "function_call_output"]
    message = ChatCompletionMessage.model_validate(messages[0]).model_dump()
    dumped = [TypeAdapter(ResponseOutputItem).validate_python(each).model_dump() for each in items]
    opening = [Said("assistant", "Let me look."), ToolCall("forecast", {"city": "Oslo"})]
    assert read({"object": "chat.completion", "choices": [{"message": message}]}).entries == opening
    assert read({"object": "response", "output": dumped}).entries[:2] == opening


@pytest.mark.parametrize("write", FORMATS)
def test_a_conversation_with_tools_has_one_turn(write):
    (turn,) = turns_of([USER, *write(ROUNDS)])
    assert (turn.text("query"), turn.text("response")) == ("Rain?", "Rain.")
    assert '"result": {"sky": "rain"}' in turn.text("history")
    assert user_turns([USER, *write(ROUNDS)]) == ["Rain?"]


@pytest.mark.parametrize("write", FORMATS)
def test_each_shape_of_definition(write):
    expected = {"forecast": Tool("forecast", "Looks it up.", SCHEMA)}
    assert tools_of(definitions(write)) == tools_of(json.dumps(definitions(write))) == expected


def test_calls_with_no_ids_get_their_results_in_order():
    calls = [{"function": {"name": "a", "arguments": {"n": n}}} for n in (1, 2)]
    results = [{"role": "tool", "content": text} for text in ("one", "two")]
    found = read([{"role": "assistant", "tool_calls": calls}, *results])
    assert [call.result.value for call in found.calls] == ["one", "two"]


def test_tools_that_the_provider_runs():
    search = {"type": "file_search_call", "id": "f", "queries": ["x"], "results": [{"text": "y"}]}
    use = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "x"}}
    result = {"type": "web_search_tool_result", "tool_use_id": "s", "content": [{"title": "y"}]}
    mcp = {"type": "mcp_call", "id": "m", "name": "roll", "arguments": "{}", "error": "down"}
    assert read([search, {"role": "assistant", "content": [use, result]}, mcp]).calls == [
        ToolCall("file_search", {"queries": ["x"]}, ToolResult([{"text": "y"}]), True),
        ToolCall("web_search", {"query": "x"}, ToolResult([{"title": "y"}]), True),
        ToolCall("roll", {}, ToolResult("down", is_error=True), True),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "[1] See above",
        '{"role": "admin"}',
        '[{"role": "user", "name": "Ann"}]',
        '[{"role": "admin", "name": "An',
        '{"type": "phone_call"}',
        '{"type": "phone_call", "action": "dial"}',
        '{"messages": 3',
    ],
)
def test_an_applications_own_json_is_no_transcript(text):
    assert read(text) is None


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ([USER, "Hello"], 'message 2 has no "role"'),
        ([{"role": "tool", "tool_call_id": "x", "content": "7"}], r"no call .* \(id: x\)"),
        ([{"role": "assistant", "tool_calls": [{"id": "1"}]}], "tool call with no name"),
        ('[{"role": "assistant", "content": "cut', "not valid JSON"),
    ],
)
def test_a_malformed_transcript_says_what_is_wrong(value, cause):
    with pytest.raises(g.RowError, match=f"response.*{cause}"):
        read(value)


KEYS = "role type content tool_calls function name arguments id tool_call_id text messages tools"
TERMS = "user assistant tool tool_call tool_result function_call text custom mcp_call"


@settings(max_examples=300, suppress_health_check=list(HealthCheck))
@given(
    st.recursive(
        st.none() | st.integers(0, 1) | st.sampled_from(TERMS.split()),
        lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(KEYS.split()), inner),
        max_leaves=12,
    )
)
def test_any_shape_is_read_or_is_a_row_error(value):
    for reader in (read, tools_of, turns_of):
        for shaped in (value, [USER, {"role": "assistant", "content": value, "tool_calls": value}]):
            try:
                reader(shaped)
            except g.RowError as error:
                kind = error.kind
            else:
                kind = "input"
            assert kind == "input"
