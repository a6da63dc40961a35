"""Evaluators that other packages add through an entry point. Each is imported on first use."""

import functools
import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from gradewell._core.errors import InputError, describe_error, warn
from gradewell._core.user_code.calling import Parameters
from gradewell._core.user_code.loading import storable_definition
from gradewell._evaluators.custom import CustomEvaluator
from gradewell._evaluators.options import options_of
from gradewell._models.connection import Connection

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


def parameters_of(source: Any) -> Parameters:
    """Its inputs. A class is not created to learn them, as that may load a model."""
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
