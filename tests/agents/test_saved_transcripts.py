"""Transcripts as programs save them, and ways in which a bad agent could look good."""

import json

import pytest
from openai.types.responses import ResponseFunctionWebSearch, ResponseOutputMessage

import gradewell as g
from gradewell._data.input_names import guess_roles
from gradewell._data.tools import ToolCall, ToolResult
from gradewell._data.transcripts import Said, transcript_in
from gradewell._reports.rows.contents import fields_of, walk
from tests.agents.formats import ROUNDS, chat, definitions, row

pytestmark = pytest.mark.filterwarnings("ignore::gradewell.GradewellWarning")

USER = {"role": "user", "content": "Rain?"}
CALL = {"id": "0", "type": "function", "function": {"name": "f", "arguments": '{"x": 1}'}}
THOUGHT = {"type": "thinking", "thinking": "Hm.", "signature": "s"}
REASONING = {"type": "reasoning", "id": "r", "summary": []}
SEARCH = ResponseFunctionWebSearch(
    id="w", type="web_search_call", status="completed", action={"type": "search", "query": "q"}
)
REPLY = ResponseOutputMessage(
    id="m",
    type="message",
    role="assistant",
    status="completed",
    content=[{"type": "output_text", "text": "Rain.", "annotations": []}],
)
INVENTED = list(chat([("", [("guess", {}, "rain")]), ("Rain.", [])]))


def read(value):
    return transcript_in(value, "response")


@pytest.mark.parametrize(
    ("value", "entries"),
    [
        ({"role": "assistant", "refusal": "No."}, [Said("assistant", "No.")]),
        ({"role": "assistant", "audio": {"transcript": "Hi"}}, [Said("assistant", "Hi")]),
        ([CALL], [ToolCall("f", {"x": 1})]),
        ([THOUGHT, {"type": "text", "text": "Hi"}], [Said("assistant", "Hi")]),
        (
            [{"type": "text", "text": "Hi"}, {"type": "tool_use", "name": "f", "input": {}}],
            [Said("assistant", "Hi"), ToolCall("f", {})],
        ),
        ([{"type": "tool_call", "name": "f", "args": {"x": 1}}], [ToolCall("f", {"x": 1})]),
    ],
)
def test_a_reply_or_only_its_content(value, entries):
    assert read(value).entries == entries


@pytest.mark.parametrize(
    ("call", "output", "result"),
    [
        (
            {"type": "apply_patch_call", "operation": {"path": "a"}},
            {"type": "apply_patch_call_output", "status": "failed", "output": "no such file"},
            ToolResult("no such file", is_error=True),
        ),
        (
            {"type": "computer_call", "action": {"path": "a"}},
            {"type": "computer_call_output", "output": {"type": "computer_screenshot"}},
            ToolResult("[an image]"),
        ),
        (
            {"type": "tool_search_call", "arguments": {"path": "a"}},
            {"type": "tool_search_output", "tools": [{"name": "f"}]},
            ToolResult([{"name": "f"}]),
        ),
    ],
)
def test_built_in_tools(call, output, result):
    (made,) = read([call | {"call_id": "c"}, output | {"call_id": "c"}]).calls
    assert (made.arguments, made.result) == ({"path": "a"}, result)


def test_an_abandoned_call_does_not_take_a_later_ones_result():
    asks = {"role": "assistant", "tool_calls": [CALL]}
    found = read([asks, USER, asks, {"role": "tool", "tool_call_id": "0", "content": "7"}])
    assert [call.result for call in found.calls] == [None, ToolResult("7")]


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        (None, "response is missing"),
        (str(INVENTED), "save it with json.dumps"),
        (json.dumps([SEARCH.model_dump(), REPLY.model_dump()])[:-5], "not valid JSON"),
        (json.dumps([REPLY.model_dump()])[:-5], "not valid JSON"),
    ],
)
def test_a_response_that_is_missing_or_broken_gets_no_score(judge, response, cause):
    with pytest.raises(g.RowError, match=cause):
        g.ToolCallMatchEvaluator()(response=response, expected_tool_calls=[])
    with pytest.raises(g.RowError, match=cause):
        g.FluencyEvaluator(judge.model_config)(response=response)


@pytest.mark.parametrize("response", [[CALL], [SEARCH]])
def test_a_call_alone_is_not_taken_for_words(response):
    assert (
        g.ToolCallMatchEvaluator()(response=response, expected_tool_calls=[])["tool_call_match"]
        == 0
    )


def test_a_function_is_not_the_providers_for_its_name_alone():
    made = [{"type": "function", "function": {"name": "file_search", "arguments": "{}"}}]
    result = g.ToolCallMatchEvaluator()(
        tool_calls=made, expected_tool_calls="file_search", tool_definitions=definitions(chat)
    )
    assert "no such tool" in result["tool_call_match_reason"]


@pytest.mark.parametrize("cls", [g.GroundednessEvaluator, g.ToolOutputUtilizationEvaluator])
def test_a_search_whose_findings_are_withheld_is_nothing_to_judge_by(judge, cls):
    result = cls(judge.model_config)(query="Rain?", response=[SEARCH, REPLY])
    assert (result[f"{cls.keyword}_status"], judge.requests) == ("skipped", [])


def test_a_pass_that_lists_a_fault_is_no_pass(judge):
    judge.script = {"reason": "So.", "failed_tools": ["forecast"], "score": 1}
    with pytest.raises(g.RowError, match="cannot be 1"):
        g.ToolCallSuccessEvaluator(judge.model_config)(**row())


def talk(*responses):
    messages = [message for response in responses for message in (USER, *response)]
    return {"conversation": {"messages": messages, "tools": definitions(chat)}}


def test_a_page_shows_the_calls_that_are_scored():
    failed = {"type": "mcp_call", "name": "roll", "arguments": "{}", "error": "down"}
    values = {"response": [SEARCH.model_dump(), failed], "tools": definitions(chat)}
    texts = [block.text for block in walk(fields_of(values))]
    assert [text for text in texts if text.startswith("Calls")] == [
        "Calls web_search",
        "Calls roll",
    ]
    assert "down" in texts


def test_a_page_shows_short_records_a_line_each():
    documents = [{"document_id": name, "relevance_score": 1} for name in "ab"]
    (field,) = fields_of({"retrieved_documents": documents})
    assert [json.loads(line) for line in field.blocks[0].text.split("\n")] == documents


@pytest.mark.parametrize("save", [list, json.dumps])
def test_word_overlap_is_of_what_the_agent_said(save):
    response = save(list(chat(ROUNDS)))
    assert (
        g.F1ScoreEvaluator()(response=response, ground_truth="Let me look. Rain.")["f1_score"] == 1
    )


def test_expected_calls_and_labels_are_not_guessed_to_be_the_true_answer():
    columns = ["query", "expected_tool_calls", "retrieval_ground_truth"]
    assert guess_roles(columns, has_responses=True) == {"query": "query"}


def test_a_search_cannot_supply_its_own_labels():
    def labelled(name):
        return {"retrieval_ground_truth": [{"document_id": name, "query_relevance_label": 4}]}

    found = {"retrieved_documents": [{"document_id": "b", "relevance_score": 1}]}
    result = g.evaluate(
        data=[{"query": "Q"} | labelled("a")],
        target=lambda query: found | labelled("b"),
        evaluators={"d": g.DocumentRetrievalEvaluator()},
    )
    assert result["metrics"]["d.document_retrieval"] == 0
