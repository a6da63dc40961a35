"""What a person choosing an evaluator wants to know of it."""

import enum
import functools
import inspect
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from gradewell._core.errors import InputError, warn
from gradewell._core.scores import Metric
from gradewell._core.step import Takes
from gradewell._core.values import to_json_value
from gradewell._evaluators.base import Evaluator
from gradewell._evaluators.catalog import (
    PLUGINS,
    Plugin,
    evaluator_class,
    installed_plugins,
    keywords,
    parameters_of,
    plugin_named,
    title_of,
)
from gradewell._evaluators.custom import declared_metrics
from gradewell._evaluators.judging.base import RUBRICS
from gradewell._evaluators.judging.judged import JudgedEvaluator
from gradewell._evaluators.options import options_of, takes_judge
from gradewell._evaluators.safety.base import SafetyEvaluator
from gradewell._evaluators.safety.harms import Harm, harm_in
from gradewell._models.connection import UNCALLED_MODEL
from gradewell._models.local.loading import is_installed


@dataclass(frozen=True)
class Listing:
    """An evaluator, described without building it. The HTTP API shows these fields."""

    name: str
    title: str
    category: str
    is_usual: bool
    class_name: str
    description: str
    inputs: tuple[str, ...]
    optional_inputs: tuple[str, ...]
    takes_judge: bool
    options: dict[str, Any]  # with their defaults
    scales: dict[str, tuple[float | None, float | None]]  # of its metrics, where it has fixed ones
    metrics: tuple[Metric, ...]
    takes_conversation: bool = False
    may_lack_judge: bool = False  # only some rows need one
    module: str = "gradewell"  # from which users import it
    package: str | None = None  # that adds it, if it is not built in
    rubric: str | None = None
    rubric_file: str | None = None
    rubric_stands_alone: bool = False  # whether it scores the same with no class to drive it
    harms: tuple[Harm, ...] = ()  # with their levels of severity
    without_judge: str | None = None  # what scores when no judge is set, if anything can

    @property
    def takes(self) -> Takes:
        """How it takes its inputs, so that a listing can stand in for the evaluator."""
        return Takes("turns" if self.takes_conversation else "names")

    @property
    def caveat(self) -> str | None:
        """How far to trust the default local model, if there is one and it is installed."""
        if self.without_judge and is_installed():
            caveat: str | None = evaluator_class(self.name).local_caveat()
            return caveat
        return None


@functools.cache
def listings() -> tuple[Listing, ...]:
    """Every evaluator that can be used. A plugin that cannot is left out, with one warning."""
    found = []
    for keyword in keywords():
        try:
            found.append(listing_of(keyword))
        except InputError as error:
            warn(str(error))
    for name, plugin in installed_plugins().items():
        if not plugin_named(name):
            cause = "is built in" if name in keywords() else "must be letters, digits and _"
            warn(f'The evaluator "{name}" of {plugin.package} is ignored: the name {cause}.')
    return tuple(found)


def listing_of(keyword: str) -> Listing:
    if plugin := plugin_named(keyword):
        return _of_plugin(plugin)
    cls = evaluator_class(keyword)
    file = getattr(cls, "rubric", None)
    rubric = (RUBRICS / file).read_text(encoding="utf-8") if file else None
    needs: dict[str, Any] = {"model_config": UNCALLED_MODEL} if takes_judge(cls) else {}
    metrics = cls(**needs).metrics
    return Listing(
        **_facts(keyword, cls, metrics),
        category=cls.category,
        is_usual=cls.is_usual,
        class_name=cls.__name__,
        inputs=cls.inputs,
        optional_inputs=cls.optional_inputs,
        takes_conversation=cls.takes.conversation,
        may_lack_judge=cls.may_lack_judge,
        rubric=rubric,
        rubric_file=file,
        rubric_stands_alone=_is_only_a_rubric(cls),
        harms=harms_of(metrics, rubric),
        without_judge=cls.without_judge if issubclass(cls, SafetyEvaluator) else None,
    )


def _of_plugin(plugin: Plugin) -> Listing:
    source = plugin.load()
    parameters = parameters_of(source)
    return Listing(
        **_facts(plugin.keyword, source, declared_metrics(source)),
        category=PLUGINS,
        is_usual=True,
        class_name=plugin.entry_point.attr,
        inputs=parameters.required,
        optional_inputs=parameters.optional,
        module=plugin.entry_point.module,
        package=plugin.package,
    )


def _facts(keyword: str, source: Any, metrics: tuple[Metric, ...]) -> dict[str, Any]:
    """What a built-in evaluator and a plugin declare in the same way."""
    title = getattr(source, "title", None)
    return {
        "name": keyword,
        "title": title if title and isinstance(title, str) else title_of(keyword),
        "description": (inspect.getdoc(source) or "").partition("\n")[0],
        "takes_judge": takes_judge(source),
        "options": {name: _shown(each.default) for name, each in options_of(source).items()},
        "scales": {each.name: (each.low, each.high) for each in metrics},
        "metrics": metrics,
    }


def _shown(default: Any) -> Any:
    """An enum's member is kept, since it tells what else can be chosen."""
    return default if isinstance(default, enum.Enum) else to_json_value(default)


def harms_of(metrics: Iterable[Metric], rubric: str | None) -> tuple[Harm, ...]:
    return tuple(filter(None, (harm_in(rubric or "", metric.name) for metric in metrics)))


def _is_only_a_rubric(cls: type[Evaluator]) -> bool:
    has_code = any(map(inspect.isroutine, vars(cls).values()))
    return cls.__bases__ == (JudgedEvaluator,) and cls.takes.conversation and not has_code
