"""Evaluators by name, and building one from its entry in a definition."""

import contextlib
import importlib
import inspect
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gradewell._core.code_names import absolute_reference, load_callable, storable_definition
from gradewell._core.errors import InputError, did_you_mean
from gradewell._core.scores import Metric
from gradewell._core.settings import validated
from gradewell._evaluators.base import Evaluator
from gradewell._evaluators.custom import adapt_callable
from gradewell._evaluators.flow import FlowEvaluator, build_flow_evaluator
from gradewell._evaluators.graders import build_grader
from gradewell._evaluators.judged import RUBRICS, JudgedEvaluator
from gradewell._evaluators.prompted import build_prompty_evaluator, build_shared_prompty_evaluator
from gradewell._evaluators.safety.base import SafetyEvaluator
from gradewell._evaluators.safety.severities import Harm, harm_in
from gradewell._flows.loading import Flow
from gradewell._models.connection import UNCALLED_MODEL, Connect, NoJudgeError, resolve_connection
from gradewell._models.local.loading import is_installed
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
}
CATEGORIES = {"quality": "AI-assisted quality", "text": "Text overlap (NLP)", "safety": "Safety"}
VERSION_KEY = "library_version"  # in an entry that came from the library, such as "tone@2"
_PYTHON_ONLY_OPTIONS = ("model_config", "credential", "azure_ai_project", "unknown")


def keywords() -> list[str]:
    return list(_BUILT_IN)


def evaluator_class(keyword: str) -> type[Evaluator]:
    if keyword not in _BUILT_IN:
        raise InputError(
            f'There is no evaluator "{keyword}".{did_you_mean(keyword, _BUILT_IN)}\n'
            "`gradewell evaluators` lists the built-in ones. "
            "Name your own as file.py:name or file.prompty."
        )
    module, name = _BUILT_IN[keyword].split(":")
    found: type[Evaluator] = getattr(
        importlib.import_module(f"gradewell._evaluators.{module}"), name
    )
    return found


def options_of(cls: type[Evaluator]) -> dict[str, Any]:
    """The options that a definition may give, with their defaults."""
    parameters = inspect.signature(cls.__init__).parameters.values()
    return {p.name: p.default for p in list(parameters)[1:] if p.name not in _PYTHON_ONLY_OPTIONS}


def takes_judge(cls: type[Evaluator]) -> bool:
    return "model_config" in inspect.signature(cls.__init__).parameters


@dataclass(frozen=True)
class Listing:
    """What a person choosing an evaluator wants to know."""

    name: str
    title: str
    category: str
    is_usual: bool
    class_name: str
    description: str
    inputs: tuple[str, ...]
    optional_inputs: tuple[str, ...]
    takes_conversation: bool
    takes_judge: bool
    options: dict[str, Any]
    scales: dict[str, tuple[float | None, float | None]]  # of its metrics, where it has fixed ones
    metrics: tuple[Metric, ...]
    rubric: str | None
    rubric_file: str | None
    rubric_stands_alone: bool  # whether it scores the same with no class to drive it
    harms: tuple[Harm, ...]  # with their levels of severity
    without_judge: str | None  # what scores when no judge is set, if anything can

    @property
    def caveat(self) -> str | None:
        """How far to trust the default local model, if there is one and it is installed."""
        cls = evaluator_class(self.name)
        return cls.local_caveat() if issubclass(cls, SafetyEvaluator) and is_installed() else None


def listing_of(keyword: str) -> Listing:
    cls = evaluator_class(keyword)
    options = options_of(cls)
    if metric := getattr(cls, "metric", None):
        options["threshold"] = metric.threshold
    options |= getattr(cls, "defaults", {})
    file = getattr(cls, "rubric", None)
    rubric = (RUBRICS / file).read_text(encoding="utf-8") if file else None
    needs: dict[str, Any] = {"model_config": UNCALLED_MODEL} if takes_judge(cls) else {}
    metrics = cls(**needs).metrics
    return Listing(
        name=keyword,
        title=cls.title or keyword.replace("_", " ").capitalize(),
        category=cls.category,
        is_usual=cls.is_usual,
        class_name=cls.__name__,
        description=(inspect.getdoc(cls) or "").partition("\n")[0],
        inputs=cls.inputs,
        optional_inputs=cls.optional_inputs,
        takes_conversation=cls.takes_conversation,
        takes_judge=takes_judge(cls),
        options=options,
        scales={each.name: (each.low, each.high) for each in metrics},
        metrics=metrics,
        rubric=rubric,
        rubric_file=file,
        rubric_stands_alone=_is_only_a_rubric(cls),
        harms=harms_of(metrics, rubric),
        without_judge=cls.without_judge if issubclass(cls, SafetyEvaluator) else None,
    )


def harms_of(metrics: Iterable[Metric], rubric: str | None) -> tuple[Harm, ...]:
    return tuple(filter(None, (harm_in(rubric or "", metric.name) for metric in metrics)))


def _is_only_a_rubric(cls: type[Evaluator]) -> bool:
    has_code = any(map(inspect.isroutine, vars(cls).values()))
    return cls.__bases__ == (JudgedEvaluator,) and cls.takes_conversation and not has_code


@dataclass(frozen=True)
class Surroundings:
    """What an entry of a definition takes from the definition round it."""

    folder: Path  # paths are relative to it
    connect: Connect


def as_evaluator(name: str, given: Any) -> Evaluator:
    """From what evaluate() was given: an evaluator, a callable, a flow, or a definition's entry."""
    if isinstance(given, str | os.PathLike):
        given = {"use": os.fspath(given)}
    if isinstance(given, Mapping):
        return build_evaluator(name, given, Surroundings(Path.cwd(), resolve_connection))
    return FlowEvaluator(given) if isinstance(given, Flow) else adapt_callable(name, given)


def build_evaluator(name: str, entry: Mapping[str, Any], around: Surroundings) -> Evaluator:
    """`use` says which evaluator it is, if its name does not. The other keys are its options."""
    options = dict(entry)
    version = options.pop(VERSION_KEY, None)
    evaluator = _build(name, options, around)
    evaluator.library_version = version
    return evaluator


def _build(name: str, options: dict[str, Any], around: Surroundings) -> Evaluator:
    if "use" not in options and "prompty" in options:
        return build_shared_prompty_evaluator(name, options, around.connect)
    if "use" not in options and "type" in options:
        return build_grader(name, options, around.connect)
    if "use" not in options and "flow" in options:
        return build_flow_evaluator(options, around.folder, around.connect)
    use = options.pop("use", name)
    if not isinstance(use, str):
        raise InputError(f'"use" must name an evaluator, not {use!r}.')
    if use.endswith(".prompty"):
        return build_prompty_evaluator(around.folder / use, options, around.connect)
    if use not in _BUILT_IN and names_a_flow(use, around.folder):
        return build_flow_evaluator({"flow": use, **options}, around.folder, around.connect)
    if ":" not in use and not use.endswith(".py"):
        return _build_built_in(name, evaluator_class(use), options, around)
    reference = absolute_reference(use, around.folder)
    evaluator = adapt_callable(name, load_callable(reference, options))
    evaluator.definition = storable_definition(reference, options)
    return evaluator


def _build_built_in(
    name: str, cls: type[Evaluator], options: dict[str, Any], around: Surroundings
) -> Evaluator:
    known = [*options_of(cls), *(["judge"] if takes_judge(cls) else [])]
    if "rubric" in known and "prompty" in options:  # the text, in place of a file
        if "rubric" in options:
            raise InputError(f'{name} has both "rubric" and "prompty". Leave one out.')
        text = validated(options.pop("prompty"), str, "prompty")
        options["rubric"] = parse_untrusted_prompty(text, origin=name)
    for option in options:
        if option not in known:
            advice = did_you_mean(option, known) or f" Its options are: {', '.join(known)}."
            raise InputError(f'{cls.keyword} has no option "{option}".{advice}')
    for option in ("rubric", "corpus"):
        if isinstance(options.get(option), str):
            options[option] = around.folder / Path(options[option]).expanduser()
    model = options.get("local_model")
    if isinstance(model, str) and (around.folder / model).is_dir():
        options["local_model"] = around.folder / model
    if issubclass(cls, SafetyEvaluator):
        judge = options.pop("judge", None)
        if options.get("backend") != "local" and not model:
            with contextlib.suppress(NoJudgeError):  # the evaluator knows what to do without one
                options["model_config"] = around.connect(judge)
    elif takes_judge(cls):
        options["model_config"] = around.connect(options.pop("judge", None))
    return cls(**options)
