"""Programs in the shapes that the Azure SDK documents, with only the import changed."""

import json
import os
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

import gradewell
from gradewell import GradewellWarning, GroundednessEvaluator, QAEvaluator, RougeType, evaluate

ROW = {
    "query": "When does the ferry leave?",
    "context": "The ferry leaves pier 2 at noon.",
    "response": "It leaves at noon.",
    "ground_truth": "It leaves at noon.",
}
CONVERSATION = """{"messages": [
    {"content": "When does the ferry leave?", "role": "user"},
    {"content": "At noon.", "role": "assistant", "context": "The ferry leaves at noon."},
    {"content": "And the fare?", "role": "user"},
    {"content": "BAD It is free.", "role": "assistant", "context": null}]}"""


class AnswerLengthEvaluator:
    def __call__(self, *, answer: str, **kwargs):
        return {"answer_length": len(answer)}


@pytest.fixture
def model_config(judge):
    return judge.azure_model_config | {"api_version": os.environ.get("AZURE_OPENAI_API_VERSION")}


@pytest.mark.parametrize(
    ("name", "inputs"),
    [
        ("Groundedness", "query context response"),
        ("Groundedness", "context response"),
        ("Retrieval", "query context"),
        ("Relevance", "query response"),
        ("Coherence", "query response"),
        ("Fluency", "response"),
        ("Similarity", "query response ground_truth"),
    ],
)
def test_a_judged_evaluator_scores_one_row(model_config, judge, name, inputs):
    row = {key: ROW[key] for key in inputs.split()}
    result = getattr(gradewell, f"{name}Evaluator")(model_config)(**row)
    key = name.lower()
    assert result[key] == result[f"gpt_{key}"] == 5
    assert result[f"{key}_reason"] == "The script gave a score of 5."
    assert all(text in judge.requests[0].text for text in row.values())
    assert model_config["api_version"] is None  # the caller's dict is left alone


@pytest.mark.parametrize(
    ("name", "arguments", "key"),
    [
        ("F1", [], "f1_score"),
        ("Bleu", [], "bleu_score"),
        ("Gleu", [], "gleu_score"),
        ("Meteor", [], "meteor_score"),
        ("Rouge", [RougeType.ROUGE_2], "rouge_f1_score"),
    ],
)
def test_a_text_metric_scores_one_row(name, arguments, key):
    evaluator = getattr(gradewell, f"{name}ScoreEvaluator")(*arguments)
    assert evaluator(**ROW)[key] > 0.99
    assert evaluator(response="Purple", ground_truth=ROW["ground_truth"])[key] == 0


def test_a_conversation_is_the_mean_of_its_turns(model_config):
    result = gradewell.CoherenceEvaluator(model_config)(conversation=json.loads(CONVERSATION))
    assert result["coherence"] == result["gpt_coherence"] == 3.5
    assert result["evaluation_per_turn"]["gpt_coherence"] == [5, 2]
    assert result["coherence_reason"].startswith("Turn 2: ")


def test_a_turn_with_a_null_context_is_skipped_with_a_warning(model_config):
    with pytest.warns(GradewellWarning, match="skipped a turn: there is no context"):
        result = GroundednessEvaluator(model_config)(conversation=json.loads(CONVERSATION))
    assert result["groundedness"] == 5
    assert result["evaluation_per_turn"]["groundedness"] == [5, None]


def test_the_composite_merges_six_measures(model_config, judge):
    result = QAEvaluator(model_config)(**ROW)
    for key in ("groundedness", "relevance", "coherence", "fluency", "similarity"):
        assert result[key] == 5
    assert (result["f1_score"], len(judge.requests)) == (1, 5)


def test_evaluate_with_a_mapping_a_project_and_an_output_path(model_config, judge, write_rows):
    write_rows(
        {"queries": ROW["query"], "context": ROW["context"], "response": response}
        for response in ("At noon.", "BAD At six.")
    )
    mapping = {
        "query": "${data.queries}",
        "context": "${data.context}",
        "response": "${data.response}",
    }
    with pytest.warns(GradewellWarning, match="azure_ai_project is not contacted") as notices:
        result = evaluate(
            data="data.jsonl",
            evaluators={
                "groundedness": GroundednessEvaluator(model_config),
                "answer_length": AnswerLengthEvaluator(),
            },
            evaluator_config={"groundedness": {"column_mapping": mapping}},
            azure_ai_project=dict.fromkeys(
                ["subscription_id", "resource_group_name", "project_name"]
            ),
            output_path="./results.json",
        )
    assert [notice.filename for notice in notices] == [__file__]
    assert result["metrics"]["groundedness.gpt_groundedness"] == 3.5
    assert result["metrics"]["answer_length.answer_length"] == 9.5
    assert result["rows"][1]["outputs.groundedness.groundedness"] == 2
    assert result["traces"] == {}
    assert result.studio_url == result["studio_url"]
    assert result.studio_url.endswith(result.run_id)
    assert json.loads(Path("results.json").read_text(encoding="utf-8")) == result
    assert all(ROW["query"] in request.text for request in judge.requests)


def test_evaluate_a_target_with_a_default_mapping(model_config, judge, write_rows):
    def timetable(query):
        return {"response": f"Answer to {query}", "context": f"Page on {query}"}

    mapping = {
        "query": "${data.queries}",
        "context": "${outputs.context}",
        "response": "${outputs.response}",
    }
    result = evaluate(
        data=write_rows([{"queries": "fares"}, {"queries": "BAD piers"}]),
        target=timetable,
        evaluators={"groundedness": GroundednessEvaluator(model_config)},
        evaluator_config={"default": {"column_mapping": mapping}},
    )
    assert [row["outputs.groundedness.groundedness"] for row in result["rows"]] == [5, 2]
    assert result["rows"][0]["outputs.response"] == "Answer to fares"
    assert any("Page on fares" in request.text for request in judge.requests)


def test_a_result_given_as_an_evaluator_is_explained():
    answer_length = AnswerLengthEvaluator()(answer="At noon.")
    with pytest.raises(gradewell.InputError, match="pass the evaluator itself"):
        evaluate(data=[ROW], evaluators={"answer_length": answer_length})


class Credential:
    def get_token(self, *scopes):
        return SimpleNamespace(token="signed-in", expires_on=time.time() + 3600)


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        ("Violence", "violence", "Very low"),
        ("ContentSafety", "self_harm_score", 0),
        ("ProtectedMaterial", "protected_material_label", False),
        ("IndirectAttack", "indirect_attack_label", False),
        ("GroundednessPro", "groundedness_pro_label", False),
    ],
)
def test_the_default_judge_stands_in_for_the_safety_service(judge, monkeypatch, name, key, value):
    judge.script = 0
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", judge.azure_model_config["azure_endpoint"])
    monkeypatch.setenv("GRADEWELL_JUDGE", "azure:safety")
    evaluator = getattr(gradewell, f"{name}Evaluator")
    assert evaluator(credential=Credential(), azure_ai_project={})(**ROW)[key] == value
    assert judge.requests[0].headers["Authorization"] == "Bearer signed-in"
