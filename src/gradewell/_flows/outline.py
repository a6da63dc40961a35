"""What a flow takes, does and gives, read from its files. None of its code is run."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msgspec import UNSET

from gradewell._core.errors import InputError, blaming
from gradewell._core.settings import validated
from gradewell._data.readers import read_text
from gradewell._flows.folder import DAG_FILE, find_definition, read_definition, split_entry
from gradewell._flows.graph import Graph, read_graph
from gradewell._flows.inputs import type_of
from gradewell._prompts.prompty import load_prompty


@dataclass(frozen=True)
class Parameter:
    """An input of a flow, without its default, which may have come from the environment."""

    type: str | None
    is_required: bool


@dataclass(frozen=True)
class Outline:
    file: Path
    inputs: dict[str, Parameter] | None  # None if only running its code would tell
    outputs: list[str] = field(default_factory=list)  # those that it declares
    graph: Graph | None = None
    entry: str | None = None  # a flex flow's


def outline_of(path: Path) -> Outline:
    if path.suffix.lower() == ".prompty":
        prompt = load_prompty(path, allow_gaps=True)
        inputs = {
            name: Parameter(each.kind, name in prompt.needed)
            for name, each in prompt.inputs.items()
        }
        return Outline(path.resolve(), inputs, list(prompt.outputs))
    file = find_definition(path)
    document = read_definition(file)
    with blaming(str(file)):
        return (_of_graph if file.name.endswith(DAG_FILE) else _of_flex)(file, document)


def _of_graph(file: Path, document: Mapping[str, Any]) -> Outline:
    graph = read_graph(document, ())
    inputs = {name: Parameter(i.type, i.default is UNSET) for name, i in graph.inputs.items()}
    return Outline(file, inputs, list(graph.outputs), graph=graph)


def _of_flex(file: Path, document: Mapping[str, Any]) -> Outline:
    entry = str(document.get("entry"))
    stem, name = split_entry(entry)
    source = file.parent / f"{stem}.py"
    outputs = validated(document.get("outputs") or {}, dict[str, Any], "outputs")
    inputs = _parameters_in(source, name) if source.is_file() else None
    return Outline(file, inputs, list(outputs), entry=entry)


def _parameters_in(source: Path, name: str) -> dict[str, Parameter] | None:
    try:
        found = _defined(ast.parse(read_text(source), source.name).body, name)
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{source.name} cannot be read: {error}") from None
    is_class = isinstance(found, ast.ClassDef)
    if isinstance(found, ast.ClassDef):
        found = _defined(found.body, "__call__")
    if not isinstance(found, ast.FunctionDef | ast.AsyncFunctionDef):
        return None
    given = found.args
    positional = [*given.posonlyargs, *given.args]
    defaults = [None] * (len(positional) - len(given.defaults)) + given.defaults
    pairs = zip(positional + given.kwonlyargs, defaults + given.kw_defaults, strict=True)
    return {
        each.arg: Parameter(_type_of(each), not default)
        for each, default in list(pairs)[is_class:]  # without `self`
    }


def _type_of(argument: ast.arg) -> str | None:
    return type_of(ast.unparse(argument.annotation)) if argument.annotation else None


def _defined(body: list[ast.stmt], name: str) -> ast.stmt | None:
    definitions = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
    return next((s for s in reversed(body) if isinstance(s, definitions) and s.name == name), None)
