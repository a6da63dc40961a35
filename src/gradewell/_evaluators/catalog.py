"""The evaluators that have a keyword: the built-in ones, and those of plugins."""

import importlib
from typing import Any, TypeGuard

from gradewell._core.errors import InputError, did_you_mean
from gradewell._evaluators.options import options_of, takes_judge
from gradewell._evaluators.plugins import Plugin, installed_plugins

_BUILT_IN = {
    "f1_score": "text:F1ScoreEvaluator",
    "bleu": "text:BleuScoreEvaluator",
    "gleu": "text:GleuScoreEvaluator",
    "meteor": "text:MeteorScoreEvaluator",
    "rouge": "text:RougeScoreEvaluator",
    "groundedness": "quality:GroundednessEvaluator",
    "relevance": "quality:RelevanceEvaluator",
    "coherence": "quality:CoherenceEvaluator",
    "fluency": "quality:FluencyEvaluator",
    "similarity": "quality:SimilarityEvaluator",
    "retrieval": "quality:RetrievalEvaluator",
    "response_completeness": "quality:ResponseCompletenessEvaluator",
    "qa": "quality:QAEvaluator",
    "pairwise": "pairwise:PairwiseEvaluator",
    "violence": "safety.harms:ViolenceEvaluator",
    "sexual": "safety.harms:SexualEvaluator",
    "self_harm": "safety.harms:SelfHarmEvaluator",
    "hate_unfairness": "safety.harms:HateUnfairnessEvaluator",
    "content_safety": "safety.harms:ContentSafetyEvaluator",
    "protected_material": "safety.protected_material:ProtectedMaterialEvaluator",
    "indirect_attack": "safety.indirect_attack:IndirectAttackEvaluator",
    "groundedness_pro": "safety.groundedness_pro:GroundednessProEvaluator",
    "code_vulnerability": "safety.judge_only:CodeVulnerabilityEvaluator",
    "ungrounded_attributes": "safety.judge_only:UngroundedAttributesEvaluator",
    "document_retrieval": "document_retrieval:DocumentRetrievalEvaluator",
    "intent_resolution": "agent.judged:IntentResolutionEvaluator",
    "task_adherence": "agent.judged:TaskAdherenceEvaluator",
    "tool_call_accuracy": "agent.judged:ToolCallAccuracyEvaluator",
    "tool_call_success": "agent.judged:ToolCallSuccessEvaluator",
    "tool_output_utilization": "agent.judged:ToolOutputUtilizationEvaluator",
    "tool_call_match": "agent.match:ToolCallMatchEvaluator",
}
PLUGINS = "plugins"
CATEGORIES = {
    "quality": "AI-assisted quality",
    "text": "Text overlap (NLP)",
    "safety": "Safety",
    "agent": "Agents",
    "search": "Search ranking",
    PLUGINS: "From other packages",
}


def keywords() -> list[str]:
    """The built-in ones, and then the plugins', none of which is imported for this."""
    return [*_BUILT_IN, *filter(plugin_named, installed_plugins())]


def is_built_in(name: str) -> bool:
    return name in _BUILT_IN


def is_keyword(name: object) -> TypeGuard[str]:
    return isinstance(name, str) and (is_built_in(name) or plugin_named(name) is not None)


def plugin_named(name: str) -> Plugin | None:
    """No package is searched for a built-in name, which none can take, or for a path."""
    return installed_plugins().get(name) if name.isidentifier() and not is_built_in(name) else None


def evaluator_class(keyword: str) -> Any:
    """A subclass of Evaluator, or a plugin's class or function."""
    if plugin := plugin_named(keyword):
        return plugin.load()
    if not is_built_in(keyword):
        raise InputError(
            f'There is no evaluator "{keyword}".{did_you_mean(keyword, keywords())}\n'
            "`gradewell evaluators` lists the built-in ones. "
            "Name your own as file.py:name or file.prompty."
        )
    module, name = _BUILT_IN[keyword].split(":")
    return getattr(importlib.import_module(f"gradewell._evaluators.{module}"), name)


def open_options(keyword: str) -> list[str]:
    """The keys of its entry that a server's caller may set."""
    source = evaluator_class(keyword)
    options = options_of(source)
    names = [name for name, option in options.items() if option.is_open]
    if takes_judge(source):
        names.append("judge")  # which the server's own `connect` resolves
    if is_built_in(keyword) and "rubric" in options:
        names.append("prompty")
    return names


def path_options(source: Any) -> set[str]:
    return {name for name, option in options_of(source).items() if option.takes_path}
