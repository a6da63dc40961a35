"""Evaluators by name, and building one from its entry in a definition."""

import contextlib
import importlib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeGuard

from gradewell._core.errors import InputError, did_you_mean
from gradewell._core.settings import validated
from gradewell._core.user_code.loading import absolute_reference, load_callable, storable_definition
from gradewell._evaluators.base import Evaluator
from gradewell._evaluators.custom import adapt_callable
from gradewell._evaluators.flow import FlowEvaluator, build_flow_evaluator
from gradewell._evaluators.graders.grader import build_grader
from gradewell._evaluators.options import options_of, takes_judge
from gradewell._evaluators.plugins import Plugin, installed_plugins
from gradewell._evaluators.prompted import build_prompty_evaluator, build_shared_prompty_evaluator
from gradewell._evaluators.safety.base import SafetyEvaluator
from gradewell._flows.flow import Flow
from gradewell._flows.loaded import unwrapped
from gradewell._models.connection import Connect, NoJudgeError, resolve_connection
from gradewell._prompts.untrusted import parse_untrusted_prompty
from gradewell._targets.catalog import names_a_flow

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
VERSION_KEY = "library_version"  # in an entry that came from the library, such as "tone@2"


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


@dataclass(frozen=True)
class BuildContext:
    """What an entry of a definition takes from the definition round it."""

    folder: Path  # paths are relative to it
    connect: Connect


def as_evaluator(name: str, given: Any) -> Evaluator:
    """From what evaluate() was given: an evaluator, a callable, a flow, or a definition's entry."""
    if isinstance(given, str | os.PathLike):
        given = {"use": os.fspath(given)}
    if isinstance(given, Mapping):
        try:
            return build_evaluator(name, given, BuildContext(Path.cwd(), resolve_connection))
        except InputError as error:
            if given and given.keys().isdisjoint(("use", "type", "flow", "prompty")):
                error.add_note("If this dict is an evaluator's result, pass the evaluator itself.")
            raise
    flow = unwrapped(given)
    return FlowEvaluator(flow) if isinstance(flow, Flow) else adapt_callable(name, given)


def build_evaluator(name: str, entry: Mapping[str, Any], context: BuildContext) -> Evaluator:
    """`use` says which evaluator it is, if its name does not. The other keys are its options."""
    options = dict(entry)
    version = options.pop(VERSION_KEY, None)
    evaluator = _build(name, options, context)
    evaluator.library_version = version
    return evaluator


def _build(name: str, options: dict[str, Any], context: BuildContext) -> Evaluator:
    if "use" not in options and "prompty" in options:
        return build_shared_prompty_evaluator(name, options, context.connect)
    if "use" not in options and "type" in options:
        return build_grader(name, options, context.connect)
    if "use" not in options and "flow" in options:
        return build_flow_evaluator(options, context.folder, context.connect)
    use = options.pop("use", name)
    if not isinstance(use, str):
        raise InputError(f'"use" must name an evaluator, not {use!r}.')
    if use.endswith(".prompty"):
        return build_prompty_evaluator(context.folder / use, options, context.connect)
    if not is_keyword(use) and names_a_flow(use, context.folder):
        return build_flow_evaluator({"flow": use, **options}, context.folder, context.connect)
    if plugin := plugin_named(use):
        return _build_plugin(plugin, options, context)
    if ":" not in use and not use.endswith(".py"):
        return _build_built_in(name, evaluator_class(use), options, context)
    reference = absolute_reference(use, context.folder)
    evaluator = adapt_callable(name, load_callable(reference, options))
    evaluator.definition = storable_definition(reference, options)
    return evaluator


def _build_built_in(
    name: str, cls: type[Evaluator], options: dict[str, Any], context: BuildContext
) -> Evaluator:
    if "rubric" in options_of(cls) and "prompty" in options:  # the text, in place of a file
        if "rubric" in options:
            raise InputError(f'{name} has both "rubric" and "prompty". Leave one out.')
        text = validated(options.pop("prompty"), str, "prompty")
        options["rubric"] = parse_untrusted_prompty(text, origin=name)
    _refuse_unknown(options, cls, cls.keyword)
    for option in path_options(cls):
        if option != "local_model" and isinstance(options.get(option), str):
            options[option] = context.folder / Path(options[option]).expanduser()
    model = options.get("local_model")  # a folder, or else a model's name
    if isinstance(model, str) and (context.folder / model).is_dir():
        options["local_model"] = context.folder / model
    if issubclass(cls, SafetyEvaluator) and cls.without_judge:
        judge = options.pop("judge", None)
        if options.get("backend") != "local" and not model:
            with contextlib.suppress(NoJudgeError):  # the evaluator knows what to do without one
                options["model_config"] = context.connect(judge)
    elif takes_judge(cls):
        options["model_config"] = context.connect(options.pop("judge", None))
    return cls(**options)


def _build_plugin(plugin: Plugin, options: dict[str, Any], context: BuildContext) -> Evaluator:
    source = plugin.load()
    _refuse_unknown(options, source, plugin.keyword)
    judge = context.connect(options.pop("judge", None)) if takes_judge(source) else None
    return plugin.build(options, judge)


def _refuse_unknown(options: Mapping[str, Any], source: Any, keyword: str) -> None:
    known = [*options_of(source), *(["judge"] if takes_judge(source) else [])]
    for option in options:
        if option not in known:
            listed = f" Its options are: {', '.join(known)}." if known else " It takes none."
            advice = did_you_mean(option, known) or listed
            raise InputError(f'{keyword} has no option "{option}".{advice}')
