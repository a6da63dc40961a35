"""Running a flow.dag.yaml: each node as soon as those that it needs are done."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gradewell._core.errors import RowError
from gradewell._core.loops import gather_all
from gradewell._core.values import Fields, digest, to_json_value
from gradewell._data.readers import read_text
from gradewell._flows.code import tool_in
from gradewell._flows.connections import Connections
from gradewell._flows.flow import Flow, Line
from gradewell._flows.graph import Node, Reference, read_graph, reference_in
from gradewell._flows.inputs import as_exchanges, typed_inputs
from gradewell._flows.nodes import LlmNode, PromptNode, PythonNode, plain
from gradewell._models.scope import current_scope
from gradewell._models.streams.generators import with_streams_read
from gradewell._prompts.chat_template import normalise_newlines


@dataclass
class _Values:
    """What references mean in one pass over the nodes."""

    inputs: Fields = field(default_factory=dict)
    columns: Fields = field(default_factory=dict)  # in an aggregation: every row's, by reference
    outputs: Fields = field(default_factory=dict)
    skipped: set[str] = field(default_factory=set)

    def is_skipped(self, written: Any) -> bool:
        reference = reference_in(written)
        return reference is not None and reference.node in self.skipped

    def of(self, written: Any) -> Any:
        reference = reference_in(written)
        if reference is None:
            return written
        if reference.node in self.skipped:
            return None
        if str(reference) in self.columns:
            return self.columns[str(reference)]
        value = self.inputs if reference.node is None else self.outputs[reference.node]
        for key in reference.path:
            value = _part(plain(value), key, reference)
        return value

    def skips(self, node: Node) -> bool:
        if node.activate:
            when = node.activate.when
            return self.is_skipped(when) or plain(self.of(when)) != node.activate.equals
        return bool(node.needs) and self.skipped.issuperset(node.needs)

    def arguments(self, node: Node) -> Fields:
        return {
            key: self.of(each) for key, each in node.inputs.items() if not self.is_skipped(each)
        }


def _part(value: Any, key: str | int, reference: Reference) -> Any:
    try:
        if isinstance(value, Mapping):
            return value[key]
        if isinstance(key, int) or (isinstance(value, list | tuple) and key.isdecimal()):
            return value[int(key)]
        if not isinstance(value, str):  # whose methods, such as title, would pass for fields
            return getattr(value, key) if hasattr(value, key) else value[key]
    except (LookupError, TypeError):
        pass
    raise RowError(
        "input", f'{reference} cannot be read: the {type(value).__name__} has no "{key}"'
    )


class DagFlow(Flow):
    def __init__(self, file: Path, connections: Connections, variants: Sequence[str]) -> None:
        super().__init__(file, connections)
        with self._loading():
            graph = read_graph(self._folder.document, variants)
        self.inputs, nodes = graph.inputs, list(graph.nodes.values())
        self.variants, self.chosen_variants = graph.variants, graph.chosen
        self._outputs, self.output_names = graph.outputs, list(graph.outputs)
        self._actions = {
            node.name: self._action(node, node.name in graph.model_varies) for node in nodes
        }
        with self._loading():
            connections.refuse_unused()
        self.models = [a.connection for a in self._actions.values() if isinstance(a, LlmNode)]
        self._row_nodes = [node for node in nodes if not node.aggregation]
        self._run_nodes = [node for node in nodes if node.aggregation]
        self.has_aggregation = bool(self._run_nodes)
        self._kept = [
            str(reference)
            for node in self._run_nodes
            for reference in node.references
            if reference.node is None or not graph.nodes[reference.node].aggregation
        ]
        chosen = [f"{node}.{variant}" for node, variant in sorted(graph.chosen.items())]
        sources = [str(node.source.path) for node in nodes]
        self._describe(self._folder.hash(sources), {"variant": chosen})
        self.behaviour = digest([str(file), [self._behaviour_of(node) for node in nodes]])

    def _behaviour_of(self, node: Node) -> list[Any]:
        """What a node does, whatever its variant, its file and its connection are called."""
        action, inputs, model = self._actions[node.name], dict(node.inputs), None
        if isinstance(action, LlmNode):
            model = action.connection.identity
            for key in ("deployment_name", "model"):
                if not reference_in(inputs.get(key)):
                    inputs.pop(key, None)
        source = self._folder.find(str(node.source.path)).read_bytes().hex()
        return [node.name, node.type, node.api, node.activate, source, to_json_value(inputs), model]

    def _action(self, node: Node, model_varies: bool) -> PythonNode | PromptNode | LlmNode:
        with self._loading(f'node "{node.name}"'):
            file = self._folder.find(str(node.source.path))
            if node.type == "python":
                tool = tool_in(file, self._code)
                return PythonNode(node, tool, self._connections)
            source = normalise_newlines(read_text(file))
            if node.type == "prompt":
                return PromptNode(node, source)
            return LlmNode(node, source, self._connections, model_varies=model_varies)

    async def run(self, inputs: Fields, *, is_judging: bool = False) -> Line:
        values = _Values(self._with_history(typed_inputs(self.inputs, inputs)))
        if current_scope().dry_run:
            await self._dry_run(values, is_judging)
            raise RowError("input", "this is a dry run")
        await self._run_all(self._row_nodes, values, is_judging)
        with self._running("the flow's outputs"):
            output = {key: plain(values.of(each.reference)) for key, each in self._outputs.items()}
            output = await with_streams_read(output)
            kept = {key: plain(values.of(key)) for key in self._kept} if is_judging else {}
        return Line(output, kept)

    async def _aggregate(self, kept: list[Fields]) -> dict[str, Any]:
        columns = {key: [row[key] for row in kept] for key in self._kept}
        await self._run_all(self._run_nodes, _Values(columns=columns), False)
        return {}

    async def _run_all(self, nodes: list[Node], values: _Values, is_judging: bool) -> None:
        tasks: dict[str, asyncio.Task[None]] = {}

        async def run(node: Node) -> None:
            for name in node.needs:
                if name in tasks:
                    await tasks[name]
            with self._running(f'node "{node.name}"'):
                if values.skips(node):
                    values.skipped.add(node.name)
                else:
                    action = self._actions[node.name]
                    values.outputs[node.name] = await action.run(values.arguments(node), is_judging)

        tasks |= {node.name: asyncio.create_task(run(node)) for node in nodes}
        await gather_all(list(tasks.values()))

    async def _dry_run(self, values: _Values, is_judging: bool) -> None:
        """Offer every llm node's request, with placeholders for what code and models give."""
        for node in self._row_nodes:
            values.outputs[node.name] = f"(the output of {node.name})"
            if node.type != "python":
                with suppress(RowError):
                    action = self._actions[node.name]
                    values.outputs[node.name] = await action.run(values.arguments(node), is_judging)

    def _with_history(self, inputs: Fields) -> Fields:
        question = next((key for key, each in self.inputs.items() if each.is_chat_input), None)
        answer = next((key for key, each in self._outputs.items() if each.is_chat_output), None)
        for key, each in self.inputs.items():
            if each.is_chat_history and question and answer:
                inputs[key] = as_exchanges(inputs[key], question, answer)
        return inputs
