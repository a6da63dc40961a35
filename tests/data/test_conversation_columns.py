"""Conversations as other tools keep them in a row, and as an agent's target returns them."""

import json

import pandas as pd
import pytest

from gradewell import (
    CoherenceEvaluator,
    InputError,
    ModelTarget,
    SimilarityEvaluator,
    TaskAdherenceEvaluator,
    evaluate,
)

pytestmark = pytest.mark.filterwarnings("ignore:Going by the columns' names")


def said(role, content, **more):
    return {"role": role, "content": content, **more}


FUNCTION = {"name": "times", "arguments": '{"day":"Sunday"}'}
CALL = {"id": "1", "type": "function", "function": FUNCTION}
TOOLS = [{"type": "function", "function": {"name": "times", "description": "Lists sailings."}}]
ASKED, REPLY = said("user", "When?"), said("assistant", "At noon.")
STEPS = [said("assistant", "Let me look.", tool_calls=[CALL]), said("tool", "12", tool_call_id="1")]
EXPECTED = [{"name": "times", "args": {"day": "Sunday"}}]
COLUMNS = {
    "turns": [ASKED, REPLY | {"tools_called": [FUNCTION]}],
    "user_input": [
        {"type": "human", "content": "When?"},
        {"type": "ai", "content": "", "tool_calls": EXPECTED},
        {"type": "tool", "content": "12"},
        {"type": "ai", "content": "At noon."},
    ],
    "contents": [
        {"role": "user", "parts": [{"text": "When?"}]},
        {"role": "model", "parts": [{"functionCall": EXPECTED[0]}]},
        {
            "role": "user",
            "parts": [{"functionResponse": {"name": "times", "response": {"at": 12}}}],
        },
        {"role": "model", "parts": [{"text": "At noon."}]},
    ],
}
each_column = pytest.mark.parametrize("column", COLUMNS)


def equals(slot, reference):
    slot = "{{sample." + slot + "}}"
    return {"type": "string_check", "operation": "eq", "input": slot, "reference": reference}


def row_handed(data, **options):
    seen = []
    evaluate(data=data, target=lambda **row: seen.append(row) or "At noon.", **options)
    return seen[0]


@each_column
@pytest.mark.parametrize("export", ["rows.jsonl", "rows.csv"])
def test_another_tools_conversation_is_scored_and_so_is_its_export(column, export, judge):
    data = [{column: COLUMNS[column], "reference_tool_calls": EXPECTED, "reference": "Midday."}]
    evaluators = {"calls": "tool_call_match", "s": SimilarityEvaluator(judge.model_config)}
    first = evaluate(data=data, evaluators=evaluators, output_path=export, cache=False)
    again = evaluate(data=export, evaluators=evaluators, cache=False)
    assert first["metrics"] == again["metrics"]
    assert first["rows"][0]["outputs.calls.tool_call_match"] == 1
    assert judge.requests[0].text == judge.requests[1].text
    assert all(words in judge.requests[0].text for words in ("When?", "At noon.", "Midday."))


@each_column
@pytest.mark.parametrize("prefix", ["", "inputs."])
def test_a_target_is_not_handed_the_reply_on_record(column, prefix):
    data = [{prefix + column: COLUMNS[column], "outputs.judge.reason": "Noon is right."}]
    assert row_handed(data) == {prefix + column: COLUMNS[column][:1]}


def test_nor_is_it_when_the_conversation_is_its_query():
    data = [{"user_input": COLUMNS["user_input"]}]
    result = evaluate(data=data, target=lambda query: {"response": len(query)})
    assert result["rows"][0]["outputs.response"] == 1


@pytest.mark.parametrize(
    ("row", "truth", "handed"),
    [
        ({"cards": [{"front": "a", "back": "b"}]}, "cards[0].back", {"cards": [{"front": "a"}]}),
        ({"pair": ["a", "b"]}, "pair[-1]", {"pair": ["a", None]}),
        ({"messages": [ASKED, REPLY]}, "messages[-1].content", {"messages": [ASKED]}),
        ({"messages": [ASKED, REPLY]}, "messages[-1]", {"messages": [ASKED]}),
        (
            {"inputs.card": {"front": "a", "back": "b"}, "inputs.card.back": "b"},
            "card.back",
            {"inputs.card": {"front": "a"}},
        ),
    ],
)
def test_a_nested_true_answer_is_kept_from_the_target(row, truth, handed):
    config = {"f1": {"column_mapping": {"ground_truth": "${data." + truth + "}"}}}
    assert row_handed([row], evaluators={"f1": "f1_score"}, evaluator_config=config) == handed


@pytest.mark.parametrize("as_csv", [False, True])
def test_the_system_and_tools_columns_are_the_conversations_own(judge, as_csv):
    row = {"messages": [ASKED, *STEPS, REPLY], "system": "You sell tickets.", "tools": TOOLS}
    cells = {k: v if isinstance(v, str) else json.dumps(v) for k, v in row.items()}
    pd.DataFrame([cells]).to_csv("rows.csv", index=False)
    evaluators = {"t": TaskAdherenceEvaluator(judge.model_config)}
    judge.script = 1
    evaluate(data="rows.csv" if as_csv else [row], evaluators=evaluators, cache=False)
    evaluate(data=[{"conversation": row}], evaluators=evaluators, cache=False)
    assert judge.requests[0].text == judge.requests[1].text
    assert all(text in judge.requests[0].text for text in ("You sell tickets.", "Lists sailings."))


@pytest.mark.parametrize("own", [[], [said("system", "Be brief.")]])
def test_a_model_gets_the_system_column_unless_the_messages_have_their_own(judge, own):
    data = [{"messages": [*own, ASKED, REPLY], "system": "Be kind.", "tools": ["a note"]}]
    evaluate(data=data, target=ModelTarget(judge.model_config))
    assert judge.requests[0].body["messages"] == [*(own or [said("system", "Be kind.")]), ASKED]


@pytest.mark.parametrize(
    ("output", "text"),
    [
        ({"messages": [ASKED, said("assistant", "Which day?"), ASKED, *STEPS, REPLY]}, "At noon."),
        ({"response": [*STEPS, REPLY]}, "Let me look.\n\nAt noon."),
    ],
)
def test_an_agents_messages_give_their_reply_and_their_calls(output, text):
    evaluators = {
        "f1": "f1_score",
        "text": equals("output_text", text),
        "call": equals("output_tools[0].function.name", "times"),
    }
    data = [{"query": "When?", "ground_truth": text}]
    [row] = evaluate(data=data, target=lambda query: output, evaluators=evaluators)["rows"]
    assert [row[f"outputs.{key}"] for key in ("f1.f1_score", "text.score", "call.score")] == [1] * 3


@pytest.mark.filterwarnings("ignore:.*SCORED NO ROW")
def test_a_last_reply_that_cannot_be_read_is_a_row_error():
    output = {"messages": [ASKED, said("assistant", [{"type": "hologram"}])]}
    evaluators = {"f1": "f1_score", "text": equals("output_text", "")}
    data = [{"query": "When?", "ground_truth": "At noon."}]
    [row] = evaluate(data=data, target=lambda query: output, evaluators=evaluators)["rows"]
    assert ['type "hologram"' in row[f"outputs.{name}.error"] for name in evaluators] == [True] * 2


@pytest.mark.parametrize("step", ["target", "evaluators"])
def test_a_column_of_user_turns_refuses_the_run_with_the_cure(judge, step):
    data = [{"turns": turns, "response": "Noon."} for turns in (["When?"], ["When?", "Why?"])]
    model = judge.model_config
    steps = {"target": ModelTarget(model), "evaluators": {"c": CoherenceEvaluator(model)}}

    def run(path):
        config = {"default": {"column_mapping": {"query": "${data." + path + "}"}}}
        return evaluate(data=data, evaluator_config=config, **{step: steps[step]})

    with pytest.raises(InputError, match=r"(?s)a user's turns.*\$\{data.turns\[0\]\}"):
        run("turns")
    assert not judge.requests
    run("turns[0]")
    assert "When?" in judge.requests[0].text


@pytest.mark.parametrize("column", ["messages", "turns"])
@pytest.mark.parametrize(
    "output", ["Never.", {"response": "Never."}, {"messages": [ASKED, said("assistant", "Never.")]}]
)
def test_an_export_is_scored_by_its_targets_reply_and_not_the_one_on_record(judge, column, output):
    evaluators = {"c": CoherenceEvaluator(judge.model_config)}
    options = {"evaluators": evaluators, "cache": False, "output_path": "rows.jsonl"}
    evaluate(data=[{column: [ASKED, REPLY]}], target=lambda **row: output, **options)
    evaluate(data="rows.jsonl", evaluators=evaluators, cache=False)
    first, again = (request.text for request in judge.requests)
    assert (first, "Never." in first, "At noon." in first) == (again, True, False)
