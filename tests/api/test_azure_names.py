import json

import pytest

import gradewell

# The `__all__` of azure-ai-evaluation 1.18.10, and the one evaluator that it leaves out.
EVALUATORS = (
    *("BleuScore", "CodeVulnerability", "Coherence", "ContentSafety", "DocumentRetrieval"),
    *("F1Score", "Fluency", "GleuScore", "Groundedness", "GroundednessPro", "HateUnfairness"),
    *("IndirectAttack", "IntentResolution", "MeteorScore", "ProtectedMaterial", "QA", "Relevance"),
    *("ResponseCompleteness", "Retrieval", "RougeScore", "SelfHarm", "Sexual", "Similarity"),
    *("TaskAdherence", "ToolCallAccuracy", "UngroundedAttributes", "Violence"),
    *("_ToolCallSuccess", "_ToolOutputUtilization"),
)
GRADERS = ("", "Label", "Python", "ScoreModel", "StringCheck", "TextSimilarity")
NAMES = (
    *(f"{name}Evaluator" for name in EVALUATORS),
    *(f"AzureOpenAI{name}Grader" for name in GRADERS),
    *("evaluate", "RougeType", "AzureAIProject", "AzureOpenAIModelConfiguration", "Conversation"),
    *("OpenAIModelConfiguration", "EvaluatorConfig", "Message", "EvaluationResult"),
)


@pytest.mark.parametrize("name", NAMES)
def test_each_name_of_the_azure_sdk_can_be_imported(name):
    assert callable(getattr(gradewell, name))
    assert name in gradewell.__all__


@pytest.mark.parametrize("name", ["rouge_score", "builtin.rouge_score", "builtin.rouge"])
def test_foundrys_names_name_the_same_evaluator(name, gradewell, write_rows):
    data = write_rows([{"response": "a red fox", "ground_truth": "a red dog"}])
    [(_, estimate), *_] = gradewell("run", data, "-e", name, "--json").json["summary"].items()
    assert estimate["value"] == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    ("statement", "cure"),
    [
        ("from gradewell.red_team import RedTeam", "AdversarialSimulator"),
        ("from gradewell import red_team", "gradewell attack"),
        ("from gradewell import AIAgentConverter", "the agent's messages"),
    ],
)
def test_what_is_left_out_says_what_to_use(statement, cure):
    with pytest.raises(ImportError, match=cure):
        exec(statement)


def test_the_spellings_of_the_sample_notebooks():
    from openai.types.graders import StringCheckGrader

    from gradewell.simulator._utils import JsonLineChatProtocol

    check = {"input": "{{item.response}}", "reference": "Hi", "operation": "eq", "name": "hi"}
    config = StringCheckGrader(type="string_check", **check)
    messages = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi"}]
    line = JsonLineChatProtocol({"messages": messages}).to_eval_qr_json_lines()
    evaluators = {"hi": gradewell.AzureOpenAIGrader(grader_config=config)}
    result = gradewell.evaluate(data=[json.loads(line)], evaluators=evaluators, name="first")
    assert result["metrics"]["hi.pass_rate"] == 1
    assert (
        gradewell.evaluate(data="run:first", evaluators=evaluators)["metrics"] == result["metrics"]
    )


def test_an_input_that_nothing_takes_is_named(judge):
    evaluator = gradewell.GroundednessEvaluator(judge.model_config)
    with pytest.warns(gradewell.GradewellWarning, match='no input "qury".*query'):
        evaluator(qury="Why?", response="So.", context="So.")
