"""Loading a flow, from Python or from its entry in a definition."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct

from gradewell._core.errors import InputError, did_you_mean, warn_of_unknown_options
from gradewell._core.settings import load_settings, read_fields, refuse_unknown
from gradewell._flows.connections import Connections
from gradewell._flows.dag import DagFlow
from gradewell._flows.flex import FlexFlow
from gradewell._flows.flow import Flow
from gradewell._flows.folder import DAG_FILE, find_definition
from gradewell._flows.loaded import LoadedFlow
from gradewell._flows.prompty import PromptyFlow
from gradewell._models.connection import Connect, Connection, ModelConfig, resolve_connection


class _Entry(Struct):
    flow: str
    variant: str | list[str] | None = None
    connections: dict[str, str | dict[str, Any]] | None = None
    init: dict[str, Any] | None = None
    judge: str | dict[str, Any] | None = None


def load_flow(
    source: str | os.PathLike[str],
    *,
    model: Any = None,
    variant: str | Sequence[str] | None = None,
    connections: Mapping[str, ModelConfig] | None = None,
    init: Mapping[str, Any] | None = None,
    **overrides: Any,
) -> LoadedFlow:
    """A Prompty file or a prompt flow, ready to be called with its inputs as keywords.

    Call it as `flow(question=...)` or `await flow.acall(question=...)`, or pass it to `evaluate`
    as the target or an evaluator.

    Args:
        source: A .prompty file, a flow's folder, or its flow.dag.yaml or flow.flex.yaml.
        model: `{"configuration": model_config}`. In a flow, for connections not set up.
        variant: `"${node.variant_1}"`, or a list with one for each of several nodes.
        connections: A model for each connection that the flow names.
        init: The arguments of a flex flow's class.
        overrides: Fields of a Prompty file's front matter, such as `inputs`, to replace.
    """
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"load_flow() takes a path, not {type(source).__name__}.")
    if Path(source).suffix.lower() == ".prompty":
        if variant or connections or init:
            raise InputError("A Prompty file takes model, but no variant, connections or init.")
        return LoadedFlow(PromptyFlow.load(source, model, **overrides))
    warn_of_unknown_options(overrides, load_flow)
    if isinstance(model, Mapping) and {"configuration", "parameters"} & model.keys():
        refuse_unknown(model, ["configuration"], "A flow's model")
        model = model["configuration"]
    named = Connections(connections, model, resolve_connection)
    return LoadedFlow(_load(Path(source), variant, named, init))


def flow_of_entry(
    entry: Mapping[str, Any], folder: Path, connect: Connect, *, is_target: bool = False
) -> Flow:
    """From `{flow: PATH or a name in gradewell.toml, variant, connections, init, judge}`."""
    given = read_fields(entry, _Entry, "The flow's entry")
    settings = load_settings()
    path = folder / Path(given.flow).expanduser()
    if given.flow in settings.flows:
        path = settings.folder / Path(settings.flows[given.flow]).expanduser()
    elif not path.exists():
        raise InputError(f"There is no flow at {path}.{did_you_mean(given.flow, settings.flows)}")

    def connect_named(model: ModelConfig) -> Connection:
        # A whole configuration has its own address, which the run's must not replace.
        return resolve_connection(model) if isinstance(model, Mapping) else connect(model)

    connections = Connections(given.connections, given.judge, connect_named, is_target=is_target)
    return _load(path, given.variant, connections, given.init)


def _load(
    path: Path,
    variant: str | Sequence[str] | None,
    connections: Connections,
    init: Mapping[str, Any] | None,
) -> Flow:
    file = find_definition(path)
    if file.name.endswith(DAG_FILE):
        if init:
            raise InputError(f"init is for a flex flow's class, but {file} is a graph of nodes.")
        return DagFlow(file, connections, [variant] if isinstance(variant, str) else variant or [])
    if variant:
        raise InputError(f"{file} is a flex flow, which has no variants.")
    return FlexFlow(file, connections, init or {})
