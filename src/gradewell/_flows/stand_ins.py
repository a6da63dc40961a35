"""The modules that a flow's code gets when it imports promptflow."""

from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import asdict
from types import ModuleType
from typing import Any

from gradewell._core.errors import warn
from gradewell._flows import handles
from gradewell._flows.connections import Connections
from gradewell._flows.loaded import LoadedFlow
from gradewell._flows.prompty import PromptyFlow
from gradewell._models.connection import ModelConfig
from gradewell._prompts.prompty import load_prompty

TOOL_MARK = "_is_flow_tool"

logged_metrics: ContextVar[dict[str, Any] | None] = ContextVar("logged_metrics", default=None)


def tool(function: Callable[..., Any] | None = None, **_: Any) -> Any:
    if function is None:
        return tool
    setattr(function, TOOL_MARK, True)
    return function


def trace(function: Callable[..., Any] | None = None, **_: Any) -> Any:
    return trace if function is None else function


def start_trace(**_: Any) -> None:
    """There is no trace viewer to start."""


def log_metric(key: str, value: Any, variant_id: str | None = None) -> None:
    if (metrics := logged_metrics.get()) is None:
        warn(f'log_metric("{key}") is ignored outside an aggregation. Make the value an output.')
    else:
        metrics[f"{key}.{variant_id}" if variant_id else key] = value


def model_of(configuration: Any, connections: Connections) -> ModelConfig:
    """What a configuration means, whether it gives an address or names one of the connections."""
    if isinstance(configuration, handles.CONFIGURATIONS):
        if configuration.resolved:
            return configuration.resolved
        configuration = asdict(configuration)
    if not isinstance(configuration, Mapping):
        return configuration  # type: ignore[no-any-return]
    fields = dict(configuration)
    if name := fields.pop("connection", None):
        return connections.model(name, fields.get("azure_deployment") or fields.get("model"))
    return fields


def promptflow_modules(connections: Connections) -> dict[str, ModuleType]:
    """By name. Each flow has its own, since the Prompty files that it loads use its connections."""

    class Prompty:
        @staticmethod
        def load(source: Any, model: Mapping[str, Any] | None = None, **_: Any) -> LoadedFlow:
            model = dict(model or {})
            given = model.get("configuration")
            if given is None and "connection" in (written := load_prompty(source).connection or {}):
                given = written
            model["configuration"] = model_of(given, connections)
            return LoadedFlow(PromptyFlow.load(source, model))

    class AsyncPrompty:
        @staticmethod
        def load(source: Any, model: Mapping[str, Any] | None = None, **_: Any) -> Any:
            return Prompty.load(source, model).acall

    common = {"tool": tool, "log_metric": log_metric}
    prompty = {"Prompty": Prompty, "AsyncPrompty": AsyncPrompty}
    connection_classes = _by_name(*handles.MODEL_HANDLES, *handles.CUSTOM_HANDLES)
    contents: dict[str, dict[str, Any]] = {
        "promptflow": {**common, "load_flow": Prompty.load},
        "promptflow.core": {**common, **prompty, **_by_name(*handles.CONFIGURATIONS)},
        "promptflow.core._flow": prompty,
        "promptflow.client": {"load_flow": Prompty.load},
        "promptflow.connections": connection_classes,
        "promptflow.contracts": {},
        "promptflow.contracts.types": {"Secret": str},
        "promptflow.entities": connection_classes,
        "promptflow.tracing": _by_name(trace, start_trace),
    }
    modules: dict[str, ModuleType] = {}
    for name, members in contents.items():
        modules[name] = module = ModuleType(name)
        vars(module).update(members)
        parent, _, child = name.rpartition(".")
        if parent:
            setattr(modules[parent], child, module)
    return modules


def _by_name(*members: Any) -> dict[str, Any]:
    return {member.__name__: member for member in members}
