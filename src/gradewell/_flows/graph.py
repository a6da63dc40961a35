"""The parts of a flow.dag.yaml: its nodes, and the references that join them."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from msgspec import Struct, field

from gradewell._core.errors import InputError
from gradewell._flows.inputs import FlowInput

_REFERENCE = re.compile(r"\$\{([^{}]+)\}")


class Reference(NamedTuple):
    node: str | None  # None: the flow's inputs
    path: tuple[str, ...]

    def __str__(self) -> str:
        start = ("inputs",) if self.node is None else (self.node, "output")
        return "${" + ".".join((*start, *self.path)) + "}"


def reference_in(value: Any) -> Reference | None:
    """A reference fills a whole value. Anything else is literal."""
    if not isinstance(value, str) or not (match := _REFERENCE.fullmatch(value.strip())):
        return None
    first, *rest = match[1].strip().split(".")
    if first in ("inputs", "flow") and rest:
        return Reference(None, tuple(rest))
    if rest and rest[0] != "output":
        raise InputError(f"{value} is not a reference. Write ${{{first}.output}} or ${{inputs.x}}.")
    return Reference(first, tuple(rest[1:]))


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
