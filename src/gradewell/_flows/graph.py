"""A flow.dag.yaml, read and checked: its nodes and references. None of its code is loaded."""

import graphlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from msgspec import UNSET, Struct, field

from gradewell._core.errors import InputError, RowError, did_you_mean
from gradewell._core.settings import validated
from gradewell._flows.inputs import TYPES, FlowInput, converted

_REFERENCE = re.compile(r"\$\{([^{}]+)\}")
_STEP = re.compile(r"""\.|\['(.*?)'\]|\["(.*?)"\]|\[(-?\d+)\]""")

_NODE_TYPES = ("python", "llm", "prompt")


class Reference(NamedTuple):
    node: str | None  # None: the flow's inputs
    path: tuple[str | int, ...]

    def __str__(self) -> str:
        start = "inputs" if self.node is None else f"{self.node}.output"
        return "${" + start + "".join(map(_written, self.path)) + "}"


def _written(step: str | int) -> str:
    is_plain = isinstance(step, str) and step == step.strip() and not _STEP.search(step)
    return f".{step}" if is_plain else f"[{step}]" if isinstance(step, int) else f"['{step}']"


def _steps(text: str) -> Iterator[str | int]:
    """The names and indexes in a path such as `a.docs[0]['page no']`."""
    start = 0
    for step in _STEP.finditer(text):
        if step.start() > start:
            yield text[start : step.start()]
        if step.lastindex:
            yield int(step[3]) if step[3] else step[step.lastindex]
        start = step.end()
    if text[start:]:
        yield text[start:]


def reference_in(value: Any) -> Reference | None:
    """A reference fills a whole value. Anything else is literal."""
    if not isinstance(value, str) or not (match := _REFERENCE.fullmatch(value.strip())):
        return None
    first, *rest = [*_steps(match[1].strip())] or [""]
    if first in ("inputs", "flow") and rest:
        return Reference(None, tuple(rest))
    if rest and rest[0] != "output":
        raise InputError(f"{value} is not a reference. Write ${{{first}.output}} or ${{inputs.x}}.")
    return Reference(str(first), tuple(rest[1:]))


class Source(Struct):
    type: str = "code"
    path: str | None = None
    tool: str | None = None


class Activate(Struct):
    when: Any
    equals: Any = field(name="is")


class Node(Struct):
    name: str
    type: str
    source: Source
    inputs: dict[str, Any] = {}
    connection: str | None = None
    api: str | None = None
    aggregation: bool = False
    activate: Activate | None = None

    @property
    def references(self) -> list[Reference]:
        values = [*self.inputs.values(), self.activate.when if self.activate else None]
        return [reference for value in values if (reference := reference_in(value))]

    @property
    def needs(self) -> list[str]:
        return [reference.node for reference in self.references if reference.node is not None]


class Output(Struct):
    reference: Any = None
    is_chat_output: bool = False


@dataclass(frozen=True)
class Graph:
    inputs: dict[str, FlowInput]
    outputs: dict[str, Output]
    nodes: dict[str, Node]  # each after those that it needs
    variants: dict[str, list[str]]
    chosen: dict[str, str]
    model_varies: frozenset[str]  # the nodes whose variants name different models


class _Variant(Struct):
    node: dict[str, Any]


class _Variants(Struct):
    default_variant_id: str
    variants: dict[str, _Variant]


def read_graph(document: Mapping[str, Any], choices: Sequence[str]) -> Graph:
    variants = _section(document, "node_variants", _Variants)
    written = validated(document.get("nodes") or [], list[dict[str, Any]], "nodes")
    if not written:
        raise InputError("the flow has no nodes.")
    chosen = {
        name: each.default_variant_id
        for name, each in variants.items()
        if any(node.get("name") == name and node.get("use_variants") for node in written)
    }
    chosen |= _choices(choices, variants)
    nodes: dict[str, Node] = {}
    for fields in written:
        node = _node(fields, variants, chosen)
        if nodes.setdefault(node.name, node) is not node:
            raise InputError(f'two nodes are named "{node.name}". Rename one.')
    inputs = _inputs(_section(document, "inputs", FlowInput))
    outputs = _section(document, "outputs", Output)
    for owner, reference in _references(nodes, outputs):
        _check_reference(owner, reference, inputs, nodes)
    _check_aggregation(nodes)
    of_rows = {name: each for name, each in outputs.items() if not _is_of_run(each, nodes)}
    listed = {name: list(each.variants) for name, each in variants.items()}
    varies = frozenset(name for name in chosen if _differ_in_model(variants[name]))
    return Graph(inputs, of_rows, _in_order(nodes), listed, chosen, varies)


def wanted_model(inputs: Mapping[str, Any]) -> str | None:
    """The model that an llm node's inputs name."""
    wanted = inputs.get("deployment_name") or inputs.get("model")
    return str(wanted) if wanted else None


def _differ_in_model(variants: _Variants) -> bool:
    inputs = (each.node.get("inputs") for each in variants.variants.values())
    return len({wanted_model(each) if isinstance(each, dict) else None for each in inputs}) > 1


def _section(document: Mapping[str, Any], key: str, entry: type) -> dict[str, Any]:
    section = validated(document.get(key) or {}, dict[str, Any], key)
    return {name: validated(each or {}, entry, f"{key}.{name}") for name, each in section.items()}


def _inputs(inputs: dict[str, FlowInput]) -> dict[str, FlowInput]:
    is_chat = any(each.is_chat_input for each in inputs.values())
    for name, each in inputs.items():
        if each.type is not None and each.type not in TYPES:
            raise InputError(
                f'the input "{name}" has the type "{each.type}", which is not supported. '
                f"The types are: {', '.join(TYPES)}."
            )
        each.is_chat_history |= is_chat and name == "chat_history" and each.type == "list"
        if each.is_chat_history:
            each.type, each.default = "list", each.default or []
        if each.default is None or (each.default == "" and each.type not in ("string", None)):
            each.default = UNSET
        if each.default is not UNSET:
            try:
                each.default = converted(f'the default of "{name}"', each.default, each.type)
            except RowError as error:
                raise InputError(f"{error.message}.") from None
    return inputs


def _choices(choices: Sequence[str], variants: Mapping[str, _Variants]) -> dict[str, str]:
    chosen: dict[str, str] = {}
    for choice in choices:
        name, dot, variant = str(choice).strip().removeprefix("${").removesuffix("}").partition(".")
        if not dot:
            raise InputError(f'"{choice}" is not a variant. Write it as ${{node.variant_1}}.')
        if name not in variants:
            others = f" These do: {', '.join(variants)}." if variants else ""
            raise InputError(f'no node named "{name}" has variants.{others}')
        if chosen.setdefault(name, variant) != variant:
            raise InputError(f'node "{name}" is given two variants. A run takes one.')
    return chosen


def _node(
    fields: dict[str, Any], variants: Mapping[str, _Variants], chosen: Mapping[str, str]
) -> Node:
    name = str(fields.get("name"))
    if name in chosen:
        offered = variants[name].variants
        if chosen[name] not in offered:
            raise InputError(
                f'node "{name}" has no variant "{chosen[name]}". It has: {", ".join(offered)}.'
            )
        fields = {**offered[chosen[name]].node, "name": name}
    elif fields.get("use_variants"):
        raise InputError(f'node "{name}" uses variants, but node_variants has none for it.')
    given = {key: value for key, value in fields.items() if value is not None}
    node: Node = validated(given, Node, f'node "{name}"')
    cure = "which needs promptflow. Replace it with a python, llm or prompt node."
    if node.type not in _NODE_TYPES:
        raise InputError(f'node "{name}" has the type {node.type}, {cure}')
    if node.source.type != "code":
        raise InputError(f'node "{name}" is the package tool {node.source.tool}, {cure}')
    if not node.source.path:
        raise InputError(f'node "{name}" has no source.path.')
    return node


def _references(
    nodes: Mapping[str, Node], outputs: Mapping[str, Output]
) -> Iterator[tuple[str, Reference]]:
    for node in nodes.values():
        yield from ((f'node "{node.name}"', reference) for reference in node.references)
    for name, output in outputs.items():
        if reference := reference_in(output.reference):
            yield f'the output "{name}"', reference
        elif output.reference in (None, ""):
            raise InputError(f'the output "{name}" has no reference.')


def _check_reference(
    owner: str, reference: Reference, inputs: Mapping[str, Any], nodes: Mapping[str, Any]
) -> None:
    if reference.node is None:
        kind, name, known = "input", str(reference.path[0]), inputs
    else:
        kind, name, known = "node", reference.node, nodes
    if name not in known:
        hint = did_you_mean(name, known)
        raise InputError(f'{owner} uses {reference}, but there is no {kind} "{name}".{hint}')


def _check_aggregation(nodes: Mapping[str, Node]) -> None:
    for node in nodes.values():
        if node.aggregation and node.type == "llm":
            raise InputError(f'node "{node.name}" is an llm node, which cannot be an aggregation.')
        for name in node.needs:
            if nodes[name].aggregation and not node.aggregation:
                raise InputError(
                    f'node "{node.name}" runs for each row, so it cannot use the aggregation '
                    f'"{name}", which runs after them all.'
                )


def _is_of_run(output: Output, nodes: Mapping[str, Node]) -> bool:
    reference = reference_in(output.reference)
    return bool(reference and reference.node and nodes[reference.node].aggregation)


def _in_order(nodes: Mapping[str, Node]) -> dict[str, Node]:
    sorter = graphlib.TopologicalSorter({name: node.needs for name, node in nodes.items()})
    try:
        return {name: nodes[name] for name in sorter.static_order()}
    except graphlib.CycleError as error:
        raise InputError(f"these nodes form a cycle: {' -> '.join(error.args[1])}.") from None
