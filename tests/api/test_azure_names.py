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
