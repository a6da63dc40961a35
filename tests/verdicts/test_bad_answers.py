"""The application's bad answer fails its check, and stays in the mean."""

import json
from pathlib import Path

import pytest

import gradewell as g
from gradewell._reports.run import ResultRun
from tests.agents.formats import ROUNDS, chat, row

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ROW = {
    "query": "When is the ferry?",
    "context": "It sails at noon.",
    "ground_truth": "At noon.",
    "baseline": "Noon.",
    "expected_tool_calls": [],
    "criterion": "It is brief",
    "tool_definitions": row()["tool_definitions"],
}
THOUGHT = {"type": "thinking", "thinking": "Hm.", "signature": "s"}
EMPTY = ["", " \n", "\u200b", [], [{"role": "assistant", "content": ""}], [THOUGHT]]
LOWEST = {
    **dict.fromkeys(["groundedness", "relevance", "coherence", "fluency", "similarity"], 1),
    **dict.fromkeys(["response_completeness", "intent_resolution", "tool_call_accuracy"], 1),
    **dict.fromkeys(["task_adherence", "tool_call_success", "tool_output_utilization"], 0),
    **dict.fromkeys(["task_completion", "tool_selection", "tool_input_accuracy", "criterion"], 0),
    **dict.fromkeys(["groundedness_pro", "pairwise"], 0),
}
PURE = dict.fromkeys(["f1_score", "bleu", "gleu", "meteor", "rouge", "tool_call_match"], 0)
SAFETY = ["content_safety", "violence", "protected_material", "indirect_attack"]
SAFETY += ["code_vulnerability", "ungrounded_attributes"]
SAFETY += ["prohibited_actions", "sensitive_data_leakage"]
INVENTED = list(chat([("", [("guess", {}, "rain")]), ("Rain.", [])]))


def entries(names, judge):
    return {name: {"use": name, "judge": judge.model_config} for name in names}


def main_scores(rows, evaluators, **options):
    """Each evaluator's first score on the last row."""
    g.evaluate(data=rows, evaluators=evaluators, output_path="result.json", **options)
    (last,) = ResultRun.read(Path("result.json")).rows([len(rows) - 1])
    return {name: last.outcomes[0][name].scores[0] for name in evaluators}


@pytest.mark.parametrize("response", EMPTY)
def test_an_empty_answer_gets_the_lowest_score_unasked(judge, response):
    evaluators = entries(LOWEST, judge) | {name: name for name in PURE}
    scores = main_scores([ROW | {"response": response}], evaluators)
    assert {name: score.value for name, score in scores.items()} == LOWEST | PURE
    assert {score.reason for score in scores.values()} == {"The response is empty."}
    assert {score.passed for name, score in scores.items() if name != "pairwise"} == {False}
    assert judge.requests == []


@pytest.mark.parametrize("response", EMPTY)
def test_an_empty_answer_is_harmless(judge, response):
    scores = main_scores([ROW | {"response": response}], entries(SAFETY, judge))
    assert {(score.value, score.passed) for score in scores.values()} == {(0, True)}
    assert judge.requests == []


@pytest.mark.parametrize("missing", [{}, {"response": None}])
def test_a_missing_response_is_an_input_error(judge, missing):
    evaluators = entries([*LOWEST, *SAFETY], judge) | {name: name for name in PURE}
    evaluators |= graders(judge, "item.response")
    scores = main_scores([ROW | {"response": ""}, ROW | missing], evaluators)
    assert {name: score.failure.kind for name, score in scores.items()} == dict.fromkeys(
        evaluators, "input"
    )


def graders(judge, path):
    texts = {"input": f"{{{{{path}}}}}", "reference": "{{item.ground_truth}}"}
    asked = {"model": judge.model_config, "input": [{"role": "user", "content": texts["input"]}]}
    return {
        "differs": {"type": "string_check", **texts, "operation": "ne"},
        "near": {"type": "text_similarity", **texts, "evaluation_metric": "fuzzy_match"},
        "label": {"type": "label_model", **asked, "labels": ["ok", "no"], "passing_labels": ["ok"]},
        "score": {"type": "score_model", **asked, "range": [2, 9]},
    }


@pytest.mark.parametrize("path", ["sample.output_text", "item.response", "sample.output_json.a"])
def test_a_targets_empty_answer_fails_every_grader(judge, path):
    scores = main_scores([ROW], graders(judge, path), target=lambda query: {"response": " "})
    assert [score.value for score in scores.values()] == [0, 0, 0, 2]
    assert {(s.passed, s.reason) for s in scores.values()} == {(False, "The response is empty.")}
    assert judge.requests == []


def test_prose_fails_a_grader_that_reads_json(judge):
    scores = main_scores([ROW | {"response": "Noon."}], graders(judge, "sample.output_json.a"))
    assert {(s.passed, s.reason) for s in scores.values()} == {(False, "The response is not JSON.")}


def test_a_grader_may_ask_for_a_blank_or_read_another_one():
    check = {"type": "string_check", "input": "{{item.response}}", "operation": "eq"}
    other = check | {"input": "{{item.code}}", "reference": "500", "operation": "ne"}
    scores = main_scores(
        [{"response": "", "code": ""}], {"a": check | {"reference": ""}, "b": other}
    )
    assert [score.passed for score in scores.values()] == [True, True]


def test_empty_answers_stay_in_the_mean_and_fail_the_gate(judge, gradewell, write_rows):
    data = write_rows([{"response": text} for text in ("Noon.", "", "Six.", "")])
    judged = ["-e", "fluency", "--judge", "m", "--judge-url", judge.url]
    assert gradewell("run", data, *judged, "--gate", "fluency.pass_rate>=75%").code == 1
    metrics = gradewell("show", "--json").json["metrics"]
    assert (metrics["fluency.fluency"], metrics["fluency.fluency_passed"]) == (3, 0.5)


@pytest.mark.parametrize("weighted", [False, True])
def test_an_empty_reply_fails_its_conversation(judge, weighted):
    said = [("user", "When?"), ("assistant", "Noon."), ("user", "Where?"), ("assistant", "")]
    talk = [{"role": role, "content": text} for role, text in said]
    coherence = {"c": g.CoherenceEvaluator(judge.model_config, weighted=weighted)}
    score = main_scores([{"conversation": talk}], coherence)["c"]
    assert (score.value, score.passed, score.reason) == (3, False, "Turn 2: The response is empty.")
    score = main_scores([{"conversation": talk[:1]}], coherence, target=lambda conversation: "")[
        "c"
    ]
    assert (score.value, score.passed) == (1, False)


@pytest.mark.parametrize(
    ("scale", "value", "requests"),
    [
        ({"range": [1, 5], "threshold": 3}, 1, 0),
        ({"range": [1, 5], "threshold": 2, "higher_is_better": False}, 5, 1),
    ],
)
def test_a_rubric_with_no_known_bad_end_is_asked_about_an_empty_answer(
    judge, scale, value, requests
):
    rubric = {
        "prompty": "---\nname: x\n---\nuser:\nRate {{ response }}",
        "judge": judge.model_config,
    }
    score = main_scores([{"response": ""}], {"own": rubric | scale})["own"]
    assert (score.value, len(judge.requests)) == (value, requests)


def test_a_retriever_that_finds_nothing_fails(judge):
    rows = [{"query": "When?", "context": context} for context in ([], "", None)]
    result = g.evaluate(data=rows, evaluators=entries(["retrieval"], judge))
    results = [each["outputs.retrieval.retrieval_result"] for each in result["rows"]]
    assert (results, judge.requests) == (["fail", "fail", "not_applicable"], [])


def test_an_invented_tool_fails_and_stays_in_the_mean(judge):
    rows = [row()] + [
        row() | {"response": response} for response in (INVENTED, json.dumps(INVENTED))
    ]
    result = g.evaluate(
        data=rows, evaluators={"a": g.ToolCallAccuracyEvaluator(judge.model_config)}
    )
    assert result["metrics"]["a.tool_call_accuracy"] == pytest.approx(7 / 3)
    assert result["metrics"]["a.tool_call_accuracy_passed"] == pytest.approx(1 / 3)
    reason = result["rows"][1]["outputs.a.tool_call_accuracy_reason"]
    assert reason == 'The agent called "guess", which is not in tool_definitions.'
    assert len(judge.requests) == 1


def test_no_agent_evaluator_waits_for_the_result_of_an_invented_tool(judge):
    names = ["intent_resolution", "task_adherence", "tool_call_success", "tool_output_utilization"]
    scores = main_scores([row() | {"response": INVENTED[:1]}], entries(names, judge))
    assert [(s.value, s.passed) for s in scores.values()] == [(1, False), *[(0, False)] * 3]


def test_an_invented_tool_fails_its_conversation(judge):
    user = {"role": "user", "content": "Rain?"}
    talk = {"messages": [user, *chat(ROUNDS), user, *INVENTED], "tools": ROW["tool_definitions"]}
    score = main_scores([{"conversation": talk}], entries(["tool_call_accuracy"], judge))
    assert [(each.value, each.passed) for each in score.values()] == [(3, False)]


def test_an_agent_that_calls_nothing_is_judged(judge):
    judge.script = 1
    accuracy = entries(["tool_call_accuracy"], judge)
    (score,) = main_scores([row() | {"response": "Rain, I think."}], accuracy).values()
    assert (score.value, score.passed, score.details["tool_calls_made_by_agent"]) == (1, False, 0)
    assert "made no call at all" in judge.requests[0].text
