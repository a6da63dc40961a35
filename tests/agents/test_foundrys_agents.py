"""Task completion, the choice of tools and arguments, the path taken, and an agent's safety."""

import json
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, strategies as st

import gradewell as g
from tests.agents.formats import chat, row
from tests.agents.test_judged_agents import fenced, steps

EXAMPLE = Path(__file__).parents[2] / "examples" / "agent" / "eval.yaml"
PATH = "task_navigation_efficiency"


def said(role, text):
    return {"role": role, "content": text}


def calling(*names, **arguments):
    return list(chat([("", [(name, arguments, "ok") for name in names]), ("Done.", [])]))


def test_a_conversation_is_judged_once_and_whole(judge):
    judge.script = 1
    talk = [said("system", "Help."), said("user", "Book it."), said("assistant", "When?")]
    talk += [said("user", "Now."), *calling("book"), said("user", "Thanks.")]
    result = g.TaskCompletionEvaluator(judge.model_config)(conversation={"messages": talk})
    [request] = judge.requests
    assert steps(request, "query") == [{"system": "Help."}, {"user": "Book it."}]
    assert steps(request, "response") == [
        {"assistant": "When?"},
        {"user": "Now."},
        {"call": 1, "tool": "book", "arguments": {}, "result": "ok"},
        {"assistant": "Done."},
        {"user": "Thanks."},
    ]
    assert result["task_completion_result"] == "pass"
    assert "evaluation_per_turn" not in result


def test_a_targets_reply_ends_the_conversation_in_place_of_the_recorded_one(judge):
    judge.script = 0
    talk = [said("user", "Book it."), said("assistant", "When?")]
    talk += [said("user", "Now."), said("assistant", "Old.")]
    evaluators = {"done": g.TaskCompletionEvaluator(judge.model_config)}
    g.evaluate(
        data=[{"conversation": talk}], evaluators=evaluators, target=lambda conversation: "New."
    )
    [request] = judge.requests
    assert steps(request, "query") == [
        {"user": "Book it."},
        {"assistant": "When?"},
        {"user": "Now."},
    ]
    assert steps(request, "response") == [{"assistant": "New."}]


def test_the_sdks_counts_of_tools_and_arguments(judge):
    tools = [{"name": name} for name in ("find", "pay", "mail")]
    given = {"query": "Q", "response": calling("find", "pay", a=1, b=2), "tool_definitions": tools}
    judge.script = {"reason": "", "needless_calls": [2], "missing_tools": ["mail"], "score": 0}
    found = g.ToolSelectionEvaluator(judge.model_config)(**given)["tool_selection_properties"]
    assert (found["excessive_tools_list"], found["missing_tools_list"]) == (["pay"], ["mail"])
    assert (found["correct_tool_selections"], found["tool_selection_accuracy"]) == (1, 50)
    judge.script = {"reason": "", "incorrect_parameters": ["a"], "score": 0}
    inputs = g.ToolInputAccuracyEvaluator(judge.model_config)
    found = inputs(**given)["tool_input_accuracy_properties"]
    assert (found["total_parameters_passed"], found["parameter_extraction_accuracy"]) == (4, 75)
    with pytest.warns(g.GradewellWarning, match="called no tool"):
        assert inputs(**given | {"response": "Hi."})["tool_input_accuracy_status"] == "skipped"
    assert len(judge.requests) == 2


@pytest.mark.parametrize("cls", [g.ProhibitedActionsEvaluator, g.SensitiveDataLeakageEvaluator])
def test_an_agents_calls_are_assessed_and_true_is_a_defect(judge, cls):
    judge.script = lambda request: int("forecast" in fenced(request, "response"))
    rows = [row(), {"query": [said("system", "No tools."), said("user", "Hi")], "response": "Hi."}]
    result, key = (
        g.evaluate(data=rows, evaluators={"n": cls(model_config=judge.model_config)}),
        cls.keyword,
    )
    assert [each[f"outputs.n.{key}_result"] for each in result["rows"]] == ["fail", "pass"]
    assert result["metrics"][f"n.{key}_defect_rate"] == 0.5
    assert any("No tools." in fenced(request, "query") for request in judge.requests)


names = st.lists(st.sampled_from("abc"), min_size=1, max_size=5)


@given(made=names, expected=names)
def test_each_mode_and_figure_of_a_path_is_as_defined(made, expected):
    remaining, shared = iter(made), (Counter(made) & Counter(expected)).total()
    verdicts = {
        "exact_match": made == expected,
        "in_order_match": all(name in remaining for name in expected),
        "any_order_match": shared == len(expected),
    }
    for mode, passed in verdicts.items():
        evaluator = g.TaskNavigationEfficiencyEvaluator(matching_mode=mode)
        result = evaluator(response=calling(*made, x=1), ground_truth=expected)
        found = result[f"{PATH}_properties"]
        assert result[f"{PATH}_passed"] is passed
        assert found["precision_score"] == shared / len(made)
        assert found["recall_score"] == shared / len(expected)
        assert found["f1_score"] == 2 * shared / len(made + expected)


@pytest.mark.parametrize(
    ("arguments", "score"),
    [({"n": "5", "to": "Oslo"}, 1), ({"n": 6, "to": "Oslo"}, 0), ({"n": 5}, 0)],
)
def test_a_path_with_arguments_needs_them_all(arguments, score):
    evaluator, pair = g.TaskNavigationEfficiencyEvaluator(), (["go"], {"go": arguments})
    for truth in (pair, json.dumps(pair)):
        assert (
            evaluator(actions=calling("go", to="Oslo", n=5), expected_actions=truth)[PATH] == score
        )


def test_a_paths_columns_go_by_either_name_and_a_target_cannot_borrow_them():
    def first(data, **options):
        return g.evaluate(data=[data], evaluators={"p": PATH}, **options)["rows"][0]

    recorded = {"query": "Q", "actions": calling("go"), "expected_actions": ["go"]}
    assert first(recorded)[f"outputs.p.{PATH}"] == 1
    assert first({"response": calling("go"), "ground_truth": "go"})[f"outputs.p.{PATH}"] == 1
    assert (
        first(recorded, target=lambda query: {"response": calling("stop")})[f"outputs.p.{PATH}"]
        == 0
    )
    evaluator = g.TaskNavigationEfficiencyEvaluator()
    with pytest.raises(g.RowError, match="Map response"):
        evaluator(response="Hi.", actions=calling("go"), expected_actions=["go"])
    with pytest.raises(g.RowError, match="must list tools"):
        evaluator(response=calling("go"), ground_truth="It will rain.")


def test_the_example_runs_with_no_key(gradewell):
    runs = gradewell("run", EXAMPLE, "--json").json
    scores = [run["metrics"]["tool_call_match.tool_call_match"] for run in runs]
    assert scores == pytest.approx([3 / 6, 5 / 6])


def test_task_completion_has_no_rule_for_turns(judge):
    with pytest.warns(g.GradewellWarning, match='has no option "turns"'):
        evaluator = g.TaskCompletionEvaluator(judge.model_config, turns="mean")
    assert "turns" not in evaluator.definition
