"""What decides the results of the user's code, as opposed to the state that it gathers.

A module's constants and helpers count as they are written, so their values at run time do not
matter. Closure variables and settings count by value, unless the code is seen to change them.
"""

import ast
import enum
import functools
import inspect
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from types import CodeType
from typing import Any

from gradewell._core.source_text import (
    changed_names,
    definitions_in,
    file_text,
    is_secret,
    names_of_defaults,
    surroundings,
)
from gradewell._core.step import Step
from gradewell._core.values import to_json_value

_CONSTRUCTORS = ("__init__", "__post_init__")


def essence_of(function: Any, within: tuple[int, ...] = ()) -> Any:
    """A JSON value that differs if the callable would score differently, as far as can be told."""
    if id(function) in within:
        return None
    within = (*within, id(function))
    if isinstance(function, functools.partial):
        given = _value({"": function.args, **function.keywords}, within, function.func)
        return [essence_of(function.func, within), given]
    owner = getattr(function, "__self__", function)
    if inspect.isfunction(owner) or hasattr(owner, "__wrapped__"):
        function = inspect.unwrap(owner)
        if inspect.isfunction(function):
            return [_source(function), _used_by(function, within), _enclosed(function, within)]
    if inspect.isroutine(owner) or inspect.ismodule(owner):
        return _source(function)
    kinds = [owner] if inspect.isclass(owner) else type(owner).__mro__
    kinds = [k for k in kinds if k.__module__.partition(".")[0] not in ("builtins", "gradewell")]
    if isinstance(owner, Step) and not kinds:  # such as a loaded Prompty file
        return owner.fingerprint
    methods = [each for kind in kinds for each in vars(kind).values() if inspect.isfunction(each)]
    return [
        [_source(kind) for kind in kinds],
        [_used_by(method, within) for method in methods],
        _settings(owner, methods, within),
    ]


def _source(code: Any) -> str:
    with suppress(OSError, TypeError):  # typed at a prompt, or built in
        if getattr(code, "__name__", "") != "<lambda>":  # its "source" is all of its line
            return inspect.getsource(code)
    compiled = getattr(code.__call__ if inspect.isclass(code) else code, "__code__", None)
    if compiled is None:
        return ""
    return repr([(c.co_code, c.co_names, _value(c.co_consts, ())) for c in _nested(compiled)])


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _used_by(function: Any, within: tuple[int, ...]) -> dict[str, Any]:
    """The definitions in its file that a function uses, directly or through one another."""
    definitions = definitions_in(file_text(function))
    pending = [name for code in _nested(function.__code__) for name in code.co_names]
    pending += names_of_defaults(function)
    used: dict[str, Any] = {}
    while pending:
        name = pending.pop()
        value = function.__globals__.get(name)
        if name in used or (is_secret(name) and isinstance(value, str)):
            continue
        if nodes := definitions.get(name):
            built = _value(value, within) if _holds_step(value) else None
            used[name] = [[ast.unparse(node) for node in nodes], built]
            pending += [n.id for node in nodes for n in ast.walk(node) if isinstance(n, ast.Name)]
        elif name.isupper() and isinstance(value, str | int | float):  # imported, or in a notebook
            used[name] = to_json_value(value)
    return used


def _enclosed(function: Any, within: tuple[int, ...]) -> Any:
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            values[name] = cell.cell_contents
    for name, parameter in inspect.signature(function).parameters.items():
        if "<locals>" in function.__qualname__ or function.__name__ == "<lambda>":
            values[name] = parameter.default  # as in `lambda response, limit=limit:`
    return _value(_without_state(values, [surroundings(function)]), within, function)


def _settings(instance: object, methods: list[Any], within: tuple[int, ...]) -> Any:
    """Evaluators that it holds, and attributes named after constructor arguments."""
    arguments: set[str] = set()
    with suppress(TypeError, ValueError):
        arguments.update(inspect.signature(type(instance)).parameters)
    values = {
        name: value
        for name, value in getattr(instance, "__dict__", {}).items()
        if {name, name.removeprefix("_")} & arguments or _holds_step(value)
    }
    written = [method for method in methods if file_text(method)]  # not a dataclass's own
    uses = [
        node
        for scope in dict.fromkeys(map(surroundings, written))
        for kind in ast.walk(scope)
        if isinstance(kind, ast.ClassDef)
        for node in kind.body
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
        and node.name not in _CONSTRUCTORS
    ]
    return _value(_without_state(values, uses), within, instance)


def _holds_step(value: Any) -> bool:
    """Whether it is an evaluator or a flow, or a collection of nothing else."""
    if isinstance(value, dict):
        value = list(value.values())
    items = value if isinstance(value, list | tuple) and value else [value]
    return all(isinstance(item, Step) for item in items)


def _without_state(values: dict[str, Any], scopes: list[Any]) -> dict[str, Any]:
    """Leave out what the code assigns again, and containers that it may change in place."""
    nodes = [node for scope in scopes for node in ast.walk(scope)]
    if not nodes:  # with no source, a counter cannot be told from a setting
        return {k: v for k, v in values.items() if isinstance(v, str | float) or _holds_step(v)}
    assigned, changeable = changed_names(nodes)
    return {
        name: value
        for name, value in values.items()
        if name not in assigned
        and not (name in changeable and isinstance(value, list | set | Mapping))
    }


def _value(value: Any, within: tuple[int, ...], user: object = None) -> Any:
    """Plain data, evaluators, and functions from the module of their `user`. The rest is None."""
    if id(value) in within:
        return None
    inner = (*within, id(value))
    if isinstance(value, str | int | float | enum.Enum):
        return to_json_value(value)
    if isinstance(value, re.Pattern):
        return [str(value.pattern), value.flags]
    if isinstance(value, Mapping):
        kept = {str(_value(key, inner)): item for key, item in value.items()}
        return {key: _value(v, inner, user) for key, v in kept.items() if not is_secret(key)}
    if isinstance(value, list | tuple | set | frozenset):
        items = [_value(item, inner, user) for item in value]
        return items if isinstance(value, list | tuple) else sorted(items, key=repr)
    if isinstance(value, Step):
        with suppress(NotImplementedError):
            return value.fingerprint
    if inspect.isfunction(value) and value.__module__ == getattr(user, "__module__", None):
        return essence_of(value, within)
    return None
