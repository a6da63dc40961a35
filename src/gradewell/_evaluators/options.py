"""An evaluator's options, read from its constructor, and which of them a stranger may set.

A number, a bool, an enum or a Literal cannot name a path, a model or an address, so it is open to a
server's callers. Any other option is closed, unless its class lists it in `text_options`.
"""

import enum
import inspect
import os
import types
import typing
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from gradewell._core.errors import InputError
from gradewell._core.settings import validated
from gradewell._core.values import as_text, to_json_value

_PYTHON_ONLY = ("model_config", "credential", "azure_ai_project")
_OPERATORS_OWN = ("is_reasoning_model",)  # a server's connection says so

# By the end of an option's name. A class explains its own options in `option_help`.
_COMMON_HELP = {
    "threshold": "The score at which a row passes.",
    "weighted": "Weighs the scores by how likely the judge found each, for a finer result.",
    "turns": "worst: a conversation passes only if every turn does. mean: if their mean does.",
    "rubric": "A rubric file of your own.",
    "is_reasoning_model": "Whether the judge is a reasoning model.",
}


@dataclass(frozen=True)
class Option:
    name: str
    default: Any
    annotation: Any
    help: str
    is_open: bool  # to a server's callers

    @property
    def default_text(self) -> str:
        return "" if self.default is None else as_text(to_json_value(self.default))

    @property
    def takes_number(self) -> bool:
        """A bool counts as one."""
        return any(kind in (int, float, bool) for kind in _kinds(self.annotation))

    @property
    def takes_path(self) -> bool:
        kinds = (typing.get_origin(kind) or kind for kind in _members(self.annotation))
        return any(inspect.isclass(kind) and issubclass(kind, os.PathLike) for kind in kinds)

    def checked(self, value: Any) -> Any:
        """The value as the first of its types that fits."""
        problems = []
        for kind in _members(self.annotation):
            try:
                return validated(value, kind, self.name)
            except InputError as error:
                problems.append(error)
        raise problems[0]


def options_of(source: Any) -> dict[str, Option]:
    """The options that a definition may give. A function has none: its parameters are inputs."""
    annotations = _annotations(source)
    defaults = dict(getattr(source, "defaults", {}))  # what a default of None stands for
    if metric := getattr(source, "metric", None):
        defaults.setdefault("threshold", getattr(metric, "threshold", None))
    options = {}
    for name, parameter in _parameters(source).items():
        if name not in _PYTHON_ONLY:
            annotation = annotations.get(name, str)
            is_open = _is_open(source, name, annotation)
            default = parameter.default
            if default is None or default is parameter.empty:
                default = defaults.get(name)
            if not (is_open or isinstance(default, bool)):
                default = None  # defaults are shown to callers, and this may be a path or a key
            options[name] = Option(name, default, annotation, _help(source, name), is_open)
    return options


def takes_judge(source: Any) -> bool:
    return "model_config" in _parameters(source)


def _parameters(source: Any) -> dict[str, inspect.Parameter]:
    if not inspect.isclass(source):
        return {}
    _, *parameters = inspect.signature(source.__init__).parameters.values()
    return {p.name: p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}


def _annotations(source: Any) -> dict[str, Any]:
    try:
        return typing.get_type_hints(source.__init__)
    except (NameError, AttributeError, TypeError):  # such as one that only a type checker can read
        return {}


def _declared(cls: type, attribute: str) -> list[Any]:
    """A subclass adds to what its bases declare."""
    return [vars(base)[attribute] for base in cls.__mro__ if attribute in vars(base)]


def _help(cls: type, name: str) -> str:
    own = (each[name] for each in _declared(cls, "option_help") if name in each)
    common = (text for end, text in _COMMON_HELP.items() if name.endswith(end))
    return str(next(own, None) or next(common, ""))


def _is_open(cls: type, name: str, annotation: Any) -> bool:
    # As a tuple, since `in` would find part of a bare string.
    if any(name in tuple(listed) for listed in _declared(cls, "text_options")):
        return True
    plain = (int, float, bool, types.NoneType, enum.Enum)
    return name not in _OPERATORS_OWN and all(kind in plain for kind in _kinds(annotation))


def _members(annotation: Any) -> tuple[Any, ...]:
    is_union = typing.get_origin(annotation) in (typing.Union, types.UnionType)
    return typing.get_args(annotation) if is_union else (annotation,)


def _kinds(annotation: Any) -> Iterator[Any]:
    """The types that it allows, with Enum standing for any fixed choice of texts."""
    for member in _members(annotation):
        if typing.get_origin(member) is Literal:
            choices = typing.get_args(member)
            yield from (type(each) if isinstance(each, int) else enum.Enum for each in choices)
        else:
            yield enum.Enum if isinstance(member, enum.EnumType) else member
