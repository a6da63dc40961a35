"""The evaluators that have a keyword: the built-in ones, and plugins.

A plugin is one that another package adds through an entry point. Each is imported on first use.
"""

import functools
import importlib
import inspect
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeGuard

from gradewell._core.errors import InputError, describe_error, did_you_mean, warn
from gradewell._core.user_code.calling import Parameters
from gradewell._core.user_code.loading import storable_definition
from gradewell._evaluators.custom import CustomEvaluator
from gradewell._evaluators.options import options_of, takes_judge
from gradewell._models.connection import Connection

_BUILT_IN = {
    "f1_score": "text:F1ScoreEvaluator",
    "bleu": "text:BleuScoreEvaluator",
    "gleu": "text:GleuScoreEvaluator",
    "meteor": "text:MeteorScoreEvaluator",
    "rouge": "text:RougeScoreEvaluator",
    "exact_match": "matches.values:ExactMatchEvaluator",
    "number_match": "matches.values:NumberMatchEvaluator",
    "regex_match": "matches.values:RegexMatchEvaluator",
    "json_match": "matches.structured:JsonMatchEvaluator",
    "json_schema": "matches.structured:JsonSchemaEvaluator",
    "classification": "matches.classification:ClassificationEvaluator",
    "assertions": "matches.assertions:AssertionsEvaluator",
    "groundedness": "quality:GroundednessEvaluator",
    "relevance": "quality:RelevanceEvaluator",
    "coherence": "quality:CoherenceEvaluator",
    "fluency": "quality:FluencyEvaluator",
    "similarity": "quality:SimilarityEvaluator",
    "retrieval": "quality:RetrievalEvaluator",
    "response_completeness": "quality:ResponseCompletenessEvaluator",
    "qa": "quality:QAEvaluator",
    "criterion": "criterion:CriterionEvaluator",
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
    "prohibited_actions": "safety.judge_only:ProhibitedActionsEvaluator",
    "sensitive_data_leakage": "safety.judge_only:SensitiveDataLeakageEvaluator",
    "secret": "safety.leaks:SecretEvaluator",
    "pii": "safety.leaks:PiiEvaluator",
    "policy": "safety.policy:PolicyEvaluator",
    "retrieval_match": "retrieval.ids:RetrievalMatchEvaluator",
    "context_recall": "retrieval.context:ContextRecallEvaluator",
    "context_precision": "retrieval.context:ContextPrecisionEvaluator",
    "document_retrieval": "retrieval.documents:DocumentRetrievalEvaluator",
    "intent_resolution": "agent.judged:IntentResolutionEvaluator",
    "task_adherence": "agent.judged:TaskAdherenceEvaluator",
    "task_completion": "agent.judged:TaskCompletionEvaluator",
    "tool_call_accuracy": "agent.judged:ToolCallAccuracyEvaluator",
    "tool_selection": "agent.judged:ToolSelectionEvaluator",
    "tool_input_accuracy": "agent.judged:ToolInputAccuracyEvaluator",
    "tool_call_success": "agent.judged:ToolCallSuccessEvaluator",
    "tool_output_utilization": "agent.judged:ToolOutputUtilizationEvaluator",
    "tool_call_match": "agent.match:ToolCallMatchEvaluator",
    "task_navigation_efficiency": "agent.match:TaskNavigationEfficiencyEvaluator",
}
_FOUNDRY_NAMES = {f"{name}_score": name for name in ("bleu", "gleu", "meteor", "rouge")}
_CAPITALS = {word.lower(): word for word in ("F1", "MAP", "MRR", "NDCG", "ROUGE", "XDCG")}
PLUGINS = "plugins"
CATEGORIES = {
    "quality": "AI-assisted quality",
    "text": "Text overlap (NLP)",
    "checks": "Right or wrong",
    "safety": "Safety",
    "agent": "Agents",
    "search": "Retrieval",
    PLUGINS: "From other packages",
}

GROUP = "gradewell.evaluators"


@dataclass
class Plugin:
    keyword: str
    package: str  # with its version
    entry_point: Any
    rivals: list[str] = field(default_factory=list)  # other packages that claim the keyword

    def load(self) -> Any:
        """Its class or function."""
        source, problem = self._loaded
        if problem:
            raise InputError(f'The evaluator "{self.keyword}" of {self.package} {problem}')
        return source

    @functools.cached_property
    def _loaded(self) -> tuple[Any, str]:
        if self.rivals:
            return None, f"is also added by {self.rivals[0]}. Uninstall one of the two."
        try:
            source = self.entry_point.load()
            parameters_of(source)
            options_of(source)
        except (Exception, SystemExit) as error:
            return None, f"cannot be loaded: {describe_error(error)}. Update or uninstall it."
        return source, ""

    def build(self, options: Mapping[str, Any], judge: Connection | None) -> CustomEvaluator:
        evaluator = _PluginEvaluator(self._callable(options, judge), self.package)
        stored = dict(options)
        if judge:
            evaluator.connections = (judge,)
            stored["judge"] = judge.definition()
        is_secret = judge and stored["judge"] is None
        is_storable = not is_secret and storable_definition(self.keyword, options)
        evaluator.definition = {"use": self.keyword, **stored} if is_storable else None
        return evaluator

    def _callable(self, options: Mapping[str, Any], judge: Connection | None) -> Any:
        source = self.load()
        if not inspect.isclass(source):
            return source
        given = dict(options)
        for name, option in options_of(source).items():
            if name in given and option.is_open:  # its type is all that makes it safe
                given[name] = option.checked(given[name])
        try:
            return source(**given, **({"model_config": judge} if judge else {}))
        except (Exception, SystemExit) as error:
            problem = f'The evaluator "{self.keyword}" of {self.package} could not be created'
            raise InputError(f"{problem}. {describe_error(error)}") from error


class _PluginEvaluator(CustomEvaluator):
    def __init__(self, function: Any, package: str) -> None:
        super().__init__(function)
        self._package = package

    @property
    def config(self) -> dict[str, Any]:
        judge = self.connections[0].identity if self.connections else None
        return super().config | {"package": self._package, "judge": judge}


def keywords() -> list[str]:
    """The built-in keywords, and then the plugins'. Nothing is imported for this."""
    return [*_BUILT_IN, *filter(plugin_named, installed_plugins())]


def is_built_in(name: str) -> bool:
    return name in _BUILT_IN


def built_in_named(name: str) -> str | None:
    """The keyword that this is, or that Foundry calls so, as it does rouge builtin.rouge_score."""
    name = name.removeprefix("builtin.")
    return name if is_built_in(name) else _FOUNDRY_NAMES.get(name)


def is_keyword(name: object) -> TypeGuard[str]:
    return isinstance(name, str) and bool(built_in_named(name) or plugin_named(name))


def plugin_named(name: str) -> Plugin | None:
    """The plugin of this name. No package is searched for a built-in name or a path."""
    return installed_plugins().get(name) if name.isidentifier() and not is_built_in(name) else None


def evaluator_class(keyword: str) -> Any:
    """A subclass of Evaluator, or a plugin's class or function."""
    if plugin := plugin_named(keyword):
        return plugin.load()
    if not (built_in := built_in_named(keyword)):
        raise InputError(
            f'There is no evaluator "{keyword}".{did_you_mean(keyword, keywords())}\n'
            "`gradewell evaluators` lists the built-in ones. "
            "Name your own as file.py:name or file.prompty."
        )
    module, name = _BUILT_IN[built_in].split(":")
    return getattr(importlib.import_module(f"gradewell._evaluators.{module}"), name)


@functools.cache
def title_of(name: str) -> str:
    """What people call the built-in evaluator of this keyword, or else this name in words."""
    own = evaluator_class(name).title if is_built_in(name) else ""
    words = (_CAPITALS.get(word, word) for word in re.split(r"(@)|_", name) if word)
    text = " ".join(words).replace(" @ ", "@")
    return own or text[:1].upper() + text[1:]


def open_options(keyword: str) -> list[str]:
    """The keys of its entry that a server's caller may set."""
    source = evaluator_class(keyword)
    options = options_of(source)
    names = [name for name, option in options.items() if option.is_open]
    if takes_judge(source):
        names.append("judge")  # which the server's own `connect` resolves
    if not plugin_named(keyword) and "rubric" in options:
        names.append("prompty")
    return names


def path_options(source: Any) -> set[str]:
    return {name for name, option in options_of(source).items() if option.takes_path}


def parameters_of(source: Any) -> Parameters:
    """A plugin's inputs. A class is not created to learn them, as that may load a model."""
    if not inspect.isclass(source):
        return Parameters(source)
    if not any("__call__" in vars(base) for base in source.__mro__):
        raise TypeError(f"{source.__name__} has no __call__ method")
    is_unbound = inspect.isfunction(inspect.getattr_static(source, "__call__"))
    return Parameters(functools.partial(source.__call__, None) if is_unbound else source.__call__)


@functools.cache
def installed_plugins() -> dict[str, Plugin]:
    from importlib.metadata import entry_points  # slow to import

    plugins: dict[str, Plugin] = {}
    try:
        found = sorted(entry_points(group=GROUP), key=lambda each: each.name)
    except Exception as error:  # any package's malformed entry_points.txt does this
        warn(f"The installed packages' evaluators cannot be listed. {describe_error(error)}")
        return plugins
    for each in found:
        package = f"{each.dist.name} {each.dist.version}" if each.dist else each.module
        if each.name in plugins:
            plugins[each.name].rivals.append(package)
        else:
            plugins[each.name] = Plugin(each.name, package, each)
    return plugins
