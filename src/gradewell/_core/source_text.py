"""What the source text of the user's code shows, without running it."""

import ast
import builtins
import functools
import linecache
import re
from typing import Any

_SECRET = re.compile(r"(key|token)$|api_key|secret|password|credential|auth(?!or(?!i[sz]))", re.I)
_READING_METHODS = {"get", "items", "keys", "values", "index", "count", "copy", "intersection"}


def is_secret(name: str) -> bool:
    return bool(_SECRET.search(name))


def names_of_defaults(function: Any) -> list[str]:
    """A default such as `limit=LIMIT` is looked up outside the function's own code."""
    signatures = (n for n in ast.walk(surroundings(function)) if isinstance(n, ast.arguments))
    return [n.id for each in signatures for n in ast.walk(each) if isinstance(n, ast.Name)]


def file_text(function: Any) -> str:
    return "".join(linecache.getlines(function.__code__.co_filename, function.__globals__))


@functools.lru_cache(maxsize=8)
def _parsed(text: str) -> ast.Module:
    """A file's syntax, with literal secrets blanked: a new key is not a new evaluator."""
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError):
        return ast.parse("")
    for node in ast.walk(tree):
        named: list[tuple[Any, Any]] = []
        if isinstance(node, ast.keyword):
            named = [(node.arg, node.value)]
        elif isinstance(node, ast.Dict):
            named = list(
                zip([getattr(k, "value", "") for k in node.keys], node.values, strict=True)
            )
        for name, value in named:
            if isinstance(value, ast.Constant) and is_secret(str(name)):
                value.value = ""
    return tree


@functools.lru_cache(maxsize=8)
def definitions_in(text: str) -> dict[str, list[ast.AST]]:
    found: dict[str, list[ast.AST]] = {}
    pending: list[ast.AST] = [_parsed(text)]
    for node in pending:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            found.setdefault(node.name, []).append(node)
        elif isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            for name in (n for t in targets for n in ast.walk(t) if isinstance(n, ast.Name)):
                found.setdefault(name.id, []).append(node)
        else:
            pending.extend(ast.iter_child_nodes(node))
    return found


def surroundings(function: Any) -> ast.AST:
    """The top-level statement that holds a function, or an empty module if it has no source."""
    statements = _parsed(file_text(function)).body
    line = function.__code__.co_firstlineno
    return next((s for s in statements if line <= (s.end_lineno or 0)), _parsed(""))


def changed_names(nodes: list[ast.AST]) -> tuple[set[str], set[str | None]]:
    """Those that the code assigns again, and those whose value it may change in place."""
    assigned: set[str] = set()
    exposed: list[Any] = []
    for node in nodes:
        match node:
            case ast.Nonlocal():
                assigned.update(node.names)
            case ast.Attribute(ctx=ast.Store() | ast.Del()):
                assigned.add(node.attr)
            case ast.Subscript(ctx=ast.Store() | ast.Del()) | ast.Assign():
                exposed.append(node.value)
            case ast.Attribute() if node.attr not in _READING_METHODS:
                exposed.append(node.value)
            case ast.Call() if not hasattr(builtins, getattr(node.func, "id", "")):
                exposed += [*node.args, *(keyword.value for keyword in node.keywords)]
    return assigned, {_container_name(node) for node in exposed}


def _container_name(node: ast.AST) -> str | None:
    """`seen` for `self.seen`, `seen[0]` and `seen.get(key)`."""
    match node:
        case ast.Subscript(value=inner) | ast.Call(func=ast.Attribute(value=inner, attr="get")):
            return _container_name(inner)
    return getattr(node, "attr", getattr(node, "id", None))
