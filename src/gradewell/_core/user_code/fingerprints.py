"""What decides the results of the user's code: its source, what that uses, and its arguments.

The helpers and constants of its file count as they are written. Its arguments count by value:
those of a `partial`, a function's closure variables, and an object's constructor arguments.
"""

import ast
import enum
import functools
import inspect
import linecache
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from types import CodeType
from typing import Any

from gradewell._core.secrets import is_secret, remember_likely
from gradewell._core.step import Step
from gradewell._core.user_code.calling import Parameters, call_user_code
from gradewell._core.user_code.loading import reference_to
from gradewell._core.user_code.process_state import changes_process, process_lock
from gradewell._core.values import Fields, digest, to_json_value

_Path = tuple[int, ...]  # the ids of the objects that lead to this one, so that a circle ends

# An argument's value at the start of a run, by its code, its name and its hash after that run.
_before_runs: dict[tuple[str, str, str], Any] = {}


class CodeStep(Step):
    """A step that calls the user's code, and records it before any row has changed it.

    What a run does to an argument is no change of set-up. If a run takes a call counter from 0 to
    40, then for the rest of this process that counter is recorded as 0 when it stands at 40.
    """

    runs_user_code = True

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._parameters = Parameters(function)
        self.inputs, self.optional_inputs = self._parameters.required, self._parameters.optional
        if reference := reference_to(function):
            self.definition = {"use": reference}
        named = function.func if isinstance(function, functools.partial) else function
        self._name: str = getattr(named, "__qualname__", type(named).__qualname__)
        self._runs_alone = changes_process(function)
        self._arguments: Fields = {}
        self._recorded = _essence(function, self._record)  # hashed once the secrets are known

    @property
    def config(self) -> dict[str, Any]:
        return {"code": self._name, "source": digest(self._recorded)[:16]}

    def argument_hashes(self) -> dict[str, str]:
        return {name or "*args": digest(value)[:16] for name, value in self._arguments.items()}

    def run_ended(self) -> None:
        """Learn what the run did to the arguments."""
        _essence(self._function, self._note_changes)

    async def _call(self, inputs: Fields, timeout: float) -> Any:
        async with process_lock.turn(self._runs_alone):
            return await call_user_code(self._parameters.bind(self._function, inputs), timeout)

    def _record(self, arguments: Fields) -> Fields:
        recorded = {
            name: _before_runs.get((self._name, name, digest(value)), value)
            for name, value in arguments.items()
        }
        self._arguments |= recorded
        return recorded

    def _note_changes(self, arguments: Fields) -> Fields:
        for name, value in arguments.items():
            if value != self._arguments.get(name, value):
                _before_runs[self._name, name, digest(value)] = self._arguments[name]
        return arguments


def _essence(function: Any, see: Callable[[Fields], Fields] = dict, within: _Path = ()) -> Any:
    """A JSON value that differs if the callable would score differently, as far as can be told.

    Its arguments pass through `see`. Stored runs hold hashes of this value, so its form must stay.
    """
    if id(function) in within:
        return None
    within = (*within, id(function))
    if isinstance(function, functools.partial):
        given = _value({"": function.args, **function.keywords}, within, function.func)
        return [_essence(function.func, see, within), see(given)]
    owner = getattr(function, "__self__", function)
    if inspect.isfunction(owner) or hasattr(owner, "__wrapped__"):
        function = inspect.unwrap(owner)
        if inspect.isfunction(function):
            enclosed = _value(_enclosed(function), within, function)
            return [_source(function), _used_by(function, within), see(enclosed)]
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
        see(_value(_attributes(owner), within, owner)),
    ]


def _enclosed(function: Any) -> dict[str, Any]:
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            values[name] = cell.cell_contents
    if "<locals>" in function.__qualname__ or function.__name__ == "<lambda>":
        for name, parameter in inspect.signature(function).parameters.items():
            values[name] = parameter.default  # as in `lambda response, limit=limit:`
    return values


def _attributes(instance: object) -> dict[str, Any]:
    """An object's attributes that are named after constructor arguments, or hold evaluators."""
    arguments: set[str] = set()
    with suppress(TypeError, ValueError):
        arguments.update(inspect.signature(type(instance)).parameters)
    return {
        name: value
        for name, value in list(getattr(instance, "__dict__", {}).items())
        if {name, name.removeprefix("_")} & arguments or _holds_step(value)
    }


def _holds_step(value: Any) -> bool:
    """Whether it is an evaluator or a flow, or a collection of nothing else."""
    if isinstance(value, dict):
        value = list(value.values())
    items = value if isinstance(value, list | tuple) and value else [value]
    return all(isinstance(item, Step) for item in items)


def _value(value: Any, within: _Path, user: object = None) -> Any:
    """Plain data, evaluators, and functions from the module of their `user`. The rest is None.

    Collections are copied before they are read, since a call that timed out may still change them.
    """
    if id(value) in within:
        return None
    inner = (*within, id(value))
    if isinstance(value, str | int | float | enum.Enum):
        return to_json_value(value)
    if isinstance(value, re.Pattern):
        return [str(value.pattern), value.flags]
    if isinstance(value, Mapping):
        kept = {str(_value(key, inner)): item for key, item in list(value.items())}
        for key, item in kept.items():
            if isinstance(item, str) and is_secret(key):
                remember_likely(key, item)
        return {key: _value(v, inner, user) for key, v in kept.items() if not is_secret(key)}
    if isinstance(value, list | tuple | set | frozenset):
        items = [_value(item, inner, user) for item in list(value)]
        return items if isinstance(value, list | tuple) else sorted(items, key=repr)
    if isinstance(value, Step):
        with suppress(NotImplementedError):
            return value.fingerprint
    if inspect.isfunction(value) and value.__module__ == getattr(user, "__module__", None):
        return _essence(value, within=within)
    return None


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


def _used_by(function: Any, within: _Path) -> dict[str, Any]:
    """The definitions in its file that a function uses, directly or through one another."""
    code = function.__code__
    tree, definitions = _parsed("".join(linecache.getlines(code.co_filename, function.__globals__)))
    pending = [name for each in _nested(code) for name in each.co_names]
    # A default such as `limit=LIMIT` is looked up outside the function's own code.
    if statement := next(
        (s for s in tree.body if code.co_firstlineno <= (s.end_lineno or 0)), None
    ):
        pending += _names_in([n for n in ast.walk(statement) if isinstance(n, ast.arguments)])
    used: dict[str, Any] = {}
    while pending:
        name = pending.pop()
        value = function.__globals__.get(name)
        if is_secret(name) and isinstance(value, str):
            remember_likely(name, value)
            continue
        if name in used:
            continue
        if nodes := definitions.get(name):
            built = _value(value, within) if _holds_step(value) else None
            used[name] = [[ast.unparse(node) for node in nodes], built]
            pending += _names_in(nodes)
        elif name.isupper() and isinstance(value, str | int | float):  # imported, or in a notebook
            used[name] = to_json_value(value)
    return used


@functools.lru_cache(maxsize=8)
def _parsed(text: str) -> tuple[ast.Module, dict[str, list[ast.AST]]]:
    """A file's syntax, and the statements that define each of its global names."""
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError):
        tree = ast.parse("")
    _blank_secrets(tree)
    definitions: dict[str, list[ast.AST]] = {}
    pending: list[ast.AST] = [tree]
    for node in pending:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            definitions.setdefault(node.name, []).append(node)
        elif isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign):
            for name in _names_in(node.targets if isinstance(node, ast.Assign) else [node.target]):
                definitions.setdefault(name, []).append(node)
        else:
            pending.extend(ast.iter_child_nodes(node))
    return tree, definitions


def _blank_secrets(tree: ast.Module) -> None:
    """A new key, as in `Client(api_key="...")`, does not make a new evaluator."""
    for node in ast.walk(tree):
        named: list[tuple[Any, ast.expr]] = []
        if isinstance(node, ast.keyword):
            named = [(node.arg, node.value)]
        elif isinstance(node, ast.Dict):
            keys = [getattr(key, "value", "") for key in node.keys]
            named = list(zip(keys, node.values, strict=True))
        for name, value in named:
            if isinstance(value, ast.Constant) and is_secret(str(name)):
                remember_likely(str(name), value.value)
                value.value = ""


def _names_in(nodes: Sequence[ast.AST]) -> list[str]:
    return [each.id for node in nodes for each in ast.walk(node) if isinstance(each, ast.Name)]
